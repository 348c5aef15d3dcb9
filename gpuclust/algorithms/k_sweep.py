"""k-means for a range of k, and the same on references with no clusters."""

from collections.abc import Sequence

import numpy as np

from gpuclust.algorithms.kmeans import Clustering, kmeans
from gpuclust.algorithms.problem import Problem
from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.seeding import plusplus_centers
from gpuclust.algorithms.weights import UNWEIGHTED
from gpuclust.backends.protocol import Backend, Rows

_MAX_ITER, _TOL = 300, 1e-4  # the defaults of `KMeans`


class _Silent(Progress):
    """For a fit that is one step of a longer job."""

    def reach(self, done: int) -> None:
        pass


def best_of(problem: Problem, k: int, n_init: int, seed: int) -> Clustering:
    """What `KMeans(k, n_init=n_init, random_state=seed)` finds."""
    random_state, silent = np.random.RandomState(seed), _Silent("")

    def start() -> np.ndarray:
        return plusplus_centers(problem.x, problem.weights, k, random_state, silent)

    return kmeans(problem, start, n_init if k > 1 else 1, _MAX_ITER, _TOL, silent)


def refined(problem: Problem, centers: np.ndarray) -> Clustering:
    return kmeans(problem, lambda: centers, 1, _MAX_ITER, _TOL, _Silent(""))


def reference_rows(low: np.ndarray, high: np.ndarray, n_rows: int, seed: int, number: int) -> np.ndarray:
    return np.random.default_rng([seed, number]).uniform(low, high, (n_rows, len(low)))


def reference_inertias(
    backend: Backend,
    rows: np.ndarray,
    ks: Sequence[int],
    n_refs: int,
    is_rotated: bool,
    n_init: int,
    seed: int,
    progress: Progress,
) -> np.ndarray:
    """(references, ks), for uniform rows in the box round `rows`, or round their principal components."""
    boxed = rows.astype(np.float64)
    if is_rotated:  # k-means does not notice a rotation, so the references need not be turned back
        boxed -= boxed.mean(axis=0)
        boxed = boxed @ np.linalg.svd(boxed, full_matrices=False)[2].T
    low, high = boxed.min(axis=0), boxed.max(axis=0)
    inertias = np.empty((n_refs, len(ks)))
    progress.begin("references", inertias.size)
    for number in range(n_refs):
        values = backend.upload(reference_rows(low, high, len(rows), seed, number).astype(rows.dtype))
        problem = Problem(Rows(backend, values, backend.extent(values)), UNWEIGHTED, 0)
        for place, k in enumerate(ks):
            inertias[number, place] = best_of(problem, k, n_init, seed).inertia
            progress.reach(number * len(ks) + place + 1)
    return inertias
