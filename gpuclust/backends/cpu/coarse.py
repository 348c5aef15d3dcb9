"""The coarse filter: a copy of the table in 16-bit integers, which halves a pass's arithmetic and memory.

A row x, as `filter` sees it, is kept as q with x = s (q + r), where the *step* s makes |x| / s at most Q and
each column of r is at most 0.51. So |r| <= R = 0.51 sqrt(width), and for two such rows the exact integer
q.q' is within E = 2 Q R + R^2 of x.x' / (s s'). Hence s s' (q.q' - E) may stand in for the dot product in the
low estimate, which then lies up to 2 E s s' further below the distance. Its four float32 roundings are fewer
than the bound allows for a dot product.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.filter import Frame
from gpuclust.backends.cpu.jit import inlined, inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, aligned, at, by_worker, pointers
from gpuclust.backends.cpu.simd import (
    HAS_FAST_PAIRS,
    LANES,
    Vector,
    add_pair_products,
    convert,
    load,
    multiply_add,
    reinterpret,
    sqrt,
    store,
)
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.cpu.tile import RUN, pack, panel_size, squared_norms, tile
from gpuclust.backends.host_memory import may_copy
from gpuclust.backends.protocol import Rows

_LENGTH = 32760  # Q
_ROUNDER = np.float32(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits


class _PairDot(NamedTuple):
    run: int

    def join(self, total: Vector, run: Vector) -> Vector:
        return total + run

    def step(self, total: Vector, x: Vector, y: int) -> Vector:
        return add_pair_products(total, x, y)


class CoarseRows(NamedTuple):
    """A few plain rows, such as centres."""

    pairs: Any  # of columns, in one int32 each
    steps: Any

    @classmethod
    def room_for(cls, count: int, width: int) -> "CoarseRows":
        return cls(np.zeros((count, -(-width // 2)), np.int32), np.zeros(count, np.float32))


class CoarseTable(NamedTuple):
    n_pairs: int  # 0 if there is no copy
    error: np.float32  # E
    panels: Any
    steps: Any
    norms: Any  # squared


NO_COPY = CoarseTable(
    0, np.float32(0), np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32)
)


@inner
def coarsen(frame: Frame, row: Pointer, rows: CoarseRows, index: int) -> None:
    """Keep a float32 row as the one at `index`."""
    norm, n_pairs = np.float64(frame.tiny), (frame.width + 1) // 2
    for column in range(frame.width):
        norm += np.float64(row[column]) * row[column]
    step = rows.steps[index] = np.float32(math.sqrt(norm) / _LENGTH * (1 + 2.0**-22))
    pairs, inverse = at(rows.pairs, index * n_pairs), 1.0 / np.float64(step)
    for pair in range(frame.width // 2):
        low, high = np.int32(np.rint(row[2 * pair] * inverse)), np.int32(np.rint(row[2 * pair + 1] * inverse))
        pairs[pair] = high << 16 | low & 0xFFFF
    if frame.width % 2:
        pairs[n_pairs - 1] = np.int32(np.rint(row[frame.width - 1] * inverse)) & 0xFFFF


@inner
def coarse_dots(
    table: CoarseTable, first: int, rows: CoarseRows, start: int, count: int, sums: Pointer, out: Pointer
) -> None:
    """As `tile`, for the panel from row `first`: values that the dot products are never below."""
    n_pairs, steps = table.n_pairs, load(table.steps, first)
    panel, others = at(table.panels, first * n_pairs), at(rows.pairs, start * n_pairs)
    tile(_PairDot(RUN), panel, others, count, n_pairs, sums, np.int64(LANES))
    errors = steps * -table.error
    for i in range(count):
        dots = multiply_add(convert(load(sums, i * LANES), np.float32), steps, errors)
        store(out, i * LANES, dots * rows.steps[start + i])


@inlined
def coarse_spread(table: CoarseTable, first: int) -> Vector:
    """Times another row's step, how far the dot products may be above `coarse_dots`."""
    return load(table.steps, first) * (2.0 * table.error)


class _Job(NamedTuple):
    frame: Frame
    copy: CoarseTable
    n_rows: int
    task_rows: int
    panel_stride: int
    panels: Any  # by worker, like the next
    starts: Any


@kernel
def _fill(board: np.ndarray, worker: int, job: _Job) -> None:
    job = pointers(job)
    frame, copy, width = job.frame, job.copy, job.frame.width
    panel, starts = at(job.panels, worker * job.panel_stride), at(job.starts, worker * 64)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for first in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n_rows), LANES):
            for lane in range(LANES):
                starts[lane] = min(first + lane, job.n_rows - 1) * width
            pack(frame.table, starts, width, frame.offsets, frame.scale, panel)
            norms = squared_norms(panel, width)
            steps = sqrt(multiply_add(norms, 1.0 + frame.error, frame.tiny)) * (1.0 / _LENGTH)
            store(copy.norms, first, norms)
            store(copy.steps, first, steps)
            inverses, target = 1.0 / steps, at(copy.panels, first * copy.n_pairs)
            for column in range(0, width, 2):
                lows = multiply_add(load(panel, column * LANES), inverses, _ROUNDER)
                pairs = reinterpret(lows, np.int32) & 0xFFFF
                if column + 1 < width:
                    highs = multiply_add(load(panel, (column + 1) * LANES), inverses, _ROUNDER)
                    pairs = pairs | (reinterpret(highs, np.int32) << 16)
                store(target, column // 2 * LANES, pairs)
        task = next_task(pointers(board), worker, task)


def coarse_copy(x: Rows, frame: Frame) -> CoarseTable:
    """Made once for a table, if the processor gains by it and memory is ample."""
    if not HAS_FAST_PAIRS:
        return NO_COPY
    if frame.scale not in x.derived:
        x.derived.clear()
        x.derived[frame.scale] = _make_copy(x, frame) if may_copy(x.values, 2 * x.values.size) else NO_COPY
    return x.derived[frame.scale]


def _make_copy(x: Rows, frame: Frame) -> CoarseTable:
    padded, n_pairs, rest = -(-x.count // LANES) * LANES, -(-x.width // 2), 0.51 * math.sqrt(x.width)
    error = np.float32((2 * _LENGTH + rest) * rest * 1.001)
    by_row = aligned((padded,), np.float32), aligned((padded,), np.float32)
    copy = CoarseTable(n_pairs, error, aligned((padded * n_pairs,), np.int32), *by_row)
    row_work = 100 + 30 * x.width
    n_workers = workers_for(x.count * row_work)
    task_rows = task_size(x.count, row_work, n_workers, LANES, x.count)
    panels, starts = by_worker(n_workers, (panel_size(x.width), np.float32), (64, np.int64))
    job = _Job(frame, copy, x.count, task_rows, panels.shape[1], panels, starts)
    Team(_fill, job, n_workers).run(-(-x.count // task_rows), task_rows * row_work)
    return copy
