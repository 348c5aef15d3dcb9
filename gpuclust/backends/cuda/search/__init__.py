"""The search protocol on a CUDA device; docs/kernels-search.md explains it.

route
    chooses between the next two
tree, tree_search
    few intrinsic dimensions: a tree of boxes, and the searches that walk it
sweep, filters, sweep_search, sweep_components, row_lists
    many: panels of all pairs, filtered and then rechecked
keys, components, forest, items
    what both use
"""

from gpuclust.backends.cuda.search.route import open_search

__all__ = ["open_search"]
