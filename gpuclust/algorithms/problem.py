"""Weighted rows to be clustered, and the measures that the k-means family takes of them."""

from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.weights import UNWEIGHTED, Weights
from gpuclust.backends.protocol import Array, Rows


class Problem(NamedTuple):
    x: Rows
    weights: Weights
    exponent: int  # the rows are the caller's times 2**exponent

    def take(self, indices: np.ndarray) -> "Problem":
        return Problem(self.x.take(indices), self.weights.take(self.x, indices), self.exponent)

    def inertia(self, centers: np.ndarray, labels: Array | None) -> float:
        backend = self.x.backend
        return backend.total(backend.center_distances(self.x, centers, labels), self.weights.values)

    def assign(self, centers: np.ndarray) -> tuple[Array, float]:
        labels = self.x.backend.nearest_center(self.x, centers)
        return labels, self.inertia(centers, labels)

    def tolerance(self, tol: float) -> float:
        """`tol` times the mean variance of the columns, which scikit-learn takes without weights."""
        if tol == 0:
            return 0.0
        x = self.x
        mean = x.backend.cluster_means(x, None, None, 1, UNWEIGHTED.grids(x)).centers
        return self._replace(weights=UNWEIGHTED).inertia(mean, None) / (x.count * x.width) * tol

    def rounded(self, centers: np.ndarray) -> np.ndarray:
        """Centres as the rows' dtype can hold them."""
        return centers.astype(self.x.values.dtype).astype(np.float64)

    def callers_square(self, square: float) -> float:
        """A squared length in the caller's unit; infinite if float64 cannot hold it."""
        factor = 2.0 ** (-self.exponent / 2)
        return square * factor * factor * factor * factor if self.exponent else square

    def callers_inertia(self, inertia: float) -> float:
        return self.callers_square(inertia) * self.weights.unit
