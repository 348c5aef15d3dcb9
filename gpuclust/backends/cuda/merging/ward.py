"""Ward's linkage in linear memory. Each round takes the way to search that has been paying."""

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.merging.centroids import start_centroids
from gpuclust.backends.cuda.merging.rounds import THREADS, Rounds
from gpuclust.backends.cuda.merging.ward_tiles import search_by_tiles
from gpuclust.backends.cuda.merging.ward_tree import CentroidTree
from gpuclust.backends.cuda.shapes import WARP, pieces, striding_blocks
from gpuclust.backends.merge_protocol import FREE_SEARCHES
from gpuclust.backends.protocol import Array, Rows

APPLY_WARD = Kernel("ward.cu", "apply_ward")
SMALL_WARD_ROUNDS = Kernel("ward_tree.cu", "small_ward_rounds")

# One block takes rounds of up to so many searchers, whose walks end within so many steps.
SMALL_ROUND_SEARCHERS, SMALL_ROUND_STEPS = 128, 1024
_SMALL_WARPS = 16
_LAUNCH_SEARCHES = 2048  # for up to 128 columns
_MERGES_WORTH_A_LAUNCH = 4
_LEAST_PLACES_TO_REBUILD = 256


class Backoff:
    """After each failure in a row, skips twice as many chances."""

    def __init__(self) -> None:
        self._pause = self._to_skip = 0
        self.last_paid = False

    def is_due(self) -> bool:
        self._to_skip -= 1
        return self._to_skip < 0

    def record(self, paid: bool) -> None:
        self.last_paid = paid
        self._pause = self._to_skip = 0 if paid else max(1, 2 * self._pause)


def most_walk_steps(n_searchers: int, n_live: int, width: int) -> int:
    """Beyond this, the tiles would have been quicker.

    A step costs about 16 of their pairs while the card is full, and a lone thread's step 2**18. The floor
    is the time of their launches, and the ceiling keeps a launch of walks short.
    """
    break_even = min(n_live // 16, n_searchers * n_live // 2**18)
    return min(max(break_even, 2**13 // (width + 4)), 2**18 // (width + 4))


class WardRounds(Rounds):
    def __init__(self, x: Rows, sizes: np.ndarray) -> None:
        super().__init__(sizes)
        self._centroids, self._images = start_centroids(self.state, x)
        self._largest_shift = cupy.zeros(1, np.uint64)
        self._small_rounds, self._walks = Backoff(), Backoff()
        self._build_tree()

    def run_small_rounds(self) -> bool:
        if self.n_searchers > SMALL_ROUND_SEARCHERS or not self._small_rounds.is_due():
            return False
        tables = *self._centroids, *self._images, *self._dense_tree().fitted()
        limits = SMALL_ROUND_SEARCHERS, pieces(_LAUNCH_SEARCHES, pieces(self._centroids.width, 128))
        threads, before = WARP * min(self.n_live, _SMALL_WARPS), self.n_live
        SMALL_WARD_ROUNDS(1, threads, *tables, SMALL_ROUND_STEPS, self.counts, FREE_SEARCHES, *limits)
        self.list_clusters()
        self._small_rounds.record(before - self.n_live >= _MERGES_WORTH_A_LAUNCH)
        return True

    def search(self) -> None:
        left = self._walk() if self._walks.is_due() else self.searchers
        if len(left):
            search_by_tiles(self._centroids, self._images, left, self.live)

    def apply(self) -> None:
        blocks = striding_blocks(self.n_searchers * self._centroids.width, THREADS)
        tables = *self._centroids, *self._images, *self._tree.points
        APPLY_WARD(blocks, THREADS, *tables, self.counts)
        self._tree.mark_moved()

    def _walk(self) -> Array:
        """The searchers that the tree leaves to the tiles."""
        tree = self._dense_tree()
        most_steps = most_walk_steps(self.n_searchers, self.n_live, self._centroids.width)
        left = self.searchers
        if self._walks.last_paid or tree.serves_most(self.n_searchers, most_steps):
            left = tree.walk(self.n_searchers, 1, most_steps)
        self._walks.record(2 * len(left) <= self.n_searchers)
        return left

    def _dense_tree(self) -> CentroidTree:
        if len(self._tree.names) >= max(2 * self.n_live, _LEAST_PLACES_TO_REBUILD):
            self._build_tree()
        return self._tree

    def _build_tree(self) -> None:
        self._tree = CentroidTree(self._centroids, self.n_live, self._largest_shift)
        # Neighbouring threads then take like walks.
        self.order = self._tree.names
        self.list_clusters()
