"""Greedy k-means++. The filter ranks a step's candidates; the reference only updates rows that may improve.

A candidate's *gain* is how much it lowers the sum of masses. The filter gives each an upper estimate and a
slack that bounds the estimate's excess, and flags the rows that it may improve. Candidates whose ranges
overlap the best one's are compared by their real tree sums.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.filter import ROUNDING, Frame, prepare_center
from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import aligned, at, by_worker, pointers, share_of
from gpuclust.backends.cpu.reference import listed_distances
from gpuclust.backends.cpu.simd import (
    LANES,
    convert,
    lane_bits,
    lane_sum,
    lanes_of,
    load,
    lowest_bit,
    maximum,
    multiply_add,
    select,
    store,
    zeros_for,
)
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.cpu.tile import ROW_GROUP, Dot, pack, panel_size, round_up, squared_norms, tile
from gpuclust.backends.cpu.tree_sum import descend, leaf_count, sum_up
from gpuclust.backends.protocol import Rows

_TASK_PANELS = 64  # also the most terms in a float32 sum of gains
_GAIN_ERROR = (_TASK_PANELS + 16) * ROUNDING
_TREE_ERROR = 2.0**-45
_ESTIMATE, _TRY, _ADD = 0, 1, 2  # what a pass does


class _Scratch(NamedTuple):
    panel: Any
    totals: Any
    gains: Any
    slacks: Any
    starts: Any
    rows: Any
    labels: Any
    distances: Any
    trial: Any


class _Job(NamedTuple):
    frame: Frame
    scratch: _Scratch
    n_rows: int
    n_panels: int
    task_panels: int
    nearest: Any  # reference distances; like the next, padded to whole panels with zeros
    weights: Any
    is_weighted: bool
    tree: Any  # its leaves are the panels' tree sums of masses
    trial_tree: Any
    n_leaves: int
    n_candidates: int
    candidates: Any
    centers: Any  # the candidates in float64
    doubled: Any
    shares: Any
    flags: Any  # (candidates, panels): a bit for each row that may improve
    estimates: Any  # (tasks, candidates, 2): gain and slack
    order: Any  # what the next pass does, and with which candidate


@inner
def _estimate(job: _Job, own: _Scratch, task: int) -> None:
    frame, lanes = job.frame, lanes_of(own.panel)
    squared_scale = np.float64(frame.scale) * frame.scale
    for candidate in range(job.n_candidates):
        store(own.gains, candidate * LANES, zeros_for(own.gains))
        store(own.slacks, candidate * LANES, zeros_for(own.slacks))
    for panel in range(task * job.task_panels, min((task + 1) * job.task_panels, job.n_panels)):
        first = panel * LANES
        for lane in range(LANES):
            own.starts[lane] = min(first + lane, job.n_rows - 1) * frame.width
        pack(frame.table, own.starts, frame.width, frame.offsets, frame.scale, own.panel)
        norms = squared_norms(own.panel, frame.width)
        tile(Dot(64), own.panel, job.doubled, job.n_candidates, frame.width, own.totals, lanes)
        share = norms * (1.0 - frame.error)
        nearest = convert(load(job.nearest, first, LANES) * (squared_scale * (1 + 2 * ROUNDING)), np.float32)
        row_slack = multiply_add(norms, 3.0 * frame.error, nearest * (4 * ROUNDING))
        weights = convert(load(job.weights, first if job.is_weighted else 0, LANES), np.float32)
        real = (1 << min(LANES, job.n_rows - first)) - 1
        for candidate in range(job.n_candidates):
            place = candidate * LANES
            low = (load(own.totals, place) + job.shares[candidate]) + share
            may_improve = low <= nearest
            job.flags[candidate * job.n_panels + panel] = lane_bits(may_improve) & real
            store(
                own.gains, place, multiply_add(maximum(nearest - low, 0.0), weights, load(own.gains, place))
            )
            slack = row_slack + 3.0 * frame.error * job.shares[candidate]
            store(
                own.slacks,
                place,
                multiply_add(slack, select(may_improve, weights, 0.0), load(own.slacks, place)),
            )
    for candidate in range(job.n_candidates):
        estimate = at(job.estimates, 2 * (task * job.n_candidates + candidate))
        estimate[0] = lane_sum(load(own.gains, candidate * LANES))
        estimate[1] = lane_sum(load(own.slacks, candidate * LANES))


@inner
def _measure(job: _Job, own: _Scratch, task: int, candidate: int, is_added: bool) -> None:
    """Write the panels' sums of masses as they would be with the candidate; if it is added, keep them."""
    first, end = task * job.task_panels, min((task + 1) * job.task_panels, job.n_panels)
    flags, count = at(job.flags, candidate * job.n_panels), 0
    for panel in range(first, end):
        lanes = np.int64(flags[panel])
        while lanes:
            own.rows[count], own.labels[count] = panel * LANES + lowest_bit(lanes), candidate
            count += 1
            lanes &= lanes - 1
    listed_distances(
        job.frame.table, own.rows, job.centers, own.labels, count, job.frame.width, own.distances
    )
    nearest, leaves = job.nearest, at(job.tree, job.n_leaves)
    if not is_added:
        nearest, leaves = at(own.trial, -first * LANES), at(job.trial_tree, job.n_leaves)
        for panel in range(first, end):
            store(nearest, panel * LANES, load(job.nearest, panel * LANES, LANES))
            leaves[panel] = job.tree[job.n_leaves + panel]
    for i in range(count):
        nearest[own.rows[i]] = min(nearest[own.rows[i]], own.distances[i])
    for panel in range(first, end):
        if flags[panel]:
            weights = load(job.weights, panel * LANES if job.is_weighted else 0, LANES)
            leaves[panel] = lane_sum(load(nearest, panel * LANES, LANES) * weights)


@kernel
def _pass(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        if job.order[0] == _ESTIMATE:
            _estimate(job, own, task)
        else:
            _measure(job, own, task, job.order[1], job.order[0] == _ADD)
        task = next_task(pointers(board), worker, task)


@kernel
def _draw_candidates(job: _Job, uniforms: np.ndarray, panel_tree: np.ndarray) -> float:
    """Set up a candidate for each draw, and return the sum of masses."""
    job, tree = pointers(job), pointers(panel_tree)
    frame, total = job.frame, sum_up(job.tree, job.n_leaves)
    for candidate in range(job.n_candidates):
        panel, target = descend(job.tree, job.n_leaves, uniforms[candidate] * total)
        weights = load(job.weights, panel * LANES if job.is_weighted else 0, LANES)
        store(tree, LANES, load(job.nearest, panel * LANES, LANES) * weights)
        sum_up(tree, np.int64(LANES))
        row = job.candidates[candidate] = panel * LANES + descend(tree, np.int64(LANES), target)[0]
        center = at(job.centers, candidate * frame.width)
        for column in range(frame.width):
            center[column] = frame.table[row * frame.width + column]
        job.shares[candidate] = prepare_center(frame, center, at(job.doubled, candidate * frame.width))
    return total


@kernel
def _trial_total(job: _Job) -> float:
    return sum_up(pointers(job.trial_tree), job.n_leaves)


class CpuSeeding:
    def __init__(self, x: Rows, weights: np.ndarray | None, first: int, uniforms: np.ndarray) -> None:
        n_candidates, n_panels = max(1, uniforms.shape[1]), -(-x.count // LANES)
        n_slots, n_leaves = round_up(n_candidates, ROW_GROUP), leaf_count(n_panels)
        panel_work = LANES * (n_slots * (x.width + 10) + 10 * x.width)
        n_workers = workers_for(n_panels * panel_work)
        task_panels = task_size(n_panels, panel_work, n_workers, 1, _TASK_PANELS)
        n_tasks, task_rows = -(-n_panels // task_panels), task_panels * LANES
        scratch = by_worker(
            n_workers,
            (panel_size(x.width), np.float32),
            *[(n_slots * LANES, np.float32)] * 3,
            (LANES, np.int64),
            *[(task_rows, np.int64)] * 2,
            *[(task_rows, np.float64)] * 2,
        )
        self._job = job = _Job(
            Frame.around(x),
            _Scratch(*scratch),
            x.count,
            n_panels,
            task_panels,
            aligned((n_panels * LANES,), np.float64, 0),
            np.ones(LANES) if weights is None else np.concatenate([weights, np.zeros(LANES)]),
            weights is not None,
            np.zeros(2 * n_leaves),
            np.zeros(2 * n_leaves),
            n_leaves,
            n_candidates,
            np.empty(n_candidates, np.int64),
            np.empty((n_candidates, x.width)),
            np.zeros((n_slots, x.width), np.float32),
            np.empty(n_candidates, np.float32),
            np.empty((n_candidates, n_panels), np.uint32),
            np.empty((n_tasks, n_candidates, 2)),
            np.empty(2, np.int64),
        )
        self._team, self._tasks = Team(_pass, job, n_workers), (n_tasks, task_panels * panel_work)
        self._uniforms, self._panel_tree, self._seeds = uniforms, np.empty(2 * LANES), [first]
        # Covers float32 underflow, of weights too, against estimates of up to width * 2**100.
        self._underflow = x.count * x.width * 2.0**-24
        job.nearest[: x.count], job.centers[0] = np.inf, x.values[first]
        job.flags[0], job.flags[0, -1] = 2**LANES - 1, 2 ** (x.count - (n_panels - 1) * LANES) - 1
        self._run(_ADD, 0)

    def add_best_candidate(self, step: int) -> None:
        job = self._job
        total = _draw_candidates(job, self._uniforms[step], self._panel_tree)
        self._run(_ESTIMATE, 0)
        estimates = job.estimates.sum(axis=0).tolist()
        margin = self._underflow + total * float(job.frame.scale) ** 2 * _TREE_ERROR
        assured = max(gain * (1 - _GAIN_ERROR) - slack for gain, slack in estimates) - margin
        contenders: dict[int, int] = {}
        for candidate, row in enumerate(job.candidates.tolist()):
            if estimates[candidate][0] * (1 + _GAIN_ERROR) >= assured:
                contenders.setdefault(row, candidate)
        best = min(contenders.values(), key=self._total_with if len(contenders) > 1 else None)
        self._run(_ADD, best)
        self._seeds.append(job.candidates[best])

    def seeds(self) -> np.ndarray:
        return np.array(self._seeds, np.int64)

    def _run(self, action: int, candidate: int) -> None:
        self._job.order[0], self._job.order[1] = action, candidate
        self._team.run(*self._tasks)

    def _total_with(self, candidate: int) -> float:
        self._run(_TRY, candidate)
        return _trial_total(self._job)
