"""Searches in a precomputed matrix, which is only ever read along its rows."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, frozen, pointers
from gpuclust.backends.cpu.search.components import NO_LABEL, number_components, unite, with_noise
from gpuclust.backends.cpu.search.forest import GrowingForest, Offers, offer
from gpuclust.backends.cpu.simd import BLOCK_COLUMNS, convert, lane_bits, load_part, lowest_bit, maximum
from gpuclust.backends.protocol import Rows
from gpuclust.backends.search_protocol import DenseComponents, Forest, Neighbors

_BLOCK_ENTRIES = 2**19


def _blocks(matrix: np.ndarray) -> list[slice]:
    step = max(1, _BLOCK_ENTRIES // matrix.shape[1])
    return [slice(top, min(top + step, len(matrix))) for top in range(0, len(matrix), step)]


def _kth(block: np.ndarray, k: int) -> np.ndarray:
    return np.partition(block, k - 1, axis=1)[:, k - 1]


@kernel
def _link(is_near: np.ndarray, top: int, is_core: np.ndarray, parents: np.ndarray) -> None:
    for i in range(is_near.shape[0]):
        for other in range(is_near.shape[1] if is_core[top + i] else 0):
            if is_near[i, other] & is_core[other] & (parents[other] != parents[top + i]):
                unite(pointers(parents), top + i, other)


class _Round(NamedTuple):
    matrix: Any
    n_rows: int
    floors: Any
    trees: Any
    limits: Any  # by row: at least the best key offered to its tree


@kernel
def _offer_rows(state: _Round, offers: Offers, top: int, bottom: int) -> None:
    state, offers = pointers(state), pointers(offers)
    for row in range(top, bottom):
        keys, tree, floor = at(state.matrix, row * state.n_rows), state.trees[row], state.floors[row]
        for start in range(row + 1, state.n_rows, BLOCK_COLUMNS):
            left = state.n_rows - start
            limits = maximum(load_part(state.limits, start, left), offers.keys[tree])
            lanes = lane_bits(convert(load_part(keys, start, left), np.float64) <= limits)
            lanes &= ~lane_bits(load_part(state.trees, start, left) == tree) & ((1 << min(left, 32)) - 1)
            while lanes:
                other, lanes = start + lowest_bit(lanes), lanes & (lanes - 1)
                other_tree, key = state.trees[other], max(np.float64(keys[other]), floor, state.floors[other])
                offer(offers, tree, key, row, other, tree, other_tree)
                offer(offers, other_tree, key, row, other, tree, other_tree)
                state.limits[other] = offers.keys[other_tree]


class _MatrixForest(GrowingForest):
    def __init__(self, matrix: np.ndarray, floors: np.ndarray | None) -> None:
        n_rows = len(matrix)
        super().__init__(n_rows, n_rows)
        self._round = _Round(
            frozen(matrix),
            n_rows,
            np.zeros(n_rows) if floors is None else floors.copy(),
            self.trees,
            np.empty(n_rows),
        )

    def join_nearest(self) -> int:
        offers = Offers.none(self.n_trees)
        self._round.limits.fill(np.inf)
        for rows in _blocks(self._round.matrix):
            _offer_rows(self._round, offers, rows.start, rows.stop)
        return self.join(offers, np.arange(self.n_trees, dtype=np.int64))


class MatrixSearch:
    def __init__(self, x: Rows) -> None:
        self._matrix = x.values

    def k_nearest(self, queries: Rows | None, k: int, dtype: np.dtype) -> Neighbors:
        matrix = self._matrix if queries is None else queries.values
        found = Neighbors(np.empty((len(matrix), k), dtype), np.empty((len(matrix), k), np.int64))
        for some in _blocks(matrix):
            block = matrix[some]
            asking, rows = np.nonzero(block <= _kth(block, k)[:, None])
            keys = block[asking, rows]
            best = np.lexsort((keys, asking))[
                asking.searchsorted(np.arange(len(block)))[:, None] + np.arange(k)
            ]
            found.distances[some], found.rows[some] = keys[best], rows[best]
        return found

    def kth_keys(self, k: int) -> np.ndarray:
        return np.concatenate(
            [_kth(self._matrix[some], k).astype(np.float64) for some in _blocks(self._matrix)]
        )

    def radius_components(self, radius: float, weights: np.ndarray | None, needed: int) -> DenseComponents:
        matrix, rows = self._matrix, np.arange(len(self._matrix), dtype=np.int32)
        is_core, parents = np.empty(len(rows), np.bool_), rows.astype(np.int64)
        for some in _blocks(matrix):
            is_near = matrix[some] <= np.float64(radius)
            np.fill_diagonal(is_near[:, some], True)
            totals = np.count_nonzero(is_near, axis=1) if weights is None else is_near @ weights
            is_core[some] = totals >= needed
        for some in _blocks(matrix):
            _link(matrix[some] <= np.float64(radius), some.start, is_core, parents)
        labels = number_components(parents, is_core, rows)
        lowest = np.full(len(rows), NO_LABEL, np.int32)
        for some in _blocks(matrix):
            np.minimum(lowest, _lowest_labels(matrix[some].T, radius, labels[some]), out=lowest)
        return DenseComponents(with_noise(np.where(is_core, labels, lowest)), is_core)

    def lowest_label_within(self, queries: Rows, radius: float, labels: np.ndarray) -> np.ndarray:
        blocks = (queries.values[some] for some in _blocks(queries.values))
        return with_noise(np.concatenate([_lowest_labels(block, radius, labels) for block in blocks]))

    def forest(self, floors: np.ndarray | None) -> Forest:
        return _MatrixForest(self._matrix, floors)


def _lowest_labels(block: np.ndarray, radius: float, labels: np.ndarray) -> np.ndarray:
    return np.broadcast_to(labels, block.shape).min(
        axis=1, where=block <= np.float64(radius), initial=NO_LABEL
    )
