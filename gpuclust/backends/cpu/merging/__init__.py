"""Hierarchical merging on the CPU.

A *schedule* decides who searches and who merges: `rounds` or `greedy`. A *space* holds the clusters and
answers the searches: `triangle` for stored costs, and `boxes` or `panels` for `centroids`. They meet on the
`agenda`, and `relay` runs any schedule with any space.
"""

from gpuclust.backends.cpu.merging.choice import open_merging
from gpuclust.backends.cpu.merging.equal_rows import first_equal_rows
from gpuclust.backends.cpu.merging.first_costs import stored_bytes

__all__ = ["first_equal_rows", "open_merging", "stored_bytes"]
