"""The search protocol on a CUDA device; docs/kernels-search.md explains it.

route                       chooses between the two ways to search
tree, tree_search           few intrinsic dimensions: a tree of boxes, and the searches that walk it
sweep, filters, sweep_search   many: panels of all pairs, filtered and then rechecked
keys, row_lists, components, forest   what the two share
"""

from gpuclust.backends.cuda.search.route import open_search

__all__ = ["open_search"]
