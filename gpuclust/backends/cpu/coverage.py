"""Each row's nearest centre in a growing set, for k-means||."""

import numpy as np

from gpuclust.backends.cpu.assignment import nearest_center
from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import pointers
from gpuclust.backends.cpu.reference import center_distances
from gpuclust.backends.cpu.tree_sum import descend, leaf_count, sum_up
from gpuclust.backends.protocol import Rows


@kernel
def _sum_up(tree: np.ndarray) -> float:
    return sum_up(pointers(tree), tree.size // 2)


@kernel
def _draw(tree: np.ndarray, targets: np.ndarray, rows: np.ndarray) -> None:
    for i in range(targets.size):
        rows[i] = descend(pointers(tree), tree.size // 2, targets[i])[0]


class CpuCoverage:
    def __init__(self, x: Rows, weights: np.ndarray | None) -> None:
        self._x, self._weights, self._n_centers = x, weights, 0
        self._nearest = np.full(x.count, np.inf)
        self._tree = np.zeros(2 * leaf_count(x.count))
        self.owners = np.zeros(x.count, np.int32)

    def add(self, centers: np.ndarray) -> float:
        labels = nearest_center(self._x, centers)
        distances = center_distances(self._x, centers, labels)
        np.copyto(self.owners, labels + self._n_centers, where=distances < self._nearest)
        np.minimum(self._nearest, distances, out=self._nearest)
        self._n_centers += len(centers)
        masses = self._tree[len(self._tree) // 2 :][: self._x.count]
        np.multiply(self._nearest, 1.0 if self._weights is None else self._weights, out=masses)
        return _sum_up(self._tree)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        rows = np.empty(len(uniforms), np.int64)
        _draw(self._tree, uniforms * self._tree[1], rows)
        return rows
