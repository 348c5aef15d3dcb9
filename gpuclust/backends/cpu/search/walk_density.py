"""DBSCAN in three walks, none of which stores a neighbourhood: count, link, and label the borders.

Counting also sorts each leaf's core rows into *groups*, its components. Linking then joins groups, and marks
each node whose core rows it knows to be in one component, so that a crowded region is met as a whole.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined
from gpuclust.backends.cpu.pointers import Pointer, at
from gpuclust.backends.cpu.search.components import NO_LABEL, find, number_components, unite
from gpuclust.backends.cpu.search.keys import FARTHEST, keys_to
from gpuclust.backends.cpu.search.tree import LEAF, Tree
from gpuclust.backends.cpu.search.walk import LEFTWARD, OUTWARD, Scratch, Walk, Walker, real_lanes
from gpuclust.backends.cpu.simd import (
    Vector,
    bit_count,
    broadcast,
    lane_bits,
    lane_min,
    lane_sum,
    load,
    lowest_bit,
    select,
    store,
)
from gpuclust.backends.protocol import Array
from gpuclust.backends.search_protocol import DenseComponents

_MIXED, _NO_CORE = -1, -2
_MOST_COUNTED_SINGLY = 4 * LEAF
_NO_WEIGHTS = np.empty(0, np.int64)


class Cores(NamedTuple):
    """By place, but for `delegates`."""

    radius: float
    is_core: Any
    groups: Any  # the lanes of a core row's group
    parents: Any
    delegates: Any  # by node: a core row that is joined to all its others, or _MIXED, or _NO_CORE

    @classmethod
    def room_for(cls, tree: Tree, radius: float) -> "Cores":
        size, delegates = len(tree.rows), np.full(2 * tree.first_leaf, _MIXED, np.int32)
        return cls(
            radius, np.zeros(size, np.bool_), np.zeros(size, np.int32), np.empty(size, np.int64), delegates
        )


@inlined
def _core_lanes(cores: Cores, leaf: int) -> int:
    return lane_bits(load(cores.is_core, leaf * LEAF, LEAF) == 1)


@inlined
def _add_weight(count: "Count", own: Scratch, lane: int, weight: int) -> None:
    own.numbers[lane] += weight
    own.live[0] &= ~(np.int64(own.numbers[lane] >= count.enough) << lane)


class Count(NamedTuple):
    """A query's `numbers` are its weight so far and, LEAF further on, its neighbours in its own leaf."""

    cores: Cores
    needed: int
    enough: int  # a weight that settles it; never reached if some are negative
    weights: Any  # by place, if `is_weighted`
    is_weighted: bool
    node_weights: Any  # if `takes_nodes`
    takes_nodes: bool

    @classmethod
    def of(cls, tree: Tree, radius: float, weights: np.ndarray | None, needed: int) -> "Count":
        placed = node_weights = _NO_WEIGHTS
        takes_nodes = weights is not None or needed > _MOST_COUNTED_SINGLY
        if takes_nodes:
            placed = np.ones(len(tree.rows), np.int64) if weights is None else tree.by_place(weights)
            placed[tree.n_rows :] = 0
            node_weights = tree.fold(np.add, placed, 0)
        enough = needed if weights is None or weights.min() >= 0 else 2**63 - 1
        cores = Cores.room_for(tree, radius)
        return cls(cores, needed, enough, placed, weights is not None, node_weights, takes_nodes)

    def begin(self, _walk: Walk, own: Scratch, _leaf: int) -> int:
        store(own.numbers, 0, broadcast(0, LEAF))
        return -1

    def admit(self, walk: Walk, own: Scratch, leaf: int, node: int, keys: Vector, lanes: int) -> int:
        lanes, width = lanes & lane_bits(keys <= self.cores.radius), walk.tree.width
        if not (self.takes_nodes and node < walk.tree.first_leaf and lanes):
            return lanes
        queries, box = at(walk.queries.panels, leaf * width * LEAF), at(walk.tree.boxes, node * 2 * width)
        covers = keys_to(walk.metric, queries, box, width, FARTHEST) <= self.cores.radius
        whole = lane_bits(covers) & lanes
        lanes &= ~whole
        while whole:
            _add_weight(self, own, lowest_bit(whole), self.node_weights[node])
            whole &= whole - 1
        return lanes

    def visit(self, walk: Walk, own: Scratch, leaf: int, lane: int, other: int, keys: Vector) -> int:
        is_near = keys <= self.cores.radius
        near = lane_bits(is_near) & real_lanes(walk.tree, other)
        if other == leaf:
            own.numbers[LEAF + lane] = near
        if self.is_weighted:
            _add_weight(self, own, lane, lane_sum(select(is_near, load(self.weights, other * LEAF, LEAF), 0)))
        else:
            _add_weight(self, own, lane, bit_count(near))
        return 0

    def finish(self, walk: Walk, own: Scratch, leaf: int) -> None:
        cores, first = self.cores, leaf * LEAF
        left = core = lane_bits(self.needed <= load(own.numbers, 0, LEAF)) & real_lanes(walk.tree, leaf)
        delegate = _NO_CORE
        while left:
            root, group, done = first + lowest_bit(left), left & -left, 0
            while group != done:
                lane = lowest_bit(group & ~done)
                group, done = group | (own.numbers[LEAF + lane] & core), done | (1 << lane)
                cores.is_core[first + lane], cores.parents[first + lane] = 1, root
            for lane in range(LEAF):
                cores.groups[first + lane] |= group & -(group >> lane & 1)
            left, delegate = left & ~group, root if delegate == _NO_CORE else _MIXED
        cores.delegates[walk.tree.first_leaf + leaf] = delegate


@inlined
def _joined_lanes(cores: Cores, leaf: int, lanes: int, root: int) -> int:
    """The groups with one of these core lanes that are in the set of `root`."""
    joined = 0
    while lanes:
        place = leaf * LEAF + lowest_bit(lanes)
        group = cores.groups[place]
        joined |= group if find(cores.parents, place) == root else 0
        lanes &= ~group
    return joined


@inlined
def _common_delegate(parents: Pointer, first: int, second: int) -> int:
    if first == _NO_CORE or second == _NO_CORE:
        return max(first, second)
    return first if min(first, second) >= 0 and find(parents, first) == find(parents, second) else _MIXED


class Link(NamedTuple):
    """A stale delegate or root only costs a visit, so threads need not wait for each other."""

    cores: Cores

    def begin(self, _walk: Walk, _own: Scratch, leaf: int) -> int:
        return _core_lanes(self.cores, leaf)

    def admit(self, walk: Walk, _own: Scratch, leaf: int, node: int, keys: Vector, lanes: int) -> int:
        cores = self.cores
        lanes &= lane_bits(keys <= cores.radius)
        if not lanes:
            return 0
        delegate = np.int64(cores.delegates[node])
        if delegate == _MIXED and node < walk.tree.first_leaf:
            left, right = np.int64(cores.delegates[2 * node]), np.int64(cores.delegates[2 * node + 1])
            delegate = _common_delegate(cores.parents, left, right)
            if delegate != _MIXED:
                cores.delegates[node] = delegate
        if delegate < 0:
            return lanes if delegate == _MIXED else 0
        return lanes & ~_joined_lanes(cores, leaf, lanes, find(cores.parents, delegate))

    def visit(self, walk: Walk, _own: Scratch, leaf: int, lane: int, other: int, keys: Vector) -> int:
        cores = self.cores
        near = lane_bits(keys <= cores.radius) & _core_lanes(cores, other)
        is_settled = near != 0 and cores.delegates[walk.tree.first_leaf + other] >= 0
        while near:
            place = other * LEAF + lowest_bit(near)
            unite(cores.parents, leaf * LEAF + lane, place)
            near &= ~cores.groups[place]
        return cores.groups[leaf * LEAF + lane] if is_settled else 0

    def finish(self, walk: Walk, own: Scratch, leaf: int) -> None:
        root = find(self.cores.parents, leaf * LEAF + lowest_bit(own.live[0]))
        if _joined_lanes(self.cores, leaf, own.live[0], root) == own.live[0]:
            self.cores.delegates[walk.tree.first_leaf + leaf] = root


class LowestLabel(NamedTuple):
    """A query's `bound_rows` is the lowest label that it has met."""

    radius: float
    labels: Any  # int32, by place
    node_labels: Any  # the lowest under each
    keeps_own: bool  # whether the queries are the rows, and those with a label keep it
    out: Any  # by the query's row

    @classmethod
    def of(
        cls, tree: Tree, radius: float, labels: np.ndarray, n_queries: int, keeps_own: bool
    ) -> "LowestLabel":
        node_labels = tree.fold(np.minimum, labels, NO_LABEL)
        return cls(radius, labels, node_labels, keeps_own, np.empty(n_queries, np.int64))

    def begin(self, walk: Walk, own: Scratch, leaf: int) -> int:
        store(own.bound_rows, 0, broadcast(np.int32(NO_LABEL), LEAF))
        if not self.keeps_own:
            return -1
        for place in range(leaf * LEAF, min((leaf + 1) * LEAF, walk.tree.n_rows)):
            self.out[walk.tree.rows[place]] = self.labels[place]
        return lane_bits(load(self.labels, leaf * LEAF, LEAF) == NO_LABEL)

    def admit(self, _walk: Walk, own: Scratch, _leaf: int, node: int, keys: Vector, lanes: int) -> int:
        is_lower = self.node_labels[node] < load(own.bound_rows, 0, LEAF)
        return lanes & lane_bits((keys <= self.radius) & is_lower)

    def visit(self, _walk: Walk, own: Scratch, _leaf: int, lane: int, other: int, keys: Vector) -> int:
        labels = select(keys <= self.radius, load(self.labels, other * LEAF, LEAF), NO_LABEL)
        own.bound_rows[lane] = min(own.bound_rows[lane], lane_min(labels))
        return 0

    def finish(self, walk: Walk, own: Scratch, leaf: int) -> None:
        lanes = own.live[0]
        while lanes:
            lane = lowest_bit(lanes)
            label = own.bound_rows[lane]
            self.out[walk.queries.rows[leaf * LEAF + lane]] = -1 if label == NO_LABEL else label
            lanes &= lanes - 1


def radius_components(walk: Walk, radius: float, weights: Array | None, needed: int) -> DenseComponents:
    tree, count = walk.tree, Count.of(walk.tree, radius, weights, needed)
    cores = count.cores
    Walker(walk._replace(start=OUTWARD), count).run()
    Walker(walk._replace(start=LEFTWARD), Link(cores)).run()
    labels = number_components(cores.parents, cores.is_core, tree.rows)
    borders = LowestLabel.of(tree, radius, labels, tree.n_rows, keeps_own=True)
    Walker(walk._replace(start=OUTWARD), borders).run()
    is_core = np.empty(tree.n_rows, np.bool_)
    is_core[tree.rows[: tree.n_rows]] = cores.is_core[: tree.n_rows]
    return DenseComponents(borders.out, is_core)
