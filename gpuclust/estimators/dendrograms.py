"""What `linkage` and `AgglomerativeClustering` share: from a checked table to a linkage matrix."""

import math
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.algorithms.agglomeration import agglomerate
from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.spanning_tree import spanning_tree
from gpuclust.backends.device_arrays import to_host
from gpuclust.backends.host_memory import SURELY_FITS, free_host_bytes
from gpuclust.backends.merge_protocol import CAN_INVERT, STORED_METHODS
from gpuclust.backends.protocol import Backend, Metric
from gpuclust.backends.select import DeviceMemoryError, resolve_device
from gpuclust.estimators.keys import searchable
from gpuclust.estimators.measure import beside
from gpuclust.estimators.metrics import bytes_to_prepare, check_columns, prepared
from gpuclust.estimators.tables import Table, compute

CENTROID_METHODS = "ward", "centroid", "median"
METHODS = "single", *STORED_METHODS, *CENTROID_METHODS

_STATE_BYTES_PER_ROW = 200
_STORED_PAIR_OPERATIONS = 100
_INDEX_OPERATIONS = 10_000  # a row's searches in one column, in the time of so many multiply-adds


class Dendrogram(NamedTuple):
    matrix: np.ndarray
    device: str


def dendrogram_of(
    table: Table, method: Any, metric: Metric | None, device: str, near_side_first: bool = False
) -> Dendrogram:
    """With no metric, the table is a square matrix of distances, or condensed ones in a single row.

    With `near_side_first`, single linkage lists first the child nearer to row 0 in the spanning tree.
    """
    n_rows, lowest = _count_rows(table, metric), 0.0
    if metric is not None:
        check_columns(table, metric)
    elif method not in CENTROID_METHODS:
        table, lowest = _lifted_to_zero(table)
    if metric is None and method == "single" and table.values.shape[0] == 1:
        table = _as_square(table, n_rows)
    if method in CAN_INVERT or (method == "ward" and metric is None):
        if resolve_device(device).startswith("cuda"):  # a GPU that was asked for must still exist
            compute(lambda _: None, device, operations=0, extra_bytes=0)
        device = "cpu"

    def job(backend: Backend) -> Dendrogram:
        from gpuclust.hierarchy.dendrogram import linkage_matrix  # imports Numba

        with Progress(f"{method} linkage") as progress:
            if method == "single":
                steps = _single_steps(backend, table, metric, near_side_first, progress)
            else:
                steps = _merged_steps(backend, table, metric, method, progress)
        return Dendrogram(linkage_matrix(*steps, near_side_first and method == "single"), backend.name)

    operations, extra_bytes = _demands(table, n_rows, method, metric)
    result = compute(job, device, table, operations=operations, extra_bytes=extra_bytes)
    if lowest:
        result.matrix[:, 2] += lowest
    if not math.isfinite(result.matrix[:, 2].max()):
        raise ValueError(f"The heights of this tree overflow float64. Divide {table.name} by a constant.")
    return result


def warn_if_distances(table: Table, stacklevel: int) -> None:
    """SciPy's test and category."""
    if table.values.shape[0] != table.values.shape[1]:
        return
    first = to_host(table.values[:1])[0]
    if not (first.min() >= 0 and np.isclose(first[0], 0)):  # spares most tables the way to the host
        return
    matrix = to_host(table.values)
    step = -(-(2**20) // len(matrix))
    for start in range(0, len(matrix), step):
        rows, columns = matrix[start : start + step], matrix[:, start : start + step].T
        if not (rows.min() >= 0 and np.allclose(rows.diagonal(start), 0) and np.allclose(rows, columns)):
            return
    from scipy.cluster.hierarchy import ClusterWarning

    warnings.warn(
        "The symmetric non-negative hollow observation matrix looks suspiciously like an uncondensed "
        'distance matrix. If it holds distances, pass metric="precomputed".',
        ClusterWarning,
        stacklevel=stacklevel + 1,
    )


def require_host_room(needed: int, purpose: str, cure: str) -> None:
    if needed > SURELY_FITS and needed > (free := free_host_bytes()):
        raise MemoryError(_shortage(purpose, needed, free, cure))


def _shortage(purpose: str, needed: int, free: int, cure: str) -> str:
    return f"{purpose} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {cure}"


def _count_rows(table: Table, metric: Metric | None) -> int:
    count, width = table.values.shape
    return (1 + math.isqrt(1 + 8 * width)) // 2 if metric is None and count == 1 else count


def _demands(table: Table, n_rows: int, method: str, metric: Metric | None) -> tuple[float, int]:
    """Multiply-adds, and bytes other than the stored costs, whose size is known once equal rows are found."""
    state_bytes = _STATE_BYTES_PER_ROW * n_rows
    if metric is None:
        return _STORED_PAIR_OPERATIONS * n_rows**2, state_bytes
    width = table.values.shape[1]
    if method in STORED_METHODS:
        operations = n_rows**2 * (2.0 * width + _STORED_PAIR_OPERATIONS)
    else:
        operations = min(3.0 * n_rows**2 * (width + 6), n_rows * _INDEX_OPERATIONS * 2 ** min(width / 2, 60))
    return operations, state_bytes + 24 * n_rows * width + bytes_to_prepare(table, metric)


def _single_steps(
    backend: Backend, table: Table, metric: Metric | None, near_side_first: bool, progress: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (x,), scale = searchable(metric, table.place(backend))
    edges = spanning_tree(x, scale.metric, None, None, progress)
    lefts, rights = edges.lows, edges.highs
    if near_side_first:
        from gpuclust.hierarchy.rooting import far_sides  # imports Numba

        is_high_far = far_sides(np.column_stack([lefts, rights]), x.count, 0) == 1
        lefts, rights = np.where(is_high_far, lefts, rights), np.where(is_high_far, rights, lefts)
    return lefts, rights, scale.heights(x, edges)


def _merged_steps(
    backend: Backend, table: Table, metric: Metric | None, method: Any, progress: Progress
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if method in CENTROID_METHODS:
        (x,), exponent = prepared(metric, table.place(backend))
    else:
        (x,), scale = searchable(metric, table.place(backend))
        metric, exponent = scale.metric, scale.distance_exponent
    check_room = partial(_check_room, backend, method, metric)
    costs, lows, highs = agglomerate(x, _count_rows(table, metric), metric, method, check_room, progress)
    with np.errstate(over="ignore", under="ignore"):
        return lows, highs, np.ldexp(np.sqrt(costs) if method in CENTROID_METHODS else costs, -exponent)


def _check_room(backend: Backend, method: str, metric: Metric | None, n_rows: int) -> None:
    if metric is not None and method not in STORED_METHODS:
        return
    needed = backend.stored_bytes(n_rows)
    if needed <= SURELY_FITS or needed <= (free := backend.free_bytes()):
        return
    if metric is None:
        cure = "From the observations themselves, 'ward', 'single', 'centroid' and 'median' linkage would fit"
    elif metric.name == "euclidean":
        cure = "'ward', 'single', 'centroid' and 'median' linkage would fit"
    else:
        cure = "'single' linkage would fit, as would Euclidean 'ward', 'centroid' and 'median'"
    most_rows = int(0.99 * n_rows * math.sqrt(free / needed))
    purpose = (
        f"{method.capitalize()} linkage stores all distances, so for {n_rows:,} distinct rows {backend.name}"
    )
    message = _shortage(purpose, needed, free, f"{cure}. So would a sample of {most_rows:,} rows.")
    raise (MemoryError if backend.name == "cpu" else DeviceMemoryError)(message)


def _lifted_to_zero(table: Table) -> tuple[Table, float]:
    """Distances with none negative, and what to add to their heights. 1 - similarity may dip below 0."""
    with beside(table.values):
        least = float(to_host(table.values.min()))
    if not -math.inf < least < 0:
        return table, 0.0
    from scipy.spatial.distance import squareform

    given = to_host(table.values)
    condensed = (given[0] if len(given) == 1 else squareform(given, checks=False)).astype(np.float64)
    lowest = min(float(condensed.min()), 0.0)
    condensed -= lowest
    return Table(condensed[None], None, table.name), lowest


def _as_square(table: Table, n_rows: int) -> Table:
    """With zeros below the diagonal, where nothing reads."""
    cure = "From the observations themselves it needs no such room."
    require_host_room(
        2 * table.values.nbytes, f"Single linkage on {n_rows:,} rows' condensed distances", cure
    )
    rest = to_host(table.values)[0]
    square = np.zeros((n_rows, n_rows), rest.dtype)
    for row, length in enumerate(range(n_rows - 1, 0, -1)):
        square[row, -length:], rest = rest[:length], rest[length:]
    return Table(square, None, table.name)
