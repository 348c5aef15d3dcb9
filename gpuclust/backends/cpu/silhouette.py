"""Silhouettes with each pair measured once, in linear memory.

Rows are taken in cluster order, in blocks. Each row keeps a running sum of its distances to the cluster that
it is meeting, and closes it when that cluster ends. A block of pairs feeds the rows on both of its sides.
Blocks (i, j) with the same i + j share no rows, so they run together, and going through the sums i + j in
turn shows every row its partners in order. The bits therefore do not depend on the threads.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.blocks import (
    BLOCK,
    STRIDE,
    Plan,
    Scratch,
    fill_block,
    load_rows,
    plan_blocks,
    work_per_block,
)
from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, aligned, at, frozen, pointers, share_of
from gpuclust.backends.cpu.simd import convert, lanes_of, load, minimum, select, store
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.cpu.tile import pack, round_up
from gpuclust.backends.protocol import Metric, Partition, Rows


class _Tally(NamedTuple):
    """By place in cluster order, padded to whole blocks."""

    order: Any
    starts: Any
    clusters: Any
    running: Any
    inside: Any  # the sum of distances within the row's own cluster
    outside: Any  # the least mean distance to another


class _Job(NamedTuple):
    plan: Plan
    scratch: Scratch
    tally: _Tally
    table: Any
    n_rows: int
    zeros: Any
    wave: Any  # i + j, and the least i


@inner
def _fold(tally: _Tally, distances: Pointer, stride: int, first: int, count: int, place: int) -> None:
    """Show the rows from `place` on, one to a lane, their distances to `count` rows from `first` on."""
    lanes = load(distances, 0)
    running, row, end = load(tally.running, place, lanes), first, first + count
    while row < end:
        cluster = tally.clusters[row]
        cluster_end = tally.starts[cluster + 1]
        for partner in range(row - first, min(cluster_end, end) - first):
            running = running + convert(load(distances, partner * stride), np.float64)
        row = cluster_end
        if cluster_end <= end:
            is_own, outside = load(tally.clusters, place, lanes) == cluster, load(tally.outside, place, lanes)
            mean = running * (1.0 / (cluster_end - tally.starts[cluster]))
            store(tally.inside, place, select(is_own, running, load(tally.inside, place, lanes)))
            store(tally.outside, place, select(is_own, outside, minimum(outside, mean)))
            running = running - running
    store(tally.running, place, running)


@kernel
def _meet(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    tally, lanes = job.tally, lanes_of(own.block)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        top = (job.wave[1] + task) * BLOCK
        left = job.wave[0] * BLOCK - top
        rows, n_rows, n_others = (
            at(tally.order, top),
            min(BLOCK, job.n_rows - top),
            min(BLOCK, job.n_rows - left),
        )
        load_rows(job.plan, own, job.table, rows, n_rows)
        fill_block(job.plan, own, job.table, rows, n_rows, job.table, at(tally.order, left), n_others)
        for first in range(0, n_others, lanes):
            _fold(tally, at(own.block, first), np.int64(STRIDE), top, n_rows, left + first)
        for first in range(0, n_rows if left > top else 0, lanes):
            for lane in range(lanes):
                own.starts[lane] = (first + lane) * STRIDE
            pack(own.block, own.starts, n_others, job.zeros, arguments.zeros.dtype.type(1), own.panel)
            _fold(tally, own.panel, lanes, left, n_others, top + first)
        task = next_task(pointers(board), worker, task)


def _tally_pairs(x: Rows, tally: _Tally, metric: Metric, dtype: np.dtype) -> None:
    n_blocks, block_work = -(-x.count // BLOCK), work_per_block(x.width, metric, dtype)
    n_workers = workers_for(n_blocks / 2 * block_work)
    plan, scratch = plan_blocks(x, x, metric, dtype, n_workers)
    zeros, wave = np.zeros(BLOCK, scratch.block.dtype), np.empty(2, np.int64)
    team = Team(_meet, _Job(plan, scratch, tally, frozen(x.values), x.count, zeros, wave), n_workers)
    for diagonal in range(2 * n_blocks - 1):
        lowest = max(0, diagonal - n_blocks + 1)
        wave[:] = diagonal, lowest
        team.run(diagonal // 2 - lowest + 1, block_work)


class _MatrixJob(NamedTuple):
    tally: _Tally
    matrix: Any
    n_rows: int
    n_clusters: int
    task_rows: int


@kernel
def _read_rows(board: np.ndarray, worker: int, job: _MatrixJob) -> None:
    job = pointers(job)
    tally = job.tally
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for place in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n_rows)):
            distances = at(job.matrix, tally.order[place] * job.n_rows)
            for cluster in range(job.n_clusters):
                start, end, total = tally.starts[cluster], tally.starts[cluster + 1], 0.0
                for partner in range(start, end):
                    total += distances[tally.order[partner]]
                if cluster == tally.clusters[place]:
                    tally.inside[place] = total
                else:
                    tally.outside[place] = min(tally.outside[place], total / (end - start))
        task = next_task(pointers(board), worker, task)


def _tally_matrix(x: Rows, tally: _Tally) -> None:
    row_work = 100 * x.count
    n_workers = workers_for(x.count * row_work)
    task_rows = task_size(x.count, row_work, n_workers, 1, x.count)
    job = _MatrixJob(tally, frozen(x.values), x.count, len(tally.starts) - 1, task_rows)
    Team(_read_rows, job, n_workers).run(-(-x.count // task_rows), task_rows * row_work)


def silhouettes(x: Rows, partition: Partition, metric: Metric | None, dtype: np.dtype) -> np.ndarray:
    order, starts = (part.astype(np.int64) for part in partition)
    sizes, padded = np.diff(starts), (round_up(x.count, BLOCK),)
    clusters = np.zeros(padded, np.int64)
    clusters[: x.count] = np.repeat(np.arange(len(sizes)), sizes)
    sums = aligned(padded, np.float64, 0), aligned(padded, np.float64, 0), aligned(padded, np.float64, np.inf)
    tally = _Tally(order, starts, clusters, *sums)
    if metric is None:
        _tally_matrix(x, tally)
    else:
        _tally_pairs(x, tally, metric, dtype)
    partners = sizes[clusters[: x.count]] - 1
    inside, outside = tally.inside[: x.count] / np.maximum(partners, 1), tally.outside[: x.count]
    larger = np.maximum(inside, outside)
    scores = np.empty(x.count)
    scores[order] = np.divide(
        outside - inside, larger, out=np.zeros(x.count), where=(partners > 0) & (larger != 0)
    )
    return scores
