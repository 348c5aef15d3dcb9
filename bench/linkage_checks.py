"""Checks sampled merges of a linkage matrix against the definitions, so that any way to break ties passes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from bench import checks
from bench.checks import sample_of
from bench.race import Verdict

_STEPS = 8
_MOST_PAIRS = 10**7  # for one step; a merge of two larger clusters is passed over
_TOLERANCE = 1e-9
_BY_CENTROIDS = "ward", "centroid", "median"


def check_tree(
    X: np.ndarray, method: str, Z: np.ndarray, metric: str = "euclidean", **options: float
) -> Verdict:
    """A merge is wrong if its height is not the distance between its parts, or another cluster was nearer."""
    X, n_wrong, n_checked = X.astype(np.float64) - (X[0] if metric == "euclidean" else 0), 0, 0
    measure = partial(checks.distances, metric=metric, **options)
    for step in {*sample_of(len(Z), count=_STEPS).tolist(), len(Z) - 1}:
        nodes, labels, sizes = np.unique(_nodes_before(Z, step), return_inverse=True, return_counts=True)
        own, other = sorted(np.searchsorted(nodes, Z[step, :2]), key=sizes.__getitem__)
        if method not in _BY_CENTROIDS and sizes[own] * len(X) > _MOST_PAIRS:
            continue
        shares = 0.5 ** _depths_before(Z, step) if method in ("weighted", "median") else 1 / sizes[labels]
        distances = _distances_from(X, method, measure, labels, shares, own)
        distances[own] = np.inf
        found = np.array([distances[other], distances.min()])
        n_wrong += not np.allclose(found, Z[step, 2], rtol=_TOLERANCE, atol=1e-13 * abs(X).max())
        n_checked += 1
    return Verdict(n_wrong, f"of {n_checked} merges")


def check_spanning_tree(X: np.ndarray, lengths: np.ndarray) -> Verdict:
    """Each row's distance to its nearest is among the tree's lengths."""
    rows = sample_of(len(X), count=_STEPS)
    nearest = np.partition(cdist(X[rows], X), 1, axis=1)[:, 1]
    n_wrong = sum(not np.isclose(lengths, length, rtol=_TOLERANCE, atol=0).any() for length in nearest)
    return Verdict(n_wrong, f"of {len(rows)} edges")


def _nodes_before(Z: np.ndarray, step: int) -> np.ndarray:
    """The node that holds each row after so many merges."""
    tops = np.arange(len(Z) + 1 + step)
    tops[Z[:step, :2].astype(np.int64)] = tops[len(Z) + 1 :, None].copy()
    for _ in range(step.bit_length()):
        tops = tops[tops]
    return tops[: len(Z) + 1]


def _depths_before(Z: np.ndarray, step: int) -> np.ndarray:
    """How many of those merges each row took part in."""
    depths = [0] * (len(Z) + 1 + step)
    for merge, (left, right) in reversed(list(enumerate(Z[:step, :2].astype(np.int64).tolist()))):
        depths[left] = depths[right] = depths[len(Z) + 1 + merge] + 1
    return np.array(depths[: len(Z) + 1])


def _distances_from(
    X: np.ndarray, method: str, measure: Callable, labels: np.ndarray, shares: np.ndarray, own: int
) -> np.ndarray:
    """`shares` says how much each row counts in its cluster."""
    members, sizes = csr_array((shares, (labels, np.arange(len(X))))), np.bincount(labels)
    if method in _BY_CENTROIDS:
        means = members @ X
        factors = 2 * sizes * sizes[own] / (sizes + sizes[own]) if method == "ward" else 1
        return np.sqrt(factors) * cdist(means[[own]], means)[0]
    between = measure(X[labels == own], X)
    if method in ("average", "weighted"):
        return members @ (shares[labels == own] @ between)
    combine = np.minimum if method == "single" else np.maximum
    return combine.reduceat(combine.reduce(between)[np.argsort(labels)], np.cumsum(sizes) - sizes)
