"""The steps that give one task's rows their exact nearest centres.

Each row keeps an upper bound on the distance to its centre and, for each group of centres, a lower bound on
the distance to the group's other centres (Yinyang k-means; with one group, Hamerly's). A row is *settled*
when all its lower bounds exceed the upper one. Bounds are float32 roots in the filter's scale and every step
widens them by `_WIDER`, far more than the reference's own rounding, so a settled row has no tie.

Where a panel of neighbouring rows is mostly unsettled, it meets all centres as it lies, through the
coarse filter if the table has that copy. Other unsettled rows are gathered group by group for the float32
filter. What that leaves unsettled goes to the reference.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.center_groups import Centers
from gpuclust.backends.cpu.coarse import CoarseTable, coarse_dots, coarse_spread
from gpuclust.backends.cpu.filter import ROUNDING, Frame, high_estimate
from gpuclust.backends.cpu.jit import inlined, inner
from gpuclust.backends.cpu.pointers import Pointer, at, by_worker, prefetch_run
from gpuclust.backends.cpu.simd import (
    LANES,
    Vector,
    bit_count,
    broadcast,
    lane_bits,
    lanes_of,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    select,
    sqrt,
    store,
)
from gpuclust.backends.cpu.tile import RUN, Dot, Reference, pack, panel_size, squared_norms, tile

_WIDER, _NARROWER = np.float32(1 + 4 * ROUNDING), np.float32(1 - 4 * ROUNDING)
TILE_CENTERS = 64  # met at a time, so that their totals stay in the first-level cache


class Bounds(NamedTuple):
    upper: Any
    lower: Any  # (groups, stride)
    stride: int
    drift: Any  # how far each centre may have moved since the last pass
    group_drift: Any


class Scratch(NamedTuple):
    panel: Any
    exact_panel: Any
    coarse_sums: Any
    totals: Any
    exact_totals: Any
    starts: Any
    found: Any  # a panel's low, high and runner-up estimates
    found_ids: Any
    touched: Any  # the first rows of the panels that were not all settled
    unsettled: Any  # for each of those, a bit for every row that is still to be gathered
    queue: Any
    previous: Any  # by row, like the rest: the label before this pass
    homes: Any  # that label's group
    lows: Any  # a lower bound on the distance to the centre held

    @classmethod
    def for_workers(cls, n_workers: int, width: int, task_rows: int) -> "Scratch":
        return cls(
            *by_worker(
                n_workers,
                (panel_size(width), np.float32),
                (panel_size(width) // 2, np.float64),
                (TILE_CENTERS * LANES, np.int32),
                (TILE_CENTERS * LANES, np.float32),
                (TILE_CENTERS * LANES // 2, np.float64),
                (max(LANES, TILE_CENTERS), np.int64),
                (3 * LANES, np.float32),
                (LANES, np.int32),
                *[(task_rows // LANES, np.int64)] * 2,
                *[(task_rows + LANES, np.int32)] * 3,
                (task_rows, np.float32),
            )
        )


class Task(NamedTuple):
    """Pointers that start at the task's first row."""

    frame: Frame
    coarse: CoarseTable  # of all rows
    centers: Centers
    bounds: Bounds
    labels: Any
    first: int
    n_rows: int
    batch: Any  # the rows of the table, if not `first` and those after it
    has_batch: bool
    zeros: Any


@inlined
def real_lanes(task: Task, first: int) -> int:
    return (1 << min(LANES, task.n_rows - first)) - 1


@inlined
def append_lanes(queue: Pointer, count: int, first: int, lanes: int) -> int:
    """Four at a time, spare ones included, since a loop of unforeseen length costs more than they do."""
    end = count + bit_count(lanes)
    while lanes:
        for i in range(4):
            queue[count + i], lanes = first + lowest_bit(lanes | 1 << 32), lanes & (lanes - 1)
        count += 4
    return end


@inlined
def _point_at(task: Task, starts: Pointer, listed: Pointer, count: int) -> None:
    """Point the lanes at the listed rows; spare lanes repeat the last."""
    for lane in range(count, LANES):
        listed[lane] = listed[count - 1]
    if task.has_batch:
        for lane in range(LANES):
            starts[lane] = task.batch[listed[lane]] * task.frame.width
    else:
        for lane in range(LANES):
            starts[lane] = (task.first + listed[lane]) * task.frame.width


@inner
def _pack_rows(task: Task, own: Scratch, listed: Pointer, count: int) -> Vector:
    frame = task.frame
    _point_at(task, own.starts, listed, count)
    pack(frame.table, own.starts, frame.width, frame.offsets, frame.scale, own.panel)
    return squared_norms(own.panel, frame.width)


@inlined
def _two_least(
    totals: Pointer, shares: Pointer, ids: Pointer, count: int, least: Vector, second: Vector, best: Vector
) -> tuple[Vector, Vector, Vector]:
    """Fold totals into each lane's least two, and the id of the first least."""
    for i in range(count):
        value = load(totals, i * lanes_of(totals)) + shares[i]
        best = select(value < least, ids[i], best)
        second = minimum(second, maximum(least, value))
        least = minimum(least, value)
    return least, second, best


@inlined
def _filter(task: Task, own: Scratch, group: int, coarse_row: int) -> tuple[Vector, Vector, Vector]:
    """A panel's two nearest centres of a group: low estimates less the rows' shares, and the first's id.

    It is the coarse panel from `coarse_row`, or the packed one if that is negative.
    """
    centers, width = task.centers, task.frame.width
    least = second = broadcast(np.float32(np.inf))
    best = broadcast(np.int32(0))
    end = min((group + 1) * centers.group_size, centers.size)
    for slot in range(group * centers.group_size, end, TILE_CENTERS):
        count, doubled = min(TILE_CENTERS, end - slot), at(centers.doubled, slot * width)
        if coarse_row < 0:
            tile(Dot(RUN), own.panel, doubled, count, width, own.totals, lanes_of(own.panel))
        else:
            coarse_dots(task.coarse, coarse_row, centers.coarse, slot, count, own.coarse_sums, own.totals)
        least, second, best = _two_least(
            own.totals, at(centers.shares, slot), at(centers.ids, slot), count, least, second, best
        )
    return least, second, best


@inlined
def _lower_bounds(frame: Frame, estimates: Vector, norms: Vector) -> Vector:
    return sqrt(maximum(estimates + norms * (1.0 - frame.error), 0.0)) * _NARROWER


@inlined
def _upper_bounds(frame: Frame, estimates: Vector, norms: Vector) -> Vector:
    return sqrt(high_estimate(frame, estimates + norms * (1.0 - frame.error), norms)) * _WIDER


@inlined
def loosen(task: Task, first: int) -> tuple[int, int]:
    """Widen a panel's bounds by the drift. Returns its unsettled rows, and how many groups they may need."""
    bounds, upper = task.bounds, at(task.bounds.upper, first)
    for lane in range(LANES):
        upper[lane] = (upper[lane] + bounds.drift[np.uint32(task.labels[first + lane])]) * _WIDER
    highs, unsettled, n_needed = load(upper, 0), 0, 0
    for group in range(task.centers.n_groups):
        lows = (load(bounds.lower, group * bounds.stride + first) - bounds.group_drift[group]) * _NARROWER
        store(bounds.lower, group * bounds.stride + first, lows)
        lanes = lane_bits(lows <= highs)
        unsettled, n_needed = unsettled | lanes, n_needed + bit_count(lanes)
    return unsettled & real_lanes(task, first), n_needed


@inlined
def _unsettled(task: Task, first: int) -> int:
    bounds = task.bounds
    lows = load(bounds.lower, first)
    for group in range(1, task.centers.n_groups):
        lows = minimum(lows, load(bounds.lower, group * bounds.stride + first))
    return lane_bits(lows <= load(bounds.upper, first)) & real_lanes(task, first)


@inlined
def meet_all(task: Task, own: Scratch, first: int) -> int:
    """Renew the labels and bounds of a whole panel. Returns the rows that the float32 filter must see."""
    frame, centers, bounds, n_groups = task.frame, task.centers, task.bounds, task.centers.n_groups
    coarse_row = task.first + first if centers.has_coarse else -1
    if centers.has_coarse:
        norms = load(task.coarse.norms, coarse_row)
    else:
        for lane in range(LANES):
            own.queue[lane] = first + lane
        norms = _pack_rows(task, own, own.queue, task.n_rows - first)
    least = second = broadcast(np.float32(np.inf))
    best = home = broadcast(np.int32(0))
    for group in range(n_groups):
        group_least, group_second, group_best = _filter(task, own, group, coarse_row)
        if n_groups > 1:
            store(bounds.lower, group * bounds.stride + first, _lower_bounds(frame, group_least, norms))
        wins = group_least < least
        least, second = minimum(group_least, least), select(wins, group_second, second)
        best, home = select(wins, group_best, best), select(wins, group, home)
    runners_up = _lower_bounds(frame, second, norms)
    for place in range(n_groups):
        lower = at(bounds.lower, place * bounds.stride + first)
        store(lower, 0, select(home == place, runners_up, load(lower, 0)))
    store(task.labels, first, best)
    if centers.has_coarse:
        for lane in range(LANES):
            own.found[lane] = centers.coarse.steps[centers.slots[task.labels[first + lane]]]
        least = multiply_add(coarse_spread(task.coarse, coarse_row), load(own.found, 0), least)
    store(bounds.upper, first, _upper_bounds(frame, least, norms))
    return _unsettled(task, first) if centers.has_coarse else 0


@inlined
def _queue_for(task: Task, own: Scratch, start: int, stop: int, group: int, is_home: bool) -> Any:
    bounds, count = task.bounds, np.int64(0)
    for i in range(start, stop):
        first, lanes = own.touched[i], own.unsettled[i]
        if lanes and task.centers.n_groups > 1:
            at_home = lane_bits(load(own.homes, first) == group)
            may_win = lane_bits(
                load(bounds.lower, group * bounds.stride + first) <= load(bounds.upper, first)
            )
            lanes &= at_home if is_home else may_win & ~at_home
        count = append_lanes(own.queue, count, first, lanes)
    return count


@inlined
def meet_groups(task: Task, own: Scratch, start: int, stop: int) -> None:
    """Filter some touched panels' unsettled rows against their own group, then each that bounds allow."""
    frame, labels, upper, n_groups = task.frame, task.labels, task.bounds.upper, task.centers.n_groups
    for turn in range(2 * n_groups if n_groups > 1 else 1):
        is_home, group = turn < n_groups, turn % n_groups
        lower, queued = (
            at(task.bounds.lower, group * task.bounds.stride),
            _queue_for(task, own, start, stop, group, is_home),
        )
        for place in range(0, queued, LANES):
            norms = _pack_rows(task, own, at(own.queue, place), queued - place)
            for i in range(
                place + LANES, min(place + 2 * LANES, queued) if is_home and frame.width >= LANES else 0
            ):
                prefetch_run(frame.table, (task.first + own.queue[i]) * frame.width, frame.width)
            least, second, best = _filter(task, own, group, np.int64(-1))
            store(own.found, 0, _lower_bounds(frame, least, norms))
            store(own.found, LANES, _upper_bounds(frame, least, norms))
            store(own.found, 2 * LANES, _lower_bounds(frame, second, norms))
            store(own.found_ids, 0, best)
            for lane in range(min(LANES, queued - place)):
                row, low, high = own.queue[place + lane], own.found[lane], own.found[LANES + lane]
                if not is_home:
                    if high >= upper[row]:
                        lower[row] = low
                        continue
                    deposed = at(task.bounds.lower, task.centers.group_of[labels[row]] * task.bounds.stride)
                    deposed[row] = min(deposed[row], own.lows[row])
                labels[row], upper[row], own.lows[row] = own.found_ids[lane], high, low
                lower[row] = own.found[2 * LANES + lane]


@inlined
def recheck(task: Task, own: Scratch, n_touched: int) -> None:
    """Settle the rows still in doubt against all centres, by the same loop in the reference's arithmetic."""
    frame, centers, bounds = task.frame, task.centers, task.bounds
    lanes, count = lanes_of(own.exact_panel), np.int64(0)
    for i in range(n_touched):
        count = append_lanes(own.queue, count, own.touched[i], _unsettled(task, own.touched[i]))
    for start in range(0, count, lanes):
        _point_at(task, own.starts, at(own.queue, start), count - start)
        pack(frame.table, own.starts, frame.width, task.zeros, 1.0, own.exact_panel)
        least = second = broadcast(np.inf)
        best = broadcast(np.int64(0))
        for center in range(0, centers.size, TILE_CENTERS):
            n_met, values = min(TILE_CENTERS, centers.size - center), at(centers.values, center * frame.width)
            tile(Reference(2**62), own.exact_panel, values, n_met, frame.width, own.exact_totals, lanes)
            for i in range(n_met):
                own.starts[i] = center + i
            least, second, best = _two_least(
                own.exact_totals, task.zeros, own.starts, n_met, least, second, best
            )
        store(own.exact_totals, 0, sqrt(least) * frame.scale * _WIDER + 2.0**-60)
        store(own.exact_totals, lanes, sqrt(second) * frame.scale * _NARROWER)
        store(own.starts, 0, best)
        for lane in range(min(lanes, count - start)):
            row = own.queue[start + lane]
            task.labels[row], bounds.upper[row] = own.starts[lane], own.exact_totals[lane]
            for group in range(centers.n_groups):
                bounds.lower[group * bounds.stride + row] = own.exact_totals[lanes + lane]
