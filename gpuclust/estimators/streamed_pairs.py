"""Distances, neighbours and silhouettes of host tables that do not fit on the GPU: block against block."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gpuclust.algorithms.weights import UNWEIGHTED
from gpuclust.backends.partitioned.sources import GPU_BUFFERS, HostRows, Source, open_feed, rows_within, spans
from gpuclust.backends.protocol import Backend, Extent, Metric, Partition, Rows
from gpuclust.backends.search_protocol import Neighbors
from gpuclust.estimators.metrics import prepared
from gpuclust.estimators.spread import FEWEST_BLOCK_ROWS, GPU_BLOCK_BYTES
from gpuclust.estimators.tables import Table, rescaled

_FLOAT64 = np.dtype(np.float64)
_ROW_STATE_BYTES = 256
_PAIR_BYTES = 16  # a distance, and its copy in the caller's unit
_SUMMED_PAIR_BYTES = 72  # a distance, and where clusters are tiny its limbs and its mean
_NEIGHBOR_BYTES = 48
_MOST_TILE_BYTES = 2**30  # a tile also passes through the host's memory

Finder = Callable[[int, Rows, Rows], Neighbors]


class Streamed(NamedTuple):
    """A table whose values have been checked. Every block carries the extent of them all."""

    backend: Backend
    source: Source
    extent: Extent

    @classmethod
    def of(cls, table: Table, backend: Backend, most_rows: int) -> "Streamed":
        source = table.values if isinstance(table.values, Source) else HostRows(table.values)
        with open_feed(backend, source, most_rows) as feed:
            extents = [backend.extent(values) for values in feed.blocks(source.spans(most_rows))]
        return cls(backend, source, table.checked(Extent.of_all(extents)))

    def passes(self, most_rows: int, count: int) -> Iterator[Iterator[tuple[slice, Rows]]]:
        """Through one set of pinned buffers, since those take long to allocate."""
        parts = self.source.spans(most_rows)
        with open_feed(self.backend, self.source, most_rows) as feed:
            for _ in range(count):
                blocks = zip(parts, feed.blocks(parts), strict=True)
                yield ((slice(*span), Rows(self.backend, values, self.extent)) for span, values in blocks)

    def take(self, indices: np.ndarray) -> Rows:
        return Rows(self.backend, self.backend.upload(self.source.take(indices)), self.extent)


def row_bytes(table: Table) -> int:
    """A streamed row: in each buffer, and in the copies that a metric and a filter make of it."""
    width = table.values.shape[1]
    return GPU_BUFFERS * width * table.values.dtype.itemsize + 32 * (width + 1) + _ROW_STATE_BYTES


def least_bytes(table: Table) -> int:
    return 4 * FEWEST_BLOCK_ROWS * max(row_bytes(table), FEWEST_BLOCK_ROWS * _SUMMED_PAIR_BYTES // 2)


def least_bytes_for_neighbors(table: Table, k: int) -> int:
    return 4 * max(FEWEST_BLOCK_ROWS, 2 * k) * (row_bytes(table) + _NEIGHBOR_BYTES)


def matrix(x: Table, y: Table, metric: Metric, dtype: np.dtype, backend: Backend, budget: int) -> np.ndarray:
    """A block of `y` stays on the device while all of `x` passes by."""
    n_streamed, n_held = _tile(x, y, budget, _PAIR_BYTES)
    passing = Streamed.of(x, backend, n_streamed)
    holding = passing if y is x else Streamed.of(y, backend, n_held)
    result, panels = np.empty((len(x.values), len(y.values)), dtype), spans(0, len(y.values), n_held)
    for panel, blocks in zip(panels, passing.passes(n_streamed, len(panels)), strict=True):
        held = holding.take(np.arange(*panel))
        for place, block in blocks:
            (left, right), exponent = prepared(metric, block, held)
            tile = backend.pairwise(left, right, metric, dtype)
            result[place, slice(*panel)] = backend.download(
                backend.scaled(tile, -exponent) if exponent else tile
            )
            del left, right, tile
    return result


def silhouettes(
    table: Table, partition: Partition, metric: Metric, backend: Backend, budget: int
) -> np.ndarray:
    """Rows pass by cluster after cluster, so each held row needs only the sum of the cluster under way."""
    n_streamed, n_held = _tile(table, table, budget, _SUMMED_PAIR_BYTES)
    holding = Streamed.of(table, backend, n_streamed)
    passing = holding._replace(source=HostRows(table.values, partition.order))
    sizes = np.diff(partition.starts)
    clusters = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    scores, panels = np.empty(len(clusters)), spans(0, len(clusters), n_held)
    for panel, blocks in zip(panels, passing.passes(n_streamed, len(panels)), strict=True):
        own, rows = clusters[slice(*panel)], partition.order[slice(*panel)]
        held = holding.take(rows)
        inside, outside, carried = np.zeros(len(own)), np.full(len(own), np.inf), np.zeros(len(own))
        for place, block in blocks:
            first, last = clusters[place][[0, -1]]
            sums = _distance_sums(block, held, metric, clusters[place] - first)
            sums[0] += carried
            is_open = partition.starts[last + 1] > place.stop
            carried, met = sums[-1] * is_open, np.arange(first, last + 1 - is_open)
            sums, is_own = sums[: len(met)], met[:, None] == own
            inside += sums.sum(axis=0, where=is_own)
            outside = np.minimum(
                outside, (sums / sizes[met, None]).min(axis=0, where=~is_own, initial=np.inf)
            )
        inside /= np.maximum(sizes[own] - 1, 1)
        larger = np.maximum(inside, outside)
        scores[rows] = np.divide(
            outside - inside, larger, np.zeros(len(own)), where=(larger > 0) & (sizes[own] > 1)
        )
    return scores


def neighbors(
    x: Table, queries: Table, k: int, find: Finder, dtype: np.dtype, backend: Backend, budget: int
) -> Neighbors:
    """Each block of `x` offers its nearest. Searching the rows offered so far settles exactly which stay."""
    n_streamed = rows_within(budget // 2, row_bytes(x))
    n_asking = budget // 4 // (row_bytes(queries) + _NEIGHBOR_BYTES * k)
    is_whole = n_streamed >= len(x.values)
    if not is_whole:
        n_streamed = min(n_streamed, rows_within(4 * GPU_BLOCK_BYTES, x.values[:1].nbytes))
        # The rows on offer are then no more than a block's, so settling them at most doubles the work.
        n_asking = min(n_asking, min(n_streamed, budget // 4 // row_bytes(x)) // (2 * k))
    n_asking = max(n_asking, 1)
    passing = Streamed.of(x, backend, n_streamed)
    asking = passing if queries is x else Streamed.of(queries, backend, n_asking)
    result = Neighbors(
        np.empty((len(queries.values), k), dtype), np.empty((len(queries.values), k), np.int64)
    )

    def nearest(among: Rows, asked: Rows) -> Neighbors:
        return Neighbors(*map(backend.download, find(min(k, among.count), among, asked)))

    if is_whole:
        whole = Rows(backend, backend.upload(x.values), passing.extent)
        for blocks in asking.passes(n_asking, 1):
            for place, asked in blocks:
                result.distances[place], result.rows[place] = nearest(whole, asked)
        return result
    panels = spans(0, len(queries.values), n_asking)
    for panel, blocks in zip(panels, passing.passes(n_streamed, len(panels)), strict=True):
        asked, kept = asking.take(np.arange(*panel)), np.empty(0, np.int64)
        for place, block in blocks:
            offered = np.union1d(kept, place.start + nearest(block, asked).rows)  # in rising order, for ties
            distances, places = nearest(passing.take(offered), asked)
            kept = offered[places]
        result.distances[slice(*panel)], result.rows[slice(*panel)] = distances, kept
    return result


def _tile(x: Table, y: Table, budget: int, pair_bytes: int) -> tuple[int, int]:
    """Rows of each in a tile. Half of the budget is for the pairs, and a quarter for each side."""
    n_pairs = min(budget // 2, _MOST_TILE_BYTES) // pair_bytes
    n_held = max(1, min(len(y.values), budget // 4 // row_bytes(y), n_pairs // min(int(n_pairs**0.5), 1024)))
    most_bytes = min(budget // 4, GPU_BUFFERS * GPU_BLOCK_BYTES)
    return max(1, min(most_bytes // row_bytes(x), n_pairs // n_held)), n_held


def _distance_sums(block: Rows, held: Rows, metric: Metric, labels: np.ndarray) -> np.ndarray:
    """From each of the block's clusters to each held row. Float32 distances would err too much."""
    backend = block.backend
    (left, right), _ = prepared(metric, block, held)
    tile = backend.pairwise(rescaled(left, 0, widen=True), rescaled(right, 0, widen=True), metric, _FLOAT64)
    distances = Rows(backend, tile, backend.extent(tile))
    means = backend.cluster_means(
        distances, None, backend.upload(labels), int(labels[-1]) + 1, UNWEIGHTED.grids(distances)
    )
    return means.centers * means.weights[:, None]
