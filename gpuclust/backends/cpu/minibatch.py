"""Mini-batch steps: assign a batch, then move each centre along its running mean."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.assignment import Assigner
from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, frozen, pointers
from gpuclust.backends.cpu.reference import listed_distances
from gpuclust.backends.cpu.sums import NO_WEIGHTS
from gpuclust.backends.cpu.tree_sum import total
from gpuclust.backends.protocol import Rows


class _Step(NamedTuple):
    table: Any
    width: int
    batch: Any
    size: int
    labels: Any
    weights: Any
    is_weighted: bool
    centers: Any
    counts: Any
    n_centers: int
    gained: Any
    distances: Any


@kernel
def _learn(step: _Step) -> None:
    step = pointers(step)
    width = step.width
    listed_distances(step.table, step.batch, step.centers, step.labels, step.size, width, step.distances)
    for i in range(step.size):
        label, weight = step.labels[i], step.weights[i] if step.is_weighted else 1.0
        if weight == 0:
            continue
        center, row = at(step.centers, label * width), at(step.table, step.batch[i] * width)
        carried = step.counts[label] if step.gained[label] == 0 else 1.0
        step.gained[label] += weight
        for column in range(width):
            center[column] = center[column] * carried + row[column] * weight
    for label in range(step.n_centers):
        if step.gained[label] > 0:
            step.counts[label] += step.gained[label]
            step.gained[label], inverse = 0.0, 1.0 / step.counts[label]
            for place in range(label * width, (label + 1) * width):
                step.centers[place] *= inverse


class CpuMiniBatch:
    def __init__(self, x: Rows, weights: np.ndarray | None, centers: np.ndarray, counts: np.ndarray) -> None:
        self._x, self._weights = x, weights
        self._centers, self._counts = centers.copy(), counts.copy()
        self._kind: tuple[int, bool] | None = None

    def step(self, batch: np.ndarray | None) -> tuple[float, np.ndarray]:
        weights = self._weights if batch is None else None
        if batch is None:
            batch = np.arange(self._x.count)
        if self._kind != (len(batch), weights is None):
            self._prepare(len(batch), weights)
        self._step.batch[:] = batch
        self._assigner.run()
        _learn(self._step)
        return total(self._step.distances, weights), self._counts.copy()

    def reassign(self, clusters: np.ndarray, rows: np.ndarray, count: float) -> None:
        self._centers[clusters], self._counts[clusters] = self._x.values[rows], count

    def centers(self) -> np.ndarray:
        return self._centers.copy()

    def _prepare(self, size: int, weights: np.ndarray | None) -> None:
        x, batch = self._x, np.empty(size, np.int64)
        self._kind = size, weights is None
        self._assigner = Assigner(x, self._centers, batch=batch)
        self._centers = self._assigner.centers.values[: len(self._counts)]
        self._step = _Step(
            frozen(x.values),
            x.width,
            batch,
            size,
            self._assigner.labels,
            NO_WEIGHTS if weights is None else frozen(weights),
            weights is not None,
            self._centers,
            self._counts,
            len(self._counts),
            np.zeros(len(self._counts)),
            np.empty(size),
        )
