"""k-means: the best of several runs of Lloyd's iteration."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.lloyd import empty_clusters, lloyd
from gpuclust.algorithms.problem import Problem
from gpuclust.algorithms.progress import Progress
from gpuclust.backends.protocol import Array, Lloyd, Outcome


class Clustering(NamedTuple):
    """In the problem's own unit."""

    centers: np.ndarray
    labels: Array
    inertia: float
    n_iter: int
    has_empty_cluster: bool


def kmeans(
    problem: Problem,
    seed: Callable[[], np.ndarray],
    n_init: int,
    max_iter: int,
    tol: float,
    progress: Progress,
    line_end: str = ".",
) -> Clustering:
    tolerance = problem.tolerance(tol)

    def run() -> Clustering:
        centers = seed()
        progress.say("Initialization complete")
        return _run_once(problem, centers, max_iter, tolerance, progress, line_end)

    best, backend = run(), problem.x.backend
    for _ in range(n_init - 1):
        rival = run()
        if rival.inertia < best.inertia and not backend.is_relabelling(
            rival.labels, best.labels, len(best.centers)
        ):
            best = rival
    return best


def _run_once(
    problem: Problem, centers: np.ndarray, max_iter: int, tolerance: float, progress: Progress, line_end: str
) -> Clustering:
    def report(state: Lloyd) -> None:
        inertia = problem.callers_inertia(problem.inertia(state.centers(), state.labels))
        progress.say(f"Iteration {state.status().n_updates}, inertia {inertia}{line_end}")

    x, weights, _ = problem
    state = lloyd(x, weights, centers, max_iter, tolerance, progress, report if progress.verbose else None)
    outcome, n_iter, shift = state.status()
    if outcome == Outcome.SAME_LABELS:
        progress.say(f"Converged at iteration {n_iter - 1}: strict convergence.")
    elif outcome == Outcome.SMALL_SHIFT and progress.verbose:
        progress.say(
            f"Converged at iteration {n_iter - 1}: center shift {problem.callers_square(shift)} "
            f"within tolerance {problem.callers_square(tolerance)}."
        )
    # The labels must be nearest to the centres as they are returned.
    centers = problem.rounded(state.centers(), x.values.dtype)
    state.move_to(centers)
    has_empty_cluster = len(empty_clusters(x, state.assign())) > 0
    return Clustering(
        centers, state.labels, problem.inertia(centers, state.labels), n_iter, has_empty_cluster
    )
