"""Whatever table a caller holds on the host, as a C-contiguous array of float32 or float64."""

import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
_LEAST_VALUES_FOR_THREADS = 2**18


def host_table(X: Any, name: str, estimator: BaseEstimator | None) -> np.ndarray:
    values = X.to_numpy() if _is_plain_frame(X) else X
    if type(values) is np.ndarray and values.ndim == 2 and values.size and _is_plain_number(values.dtype):
        return _as_rows(values)
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        raise ValueError(f"Input {name} has masked values. Drop those rows, or fill them in.")
    is_float32 = isinstance(X, np.ndarray) and X.dtype.type is np.float32  # in either byte order
    dtype = np.float32 if is_float32 else list(_FLOATS)
    try:
        _refuse_dates(X)
        return check_array(
            X, dtype=dtype, order="C", ensure_all_finite=False, estimator=estimator, input_name=name
        )
    except (TypeError, ValueError) as error:
        columns = [repr(column) for column in getattr(X, "columns", ()) if not _holds_numbers(X[column])]
        if not columns and "could not convert" not in str(error):
            raise
        culprits = f" (look at {', '.join(columns[:10])})" if columns else ""
        raise ValueError(f"{name} must hold numbers{culprits}. Encode or drop the rest: {error}") from error


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.isnative and (dtype.kind in "iu" or dtype in _FLOATS)


def _is_plain_frame(X: Any) -> bool:
    pandas = sys.modules.get("pandas")
    is_frame = pandas is not None and type(X) is pandas.DataFrame
    return is_frame and all(map(_is_plain_number, set(X.dtypes.tolist())))


def _as_rows(values: np.ndarray) -> np.ndarray:
    dtype, flags = values.dtype if values.dtype in _FLOATS else _FLOATS[0], values.flags
    is_ready = flags.c_contiguous and values.dtype == dtype
    if is_ready or values.size < _LEAST_VALUES_FOR_THREADS or not (flags.forc and flags.aligned):
        return np.ascontiguousarray(values, dtype)
    from gpuclust.backends.cpu.layout import as_rows  # imports Numba

    return as_rows(values, dtype)


def _refuse_dates(X: Any) -> None:
    """NumPy would turn them into counts of some unit, and a missing one into -2**63."""
    dtypes = getattr(X, "dtypes", ()) if hasattr(X, "columns") else [getattr(X, "dtype", None)]
    if any(getattr(dtype, "kind", None) in ("m", "M") for dtype in dtypes):
        raise ValueError("could not convert dates or durations to float")


def _holds_numbers(column: Any) -> bool:
    return np.asarray(column).dtype.kind in "biufc"
