"""Lloyd's iteration on the device: five to seven launches, with no allocation and no copy to the host."""

from collections.abc import Callable

import cupy
import numpy as np

from gpuclust.backends.cuda.assignment import Assigner, upload_centers
from gpuclust.backends.cuda.centers import upload_float64
from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import WARP, passes_within, striding_blocks
from gpuclust.backends.cuda.sums import Summands
from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.protocol import Array, ClusterSums, Lloyd, Outcome, Rows, Status

SELECT_ROWS = Kernel("lloyd.cu", "select_rows")
UPDATE_CENTERS = Kernel("lloyd.cu", "update_centers")
REPLACE_CENTERS = Kernel("lloyd.cu", "replace_centers")
SET_LABELS = Kernel("labels.cu", "set_labels")

_THREADS = 256
_SELECTED_ROWS_A_BLOCK = 16 * _THREADS
# Iterations queued after the last one do nothing, but still cost their launches.
_MOST_ITERATIONS_PER_STATUS = 8
_MOST_SECONDS_PER_STATUS = 0.25


class CudaLloyd(Lloyd):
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
        self._gaps = cupy.zeros(x.count, np.float32)
        self._drifts = cupy.zeros(k, np.float32)
        self._shifts = cupy.empty(k, np.float64)
        self._status = cupy.zeros(len(Status._fields), np.float64)
        self._counters = cupy.zeros(2, np.int32)

        self._center_blocks = striding_blocks(k, _THREADS // WARP, 2)
        self.iterations_per_status = min(
            _MOST_ITERATIONS_PER_STATUS, passes_within(_MOST_SECONDS_PER_STATUS, x.count, x.width, k)
        )

        # On a large card Python takes as long as the kernels, so their arguments are checked only once.
        self._assignment = [
            self._selecting(),
            *self._assigner.launches(self._centers, self.labels, self._gaps, every_row=False),
            self._summands.moving(self.labels, cupy.full(x.count, -1, np.int32), self._sums),
        ]
        self._usual_update = self._updating(self._sums, relocated=False)

    def assign(self) -> ClusterSums:
        for launch in self._assignment:
            launch()
        return self._sums

    def update(self, sums: ClusterSums) -> None:
        launch = self._usual_update if sums is self._sums else self._updating(sums, relocated=False)
        launch()

    def update_relocating(self, sums: ClusterSums, rows: np.ndarray, clusters: np.ndarray) -> None:
        if len(rows):
            labels = self.labels.copy()
            changes = cupy.asarray(rows, np.int64, order="C"), cupy.asarray(clusters, np.int32, order="C")
            SET_LABELS(striding_blocks(len(rows), _THREADS), _THREADS, labels, *changes, len(rows))
            moved = ClusterSums(sums.values.copy(), sums.weights.copy(), changed=None)
            self._summands.moving(labels, self.labels.copy(), moved)()
            sums = moved._replace(changed=sums.changed)
        self._updating(sums, relocated=True)()

    def move_to(self, centers: np.ndarray) -> None:
        REPLACE_CENTERS(
            self._center_blocks, _THREADS, upload_float64(centers), self._status, self._drifts, *self._centers
        )

    def status(self) -> Status:
        outcome, n_updates, shift = self._status.get().tolist()
        return Status(Outcome(int(outcome)), int(n_updates), shift)

    def centers(self) -> np.ndarray:
        return self._centers.values.get()

    def _selecting(self) -> Callable[[], None]:
        assigner, count = self._assigner, len(self.labels)
        blocks = striding_blocks(count, _SELECTED_ROWS_A_BLOCK, 3)
        bounds = self._status, self.labels, self._gaps, count, self._drifts, self._centers.n_clusters
        lists = assigner.first_tier, assigner.list_lengths, assigner.list_storage
        return SELECT_ROWS[()].bind(blocks, _THREADS, *bounds, *lists, self._counters, self._sums.changed)

    def _updating(self, sums: ClusterSums, relocated: bool) -> Callable[[], None]:
        rules = self._summands.grids, self._tolerance, relocated
        state = self._status, self._shifts, self._counters, self._drifts, *self._centers
        return UPDATE_CENTERS[()].bind(self._center_blocks, _THREADS, *sums, *rules, *state)
