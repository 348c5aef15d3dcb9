"""The k-means primitives over a table that is never in one memory at once, on top of either backend.

arrays      arrays as recipes, which any block of rows can work out for itself
backend     the protocol's primitives, with steps, lloyd, seeding and minibatch
tree        tree sums that do not depend on where the blocks end
sources     tables that this process reads a block at a time
dask_rows   a Dask collection as such a table
local       works through the blocks of such a table, on the CPU or streaming them to a GPU
cluster     leaves the blocks on Dask's workers

What a block keeps between passes is only ever a cache. So it may be left out to save memory, or lost with a
worker, and no result changes.
"""
