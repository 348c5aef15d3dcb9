"""Passes the turn between a schedule and a space, for many rounds within one kernel call.

A schedule's `decide` reads what the seekers found, records merges, and lists the next seekers. A space's
`prepare` applies those merges and returns a number of tasks and the work in each; any worker may `perform`
one; `conclude` leaves the answers on the agenda. The calling thread does everything but `perform`, and
keeps small rounds to itself. A space is rebuilt once it is down to `too_sparse_at` clusters.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel, policy_method
from gpuclust.backends.cpu.merging.agenda import APPLIED, MERGED, SEARCHES, SEEKERS, Agenda
from gpuclust.backends.cpu.pointers import pointers
from gpuclust.backends.cpu.team import FIRST_TASK, Team, is_settled, next_task, post_tasks
from gpuclust.backends.merge_protocol import Merges

_WORK_TO_SHARE = 2e5  # a round with less is over before a helper has heard of it
_WORK_PER_CALL = 2e8  # for each worker; only Python can call back a helper that has given up waiting
_SECONDS_PER_ADVANCE = 0.05
_POSTED = -1  # in place of the last of the tasks that the calling thread keeps

# Cells of `_Job.turn`. Tasks are posted under their number plus one, as a team's run starts with a task 0.
_NEXT_TASK, _N_TASKS, _TASK_WORK, _HAS_TEAM = range(4)

_decide, _prepare, _perform, _conclude = map(policy_method, ("decide", "prepare", "perform", "conclude"))


class _Job(NamedTuple):
    agenda: Agenda
    schedule: Any
    space: Any
    n_workers: int
    rebuild_at: int  # applied merges
    turn: Any


@kernel
def _relay(cells: np.ndarray, worker: int, arguments: _Job) -> None:
    job, board = pointers(arguments), pointers(cells)
    agenda, turn, spent = job.agenda, job.turn, 0
    task, own_end = next_task(board, worker, FIRST_TASK), _POSTED
    while True:
        while task >= 0:
            if task:
                _perform(job.space, agenda, worker, task - 1)
            if task == own_end:
                break
            task = task + 1 if own_end != _POSTED else next_task(board, worker, task)
        if worker or not (is_settled(board) and turn[_HAS_TEAM]) or spent > _WORK_PER_CALL * job.n_workers:
            return
        if turn[_NEXT_TASK] == turn[_N_TASKS]:
            if turn[_N_TASKS]:
                _conclude(job.space, agenda)
                agenda.counts[SEARCHES] += agenda.counts[SEEKERS]
                _decide(job.schedule, agenda)
            turn[_NEXT_TASK] = turn[_N_TASKS] = 0
            if agenda.counts[MERGED] == agenda.n_rows - 1 or agenda.counts[APPLIED] >= job.rebuild_at:
                return
            turn[_N_TASKS], turn[_TASK_WORK] = _prepare(job.space, agenda, job.n_workers)
            agenda.counts[APPLIED] = agenda.counts[MERGED]
        first, task_work = turn[_NEXT_TASK], turn[_TASK_WORK]
        end = min(turn[_N_TASKS], first + job.n_workers * (4 + int(_WORK_PER_CALL / task_work)))
        turn[_NEXT_TASK] = end
        spent += (end - first) * task_work
        if job.n_workers == 1 or end - first == 1 or (end - first) * task_work < _WORK_TO_SHARE:
            task, own_end = first + 1, end
        else:
            task, own_end = post_tasks(board, first + 1, end + 1), _POSTED


class CpuMerging:
    """`build` makes a space for the live clusters, given the last one, and again as they thin out."""

    def __init__(self, agenda: Agenda, schedule: Any, build: Callable[[Any], Any], n_workers: int) -> None:
        self._agenda, self._schedule, self._build, self._n_workers = agenda, schedule, build, n_workers
        self._job: _Job | None = None

    @property
    def n_searches(self) -> int:
        return int(self._agenda.counts[SEARCHES])

    def advance(self) -> int:
        counts, due = self._agenda.counts, time.monotonic() + _SECONDS_PER_ADVANCE
        while (n_left := self._agenda.n_rows - int(counts[MERGED])) > 1 and time.monotonic() < due:
            job = self._job
            if job is None or (counts[APPLIED] >= job.rebuild_at and not job.turn[_N_TASKS]):
                self._rebuild()
            self._team.run(1, 1)
        return n_left

    def merges(self) -> Merges:
        return self._agenda.merges

    def _rebuild(self) -> None:
        space, n_rows = self._build(self._job and self._job.space), self._agenda.n_rows
        rebuild_at = n_rows - space.too_sparse_at()
        turn = np.zeros(4, np.int64)
        self._job = _Job(self._agenda, self._schedule, space, self._n_workers, rebuild_at, turn)
        self._team = Team(_relay, self._job, self._n_workers)
        turn[_HAS_TEAM] = 1  # the team has made a trial call, without its helpers
