"""The distance matrix. A task is one block of rows against a stretch of columns."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.blocks import (
    BLOCK,
    STRIDE,
    Plan,
    Scratch,
    fill_block,
    load_rows,
    plan_blocks,
    work_per_block,
)
from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, frozen, pointers, share_of
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.protocol import Metric, Rows

_MIRROR_WORK = 60  # for a pair; below it, computing a distance again beats copying it across the diagonal
_FEW_COLUMNS = 12  # would leave most lanes idle, so the two tables change sides


class _Job(NamedTuple):
    plan: Plan
    scratch: Scratch
    x: Any
    y: Any
    n_rows: int
    n_columns: int
    numbers: Any  # 0, 1, 2, ...
    task_columns: int
    is_mirrored: bool
    is_transposed: bool
    out: Any


@kernel
def _fill(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    stretches, unscale = -(-job.n_columns // job.task_columns), job.plan.unscale
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        top, start = task // stretches * BLOCK, task % stretches * job.task_columns
        rows, n_rows = at(job.numbers, top), min(BLOCK, job.n_rows - top)
        end = min(start + job.task_columns, job.n_columns)
        if job.is_mirrored:
            start = max(start, top)
        if start < end:
            load_rows(job.plan, own, job.x, rows, n_rows)
        for left in range(start, end, BLOCK):
            n_others = min(BLOCK, end - left)
            fill_block(job.plan, own, job.x, rows, n_rows, job.y, at(job.numbers, left), n_others)
            for i in range(0 if job.is_transposed else n_rows):
                source, target = at(own.block, i * STRIDE), at(job.out, (top + i) * job.n_columns + left)
                for j in range(n_others):
                    target[j] = source[j] * unscale
            if job.is_mirrored or job.is_transposed:
                for j in range(n_others):
                    source, target = at(own.block, j), at(job.out, (left + j) * job.n_rows + top)
                    for i in range(j if job.is_mirrored and left == top else n_rows):
                        target[i] = source[i * STRIDE] * unscale
        task = next_task(pointers(board), worker, task)


def pairwise(x: Rows, y: Rows | None, metric: Metric, dtype: np.dtype) -> np.ndarray:
    other = x if y is None else y
    out = np.empty((x.count, other.count), dtype)
    if is_transposed := y is not None and y.count <= _FEW_COLUMNS:
        x, other = other, x
    block_work = work_per_block(x.width, metric, dtype) * min(max(x.count, 16) / BLOCK, 1)
    n_workers = workers_for(max(x.count / BLOCK, 1) * max(other.count, 32) / BLOCK * block_work)
    plan, scratch = plan_blocks(x, other, metric, dtype, n_workers)
    row_blocks, column_blocks = -(-x.count // BLOCK), -(-other.count // BLOCK)
    task_blocks = task_size(row_blocks * column_blocks, block_work, n_workers, 1, column_blocks)
    # Only plain differences give the same bits both ways round.
    is_mirrored = y is None and (plan.floor > 0 or block_work > _MIRROR_WORK * BLOCK**2)
    job = _Job(
        plan,
        scratch,
        frozen(x.values),
        frozen(other.values),
        x.count,
        other.count,
        np.arange(max(x.count, other.count), dtype=np.int64),
        task_blocks * BLOCK,
        is_mirrored,
        is_transposed,
        out,
    )
    Team(_fill, job, n_workers).run(row_blocks * -(-column_blocks // task_blocks), task_blocks * block_work)
    return out
