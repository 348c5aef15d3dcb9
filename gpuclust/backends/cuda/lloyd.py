"""Lloyd's iteration on the device: five or six launches, with no allocation and no copy to the host."""

import cupy
import numpy as np

from gpuclust.backends.cuda.assignment import Assigner, upload_centers
from gpuclust.backends.cuda.centers import upload_float64
from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import WARP, passes_within, striding_blocks
from gpuclust.backends.cuda.sums import Summands
from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.protocol import Array, ClusterSums, Outcome, Rows, Status

SELECT_ROWS = Kernel("lloyd.cu", "select_rows")
UPDATE_CENTERS = Kernel("lloyd.cu", "update_centers")
REPLACE_CENTERS = Kernel("lloyd.cu", "replace_centers")
SET_LABELS = Kernel("labels.cu", "set_labels")

_THREADS = 256
_SELECTED_ROWS_A_BLOCK = 16 * _THREADS
# Iterations queued after the last one do nothing, but still cost their launches.
_MOST_ITERATIONS_PER_STATUS = 8
_MOST_SECONDS_PER_STATUS = 0.25


class CudaLloyd:
    def __init__(
        self, x: Rows, weights: Array | None, centers: np.ndarray, grids: SumGrids, tolerance: float
    ) -> None:
        k, frame = len(centers), Frame.of(x)
        self._centers = upload_centers(centers, frame)
        self._summands = Summands(x, weights, grids)
        self._assigner = Assigner(x.values, frame, k)
        self._sums = self._summands.zero_sums(k)
        self._tolerance = tolerance

        self.labels = cupy.zeros(x.count, np.int32)
        self._summed_labels = cupy.full(x.count, -1, np.int32)
        self._gaps = cupy.zeros(x.count, np.float32)
        self._drifts = cupy.zeros(k, np.float32)
        self._shifts = cupy.empty(k, np.float64)
        self._status = cupy.zeros(len(Status._fields), np.float64)
        self._counters = cupy.zeros(2, np.int32)

        self._select_blocks = striding_blocks(x.count, _SELECTED_ROWS_A_BLOCK, 3)
        self._center_blocks = striding_blocks(k, _THREADS // WARP, 2)
        self.iterations_per_status = min(
            _MOST_ITERATIONS_PER_STATUS, passes_within(_MOST_SECONDS_PER_STATUS, x.count, x.width, k)
        )

    def assign(self) -> ClusterSums:
        assigner = self._assigner
        bounds = self.labels, self._gaps, len(self.labels), self._drifts, self._centers.n_clusters
        lists = assigner.first_tier, assigner.list_lengths, assigner.list_storage
        SELECT_ROWS(
            self._select_blocks, _THREADS, self._status, *bounds, *lists, self._counters, self._sums.changed
        )
        assigner.label_listed(self._centers, self.labels, self._gaps)
        self._summands.move(self.labels, self._summed_labels, self._sums)
        return self._sums

    def update(self, sums: ClusterSums) -> None:
        self._update(sums, relocated=False)

    def update_relocating(self, sums: ClusterSums, rows: np.ndarray, clusters: np.ndarray) -> None:
        if len(rows):
            labels = self.labels.copy()
            changes = cupy.asarray(rows, np.int64, order="C"), cupy.asarray(clusters, np.int32, order="C")
            SET_LABELS(striding_blocks(len(rows), _THREADS), _THREADS, labels, *changes, len(rows))
            moved = ClusterSums(sums.values.copy(), sums.weights.copy(), changed=None)
            self._summands.move(labels, self.labels.copy(), moved)
            sums = moved._replace(changed=sums.changed)
        self._update(sums, relocated=True)

    def move_to(self, centers: np.ndarray) -> None:
        REPLACE_CENTERS(
            self._center_blocks, _THREADS, upload_float64(centers), self._status, self._drifts, *self._centers
        )

    def status(self) -> Status:
        outcome, n_updates, shift = self._status.get().tolist()
        return Status(Outcome(int(outcome)), int(n_updates), shift)

    def centers(self) -> np.ndarray:
        return self._centers.values.get()

    def _update(self, sums: ClusterSums, relocated: bool) -> None:
        rules = self._summands.grids, self._tolerance, relocated
        progress = self._status, self._shifts, self._counters, self._drifts
        UPDATE_CENTERS(self._center_blocks, _THREADS, *sums, *rules, *progress, *self._centers)
