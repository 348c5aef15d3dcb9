"""The search protocol's definitions, by brute force over a whole matrix of keys."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from gpuclust.backends.search_protocol import Edges, is_small_power
from tests.oracles import brute_distances, reference_distances


def brute_keys(queries, rows, metric):
    """Between prepared rows. With no metric, the queries hold their keys."""
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    if metric is None:
        return queries
    if metric.name in ("euclidean", "sqeuclidean", "cosine", "haversine"):
        return reference_distances(queries, rows)
    if not has_exact_keys(metric):
        return brute_distances(queries, rows, *metric)
    total = np.zeros((len(queries), len(rows)))
    for column in range(rows.shape[1]):
        term = gap = abs(queries[:, column, None] - rows[:, column])
        for _ in range(int(metric.p) - 1 if metric.name == "minkowski" else 0):
            term = term * gap
        total = np.maximum(total, term) if metric.name == "chebyshev" else total + term
    return total


def has_exact_keys(metric):
    return metric is None or metric.name != "minkowski" or is_small_power(metric.p)


def brute_nearest(keys, k):
    return np.argsort(keys, axis=1, kind="stable")[:, :k]


def brute_kth_keys(keys, k):
    return np.partition(keys, k - 1, axis=1)[:, k - 1].copy()


def brute_dbscan(keys, radius, needed, weights=None):
    """The labels, and which rows are core."""
    near = (keys <= radius) | np.eye(len(keys), dtype=bool)
    is_core = (near.sum(axis=1) if weights is None else near @ weights) >= needed
    labels = np.full(len(keys), -1)
    if is_core.any():
        components = connected_components(near[is_core][:, is_core], directed=False)[1]
        labels[is_core] = by_first_appearance(components)
        labels[~is_core] = brute_lowest_labels(near[is_core][:, ~is_core].T, labels[is_core])
    return labels, is_core


def brute_lowest_labels(near, labels):
    return np.where(near.any(axis=1), np.where(near, labels, labels.max()).min(axis=1), -1)


def by_first_appearance(labels):
    """Clusters renumbered, so that equal partitions are equal arrays. Negative labels stay."""
    seen = {}
    return np.array([label if label < 0 else seen.setdefault(label, len(seen)) for label in labels.tolist()])


def brute_spanning_tree(keys, floors=None):
    """The one lightest tree under the order (key, low, high), which Kruskal's rule gives too; sorted."""
    count = len(keys)
    rows, floors = np.arange(count), np.zeros(count) if floors is None else floors
    best_keys, best_ends = np.full(count, np.inf), np.full(count, count * count)
    outside, newest, edges = rows > 0, 0, []
    for _ in range(count - 1):
        offered = np.concatenate([keys[:newest, newest], keys[newest, newest:]])
        offered = np.maximum(np.maximum(offered, floors), floors[newest])
        ends = np.minimum(rows, newest) * count + np.maximum(rows, newest)
        better = (offered < best_keys) | ((offered == best_keys) & (ends < best_ends))
        best_keys[better], best_ends[better] = offered[better], ends[better]
        lightest = np.flatnonzero(outside & (best_keys == best_keys[outside].min()))
        newest = lightest[best_ends[lightest].argmin()]
        outside[newest] = False
        edges.append((best_keys[newest], *divmod(best_ends[newest], count)))
    tree_keys, lows, highs = zip(*sorted(edges), strict=True)
    return Edges(np.array(tree_keys), np.array(lows, np.int32), np.array(highs, np.int32))
