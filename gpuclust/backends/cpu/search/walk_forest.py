"""Boruvka rounds by a walk: each row looks for its lightest edge to another tree.

A row keeps that edge while its partner stays foreign, and after that the key as a lower bound. It walks again
only if that bound does not rule it out against the lightest edge known to leave its tree. For one row, the
order of edges with equal keys is that of the partners' rows.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import pointers
from gpuclust.backends.cpu.search.forest import GrowingForest, Offers, offer
from gpuclust.backends.cpu.search.tree import LEAF, NO_ROW, Tree
from gpuclust.backends.cpu.search.walk import (
    Scratch,
    Walk,
    Walker,
    lanes_within_bounds,
    rows_within_bound,
)
from gpuclust.backends.cpu.simd import (
    Vector,
    broadcast,
    lane_bits,
    lane_min,
    load,
    lowest_bit,
    maximum,
    select,
    store,
)

_MIXED = -1


class Foreign(NamedTuple):
    """By place, or by node. A query's `numbers` is the place of its best partner so far."""

    trees: Any
    node_trees: Any  # the one that holds all its rows, or _MIXED
    floors: Any
    node_floors: Any
    keys: Any  # of the edge to the partner; without one, a lower bound
    partners: Any  # places, or -1
    tree_bounds: Any  # by tree. Threads may overwrite each other's, since any edge's key is a bound.

    def begin(self, _walk: Walk, own: Scratch, leaf: int) -> int:
        lanes = 0
        for lane in range(LEAF):
            place = leaf * LEAF + lane
            bound = own.bounds[lane] = self.tree_bounds[self.trees[place]]
            lanes |= int((self.partners[place] < 0) & (self.keys[place] <= bound)) << lane
        store(own.bound_rows, 0, broadcast(np.int32(NO_ROW), LEAF))
        return lanes

    def admit(self, walk: Walk, own: Scratch, leaf: int, node: int, keys: Vector, lanes: int) -> int:
        keys = maximum(keys, maximum(load(self.floors, leaf * LEAF, LEAF), self.node_floors[node]))
        at_home = lane_bits(load(self.trees, leaf * LEAF, LEAF) == self.node_trees[node])
        return lanes & ~at_home & lanes_within_bounds(walk, own, node, keys)

    def visit(self, walk: Walk, own: Scratch, leaf: int, lane: int, other: int, keys: Vector) -> int:
        place = leaf * LEAF + lane
        keys = maximum(keys, maximum(load(self.floors, other * LEAF, LEAF), self.floors[place]))
        trees = load(self.trees, other * LEAF, LEAF)
        is_foreign = (trees < self.trees[place]) | (self.trees[place] < trees)
        is_better = is_foreign & rows_within_bound(walk, own, lane, other, keys)
        if lane_bits(is_better):
            key = own.bounds[lane] = lane_min(select(is_better, keys, np.inf))
            rows = select(is_better & (keys == key), load(walk.tree.rows, other * LEAF, LEAF), NO_ROW)
            row = own.bound_rows[lane] = lane_min(rows)
            own.numbers[lane] = other * LEAF + lowest_bit(lane_bits(rows == row))
        return 0

    def finish(self, _walk: Walk, own: Scratch, leaf: int) -> None:
        lanes = own.live[0]
        while lanes:
            lane = lowest_bit(lanes)
            place, key = leaf * LEAF + lane, own.bounds[lane]
            if own.bound_rows[lane] == NO_ROW:
                self.keys[place] = np.int64(np.float64(key).view(np.int64) + 1).view(np.float64)
            else:
                self.keys[place], self.partners[place] = key, own.numbers[lane]
                self.tree_bounds[self.trees[place]] = min(self.tree_bounds[self.trees[place]], key)
            lanes &= lanes - 1


@kernel
def _prepare_round(tree: Tree, state: Foreign) -> None:
    """Drop the edges that now lie inside a tree, bound the trees by the others, and mark the nodes."""
    tree, state = pointers(tree), pointers(state)
    for place in range(tree.n_rows):
        partner, own_tree = state.partners[place], state.trees[place]
        is_kept = state.trees[place if partner < 0 else partner] != own_tree
        state.partners[place] = partner if is_kept else -1
        state.tree_bounds[own_tree] = min(
            state.tree_bounds[own_tree], state.keys[place] if is_kept else np.inf
        )
    for leaf in range(tree.n_leaves):
        first = state.trees[leaf * LEAF]
        is_one = lane_bits(load(state.trees, leaf * LEAF, LEAF) == first) == 2**LEAF - 1
        state.node_trees[tree.first_leaf + leaf] = first if is_one else _MIXED
    for node in range(tree.first_leaf - 1, 0, -1):
        left, right = state.node_trees[2 * node], state.node_trees[2 * node + 1]
        state.node_trees[node] = left if left == right or tree.lowest_rows[2 * node + 1] == NO_ROW else _MIXED


@kernel
def _offer_edges(tree: Tree, state: Foreign, offers: Offers) -> None:
    tree, state, offers = pointers(tree), pointers(state), pointers(offers)
    for place in range(tree.n_rows):
        own_tree, partner, key = state.trees[place], state.partners[place], state.keys[place]
        if (partner >= 0) & (key <= state.tree_bounds[own_tree]):
            offer(offers, own_tree, key, tree.rows[place], tree.rows[partner], own_tree, state.trees[partner])


class WalkedForest(GrowingForest):
    def __init__(self, walk: Walk, floors: np.ndarray | None) -> None:
        self._tree = tree = walk.tree
        super().__init__(tree.n_rows, len(tree.rows))
        placed = np.zeros(len(tree.rows)) if floors is None else tree.by_place(floors)
        self._state = Foreign(
            self.trees,
            np.full(2 * tree.first_leaf, _MIXED, np.int32),
            placed,
            tree.fold(np.minimum, placed, np.inf),
            placed.copy(),
            np.full(len(placed), -1, np.int32),
            np.empty(tree.n_rows),
        )
        self._walker = Walker(walk, self._state)

    def join_nearest(self) -> int:
        self._state.tree_bounds[: self.n_trees] = np.inf
        _prepare_round(self._tree, self._state)
        self._walker.run()
        offers = Offers.none(self.n_trees)
        _offer_edges(self._tree, self._state, offers)
        return self.join(offers, np.arange(self.n_trees, dtype=np.int64))
