"""Scores that judge a clustering by its centroids.

A centroid far from the origin rounds away digits that a tight cluster needs, so its residual comes along.
"""

import numpy as np

from gpuclust.algorithms.weights import UNWEIGHTED
from gpuclust.backends.protocol import Array, Backend, Means, Metric, Rows

_PAIRS_AT_ONCE = 2**21
_RESIDUAL_MATTERS = 1e-11  # of a distance between centroids


def calinski_harabasz(x: Rows, labels: Array, n_clusters: int) -> float:
    backend = x.backend
    centers, residuals, sizes = _means(x, labels, n_clusters)
    within = backend.total(backend.center_distances(x, centers, labels, residuals), None)
    moved = (centers - centers[sizes.argmax()]) + residuals
    moved -= (moved * sizes[:, None]).sum(axis=0) / x.count
    between = float(((moved * moved).sum(axis=1) * sizes).sum())
    return 1.0 if within == 0 else between / within * (x.count - n_clusters) / (n_clusters - 1)


def davies_bouldin(x: Rows, labels: Array, n_clusters: int) -> float:
    backend = x.backend
    means = _means(x, labels, n_clusters)
    distances = backend.center_distances(x, means.centers, labels, means.residuals, root=True)
    radii = _means(_rows(backend, distances.reshape(-1, 1)), labels, n_clusters).centers[:, 0]
    centers = _rows(backend.home, backend.home.upload(means.centers))
    worst = np.empty(n_clusters)
    for some in np.array_split(np.arange(n_clusters), -(-(n_clusters**2) // _PAIRS_AT_ONCE)):
        apart = _centroid_distances(centers, means, some)
        apart[apart == 0] = np.inf  # as in scikit-learn, clusters with one centroid are not compared
        worst[some] = ((radii[some, None] + radii) / apart).max(axis=1)
    return float(worst.mean())


def _rows(backend: Backend, values: Array) -> Rows:
    return Rows(backend, values, backend.extent(values))


def _means(x: Rows, labels: Array, n_clusters: int) -> Means:
    return x.backend.cluster_means(x, None, labels, n_clusters, UNWEIGHTED.grids(x))


def _centroid_distances(centers: Rows, means: Means, some: np.ndarray) -> np.ndarray:
    backend = centers.backend
    apart = backend.download(
        backend.pairwise(centers.take(some), centers, Metric("euclidean"), np.dtype(np.float64))
    )
    slack = np.linalg.norm(means.residuals, axis=1)
    is_close = apart * _RESIDUAL_MATTERS < slack[some, None] + slack
    is_close[np.arange(len(some)), some] = False
    for row in np.flatnonzero(is_close.any(axis=1)):
        own, others = some[row], is_close[row]
        gaps = (means.centers[others] - means.centers[own]) + (means.residuals[others] - means.residuals[own])
        apart[row, others] = np.linalg.norm(gaps, axis=1)
    return apart
