"""The reference distance between single rows and their own centres."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, at, frozen, pointers
from gpuclust.backends.cpu.sums import NO_LABELS
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.protocol import Rows

_BATCH = 64


@inner
def listed_distances(
    table: Pointer, rows: Pointer, centers: Pointer, labels: Pointer, count: int, width: int, out: Pointer
) -> None:
    """`out[i]` is the distance from row `rows[i]` to centre `labels[i]`.

    Each addition waits for the one before it, so four rows go side by side.
    """
    for i in range(0, count, 4):
        j, k, m = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
        x_i, c_i = at(table, rows[i] * width), at(centers, labels[i] * width)
        x_j, c_j = at(table, rows[j] * width), at(centers, labels[j] * width)
        x_k, c_k = at(table, rows[k] * width), at(centers, labels[k] * width)
        x_m, c_m = at(table, rows[m] * width), at(centers, labels[m] * width)
        sum_i = sum_j = sum_k = sum_m = 0.0
        for column in range(width):
            gap_i, gap_j = x_i[column] - c_i[column], x_j[column] - c_j[column]
            gap_k, gap_m = x_k[column] - c_k[column], x_m[column] - c_m[column]
            sum_i += gap_i * gap_i
            sum_j += gap_j * gap_j
            sum_k += gap_k * gap_k
            sum_m += gap_m * gap_m
        out[i], out[j], out[k], out[m] = sum_i, sum_j, sum_k, sum_m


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
