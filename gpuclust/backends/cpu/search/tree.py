"""A balanced k-d tree whose leaves are panels: `LEAF` rows in float64, one to a lane.

Rows take *places* in the order of the leaves. The nodes form a heap: the root is 1, node i has the children
2 i and 2 i + 1, and leaf j is node `first_leaf + j`. Every leaf but the last is full; the last repeats its
last row, and nodes past it are empty. Boxes are exact, so how the rows were split affects only speed. Equal
rows are split by their numbers, which lets a search find the lowest of them without meeting the others.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, aligned, at, frozen, pointers, prefetch
from gpuclust.backends.cpu.simd import (
    BLOCK_COLUMNS,
    lane_bits,
    lane_min,
    load,
    load_part,
    lowest_bit,
    maximum,
    minimum,
)
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, workers_for
from gpuclust.backends.cpu.tree_sum import leaf_count

LEAF = 16
NO_ROW = 2**31 - 1

_SPREAD_SAMPLE = 16
_PIVOT_SAMPLE = 15
_TASK_LEAVES = 256  # a subtree whose rows stay in the second-level cache
_WORK_PER_SPLIT = 150  # for one row
_AHEAD = 24


class Tree(NamedTuple):
    n_rows: int
    width: int
    n_leaves: int
    first_leaf: int
    rows: Any  # int32, by place
    panels: Any  # (leaves, width, LEAF)
    boxes: Any  # (nodes, 2, width): the least and the largest value of each column
    lowest_rows: Any  # int32, by node; NO_ROW in an empty one
    split_columns: Any  # int32, by inner node

    @classmethod
    def of(cls, table: np.ndarray) -> "Tree":
        n_rows, width = table.shape
        n_leaves = -(-n_rows // LEAF)
        first_leaf = leaf_count(n_leaves)
        tree = cls(
            n_rows,
            width,
            n_leaves,
            first_leaf,
            aligned((n_leaves * LEAF,), np.int32),
            aligned((n_leaves, width, LEAF), np.float64),
            np.empty((2 * first_leaf, 2, width)),
            np.full(2 * first_leaf, NO_ROW, np.int32),
            np.zeros(first_leaf, np.int32),
        )
        _grow(tree, table)
        return tree

    def by_place(self, by_row: np.ndarray) -> np.ndarray:
        return by_row.take(self.rows)

    def fold(self, combine: np.ufunc, by_place: np.ndarray, neutral: float) -> np.ndarray:
        """Combine the values under each node."""
        by_node = np.full(2 * self.first_leaf, neutral, by_place.dtype)
        leaves = by_node[self.first_leaf :][: self.n_leaves]
        combine.reduceat(by_place[: self.n_rows], np.arange(0, self.n_rows, LEAF), out=leaves)
        level = self.first_leaf
        while level > 1:
            children = by_node[level : 2 * level]
            combine(children[::2], children[1::2], out=by_node[level // 2 : level])
            level //= 2
        return by_node


class _Growth(NamedTuple):
    tree: Tree
    table: Any
    entries: Any  # by place: the leading bits of a value in the column to split, then the row
    row_mask: int
    stage: Any  # the first node of a level, the leaves under each, and what to do with them


_SPLIT, _COMPLETE, _ENCLOSE = 0, 1, 2


@inner
def _widest_column(job: _Growth, entries: Pointer, count: int, step: int) -> int:
    """Among every `step`-th row; -1 if those are all equal."""
    width, widest, found = job.tree.width, 0.0, -1
    for column in range(0, width, BLOCK_COLUMNS):
        lows = highs = load_part(job.table, (entries[0] & job.row_mask) * width + column, width - column)
        for i in range(step, count, step):
            values = load_part(job.table, (entries[i] & job.row_mask) * width + column, width - column)
            lows, highs = minimum(lows, values), maximum(highs, values)
        least = lane_min(lows - highs)
        if -least > widest:
            widest, found = -least, column + lowest_bit(lane_bits(lows - highs == least))
    return found


@inner
def _sort(entries: Pointer, count: int) -> None:
    """For a few entries, without a branch that depends on them."""
    for end in range(1, count):
        carried = entries[end]
        for i in range(end):
            other = entries[i]
            entries[i] = other if other < carried else carried
            carried = carried if other < carried else other
        entries[end] = carried


@inner
def _select(entries: Pointer, count: int, n_left: int) -> None:
    """Bring the `n_left` least entries, which are distinct, to the front."""
    while 0 < n_left < count:
        n_sampled = _PIVOT_SAMPLE if count > 512 else 5 if count > 48 else 3 if count > 6 else 1
        for i in range(n_sampled):
            source = (2 * i + 1) * count // (2 * n_sampled)
            entries[i], entries[source] = entries[source], entries[i]
        _sort(entries, n_sampled)
        chosen = n_left * n_sampled // count
        pivot, n_below = entries[chosen], 0
        entries[chosen] = entries[count - 1]
        for i in range(count - 1):
            entry = entries[i]
            entries[i] = entries[n_below]
            entries[n_below] = entry
            n_below += entry < pivot
        entries[count - 1] = entries[n_below]
        entries[n_below] = pivot
        if n_left <= n_below:
            count = n_below
        else:
            entries, count, n_left = at(entries, n_below + 1), count - n_below - 1, n_left - n_below - 1


@inner
def _split(job: _Growth, node: int, size: int) -> None:
    """Share the rows of a node of `size` leaves between its children."""
    tree, mask = job.tree, job.row_mask
    first = (node * size - tree.first_leaf) * LEAF
    entries, count, n_left = at(job.entries, first), min(size * LEAF, tree.n_rows - first), size * LEAF // 2
    if count <= n_left:
        return
    column = _widest_column(job, entries, count, count // (_SPREAD_SAMPLE * (4 if size > 64 else 1)) | 1)
    if column < 0:
        column = max(_widest_column(job, entries, count, np.int64(1)), 0)
    tree.split_columns[node] = column
    values = at(job.table, column)
    a, b = values[(entries[0] & mask) * tree.width], values[(entries[count // 2] & mask) * tree.width]
    # Measured from a typical value, the leading bits tell rows apart at any offset.
    middle = np.float64(max(min(a, b), min(max(a, b), values[(entries[count - 1] & mask) * tree.width])))
    for i in range(count):
        if size > _TASK_LEAVES:
            prefetch(values, (entries[min(i + _AHEAD, count - 1)] & mask) * tree.width)
        row = entries[i] & mask
        bits = np.float64(values[row * tree.width] - middle + 0.0).view(np.int64)
        entries[i] = ((bits ^ ((bits >> 63) & (2**63 - 1))) & ~mask) | row
    _select(entries, count, n_left)


@inner
def _fill_leaf(job: _Growth, leaf: int) -> None:
    tree, width = job.tree, job.tree.width
    panel, box = at(tree.panels, leaf * width * LEAF), at(tree.boxes, (tree.first_leaf + leaf) * 2 * width)
    for lane in range(LEAF):
        row = job.entries[min(leaf * LEAF + lane, tree.n_rows - 1)] & job.row_mask
        tree.rows[leaf * LEAF + lane] = row
        for column in range(width):
            panel[column * LEAF + lane] = job.table[row * width + column]
    for column in range(width):
        values = load(panel, column * LEAF, LEAF)
        box[column], box[width + column] = lane_min(values), -lane_min(values * -1.0)
    tree.lowest_rows[tree.first_leaf + leaf] = lane_min(load(tree.rows, leaf * LEAF, LEAF))


@inner
def _enclose(tree: Tree, top: int, depth: int) -> None:
    """Give boxes to `top` and its descendants, from those of the `depth` nodes on a level below it."""
    width = tree.width
    while depth > 1:
        depth //= 2
        for node in range(top * depth, (top + 1) * depth):
            left, right = tree.lowest_rows[2 * node], tree.lowest_rows[2 * node + 1]
            if left == NO_ROW:
                break
            tree.lowest_rows[node] = min(left, right)
            box, first = at(tree.boxes, node * 2 * width), at(tree.boxes, node * 4 * width)
            second = first if right == NO_ROW else at(first, 2 * width)
            for column in range(width):
                box[column] = min(first[column], second[column])
                box[width + column] = max(first[width + column], second[width + column])


@kernel
def _grow_nodes(board: np.ndarray, worker: int, job: _Growth) -> None:
    job = pointers(job)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        top, size, action = job.stage[0] + task, job.stage[1], job.stage[2]
        depth, last_depth = 1, 1 if action == _SPLIT else size // 2 if action == _COMPLETE else 0
        while depth <= last_depth:
            for node in range(top * depth, (top + 1) * depth):
                _split(job, node, size // depth)
            depth *= 2
        if action == _COMPLETE:
            first = top * size - job.tree.first_leaf
            for leaf in range(first, min(first + size, job.tree.n_leaves)):
                _fill_leaf(job, leaf)
        if action != _SPLIT:
            _enclose(job.tree, top, size)
        task = next_task(pointers(board), worker, task)


def work_per_row(width: int) -> int:
    """To build a tree."""
    return 12 * _WORK_PER_SPLIT + 100 * width


def _grow(tree: Tree, table: np.ndarray) -> None:
    leaf_work = LEAF * work_per_row(tree.width)
    n_workers = workers_for(tree.n_leaves * leaf_work)
    entries, stage = np.arange(tree.n_rows, dtype=np.int64), np.empty(3, np.int64)
    job = _Growth(tree, frozen(table), entries, (1 << tree.n_rows.bit_length()) - 1, stage)
    team, level, size = Team(_grow_nodes, job, n_workers), 1, tree.first_leaf
    while size > _TASK_LEAVES or (size > 1 and n_workers > 1 and level < 4 * n_workers):
        stage[:] = level, size, _SPLIT
        team.run(-(-tree.n_leaves // size), size * LEAF * _WORK_PER_SPLIT)
        level, size = 2 * level, size // 2
    stage[:] = level, size, _COMPLETE
    team.run(-(-tree.n_leaves // size), size * leaf_work)
    if level > 1:
        stage[:] = 1, level, _ENCLOSE
        team.run(1, level * tree.width)
