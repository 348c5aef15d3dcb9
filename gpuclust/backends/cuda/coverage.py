"""Each row's nearest centre in a growing set. Only the new centres are searched."""

import cupy
import numpy as np

from gpuclust.backends.cuda.assignment import Assigner, upload_centers
from gpuclust.backends.cuda.centers import upload_float64
from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import striding_blocks
from gpuclust.backends.cuda.sum_trees import SumTrees
from gpuclust.backends.cuda.sums import distances_to
from gpuclust.backends.protocol import Array, Rows

KEEP_NEARER = Kernel("coverage.cu", "keep_nearer")

_THREADS = 256


class CudaCoverage:
    def __init__(self, x: Rows, weights: Array | None) -> None:
        self._x, self._weights, self._frame = x, weights, Frame.of(x)
        self._distances = cupy.empty(x.count, np.float64)
        self._tree = SumTrees(x.count)
        self._n_centers = 0
        self.owners = cupy.zeros(x.count, np.int32)

    def add(self, centers: np.ndarray) -> float:
        count, added = self._x.count, upload_centers(centers, self._frame)
        labels = Assigner(self._x.values, self._frame, len(centers)).label_all(added)
        distances = distances_to(self._x.values, added.values, labels)
        blocks = striding_blocks(count, _THREADS)
        KEEP_NEARER(blocks, _THREADS, distances, labels, count, self._n_centers, self._distances, self.owners)
        self._n_centers += len(centers)
        self._tree.build(self._distances, self._weights)
        return self._tree.total()

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        return self._tree.draw(self._distances, self._weights, upload_float64(uniforms)).get()
