"""Searches that walk a tree; see kernels/tree_search.cu."""

from typing import Any

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.search.components import core_thresholds, find_components, label_cores
from gpuclust.backends.cuda.search.forest import Boruvka
from gpuclust.backends.cuda.search.items import for_items
from gpuclust.backends.cuda.search.keys import KeyRule, Kind, Lists
from gpuclust.backends.cuda.search.row_lists import all_rows
from gpuclust.backends.cuda.search.tree import LEAF_ROWS, WALK_THREADS, Tree, walk_batches
from gpuclust.backends.cuda.shapes import pieces
from gpuclust.backends.protocol import Array, Metric, Rows
from gpuclust.backends.search_protocol import DenseComponents, Neighbors

# The columns that a query keeps in registers. Zero serves any width and metric.
_HELD = (3, 12, 0)

TREE_NEAREST = Kernel("tree_search.cu", "tree_nearest", _HELD)
TREE_CORES = Kernel("tree_search.cu", "tree_cores", _HELD)
TREE_LINKS = Kernel("tree_search.cu", "tree_links", _HELD)
TREE_LABELS = Kernel("tree_search.cu", "tree_labels", _HELD)
TREE_FOREIGNERS = Kernel("tree_search.cu", "tree_foreigners", _HELD)
GATHER_WORDS = Kernel("components.cu", "gather_words")
COUNT_NEAR_LEAVES = Kernel("tree_build.cu", "count_near_leaves")
OFFER_KNOWN_EDGES = Kernel("forest.cu", "offer_known_edges")

_ENTRY_BYTES = 12
_LARGEST_SHARED_K = 32
_SPARE_HEAP_ENTRIES = 2**25
_ANY_STEPS = 2**32 - 1
_FIRST_LINKS, _MOST_LINKS = 48, 2**31 - 1
_TRIAL_QUERIES, _TRIAL_K, _TRIAL_STEPS, _TRIAL_LEAVES = 128, 10, 256, 4096
_STEPS_A_LEAF = 12  # its points, and its share of the boxes above it


class TreeSearch:
    def __init__(self, x: Rows, metric: Metric) -> None:
        self._x, self._metric = x, metric
        self.rule = KeyRule.of(metric)
        self.tree = Tree(x.values)
        self.work: Array | None = None  # set it to one uint64 to count the boxes and points measured
        self._row_ranges: Array | None = None
        fitting = [held for held in _HELD if held >= x.width and self.rule.kind == Kind.SQUARES]
        self._held = min(fitting, default=0)

    @property
    def ranked_rows(self) -> tuple[Array, Array]:
        """The row at each place and their ranges, by which ties are broken and pruned."""
        if self._row_ranges is None:
            self._row_ranges = self.tree.ranges(self.tree.rows)
        return self.tree.rows, self._row_ranges

    def k_nearest(self, queries: Rows | None, k: int, dtype: np.dtype) -> Neighbors:
        tree = self.tree
        points, names = (tree.points, tree.rows) if queries is None else tree.sort_queries(queries.values)
        lists = Lists.empty(len(points), k)
        self._find_nearest(points, k, _ANY_STEPS, names, *lists, None)
        return lists.as_neighbors(queries or self._x, self._x, self._metric, dtype)

    def kth_keys(self, k: int) -> Array:
        keys = cupy.empty(self.tree.count, np.float64)
        self._find_nearest(self.tree.points, k, _ANY_STEPS, self.tree.rows, None, None, keys)
        return keys

    def radius_components(self, radius: float, weights: Array | None, needed: int) -> DenseComponents:
        tree = self.tree
        running = None if weights is None else cupy.cumsum(self.by_place(weights))
        parents = cupy.empty(tree.count, np.int32)
        self.walk(TREE_CORES, tree.points, radius, running, *core_thresholds(weights, needed), parents)
        self._link_cores(radius, parents)
        found, labels = label_cores(parents, tree.rows)
        self.walk(
            TREE_LABELS, tree.points, radius, labels, tree.ranges(labels), True, tree.rows, found.labels
        )
        return found

    def lowest_label_within(self, queries: Rows, radius: float, labels: Array) -> Array:
        points, names = self.tree.sort_queries(queries.values)
        labels, found = self.by_place(labels), cupy.empty(queries.count, np.int64)
        self.walk(TREE_LABELS, points, radius, labels, self.tree.ranges(labels), False, names, found)
        return found

    def forest(self, floors: Array | None) -> "TreeForest":
        return TreeForest(self, floors)

    def typical_steps(self) -> float:
        """About how many boxes and points a search for a few neighbours measures.

        Whole walks could take as long as a sweep. Short ones bound the neighbours' keys instead, and the
        leaves within those bounds are counted in parallel.
        """
        tree = self.tree
        points = tree.points[:: max(1, tree.count // _TRIAL_QUERIES)].copy()
        count, limits, total = len(points), cupy.empty(len(points), np.float64), cupy.zeros(1, np.int32)
        self._find_nearest(points, _TRIAL_K, _TRIAL_STEPS, all_rows(count), None, None, limits)
        leaves = pieces(tree.count, LEAF_ROWS)
        spacing = pieces(leaves, _TRIAL_LEAVES) | 1  # odd, so as not to follow the tree's halvings
        grid, boxes = (pieces(leaves, spacing * WALK_THREADS), count), (tree.boxes, tree.count, tree.width)
        COUNT_NEAR_LEAVES(grid, WALK_THREADS, points, limits, *boxes, *self.rule, spacing, total)
        return 2 * tree.depth + _STEPS_A_LEAF * total.item() * spacing / count

    def by_place(self, values: Array) -> Array:
        placed, count = cupy.empty_like(values), len(values)
        for_items(GATHER_WORDS, count, values.view(np.int64), self.tree.rows, count, placed.view(np.int64))
        return placed

    def walk(
        self, kernel: Kernel, queries: Array, *args: Any, most: int = 2**31, shared_bytes: int = 0
    ) -> None:
        tree = self.tree
        common = tree.points, tree.boxes, tree.count, tree.width, *self.rule, self.work
        for blocks, first, end in walk_batches(len(queries), most):
            kernel[self._held](
                blocks, WALK_THREADS, queries, first, end, *common, *args, shared_bytes=shared_bytes
            )

    def _find_nearest(self, queries: Array, k: int, most_steps: int, *outputs: Array | None) -> None:
        search = TREE_NEAREST, queries, *self.ranked_rows, k, most_steps
        if k <= _LARGEST_SHARED_K:
            self.walk(*search, None, None, *outputs, shared_bytes=WALK_THREADS * k * _ENTRY_BYTES)
        else:
            most = min(len(queries), max(1, _SPARE_HEAP_ENTRIES // k))
            self.walk(*search, *Lists.empty(most, k), *outputs, most=most)

    def _link_cores(self, radius: float, parents: Array) -> None:
        tree = self.tree
        components, finished, most_links = parents.copy(), cupy.zeros(tree.count, bool), _FIRST_LINKS
        while True:
            any_unfinished = cupy.zeros(1, bool)
            ranges = tree.ranges(components)
            self.walk(TREE_LINKS, tree.points, radius, ranges, most_links, parents, finished, any_unfinished)
            if not any_unfinished.item():
                return
            find_components(parents, components)
            most_links = min(2 * most_links, _MOST_LINKS)


class TreeForest(Boruvka):
    def __init__(self, search: TreeSearch, floors: Array | None) -> None:
        super().__init__(search.tree.count, search.tree.rows)
        self._search = search
        self._floors = None if floors is None else search.by_place(floors)
        self._floor_ranges = None if floors is None else search.tree.ranges(self._floors)

    def join_nearest(self) -> int:
        search, tree = self._search, self._search.tree
        offers = self.keys, self.targets, self.least_keys
        self.clear_offers()
        table = tree.points, tree.count, tree.width, *search.rule
        for_items(OFFER_KNOWN_EDGES, tree.count, *table, self._floors, self.components, *offers)
        components = self.components, tree.ranges(self.components)
        floors = self._floors, self._floor_ranges
        search.walk(TREE_FOREIGNERS, tree.points, *search.ranked_rows, *components, *floors, *offers)
        return self.join_offers()
