"""Searches among centroids through a k-d tree, from the seeker's own leaf outwards.

A union keeps the place of its lower part, and the boxes above it grow to hold it. A box holds each centroid
with a *slack* that covers the rounding of row + shift and of the protocol's gaps. So the gap to a box is no
wider than the gap to anything in it, and rounding keeps that order through the sum of squares. Leaves work
out the protocol's own costs, one cluster to a lane.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, inner, kernel
from gpuclust.backends.cpu.merging.agenda import APPLIED, MERGED, NOBODY, SEEKERS, Agenda
from gpuclust.backends.cpu.merging.centroids import Centroids, unite
from gpuclust.backends.cpu.pointers import Pointer, aligned, at, by_worker, pointers, prefetch
from gpuclust.backends.cpu.search.tree import LEAF, Tree
from gpuclust.backends.cpu.simd import broadcast, lane_bits, lane_min, load, lowest_bit, store

_SLACK = 2.0**-49
_ROOM = 1 + 2.0**-48  # for rounding the factor of sizes
_DEEPEST = 64
_TASK_WORK = 2_000_000
_PROBES = 32
_FEWEST_TO_REBUILD = 1000


class Boxes(NamedTuple):
    centroids: Centroids
    tree: Tree  # its rows are names, and its panels hold the names' rows
    places: Any  # by name
    shifts: Any  # laid out as the panels
    weights: Any  # by place; infinite where it is empty
    inverses: Any  # by node: of the least weight under it, or 0
    search_work: int
    task_seekers: int
    query_stride: int  # for each worker:
    queries: Any  # the least and the largest that each column of the seeker's centroid can be
    stack: Any
    bounds: Any

    def too_sparse_at(self) -> int:
        return self.tree.n_rows // 2 if self.tree.n_rows >= _FEWEST_TO_REBUILD else 0

    @classmethod
    def of(cls, centroids: Centroids, live: np.ndarray, n_workers: int) -> "Boxes":
        width = centroids.width
        positions = centroids.rows.take(live, axis=0)
        positions += centroids.shifts.take(live, axis=0)
        tree = Tree.of(positions)
        del positions
        tree.rows[:] = live.take(tree.rows)
        weights = aligned(tree.rows.shape, np.float64, np.inf)
        weights[: len(live)] = centroids.weights.take(tree.rows[: len(live)])
        scratch = by_worker(n_workers, (2 * width, np.float64), (_DEEPEST, np.int64), (_DEEPEST, np.float64))
        leaf_work = 3000 + 300 * width  # with the boxes on the way to it
        space = cls(
            centroids,
            tree,
            np.empty(len(centroids.rows), np.int32),
            aligned(tree.panels.shape, np.float64, 0),
            weights,
            1 / tree.fold(np.minimum, weights, np.inf),
            0,
            0,
            scratch[0].shape[1],
            *scratch,
        )
        search_work = int(_fill(space) * leaf_work)
        return space._replace(search_work=search_work, task_seekers=1 + _TASK_WORK // search_work)

    def prepare(self, agenda: Agenda, n_workers: int) -> tuple[int, int]:
        tree, end = self.tree, agenda.counts[MERGED]
        for step in range(agenda.counts[APPLIED], end):
            for ahead in (
                agenda.merges.lows[min(step + 8, end - 1)],
                agenda.merges.highs[min(step + 8, end - 1)],
            ):
                prefetch(self.centroids.rows, ahead * tree.width)
                prefetch(self.centroids.shifts, ahead * tree.width)
                prefetch(self.places, ahead)
            low, high = agenda.merges.lows[step], agenda.merges.highs[step]
            unite(self.centroids, agenda.sizes, low, high)
            _place(self, np.int64(self.places[low]))
            self.weights[self.places[low]], self.weights[self.places[high]] = (
                self.centroids.weights[low],
                np.inf,
            )
            for name in (low, high):
                leaf = self.places[name] // LEAF
                node, inverse = tree.first_leaf + leaf, 1 / lane_min(load(self.weights, leaf * LEAF, LEAF))
                while node and self.inverses[node] != inverse:
                    self.inverses[node], inverse = inverse, max(inverse, self.inverses[node ^ 1])
                    node >>= 1
        n_seekers = agenda.counts[SEEKERS]
        return -(-n_seekers // self.task_seekers), min(n_seekers, self.task_seekers) * self.search_work

    def perform(self, agenda: Agenda, worker: int, task: int) -> None:
        for i in range(task * self.task_seekers, min((task + 1) * self.task_seekers, agenda.counts[SEEKERS])):
            seeker = agenda.seekers[i]
            agenda.costs[seeker], agenda.nearest[seeker], _ = _search(
                self, worker, np.int64(self.places[seeker])
            )

    def conclude(self, agenda: Agenda) -> None:
        pass


@inner
def _span(anchor: float, shift: float) -> tuple[float, float]:
    slack = (abs(anchor) + abs(shift)) * _SLACK
    return anchor + shift - slack, anchor + shift + slack


@inner
def _place(space: Boxes, place: int) -> None:
    tree, width, name = space.tree, space.tree.width, space.tree.rows[place]
    leaf, space.places[name] = place // LEAF, place
    for column in range(width):
        anchor, shift = (
            space.centroids.rows[name * width + column],
            space.centroids.shifts[name * width + column],
        )
        entry = (leaf * width + column) * LEAF + place % LEAF
        tree.panels[entry], space.shifts[entry] = anchor, shift
        (least, most), node = _span(anchor, shift), tree.first_leaf + leaf
        while node:
            box = at(tree.boxes, node * 2 * width + column)
            if box[0] <= least and most <= box[width]:
                break
            box[0], box[width] = min(box[0], least), max(box[width], most)
            node >>= 1


@inlined
def _bound(boxes: Pointer, inverses: Pointer, node: int, query: Pointer, width: int, inverse: float) -> float:
    """A cost that nothing under the node is below, but for `_ROOM`."""
    if inverses[node] == 0:
        return np.inf
    box, total = at(boxes, node * 2 * width), 0.0
    for column in range(width):
        gap = max(max(box[column] - query[width + column], query[column] - box[width + column]), 0.0)
        total += gap * gap
    return total * (2 / (inverse + inverses[node]))


@inner
def _search(space: Boxes, worker: int, place: int) -> tuple[float, Any, int]:
    """The least cost from a place, to whom, and how many leaves that took."""
    tree, width, weight = space.tree, space.tree.width, space.weights[place]
    query, stack = at(space.queries, worker * space.query_stride), at(space.stack, worker * _DEEPEST)
    bounds, own = at(space.bounds, worker * _DEEPEST), place // LEAF * width * LEAF + place % LEAF
    anchors, shifts, inverse = at(tree.panels, own), at(space.shifts, own), 1 / weight
    for column in range(width):
        query[column], query[width + column] = _span(anchors[column * LEAF], shifts[column * LEAF])
    best, limit, nearest, n_leaves = np.inf, 1e308, np.int64(NOBODY), 0
    explored = node = tree.first_leaf + place // LEAF
    depth, bound = 0, 0.0
    while True:
        if bound <= limit and node < tree.first_leaf:
            left = _bound(tree.boxes, space.inverses, 2 * node, query, width, inverse)
            right = _bound(tree.boxes, space.inverses, 2 * node + 1, query, width, inverse)
            node, bound = 2 * node + (right < left), min(left, right)
            stack[depth], bounds[depth] = node ^ 1, max(left, right)
            depth += max(left, right) <= limit
            continue
        if bound <= limit:
            start, totals = (node - tree.first_leaf) * LEAF, broadcast(0.0, LEAF)
            for column in range(width):
                entry = start * width + column * LEAF
                gaps = (load(tree.panels, entry, LEAF) - anchors[column * LEAF]) + (
                    load(space.shifts, entry, LEAF) - shifts[column * LEAF]
                )
                totals = totals + gaps * gaps
            others = load(space.weights, start, LEAF)
            costs, spare = totals * (others * (2 * weight) / (others + weight)), at(bounds, _DEEPEST - LEAF)
            lanes = lane_bits(costs <= best)  # an empty place costs NaN
            if n_leaves == 0:
                lanes &= ~(1 << place % LEAF)
            store(spare, 0, costs)
            while lanes:
                cost, name = spare[lowest_bit(lanes)], np.int64(tree.rows[start + lowest_bit(lanes)])
                is_better = (cost < best) | ((cost == best) & (name < nearest))
                best, nearest = cost if is_better else best, name if is_better else nearest
                lanes &= lanes - 1
            limit, n_leaves = min(best * _ROOM + 2.0**-1000, 1e308), n_leaves + 1
        if depth:
            depth -= 1
            node, bound = stack[depth], bounds[depth]
        elif explored > 1:
            node, explored = explored ^ 1, explored >> 1
            bound = _bound(tree.boxes, space.inverses, node, query, width, inverse)
        else:
            return best, nearest, n_leaves


@kernel
def _fill(arguments: Boxes) -> float:
    """Returns how many leaves a search takes, from a sample."""
    space, n_leaves = pointers(arguments), 0
    for place in range(space.tree.n_rows):
        _place(space, place)
    for probe in range(_PROBES):
        n_leaves += _search(space, np.int64(0), probe * space.tree.n_rows // _PROBES)[2]
    return n_leaves / _PROBES
