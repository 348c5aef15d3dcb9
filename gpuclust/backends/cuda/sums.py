"""Distances to given centres, their totals, and exact sums by cluster."""

from collections.abc import Callable

import cupy
import numpy as np

from gpuclust.backends.cuda.centers import upload_float64
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import REALS, striding_blocks
from gpuclust.backends.cuda.sum_trees import SumTrees
from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.protocol import Array, ClusterSums, Means, Rows

CENTER_DISTANCES = Kernel("center_distances.cu", "center_distances", REALS)
MOVE_ROWS = Kernel("cluster_sums.cu", "move_rows", REALS)
READ_MEANS = Kernel("cluster_sums.cu", "read_means")
MATCH_LABELS = Kernel("labels.cu", "match_labels")

_THREADS, _DISTANCE_THREADS = 256, 128
_LEAST_SPAN = 128  # of rows for one block to add up: shorter ones would save few atomics


def center_distances(
    x: Rows,
    centers: np.ndarray,
    labels: Array | None,
    residuals: np.ndarray | None = None,
    root: bool = False,
) -> Array:
    on_device = None if residuals is None else upload_float64(residuals)
    return distances_to(x.values, upload_float64(centers), labels, on_device, root)


def distances_to(
    values: Array, centers: Array, labels: Array | None, residuals: Array | None = None, root: bool = False
) -> Array:
    """`center_distances` for centres that are on the device."""
    count, width = values.shape
    distances = cupy.empty(count, np.float64)
    blocks = striding_blocks(count, _DISTANCE_THREADS, 24)
    CENTER_DISTANCES[values.dtype](
        blocks, _DISTANCE_THREADS, values, count, width, centers, labels, residuals, root, distances
    )
    return distances


def total(values: Array, weights: Array | None) -> float:
    tree = SumTrees(len(values))
    tree.build(values, weights)
    return tree.total()


def _upload_grids(grids: SumGrids) -> Array:
    return cupy.asarray(np.array(grids, np.int32))


class Summands:
    """Weighted rows, with the grids on which they add up."""

    def __init__(self, x: Rows, weights: Array | None, grids: SumGrids) -> None:
        self._x, self._weights, self._grids = x, weights, grids
        self._blocks = striding_blocks(x.count, _LEAST_SPAN, 2)
        self.grids = _upload_grids(grids)

    def zero_sums(self, n_clusters: int) -> ClusterSums:
        return ClusterSums(
            cupy.zeros((n_clusters, self._grids.values.n_limbs, self._x.width), np.int64),
            cupy.zeros((n_clusters, self._grids.weights.n_limbs), np.int64),
            cupy.zeros(1, np.int64),
        )

    def moving(
        self, labels: Array | None, summed_labels: Array | None, sums: ClusterSums
    ) -> Callable[[], None]:
        """A launch that moves the rows in `sums` from `summed_labels` to `labels`, and updates the former."""
        x = self._x
        rows = x.values, x.count, x.width, self._weights, labels, summed_labels
        return MOVE_ROWS[x.values.dtype].bind(self._blocks, _THREADS, *rows, self.grids, *sums)


def cluster_means(
    x: Rows, weights: Array | None, labels: Array | None, n_clusters: int, grids: SumGrids
) -> Means:
    return means_of(x, cluster_sums(x, weights, labels, n_clusters, grids), grids)


def cluster_sums(
    x: Rows,
    weights: Array | None,
    labels: Array | None,
    n_clusters: int,
    grids: SumGrids,
    onto: ClusterSums | None = None,
) -> ClusterSums:
    summands = Summands(x, weights, grids)
    sums = summands.zero_sums(n_clusters) if onto is None else onto
    summands.moving(labels, None, sums)()
    return sums


def means_of(x: Rows, sums: ClusterSums, grids: SumGrids) -> Means:
    n_clusters = len(sums.weights)
    size = n_clusters * x.width
    means = cupy.empty(2 * size + n_clusters, np.float64)
    blocks = striding_blocks(size, _THREADS)
    READ_MEANS(blocks, _THREADS, sums.values, sums.weights, _upload_grids(grids), n_clusters, x.width, means)
    centers, residuals, cluster_weights = np.split(means.get(), [size, 2 * size])
    return Means(centers.reshape(n_clusters, -1), residuals.reshape(n_clusters, -1), cluster_weights)


def is_relabelling(labels: Array, others: Array, n_clusters: int) -> bool:
    partners = cupy.zeros(n_clusters + 1, np.int32)
    count = len(labels)
    MATCH_LABELS(striding_blocks(count, _THREADS), _THREADS, labels, others, count, n_clusters, partners)
    return not partners[n_clusters:].get()[0]
