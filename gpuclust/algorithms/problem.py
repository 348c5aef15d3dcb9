"""Weighted rows to be clustered, and the measures that the k-means family takes of them."""

import math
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
        return self._replace(weights=UNWEIGHTED).inertia(mean, None) / (x.count * x.width) * float(tol)

    def rounded(self, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Centres as `dtype` can hold them in the caller's unit."""
        return np.ldexp(self.callers_centers(centers, dtype), self.exponent, dtype=np.float64)

    def callers_centers(self, centers: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return np.ldexp(centers, -self.exponent).astype(dtype, copy=False)

    def callers_square(self, square: float) -> float:
        """A squared length in the caller's unit; infinite if float64 cannot hold it."""
        return _times_power_of_two(square, -2 * self.exponent)

    def callers_inertia(self, inertia: float) -> float:
        return _times_power_of_two(inertia, round(math.log2(self.weights.unit)) - 2 * self.exponent)


def _times_power_of_two(value: float, exponent: int) -> float:
    try:
        return math.ldexp(value, exponent)
    except OverflowError:
        return math.inf
