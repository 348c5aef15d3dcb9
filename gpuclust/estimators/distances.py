"""`pairwise_distances`."""

from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils._param_validation import StrOptions, validate_params

from gpuclust.backends import threads
from gpuclust.backends.errors import DeviceUnavailableError
from gpuclust.backends.host_memory import SURELY_FITS, free_host_bytes
from gpuclust.backends.partitioned.sources import Source
from gpuclust.backends.protocol import Array, Backend, Metric
from gpuclust.backends.select import Streaming, open_backend
from gpuclust.estimators import handoff, streamed_pairs
from gpuclust.estimators.metrics import bytes_to_prepare, check_columns, known_metric, prepared
from gpuclust.estimators.tables import NonFiniteError, Table, compute

_CONVERTING_BYTES = 2**28


@validate_params(
    {
        "metric": [str, callable],
        "n_jobs": [Integral, None],
        "ensure_all_finite": ["boolean", StrOptions({"allow-nan"})],
    },
    prefer_skip_nested_validation=False,
)
def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    device: str = "auto",
    **kwds: Any,
) -> Array:
    """Compute the distance from each row of `X` to each row of `Y`, as scikit-learn's function does.

    Distances are within 1e-5 relative for float32 input and 1e-10 for float64, at any offset or unit, and
    equal rows are at exactly 0.

    Parameters
    ----------
    X : array of shape (n_samples_X, n_features)
    Y : array of shape (n_samples_Y, n_features), default=None
        None means `X`.
    metric : str or callable, default="euclidean"
        "euclidean" ("l2"), "sqeuclidean", "cosine", "manhattan" ("cityblock", "l1"), "chebyshev", "minkowski"
        with `p=`, or "haversine" for latitude and longitude in radians. Any other goes to scikit-learn.
    n_jobs : int, default=None
        The most CPU threads to use. None means all cores.
    ensure_all_finite : bool or "allow-nan", default=True
        If not True, input with NaN or infinity goes to scikit-learn instead of being refused.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    **kwds
        The metric's options.

    Returns
    -------
    array of shape (n_samples_X, n_samples_Y)
        Float32 if both inputs are, else float64. A CuPy array if an input was on a GPU.

    Examples
    --------
    >>> from gpuclust import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]], [[0, 0]])
    array([[0.],
           [5.]])
    """
    known = known_metric(metric, kwds)
    if known is not None and not issparse(X) and not issparse(Y):
        x, y = _table(X, "X"), None if Y is None or Y is X else _table(Y, "Y")
        try:
            with threads.limited_to(n_jobs):
                return distance_matrix(x, y, known, device)
        except NonFiniteError:
            if isinstance(ensure_all_finite, bool | np.bool_) and ensure_all_finite:
                raise
    options = {"metric": metric, "n_jobs": n_jobs, "ensure_all_finite": ensure_all_finite, **kwds}
    return handoff.call_function("pairwise_distances", device, X, Y, **options)


def _table(X: Any, name: str) -> Table:
    """Nested lists of float32 stay float32, as in scikit-learn's function though not in its estimators."""
    return Table.of(np.asarray(X) if isinstance(X, list | tuple) else X, name)


def distance_matrix(x: Table, y: Table | None, metric: Metric, device: str) -> Array:
    tables = [x] if y is None else [x, y]
    (n_rows, width), (n_columns, other_width) = x.values.shape, tables[-1].values.shape
    if width != other_width:
        raise ValueError(
            "Incompatible dimension for X and Y matrices: "
            f"X.shape[1] == {width} while Y.shape[1] == {other_width}"
        )
    check_columns(x, metric)
    dtype = np.promote_types(x.values.dtype, tables[-1].values.dtype)
    size = n_rows * n_columns * dtype.itemsize
    receiver = tables[-1] if x.ordinal is None else x

    def stream(backend: Backend, budget: int) -> np.ndarray:
        return streamed_pairs.matrix(x, tables[-1], metric, dtype, backend, budget)

    def job(backend: Backend) -> Array:
        if isinstance(x.values, Source) and not x.values.is_ready and backend.name == "cpu":
            return stream(backend, _CONVERTING_BYTES)
        if receiver.ordinal is not None and backend.name == "cpu":
            check_room(n_rows, n_columns, dtype, None)
        rows, exponent = prepared(metric, *(table.place(backend) for table in tables))
        distances = backend.pairwise(rows[0], None if y is None else rows[1], metric, dtype)
        return receiver.hand_back(backend.scaled(distances, -exponent) if exponent else distances)

    with suppress(DeviceUnavailableError):  # `compute` explains it
        check_room(n_rows, n_columns, dtype, receiver.ordinal)
    extra_bytes = size + sum(bytes_to_prepare(table, metric) for table in tables)
    streaming, operations = Streaming(stream, streamed_pairs.least_bytes(x)), n_rows * n_columns * width
    return compute(job, device, *tables, operations=operations, extra_bytes=extra_bytes, streaming=streaming)


def check_room(n_rows: int, n_columns: int, dtype: np.dtype, ordinal: int | None) -> None:
    size = n_rows * n_columns * dtype.itemsize
    if size > SURELY_FITS and size > (free := _free_bytes(ordinal)):
        where = "" if ordinal is None else f" on cuda:{ordinal}"
        raise MemoryError(
            f"A {n_rows:,} x {n_columns:,} {dtype} distance matrix needs {size / 1e9:,.1f} GB of "
            f"memory, and {free / 1e9:,.1f} GB is free{where}. Compute it for a block of rows at a time."
        )


def _free_bytes(ordinal: int | None) -> int:
    if ordinal is None:
        return free_host_bytes()
    backend = open_backend(f"cuda:{ordinal}")
    with backend.activate():
        return backend.free_bytes()
