"""Greedy k-means++. The filter ranks a step's candidates; the reference only updates rows that may improve.

A candidate's *gain* is how much it lowers the sum of masses. The filter gives each an upper estimate and a
slack that bounds the estimate's excess, and flags the rows that it may improve. Candidates whose ranges
overlap the best one's are compared by their real tree sums.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.coarse import (
    NO_COPY,
    CoarseRows,
    CoarseTable,
    coarse_copy,
    coarse_dots,
    coarse_spread,
    coarsen,
)
from gpuclust.backends.cpu.filter import ROUNDING, Frame, prepare_center
from gpuclust.backends.cpu.jit import inlined, inner, kernel, spliced
from gpuclust.backends.cpu.pointers import Pointer, aligned, at, by_worker, frozen, pointers, share_of
from gpuclust.backends.cpu.reference import listed_distances
from gpuclust.backends.cpu.simd import (
    LANES,
    Vector,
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
from gpuclust.backends.cpu.team import (
    FIRST_TASK,
    Team,
    is_settled,
    next_task,
    next_task_or_pause,
    post_tasks,
    runs_at_once,
    task_size,
    workers_for,
)
from gpuclust.backends.cpu.tile import ROW_GROUP, RUN, Dot, pack, panel_size, round_up, squared_norms, tile
from gpuclust.backends.cpu.tree_sum import descend, leaf_count, sum_up
from gpuclust.backends.host_memory import may_copy
from gpuclust.backends.protocol import Rows

_TASK_PANELS = 64  # also the most terms in a float32 sum of gains
_GAIN_ERROR = (_TASK_PANELS + 16) * ROUNDING
_TREE_ERROR = 2.0**-45
_STEPS_FOR_A_COPY = 6  # from which a copy of the table repays its making
_COARSE_ROW_BYTES = 96  # from which that copy is the coarse one
_ESTIMATE, _TRY, _ADD, _REST = range(4)  # what a pass does
_ACTION, _CANDIDATE, _UNTRIED, _BEST, _N_SEEDS, _N_DUE = range(6)  # cells of the plan


class _Scratch(NamedTuple):
    panel: Any
    coarse_sums: Any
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
    coarse: CoarseTable
    keeps_panels: bool
    panels: Any  # as the first step packed them, each followed by its norms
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
    coarse_centers: CoarseRows
    shares: Any
    flags: Any  # (candidates, panels): a bit for each row that may improve
    estimates: Any  # (tasks, candidates, 2): gain and slack
    n_tasks: int
    task_work: int
    uniforms: Any
    panel_tree: Any
    contenders: Any
    least_total: Any  # among the contenders tried
    seeds: Any
    plan: Any


@inlined
def _packed(job: _Job, own: _Scratch, panel: int) -> tuple[Pointer, Vector]:
    frame, size = job.frame, job.frame.width * LANES
    kept = at(job.panels, panel * (size + LANES))
    if job.keeps_panels and job.plan[_N_SEEDS] > 1:
        return kept, load(kept, size)
    for lane in range(LANES):
        own.starts[lane] = min(panel * LANES + lane, job.n_rows - 1) * frame.width
    pack(frame.table, own.starts, frame.width, frame.offsets, frame.scale, own.panel)
    norms = squared_norms(own.panel, frame.width)
    if job.keeps_panels:
        for start in range(0, size, LANES):
            store(kept, start, load(own.panel, start))
        store(kept, size, norms)
    return own.panel, norms


@inner
def _estimate(job: _Job, own: _Scratch, task: int) -> None:
    frame, lanes = job.frame, lanes_of(own.panel)
    squared_scale = np.float64(frame.scale) * frame.scale
    for candidate in range(job.n_candidates):
        store(own.gains, candidate * LANES, zeros_for(own.gains))
        store(own.slacks, candidate * LANES, zeros_for(own.slacks))
    for panel in range(task * job.task_panels, min((task + 1) * job.task_panels, job.n_panels)):
        first = panel * LANES
        if job.coarse.n_pairs:
            norms, spread = load(job.coarse.norms, first), coarse_spread(job.coarse, first)
            coarse_dots(
                job.coarse,
                first,
                job.coarse_centers,
                np.int64(0),
                job.n_candidates,
                own.coarse_sums,
                own.totals,
            )
        else:
            packed, norms = _packed(job, own, panel)
            spread = zeros_for(own.panel)
            tile(Dot(RUN), packed, job.doubled, job.n_candidates, frame.width, own.totals, lanes)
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
            slack = multiply_add(spread, job.coarse_centers.steps[candidate], slack)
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
    flags, count = at(job.flags, candidate * job.n_panels), np.int64(0)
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


@inlined
def _draw_candidates(job: _Job, uniforms: Pointer) -> None:
    frame, tree, total = job.frame, job.panel_tree, sum_up(job.tree, job.n_leaves)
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
        if job.coarse.n_pairs:
            coarsen(frame, at(job.doubled, candidate * frame.width), job.coarse_centers, candidate)


@inlined
def _find_contenders(job: _Job) -> int:
    """List the candidates that may be the best, each row once."""
    gains, assured, count = job.estimates, -np.inf, 0
    for task in range(1, job.n_tasks):
        for i in range(2 * job.n_candidates):
            gains[i] += gains[2 * job.n_candidates * task + i]
    for candidate in range(job.n_candidates):
        assured = max(assured, gains[2 * candidate] * (1 - _GAIN_ERROR) - gains[2 * candidate + 1])
    # The first term covers float32 underflow, of weights too, against estimates of up to width * 2**100.
    scale = np.float64(job.frame.scale)
    assured -= job.n_rows * job.frame.width * 2.0**-24 + job.tree[1] * scale * scale * _TREE_ERROR
    for candidate in range(job.n_candidates):
        is_new = not gains[2 * candidate] * (1 + _GAIN_ERROR) < assured
        for i in range(count):
            is_new &= job.candidates[job.contenders[i]] != job.candidates[candidate]
        job.contenders[count] = candidate
        count += is_new
    return count


@spliced
def _plan_next_pass(job: _Job) -> bool:
    """False once the steps that are due have been taken."""
    plan = job.plan
    if plan[_ACTION] == _ESTIMATE:
        plan[_UNTRIED], job.least_total[0] = _find_contenders(job), np.inf
        plan[_ACTION] = _TRY if plan[_UNTRIED] > 1 else _ADD
        plan[_CANDIDATE] = job.contenders[plan[_UNTRIED] - 1]
    elif plan[_ACTION] == _TRY:
        total = sum_up(job.trial_tree, job.n_leaves)
        if total <= job.least_total[0]:  # they are tried last to first
            job.least_total[0], plan[_BEST] = total, plan[_CANDIDATE]
        plan[_UNTRIED] -= 1
        plan[_ACTION] = _TRY if plan[_UNTRIED] else _ADD
        plan[_CANDIDATE] = job.contenders[plan[_UNTRIED] - 1] if plan[_UNTRIED] else plan[_BEST]
    else:
        if plan[_ACTION] == _ADD:
            job.seeds[plan[_N_SEEDS]], plan[_ACTION] = job.candidates[plan[_CANDIDATE]], _REST
            plan[_N_SEEDS] += 1
        if plan[_N_SEEDS] >= plan[_N_DUE]:
            return False
        _draw_candidates(job, at(job.uniforms, (plan[_N_SEEDS] - 1) * job.n_candidates))
        plan[_ACTION] = _ESTIMATE
    return True


@kernel
def _take_steps(cells: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own, board, spent = pointers(arguments), share_of(arguments.scratch, worker), pointers(cells), 0.0
    task = next_task(board, worker, FIRST_TASK)
    while True:
        while task >= 0:
            if job.plan[_ACTION] == _ESTIMATE:
                _estimate(job, own, task)
            elif job.plan[_ACTION] != _REST:
                _measure(job, own, task, job.plan[_CANDIDATE], job.plan[_ACTION] == _ADD)
            spent += job.task_work
            task = next_task_or_pause(board, worker, task, spent)
        if worker or not is_settled(board) or not _plan_next_pass(job):
            return
        task = post_tasks(board, np.int64(0), job.n_tasks)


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
            (n_slots * LANES, np.int32),
            *[(n_slots * LANES, np.float32)] * 3,
            (LANES, np.int64),
            *[(task_rows, np.int64)] * 2,
            *[(task_rows, np.float64)] * 2,
        )
        frame = Frame.around(x)
        is_long, n_packed = len(uniforms) >= _STEPS_FOR_A_COPY, n_panels * LANES * (x.width + 1)
        is_wide = x.values[0].nbytes >= _COARSE_ROW_BYTES
        keeps_panels = is_long and not is_wide and may_copy(x.values, 4 * n_packed)
        self._job = job = _Job(
            frame,
            coarse_copy(x, frame) if is_long and is_wide else NO_COPY,
            keeps_panels,
            aligned((n_packed * keeps_panels,), np.float32),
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
            CoarseRows.room_for(n_slots, x.width),
            np.empty(n_candidates, np.float32),
            np.empty((n_candidates, n_panels), np.uint32),
            np.empty((n_tasks, n_candidates, 2)),
            n_tasks,
            task_panels * panel_work,
            frozen(np.ascontiguousarray(uniforms)),
            np.empty(2 * LANES),
            np.empty(n_candidates, np.int64),
            np.empty(1),
            np.empty(len(uniforms) + 1, np.int64),
            np.array([_REST, 0, 0, 0, 0, 0], np.int64),
        )
        self._team, self._n_due = Team(_take_steps, job, n_workers), 1
        self._steps_at_once = runs_at_once(n_panels * panel_work)
        job.nearest[: x.count], job.centers[0], job.candidates[0] = np.inf, x.values[first], first
        job.flags[0], job.flags[0, -1] = 2**LANES - 1, 2 ** (x.count - (n_panels - 1) * LANES) - 1
        job.plan[_ACTION] = _ADD

    def add_best_candidate(self, step: int) -> None:
        """Small steps wait for each other, as a call costs more than they do."""
        self._n_due = step + 2
        if self._n_due % self._steps_at_once == 0:
            self._catch_up()

    def seeds(self) -> np.ndarray:
        self._catch_up()
        return self._job.seeds[: self._n_due].copy()

    def _catch_up(self) -> None:
        self._job.plan[_N_DUE] = self._n_due
        self._team.run(self._job.n_tasks, 1)
