"""Searches in a table. A tree answers them, unless a trial shows that sweeping all pairs is cheaper."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from gpuclust.backends.cpu.filter import Frame
from gpuclust.backends.cpu.reference import center_distances
from gpuclust.backends.cpu.search import sweep_density, sweep_nearest, walk_density
from gpuclust.backends.cpu.search.keys import SquaredKey, key_policy
from gpuclust.backends.cpu.search.sweep import (
    Sweep,
    frame_for,
    side_of,
    sweep_of,
    work_per_key,
    work_per_pair,
)
from gpuclust.backends.cpu.search.sweep_forest import SweptForest
from gpuclust.backends.cpu.search.tree import Tree, work_per_row
from gpuclust.backends.cpu.search.walk import FROM_ROOT, OUTWARD, Walk, Walker, is_walk_cheaper
from gpuclust.backends.cpu.search.walk_forest import WalkedForest
from gpuclust.backends.cpu.search.walk_nearest import Nearest
from gpuclust.backends.list_limits import can_list_all, query_batches
from gpuclust.backends.protocol import Metric, Rows
from gpuclust.backends.search_protocol import DenseComponents, Forest, Neighbors, is_small_power

_WIDEST_ALWAYS_WALKED = 4
_SPARE_NEIGHBORS = 12  # beyond those that set a row's floor, for a forest to prove edges by
_SPARE_ENTRIES, _TIED_ENTRIES = 12, 400  # of a sweep's lists, beyond k
_RETRIED_AT_ONCE = 2**13
_PROBED_NEIGHBORS = 32
_FOREST_PASSES, _FOREST_PROBE = 2, 6  # a forest's walks cost so many searches for so many neighbours
_TREES_WORTH = 4  # a sweep that takes less than building so many is not worth a trial
_SAMPLED_PAIRS = 256
_SPREADS = np.array([[0.7548776662466927], [0.5698402909980532]])  # their multiples cover a square evenly
_BLUR = 20  # times the filter's error; below it the filter cannot rank a pair
_NEARLY_OPPOSITE = 3.9  # a squared chord past which its arcsine loses digits


class _Question:
    """The rows and the queries, prepared for either route when that is first needed."""

    def __init__(self, search: "TableSearch", queries: Rows | None) -> None:
        self._search, self._x, self._queries = search, search.x, queries
        self.n_queries = (queries or search.x).count

    @cached_property
    def walk(self) -> Walk:
        tree = self._search.tree
        if self._queries is None:
            return Walk(tree, tree, self._search.key, OUTWARD)
        return Walk(tree, Tree.of(self._queries.values), self._search.key, FROM_ROOT)

    @cached_property
    def frame(self) -> Frame:
        return frame_for(self._x, self._queries)

    def sweep(self) -> Sweep:
        queries = None if self._queries is None else side_of(self.frame, self._queries.values)
        return sweep_of(side_of(self.frame, self._x.values), queries)

    def should_sweep(self, probe: Callable[[], Any], k: int = 0, passes: float = 1) -> bool:
        """`probe` makes a visitor that lists `k` rows, and the walks would take `passes` times its work."""
        n_rows, width = self._x.values.shape
        if width <= _WIDEST_ALWAYS_WALKED or not isinstance(self._search.key, SquaredKey):
            return False
        n_pairs = self.n_queries * n_rows / (2 if self._queries is None else 1)
        pair_work = work_per_pair(width) + self._blurred_share() * work_per_key(width)
        work = n_pairs * pair_work + self.n_queries * k * (3000 + 30 * width + 8 * k)
        if work < _TREES_WORTH * (n_rows + self.n_queries) * work_per_row(width):
            return True
        return not is_walk_cheaper(self.walk, probe(), Nearest.list_size_for(k), work / passes)

    def nearest_by_walk(self, k: int, keeps_all: bool = True) -> Nearest:
        visitor = Nearest.of(self.n_queries, k, keeps_all)
        Walker(self.walk, visitor, Nearest.list_size_for(k)).run()
        return visitor

    def nearest_by_sweep(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Queries with many ties try again with longer lists, and then walk."""
        sweep, queries = self.sweep(), self._queries or self._x
        keys, rows, is_doubtful = sweep_nearest.k_nearest(sweep, k, _SPARE_ENTRIES + k // 8)
        doubtful = np.flatnonzero(is_doubtful)
        for start in range(0, len(doubtful), _RETRIED_AT_ONCE):
            some = doubtful[start : start + _RETRIED_AT_ONCE]
            again = sweep_of(sweep.table, sweep.queries.take(some))
            keys[some], rows[some], is_doubtful[some] = sweep_nearest.k_nearest(again, k, _TIED_ENTRIES)
        if len(doubtful := np.flatnonzero(is_doubtful)):
            exact = _Question(self._search, queries.take(doubtful)).nearest_by_walk(k)
            keys[doubtful], rows[doubtful] = exact.keys, exact.rows
        return keys, rows

    def should_sweep_for_nearest(self, k: int, passes: float = 1) -> bool:
        return self.should_sweep(lambda: Nearest.of(self.n_queries, k, keeps_all=False), k, passes)

    def _blurred_share(self) -> float:
        """Of the pairs, those that the filter could not rank: in tight groups far apart, or equal."""
        x, queries, frame = self._x, self._queries or self._x, self.frame
        steps = np.arange(1, _SAMPLED_PAIRS + 1)
        firsts, seconds = (steps * _SPREADS % 1 * [[queries.count], [x.count]]).astype(np.int64)
        sample, origin = queries.take(firsts), frame.offsets[None] / -np.float64(frame.scale)
        keys = center_distances(sample, x.to_host(seconds), np.arange(_SAMPLED_PAIRS, dtype=np.int32))
        errors = (
            center_distances(sample, origin, None) * frame.error + float(frame.tiny) / float(frame.scale) ** 2
        )
        return float(np.mean((keys <= _BLUR * errors) & ((firsts != seconds) | (queries is not x))))


class TableSearch:
    def __init__(self, x: Rows, metric: Metric) -> None:
        self.x, self.key, self._metric = x, key_policy(metric), metric
        self._lists: tuple[np.ndarray, np.ndarray] | None = None
        self._has_chosen_forest = False

    @cached_property
    def tree(self) -> Tree:
        return Tree.of(self.x.values)

    def k_nearest(self, queries: Rows | None, k: int, dtype: np.dtype) -> Neighbors:
        question = _Question(self, queries)
        if question.should_sweep_for_nearest(k):
            keys, rows = question.nearest_by_sweep(k)
        else:
            found = question.nearest_by_walk(k)
            keys, rows = found.keys, found.rows
        return Neighbors(self._distances(keys, rows, queries or self.x).astype(dtype, copy=False), rows)

    def kth_keys(self, k: int) -> np.ndarray:
        question = _Question(self, None)
        self._choose_forest(question, k)
        if self._lists is None:
            return question.nearest_by_walk(k, keeps_all=False).keys.ravel()
        if can_list_all(self.x, k):
            return self._lists[0][:, k - 1].copy()
        keys = np.empty(self.x.count)
        for run, queries in query_batches(self.x, k):
            keys[run] = _Question(self, queries).nearest_by_sweep(k)[0][:, k - 1]
        return keys

    def radius_components(self, radius: float, weights: np.ndarray | None, needed: int) -> DenseComponents:
        question = _Question(self, None)
        if question.should_sweep(
            lambda: walk_density.Count.of(self.tree, radius, None, _PROBED_NEIGHBORS), passes=2
        ):
            return sweep_density.radius_components(question.sweep(), radius, weights, needed)
        return walk_density.radius_components(question.walk, radius, weights, needed)

    def lowest_label_within(self, queries: Rows, radius: float, labels: np.ndarray) -> np.ndarray:
        @cache
        def visitor() -> walk_density.LowestLabel:
            placed = self.tree.by_place(labels.astype(np.int32))
            return walk_density.LowestLabel.of(self.tree, radius, placed, queries.count, keeps_own=False)

        question = _Question(self, queries)
        if question.should_sweep(visitor):
            return sweep_density.lowest_label_within(question.sweep(), radius, labels)
        Walker(question.walk, visitor()).run()
        return visitor().out

    def forest(self, floors: np.ndarray | None) -> Forest:
        question = _Question(self, None)
        if not self._has_chosen_forest:
            self._choose_forest(question, 1)
        if self._lists is None:
            return WalkedForest(question.walk, floors)
        return SweptForest(partial(side_of, question.frame, self.x.values), *self._lists, floors)

    def _choose_forest(self, question: _Question, k: int) -> None:
        """A forest that is to be swept needs lists of neighbours, which as a rule give the k-th keys too."""
        self._has_chosen_forest, self._lists = True, None
        if question.should_sweep_for_nearest(max(k, _FOREST_PROBE), _FOREST_PASSES):
            listed = (k if can_list_all(self.x, k) else 1) + _SPARE_NEIGHBORS
            self._lists = question.nearest_by_sweep(min(self.x.count, listed))

    def _distances(self, keys: np.ndarray, rows: np.ndarray, queries: Rows) -> np.ndarray:
        """Uses up the keys."""
        name, p = self._metric
        if name == "euclidean":
            return np.sqrt(keys, out=keys)
        if name == "cosine":
            return np.multiply(keys, 0.5, out=keys)
        if name == "minkowski" and is_small_power(p):
            return np.power(keys, 1 / p, out=keys)
        if name == "haversine":
            far = np.nonzero(keys > _NEARLY_OPPOSITE)
            together = 4 - keys
            together[far] = ((queries.values[far[0]] + self.x.values[rows[far]]) ** 2).sum(axis=1)
            return 2 * np.arctan2(np.sqrt(keys, out=keys), np.sqrt(together, out=together), out=keys)
        return keys
