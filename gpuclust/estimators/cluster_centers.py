"""HDBSCAN's stored centres: means and medoids, with rows weighted by their strength of membership."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gpuclust.backends.device_arrays import to_device, to_host
from gpuclust.estimators.distances import pairwise_distances
from gpuclust.estimators.measure import Measure, beside

_DISTANCES_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}
_TIE = 1e-9  # sums nearer than this may come in either order, depending on the device


def centroids(values: Any, labels: np.ndarray, strengths: np.ndarray) -> np.ndarray:
    means = [np.average(rows, 0, weights) for rows, weights in _clusters(values, labels, strengths)]
    return np.reshape(means, (-1, values.shape[1]))


def medoids(
    values: Any, labels: np.ndarray, strengths: np.ndarray, measure: Measure, device: str
) -> np.ndarray:
    """In each cluster, the first row with the least weighted sum of distances to the others."""
    chosen = []
    for rows, weights in _clusters(values, labels, strengths):
        sums = _distance_sums(rows, weights, measure, device)
        chosen.append(rows[(sums <= sums.min() * (1 + _TIE)).argmax()].copy())
    return np.reshape(chosen, (-1, values.shape[1]))


def _clusters(
    values: Any, labels: np.ndarray, strengths: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    order = labels.argsort(kind="stable")
    for members in np.split(order, labels[order].searchsorted(np.arange(labels.max() + 1)))[1:]:
        rows = values[members].toarray() if issparse(values) else values[members]
        if len(members):
            yield rows.astype(np.float64, copy=False), strengths[members]


def _distance_sums(rows: Any, weights: Any, measure: Measure, device: str) -> np.ndarray:
    if len(rows) ** 2 <= _DISTANCES_AT_ONCE["cpu"]:
        device = "cpu"  # faster than the journey
    kind, _, ordinal = device.partition(":")
    if ordinal:
        rows, weights = to_device(rows, int(ordinal)), to_device(weights, int(ordinal))
    step, sums = max(1, _DISTANCES_AT_ONCE[kind] // len(rows)), []
    for start in range(0, len(rows), step):
        block = pairwise_distances(
            rows[start : start + step], rows, measure.name, device=device, **measure.options
        )
        with beside(block):
            sums.append(to_host(block.dot(weights)))
    return np.concatenate(sums)
