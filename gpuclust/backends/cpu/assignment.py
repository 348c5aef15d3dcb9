"""Exact nearest centres for the rows of a table, pass after pass. `assignment_steps` explains the method."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.assignment_steps import (
    TILE_CENTERS,
    Bounds,
    Scratch,
    Task,
    append_lanes,
    loosen,
    meet_all,
    meet_groups,
    real_lanes,
    recheck,
)
from gpuclust.backends.cpu.center_groups import Centers, prepare_centers
from gpuclust.backends.cpu.coarse import NO_COPY, coarse_copy
from gpuclust.backends.cpu.filter import Frame
from gpuclust.backends.cpu.jit import inlined, kernel, spliced
from gpuclust.backends.cpu.pointers import aligned, at, pointers, prefetch_run, share_of
from gpuclust.backends.cpu.simd import LANES, bit_count, broadcast, lane_bits, load, store
from gpuclust.backends.cpu.sums import Ledger, move_row
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.cpu.tile import ROW_GROUP, round_up
from gpuclust.backends.protocol import Rows

_TASK_ROWS = 4096
_CHUNK_BYTES = 2**19  # rows that should stay in the second-level cache while they meet several groups
_GATHERING_WORK = 200  # for a row
_COARSE_ROW_BYTES = 160  # from which the coarse copy repays its making
_ROWS_AHEAD = 3
_NO_BATCH = np.empty(0, np.int64)
COUNT_STRIDE = 8  # a cache line


class AssignmentJob(NamedTuple):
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
        whole.frame,
        whole.coarse,
        whole.centers,
        bounds,
        labels,
        first,
        n_rows,
        batch,
        whole.has_batch,
        whole.zeros,
    )


@spliced
def _label(job: AssignmentJob, task: Task, own: Scratch) -> np.int64:
    """Returns how many panels it touched."""
    n_touched, is_grouped = np.int64(0), task.centers.n_groups > 1
    for start in range(0, task.n_rows, job.chunk_rows):
        chunk_touched = n_touched
        for first in range(start, min(start + job.chunk_rows, task.n_rows), LANES):
            unsettled, n_meetings, previous = -1, job.most_gathered + 1, broadcast(np.int32(-1))
            if not job.is_fresh[0]:
                unsettled, n_meetings = loosen(task, first)
                n_meetings += bit_count(unsettled) if is_grouped else 0
                previous = load(task.labels, first)
            store(own.previous, first, previous)
            is_touched = unsettled != 0
            if n_meetings > job.most_gathered:
                unsettled = meet_all(task, own, first)
            if is_grouped and unsettled:
                for row in range(first, first + LANES):
                    own.homes[row] = task.centers.group_of[np.uint32(task.labels[row])]
            own.touched[n_touched], own.unsettled[n_touched] = first, unsettled
            n_touched += is_touched
        meet_groups(task, own, chunk_touched, n_touched)
    recheck(task, own, n_touched)
    return n_touched


@inlined
def _book_changes(job: AssignmentJob, task: Task, own: Scratch, worker: int, n_touched: int) -> None:
    n_moved, width = np.int64(0), task.frame.width
    for i in range(n_touched):
        first = own.touched[i]
        moved = ~lane_bits(load(task.labels, first) == load(own.previous, first)) & real_lanes(task, first)
        n_moved = append_lanes(own.queue, n_moved, first, moved)
    job.changes[COUNT_STRIDE * worker] += n_moved
    for i in range(n_moved):
        prefetch_run(
            task.frame.table, (task.first + own.queue[min(i + _ROWS_AHEAD, n_moved - 1)]) * width, width
        )
        row = own.queue[i]
        move_row(
            job.ledger, worker, task.first + row, np.int64(own.previous[row]), np.int64(task.labels[row])
        )


@spliced
def assign_task(job: AssignmentJob, own: Scratch, worker: int, number: int) -> None:
    start = number * job.task_rows
    place = start if job.keeps_bounds else worker * job.task_rows
    task = _part_of(job.whole, start, min(job.task_rows, job.whole.n_rows - start), place)
    n_touched = _label(job, task, own)
    if job.keeps_bounds:
        _book_changes(job, task, own, worker, n_touched)


@kernel
def _assign(board: np.ndarray, worker: int, job: AssignmentJob) -> None:
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        assign_task(pointers(job), share_of(job.scratch, worker), worker, task)
        task = next_task(pointers(board), worker, task)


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
        is_wide = x.values[0].nbytes >= _COARSE_ROW_BYTES
        coarse = coarse_copy(x, self.frame) if ledger is not None and is_wide else NO_COPY
        self.centers = Centers.arrange(centers, grouped=ledger is not None, has_coarse=coarse is not NO_COPY)
        row_work = work_per_row(len(centers), width)
        panel_work = LANES * (row_work if coarse is NO_COPY else work_per_row(len(centers), width // 2 + 2))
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
        self.labels = labels[:n_rows]
        self.job = AssignmentJob(
            Task(
                self.frame,
                coarse,
                self.centers,
                self.bounds,
                labels,
                0,
                n_rows,
                listed,
                batch is not None,
                zeros,
            ),
            Scratch.for_workers(n_workers, width, task_rows),
            Ledger.unused(x) if ledger is None else ledger,
            ledger is not None,
            task_rows,
            chunk_rows,
            panel_work // (work_per_row(self.centers.group_size, width) + _GATHERING_WORK),
            np.ones(1, np.bool_),
            np.zeros(COUNT_STRIDE * n_workers, np.int64),
        )
        self.n_workers, self.n_tasks, self.task_work = (
            n_workers,
            -(-n_rows // task_rows),
            task_rows * row_work,
        )

    def run(self) -> np.ndarray:
        """A pass without a ledger, for the centres as they are now."""
        prepare_centers(self.frame, self.centers)
        self._team.run(self.n_tasks, self.task_work)
        return self.labels

    @cached_property
    def _team(self) -> Team:
        return Team(_assign, self.job, self.n_workers)


def work_per_row(n_centers: int, width: int) -> int:
    return round_up(n_centers, ROW_GROUP) * (width + 6) + 10 * width + 100


def nearest_center(x: Rows, centers: np.ndarray) -> np.ndarray:
    return Assigner(x, centers).run()
