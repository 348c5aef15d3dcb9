"""Mini-batch k-means on the device. A step uploads its batch's indices and downloads one report."""

import cupy
import numpy as np

from gpuclust.backends.cuda.assignment import Assigner, upload_centers
from gpuclust.backends.cuda.centers import upload_float64
from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.rows import take
from gpuclust.backends.cuda.shapes import REALS, striding_blocks
from gpuclust.backends.cuda.sum_trees import SumTrees
from gpuclust.backends.cuda.sums import distances_to
from gpuclust.backends.protocol import Array, Rows

LEARN_BATCH = Kernel("minibatch.cu", "learn_batch", REALS)
PUT_CENTERS_ON_ROWS = Kernel("minibatch.cu", "put_centers_on_rows", REALS)

_THREADS = 128


class CudaMiniBatch:
    def __init__(self, x: Rows, weights: Array | None, centers: np.ndarray, counts: np.ndarray) -> None:
        self._x, self._weights, self._frame = x, weights, Frame.of(x)
        self._centers = upload_centers(centers, self._frame)
        self._counts = upload_float64(counts)

    def step(self, batch: np.ndarray | None) -> tuple[float, np.ndarray]:
        values = self._x.values if batch is None else take(self._x.values, batch)
        weights = self._weights if batch is None else None
        (count, width), centers = values.shape, self._centers

        labels = Assigner(values, self._frame, centers.n_clusters).label_all(centers)
        inertia = SumTrees(count)
        inertia.build(distances_to(values, centers.values, labels), weights)

        report = cupy.empty(centers.n_clusters + 1, np.float64)
        grid = centers.n_clusters, striding_blocks(width, _THREADS)
        rows = values, count, width, weights, labels
        LEARN_BATCH[values.dtype](grid, _THREADS, *rows, self._counts, inertia.root, centers.values, report)
        centers.refresh_copies()
        self._counts = report[:-1]
        on_host = report.get()
        return float(on_host[-1]), on_host[:-1]

    def reassign(self, clusters: np.ndarray, rows: np.ndarray, count: float) -> None:
        x = self._x
        places = cupy.asarray(np.array([clusters, rows], np.int64))
        blocks = striding_blocks(len(rows) * x.width, _THREADS)
        PUT_CENTERS_ON_ROWS[x.values.dtype](
            blocks, _THREADS, x.values, x.width, places, len(rows), count, self._centers.values, self._counts
        )
        self._centers.refresh_copies()

    def centers(self) -> np.ndarray:
        return self._centers.values.get()
