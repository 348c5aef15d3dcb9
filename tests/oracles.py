"""Slow, obvious definitions that the product is compared with."""

from fractions import Fraction

import numpy as np

from gpuclust.backends.protocol import Rows


def as_rows(backend, X):
    values = backend.upload(np.ascontiguousarray(X))
    return Rows(backend, values, backend.extent(values))


def reference_distances(X, C):
    """Squared distances in float64, added in column order."""
    X, C = np.asarray(X, np.float64), np.asarray(C, np.float64)
    total = np.zeros((len(X), len(C)))
    for column in range(X.shape[1]):
        difference = X[:, column, None] - C[None, :, column]
        total += difference * difference
    return total


def tree_sum(values):
    values = np.asarray(values, np.float64)
    while len(values) > 1:
        if len(values) % 2:
            values = np.append(values, 0.0)
        values = values[::2] + values[1::2]
    return float(values[0])


def exact_means(X, labels, k, weights=None):
    """Correctly rounded means of the float64 products weight * value; zeros where there is no weight."""
    weights = np.ones(len(X)) if weights is None else weights
    terms = np.asarray(X, np.float64) * weights[:, None]
    means = np.zeros((k, X.shape[1]))
    for cluster in range(k):
        if weight := _exact_sum(weights[labels == cluster]):
            means[cluster] = [float(_exact_sum(column) / weight) for column in terms[labels == cluster].T]
    return means


def _exact_sum(values):
    ratios = [value.as_integer_ratio() for value in values.tolist()]
    common = max((denominator for _, denominator in ratios), default=1)
    return Fraction(sum(numerator * (common // denominator) for numerator, denominator in ratios), common)


def brute_distances(X, Y=None, metric="euclidean", p=2.0):
    """Distances between the rows as users pass them, in float64, at any unit."""
    X = np.asarray(X, np.float64)
    Y = X if Y is None else np.asarray(Y, np.float64)
    if metric == "haversine":
        X, Y = _on_sphere(X), _on_sphere(Y)
        return 2 * np.arctan2(brute_distances(X, Y), brute_distances(X, -Y))
    if metric == "cosine":
        return reference_distances(_directions(X), _directions(Y)) / 2
    if metric == "sqeuclidean":
        return reference_distances(X, Y)
    p = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": p}[metric]
    return np.array([_norms(Y - row, p) for row in X])


def _norms(vectors, p):
    largest = abs(vectors).max(axis=1)
    if p == np.inf:
        return largest
    return largest * ((abs(vectors) / np.where(largest, largest, 1)[:, None]) ** p).sum(axis=1) ** (1 / p)


def _directions(X):
    lengths = _norms(X, 2)
    return np.column_stack([X / np.where(lengths, lengths, 1)[:, None], lengths == 0])


def _on_sphere(X):
    latitude, longitude = X.T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def brute_silhouettes(D, labels):
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.column_stack([D[:, labels == cluster].sum(axis=1) for cluster in range(len(sizes))])
    own = np.arange(len(labels)), labels
    inside = sums[own] / np.maximum(sizes[labels] - 1, 1)
    sums[own] = np.inf
    outside = (sums / sizes).min(axis=1)
    larger = np.maximum(inside, outside)
    return np.where((sizes[labels] > 1) & (larger > 0), (outside - inside) / np.where(larger, larger, 1), 0)
