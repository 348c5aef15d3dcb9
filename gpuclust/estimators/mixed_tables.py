"""The door for tables of numbers and categories. It imports pandas only when such a table comes."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from gpuclust.backends.device_arrays import cuda_ordinal, to_device, to_host
from gpuclust.backends.partitioned.dask_rows import is_dask
from gpuclust.backends.protocol import Array
from gpuclust.estimators.dask_input import refusal

if TYPE_CHECKING:
    import pandas as pd

_FEW_NUMBERS = 20
_SAMPLE_ROWS = 1000


def as_frame(X: Any, name: str = "X") -> "pd.DataFrame":
    import pandas as pd

    if issparse(X):
        raise TypeError("Sparse data is not supported: pass a DataFrame or a dense array.")
    if is_dask(X):
        raise refusal(name)
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    elif cuda_ordinal(X) is not None:
        X = to_host(X)
    if not isinstance(X, pd.DataFrame | pd.Series | dict):
        X = np.asanyarray(X, None if hasattr(X, "__array__") else object)
        if X.ndim != 2:
            raise ValueError(
                f"Expected a DataFrame or a 2D array, got {X.ndim}D array instead. Reshape your data to "
                "(rows, columns)."
            )
        X = X.astype(X.dtype.newbyteorder("="), copy=False)
    frame = pd.DataFrame(X, copy=False)
    if not frame.size:
        kind = "feature(s)" if len(frame) else "sample(s)"
        raise ValueError(
            f"Found {name} with 0 {kind} (shape={frame.shape}) while a minimum of 1 is required."
        )
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise ValueError("Complex data not supported.")
    return frame


def hand_back(result: Array, X: Any) -> Array:
    """A result as the kind of array that the caller passed."""
    ordinal = cuda_ordinal(X)
    return to_host(result) if ordinal is None else to_device(result, ordinal)


def categorical_mask(frame: "pd.DataFrame", features: Any) -> np.ndarray:
    """Which columns `categorical_features` means: those at some positions, with some names, or by type."""
    width = frame.shape[1]
    if features is None:
        return np.array([_holds_categories(column) for _, column in frame.items()])
    features = np.asarray(features, object).ravel().tolist()
    if features and all(isinstance(feature, bool | np.bool_) for feature in features):
        if len(features) != width:
            raise ValueError(f"categorical_features is a mask of {len(features)}, but X has {width} columns.")
        return np.array(features)
    mask = np.zeros(width, bool)
    for feature in features:
        if isinstance(feature, str) and feature in frame.columns:
            mask |= frame.columns == feature
        elif isinstance(feature, int | np.integer) and -width <= feature < width:
            mask[feature] = True
        else:
            raise ValueError(
                f"categorical_features holds {feature!r}, which is neither the name nor the position of one "
                f"of the {width} columns."
            )
    return mask


def _holds_categories(column: "pd.Series") -> bool:
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    held = pd.api.types.infer_dtype(column)
    if held in ("integer", "floating", "mixed-integer-float", "decimal") or held.startswith(
        ("date", "timedelta")
    ):
        return False
    distinct = column.iloc[:: 1 + len(column) // _SAMPLE_ROWS].dropna().astype(str).drop_duplicates()
    if pd.to_numeric(distinct, errors="coerce").count() > max(_FEW_NUMBERS, len(distinct) / 2):
        raise ValueError(
            f"Column {column.name!r} holds numbers as text, and each would count as a category. Convert it, "
            "encode the table with TableEncoder(categories='codes'), or list it in categorical_features."
        )
    return True


def numbers_of(frame: "pd.DataFrame", chosen: np.ndarray, allow_missing: bool) -> np.ndarray:
    """The chosen columns as float64; dates and durations in seconds."""
    import pandas as pd

    numbers = np.empty((len(frame), np.count_nonzero(chosen)))
    for target, position in zip(numbers.T, np.flatnonzero(chosen), strict=True):
        column = frame.iloc[:, position]
        if column.dtype == object and pd.api.types.infer_dtype(column) in ("date", "datetime"):
            column = pd.to_datetime(column, utc=True)
        if column.dtype.kind == "M":
            column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        try:
            target[:] = column.to_numpy(np.float64, na_value=np.nan)
        except ValueError as error:
            raise ValueError(
                f"Column {column.name!r} must hold numbers, or be listed in categorical_features: {error}"
            ) from error
    is_refused = np.isinf(numbers) if allow_missing else ~np.isfinite(numbers)
    if is_refused.any():
        row, column = divmod(int(is_refused.argmax()), numbers.shape[1])
        name, value = frame.columns[chosen].tolist()[column], numbers[row, column]
        raise ValueError(
            f"Column {name!r} contains {'NaN' if np.isnan(value) else 'infinity'}, first in row {row}. Drop "
            "those rows, or fill them in with TableEncoder(categories='codes')."
        )
    return numbers


def learn_codes(column: "pd.Series") -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place among the sorted categories, or -1 if it is missing; and those categories."""
    try:
        codes, distinct = column.factorize()
    except TypeError as error:
        raise TypeError(
            f"A category argument must be a string or a number, unlike those of column {column.name!r}."
        ) from error
    found = np.asarray(distinct, object)
    order = sorted(
        range(len(found)), key=lambda i: (0, found[i]) if isinstance(found[i], Real) else (1, str(found[i]))
    )
    places = np.append(np.argsort(order), -1).astype(np.int32)
    return places[codes], found[order]


def codes_among(column: "pd.Series", categories: np.ndarray) -> np.ndarray:
    """As `learn_codes`, with the number after the last for any category that is not among these."""
    codes, found = learn_codes(column)
    known = {category: place for place, category in enumerate(categories)}
    return np.array([*(known.get(category, len(known)) for category in found), -1], np.int32)[codes]
