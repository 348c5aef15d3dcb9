"""What every route's Boruvka rounds share: the trees so far, the edges offered to them, and joining."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, kernel
from gpuclust.backends.cpu.pointers import at, pointers
from gpuclust.backends.cpu.search.components import unite
from gpuclust.backends.cpu.search.tree import NO_ROW
from gpuclust.backends.search_protocol import Edges

NO_ENDS = 2**63 - 1
_ROW_BITS = 32


class Offers(NamedTuple):
    """The best edge so far in each slot."""

    keys: Any
    ends: Any  # the low row above the high one, which orders equal keys
    trees: Any  # (slots, 2), int32: those that it joins

    @classmethod
    def none(cls, n_slots: int) -> "Offers":
        return cls(np.full(n_slots, np.inf), np.full(n_slots, NO_ENDS), np.empty((n_slots, 2), np.int32))


@inlined
def offer(
    offers: Offers, slot: int, key: float, row: int, other_row: int, tree: int, other_tree: int
) -> None:
    if key <= offers.keys[slot]:
        ends = np.int64(min(row, other_row)) << _ROW_BITS | max(row, other_row)
        if key < offers.keys[slot] or ends < offers.ends[slot]:
            offers.keys[slot], offers.ends[slot] = key, ends
            offers.trees[2 * slot], offers.trees[2 * slot + 1] = tree, other_tree


class _Growth(NamedTuple):
    trees: Any
    n_items: int
    n_trees: int
    parents: Any
    keys: Any  # of the edges still to be added, like the next
    ends: Any


@kernel
def _join(growth: _Growth, offers: Offers, slots: np.ndarray) -> int:
    n_slots, n_added, n_left = slots.size, 0, 0
    growth, offers, slots = pointers(growth), pointers(offers), pointers(slots)
    parents = growth.parents
    for i in range(n_slots):
        trees = at(offers.trees, 2 * slots[i])
        if unite(parents, np.int64(trees[0]), np.int64(trees[1])):
            growth.keys[n_added], growth.ends[n_added] = offers.keys[slots[i]], offers.ends[slots[i]]
            n_added += 1
    for tree in range(growth.n_trees):
        is_root = parents[tree] == tree
        parents[tree] = n_left if is_root else parents[parents[tree]]
        n_left += is_root
    for item in range(growth.n_items):
        growth.trees[item] = parents[growth.trees[item]]
    return n_left


class GrowingForest:
    """`trees` numbers the tree of each item from zero. An item is a row or a place, perhaps a spare."""

    def __init__(self, n_rows: int, n_items: int) -> None:
        self.n_trees = self._n_rows = n_rows
        self.trees = np.minimum(np.arange(n_items, dtype=np.int32), n_rows - 1)
        self._keys, self._ends = np.empty(n_rows - 1), np.empty(n_rows - 1, np.int64)

    def join(self, offers: Offers, slots: np.ndarray) -> int:
        """Add the edges in these slots, in turn, unless they would close a cycle."""
        done, parents = self._n_rows - self.n_trees, np.arange(self.n_trees, dtype=np.int64)
        growth = _Growth(
            self.trees, len(self.trees), self.n_trees, parents, self._keys[done:], self._ends[done:]
        )
        self.n_trees = _join(growth, offers, slots)
        return self.n_trees

    def edges(self) -> Edges:
        return Edges(
            self._keys, (self._ends >> _ROW_BITS).astype(np.int32), (self._ends & NO_ROW).astype(np.int32)
        )
