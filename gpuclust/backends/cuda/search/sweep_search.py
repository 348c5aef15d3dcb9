"""Searches that sweep all pairs; see kernels/sweep_search.cu."""

import functools

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.search.forest import Boruvka
from gpuclust.backends.cuda.search.items import for_items
from gpuclust.backends.cuda.search.keys import KeyRule, Kind, Lists
from gpuclust.backends.cuda.search.row_lists import Shuffle, Unshuffled, all_rows, select_rows
from gpuclust.backends.cuda.search.sweep import Sweep, Task, equal_limits
from gpuclust.backends.cuda.search.sweep_components import label_within, sweep_components
from gpuclust.backends.list_limits import can_list_all, query_batches
from gpuclust.backends.protocol import Array, Metric, Rows
from gpuclust.backends.search_protocol import DenseComponents, Neighbors

SWEEP_NEAREST = Kernel("sweep_search.cu", "sweep_nearest")
SORT_HEAPS = Kernel("row_lists.cu", "sort_heaps")
OFFER_LISTED_EDGES = Kernel("forest.cu", "offer_listed_edges")
FIND_LARGEST_COMPONENT = Kernel("forest.cu", "find_largest_component")
WEIGH_DOUBTS = Kernel("forest.cu", "weigh_doubts")

_LISTED_EDGES = 16
_NEIGHBORS_PAST_FLOOR = 6  # a list that ends at its row's floor proves little
# Rounds go on without a sweep while each leaves at most this share of the trees.
_GOOD_PROGRESS = 15 / 16


class SweepSearch:
    def __init__(self, x: Rows, metric: Metric | None) -> None:
        self._x, self._metric, self._rule = x, metric, KeyRule.of(metric)
        self._near: Lists | None = None

    @functools.cached_property
    def sweep(self) -> Sweep:
        """Of the rows against themselves."""
        return Sweep(self._x, self._x, self._rule)

    @functools.cached_property
    def _order(self) -> Shuffle | Unshuffled:
        return (Unshuffled if self._metric is None else Shuffle)(self._x.values)

    def k_nearest(self, queries: Rows | None, k: int, dtype: np.dtype) -> Neighbors:
        return self._nearest(queries, k).as_neighbors(queries or self._x, self._x, self._metric, dtype)

    def kth_keys(self, k: int) -> Array:
        # A line of a matrix may not be symmetric and says nothing of edges, so its list is not kept.
        if self._metric is None or not can_list_all(self._x, k):
            keys = cupy.empty(self._x.count, np.float64)
            for run, queries in query_batches(self._x, k):
                keys[run] = self._nearest(queries, k).keys[:, k - 1]
            return keys
        self._near = self._nearest(None, min(self._x.count, max(_LISTED_EDGES, k + _NEIGHBORS_PAST_FLOOR)))
        return self._near.keys[:, k - 1].copy()

    def radius_components(self, radius: float, weights: Array | None, needed: int) -> DenseComponents:
        distinct = self._order.distinct(weights)
        return sweep_components(self.sweep, self._x.count, distinct, radius, weights, needed)

    def lowest_label_within(self, queries: Rows, radius: float, labels: Array) -> Array:
        found = cupy.full(queries.count, -1, np.int64)
        sweep = Sweep(queries, self._x, self._rule)
        label_within(sweep, all_rows(queries.count), radius, labels, len(labels), found, Kind.ENTRY)
        return found

    def forest(self, floors: Array | None) -> "SweepForest":
        if self._near is None and self._metric is not None:
            self.kth_keys(1)
        return SweepForest(self, self._x.count, self._near, floors)

    def list_foreign(self, queries: Array, floors: Array | None, components: Array, lists: Lists) -> None:
        """Replace the lists of these rows by their lightest edges out of their components."""
        rows = self._order.thinned(1, floors, components)
        _fill_lists(self.sweep, queries, rows, lists, floors, components)

    def _nearest(self, queries: Rows | None, k: int) -> Lists:
        sweep = self.sweep if queries is None else Sweep(queries, self._x, self._rule)
        count = (queries or self._x).count
        lists = Lists.empty(count, k)
        _fill_lists(sweep, all_rows(count), self._order.thinned(k), lists)
        return lists


class SweepForest(Boruvka):
    """Lists of neighbours settle most rounds. Only when they stall are the rows in doubt swept again."""

    def __init__(self, search: SweepSearch, count: int, near: Lists | None, floors: Array | None) -> None:
        super().__init__(count, None)
        self._search, self._floors = search, floors
        self._near = (None, None, 0) if near is None else (*near, near.k)
        self._foreign = Lists.empty(count, _LISTED_EDGES)
        self._foreign.rows.fill(-1)
        self._doubts = cupy.empty(count, np.float64)
        self._has_stalled = near is None

    def join_nearest(self) -> int:
        before = self.n_trees
        while self.n_trees == before:
            if self._has_stalled:
                self._resolve_doubts()
            self.join_offers(self._offer_edges())
            self._has_stalled = self.n_trees > before * _GOOD_PROGRESS and not self._has_stalled
        return self.n_trees

    def _resolve_doubts(self) -> None:
        """Those of the largest component can wait: the others will join it."""
        count, largest = self.count, cupy.zeros(1, np.uint64)
        for_items(FIND_LARGEST_COMPONENT, count, self.components, count, cupy.zeros(count, np.int32), largest)
        self._offer_edges(largest)
        doubtful = select_rows(None, self._doubts)
        if len(doubtful):
            self._search.list_foreign(doubtful, self._floors, self.components, self._foreign)

    def _offer_edges(self, largest: Array | None = None) -> Array:
        """Returns which components must sit the round out."""
        count, sits_out = self.count, cupy.zeros(self.count, bool)
        self.clear_offers()
        lists = *self._near, *self._foreign, _LISTED_EDGES
        offers = self.keys, self.targets, self._doubts, self.least_keys
        for_items(OFFER_LISTED_EDGES, count, *lists, count, self._floors, self.components, *offers)
        for_items(
            WEIGH_DOUBTS, count, self.components, count, self.least_keys, largest, self._doubts, sits_out
        )
        return sits_out


def _fill_lists(
    sweep: Sweep,
    queries: Array,
    rows: Array,
    lists: Lists,
    floors: Array | None = None,
    groups: Array | None = None,
) -> None:
    limits, heaps = equal_limits(len(lists.keys), np.inf), (floors, groups, lists.k, *lists)
    task = Task(SWEEP_NEAREST, limits, lambda start: (start == 0, *heaps), groups, unfiltered_rows=lists.k)
    sweep.run(task, queries, rows, Kind.ENTRY if groups is None else Kind.UPPER_ENTRY)
    for_items(SORT_HEAPS, len(queries), queries, len(queries), lists.k, *lists)
