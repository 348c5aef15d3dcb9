"""Gower's distances. A task is a few rows against a stretch of the other table, laid out by column."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, by_worker, frozen, pointers, share_of
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, workers_for

_ROWS, _STRETCH = 32, 256


class _Scratch(NamedTuple):
    gaps: Any
    shared: Any


class _Job(NamedTuple):
    scratch: _Scratch
    x: Any
    y: Any
    n_rows: int
    n_others: int
    width: int
    weights: Any
    out: Any


@kernel
def _fill(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    stretches = -(-job.n_others // _STRETCH)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        top, left = task // stretches * _ROWS, task % stretches * _STRETCH
        count = min(_STRETCH, job.n_others - left)
        for row in range(top, min(top + _ROWS, job.n_rows)):
            for i in range(count):
                own.gaps[i] = own.shared[i] = 0
            for column in range(job.width):
                value, weight = job.x[column * job.n_rows + row], job.weights[column]
                others = at(job.y, column * job.n_others + left)
                for i in range(count):
                    gap = abs(value - others[i])
                    counted = weight if gap == gap else 0.0
                    own.gaps[i] += counted * (gap if gap < 1 else 1.0)
                    own.shared[i] += counted
            out = at(job.out, row * job.n_others + left)
            for i in range(count):
                out[i] = own.gaps[i] / own.shared[i]
        task = next_task(pointers(board), worker, task)


def gower(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    (width, n_rows), n_others = x.shape, y.shape[1]
    pair_work = 15 * (width + 2)
    n_workers = workers_for(n_rows * n_others * pair_work)
    scratch = _Scratch(*by_worker(n_workers, (_STRETCH, np.float64), (_STRETCH, np.float64)))
    out = np.empty((n_rows, n_others))
    job = _Job(scratch, frozen(x), frozen(y), n_rows, n_others, width, frozen(weights), out)
    Team(_fill, job, n_workers).run(
        -(-n_rows // _ROWS) * -(-n_others // _STRETCH), _ROWS * _STRETCH * pair_work
    )
    return out
