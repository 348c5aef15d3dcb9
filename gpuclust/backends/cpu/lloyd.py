"""Lloyd's iteration: an `Assigner` that books changes of label, and centres that follow the sums.

A small table's iteration is shorter than a call from Python, so one kernel call makes many.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.assignment import COUNT_STRIDE, Assigner, AssignmentJob, assign_task, work_per_row
from gpuclust.backends.cpu.assignment_steps import Bounds
from gpuclust.backends.cpu.center_groups import Centers, prepare_centers
from gpuclust.backends.cpu.filter import ROUNDING
from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import at, pointers, share_of
from gpuclust.backends.cpu.sums import Ledger, collect, move_rows, write_means
from gpuclust.backends.cpu.team import (
    FIRST_TASK,
    Team,
    is_settled,
    next_task,
    next_task_or_pause,
    post_tasks,
    runs_at_once,
    workers_for,
)
from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.protocol import ClusterSums, Lloyd, Means, Outcome, Rows, Status

# Cells of `_Job.state`. The first three are a `Status`.
_OUTCOME, _N_UPDATES, _SHIFT, _PASSES_DUE, _IS_UPDATING = range(5)
_RUNNING, _SAME_LABELS, _SMALL_SHIFT, _EMPTY_CLUSTER = map(int, Outcome)


class _Job(NamedTuple):
    assignment: AssignmentJob
    n_tasks: int
    task_work: int
    sums: ClusterSums
    means: Means
    tolerance: float
    state: Any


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


@kernel
def _count_update(state: np.ndarray, shift: float, n_changed: int, tolerance: float) -> None:
    state[_OUTCOME] = _SAME_LABELS if n_changed == 0 else _SMALL_SHIFT if shift <= tolerance else _RUNNING
    state[_N_UPDATES] += 1
    state[_SHIFT] = shift


@inner
def _close_pass(job: AssignmentJob, sums: ClusterSums) -> None:
    """Count the changes. The drift is used up."""
    job.is_fresh[0] = sums.changed[0] = 0
    for worker in range(job.ledger.n_workers):
        sums.changed[0] += job.changes[COUNT_STRIDE * worker]
        job.changes[COUNT_STRIDE * worker] = 0
    for center in range(job.whole.centers.size):
        job.whole.bounds.drift[center] = job.whole.bounds.group_drift[job.whole.centers.group_of[center]] = 0


@kernel
def _iterate(cells: np.ndarray, worker: int, job: _Job) -> None:
    board, state, assignment, spent = pointers(cells), pointers(job.state), job.assignment, 0.0
    whole = assignment.whole
    task = next_task(board, worker, FIRST_TASK)
    while True:
        while task >= 0:
            assign_task(pointers(assignment), share_of(assignment.scratch, worker), worker, task)
            spent += job.task_work
            task = next_task_or_pause(board, worker, task, spent)
        if worker or not is_settled(board) or not state[_PASSES_DUE]:
            return
        state[_PASSES_DUE] -= 1
        _close_pass(pointers(assignment), pointers(job.sums))
        collect(assignment.ledger, job.sums)
        if not state[_IS_UPDATING]:
            return
        if write_means(assignment.ledger, job.sums, job.means):
            state[_OUTCOME] = _EMPTY_CLUSTER
            return
        shift = _move_centers(whole.centers, whole.bounds, job.means.centers, np.float64(whole.frame.scale))
        _count_update(job.state, shift, pointers(job.sums.changed)[0], job.tolerance)
        if state[_OUTCOME] != _RUNNING or not state[_PASSES_DUE]:
            return
        prepare_centers(whole.frame, whole.centers)
        task = post_tasks(board, np.int64(0), job.n_tasks)


class CpuLloyd(Lloyd):
    def __init__(
        self, x: Rows, weights: np.ndarray | None, centers: np.ndarray, grids: SumGrids, tolerance: float
    ) -> None:
        pass_work = x.count * work_per_row(*centers.shape)
        self._ledger = Ledger.open(x, weights, len(centers), grids, workers_for(pass_work))
        self._assigner = assigner = Assigner(x, centers, self._ledger)
        self._means = Means(np.empty(centers.shape), np.empty(centers.shape), np.empty(len(centers)))
        tasks, self._state = (assigner.n_tasks, assigner.task_work), np.zeros(5)
        sums = self._ledger.zero_sums()
        self._job = _Job(assigner.job, *tasks, sums, self._means, float(tolerance), self._state)
        self._team = Team(_iterate, self._job, assigner.n_workers)
        self.labels, self.iterations_per_status = assigner.labels, runs_at_once(pass_work)

    def assign(self) -> ClusterSums:
        return self._make_passes(1, is_updating=False)

    def iterate(self, count: int) -> ClusterSums:
        return self._make_passes(count, is_updating=True)

    def update(self, sums: ClusterSums) -> None:
        if self._state[_OUTCOME] != _RUNNING:
            return
        if write_means(self._ledger, sums, self._means):
            self._state[_OUTCOME] = _EMPTY_CLUSTER
        else:
            _count_update(self._state, self._move(), sums.changed[0], self._job.tolerance)

    def update_relocating(self, sums: ClusterSums, rows: np.ndarray, clusters: np.ndarray) -> None:
        relocated = ClusterSums(sums.values.copy(), sums.weights.copy(), sums.changed)
        move_rows(
            self._ledger, rows.astype(np.int64), self.labels[rows].astype(np.int64), clusters.astype(np.int64)
        )
        collect(self._ledger, relocated)
        write_means(self._ledger, relocated, self._means)
        centers, _, weights = self._means
        centers[weights == 0] = centers[weights.argmax()]
        _count_update(self._state, self._move(), sums.changed[0], self._job.tolerance)

    def move_to(self, centers: np.ndarray) -> None:
        self._means.centers[:] = centers
        self._move()
        self._state[_OUTCOME] = _RUNNING

    def status(self) -> Status:
        outcome, n_updates, shift, _, _ = self._state.tolist()
        return Status(Outcome(int(outcome)), int(n_updates), shift)

    def centers(self) -> np.ndarray:
        return self._assigner.centers.values[: len(self._means.centers)].copy()

    def _make_passes(self, count: int, is_updating: bool) -> ClusterSums:
        if self._state[_OUTCOME] == _RUNNING:
            prepare_centers(self._assigner.frame, self._assigner.centers)
            self._state[_PASSES_DUE], self._state[_IS_UPDATING] = count, is_updating
            self._team.run(self._job.n_tasks, 1)
        return self._job.sums

    def _move(self) -> float:
        assigner = self._assigner
        return _move_centers(
            assigner.centers, assigner.bounds, self._means.centers, float(assigner.frame.scale)
        )
