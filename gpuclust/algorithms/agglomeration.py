"""All the merges of a hierarchical clustering, for every linkage but single."""

from collections.abc import Callable

import numpy as np

from gpuclust.algorithms.progress import Progress
from gpuclust.backends.merge_protocol import CAN_INVERT, Merges, Method
from gpuclust.backends.protocol import Metric, Rows


def agglomerate(
    x: Rows,
    n_rows: int,
    metric: Metric | None,
    method: Method,
    check_room: Callable[[int], None],
    progress: Progress,
) -> Merges:
    """In the order of the dendrogram. `check_room` hears how many rows are distinct."""
    from gpuclust.hierarchy.dendrogram import by_cost  # imports Numba

    rows = np.arange(n_rows, dtype=np.int32)
    firsts = rows if metric is None else x.backend.first_equal_rows(x)
    distinct, copies = rows[firsts == rows], rows[firsts != rows]
    check_room(len(distinct))
    if method in CAN_INVERT:
        copies = copies[np.argsort(firsts[copies], kind="stable")]
    merges = Merges(np.zeros(len(copies)), firsts[copies], copies)
    if len(distinct) > 1:
        sizes = np.bincount(firsts)[distinct].astype(np.float64)
        costs, lows, highs = _merge(
            x.take(distinct.astype(np.int64)) if len(copies) else x, metric, method, sizes, progress
        )
        later = (costs, distinct[lows], distinct[highs]) if len(copies) else (costs, lows, highs)
        merges = Merges(*map(np.concatenate, zip(merges, later, strict=True)))
    return merges if method in CAN_INVERT else by_cost(merges)


def _merge(x: Rows, metric: Metric | None, method: Method, sizes: np.ndarray, progress: Progress) -> Merges:
    progress.begin("merging", len(sizes))
    merging = x.backend.merging(x, metric, method, sizes)
    while (n_left := merging.advance()) > 1:
        progress.reach(len(sizes) - n_left)
    return merging.merges()
