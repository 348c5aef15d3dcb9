"""Where new rows would join HDBSCAN's fitted tree, which they leave as it is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.backends.search_protocol import Neighbors

# Distances agree between backends to 1e-10, so heights nearer than this count as equal.
_TIE = 1e-9
_CANDIDATES_AT_ONCE = 2**22


class Density(NamedTuple):
    """What a fit leaves for new rows."""

    core_distances: np.ndarray
    min_samples: int
    alpha: float


def attached_labels(
    nearest: Callable[[np.ndarray, int], Neighbors],
    n_queries: int,
    density: Density,
    labels: np.ndarray,
    reaches: np.ndarray,
    reach_is_inside: bool,
) -> np.ndarray:
    """Each query takes the label of the row that reaches it lowest, if within that cluster's reach.

    `nearest(queries, k)` searches the fitted rows for the queries so numbered, and answers on the host.
    """
    n_rows = len(labels)
    limits = np.append(reaches * (1 + _TIE if reach_is_inside else 1 - _TIE), 0)  # the last is noise's
    result, pending, k = np.empty(n_queries, np.int64), np.arange(n_queries), 2 * density.min_samples
    while len(pending):
        k, unsettled = min(k, n_rows), []
        step = max(_CANDIDATES_AT_ONCE, n_rows) // k  # each search builds its index anew
        for start in range(0, len(pending), step):
            queries = pending[start : start + step]
            rows, heights, is_settled = _best_candidates(nearest(queries, k), density)
            result[queries] = np.where((heights < limits[labels[rows]]) | (heights == 0), labels[rows], -1)
            unsettled.append(queries[~is_settled & (k < n_rows)])
        pending, k = np.concatenate(unsettled), 4 * k
    return result


def _best_candidates(found: Neighbors, density: Density) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nearest of the best rows, their mutual reachability, and whether no farther row can beat it."""
    lengths, own_cores = found.distances / density.alpha, found.distances[:, density.min_samples - 1]
    heights = np.maximum(np.maximum(lengths, density.core_distances[found.rows]), own_cores[:, None])
    heights[lengths[:, 0] == 0, 0] = 0  # a copy of a fitted row shares its fate
    least = heights.min(axis=1)
    best = (heights <= least[:, None] * (1 + _TIE)).argmax(axis=1)
    is_settled = least <= np.maximum(own_cores, lengths[:, -1]) * (1 + _TIE)
    return found.rows[np.arange(len(best)), best], least, is_settled
