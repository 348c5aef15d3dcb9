"""Lloyd's iteration, with scikit-learn's rules for stopping and for empty clusters."""

from collections.abc import Callable

import numpy as np

from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.weights import Weights
from gpuclust.backends.protocol import ClusterSums, Lloyd, Outcome, Rows

# Scikit-learn's order among several far rows takes all distances in one array. Past this, it is by distance.
_MOST_ROWS_TO_GATHER = 2**22


def lloyd(
    x: Rows,
    weights: Weights,
    centers: np.ndarray,
    max_iter: int,
    tolerance: float,
    progress: Progress,
    after_assigning: Callable[[Lloyd], None] | None = None,
) -> Lloyd:
    """Iterate until the labels or the centres rest. The labels are those from before the last update."""
    state = x.backend.lloyd(x, weights.values, centers, weights.grids(x), tolerance)
    outcome, n_updates = Outcome.RUNNING, 0
    progress.begin("iterating", max_iter)
    while outcome == Outcome.RUNNING and n_updates < max_iter:
        if after_assigning:
            sums = state.assign()
            after_assigning(state)
            state.update(sums)
        else:
            sums = state.iterate(min(state.iterations_per_status, max_iter - n_updates))
        outcome, n_updates, _ = state.status()
        if outcome == Outcome.EMPTY_CLUSTER:
            _refill_empty_clusters(x, weights, state, sums)
            outcome, n_updates, _ = state.status()
        progress.reach(n_updates)
    return state


def empty_clusters(x: Rows, sums: ClusterSums) -> np.ndarray:
    return np.flatnonzero(~x.backend.download(sums.weights).any(axis=1))


def _refill_empty_clusters(x: Rows, weights: Weights, state: Lloyd, sums: ClusterSums) -> None:
    """Each takes one of the rows farthest from their centres, unless every row is on its centre."""
    empty = empty_clusters(x, sums)
    distances = x.backend.center_distances(x, state.centers(), state.labels)
    if x.count > _MOST_ROWS_TO_GATHER:
        rows = x.backend.largest(distances, weights.values, len(empty))[0]
    else:
        distances = x.backend.download(distances)
        if weights.host is not None:
            distances[weights.host == 0] = -1  # such a row would leave the cluster as empty as before
        rows = _farthest(distances, len(empty))
        rows = rows[distances[rows] > 0]
    state.update_relocating(sums, rows, empty[: len(rows)])


def _farthest(distances: np.ndarray, count: int) -> np.ndarray:
    rows = np.argpartition(distances, -count)[-count:][::-1]  # in scikit-learn's order
    rivals = np.flatnonzero(distances >= distances[rows].min())
    if len(rivals) == len(np.unique(distances[rivals])):
        return rows
    return rivals[np.argsort(-distances[rivals], kind="stable")[:count]]  # ties go to the lowest row
