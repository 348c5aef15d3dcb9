"""The reference distance between single rows and their own centres."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, at, frozen, pointers, prefetch
from gpuclust.backends.cpu.simd import (
    BLOCK_COLUMNS,
    Vector,
    add_in_order,
    broadcast,
    convert,
    load_part,
    store_part,
)
from gpuclust.backends.cpu.sums import NO_LABELS
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.protocol import Rows

_BATCH = 64
_PREFETCHED_WIDTH = 16


@inlined
def _squared_gaps(x: Pointer, c: Pointer, column: int, width: int) -> Vector:
    gaps = convert(load_part(x, column, width - column), np.float64) - load_part(c, column, width - column)
    return gaps * gaps


@inlined
def _ends(table: Pointer, rows: Pointer, centers: Pointer, labels: Pointer, i: int, width: int) -> tuple:
    return at(table, rows[i] * width), at(centers, labels[i] * width)


@inner
def listed_distances(
    table: Pointer, rows: Pointer, centers: Pointer, labels: Pointer, count: int, width: int, out: Pointer
) -> None:
    """`out[i]` is the distance from row `rows[i]` to centre `labels[i]`.

    Each addition waits for the one before it, so eight rows go side by side.
    """
    for i in range(0, count, 8):
        x0, c0 = _ends(table, rows, centers, labels, i, width)
        x1, c1 = _ends(table, rows, centers, labels, min(i + 1, count - 1), width)
        x2, c2 = _ends(table, rows, centers, labels, min(i + 2, count - 1), width)
        x3, c3 = _ends(table, rows, centers, labels, min(i + 3, count - 1), width)
        x4, c4 = _ends(table, rows, centers, labels, min(i + 4, count - 1), width)
        x5, c5 = _ends(table, rows, centers, labels, min(i + 5, count - 1), width)
        x6, c6 = _ends(table, rows, centers, labels, min(i + 6, count - 1), width)
        x7, c7 = _ends(table, rows, centers, labels, min(i + 7, count - 1), width)
        totals = broadcast(0.0, BLOCK_COLUMNS)
        for column in range(0, width, BLOCK_COLUMNS):
            for ahead in range(i + 8, min(i + 16, count) if width >= _PREFETCHED_WIDTH else 0):
                prefetch(table, rows[ahead] * width + column)
            squares = (
                _squared_gaps(x0, c0, column, width),
                _squared_gaps(x1, c1, column, width),
                _squared_gaps(x2, c2, column, width),
                _squared_gaps(x3, c3, column, width),
                _squared_gaps(x4, c4, column, width),
                _squared_gaps(x5, c5, column, width),
                _squared_gaps(x6, c6, column, width),
                _squared_gaps(x7, c7, column, width),
            )
            totals = add_in_order(totals, squares)
        store_part(out, i, min(count - i, BLOCK_COLUMNS), totals)


class _Job(NamedTuple):
    table: Any
    width: int
    n_rows: int
    task_rows: int
    centers: Any
    residuals: Any
    has_residuals: bool
    labels: Any
    has_labels: bool
    lists: Any  # for each worker, a batch of rows and one of labels
    out: Any


@kernel
def _measure(board: np.ndarray, worker: int, job: _Job) -> None:
    job = pointers(job)
    rows, labels = at(job.lists, 2 * worker * _BATCH), at(job.lists, (2 * worker + 1) * _BATCH)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for first in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n_rows), _BATCH):
            count = min(_BATCH, job.n_rows - first)
            for i in range(count):
                rows[i], labels[i] = first + i, job.labels[first + i] if job.has_labels else 0
            if not job.has_residuals:
                listed_distances(job.table, rows, job.centers, labels, count, job.width, at(job.out, first))
                continue
            for i in range(count):
                row, center, distance = at(job.table, rows[i] * job.width), labels[i] * job.width, 0.0
                for column in range(job.width):
                    gap = (row[column] - job.centers[center + column]) - job.residuals[center + column]
                    distance += gap * gap
                job.out[first + i] = distance
        task = next_task(pointers(board), worker, task)


def center_distances(
    x: Rows,
    centers: np.ndarray,
    labels: np.ndarray | None,
    residuals: np.ndarray | None = None,
    root: bool = False,
) -> np.ndarray:
    row_work = 60 + 30 * x.width
    n_workers = workers_for(x.count * row_work)
    task_rows = task_size(x.count, row_work, n_workers, _BATCH, x.count)
    job = _Job(
        frozen(x.values),
        x.width,
        x.count,
        task_rows,
        frozen(centers),
        frozen(centers if residuals is None else residuals),
        residuals is not None,
        NO_LABELS if labels is None else frozen(labels),
        labels is not None,
        np.empty(2 * n_workers * _BATCH, np.int64),
        np.empty(x.count),
    )
    Team(_measure, job, n_workers).run(-(-x.count // task_rows), task_rows * row_work)
    return np.sqrt(job.out, out=job.out) if root else job.out
