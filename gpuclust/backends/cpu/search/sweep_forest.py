"""Boruvka rounds with as few sweeps as possible.

Each row's list of nearest neighbours proves that any other edge of its is no lighter than a *barrier*. A tree
whose best listed edge is below all its rows' barriers takes that edge without a sweep. When that stalls, a
sweep finds every tree's best edge; or, if few trees are left, the best between each two, which finishes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.filter import ROUNDING
from gpuclust.backends.cpu.jit import inlined, kernel
from gpuclust.backends.cpu.pointers import pointers
from gpuclust.backends.cpu.search.forest import NO_ENDS, GrowingForest, Offers, offer
from gpuclust.backends.cpu.search.sweep import Scratch, Side, Sweep, Sweeper, exact_key, high_key, sweep_of
from gpuclust.backends.cpu.simd import LANES, Vector, load, select

_PAIRS_PER_ROW = 12  # of trees, that all workers together may keep an edge for
_STALLED = 0.97  # of the trees, still left after a round without a sweep


class _Lists(NamedTuple):
    keys: Any
    rows: Any
    n_rows: int
    k: int
    floors: Any
    trees: Any
    barriers: Any  # by tree


@kernel
def _offer_listed(lists: _Lists, offers: Offers) -> None:
    lists, offers, k = pointers(lists), pointers(offers), lists.k
    for row in range(lists.n_rows):
        tree, floor = lists.trees[row], lists.floors[row]
        lists.barriers[tree] = min(lists.barriers[tree], max(floor, lists.keys[row * k + k - 1]))
        for i in range(row * k, (row + 1) * k):
            key, other = max(floor, lists.keys[i]), lists.rows[i]
            if key > offers.keys[tree]:
                break
            if lists.trees[other] != tree:
                offer(offers, tree, max(key, lists.floors[other]), row, other, tree, lists.trees[other])


@inlined
def _slots(state: "_Foreign", own: Scratch, item: int, other: int) -> tuple[int, int]:
    """Where the edge between two items may be the best, in this worker's part of the offers."""
    start, first, second = (
        own.worker[0] * state.n_slots,
        np.int64(state.trees[item]),
        np.int64(state.trees[other]),
    )
    if state.is_by_pair:
        slot = start + max(first, second) * (max(first, second) - 1) // 2 + min(first, second)
        return slot, slot
    return start + first, start + second


@inlined
def _set_limit(state: "_Foreign", own: Scratch, item: int, other: int) -> None:
    bound = -np.inf
    if state.trees[item] != state.trees[other]:
        first, second = _slots(state, own, item, other)
        bound = max(state.offers.keys[first], state.offers.keys[second])
    own.limits[other % LANES] = (
        bound * state.scale_up + 2.0**-126 if bound >= state.floors[other] else -np.inf
    )


class _Foreign(NamedTuple):
    """By item, in the order of the trees, so that a lane's limit serves many rows."""

    trees: Any
    floors: Any
    scaled_floors: Any  # rounded down
    scale_up: float
    offers: Offers
    n_slots: int
    is_by_pair: bool

    def limits(self, own: Scratch, row: int, left: int, is_first: bool) -> Vector:
        if is_first or self.trees[row] != self.trees[row - 1]:
            for other in range(left, left + LANES):
                _set_limit(self, own, row, other)
        limits = load(own.limits, 0)
        return select(limits < self.scaled_floors[row], -np.inf, limits)

    def hear(self, sweep: Sweep, own: Scratch, item: int, other: int, low: float) -> None:
        first, second = _slots(self, own, item, other)
        key = max(self.floors[item], self.floors[other])
        if max(key, low / sweep.squared_scale) <= max(self.offers.keys[first], self.offers.keys[second]):
            if high_key(sweep, item, other, low) > key:
                key = max(key, exact_key(sweep, item, other))
            row, other_row = sweep.table.rows[item], sweep.table.rows[other]
            offer(self.offers, first, key, row, other_row, self.trees[item], self.trees[other])
            offer(self.offers, second, key, row, other_row, self.trees[item], self.trees[other])
        _set_limit(self, own, item, other)


class SweptForest(GrowingForest):
    def __init__(
        self,
        side_in: Callable[[np.ndarray], Side],
        keys: np.ndarray,
        rows: np.ndarray,
        floors: np.ndarray | None,
    ) -> None:
        """`keys` and `rows` list each row's nearest, and `side_in` gives the table in an order of rows."""
        super().__init__(len(keys), len(keys))
        self._side_in, self._lists = side_in, (keys, rows)
        self._floors = np.zeros(len(keys)) if floors is None else floors.copy()

    def join_nearest(self) -> int:
        offers, barriers = Offers.none(self.n_trees), np.full(self.n_trees, np.inf)
        keys, rows = self._lists
        lists = _Lists(keys, rows, len(keys), keys.shape[1], self._floors, self.trees, barriers)
        _offer_listed(lists, offers)
        certain = np.flatnonzero(offers.keys < barriers)
        if self.n_trees - len(certain) < _STALLED * self.n_trees:
            return self.join(offers, certain)
        return self._sweep(offers)

    def _sweep(self, listed: Offers) -> int:
        order, n_pairs = self.trees.argsort(kind="stable"), self.n_trees * (self.n_trees - 1) // 2
        sweep = sweep_of(self._side_in(order))
        sweeper = Sweeper(sweep)
        is_by_pair = n_pairs * max(2, sweeper.n_workers) <= _PAIRS_PER_ROW * len(order)
        n_slots = n_pairs if is_by_pair else self.n_trees
        offers = Offers.none(sweeper.n_workers * n_slots)
        if not is_by_pair:
            offers = Offers(*(np.concatenate([part] * sweeper.n_workers) for part in listed))
        padded = np.pad(order, (0, len(sweep.table.shares) - len(order)), mode="edge")
        trees, floors = self.trees[padded], self._floors[padded]
        with np.errstate(over="ignore"):
            scaled = np.nextafter((floors * sweep.squared_scale).astype(np.float32), np.float32(-np.inf))
        scale_up = sweep.squared_scale * (1 + 2 * ROUNDING)
        sweeper.run(
            _Foreign(trees, floors, scaled, scale_up, offers, n_slots, is_by_pair), trees[: len(order)]
        )
        keys, ends = (part.reshape(-1, n_slots) for part in (offers.keys, offers.ends))
        best = np.where(keys == keys.min(axis=0), ends, NO_ENDS).argmin(axis=0) * n_slots + np.arange(n_slots)
        return self.join(offers, best[np.lexsort((offers.ends[best], offers.keys[best]))])
