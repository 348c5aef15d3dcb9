"""The lightest spanning tree of a table's rows, by Boruvka's rounds."""

import numpy as np

from gpuclust.algorithms.progress import Progress
from gpuclust.backends.protocol import Array, Metric, Rows
from gpuclust.backends.search_protocol import Edges, Search

# Among wider rows a search prunes less, and each copy of a row would repeat all its work.
_WIDEST_WITH_COPIES = 4


def spanning_tree(
    x: Rows, metric: Metric | None, search: Search | None, floors: Array | None, progress: Progress
) -> Edges:
    """In rising order of (key, low, high). There are 2 rows or more; `search` is theirs, or None."""
    from gpuclust.hierarchy.edge_order import in_order  # imports Numba

    if metric is not None and x.width > _WIDEST_WITH_COPIES:
        firsts = x.backend.first_equal_rows(x)
        if 2 <= np.count_nonzero(firsts == np.arange(x.count)) <= x.count // 2:
            return in_order(_through_distinct_rows(x, metric, firsts, floors, progress))
    return in_order(_grown(search or x.backend.search(x, metric), x.count, floors, progress))


def _grown(search: Search, n_rows: int, floors: Array | None, progress: Progress) -> Edges:
    forest, halvings = search.forest(floors), n_rows.bit_length()
    progress.begin("spanning tree", halvings)
    while (n_trees := forest.join_nearest()) > 1:
        progress.reach(halvings - int(n_trees).bit_length())
    return forest.edges()


def _through_distinct_rows(
    x: Rows, metric: Metric, firsts: np.ndarray, floors: Array | None, progress: Progress
) -> Edges:
    """A copy hangs from its first equal row, at their common floor: none of its edges is lighter."""
    backend, is_first = x.backend, firsts == np.arange(x.count)
    distinct, copies = np.flatnonzero(is_first), np.flatnonzero(~is_first)
    levels = np.zeros(x.count) if floors is None else backend.download(floors)
    kept_floors = None if floors is None else backend.upload(levels[distinct])
    keys, lows, highs = _grown(backend.search(x.take(distinct), metric), len(distinct), kept_floors, progress)
    among_distinct = keys, distinct[lows], distinct[highs]
    of_copies = levels[copies], firsts[copies], copies
    return Edges(*map(np.concatenate, zip(among_distinct, of_copies, strict=True)))
