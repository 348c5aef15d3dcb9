"""The k nearest rows by a sweep.

A query keeps its least low estimates, a few more than k, each packed with its row into one integer. Its limit
falls to the last of them, or to a little above the k-th. Only then are the keys computed. Whatever is not on
the list is beyond the limit, so the answer is certain if the k-th key is below it.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, kernel
from gpuclust.backends.cpu.pointers import at, by_worker, pointers, share_of
from gpuclust.backends.cpu.reference import listed_distances
from gpuclust.backends.cpu.search.sweep import Scratch, Sweep, Sweeper
from gpuclust.backends.cpu.simd import LANES, Vector, load, maximum, minimum, store
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.cpu.tile import round_up

_STEP = 8  # entries moved at a time
_UNUSED = int(np.float32(np.inf).view(np.int32)) << 32
_ROW_MASK = 2**32 - 1


@inlined
def _low_of(entry: int) -> np.float32:
    return np.int32(entry >> 32).view(np.float32)


@inlined
def _enter(lists: "_Shortlists", sweep: Sweep, query: int, row: int, low: float) -> None:
    if low > lists.limits_by_query[query]:
        return
    entries = at(lists.entries, query * (lists.size + 1) + 1)
    entry = np.int64(np.float32(low if low > 0 else 0).view(np.int32)) << 32 | row
    for start in range(lists.size - _STEP, -1, -_STEP):
        store(
            entries,
            start,
            minimum(load(entries, start, _STEP), maximum(load(entries, start - 1, _STEP), entry)),
        )
        if entries[start - 1] < entry:
            break
    frame = sweep.table.frame
    beyond_kth = (_low_of(entries[lists.k - 1]) + 8 * frame.error * sweep.queries.shares[query]) * (
        1 + 8 * frame.error
    )
    lists.limits_by_query[query] = min(_low_of(entries[lists.size - 1]), beyond_kth + 16 * frame.tiny)


class _Shortlists(NamedTuple):
    k: int
    size: int
    entries: Any  # for each query: -1, then the list
    limits_by_query: Any
    limits_by_row: Any  # the same where the rows are the queries, else below everything

    def limits(self, _own: Scratch, row: int, left: int, _is_first: bool) -> Vector:
        return maximum(load(self.limits_by_row, left), self.limits_by_query[row])

    def hear(self, sweep: Sweep, _own: Scratch, row: int, other: int, low: float) -> None:
        _enter(self, sweep, row, other, low)
        if sweep.is_symmetric:
            _enter(self, sweep, other, row, low)


class _Scratch(NamedTuple):
    query: Any
    rows: Any
    zeros: Any
    keys: Any


class _Job(NamedTuple):
    sweep: Sweep
    lists: _Shortlists
    scratch: _Scratch
    task_queries: int
    keys: Any
    rows: Any
    is_doubtful: Any


@kernel
def _settle(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    sweep, lists, k, width = job.sweep, job.lists, job.lists.k, job.sweep.table.frame.width
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for query in range(
            task * job.task_queries, min((task + 1) * job.task_queries, sweep.queries.n_items)
        ):
            entries, limit, count = (
                at(lists.entries, query * (lists.size + 1) + 1),
                lists.limits_by_query[query],
                np.int64(0),
            )
            while count < lists.size and entries[count] != _UNUSED and _low_of(entries[count]) <= limit:
                own.rows[count], own.zeros[count] = entries[count] & _ROW_MASK, 0
                count += 1
            for column in range(width):
                own.query[column] = sweep.queries.frame.table[sweep.queries.rows[query] * width + column]
            listed_distances(sweep.table.frame.table, own.rows, own.query, own.zeros, count, width, own.keys)
            for i in range(1, count):  # nearly in order already
                key, row = own.keys[i], own.rows[i]
                while i and (key < own.keys[i - 1] or (key == own.keys[i - 1] and row < own.rows[i - 1])):
                    own.keys[i], own.rows[i], i = own.keys[i - 1], own.rows[i - 1], i - 1
                own.keys[i], own.rows[i] = key, row
            job.is_doubtful[query] = count < k or not own.keys[k - 1] * sweep.squared_scale < limit
            for i in range(k):
                job.keys[query * k + i], job.rows[query * k + i] = own.keys[i], own.rows[i]
        task = next_task(pointers(board), worker, task)


def k_nearest(sweep: Sweep, k: int, n_spare: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keys and rows for each query, and whether more than `n_spare` near ties left them in doubt."""
    n_queries, size, width = sweep.queries.n_items, round_up(k + n_spare, _STEP), sweep.table.frame.width
    entries = np.full((n_queries, size + 1), _UNUSED)
    entries[:, 0] = -1
    limits = by_row = np.full(round_up(n_queries, LANES), np.inf, np.float32)
    limits[n_queries:] = -np.inf
    if sweep.is_symmetric:
        entries[:, 1] = np.arange(n_queries)
    else:
        by_row = np.full(len(sweep.table.shares), -np.inf, np.float32)
    lists = _Shortlists(k, size, entries, limits, by_row)
    Sweeper(sweep, size).run(lists)

    query_work = k * (300 + 30 * width)
    n_workers = workers_for(n_queries * query_work)
    task_queries = task_size(n_queries, query_work, n_workers, 1, n_queries)
    scratch = by_worker(
        n_workers, (width, np.float64), (size, np.int64), (size, np.int64), (size, np.float64)
    )
    found = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64), np.empty(n_queries, np.bool_)
    job = _Job(sweep, lists, _Scratch(*scratch), task_queries, *found)
    Team(_settle, job, n_workers).run(-(-n_queries // task_queries), task_queries * query_work)
    return job.keys, job.rows, job.is_doubtful
