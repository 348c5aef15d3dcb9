"""Silhouettes under several clusterings, from one pass over the distances.

A task takes a block of rows, one to a lane, past all rows in cell order. It adds up their distances to a
cell, and then credits that sum to the cell's cluster in each clustering. Measuring a pair only once, as
`silhouette` does, would need every row's sums for every cluster at the same time.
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
from gpuclust.backends.cpu.pointers import Pointer, at, by_worker, frozen, pointers, share_of
from gpuclust.backends.cpu.simd import broadcast, convert, lanes_of, load, store
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, workers_for
from gpuclust.backends.overlay import Overlay
from gpuclust.backends.protocol import Metric, Rows

_EUCLIDEAN = Metric("euclidean")


class _Job(NamedTuple):
    plan: Plan
    scratch: Scratch
    overlay: Overlay
    table: Any
    n_rows: int
    n_clusterings: int
    sums: Any  # (workers, clusters * BLOCK)
    scores: Any


@inner
def _credit(job: _Job, distances: Pointer, first: int, count: int, sums: Pointer) -> None:
    """Add a vector of rows' distances to the `count` rows from `first` on."""
    overlay, lanes, place, end = job.overlay, load(distances, 0), first, first + count
    while place < end:
        cell = overlay.cells[place]
        stop, total = min(overlay.starts[cell + 1], end), broadcast(0.0, lanes)
        for partner in range(place - first, stop - first):
            total = total + convert(load(distances, partner * STRIDE), np.float64)
        for clustering in range(job.n_clusterings):
            slot = overlay.clusters[cell * job.n_clusterings + clustering] * BLOCK
            store(sums, slot, load(sums, slot, lanes) + total)
        place = stop


@inner
def _score(job: _Job, place: int, sums: Pointer) -> None:
    overlay = job.overlay
    for clustering in range(job.n_clusterings):
        own, outside = overlay.clusters[overlay.cells[place] * job.n_clusterings + clustering], np.inf
        for cluster in range(overlay.firsts[clustering], overlay.firsts[clustering + 1]):
            if cluster != own:
                outside = min(outside, sums[cluster * BLOCK] / overlay.sizes[cluster])
        inside = sums[own * BLOCK] / max(overlay.sizes[own] - 1, 1)
        larger = max(inside, outside)
        score = (outside - inside) / larger if overlay.sizes[own] > 1 and larger > 0 else 0.0
        job.scores[clustering * job.n_rows + overlay.order[place]] = score


@kernel
def _pass_all(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own, n_sums = pointers(arguments), share_of(arguments.scratch, worker), arguments.sums.shape[1]
    order, sums = job.overlay.order, at(job.sums, worker * n_sums)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        left = task * BLOCK
        n_own = min(BLOCK, job.n_rows - left)
        for slot in range(n_sums):
            sums[slot] = 0
        for top in range(0, job.n_rows, BLOCK):
            partners, n_partners = at(order, top), min(BLOCK, job.n_rows - top)
            load_rows(job.plan, own, job.table, partners, n_partners)
            fill_block(job.plan, own, job.table, partners, n_partners, job.table, at(order, left), n_own)
            for first in range(0, n_own, lanes_of(own.block)):
                _credit(job, at(own.block, first), top, n_partners, at(sums, first))
        for lane in range(n_own):
            _score(job, left + lane, at(sums, lane))
        task = next_task(pointers(board), worker, task)


def overlay_silhouettes(x: Rows, overlay: Overlay, dtype: np.dtype) -> np.ndarray:
    n_blocks = -(-x.count // BLOCK)
    task_work = n_blocks * work_per_block(x.width, _EUCLIDEAN, dtype)
    n_workers = workers_for(n_blocks * task_work)
    plan, scratch = plan_blocks(x, x, _EUCLIDEAN, dtype, n_workers)
    (sums,) = by_worker(n_workers, (len(overlay.sizes) * BLOCK, np.float64))
    scores = np.empty((overlay.n_clusterings, x.count))
    job = _Job(plan, scratch, overlay, frozen(x.values), x.count, overlay.n_clusterings, sums, scores)
    Team(_pass_all, job, n_workers).run(n_blocks, task_work)
    return scores
