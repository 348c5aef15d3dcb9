"""Silhouettes from summaries of segments of the sorted rows; `kernels/silhouette.cu` explains them."""

import math

import cupy
import numpy as np

from gpuclust.backends.cuda.arithmetic import POLICIES, SIDE, choose_arithmetic
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.panels import Panels
from gpuclust.backends.protocol import Array, Metric, Partition, Rows

SUMMARISE_DISTANCES = Kernel(
    "silhouette.cu", "summarise_distances", [(policy.real, policy.name) for policy in POLICIES]
)
SUMMARISE_MATRIX = Kernel("silhouette.cu", "summarise_matrix", ["float", "double"])
MERGE_SUMMARIES = Kernel("silhouette.cu", "merge_summaries", ["float", "double"])

SUMMARY_BYTES = 48 * 2**20  # for each side of a panel
_SUMMARY_SIZE = 3 * SIDE  # values, for one tile
_GATHER_THREADS = 256
_GATHER_COST = 128
# A score errs by at most twice the relative error of a mean, to which a summary adds 20 roundings.
ROUNDINGS = 1e-5 * 2**24 / 2 - 21


def silhouettes(x: Rows, partition: Partition, metric: Metric | None, dtype: np.dtype) -> Array:
    tally = _Tally(partition)
    if metric is None:
        _tally_matrix(x, tally)
    else:
        _tally_distances(x, tally, metric, np.dtype(dtype))
    return tally.scores


def end_bits(starts: np.ndarray) -> Array:
    """For each segment, a bit for each of its rows that is the last before one of `starts`."""
    is_last = np.zeros(math.ceil(starts[-1] / SIDE) * SIDE, bool)
    is_last[starts[1:] - 1] = True
    return cupy.asarray(np.packbits(is_last, bitorder="little").view(np.uint64))


class _Tally:
    """The clusters as the kernels see them, and what each sorted row has learnt so far."""

    def __init__(self, partition: Partition) -> None:
        self.count = len(partition.order)
        self.segments = math.ceil(self.count / SIDE)
        starts = np.asarray(partition.starts)
        first_clusters = np.searchsorted(starts, np.arange(self.segments) * SIDE, side="right") - 1

        self.order = cupy.asarray(np.ascontiguousarray(partition.order, np.int64))
        self.ends = end_bits(starts)
        self._cluster_starts = cupy.asarray(starts[first_clusters].astype(np.int32))
        self._open_sums, self._nearests, self.within, self.scores = (
            cupy.empty(self.count, np.float64) for _ in range(4)
        )

    def merge(self, summaries: Array, rows: range, segments: range) -> None:
        """Each segment of `rows` must meet all segments in rising order."""
        MERGE_SUMMARIES[summaries.dtype](
            len(rows),
            SIDE,
            *(summaries, self.count, rows.start, segments.start, len(segments)),
            *(self.ends, self._cluster_starts, self.order),
            *(self._open_sums, self._nearests, self.within, self.scores),
        )


def _tally_distances(x: Rows, tally: _Tally, metric: Metric, dtype: np.dtype) -> None:
    arithmetic = choose_arithmetic(metric, x.values.dtype, x.width, x.extent, dtype, ROUNDINGS)
    policy = arithmetic.policy
    rows = arithmetic.prepare(x.values, tally.order)
    tile_cost = SIDE * SIDE * arithmetic.pair_cost(x.width)
    panels = Panels(tally.segments, tally.segments, tile_cost, _most_tiles(policy.real), upper=True)
    x_summaries = _summaries(panels, policy.real)
    y_summaries = _summaries(panels, policy.real) if panels.y_step < tally.segments else None

    # Rows meet the panels above their diagonal one as y, and then the rest as x: all in rising order.
    for panel in panels:
        on_diagonal = panel.x == panel.y
        SUMMARISE_DISTANCES[policy.real, policy.name](
            panel.grid,
            policy.threads,
            *(rows, x.count, x.width, arithmetic.power, arithmetic.fold_columns),
            *(panel.x.start, panel.y.start, tally.ends),
            *(x_summaries, x_summaries if on_diagonal else y_summaries, tally.within),
        )
        tally.merge(x_summaries, panel.x, panel.y)
        if not on_diagonal:
            tally.merge(y_summaries, panel.y, panel.x)


def _tally_matrix(x: Rows, tally: _Tally) -> None:
    real = np.dtype(np.float64)
    # Reads are scattered along a row. Blocks that share the row run together, so it comes from memory once.
    panels = Panels(
        tally.segments, tally.segments, SIDE * SIDE * _GATHER_COST, _most_tiles(real), whole_rows=True
    )
    summaries = _summaries(panels, real)
    for panel in panels:
        SUMMARISE_MATRIX[x.values.dtype](
            panel.grid,
            _GATHER_THREADS,
            *(x.values, x.count, tally.order, panel.x.start, tally.ends, summaries, tally.within),
        )
        tally.merge(summaries, panel.x, panel.y)


def _most_tiles(real: np.dtype) -> int:
    return SUMMARY_BYTES // (_SUMMARY_SIZE * real.itemsize)


def _summaries(panels: Panels, real: np.dtype) -> Array:
    return cupy.empty(panels.x_step * panels.y_step * _SUMMARY_SIZE, real)
