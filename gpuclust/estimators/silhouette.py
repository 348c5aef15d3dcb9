"""`silhouette_samples` and `silhouette_score`."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, cast

import numpy as np
from scipy.sparse import diags_array, issparse
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, validate_params

from gpuclust.backends import threads
from gpuclust.backends.partitioned.dask_rows import is_dask
from gpuclust.backends.partitioned.sources import Source
from gpuclust.backends.protocol import Array, Backend, Metric, Rows
from gpuclust.backends.select import Streaming
from gpuclust.estimators import handoff, streamed_pairs
from gpuclust.estimators.dask_input import checked_vector, entries
from gpuclust.estimators.labels import Numbering, checked_labels
from gpuclust.estimators.metrics import bytes_to_prepare, check_columns, known_metric, prepared
from gpuclust.estimators.spread import Cost, compute_spread
from gpuclust.estimators.tables import Table, compute

_CHUNKING_OPTIONS = "n_jobs", "working_memory"  # scikit-learn takes these among the metric's
_DIAGONAL_ULPS = 100  # how far from zero scikit-learn lets a row be from itself
_SUMMARY_BYTES = 96 * 2**20
_MOST_ROWS_TO_SHUFFLE = 2**25  # scikit-learn's sample takes 8 bytes for each row of the table


@validate_params({"metric": [str, callable]}, prefer_skip_nested_validation=False)
def silhouette_samples(
    X: Any, labels: Any, *, metric: Any = "euclidean", device: str = "auto", **kwds: Any
) -> Array:
    """Compute each row's silhouette, as `sklearn.metrics.silhouette_samples` does, in linear memory.

    A silhouette is (b - a) / max(a, b), where a is the row's mean distance to the rest of its cluster and b
    its mean distance to the nearest other. A cluster of one scores 0, and -1 is an ordinary label.

    Parameters
    ----------
    X : array of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
    labels : array of shape (n_samples,)
        From 2 to `n_samples - 1` distinct values.
    metric : str or callable, default="euclidean"
        As in `pairwise_distances`, or "precomputed".
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    **kwds
        The metric's options, and `n_jobs`.

    Returns
    -------
    array of shape (n_samples,)
        Within 1e-5 for float32 input, else 1e-10. A CuPy array if `X` was on a GPU.

    Examples
    --------
    >>> from gpuclust import silhouette_samples
    >>> silhouette_samples([[0], [2], [10]], [0, 0, 1])
    array([0.8 , 0.75, 0.  ])
    """
    if not _is_ours(X, metric, kwds):
        given = _widened(X, metric)
        scores = handoff.call_function("silhouette_samples", device, given, labels, metric=metric, **kwds)
        return scores if given is X else scores.astype(X.dtype)
    table = Table.of(X)

    def finish(_: Backend, scores: Array) -> Array:
        return table.hand_back(scores.astype(table.values.dtype, copy=False))

    return _with_silhouettes(finish, table, labels, None, metric, kwds, device)


@validate_params(
    {
        "metric": [str, callable],
        "sample_size": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=False,
)
def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    device: str = "auto",
    **kwds: Any,
) -> float:
    """Compute the mean of `silhouette_samples`, as `sklearn.metrics.silhouette_score` does.

    Parameters
    ----------
    X, labels, metric, device, **kwds
        As in `silhouette_samples`.
    sample_size : int, default=None
        Score only so many random rows, among themselves. None means all. A Dask `X` needs it.
    random_state : int, RandomState or None, default=None
        Decides the sample, which is the one that scikit-learn would draw.

    Returns
    -------
    float
        From -1 to 1; higher is better.

    Examples
    --------
    >>> from gpuclust import silhouette_score
    >>> round(silhouette_score([[0], [2], [10], [12]], [0, 0, 1, 1]), 3)
    0.798
    """
    if not _is_ours(X, metric, kwds):
        options = {"metric": metric, "sample_size": sample_size, "random_state": random_state, **kwds}
        return handoff.call_function("silhouette_score", device, _widened(X, metric), labels, **options)
    table, sample = (
        Table.of(X) if sample_size is None or metric == "precomputed" else Table.of_any_size(X),
        None,
    )
    if sample_size is not None:
        sample = _draw_sample(table, int(sample_size), check_random_state(random_state))
    if sample is not None and isinstance(table.values, Source):
        n_rows = len(table.values)
        labels = (
            entries(checked_vector(labels, n_rows), sample)
            if is_dask(labels)
            else checked_labels(labels, n_rows)[sample]
        )
        table, sample = _sampled(table, sample), None

    def finish(backend: Backend, scores: Array) -> float:
        if isinstance(scores, np.ndarray) and backend.name != "cpu":
            return math.fsum(scores) / len(scores)
        return backend.total(scores, None) / len(scores)

    return _with_silhouettes(finish, table, labels, sample, metric, kwds, device)


def _widened(X: Any, metric: Any) -> Any:
    """A sparse matrix of distances in float64, so that scikit-learn scores it as we score the dense one."""
    if not (issparse(X) and metric == "precomputed" and X.dtype == np.float32):
        return X
    wide = X.tocsr().astype(np.float64)
    diagonal = wide.diagonal()
    if 0 < abs(diagonal).max(initial=0) <= _DIAGONAL_ULPS * np.finfo(np.float32).eps:
        return wide - diags_array(diagonal, shape=wide.shape)  # float64's tolerance would refuse it
    return wide


def _draw_sample(table: Table, size: int, random_state: np.random.RandomState) -> np.ndarray:
    n_rows = len(table.values)
    if isinstance(table.values, Source) and n_rows > _MOST_ROWS_TO_SHUFFLE:
        generator = np.random.default_rng(random_state.randint(2**31, size=4))
        return generator.choice(n_rows, min(size, n_rows), replace=False)
    return random_state.permutation(n_rows)[:size]


def _sampled(table: Table, sample: np.ndarray) -> Table:
    """Some rows of a host table, after checking all of them where they lie."""
    compute_spread(lambda backend: table.place(backend).extent, "cpu", table, Cost(0, 0, 0))
    rows = table.values.take(sample) if isinstance(table.values, Source) else table.values[sample]
    return table._replace(values=rows)


def _metric_options(kwds: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwds.items() if name not in _CHUNKING_OPTIONS}


def _is_ours(X: Any, metric: Any, kwds: dict[str, Any]) -> bool:
    return not issparse(X) and (
        metric == "precomputed" or known_metric(metric, _metric_options(kwds)) is not None
    )


def _with_silhouettes[T](
    finish: Callable[[Backend, Array], T],
    table: Table,
    labels: Any,
    sample: np.ndarray | None,
    metric_name: str,
    kwds: dict[str, Any],
    device: str,
) -> T:
    n_rows, width = table.values.shape
    labels, metric = checked_labels(labels, n_rows), known_metric(metric_name, _metric_options(kwds))
    if metric is not None:
        check_columns(table, metric)
    elif n_rows != width:
        raise ValueError(
            f"Precomputed metric requires a square matrix of distances. Got ({n_rows}, {width})."
        )
    partition = Numbering.of(labels if sample is None else labels[sample]).partition()

    def job(backend: Backend) -> T:
        x = table.place(backend)
        if metric is None:
            _check_distance_matrix(x)
        if sample is not None:
            x = x.take(sample) if metric is not None else _entries(x, sample[:, None] * width + sample)
        (x,), _ = prepared(metric, x)
        return finish(backend, backend.silhouettes(x, partition, metric, table.values.dtype))

    def stream(backend: Backend, budget: int) -> T:
        scored = table if sample is None else _sampled(table, sample)
        if sample is not None and scored.values.nbytes + state_bytes(len(sample)) <= budget:
            (x,), _ = prepared(metric, scored.place(backend))
            return finish(backend, backend.silhouettes(x, partition, metric, table.values.dtype))
        return finish(
            backend, streamed_pairs.silhouettes(scored, partition, cast(Metric, metric), backend, budget)
        )

    def state_bytes(n_scored: int) -> int:
        copied = 0 if metric is None else (table.values.nbytes + bytes_to_prepare(table, metric)) // n_rows
        # The summaries of a panel: two sides, of three values for each row and tile.
        return (64 + copied) * n_scored + min(_SUMMARY_BYTES, n_scored**2 // 2)

    streaming = None if metric is None else Streaming(stream, streamed_pairs.least_bytes(table))
    n_scored = len(partition.order)
    operations = n_scored**2 * (1 if metric is None else width + 20)
    with threads.limited_to(kwds.get("n_jobs")):
        return compute(
            job, device, table, operations=operations, extra_bytes=state_bytes(n_scored), streaming=streaming
        )


def _entries(matrix: Rows, places: np.ndarray) -> Rows:
    taken = matrix.backend.take(matrix.values.reshape(-1, 1), places.ravel())
    return Rows(matrix.backend, taken.reshape(len(places), -1), matrix.extent)


def _check_distance_matrix(matrix: Rows) -> None:
    diagonal = _entries(matrix, np.arange(matrix.count) * (matrix.count + 1)).values
    if matrix.backend.extent(diagonal).largest > _DIAGONAL_ULPS * np.finfo(diagonal.dtype).eps:
        raise ValueError(
            "The precomputed distance matrix contains non-zero elements on the diagonal. "
            "Use np.fill_diagonal(X, 0)."
        )
    if matrix.values.min().item() < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")
