"""Dense matrices of distances for density clustering, in which infinity stands for "not connected"."""

import math

import numpy as np

from gpuclust.backends.device_arrays import to_host
from gpuclust.backends.protocol import Backend, Rows
from gpuclust.estimators.measure import Measure, on_host
from gpuclust.estimators.tables import NonFiniteError, Table

_GAP = 2.0**100  # wider than any stretch of the keys
_LARGEST = float(np.finfo(np.float64).max)
_TILE = 512


def place_with_horizon(table: Table, measure: Measure, backend: Backend) -> tuple[Rows, float]:
    """The rows. Infinite distances become huge numbers, and the horizon lies between those and the rest."""
    try:
        return table.place(backend), math.inf
    except NonFiniteError:
        if not measure.is_precomputed:
            raise
    values = on_host(table).astype(np.float64)
    _refuse_nan(values)
    is_unknown = values == np.inf
    horizon = min(_GAP * float(values.max(where=~is_unknown, initial=0)) or 1, _LARGEST / 2)
    values[is_unknown] = min(_GAP * horizon, _LARGEST)
    return Table(values, None, table.name).place(backend), horizon


def check_symmetry(matrix: Table) -> None:
    """With scikit-learn's tolerance, a tile at a time."""
    n_rows, width = matrix.values.shape
    if n_rows != width:
        _refuse_nan(on_host(matrix))  # scikit-learn reports that first
        raise ValueError(f"The precomputed distance matrix must be square, but has shape {(n_rows, width)}.")
    for top in range(0, n_rows, _TILE):
        for left in range(top, n_rows, _TILE):
            down, across = slice(top, top + _TILE), slice(left, left + _TILE)
            tile, mirror = to_host(matrix.values[down, across]), to_host(matrix.values[across, down]).T
            if not (np.array_equal(tile, mirror) or np.allclose(tile, mirror, 1e-7, 1e-9, equal_nan=True)):
                raise ValueError(
                    "The precomputed distance matrix is expected to be symmetric, however its values appear "
                    "to be asymmetric. If that is only rounding, pass (X + X.T) / 2."
                )


def _refuse_nan(values: np.ndarray) -> None:
    if np.isnan(values.min()):
        raise ValueError(
            "np.nan values found in precomputed-dense: NaN is not a distance. Use np.inf for none."
        )
