"""Fills a `Triangle`'s matrix. The rows of a *band* have one length, so `tile` writes straight to it."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.merging.triangle import end_row
from gpuclust.backends.cpu.metrics import Angle, Minkowski, Plain, measure
from gpuclust.backends.cpu.pointers import aligned, at, frozen, pointers
from gpuclust.backends.cpu.simd import LANES, lanes_of, load, sqrt, store
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, workers_for
from gpuclust.backends.cpu.tile import Gaps, Reference, WidestGap, round_up
from gpuclust.backends.protocol import Metric, Rows

_BAND = 32
_SKEW = 8  # keeps a column's entries from crowding a few cache sets
_PANEL = LANES // 2
_ENTRY_WORK = 60


def stored_bytes(n_rows: int) -> int:
    n_bands = -(-n_rows // _BAND)
    return 8 * _BAND * n_bands * (_BAND * (n_bands + 1) // 2 + _SKEW)


def _empty_matrix(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """With the starts of the rows of whole bands."""
    lengths = (np.arange(round_up(n_rows, _BAND), dtype=np.int64) // _BAND + 1) * _BAND + _SKEW
    return aligned((stored_bytes(n_rows) // 8,), np.float64), np.cumsum(lengths) - lengths


class _Measuring(NamedTuple):
    metric: Any
    takes_root: bool
    factor: float
    width: int
    rows: Any
    panels: Any
    matrix: Any
    starts: Any


@kernel
def _measure(board: np.ndarray, worker: int, job: _Measuring) -> None:
    job = pointers(job)
    band = next_task(pointers(board), worker, FIRST_TASK)
    while band >= 0:
        top, width = band * _BAND, job.width
        rows, stride = at(job.rows, top * width), top + _BAND + _SKEW
        for left in range(0, top + _BAND, lanes_of(job.panels)):
            strip = at(job.matrix, job.starts[top] + left)
            measure(job.metric, at(job.panels, left * width), rows, np.int64(_BAND), width, strip, stride)
            for i in range(_BAND):
                totals = load(strip, i * stride)
                store(strip, i * stride, sqrt(totals) if job.takes_root else totals * job.factor)
        for slot in range(top, top + _BAND):
            end_row(at(job.matrix, job.starts[slot]), slot)
        band = next_task(pointers(board), worker, band)


def measured_costs(x: Rows, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """The matrix, and where each row starts."""
    matrix, starts = _empty_matrix(x.count)
    rows = np.zeros((len(starts), x.width))
    rows[: x.count] = x.values
    panels = aligned((len(rows) // _PANEL, x.width, _PANEL), np.float64)
    panels[:] = rows.reshape(-1, _PANEL, x.width).transpose(0, 2, 1)
    policy = {
        "manhattan": Plain(Gaps(Reference().run)),
        "chebyshev": Plain(WidestGap()),
        "minkowski": Minkowski(float(metric.p)),
        "haversine": Angle(),
    }.get(metric.name, Plain(Reference()))
    factor = 0.5 if metric.name == "cosine" else 1.0
    job = _Measuring(policy, metric.name == "euclidean", factor, x.width, rows, panels, matrix, starts)
    _run(_measure, job, len(starts), _ENTRY_WORK + x.width * (100 if metric.name == "minkowski" else 4))
    return matrix, starts[: x.count]


class _Copying(NamedTuple):
    given: Any
    origins: Any  # the entry for the rows i < j is `given[origins[i] + j]`
    n_rows: int
    squares: bool
    matrix: Any
    starts: Any


@kernel
def _copy(board: np.ndarray, worker: int, job: _Copying) -> None:
    job = pointers(job)
    band = next_task(pointers(board), worker, FIRST_TASK)
    while band >= 0:
        top, end = band * _BAND, min((band + 1) * _BAND, job.n_rows)
        for left in range(0, end, _BAND):
            for slot in range(top, end):
                row = at(job.matrix, job.starts[slot])
                for other in range(left, min(left + _BAND, slot)):
                    entry = (
                        np.float64(job.given[job.origins[other] + slot]) + 0.0
                    )  # which turns -0.0 into 0.0
                    row[other] = entry * entry if job.squares else entry
        for slot in range(top, end):
            end_row(at(job.matrix, job.starts[slot]), slot)
        band = next_task(pointers(board), worker, band)


def given_costs(x: Rows, n_rows: int, squares: bool) -> tuple[np.ndarray, np.ndarray]:
    """As `measured_costs`, from a square or a condensed matrix."""
    matrix, starts = _empty_matrix(n_rows)
    numbers = np.arange(n_rows, dtype=np.int64)
    origins = numbers * n_rows - ((numbers + 1) * (numbers + 2) // 2 if x.count == 1 else 0)
    _run(
        _copy, _Copying(frozen(x.values), origins, n_rows, squares, matrix, starts), len(starts), _ENTRY_WORK
    )
    return matrix, starts[:n_rows]


def _run(fill: Any, job: Any, n_rows: int, entry_work: float) -> None:
    Team(fill, job, workers_for(n_rows**2 / 2 * entry_work)).run(
        n_rows // _BAND, _BAND * n_rows * entry_work / 2
    )
