"""Exact nearest centres for the rows of a table, pass after pass. `assignment_steps` explains the method."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.assignment_steps import (
    TILE_CENTERS,
    Bounds,
    Scratch,
    Task,
    loosen,
    meet_all,
    meet_groups,
    real_lanes,
    recheck,
)
from gpuclust.backends.cpu.center_groups import Centers, prepare_centers
from gpuclust.backends.cpu.filter import Frame
from gpuclust.backends.cpu.jit import inlined, kernel
from gpuclust.backends.cpu.pointers import aligned, at, pointers, share_of
from gpuclust.backends.cpu.simd import LANES, bit_count, broadcast, lane_bits, load, lowest_bit, store
from gpuclust.backends.cpu.sums import Ledger, move_row
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.cpu.tile import ROW_GROUP, round_up
from gpuclust.backends.protocol import Rows

_TASK_ROWS = 4096
_CHUNK_BYTES = 2**19  # rows that should stay in the second-level cache while they meet several groups
_GATHERING_WORK = 200  # for a row
_NO_BATCH = np.empty(0, np.int64)
COUNT_STRIDE = 8  # a cache line


class _Job(NamedTuple):
    whole: Task
    scratch: Scratch
    ledger: Ledger
    keeps_bounds: bool  # if not, each worker has room for one task's
    task_rows: int
    chunk_rows: int
    most_gathered: int  # meetings of a row with a group that cost less than a whole panel's with all
    is_fresh: Any  # one flag: no row has a label or bounds yet
    changes: Any  # counts by worker


@inlined
def _part_of(whole: Task, first: int, n_rows: int, place: int) -> Task:
    kept = whole.bounds
    bounds = Bounds(at(kept.upper, place), at(kept.lower, place), kept.stride, kept.drift, kept.group_drift)
    labels, batch = at(whole.labels, first), at(whole.batch, first)
    return Task(
        whole.frame, whole.centers, bounds, labels, first, n_rows, batch, whole.has_batch, whole.zeros
    )


@inlined
def _label(job: _Job, task: Task, own: Scratch) -> int:
    """Returns how many panels it touched."""
    n_touched, is_grouped = 0, task.centers.n_groups > 1
    for start in range(0, task.n_rows, job.chunk_rows):
        chunk_touched = n_touched
        for first in range(start, min(start + job.chunk_rows, task.n_rows), LANES):
            unsettled, n_meetings, previous = -1, job.most_gathered + 1, broadcast(np.int32(-1))
            if not job.is_fresh[0]:
                unsettled, n_meetings = loosen(task, first)
                n_meetings += bit_count(unsettled) if is_grouped else 0
                previous = load(task.labels, first)
            store(own.previous, first, previous)
            if n_meetings > job.most_gathered:
                meet_all(task, own, first)
            elif is_grouped and unsettled:
                for row in range(first, first + LANES):
                    own.homes[row] = task.centers.group_of[np.uint32(task.labels[row])]
            own.touched[n_touched] = first
            own.unsettled[n_touched] = 0 if n_meetings > job.most_gathered else unsettled
            n_touched += unsettled != 0
        meet_groups(task, own, chunk_touched, n_touched)
    recheck(task, own, n_touched)
    return n_touched


@kernel
def _assign(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    number = next_task(pointers(board), worker, FIRST_TASK)
    while number >= 0:
        start = number * job.task_rows
        place = start if job.keeps_bounds else worker * job.task_rows
        task = _part_of(job.whole, start, min(job.task_rows, job.whole.n_rows - start), place)
        n_touched = _label(job, task, own)
        for i in range(n_touched if job.keeps_bounds else 0):
            first = own.touched[i]
            moved = ~lane_bits(load(task.labels, first) == load(own.previous, first)) & real_lanes(
                task, first
            )
            job.changes[COUNT_STRIDE * worker] += bit_count(moved)
            while moved:
                row, moved = first + lowest_bit(moved), moved & (moved - 1)
                move_row(
                    job.ledger, worker, start + row, np.int64(own.previous[row]), np.int64(task.labels[row])
                )
        number = next_task(pointers(board), worker, number)


class Assigner:
    """Labels for the rows of a table, or for a batch of them, as the centres move.

    With a ledger it keeps bounds from pass to pass, and books and counts each change of label. Without one
    each pass starts afresh.
    """

    def __init__(
        self, x: Rows, centers: np.ndarray, ledger: Ledger | None = None, batch: np.ndarray | None = None
    ) -> None:
        n_rows, width = x.count if batch is None else len(batch), x.width
        self.frame = Frame.around(x, centers)
        self.centers = Centers.arrange(centers, grouped=ledger is not None)
        row_work = work_per_row(len(centers), width)
        n_workers = workers_for(n_rows * row_work) if ledger is None else ledger.n_workers
        task_rows = task_size(n_rows, row_work, n_workers, LANES, _TASK_ROWS)
        chunk_rows = min(round_up(_CHUNK_BYTES // (width * x.values.itemsize), 8 * LANES) or LANES, task_rows)
        padded = round_up(n_rows, LANES)
        stride = (n_workers * task_rows if ledger is None else padded) | LANES  # an odd number of vectors
        bounds = aligned((1 + self.centers.n_groups, stride), np.float32).reshape(-1)
        drifts = np.zeros(len(centers), np.float32), np.zeros(self.centers.n_groups, np.float32)
        self.bounds = Bounds(bounds[:stride], bounds[stride:], stride, *drifts)
        labels, zeros = aligned((padded,), np.int32), np.zeros(max(width, TILE_CENTERS))
        listed = _NO_BATCH if batch is None else batch
        self.labels, self.changes = labels[:n_rows], np.zeros(COUNT_STRIDE * n_workers, np.int64)
        self._job = _Job(
            Task(self.frame, self.centers, self.bounds, labels, 0, n_rows, listed, batch is not None, zeros),
            Scratch.for_workers(n_workers, width, task_rows),
            Ledger.unused(x) if ledger is None else ledger,
            ledger is not None,
            task_rows,
            chunk_rows,
            LANES * row_work // (work_per_row(self.centers.group_size, width) + _GATHERING_WORK),
            np.ones(1, np.bool_),
            self.changes,
        )
        self._team = Team(_assign, self._job, n_workers)
        self._tasks = -(-n_rows // task_rows), task_rows * row_work
        prepare_centers(self.frame, self.centers)

    def run(self) -> np.ndarray:
        """Whoever has moved the centres must first have prepared them again."""
        self._team.run(*self._tasks)
        self._job.is_fresh[0] = not self._job.keeps_bounds
        return self.labels


def work_per_row(n_centers: int, width: int) -> int:
    return round_up(n_centers, ROW_GROUP) * (width + 6) + 10 * width + 100


def nearest_center(x: Rows, centers: np.ndarray) -> np.ndarray:
    return Assigner(x, centers).run()
