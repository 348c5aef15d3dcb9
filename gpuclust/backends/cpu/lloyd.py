"""Lloyd's iteration: an `Assigner` that books changes of label, and centres that follow the sums."""

import math

import numpy as np

from gpuclust.backends.cpu.assignment import Assigner, work_per_row
from gpuclust.backends.cpu.assignment_steps import Bounds
from gpuclust.backends.cpu.center_groups import Centers, prepare_centers
from gpuclust.backends.cpu.filter import ROUNDING
from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, pointers
from gpuclust.backends.cpu.sums import Ledger, collect, move_rows, write_means
from gpuclust.backends.cpu.team import workers_for
from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.protocol import ClusterSums, Means, Outcome, Rows, Status


@kernel
def _move_centers(centers: Centers, bounds: Bounds, targets: np.ndarray, scale: float) -> float:
    """Put the centres on `targets`, note their drift for the bounds, and return the shift."""
    width, shift = targets.shape[1], 0.0
    centers, bounds = pointers(centers), pointers(bounds)
    for center in range(centers.size):
        old, new, distance = at(centers.values, center * width), at(pointers(targets), center * width), 0.0
        for column in range(width):
            distance += (old[column] - new[column]) * (old[column] - new[column])
            old[column] = new[column]
        shift += distance
        bounds.drift[center] = (bounds.drift[center] + math.sqrt(distance) * scale) * (1 + 4 * ROUNDING)
        group = centers.group_of[center]
        bounds.group_drift[group] = max(bounds.group_drift[group], bounds.drift[center])
    return shift


class CpuLloyd:
    iterations_per_status = 1

    def __init__(
        self, x: Rows, weights: np.ndarray | None, centers: np.ndarray, grids: SumGrids, tolerance: float
    ) -> None:
        n_workers = workers_for(x.count * work_per_row(*centers.shape))
        self._ledger = Ledger.open(x, weights, len(centers), grids, n_workers)
        self._assigner = Assigner(x, centers, self._ledger)
        self._sums = self._ledger.zero_sums()
        self._means = Means(np.empty(centers.shape), np.empty(centers.shape), np.empty(len(centers)))
        self._tolerance = tolerance
        self._status = Status(Outcome.RUNNING, 0, 0.0)
        self.labels = self._assigner.labels

    def assign(self) -> ClusterSums:
        if self._status.outcome == Outcome.RUNNING:
            assigner = self._assigner
            assigner.run()
            self._sums.changed[0] = sum(assigner.changes.tolist())
            for used in (assigner.changes, assigner.bounds.drift, assigner.bounds.group_drift):
                used.fill(0)
            collect(self._ledger, self._sums)
        return self._sums

    def update(self, sums: ClusterSums) -> None:
        if self._status.outcome != Outcome.RUNNING:
            return
        if write_means(self._ledger, sums, self._means):
            self._status = self._status._replace(outcome=Outcome.EMPTY_CLUSTER)
        else:
            self._finish_update(sums)

    def update_relocating(self, sums: ClusterSums, rows: np.ndarray, clusters: np.ndarray) -> None:
        relocated = ClusterSums(sums.values.copy(), sums.weights.copy(), sums.changed)
        move_rows(
            self._ledger, rows.astype(np.int64), self.labels[rows].astype(np.int64), clusters.astype(np.int64)
        )
        collect(self._ledger, relocated)
        write_means(self._ledger, relocated, self._means)
        centers, _, weights = self._means
        centers[weights == 0] = centers[weights.argmax()]
        self._finish_update(sums)

    def move_to(self, centers: np.ndarray) -> None:
        self._means.centers[:] = centers
        self._move()
        self._status = self._status._replace(outcome=Outcome.RUNNING)

    def status(self) -> Status:
        return self._status

    def centers(self) -> np.ndarray:
        return self._assigner.centers.values[: len(self._means.centers)].copy()

    def _move(self) -> float:
        assigner = self._assigner
        shift = _move_centers(
            assigner.centers, assigner.bounds, self._means.centers, float(assigner.frame.scale)
        )
        prepare_centers(assigner.frame, assigner.centers)
        return shift

    def _finish_update(self, sums: ClusterSums) -> None:
        shift = self._move()
        if sums.changed[0] == 0:
            outcome = Outcome.SAME_LABELS
        else:
            outcome = Outcome.SMALL_SHIFT if shift <= self._tolerance else Outcome.RUNNING
        self._status = Status(outcome, self._status.n_updates + 1, shift)
