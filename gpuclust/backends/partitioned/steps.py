"""A block's share of the primitives that take one pass."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.partitioned.arrays import Block, Blocked
from gpuclust.backends.partitioned.tree import Node, piece_sums
from gpuclust.backends.protocol import Array, ClusterSums, Extent, Rows


def as_rows(x: Rows) -> Blocked:
    """An argument that reaches a step as the block's own `Rows`, with the extent of the whole table."""
    return Blocked(x.values.shape, x.values.dtype, _rows, (x.values, x.extent), x.values.crew)


def _rows(block: Block, values: Array, extent: Extent) -> Rows:
    return Rows(block.backend, values, extent)


def table(block: Block) -> Array:
    return block.values


def attached(block: Block, place: int) -> np.ndarray:
    return block.attached[place]


def primitive(block: Block, name: str, *args: Any) -> Any:
    return getattr(block.backend, name)(*args)


def on_host(_: Block, function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def masses(block: Block, values: np.ndarray, weights: Array | None) -> np.ndarray:
    return values if weights is None else values * block.backend.download(weights)


def total(block: Block, values: Array, weights: Array | None) -> dict[Node, float]:
    return piece_sums(masses(block, block.backend.download(values), weights), block.start)


def cluster_sums(
    block: Block,
    onto: ClusterSums | None,
    x: Rows,
    weights: Array | None,
    labels: Array | None,
    n_clusters: int,
    grids: SumGrids,
) -> ClusterSums:
    return block.backend.cluster_sums(x, weights, labels, n_clusters, grids, onto)


def largest(block: Block, values: Array, weights: Array | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    rows, found = block.backend.largest(values, weights, count)
    return block.start + rows, found


def partners(block: Block, labels: Array, others: Array, n_clusters: int) -> np.ndarray | None:
    """For each of `labels` its one of `others`, or -1 if no row has it. None if one has several."""
    if not block.backend.is_relabelling(labels, others, n_clusters):
        return None
    found = np.full(n_clusters, -1)
    found[block.backend.download(labels)] = block.backend.download(others)
    return found


def count_differences(block: Block, labels: Array, others: Array) -> int:
    return int(np.count_nonzero(block.backend.download(labels) != block.backend.download(others)))


def first_flagged(block: Block, test: Callable[[np.ndarray], np.ndarray]) -> int | None:
    """The place, in the flattened table, of the block's first value that passes the test."""
    flags = test(block.backend.download(block.values))
    return block.start * flags.shape[1] + int(flags.argmax()) if flags.any() else None
