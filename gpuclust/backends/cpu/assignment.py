"""Exact nearest centres: bounds skip rows, the float32 filter settles most others, the reference the rest.

Each row keeps an upper bound on the distance to its centre and, for each group of centres, a lower bound on
the distance to the group's other centres (Yinyang k-means; with one group, Hamerly's). A row is *settled*
when all its lower bounds exceed the upper one. Bounds are float32 roots in the filter's scale and every step
widens them by `_WIDER`, far more than the reference's own rounding, so a settled row has no tie.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.center_groups import Centers, prepare_centers
from gpuclust.backends.cpu.filter import ROUNDING, Frame, high_estimate
from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, at, by_worker, pointers, share_of
from gpuclust.backends.cpu.simd import (
    LANES,
    Vector,
    broadcast,
    lane_bits,
    lanes_of,
    load,
    lowest_bit,
    maximum,
    minimum,
    select,
    sqrt,
    store,
)
from gpuclust.backends.cpu.sums import Ledger, move_row
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.cpu.tile import (
    ROW_GROUP,
    Dot,
    Reference,
    pack,
    panel_size,
    round_up,
    squared_norms,
    tile,
)
from gpuclust.backends.protocol import Rows

_WIDER, _NARROWER = np.float32(1 + 4 * ROUNDING), np.float32(1 - 4 * ROUNDING)
_TILE_CENTERS = 64  # met at a time, so that their totals stay in the first-level cache
_TASK_ROWS = 4096
_CHUNK_BYTES = 2**19  # rows that should stay in the second-level cache while they meet several groups


class Bounds(NamedTuple):
    upper: Any
    lower: Any  # (groups, stride)
    stride: int
    drift: Any  # how far each centre may have moved since the last pass
    group_drift: Any
    are_kept: bool  # if not, each worker has room for one task's


class _Scratch(NamedTuple):
    """One worker's memory, or all workers' one after another."""

    panel: Any
    exact_panel: Any
    totals: Any
    exact_totals: Any
    starts: Any
    found: Any  # a panel's low, high and runner-up estimates
    found_ids: Any
    unsettled: Any
    queue: Any
    doubtful: Any
    previous: Any  # a task's labels before this pass
    lows: Any  # a task's lower bounds on the distance to the centre held


class _Job(NamedTuple):
    frame: Frame
    centers: Centers
    bounds: Bounds
    scratch: _Scratch
    zeros: Any
    labels: Any
    batch: Any  # the rows to assign, if not all
    has_batch: bool
    n_rows: int
    task_rows: int
    chunk_rows: int
    is_fresh: Any  # one flag: no row has a label or bounds yet
    changes: Any  # counts by worker, a cache line apart


@inner
def _pack_rows(job: _Job, starts: Pointer, first: int, listed: Pointer, count: int) -> None:
    """Point the lanes at the listed rows of the task that begins at `first`; spare lanes repeat the last."""
    for lane in range(LANES):
        starts[lane] = first + listed[min(lane, count - 1)]
    if job.has_batch:
        for lane in range(LANES):
            starts[lane] = job.batch[starts[lane]]
    for lane in range(LANES):
        starts[lane] *= job.frame.width


@inner
def _two_least(
    totals: Pointer,
    stride: int,
    shares: Pointer,
    ids: Pointer,
    count: int,
    least: Vector,
    second: Vector,
    best: Vector,
) -> tuple[Vector, Vector, Vector]:
    """Fold totals into each lane's least two, and the id of the first least."""
    for i in range(count):
        value = load(totals, i * stride) + shares[i]
        best = select(value < least, ids[i], best)
        second = minimum(second, maximum(least, value))
        least = minimum(least, value)
    return least, second, best


@inner
def _filter(job: _Job, own: _Scratch, group: int) -> None:
    """Estimate the distances from the rows at `starts` to their two nearest centres of a group."""
    frame, centers = job.frame, job.centers
    pack(frame.table, own.starts, frame.width, frame.offsets, frame.scale, own.panel)
    norms = squared_norms(own.panel, frame.width)
    least = second = broadcast(np.float32(np.inf))
    best = broadcast(np.int32(0))
    end = min((group + 1) * centers.group_size, centers.size)
    for slot in range(group * centers.group_size, end, _TILE_CENTERS):
        count = min(_TILE_CENTERS, end - slot)
        tile(
            Dot(64),
            own.panel,
            at(centers.doubled, slot * frame.width),
            count,
            frame.width,
            own.totals,
            lanes_of(own.panel),
        )
        least, second, best = _two_least(
            own.totals,
            lanes_of(own.panel),
            at(centers.shares, slot),
            at(centers.ids, slot),
            count,
            least,
            second,
            best,
        )
    share = norms * (1.0 - frame.error)
    store(own.found, 0, sqrt(maximum(least + share, 0.0)) * _NARROWER)
    store(own.found, LANES, sqrt(high_estimate(frame, least + share, norms)) * _WIDER)
    store(own.found, 2 * LANES, sqrt(maximum(second + share, 0.0)) * _NARROWER)
    store(own.found_ids, 0, best)


@inner
def _loosen(
    job: _Job, labels: Pointer, upper: Pointer, lower: Pointer, start: int, stop: int, unsettled: Pointer
) -> int:
    """Widen the bounds by the centres' drift, and list the rows that are no longer settled."""
    bounds, count = job.bounds, 0
    for first in range(start, stop, LANES):
        for row in range(first, first + LANES):
            upper[row] = (upper[row] + bounds.drift[np.uint32(labels[row])]) * _WIDER
        least = broadcast(np.float32(np.inf))
        for group in range(job.centers.n_groups):
            loosened = (load(lower, group * bounds.stride + first) - bounds.group_drift[group]) * _NARROWER
            store(lower, group * bounds.stride + first, loosened)
            least = minimum(least, loosened)
        lanes = lane_bits(least <= load(upper, first)) & ((1 << min(LANES, stop - first)) - 1)
        while lanes:
            unsettled[count] = first + lowest_bit(lanes)
            count += 1
            lanes &= lanes - 1
    return count


@inner
def _search(job: _Job, own: _Scratch, first: int, upper: Pointer, lower: Pointer, count: int) -> None:
    """Filter the unsettled rows against their own group, then against each that the bounds still allow."""
    labels, group_of, n_groups = at(job.labels, first), job.centers.group_of, job.centers.n_groups
    for turn in range(2 * n_groups if n_groups > 1 else 1):
        is_own, group = turn < n_groups, turn % n_groups
        group_lower, queue, queued = at(lower, group * job.bounds.stride), own.unsettled, count
        if n_groups > 1:
            queue, queued = own.queue, 0
            for i in range(count):
                row = queue[queued] = own.unsettled[i]
                was_here = group_of[max(own.previous[row], 0)] == group
                queued += was_here if is_own else (not was_here) & (group_lower[row] <= upper[row])
        for start in range(0, queued, LANES):
            _pack_rows(job, own.starts, first, at(queue, start), queued - start)
            _filter(job, own, group)
            for lane in range(min(LANES, queued - start)):
                row, low, high = queue[start + lane], own.found[lane], own.found[LANES + lane]
                if not is_own:
                    if high >= upper[row]:
                        group_lower[row] = low
                        continue
                    deposed = at(lower, group_of[labels[row]] * job.bounds.stride)
                    deposed[row] = min(deposed[row], own.lows[row])
                labels[row], upper[row], own.lows[row] = own.found_ids[lane], high, low
                group_lower[row] = own.found[2 * LANES + lane]


@inner
def _recheck(job: _Job, own: _Scratch, first: int, upper: Pointer, lower: Pointer, count: int) -> None:
    """Settle the doubtful rows against all centres, by the same loop in the reference's arithmetic."""
    frame, centers, lanes = job.frame, job.centers, lanes_of(own.exact_panel)
    for start in range(0, count, lanes):
        _pack_rows(job, own.starts, first, at(own.doubtful, start), count - start)
        pack(frame.table, own.starts, frame.width, job.zeros, 1.0, own.exact_panel)
        least = second = broadcast(np.inf)
        best = broadcast(np.int64(0))
        for center in range(0, centers.size, _TILE_CENTERS):
            n_met = min(_TILE_CENTERS, centers.size - center)
            tile(
                Reference(2**62),
                own.exact_panel,
                at(centers.values, center * frame.width),
                n_met,
                frame.width,
                own.exact_totals,
                lanes,
            )
            for i in range(n_met):
                own.starts[i] = center + i
            least, second, best = _two_least(
                own.exact_totals, lanes, job.zeros, own.starts, n_met, least, second, best
            )
        store(own.exact_totals, 0, sqrt(least) * frame.scale * _WIDER + 2.0**-60)
        store(own.exact_totals, lanes, sqrt(second) * frame.scale * _NARROWER)
        store(own.starts, 0, best)
        for lane in range(min(lanes, count - start)):
            row = own.doubtful[start + lane]
            job.labels[first + row], upper[row] = own.starts[lane], own.exact_totals[lane]
            for group in range(centers.n_groups):
                lower[group * job.bounds.stride + row] = own.exact_totals[lanes + lane]


@kernel
def _assign(board: np.ndarray, worker: int, arguments: tuple[_Job, Ledger]) -> None:
    job, ledger = pointers(arguments[0]), pointers(arguments[1])
    own = share_of(arguments[0].scratch, worker)
    bounds = job.bounds
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        first = task * job.task_rows
        n_rows, n_doubtful, n_moved = min(job.task_rows, job.n_rows - first), 0, 0
        place = first if bounds.are_kept else worker * job.task_rows
        labels, upper, lower = at(job.labels, first), at(bounds.upper, place), at(bounds.lower, place)
        for start in range(0, n_rows, job.chunk_rows):
            stop = min(start + job.chunk_rows, n_rows)
            if job.is_fresh[0]:
                count = stop - start
                for i in range(count):
                    own.unsettled[i], own.previous[start + i] = start + i, -1
            else:
                count = _loosen(job, labels, upper, lower, start, stop, own.unsettled)
                for row in range(start, stop):
                    own.previous[row] = labels[row]
            _search(job, own, first, upper, lower, count)
            for i in range(count):
                row = own.unsettled[i]
                least = lower[row]
                for group in range(1, job.centers.n_groups):
                    least = min(least, lower[group * bounds.stride + row])
                if least <= upper[row]:
                    own.doubtful[n_doubtful] = row
                    n_doubtful += 1
                elif bounds.are_kept and labels[row] != own.previous[row]:
                    move_row(ledger, worker, first + row, np.int64(own.previous[row]), np.int64(labels[row]))
                    n_moved += 1
        _recheck(job, own, first, upper, lower, n_doubtful)
        for i in range(n_doubtful):
            row = own.doubtful[i]
            if bounds.are_kept and labels[row] != own.previous[row]:
                move_row(ledger, worker, first + row, np.int64(own.previous[row]), np.int64(labels[row]))
                n_moved += 1
        job.changes[8 * worker] += n_moved
        task = next_task(pointers(board), worker, task)


class Assigner:
    """Labels for the rows of a table, or for a batch of them, as the centres move.

    With a ledger it keeps bounds from pass to pass and books each change of label. Without one each pass
    starts afresh.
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
        stride = (n_workers * task_rows if ledger is None else padded) + LANES
        self.bounds = Bounds(
            np.zeros(stride, np.float32),
            np.zeros(self.centers.n_groups * stride, np.float32),
            stride,
            np.zeros(len(centers), np.float32),
            np.zeros(self.centers.n_groups, np.float32),
            ledger is not None,
        )
        self._job = _Job(
            self.frame,
            self.centers,
            self.bounds,
            _scratch(n_workers, width, task_rows),
            np.zeros(max(width, _TILE_CENTERS)),
            np.zeros(padded, np.int32),
            _NO_BATCH if batch is None else batch,
            batch is not None,
            n_rows,
            task_rows,
            chunk_rows,
            np.ones(1, np.uint8),
            np.zeros(8 * n_workers, np.int64),
        )
        self.labels = self._job.labels[:n_rows]
        self._team = Team(_assign, (self._job, Ledger.unused(x) if ledger is None else ledger), n_workers)
        self._tasks = -(-n_rows // task_rows), task_rows * row_work

    def run(self) -> np.ndarray:
        prepare_centers(self.frame, self.centers)
        self._team.run(*self._tasks)
        self._job.is_fresh[0] = not self.bounds.are_kept
        return self.labels

    def run_counting_changes(self) -> int:
        """A pass with bounds, which uses up the drift."""
        self.run()
        n_changed = sum(self._job.changes[::8].tolist())
        for used in (self._job.changes, self.bounds.drift, self.bounds.group_drift):
            used.fill(0)
        return n_changed


_NO_BATCH = np.empty(0, np.int64)


def work_per_row(n_centers: int, width: int) -> int:
    return round_up(n_centers, ROW_GROUP) * (width + 6) + 10 * width + 200


def _scratch(n_workers: int, width: int, task_rows: int) -> _Scratch:
    return _Scratch(
        *by_worker(
            n_workers,
            (panel_size(width), np.float32),
            (panel_size(width) // 2, np.float64),
            (_TILE_CENTERS * LANES, np.float32),
            (_TILE_CENTERS * LANES // 2, np.float64),
            (max(LANES, _TILE_CENTERS), np.int64),
            (3 * LANES, np.float32),
            (LANES, np.int32),
            *[(task_rows + 1, np.int32)] * 4,
            (task_rows, np.float32),
        )
    )


def nearest_center(x: Rows, centers: np.ndarray) -> np.ndarray:
    return Assigner(x, centers).run()
