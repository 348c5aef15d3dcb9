"""The one walk through a tree. It knows nothing of clustering: a *visitor* says what to look for.

The queries come as the leaves of a tree too, often the same one. A leaf of queries goes down together, one to
a lane, and each query that reaches a leaf of rows meets all of its lanes at once. A visitor has the methods

    begin(walk, own, leaf)                      -> the queries that take part, a bit each
    admit(walk, own, leaf, node, keys, lanes)   -> those of `lanes` that must enter, by their keys to its box
    visit(walk, own, leaf, lane, other, keys)   -> those that may skip the rest of the leaf `other`, which the
                                                   query in `lane` has met
    finish(walk, own, leaf)

where `own` is the worker's scratch memory. A visitor retires queries for good by clearing bits of `own.live`.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, kernel, policy_method
from gpuclust.backends.cpu.pointers import at, by_worker, pointers, share_of
from gpuclust.backends.cpu.search.keys import NEAREST, ROW, keys_to
from gpuclust.backends.cpu.search.tree import LEAF, NO_ROW, Tree
from gpuclust.backends.cpu.simd import Vector, lane_bits, load, lowest_bit
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, next_task_or_pause, workers_for

# Where a walk starts: at the root, at the queries' own leaf, or there and then only to its left.
FROM_ROOT, OUTWARD, LEFTWARD = 0, 1, 2

_STACK = 128
_ALL_LANES = 2**LEAF - 1
_TASK_LEAVES = 64
_PROBED_LEAVES = 6
_TASK_WORK = 2e8  # in multiply-adds, as `team` counts
_WORST_TASK_WORK = 2e10  # if its leaves should meet all rows


class Walk(NamedTuple):
    tree: Tree
    queries: Tree
    metric: Any
    start: int


class Scratch(NamedTuple):
    stack: Any  # of nodes, each above a bit for every query that entered its parent
    live: Any
    steps: Any  # one count: boxes tested twice, and leaves met by a query
    bounds: Any  # by lane: the largest key still wanted, and the row that a tie must be below
    bound_rows: Any
    numbers: Any  # by lane, two for the visitor's own use
    keys: Any  # for the visitor's own use
    rows: Any


class _Job(NamedTuple):
    walk: Walk
    visitor: Any
    scratch: Scratch
    leaves: Any  # the first, the one past the last, the stride, how many make a task, and the most steps
    step_work: float


_begin, _admit, _visit, _finish = (policy_method(name) for name in ("begin", "admit", "visit", "finish"))


@inlined
def real_lanes(tree: Tree, leaf: int) -> int:
    """A bit for each lane of a leaf that is not a spare."""
    return (1 << min(LEAF, tree.n_rows - leaf * LEAF)) - 1


@inlined
def lanes_within_bounds(walk: Walk, own: Scratch, node: int, keys: Vector) -> int:
    """The queries for which a node may hold a row that comes before their bound."""
    bounds = load(own.bounds, 0, LEAF)
    wins_ties = walk.tree.lowest_rows[node] < load(own.bound_rows, 0, LEAF)
    return lane_bits((keys < bounds) | ((keys == bounds) & wins_ties))


@inlined
def rows_within_bound(walk: Walk, own: Scratch, lane: int, other: int, keys: Vector) -> Vector:
    """Which rows of the leaf `other` come before one query's bound."""
    wins_ties = load(walk.tree.rows, other * LEAF, LEAF) < own.bound_rows[lane]
    return (keys < own.bounds[lane]) | ((keys == own.bounds[lane]) & wins_ties)


@inlined
def _first_nodes(walk: Walk, stack: Any, leaf: int) -> int:
    """Fill the stack, the nearest node on top, and return its height."""
    if walk.start == FROM_ROOT:
        stack[0] = 1 << LEAF | _ALL_LANES
        return 1
    home, height = walk.tree.first_leaf + leaf, 0
    for shift in range(lowest_bit(walk.tree.first_leaf) - 1, -1, -1):
        stack[height] = ((home >> shift) ^ 1) << LEAF | _ALL_LANES
        height += (home >> shift) & 1 if walk.start == LEFTWARD else 1
    stack[height] = home << LEAF | _ALL_LANES
    return height + (walk.start == OUTWARD)


@kernel
def _walk(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    walk, tree, width = job.walk, job.walk.tree, job.walk.tree.width
    task, work_done = next_task(pointers(board), worker, FIRST_TASK), 0.0
    while task >= 0:
        stride, steps = job.leaves[2], 0
        first = job.leaves[0] + task * job.leaves[3] * stride
        for leaf in range(first, min(first + job.leaves[3] * stride, job.leaves[1]), stride):
            own.live[0] = _begin(job.visitor, walk, own, leaf) & real_lanes(walk.queries, leaf)
            if not own.live[0]:
                continue
            queries, height = (
                at(walk.queries.panels, leaf * width * LEAF),
                _first_nodes(walk, own.stack, leaf),
            )
            while height and own.live[0] and steps < job.leaves[4]:
                height -= 1
                node, lanes = own.stack[height] >> LEAF, own.stack[height] & own.live[0]
                if tree.lowest_rows[node] == NO_ROW or not lanes:
                    continue
                keys = keys_to(walk.metric, queries, at(tree.boxes, node * 2 * width), width, NEAREST)
                lanes = _admit(job.visitor, walk, own, leaf, node, keys, lanes)
                steps += 2
                if lanes and node < tree.first_leaf:
                    column = tree.split_columns[node]
                    left_end = tree.boxes[(4 * node + 1) * width + column]
                    nearer = 2 * node + (queries[column * LEAF + lowest_bit(lanes)] > left_end)
                    own.stack[height], own.stack[height + 1] = (
                        (nearer ^ 1) << LEAF | lanes,
                        nearer << LEAF | lanes,
                    )
                    height += 2
                    continue
                other = node - tree.first_leaf
                while lanes:
                    lane = lowest_bit(lanes)
                    keys = keys_to(
                        walk.metric, at(tree.panels, other * width * LEAF), at(queries, lane), width, ROW
                    )
                    lanes &= (lanes - 1) & ~_visit(job.visitor, walk, own, leaf, lane, other, keys)
                    steps += 1
            _finish(job.visitor, walk, own, leaf)
        own.steps[0] += steps
        work_done += steps * job.step_work
        task = next_task_or_pause(pointers(board), worker, task, work_done)


def work_per_step(width: int) -> float:
    return 400 + 60 * width


def _bind(walk: Walk, visitor: Any, list_size: int, n_workers: int) -> tuple[_Job, Team]:
    scratch = by_worker(
        n_workers,
        *[(length, np.int64) for length in (_STACK, 1, 1)],
        (LEAF, np.float64),
        (LEAF, np.int32),
        (2 * LEAF, np.int64),
        (LEAF * list_size, np.float64),
        (LEAF * list_size, np.int32),
    )
    job = _Job(walk, visitor, Scratch(*scratch), np.empty(5, np.int64), float(work_per_step(walk.tree.width)))
    job.scratch.steps.fill(0)
    return job, Team(_walk, job, n_workers)


class Walker:
    """A visitor bound to its threads. Its scratch memory has `list_size` keys and rows for each query."""

    def __init__(self, walk: Walk, visitor: Any, list_size: int = 1) -> None:
        self._step_work = work_per_step(walk.tree.width)
        self._most_work = walk.tree.n_leaves * LEAF * (self._step_work + 100 * list_size)  # for a leaf
        least_work = min(self._most_work, (100 + 10 * list_size) * self._step_work)
        self._n_workers = workers_for(walk.queries.n_leaves * least_work)
        self._job, self._team = _bind(walk, visitor, list_size, self._n_workers)
        self.n_steps = 0

    def run(self) -> None:
        """Walk with all the queries, in stretches that end soon enough for Ctrl-C."""
        job, first, n_leaves = self._job, 0, self._job.walk.queries.n_leaves
        leaf_work, tasks = self._most_work, 8 * self._n_workers
        most_leaves = max(1, min(_TASK_LEAVES, int(_WORST_TASK_WORK / self._most_work)))
        while first < n_leaves:
            count = min(n_leaves - first, tasks * max(1, int(_TASK_WORK / leaf_work)))
            task_leaves = min(most_leaves, -(-count // tasks))
            job.leaves[:] = first, first + count, 1, task_leaves, 2**62
            self._team.run(-(-count // task_leaves), task_leaves * leaf_work)
            before, self.n_steps = self.n_steps, sum(job.scratch.steps[:, 0].tolist())
            # The work is known only afterwards, and may differ further on, so stretches grow by degrees.
            leaf_work = max(leaf_work / 8, (self.n_steps - before) * self._step_work / count)
            first += count


def is_walk_cheaper(walk: Walk, visitor: Any, list_size: int, work: float) -> bool:
    """Whether the walk would take less than `work`, judged by a few leaves of queries."""
    n_leaves = walk.queries.n_leaves
    stride = -(-n_leaves // _PROBED_LEAVES)
    n_probed = len(range(stride // 2, n_leaves, stride))
    allowed = int(min(work / work_per_step(walk.tree.width) * n_probed / n_leaves, 2**61))
    job, team = _bind(walk, visitor, list_size, 1)
    job.leaves[:] = stride // 2, n_leaves, stride, n_probed, allowed
    team.run(1, 1)
    return job.scratch.steps[0, 0] < allowed
