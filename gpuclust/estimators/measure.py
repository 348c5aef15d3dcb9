"""A caller's metric and tables for a search: which we take, what they cost, and distances for the rest."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from gpuclust.backends.device_arrays import cuda_ordinal, to_host
from gpuclust.backends.gpus import using
from gpuclust.backends.protocol import Backend, Metric
from gpuclust.backends.select import Streaming
from gpuclust.estimators import handoff
from gpuclust.estimators.keys import check_distances
from gpuclust.estimators.metrics import bytes_to_prepare, check_columns, known_metric
from gpuclust.estimators.tables import Table, compute

_TREE_NAMES = {"infinity": "chebyshev", "p": "minkowski"}  # known only to scikit-learn's trees
_DISTANCES_AT_ONCE = 2**22
_STATE_BYTES_PER_ROW = 160
_INDEX_OPERATIONS = 3000  # a row's search in one column, in the time of so many multiply-adds


def any_table(X: Any, name: str = "X", estimator: BaseEstimator | None = None, reset: bool = True) -> Table:
    """`Table.of`, or a table whose values are a CSR matrix."""
    if not issparse(X):
        return Table.of(X, name, estimator, reset)
    if estimator is not None:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    values = check_array(X, "csr", dtype=[np.float64, np.float32], ensure_all_finite=False, input_name=name)
    return Table(values, None, name)


def on_host(table: Table) -> Any:
    return table.values if table.ordinal is None else to_host(table.values)


def beside(array: Any) -> AbstractContextManager[object]:
    """The context in which to call the methods of an array that may be on a GPU."""
    ordinal = cuda_ordinal(array)
    return nullcontext() if ordinal is None else using(ordinal)


class Measure(NamedTuple):
    name: Any  # or a callable
    options: dict[str, Any]

    @classmethod
    def of(cls, name: Any, options: dict[str, Any] | None) -> "Measure":
        return cls(_TREE_NAMES.get(name, name) if isinstance(name, str) else name, dict(options or {}))

    @property
    def is_precomputed(self) -> bool:
        return self.name == "precomputed"

    @property
    def metric(self) -> Metric | None:
        return known_metric(self.name, self.options)

    def is_ours(self, *tables: Table) -> bool:
        is_dense = not any(issparse(table.values) for table in tables)
        return is_dense and (self.is_precomputed or self.metric is not None)

    def check_shape(self, table: Table) -> None:
        """Of the rows among which to search."""
        if self.is_precomputed and table.values.shape[0] != table.values.shape[1]:
            raise ValueError(f"Precomputed matrix must be square. Input has the shape {table.values.shape}.")
        if (metric := self.metric) is not None:
            check_columns(table, metric)

    def compute[T](
        self,
        job: Callable[[Backend], T],
        device: str,
        *tables: Table,
        passes: float = 1,
        result_bytes: int = 0,
        streaming: Streaming | None = None,
    ) -> T:
        """Run a job that searches the first table for the rows of the last."""
        (n_rows, width), n_queries, metric = tables[0].values.shape, tables[-1].values.shape[0], self.metric
        operations, extra_bytes = float(n_queries * n_rows), result_bytes
        if metric is not None:
            with_index = (n_rows + n_queries) * _INDEX_OPERATIONS * 2 ** min(width / 2, 60)
            operations = min(operations * (width + 6), with_index)
            extra_bytes += sum(
                2 * table.values.nbytes + 2 * bytes_to_prepare(table, metric) for table in tables
            )
        extra_bytes += _STATE_BYTES_PER_ROW * sum(table.values.shape[0] for table in tables)
        return compute(
            job, device, *tables, operations=passes * operations, extra_bytes=extra_bytes, streaming=streaming
        )

    def handed_off_distances(self, device: str, *arrays: Any) -> np.ndarray:
        """By `pairwise_distances`, which spells some metrics otherwise than scikit-learn's trees do."""
        from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS

        name, options = self
        if (metric := self.metric) is not None and metric.name in ("euclidean", "manhattan"):
            name, options = metric.name, {}  # as "minkowski", they take no sparse rows
        elif name == "mahalanobis" and set(options) == {"V"}:
            options = {"VI": np.linalg.inv(options["V"])}
        elif name in PAIRWISE_BOOLEAN_FUNCTIONS:  # it would warn of the floats that `Table` made of booleans
            arrays = tuple(x if issparse(x) or not np.isfinite(x).all() else x != 0 for x in arrays)
        return handoff.call_function("pairwise_distances", device, *arrays, metric=name, **options)

    def distance_blocks(self, queries: Table, rows: Table | None, device: str) -> Iterator[np.ndarray]:
        """Where no backend searches: distances on the host, for one run of queries after another.

        Precomputed queries need no rows. What a sparse matrix of them leaves out is infinitely far.
        """
        n_rows = queries.values.shape[1] if rows is None else rows.values.shape[0]
        step, asked = max(1, _DISTANCES_AT_ONCE // n_rows), on_host(queries)
        searched = None if rows is None or self.is_precomputed else on_host(rows)
        for start in range(0, asked.shape[0], step):
            block = asked[start : start + step]
            if searched is not None:
                block = self.handed_off_distances(device, block, searched)
            elif issparse(block):
                block = _filled_with_infinity(block)
            if np.isnan(block.min()):
                raise ValueError(f"The distances from {queries.name} contain NaN.")
            if self.is_precomputed:
                check_distances(block)
            yield block


def _filled_with_infinity(matrix: Any) -> np.ndarray:
    entries, dense = csr_array(matrix).tocoo(), np.full(matrix.shape, np.inf, matrix.dtype)
    dense[entries.row, entries.col] = entries.data
    return dense
