"""Unit vectors from latitude and longitude, with the same bits as `kernels/sphere_points.cu` gives."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, frozen, pointers
from gpuclust.backends.cpu.simd import (
    BLOCK_COLUMNS,
    Vector,
    absolute,
    broadcast,
    fused_multiply_add,
    lane_bits,
    lane_of,
    load_part,
    nearest_integer,
    select,
)
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, workers_for

_TWO_OVER_PI = float.fromhex("0x1.45f306dc9c883p-1")
_HALF_PI_HIGH, _HALF_PI_LOW = float.fromhex("0x1.921fb54442d18p+0"), float.fromhex("0x1.1a62633145c07p-54")
_COSINE, _SINE = (tuple(1 / (k * (k + 1)) for k in range(first + 16, 0, -2)) for first in (1, 2))
_TASK_ROWS, _WORK_PER_ROW = 4096, 500
_ROWS_AT_ONCE = BLOCK_COLUMNS // 2


class _Job(NamedTuple):
    angles: Any
    n_rows: int
    points: Any


@inner
def _series(factors: tuple[float, ...], r: Vector) -> Vector:
    value = broadcast(1.0, r)
    for factor in factors:
        value = 1.0 - ((r * r) * factor) * value
    return value


@inner
def _cosines_and_sines(angles: Vector) -> tuple[Vector, Vector]:
    quarters = broadcast(0.0, angles)
    turns = nearest_integer(angles * _TWO_OVER_PI)
    while True:
        angles = fused_multiply_add(turns, -_HALF_PI_LOW, fused_multiply_add(turns, -_HALF_PI_HIGH, angles))
        quarters = quarters + (turns - nearest_integer(turns * 0.25) * 4.0)
        is_large = broadcast(1.0, angles) < absolute(angles)
        if not lane_bits(is_large):
            break
        turns = select(is_large, nearest_integer(angles * _TWO_OVER_PI), 0.0)
    quarters = quarters - nearest_integer(quarters * 0.25 - 0.375) * 4.0  # 0, 1, 2 or 3
    cosines, sines = _series(_COSINE, angles), angles * _series(_SINE, angles)
    is_odd, signs = (
        (quarters == 1.0) | (quarters == 3.0),
        select(quarters < 2.0, broadcast(1.0, angles), -1.0),
    )
    return select(is_odd, sines * -1.0, cosines) * signs, select(is_odd, cosines, sines) * signs


@inner
def _place(angles: Pointer, first: int, count: int, points: Pointer) -> None:
    cosines, sines = _cosines_and_sines(load_part(angles, 2 * first, 2 * count))
    for i in range(count):
        points[3 * (first + i)] = lane_of(cosines, 2 * i) * lane_of(cosines, 2 * i + 1)
        points[3 * (first + i) + 1] = lane_of(cosines, 2 * i) * lane_of(sines, 2 * i + 1)
        points[3 * (first + i) + 2] = lane_of(sines, 2 * i)


@kernel
def _place_all(board: np.ndarray, worker: int, job: _Job) -> None:
    job = pointers(job)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for first in range(task * _TASK_ROWS, min((task + 1) * _TASK_ROWS, job.n_rows), _ROWS_AT_ONCE):
            _place(job.angles, first, min(_ROWS_AT_ONCE, job.n_rows - first), job.points)
        task = next_task(pointers(board), worker, task)


def sphere_points(values: np.ndarray) -> np.ndarray:
    job = _Job(frozen(values.astype(np.float64, copy=False)), len(values), np.empty((len(values), 3)))
    team = Team(_place_all, job, workers_for(job.n_rows * _WORK_PER_ROW))
    team.run(-(-job.n_rows // _TASK_ROWS), _TASK_ROWS * _WORK_PER_ROW)
    return job.points
