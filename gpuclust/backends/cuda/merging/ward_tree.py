"""Ward's searches by a tree over the centroids; see kernels/ward_tree.cu."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.merging.centroids import Centroids
from gpuclust.backends.cuda.merging.rounds import THREADS
from gpuclust.backends.cuda.search.tree import WALK_THREADS, Tree, walk_batches
from gpuclust.backends.cuda.shapes import pieces, striding_blocks
from gpuclust.backends.protocol import Array

_HELD_COLUMNS = 4

LIVE_POINTS = Kernel("ward.cu", "live_points")
NAME_PLACES = Kernel("ward.cu", "name_places")
WALK_WARD = Kernel("ward_tree.cu", "walk_ward", [0, _HELD_COLUMNS])


class Points(NamedTuple):
    """In the order of the kernels' arguments."""

    places: Array
    values: Array
    sizes: Array
    largest_shift: Array


class CentroidTree:
    """Over the clusters that are live when it is built. Merges move its points, and leave places empty."""

    def __init__(self, centroids: Centroids, n_live: int, largest_shift: Array) -> None:
        values = cupy.empty((n_live, centroids.width))
        LIVE_POINTS(striding_blocks(values.size, THREADS), THREADS, *centroids, n_live, values)
        self._centroids, self._tree = centroids, Tree(values)
        self.names = self._tree.rows
        places, sizes = cupy.empty(centroids.n, np.int32), cupy.empty(n_live, np.int32)
        NAME_PLACES(
            striding_blocks(n_live, THREADS), THREADS, *centroids[:3], n_live, self.names, places, sizes
        )
        self.points = Points(places, self._tree.points, sizes, largest_shift)
        self._ranges: tuple[Array, Array] | None = self._tree.boxes, self._tree.ranges(sizes)

    def mark_moved(self) -> None:
        self._ranges = None

    def fitted(self) -> tuple[Array | int, ...]:
        """The tree as a kernel takes it, with ranges that fit the points."""
        if self._ranges is None:
            self._ranges = self._tree.ranges(self.points.values), self._tree.ranges(self.points.sizes)
        return *self.points, self.names, len(self.names), *self._ranges

    def walk(self, count: int, stride: int, most_steps: int) -> Array:
        """Serve `count` searchers, `stride` apart in their list, and return those whose walks gave up."""
        kernel = WALK_WARD[_HELD_COLUMNS if self._centroids.width <= _HELD_COLUMNS else 0]
        tables, left = (*self._centroids, *self.fitted()), cupy.zeros(1 + count, np.int32)
        for blocks, first, end in walk_batches(count):
            kernel(blocks, WALK_THREADS, *tables, first, end, stride, most_steps, left)
        return left[1 : 1 + left[0].item()]

    def serves_most(self, n_searchers: int, most_steps: int) -> bool:
        """Whether most walks of an evenly spread sample end in time."""
        stride = pieces(n_searchers, WALK_THREADS)
        count = pieces(n_searchers, stride)
        return 2 * len(self.walk(count, stride, most_steps)) <= count
