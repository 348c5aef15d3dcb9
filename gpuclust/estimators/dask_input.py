"""What the public functions do with a Dask collection before and beside the partitioned backend."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backends.partitioned.cluster import ClusterRows
from gpuclust.backends.partitioned.dask_rows import (
    DaskRows,
    LocalDaskRows,
    aligned,
    as_floats,
    current_client,
    in_row_blocks,
)
from gpuclust.backends.select import first_gpu_only


def refusal(name: str) -> TypeError:
    return TypeError(
        f"{name} is a Dask collection, but this method needs the data on one machine. Pass "
        f"{name}.compute(), or a sample. KMeans, MiniBatchKMeans, the two centroid scores, and "
        "silhouette_score with sample_size take Dask collections."
    )


def blank_table(X: Any, name: str) -> tuple[Any, np.dtype]:
    """A table with the same columns and no rows, and the float type of its values. Computes nothing."""
    if X.ndim != 2:
        raise ValueError(
            f"Expected 2D array, got {X.ndim}D array instead. Reshape {name} to (rows, columns)."
        )
    if hasattr(X, "columns"):
        blank, dtypes = X._meta, list(X.dtypes.items())
    elif np.isnan(X.shape[1]):
        raise ValueError(f"The number of columns of {name} is unknown. Call {name}.compute_chunk_sizes().")
    else:
        blank, dtypes = np.empty((0, X.shape[1])), [(None, X.dtype)]
    if not blank.shape[1]:
        raise ValueError(f"Found array with 0 feature(s) in {name} while a minimum of 1 is required.")
    if wrong := [(column, dtype) for column, dtype in dtypes if dtype.kind not in "biuf"]:
        culprits = ", ".join(str(dtype) if column is None else repr(column) for column, dtype in wrong[:10])
        raise ValueError(f"{name} must hold numbers (look at {culprits}). Encode or drop the rest.")
    if not all(isinstance(dtype, np.dtype) for _, dtype in dtypes):
        return blank, np.dtype(np.float64)
    is_float32 = np.result_type(*(dtype for _, dtype in dtypes)) == np.float32
    return blank, np.dtype(np.float32 if is_float32 else np.float64)


def open_rows(X: Any, name: str, width: int, dtype: np.dtype) -> DaskRows:
    client = current_client()
    rows = LocalDaskRows(X, width, dtype) if client is None else ClusterRows(X, width, dtype, client)
    if not len(rows):
        raise ValueError(f"Found array with 0 sample(s) in {name} while a minimum of 1 is required.")
    return rows


def by_partition(
    function: Callable[[np.ndarray], np.ndarray], X: Any, dtype: np.dtype, blank: np.ndarray
) -> Any:
    """A lazy Dask array of a function's results for each partition. `blank` is that for no rows."""
    import dask.array

    if hasattr(X, "columns"):
        X = X.map_partitions(as_floats, dtype, meta=np.empty((0, len(X.columns)), dtype))
    table = in_row_blocks(X)
    chunks = table.chunks[0], *((size,) for size in blank.shape[1:])
    dropped = [1] if blank.ndim == 1 else []
    return dask.array.map_blocks(
        _apply, table, function, dtype, chunks=chunks, drop_axis=dropped, meta=blank, for_no_rows=blank
    )


def _apply(partition: Any, function: Callable, dtype: np.dtype, for_no_rows: np.ndarray) -> np.ndarray:
    with first_gpu_only():
        return function(as_floats(partition, dtype)) if len(partition) else for_no_rows


def checked_vector(labels: Any, n_rows: int) -> Any:
    labels = aligned(labels)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"labels must have the shape {(n_rows,)}, as X has that many rows, not {labels.shape}."
        )
    return labels


def entries(vector: Any, rows: np.ndarray) -> np.ndarray:
    order = np.argsort(rows)  # so that each chunk is visited once
    return np.asarray(vector[rows[order]].compute())[np.argsort(order)]
