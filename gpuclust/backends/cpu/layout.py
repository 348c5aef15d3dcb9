"""Copies a table into rows of floats. NumPy does that on one thread, and turns columns into rows slowly."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, frozen, pointers
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, workers_for

_TASK_VALUES = 2**16
_LEAST_TASK_ROWS = 256  # so that each column is read in runs of several cache lines
_BAND_COLUMNS = 16
_WORK_PER_VALUE = 30


class _Job(NamedTuple):
    source: Any
    is_by_column: bool
    n_rows: int
    width: int
    task_rows: int
    out: Any


@kernel
def _copy(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job = pointers(arguments)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        first = task * job.task_rows
        count, out = min(job.task_rows, job.n_rows - first), at(job.out, first * job.width)
        if job.is_by_column:
            for left in range(0, job.width, _BAND_COLUMNS):
                band = at(job.source, left * job.n_rows + first)
                for row in range(count):
                    for column in range(min(_BAND_COLUMNS, job.width - left)):
                        out[row * job.width + left + column] = band[column * job.n_rows + row]
        else:
            source = at(job.source, first * job.width)
            for index in range(count * job.width):
                out[index] = source[index]
        task = next_task(pointers(board), worker, task)


def as_rows(table: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`table` is aligned, in the machine's byte order, and contiguous by row or by column."""
    (n_rows, width), is_by_column = table.shape, not table.flags.c_contiguous
    task_rows = max(_LEAST_TASK_ROWS, _TASK_VALUES // width)
    source = frozen((table.T if is_by_column else table).reshape(-1))
    job = _Job(source, is_by_column, n_rows, width, task_rows, np.empty(table.shape, dtype))
    team = Team(_copy, job, workers_for(table.size * _WORK_PER_VALUE))
    team.run(-(-n_rows // task_rows), task_rows * width * _WORK_PER_VALUE)
    return job.out
