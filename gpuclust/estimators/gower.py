"""`gower_distances`."""

from typing import Any

import numpy as np
from sklearn.utils._param_validation import validate_params

from gpuclust.backends.protocol import Array, Backend, Metric
from gpuclust.estimators.distances import check_room, distance_matrix
from gpuclust.estimators.mixed_tables import as_frame, categorical_mask, hand_back, learn_codes, numbers_of
from gpuclust.estimators.tables import Table, compute

_WIDEST_SPREAD = 3  # columns of Manhattan distance for each of Gower's; beyond it, Gower's kernel does less


@validate_params(
    {"categorical_features": ["array-like", None], "weights": ["array-like", dict, None], "device": [str]},
    prefer_skip_nested_validation=True,
)
def gower_distances(
    X: Any, Y: Any = None, *, categorical_features: Any = None, weights: Any = None, device: str = "auto"
) -> Array:
    """Compute Gower's (1971) distance from each row of `X` to each row of `Y`.

    It is the weighted mean of a gap from 0 to 1 over the columns that neither row lacks. The gap between two
    numbers or dates is their difference over the column's range in `X` and `Y` together. That between two
    categories is 0 if they are equal, else 1.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples_X, n_features)
    Y : DataFrame or array of shape (n_samples_Y, n_features), default=None
        None means `X`.
    categorical_features : list of int, list of str, mask or None, default=None
        The positions or names of the columns of categories. None means those that hold text, booleans or
        pandas categoricals.
    weights : array of shape (n_features,) or dict, default=None
        One for each column, or for some by name. The rest are 1.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Returns
    -------
    float64 array of shape (n_samples_X, n_samples_Y)
        NaN where two rows have no column in common. A CuPy array if `X` was on a GPU.

    Examples
    --------
    >>> from gpuclust import gower_distances
    >>> gower_distances([[20, "tea"], [30, "tea"], [60, None]])
    array([[0.   , 0.125, 1.   ],
           [0.125, 0.   , 0.75 ],
           [1.   , 0.75 , 0.   ]])
    """
    frames = [as_frame(X)] if Y is None or Y is X else [as_frame(X), as_frame(Y, "Y")]
    n_rows, n_others = len(frames[0]), len(frames[-1])
    both = _stacked(frames)
    check_room(n_rows, n_others, np.dtype(np.float64), None)
    is_categorical, shares = categorical_mask(both, categorical_features), _shares(weights, both)
    columns = _comparable(both, is_categorical)
    sizes = np.where(is_categorical, columns.max(axis=1) + 1, 1)

    if not np.isnan(columns).any() and sizes.sum() <= _WIDEST_SPREAD * len(columns):
        points = _manhattan_points(columns, sizes, shares)
        x, y = Table.of(points[:n_rows]), Table.of(points[n_rows:]) if len(frames) > 1 else None
        return hand_back(distance_matrix(x, y, Metric("manhattan"), device), X)

    def job(backend: Backend) -> Array:
        tables = backend.upload(columns[:, :n_rows]), backend.upload(columns[:, -n_others:])
        return hand_back(backend.gower(*tables, shares), X)

    n_pairs = n_rows * n_others
    return compute(
        job, device, operations=4 * n_pairs * len(columns), extra_bytes=8 * n_pairs + 2 * columns.nbytes
    )


def _stacked(frames: list[Any]) -> Any:
    import pandas as pd

    if len(frames) == 1:
        return frames[0]
    x, y = frames
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"X has {x.shape[1]} columns, and Y has {y.shape[1]}.")
    are_named = not any(isinstance(frame.columns, pd.RangeIndex) for frame in frames)
    if are_named and not x.columns.equals(y.columns):
        raise ValueError("X and Y must have the same columns, in the same order.")
    both = pd.concat([x, y.set_axis(x.columns, axis=1)], ignore_index=True)
    # Categoricals of numbers lose their type when their categories differ.
    return both.astype({name: "category" for name, dtype in x.dtypes.items() if dtype == "category"})


def _shares(weights: Any, frame: Any) -> np.ndarray:
    if isinstance(weights, dict):
        unknown = [name for name in weights if name not in frame.columns]
        if unknown:
            raise ValueError(f"weights names the column {unknown[0]!r}, which X does not have.")
        weights = [weights.get(name, 1) for name in frame.columns]
    given = np.ones(frame.shape[1]) if weights is None else np.asarray(weights, np.float64)
    if given.shape != (frame.shape[1],):
        raise ValueError(f"weights has the shape {given.shape}, but X has {frame.shape[1]} columns.")
    if not (given.min() >= 0 and 0 < given.max() < np.inf):
        raise ValueError("weights must be finite and not negative, and at least one must be above zero.")
    return given / given.max()


def _comparable(frame: Any, is_categorical: np.ndarray) -> np.ndarray:
    """The table by column, such that a gap is the difference of two values or 1, whichever is less."""
    columns = np.empty(frame.shape[::-1])
    halves = numbers_of(frame, ~is_categorical, allow_missing=True) / 2  # whose range cannot overflow
    halves -= np.fmin.reduce(halves)
    ranges = np.fmax.reduce(halves)
    columns[~is_categorical] = (halves / np.where(ranges > 0, ranges, 1)).T
    for position in np.flatnonzero(is_categorical):
        codes = learn_codes(frame.iloc[:, position])[0]
        columns[position] = np.where(codes < 0, np.nan, codes)
    return columns


def _manhattan_points(columns: np.ndarray, sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Two categories are 0 and 1. More have a column each, in which their rows hold a half."""
    parts = [
        share * (column[:, None] if size <= 2 else (column[:, None] == np.arange(size)) / 2)
        for column, size, share in zip(columns, sizes, shares / shares.sum(), strict=True)
    ]
    return np.hstack(parts)
