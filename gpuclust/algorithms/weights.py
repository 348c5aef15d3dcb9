"""Sample weights in the form that the primitives take."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.backends.exact_sums import SumGrid, SumGrids
from gpuclust.backends.protocol import Array, Rows

_FLOAT32_PRECISION, _FLOAT64_PRECISION = 24, 53


class Weights(NamedTuple):
    """The caller's weights divided by `unit`, a power of two that leaves them below 2. None means ones."""

    host: np.ndarray | None
    values: Array | None
    unit: float

    @classmethod
    def of(cls, rows: Rows, weights: np.ndarray | None) -> "Weights":
        if weights is None:
            return UNWEIGHTED
        unit = math.ldexp(1.0, math.frexp(weights.max())[1] - 1)
        scaled = weights / unit
        return cls(scaled, rows.backend.upload(scaled), unit)

    def take(self, rows: Rows, indices: np.ndarray) -> "Weights":
        if self.host is None:
            return self
        taken = self.host[indices]
        return Weights(taken, rows.backend.home.upload(taken), self.unit)

    def grids(self, rows: Rows) -> SumGrids:
        """Grids on which the weighted rows and the weights add up exactly."""
        largest, smallest = rows.extent
        if self.host is None:
            precision = _FLOAT32_PRECISION if rows.values.dtype == np.float32 else _FLOAT64_PRECISION
            return SumGrids(
                SumGrid.covering(largest, smallest, precision, rows.count),
                SumGrid.covering(1.0, 1.0, 1, rows.count),
            )
        heaviest, lightest = float(self.host.max()), float(self.host.min(where=self.host > 0, initial=2.0))
        return SumGrids(
            SumGrid.covering(largest * heaviest, smallest * lightest, _FLOAT64_PRECISION, rows.count),
            SumGrid.covering(heaviest, lightest, _FLOAT64_PRECISION, rows.count),
        )


UNWEIGHTED = Weights(None, None, 1.0)
