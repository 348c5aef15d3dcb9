"""The one sweep over all pairs, for rows that no tree can tell apart: the tile loop as a filter.

Each pair's low estimate (see `filter`) is compared with a limit, and a *listener* hears of those within it:

    limits(own, row, left, is_first)    -> for one row and the lanes from `left`; `is_first` on new lanes
    hear(sweep, own, row, other, low)

Among the rows of one table each pair is met once. Blocks (i, j) with the same i + j, modulo their number,
share no rows and run together, so a listener may change what belongs to either row.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.filter import Frame, prepare_center
from gpuclust.backends.cpu.jit import inlined, inner, kernel, policy_method
from gpuclust.backends.cpu.pointers import Pointer, at, by_worker, frozen, pointers, share_of
from gpuclust.backends.cpu.simd import LANES, lane_bits, lanes_of, load, lowest_bit, store
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, next_task_or_pause, task_size, workers_for
from gpuclust.backends.cpu.tile import RUN, Dot, pack, panel_size, round_up, tile
from gpuclust.backends.protocol import Extent, Rows

_STRIP_ROWS = 64  # met at a time, so that their totals stay in the first-level cache
_BLOCK_BYTES = 2**19
_LONGEST_BLOCK = 1024


class Side(NamedTuple):
    """A table as the filter sees it. Items are its rows in some order, padded to whole vectors."""

    frame: Frame
    n_items: int
    rows: Any  # by item
    doubled: Any  # -2 x
    shares: Any  # of the low estimate; infinite in the padding

    def take(self, items: np.ndarray) -> "Side":
        return side_of(self.frame, self.frame.table, self.rows[items])


class Sweep(NamedTuple):
    queries: Side
    table: Side
    is_symmetric: bool
    squared_scale: float  # turns a key into the filter's unit


class Scratch(NamedTuple):
    worker: Any
    panel: Any
    totals: Any
    starts: Any
    limits: Any  # one vector, for the listener's own use


def frame_for(x: Rows, queries: Rows | None = None) -> Frame:
    largest = max(x.extent.largest, (queries or x).extent.largest)
    return Frame.around(Rows(x.backend, x.values, Extent(largest, x.extent.smallest)))


@kernel
def _prepare(board: np.ndarray, worker: int, job: tuple[Side, int]) -> None:
    side, task_items, width = pointers(job[0]), job[1], job[0].frame.width
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for item in range(task * task_items, min((task + 1) * task_items, side.n_items)):
            row = at(side.frame.table, side.rows[item] * width)
            side.shares[item] = prepare_center(side.frame, row, at(side.doubled, item * width))
        task = next_task(pointers(board), worker, task)


def side_of(frame: Frame, table: np.ndarray, rows: np.ndarray | None = None) -> Side:
    rows = np.arange(len(table), dtype=np.int64) if rows is None else rows.astype(np.int64, copy=False)
    count, padded = len(rows), round_up(len(rows), LANES)
    doubled, shares = np.empty((padded, frame.width), np.float32), np.full(padded, np.inf, np.float32)
    doubled[count:] = 0
    side, item_work = (
        Side(frame._replace(table=frozen(table)), count, rows, doubled, shares),
        100 + 20 * frame.width,
    )
    n_workers = workers_for(count * item_work)
    task_items = task_size(count, item_work, n_workers, 1, count)
    Team(_prepare, (side, task_items), n_workers).run(-(-count // task_items), task_items * item_work)
    return side


def sweep_of(table: Side, queries: Side | None = None) -> Sweep:
    return Sweep(queries or table, table, queries is None, float(table.frame.scale) ** 2)


@inlined
def high_key(sweep: Sweep, row: int, other: int, low: float) -> float:
    """A key that the pair's is never above."""
    frame = sweep.table.frame
    shares = np.float64(sweep.queries.shares[row]) + sweep.table.shares[other] + 2.0 * frame.tiny
    return (low + 2.5 * frame.error * shares + 4.0 * frame.tiny) / sweep.squared_scale


@inner
def _reference(x: Pointer, y: Pointer, width: int) -> float:
    total = 0.0
    for column in range(width):
        gap = np.float64(x[column]) - y[column]
        total += gap * gap
    return total


@inlined
def exact_key(sweep: Sweep, row: int, other: int) -> float:
    queries, table, width = sweep.queries, sweep.table, sweep.table.frame.width
    return _reference(
        at(queries.frame.table, queries.rows[row] * width),
        at(table.frame.table, table.rows[other] * width),
        width,
    )


class _Job(NamedTuple):
    sweep: Sweep
    listener: Any
    scratch: Scratch
    zeros: Any
    block: int
    block_trees: Any  # two blocks with the same one, if not negative, need not meet
    wave: Any
    hearing_work: float  # the most for one pair


_limits, _hear = policy_method("limits"), policy_method("hear")


@inlined
def _meet_panel(job: _Job, own: Scratch, top: int, bottom: int, left: int) -> int:
    """Returns how many pairs were heard."""
    sweep, table, width, n_heard = job.sweep, job.sweep.table, job.sweep.table.frame.width, 0
    for lane in range(LANES):
        own.starts[lane] = (left + lane) * width
    pack(table.doubled, own.starts, width, job.zeros, np.float32(-0.5), own.panel)
    shares, real = load(table.shares, left), (1 << min(LANES, table.n_items - left)) - 1
    for first in range(top, bottom, _STRIP_ROWS):
        count = min(_STRIP_ROWS, bottom - first)
        tile(
            Dot(RUN),
            own.panel,
            at(sweep.queries.doubled, first * width),
            count,
            width,
            own.totals,
            lanes_of(own.panel),
        )
        for i in range(count):
            row = first + i
            lows = (load(own.totals, i * LANES) + shares) + sweep.queries.shares[row]
            lanes = lane_bits(lows <= _limits(job.listener, own, row, left, row == top))
            if not lanes:
                continue
            store(own.totals, i * LANES, lows)
            lanes &= real & (-2 << (row - left) if sweep.is_symmetric and row >= left else -1)
            while lanes:
                lane = lowest_bit(lanes)
                _hear(job.listener, sweep, own, row, left + lane, own.totals[i * LANES + lane])
                lanes, n_heard = lanes & (lanes - 1), n_heard + 1
    return n_heard


@kernel
def _meet_blocks(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    sweep, block = job.sweep, job.block
    n_blocks = -(-sweep.table.n_items // block)
    own.worker[0], n_heard = worker, 0
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        first, second, is_needed = task, job.wave[0], True
        if sweep.is_symmetric:
            one, another = (job.wave[0] // 2 - task) % n_blocks, ((job.wave[0] + 1) // 2 + task) % n_blocks
            first, second = min(one, another), max(one, another)
            is_needed = job.block_trees[first] < 0 or job.block_trees[first] != job.block_trees[second]
        top, end = first * block, min((second + 1) * block, sweep.table.n_items)
        for left in range(second * block, end if is_needed else 0, LANES):
            bottom = min(top + block, sweep.queries.n_items)
            bottom = min(bottom, left + LANES) if sweep.is_symmetric else bottom
            n_heard += _meet_panel(job, own, top, bottom, left)
        task = next_task_or_pause(pointers(board), worker, task, n_heard * job.hearing_work)


def work_per_pair(width: int) -> int:
    return width + 6


def work_per_key(width: int) -> int:
    """To hear of a pair and measure it exactly."""
    return 500 + 60 * width


class Sweeper:
    """The threads and blocks for a sweep, whose listener may move `list_size` entries for each pair."""

    def __init__(self, sweep: Sweep, list_size: int = 0) -> None:
        width, n_queries = sweep.table.frame.width, sweep.queries.n_items
        self._sweep, self._hearing_work = sweep, work_per_key(width) + 8.0 * list_size
        self.n_workers = workers_for(n_queries * sweep.table.n_items * work_per_pair(width) / 4)
        most = min(
            _LONGEST_BLOCK, max(_BLOCK_BYTES // (4 * width), 4 * LANES), n_queries // (12 * self.n_workers)
        )
        self.block = round_up(max(most, 2 * LANES), LANES)

    def run(self, listener: Any, trees: np.ndarray | None = None, between_waves: Any = None) -> None:
        """Items with the same of `trees`, if it is not negative, need not meet. Waves may change `trees`."""
        sweep, block, width = self._sweep, self.block, self._sweep.table.frame.width
        scratch = by_worker(
            self.n_workers,
            (1, np.int64),
            (panel_size(width), np.float32),
            (_STRIP_ROWS * LANES, np.float32),
            (LANES, np.int64),
            (LANES, np.float32),
        )
        starts = np.arange(0, sweep.table.n_items, block)
        n_blocks, block_trees, wave = len(starts), np.full(len(starts), -1, np.int64), np.zeros(1, np.int64)
        job = _Job(
            sweep,
            listener,
            Scratch(*scratch),
            np.zeros(width, np.float32),
            block,
            block_trees,
            wave,
            self._hearing_work,
        )
        team = Team(_meet_blocks, job, self.n_workers)
        for wave[0] in range(n_blocks):
            if between_waves is not None:
                between_waves()
            if trees is not None and (between_waves is not None or not wave[0]):
                least, most = (ufunc.reduceat(trees, starts) for ufunc in (np.minimum, np.maximum))
                block_trees[:] = np.where(least == most, least, -1)
            n_tasks = (
                (n_blocks + 2 - int(wave[0]) % 2) // 2
                if sweep.is_symmetric
                else -(-sweep.queries.n_items // block)
            )
            team.run(n_tasks, block * block * work_per_pair(width))
