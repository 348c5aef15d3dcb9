"""The k nearest rows by a walk. Each query keeps a list in order, or for large k a heap, the worst on top."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, inner
from gpuclust.backends.cpu.pointers import Pointer, at
from gpuclust.backends.cpu.search.tree import LEAF, NO_ROW
from gpuclust.backends.cpu.search.walk import (
    Scratch,
    Walk,
    lanes_within_bounds,
    real_lanes,
    rows_within_bound,
)
from gpuclust.backends.cpu.simd import (
    Vector,
    broadcast,
    lane_bits,
    lane_of,
    load,
    lowest_bit,
    maximum,
    minimum,
    select,
    shift_in,
    store,
)
from gpuclust.backends.cpu.tile import round_up

_LONGEST_LIST = 6 * LEAF


@inlined
def _precedes(key: float, row: int, other_key: float, other_row: int) -> bool:
    return (key < other_key) | ((key == other_key) & (row < other_row))


@inlined
def _insert(keys: Pointer, rows: Pointer, size: int, new_keys: Pointer, new_rows: Pointer, new: int) -> None:
    """Merge the entries at the bits of `new` into a list. What leaves one vector of it enters the next."""
    for start in range(0, size, LEAF):
        held_keys, held_rows, left = load(keys, start, LEAF), load(rows, start, LEAF), new
        while left:
            i = lowest_bit(left)
            key, row, left = new_keys[i], new_rows[i], left & (left - 1)
            moves = (key < held_keys) | ((key == held_keys) & (row < held_rows))
            is_taken = lane_bits(moves) != 0
            new_keys[i] = lane_of(held_keys, LEAF - 1) if is_taken else key
            new_rows[i] = lane_of(held_rows, LEAF - 1) if is_taken else row
            follows = shift_in(moves, False)
            held_keys = select(follows, shift_in(held_keys, key), select(moves, key, held_keys))
            held_rows = select(follows, shift_in(held_rows, row), select(moves, row, held_rows))
        store(keys, start, held_keys)
        store(rows, start, held_rows)


@inlined
def _insert_keys(keys: Pointer, size: int, new_keys: Pointer, new: int) -> None:
    for start in range(0, size, LEAF):
        held, left = load(keys, start, LEAF), new
        while left:
            i = lowest_bit(left)
            key, left = new_keys[i], left & (left - 1)
            new_keys[i] = max(key, lane_of(held, LEAF - 1))
            held = minimum(held, maximum(shift_in(held, key), key))
        store(keys, start, held)


@inner
def _replace_top(keys: Pointer, rows: Pointer, size: int, key: float, row: int) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        last = min(child + 1, size - 1)
        child += _precedes(keys[child], rows[child], keys[last], rows[last])
        if not _precedes(key, row, keys[child], rows[child]):
            break
        keys[hole], rows[hole], hole = keys[child], rows[child], child
    keys[hole], rows[hole] = key, row


class Nearest(NamedTuple):
    k: int
    size: int  # of a list
    keeps_all: bool  # else only the k-th key
    keys: Any  # by the query's row
    rows: Any

    @classmethod
    def of(cls, n_queries: int, k: int, keeps_all: bool) -> "Nearest":
        kept = (n_queries, k if keeps_all else 1)
        rows = np.empty(kept if keeps_all else (0, 0), np.int64)
        return cls(k, round_up(k, LEAF), keeps_all, np.empty(kept), rows)

    @staticmethod
    def list_size_for(k: int) -> int:
        """With room after the lists for one leaf's entries."""
        return round_up(k, LEAF) + 1

    def begin(self, _walk: Walk, own: Scratch, _leaf: int) -> int:
        # Without rows, a tie with the k-th key changes nothing.
        no_keys, no_rows = (
            broadcast(np.inf, LEAF),
            broadcast(np.int32(NO_ROW if self.keeps_all else -1), LEAF),
        )
        store(own.bounds, 0, no_keys)
        store(own.bound_rows, 0, no_rows)
        for start in range(0, LEAF * self.size, LEAF):
            store(own.keys, start, no_keys)
            store(own.rows, start, no_rows)
        return -1

    def admit(self, walk: Walk, own: Scratch, _leaf: int, node: int, keys: Vector, lanes: int) -> int:
        return lanes & lanes_within_bounds(walk, own, node, keys)

    def visit(self, walk: Walk, own: Scratch, _leaf: int, lane: int, other: int, keys: Vector) -> int:
        new = lane_bits(rows_within_bound(walk, own, lane, other, keys)) & real_lanes(walk.tree, other)
        if not new:
            return 0
        held_keys, held_rows = at(own.keys, lane * self.size), at(own.rows, lane * self.size)
        new_keys, new_rows, worst = at(own.keys, LEAF * self.size), at(own.rows, LEAF * self.size), 0
        store(new_keys, 0, keys)
        store(new_rows, 0, load(walk.tree.rows, other * LEAF, LEAF) | (0 if self.keeps_all else -1))
        if self.size <= _LONGEST_LIST:
            if self.keeps_all:
                _insert(held_keys, held_rows, self.size, new_keys, new_rows, new)
            else:
                _insert_keys(held_keys, self.size, new_keys, new)
            worst, new = self.k - 1, 0
        while new:
            i = lowest_bit(new)
            if _precedes(new_keys[i], new_rows[i], held_keys[0], held_rows[0]):
                _replace_top(held_keys, held_rows, self.k, new_keys[i], new_rows[i])
            new &= new - 1
        own.bounds[lane], own.bound_rows[lane] = held_keys[worst], held_rows[worst]
        return 0

    def finish(self, walk: Walk, own: Scratch, leaf: int) -> None:
        for lane in range(min(LEAF, walk.queries.n_rows - leaf * LEAF)):
            query = np.int64(walk.queries.rows[leaf * LEAF + lane])
            if not self.keeps_all:
                self.keys[query] = own.bounds[lane]
                continue
            keys, rows = at(own.keys, lane * self.size), at(own.rows, lane * self.size)
            for last in range(self.k - 1 if self.size > _LONGEST_LIST else 0, 0, -1):
                key, row, keys[last], rows[last] = keys[last], rows[last], keys[0], rows[0]
                _replace_top(keys, rows, last, key, row)
            for i in range(self.k):
                self.keys[query * self.k + i], self.rows[query * self.k + i] = keys[i], rows[i]
