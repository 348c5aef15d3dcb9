"""k-means by float64 brute force: the oracle where scikit-learn would settle ties by rounding noise."""

import numpy as np

from tests.kmeans_cases import brute_labels
from tests.oracles import exact_means, reference_distances


def brute_kmeans(X, start, max_iter, weights=None):
    """The centres, labels and iteration count of a run with `tol=0`."""
    centers, previous, n_iter = np.asarray(start, X.dtype).astype(np.float64), None, 0
    weights = np.ones(len(X)) if weights is None else weights
    while n_iter < max_iter:
        labels, n_iter = brute_labels(X, centers), n_iter + 1
        old, centers = centers, _moved(X, centers, labels, weights)
        if np.array_equal(labels, previous) or not ((old - centers) ** 2).any():
            break
        previous = labels
    centers = centers.astype(X.dtype)
    return centers, brute_labels(X, centers), n_iter


def _moved(X, centers, labels, weights):
    k, members = len(centers), labels.copy()
    distances = reference_distances(X, centers)[np.arange(len(X)), labels] * (weights > 0)
    farthest = [row for row in np.argsort(-distances, kind="stable") if distances[row] > 0]
    for cluster, row in zip(np.flatnonzero(np.bincount(labels, weights, k) == 0), farthest, strict=False):
        members[row] = cluster
    means, totals = exact_means(X, members, k, weights), np.bincount(members, weights, k)
    means[totals == 0] = means[totals.argmax()]
    return means
