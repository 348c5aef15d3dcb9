"""Run one serial kernel on several threads, with a hand-over of microseconds.

A kernel has the form

    def work(board, worker, job):
        task = next_task(pointers(board), worker, FIRST_TASK)
        while task >= 0:
            ...
            task = next_task(pointers(board), worker, task)

The calling thread is worker 0. It posts a range of tasks for each worker, and whoever runs out takes from
the others, so a helper that starts late or never costs only its share of the speed. Helpers wait inside the
kernel for a moment before they go back to the pool: an iteration of k-means can be shorter than waking a
thread. Results must not depend on which worker does a task, and what changes between runs must be read from
arrays, after `next_task`.
"""

import os
import threading
import time
from queue import SimpleQueue
from typing import Any

import numpy as np

from gpuclust.backends.cpu.jit import inlined, inner
from gpuclust.backends.cpu.pointers import Pointer, at, atomic_add, atomic_load, atomic_swap, compare_and_swap
from gpuclust.backends.threads import thread_count

FIRST_TASK = np.int64(-1)

# Cells of the board. Those that threads fight over have a cache line each.
_WORKERS, _FIRST, _END, _SETTLED, _DISMISSED, _PENDING, _RANGES, _LINE = 0, 1, 2, 3, 8, 16, 24, 8
_LOW_HALF = 2**32 - 1

# Work is counted in multiply-adds of the tile loop, of which a core does some tens in a nanosecond.
_WORK_PER_THREAD = 1e6  # less than this does not pay for another thread
_WORK_PER_WAVE = 2e9  # after this much a thread returns to Python, where Ctrl-C is noticed
_POLLS = 400_000


@inner
def next_task(board: Pointer, worker: int, finished: int) -> int:
    """Report a finished task and claim another; -1 tells the kernel to return."""
    n_workers = board[_WORKERS]
    if finished >= 0:
        atomic_add(at(board, _PENDING), -1)
    elif worker == 0 and board[_END] > board[_FIRST]:
        first, count = board[_FIRST], board[_END] - board[_FIRST]
        board[_END] = first
        atomic_add(at(board, _PENDING), count)
        for owner in range(n_workers):
            start, end = first + count * owner // n_workers, first + count * (owner + 1) // n_workers
            atomic_swap(at(board, _RANGES + owner * _LINE), end << 32 | start)
    owner, idle = worker, 0
    while idle < _POLLS:
        cell = at(board, _RANGES + owner * _LINE)
        tasks = atomic_load(cell)
        start, end = tasks & _LOW_HALF, tasks >> 32
        if start < end:
            # Owners take from the front and others from the back, so rows tend to stay in one core's cache.
            if owner == worker and compare_and_swap(cell, tasks, tasks + 1):
                return start
            if owner != worker and compare_and_swap(cell, tasks, tasks - (1 << 32)):
                return end - 1
            continue
        if worker == 0 and atomic_load(at(board, _PENDING)) == 0:
            board[_SETTLED] = 1
            break
        if worker != 0 and atomic_load(at(board, _DISMISSED)):
            break
        owner = owner + 1 if owner + 1 < n_workers else 0
        idle += 1
    return -1


@inner
def next_task_or_pause(board: Pointer, worker: int, finished: int, work_done: float) -> int:
    """For tasks of unforeseen cost: after a wave's work the calling thread alone returns to Python."""
    if worker == 0 and work_done > _WORK_PER_WAVE:
        atomic_add(at(board, _PENDING), -1)
        return -1
    return next_task(board, worker, finished)


@inner
def post_tasks(board: Pointer, first: int, end: int) -> int:
    """Worker 0 starts another run from inside its kernel, and gets its first task."""
    board[_FIRST], board[_END], board[_SETTLED] = first, end, 0
    return next_task(board, np.int64(0), FIRST_TASK)


@inlined
def is_settled(board: Pointer) -> bool:
    """Whether worker 0 has seen all tasks of the last run finished."""
    return board[_SETTLED] != 0


def workers_for(work: float) -> int:
    """How many threads a job of so many multiply-adds should have."""
    wanted = int(work / _WORK_PER_THREAD)
    return min(wanted, thread_count()) if wanted > 1 else 1


def task_size(count: int, work_per_item: float, n_workers: int, multiple: int, most: int) -> int:
    """Items in a task: few enough to balance the workers and keep a task short, and a `multiple`."""
    size = min(count / (4 * n_workers if n_workers > 1 else 1), _WORK_PER_WAVE / 4 / work_per_item, most)
    return max(1, -int(-size // multiple)) * multiple


def runs_at_once(work: float) -> int:
    """How many runs of so much work a kernel may chain by `post_tasks` before progress is due."""
    return max(1, int(_WORK_PER_WAVE / work))


class Team:
    """A kernel bound to its job and to `n_workers` threads, to be run any number of times."""

    def __init__(self, kernel: Any, job: Any, n_workers: int) -> None:
        self._kernel, self._job = kernel, job
        self._board = np.zeros(_RANGES + n_workers * _LINE, np.int64)
        self._board[_WORKERS] = self._n_workers = n_workers
        self._absent = list(range(1, n_workers))
        if self._absent:
            kernel(self._board, 0, job)  # compile here, so that no helper ever holds Numba's lock at a fork

    def run(self, n_tasks: int, work_per_task: float) -> None:
        board = self._board
        wave = max(1, int(_WORK_PER_WAVE / work_per_task)) * self._n_workers
        for first in range(0, n_tasks, wave):
            if self._absent:
                _pool.summon(self)
            board[_FIRST], board[_END], board[_SETTLED] = first, min(first + wave, n_tasks), 0
            try:
                self._kernel(board, 0, self._job)
                while not board[_SETTLED]:
                    time.sleep(1e-5)  # a helper may be slow or have lost its core: let it have ours
                    if self._absent:
                        _pool.summon(self)
                    self._kernel(board, 0, self._job)
            except BaseException:
                board[_RANGES:] = 0  # or the helpers would work on after Ctrl-C
                raise

    def _help(self, worker: int) -> None:
        try:
            self._kernel(self._board, worker, self._job)
        finally:
            self._absent.append(worker)


class _Pool:
    """The helper threads, shared by all teams."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls: SimpleQueue[tuple[Team, int]] = SimpleQueue()
        self._lock = threading.Lock()
        self._n_threads = 0
        self._latest_board = np.zeros(_RANGES, np.int64)

    def summon(self, team: Team) -> None:
        with self._lock:
            self._latest_board[_DISMISSED] = 1
            self._latest_board = team._board
            self._latest_board[_DISMISSED] = 0
            while self._n_threads < team._n_workers - 1:
                threading.Thread(target=self._serve, name="gpuclust", daemon=True).start()
                self._n_threads += 1
        for _ in range(len(team._absent)):
            self._calls.put((team, team._absent.pop()))

    def _serve(self) -> None:
        while True:
            Team._help(*self._calls.get())


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)  # threads do not survive a fork
