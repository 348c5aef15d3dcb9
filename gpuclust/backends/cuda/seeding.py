"""Greedy k-means++ on the device: four launches a seed, and no copy in either direction."""

import cupy
import numpy as np

from gpuclust.backends.cuda.centers import upload_float64
from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.rows import copy_rows
from gpuclust.backends.cuda.shapes import REALS, WARP, passes_within, pieces, round_up, striding_blocks
from gpuclust.backends.cuda.sum_trees import SumTrees
from gpuclust.backends.cuda.sums import distances_to
from gpuclust.backends.protocol import Array, Rows

DRAW_CANDIDATES = Kernel("seeding.cu", "draw_candidates", REALS)
TRY_CANDIDATES = Kernel("seeding.cu", "try_candidates", REALS)
KEEP_BEST_CANDIDATE = Kernel("seeding.cu", "keep_best_candidate", REALS)

_THREADS = 128
_GROUP = 8
_SLAB_COLUMNS = 16
# Waiting now and then keeps the queue short, so that Ctrl-C takes effect soon.
_MOST_SECONDS_QUEUED = 0.25


class CudaSeeding:
    def __init__(self, x: Rows, weights: Array | None, first: int, uniforms: np.ndarray) -> None:
        n_steps, n_candidates = len(uniforms), max(1, uniforms.shape[1])
        self._x, self._weights, self._n_candidates = x, weights, n_candidates
        self._uniforms = upload_float64(uniforms)
        self._seeds, self._n_seeds = cupy.full(1 + n_steps, first, np.int64), 1
        self._frame = Frame.of(x)

        first_seed = copy_rows(x.values, self._seeds[:1], 0, np.dtype(np.float64))
        self._distances = distances_to(x.values, first_seed, None)
        self._trees = SumTrees(x.count, n_candidates)
        self._trees.build(self._distances, weights)
        self._winner = cupy.zeros(1, np.int32)  # whose tree sums the present masses

        self._candidates = cupy.empty(n_candidates, np.int32)
        self._images = cupy.empty((n_candidates, round_up(x.width, _SLAB_COLUMNS)), np.float32)
        self._image_lengths = cupy.empty(n_candidates, np.float32)
        self._lowered = cupy.empty((pieces(n_candidates, _GROUP), x.count), np.uint8)
        self._steps_per_wait = passes_within(_MOST_SECONDS_QUEUED, x.count, x.width, n_candidates)

    def add_best_candidate(self, step: int) -> None:
        x, dtype = self._x, self._x.values.dtype
        table = x.values, x.count, x.width
        masses = *table, self._frame.for_rows, self._distances, self._weights
        trees = self._trees.nodes, self._trees.size
        candidates = self._n_candidates, self._candidates
        drawn = *candidates, self._images, self._image_lengths

        blocks = striding_blocks(self._n_candidates, _THREADS // WARP)
        DRAW_CANDIDATES[dtype](blocks, _THREADS, *masses, *trees, self._winner, self._uniforms, step, *drawn)

        blocks = striding_blocks(x.count, _THREADS, 20)
        TRY_CANDIDATES[dtype](blocks, _THREADS, *masses, *drawn, *trees, self._lowered)
        self._trees.sum_upper_levels(self._n_candidates)

        blocks = striding_blocks(x.count, _GROUP * _THREADS, 20)
        chosen = self._winner, self._seeds, self._n_seeds
        KEEP_BEST_CANDIDATE[dtype](
            blocks, _THREADS, *table, self._distances, *candidates, *trees, self._lowered, *chosen
        )

        self._n_seeds += 1
        if self._n_seeds % self._steps_per_wait == 0:
            cupy.cuda.get_current_stream().synchronize()

    def seeds(self) -> np.ndarray:
        return self._seeds[: self._n_seeds].get()
