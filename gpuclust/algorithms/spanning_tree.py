"""The lightest spanning tree of a table's rows, by Boruvka's rounds."""

from gpuclust.algorithms.progress import Progress
from gpuclust.backends.protocol import Array
from gpuclust.backends.search_protocol import Edges, Search


def spanning_tree(search: Search, n_rows: int, floors: Array | None, progress: Progress) -> Edges:
    """The edges of `Search.forest`, in rising order of (key, low, high). There are 2 rows or more."""
    from gpuclust.hierarchy.edge_order import in_order  # imports Numba

    forest, halvings = search.forest(floors), n_rows.bit_length()
    progress.begin("spanning tree", halvings)
    while (n_trees := forest.join_nearest()) > 1:
        progress.reach(halvings - int(n_trees).bit_length())
    return in_order(forest.edges())
