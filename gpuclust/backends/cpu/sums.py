"""Exact sums by cluster, and the means that follow from them. `backends.exact_sums` gives the formulas."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, aligned, at, frozen, pointers
from gpuclust.backends.cpu.simd import (
    BLOCK_COLUMNS,
    Vector,
    broadcast,
    convert,
    fused_multiply_add,
    lane_sum,
    load,
    load_part,
    reinterpret,
    store,
    store_part,
)
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.cpu.tile import round_up
from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.protocol import ClusterSums, Means, Rows

NO_WEIGHTS, NO_LABELS = frozen(np.empty(0)), frozen(np.empty(0, np.int32))
_SPLITTER = 1.5 * 2.0**52
_LOW_BITS = 2**32 - 1
_SPARE_BYTES = 2**26  # what the workers' ledgers may take even when the table is small


class Limbs(NamedTuple):
    units: Any
    size: int


_NO_LIMBS, _NO_ENTRIES = Limbs(np.empty(0), 0), np.empty(0, np.int64)


class Ledger(NamedTuple):
    """What each worker has added to and taken from each cluster since the last `collect`."""

    table: Any
    width: int
    row_weights: Any
    is_weighted: bool
    value_limbs: Limbs
    weight_limbs: Limbs
    n_clusters: int
    n_workers: int
    # For each worker and cluster: a flag that it was touched, the weight's limbs, then those of each block of
    # columns. Every part is whole vectors long.
    entries: Any
    header_size: int
    entry_size: int

    @classmethod
    def open(
        cls, x: Rows, weights: np.ndarray | None, n_clusters: int, grids: SumGrids, n_workers: int
    ) -> "Ledger":
        """It may serve fewer workers than asked, so that it takes no more memory than half the table."""
        header_size = round_up(1 + grids.weights.n_limbs, BLOCK_COLUMNS)
        entry_size = header_size + round_up(x.width, BLOCK_COLUMNS) * grids.values.n_limbs
        affordable = max(x.values.nbytes // 2, _SPARE_BYTES) // (8 * n_clusters * entry_size)
        n_workers = max(1, min(n_workers, affordable))
        return cls(
            frozen(x.values),
            x.width,
            NO_WEIGHTS if weights is None else frozen(weights),
            weights is not None,
            Limbs(grids.values.units(), grids.values.n_limbs),
            Limbs(grids.weights.units(), grids.weights.n_limbs),
            n_clusters,
            n_workers,
            aligned((n_workers * n_clusters * entry_size,), np.int64, 0),
            header_size,
            entry_size,
        )

    @classmethod
    def unused(cls, x: Rows) -> "Ledger":
        """A stand-in of the right type, so that a kernel which only may book rows compiles once."""
        return cls(frozen(x.values), 0, NO_WEIGHTS, False, _NO_LIMBS, _NO_LIMBS, 0, 0, _NO_ENTRIES, 0, 0)

    def zero_sums(self) -> ClusterSums:
        return ClusterSums(
            np.zeros((self.n_clusters, self.value_limbs.size, self.width), np.int64),
            np.zeros((self.n_clusters, self.weight_limbs.size), np.int64),
            np.zeros(1, np.int64),
        )


@inner
def move_row(ledger: Ledger, worker: int, row: int, source: int, target: int) -> None:
    """Book a row into cluster `target` and out of `source`, which is -1 for none."""
    entries = at(ledger.entries, worker * ledger.n_clusters * ledger.entry_size)
    gains, losses = at(entries, target * ledger.entry_size), at(entries, max(source, 0) * ledger.entry_size)
    gains[0] = losses[0] = 1
    weight = rest = ledger.row_weights[row] if ledger.is_weighted else 1.0
    for limb in range(ledger.weight_limbs.size):
        splitter = ledger.weight_limbs.units[limb] * _SPLITTER
        rounded = rest + splitter
        rest -= rounded - splitter
        units = np.float64(rounded).view(np.int64) - np.float64(splitter).view(np.int64)
        gains[1 + limb] += units
        losses[1 + limb] -= units if source >= 0 else 0
    position = ledger.header_size
    for column in range(0, ledger.width, BLOCK_COLUMNS):
        values = load_part(ledger.table, row * ledger.width + column, ledger.width - column)
        rests = convert(values, np.float64) * weight
        for limb in range(ledger.value_limbs.size):
            splitters = broadcast(ledger.value_limbs.units[limb] * _SPLITTER, BLOCK_COLUMNS)
            roundings = rests + splitters
            rests = rests - (roundings - splitters)
            amounts = reinterpret(roundings, np.int64) - reinterpret(splitters, np.int64)
            store(gains, position, load(gains, position, BLOCK_COLUMNS) + amounts)
            if source >= 0:
                store(losses, position, load(losses, position, BLOCK_COLUMNS) - amounts)
            position += BLOCK_COLUMNS


@kernel
def move_rows(ledger: Ledger, rows: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> None:
    for i in range(rows.size):
        move_row(pointers(ledger), np.int64(0), rows[i], sources[i], targets[i])


@kernel
def collect(ledger: Ledger, sums: ClusterSums) -> None:
    """Add the ledger to the sums, and clear it."""
    ledger, sums = pointers(ledger), pointers(sums)
    width, n_limbs = ledger.width, ledger.value_limbs.size
    for index in range(ledger.n_workers * ledger.n_clusters):
        entry, cluster = at(ledger.entries, index * ledger.entry_size), index % ledger.n_clusters
        if entry[0] == 0:
            continue
        entry[0] = 0
        for limb in range(ledger.weight_limbs.size):
            sums.weights[cluster * ledger.weight_limbs.size + limb] += entry[1 + limb]
            entry[1 + limb] = 0
        position = ledger.header_size
        for column in range(0, width, BLOCK_COLUMNS):
            for limb in range(n_limbs):
                amounts, start = (
                    load(entry, position, BLOCK_COLUMNS),
                    (cluster * n_limbs + limb) * width + column,
                )
                store_part(
                    sums.values,
                    start,
                    width - column,
                    load_part(sums.values, start, width - column) + amounts,
                )
                store(entry, position, amounts - amounts)
                position += BLOCK_COLUMNS


@inner
def _two_sum(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inner
def _read(sums: Pointer, stride: int, count: int, limbs: Limbs) -> tuple[Vector, Vector]:
    """The first `count` of several sums whose limbs lie `stride` apart, as a high and a low part."""
    high = low = broadcast(0.0, BLOCK_COLUMNS)
    for limb in range(limbs.size - 1, -1, -1):
        amounts = load_part(sums, limb * stride, count)
        tail = amounts & _LOW_BITS
        high, error = _two_sum(high, convert(tail, np.float64) * limbs.units[limb])
        low = low + error
        high, error = _two_sum(high, convert(amounts - tail, np.float64) * limbs.units[limb])
        low = low + error
    return _two_sum(high, low)


@kernel
def write_means(ledger: Ledger, sums: ClusterSums, means: Means) -> int:
    """Return how many clusters have no weight. Those keep the centre and residual that they had."""
    ledger, sums, means = pointers(ledger), pointers(sums), pointers(means)
    width, one, n_empty = ledger.width, np.int64(1), 0
    for cluster in range(ledger.n_clusters):
        highs, lows = _read(
            at(sums.weights, cluster * ledger.weight_limbs.size), one, one, ledger.weight_limbs
        )
        weight, weight_low = lane_sum(highs), lane_sum(lows)
        means.weights[cluster] = weight
        if weight == 0:
            n_empty += 1
            continue
        values = at(sums.values, cluster * ledger.value_limbs.size * width)
        for column in range(0, width, BLOCK_COLUMNS):
            place, left = cluster * width + column, width - column
            high, low = _read(at(values, column), width, left, ledger.value_limbs)
            quotient = high / weight
            correction = (
                (fused_multiply_add(quotient, -weight, high) + low) - quotient * weight_low
            ) / weight
            mean = quotient + correction
            store_part(means.centers, place, left, mean)
            store_part(means.residuals, place, left, correction - (mean - quotient))
    return n_empty


class _Booking(NamedTuple):
    ledger: Ledger
    labels: Any
    has_labels: bool
    n_rows: int
    task_rows: int


@kernel
def _book_rows(board: np.ndarray, worker: int, job: _Booking) -> None:
    job = pointers(job)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for row in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n_rows)):
            move_row(
                job.ledger, worker, row, np.int64(-1), np.int64(job.labels[row] if job.has_labels else 0)
            )
        task = next_task(pointers(board), worker, task)


def cluster_means(
    x: Rows, weights: np.ndarray | None, labels: np.ndarray | None, n_clusters: int, grids: SumGrids
) -> Means:
    ledger = _booked(x, weights, labels, n_clusters, grids)
    return _means(ledger, _collected(ledger, None))


def cluster_sums(
    x: Rows,
    weights: np.ndarray | None,
    labels: np.ndarray | None,
    n_clusters: int,
    grids: SumGrids,
    onto: ClusterSums | None = None,
) -> ClusterSums:
    return _collected(_booked(x, weights, labels, n_clusters, grids), onto)


def means_of(x: Rows, sums: ClusterSums, grids: SumGrids) -> Means:
    return _means(Ledger.open(x, None, len(sums.weights), grids, 1), sums)


def _booked(
    x: Rows, weights: np.ndarray | None, labels: np.ndarray | None, n_clusters: int, grids: SumGrids
) -> Ledger:
    row_work = 200 + 10 * x.width * grids.values.n_limbs
    ledger = Ledger.open(x, weights, n_clusters, grids, workers_for(x.count * row_work))
    task_rows = task_size(x.count, row_work, ledger.n_workers, 1, x.count)
    job = _Booking(
        ledger, NO_LABELS if labels is None else frozen(labels), labels is not None, x.count, task_rows
    )
    Team(_book_rows, job, ledger.n_workers).run(-(-x.count // task_rows), task_rows * row_work)
    return ledger


def _collected(ledger: Ledger, onto: ClusterSums | None) -> ClusterSums:
    sums = ledger.zero_sums() if onto is None else onto
    collect(ledger, sums)
    return sums


def _means(ledger: Ledger, sums: ClusterSums) -> Means:
    shape = ledger.n_clusters, ledger.width
    means = Means(np.zeros(shape), np.zeros(shape), np.zeros(ledger.n_clusters))
    write_means(ledger, sums, means)
    return means
