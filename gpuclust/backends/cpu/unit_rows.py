"""Rows of length one, on which cosine distances are Euclidean."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, kernel
from gpuclust.backends.cpu.pointers import Pointer, at, by_worker, frozen, pointers, share_of
from gpuclust.backends.cpu.reference import listed_distances
from gpuclust.backends.cpu.simd import (
    BLOCK_COLUMNS,
    absolute,
    broadcast,
    convert,
    lane_min,
    load_part,
    maximum,
)
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, workers_for

_TASK_VALUES = 2**16
_BATCH = 8  # rows whose lengths are summed side by side


class _Scratch(NamedTuple):
    rows: Any
    squares: Any


class _Job(NamedTuple):
    table: Any
    width: int
    n_rows: int
    task_rows: int
    origin: Any
    no_labels: Any
    scratch: _Scratch
    out: Any


@inlined
def _scale_to_one(row: Pointer, width: int, unit: Pointer) -> None:
    magnitudes = broadcast(0.0, BLOCK_COLUMNS)
    for column in range(0, width, BLOCK_COLUMNS):
        magnitudes = maximum(
            magnitudes, absolute(convert(load_part(row, column, width - column), np.float64))
        )
    exponent = -math.frexp(lane_min(0.0 - magnitudes))[1]
    half, rest = math.ldexp(1.0, exponent // 2), math.ldexp(1.0, exponent - exponent // 2)
    for column in range(width):
        unit[column] = row[column] * half * rest  # in two steps, as the whole power may overflow
    unit[width] = 0


@kernel
def _normalise(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own, width = pointers(arguments), share_of(arguments.scratch, worker), arguments.width
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        end = min((task + 1) * job.task_rows, job.n_rows)
        for first in range(task * job.task_rows, end, _BATCH):
            count = min(_BATCH, end - first)
            for i in range(count):
                own.rows[i] = row = first + i
                _scale_to_one(at(job.table, row * width), width, at(job.out, row * (width + 1)))
            listed_distances(job.out, own.rows, job.origin, job.no_labels, count, width + 1, own.squares)
            for i in range(count):
                unit, is_zero = at(job.out, (first + i) * (width + 1)), own.squares[i] == 0
                length = 1.0 if is_zero else math.sqrt(own.squares[i])
                for column in range(width):
                    unit[column] /= length
                unit[width] = is_zero
        task = next_task(pointers(board), worker, task)


def unit_rows(values: np.ndarray) -> np.ndarray:
    n_rows, width = values.shape
    task_rows, row_work = -(-_TASK_VALUES // width), 1000 + 60 * width
    n_workers, out = workers_for(n_rows * row_work), np.empty((n_rows, width + 1))
    scratch = _Scratch(*by_worker(n_workers, (_BATCH, np.int64), (_BATCH, np.float64)))
    job = _Job(
        frozen(values),
        width,
        n_rows,
        task_rows,
        np.zeros(width + 1),
        np.zeros(_BATCH, np.int64),
        scratch,
        out,
    )
    Team(_normalise, job, n_workers).run(-(-n_rows // task_rows), task_rows * row_work)
    return out
