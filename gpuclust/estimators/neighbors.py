"""`nearest_neighbors`."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils._param_validation import Interval, validate_params

from gpuclust.backends import threads
from gpuclust.backends.host_memory import SURELY_FITS, free_host_bytes
from gpuclust.backends.protocol import Array, Backend, Rows
from gpuclust.backends.search_protocol import Neighbors
from gpuclust.backends.select import Streaming
from gpuclust.estimators import streamed_pairs
from gpuclust.estimators.keys import searchable
from gpuclust.estimators.measure import Measure, any_table
from gpuclust.estimators.tables import NonFiniteError, Table


@validate_params(
    {
        "k": [Interval(Integral, 1, None, closed="left")],
        "metric": [str, callable],
        "n_jobs": [Integral, None],
    },
    prefer_skip_nested_validation=False,
)
def nearest_neighbors(
    X: Any,
    k: int,
    queries: Any = None,
    *,
    metric: Any = "euclidean",
    n_jobs: int | None = None,
    device: str = "auto",
    **kwds: Any,
) -> tuple[Array, Array]:
    """Find the exact `k` nearest rows of `X` for each query.

    Parameters
    ----------
    X : array of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
    k : int
        From 1 to `n_samples`.
    queries : array of shape (n_queries, n_features), or (n_queries, n_samples) if precomputed, default=None
        None means `X`. **Each row then finds itself**, at distance 0, so ask for `k + 1` to get `k` others.
        It comes first unless an equal row precedes it in `X`.
    metric : str or callable, default="euclidean"
        As in `pairwise_distances`, or "precomputed".
    n_jobs : int, default=None
        The most CPU threads to use. None means all cores.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    **kwds
        The metric's options.

    Returns
    -------
    distances : array of shape (n_queries, k)
        Nearest first, and as accurate as `pairwise_distances`. Float32 if both inputs are, else float64.
    indices : int64 array of shape (n_queries, k)
        Rows of `X`; among equally near ones, the lowest first. Both are CuPy arrays if an input was on a GPU.

    Examples
    --------
    >>> from gpuclust import nearest_neighbors
    >>> distances, indices = nearest_neighbors([[0, 0], [3, 4], [3, 5]], 2)
    >>> indices.tolist()
    [[0, 1], [1, 2], [2, 1]]
    >>> distances[:, 1]
    array([5., 1., 1.])
    """
    measure, x = Measure.of(metric, kwds), any_table(X)
    asked = None if queries is None or queries is X else any_table(queries, "queries")
    (n_rows, width), k = x.values.shape, int(k)
    measure.check_shape(x)
    if asked is not None and asked.values.shape[1] != width:
        raise ValueError(f"queries has {asked.values.shape[1]} columns, but X has {width}.")
    if k > n_rows:
        raise ValueError(f"k={k} must be at most the number of rows in X, which is {n_rows}.")
    receiver = x if asked is None or x.ordinal is not None else asked
    if receiver.ordinal is None:
        _check_host_memory((asked or x).values.shape[0], k)
    with threads.limited_to(n_jobs):
        found = find_neighbors(x, asked, k, measure, device)
    return receiver.hand_back(found.distances), receiver.hand_back(found.rows)


def find_neighbors(
    x: Table | None, queries: Table | None, k: int, measure: Measure, device: str
) -> Neighbors:
    """The result lies wherever it was computed. Precomputed queries need no `x`."""
    tables = [table for table in (x, queries) if table is not None]
    dtype = np.result_type(*(table.values.dtype for table in tables))

    def job(backend: Backend) -> Neighbors:
        return find(k, *(table.place(backend) for table in tables))

    def stream(backend: Backend, budget: int) -> Neighbors:
        return streamed_pairs.neighbors(tables[0], tables[-1], k, find, dtype, backend, budget)

    def find(k: int, *given: Rows) -> Neighbors:
        backend, (rows, scale) = given[0].backend, searchable(measure.metric, *given)
        search, asked = backend.search(rows[0], scale.metric), rows[1] if len(rows) > 1 else None
        if not scale.exponent:
            return search.k_nearest(asked, k, dtype)
        found = search.k_nearest(asked, k, np.dtype(np.float64))
        return Neighbors(backend.scaled(found.distances, -scale.distance_exponent).astype(dtype), found.rows)

    if x is not None and measure.is_ours(*tables):
        result_bytes = 24 * k * tables[-1].values.shape[0]
        streaming = Streaming(stream, streamed_pairs.least_bytes_for_neighbors(x, k))
        try:
            return measure.compute(
                job,
                device,
                *tables,
                passes=1 + k / 16,
                result_bytes=result_bytes,
                streaming=None if measure.is_precomputed else streaming,
            )
        except NonFiniteError:
            if not measure.is_precomputed:
                raise
    parts = [_least_entries(block, k) for block in measure.distance_blocks(tables[-1], x, device)]
    distances, rows = map(np.concatenate, zip(*parts, strict=True))
    return Neighbors(distances.astype(dtype, copy=False), rows)


def _least_entries(distances: np.ndarray, k: int) -> Neighbors:
    queries, rows = np.nonzero(distances <= np.partition(distances, k - 1, axis=1)[:, k - 1, None])
    order = np.lexsort((distances[queries, rows], queries))
    rows = rows[order[queries.searchsorted(np.arange(len(distances)))[:, None] + np.arange(k)]]
    return Neighbors(np.take_along_axis(distances, rows, axis=1), rows.astype(np.int64, copy=False))


def _check_host_memory(n_queries: int, k: int) -> None:
    size = 16 * n_queries * k
    if size > SURELY_FITS and size > (free := free_host_bytes()):
        raise MemoryError(
            f"{k:,} neighbours for each of {n_queries:,} rows need {size / 1e9:,.1f} GB, and only "
            f"{free / 1e9:,.1f} GB is free. Pass a block of queries at a time."
        )
