"""A square block of distances, accurate to the promised digits in the cheapest arithmetic that allows it.

With u the unit roundoff, m the tile's `rounding_depth`, and N = |x|^2 + |y|^2 about the block's first row:

- Differences of stored values are off by (m + 2) u at most, whatever the offset. That serves float32 input
  up to `_FLOAT32_WIDTH` columns, and float64 input.
- Wide float64 rows use N - 2 x.y, which halves the work and is off by (2 m + 10) u N.
- Float64 directions wanted only in float32 are centred and rounded first, which moves a squared distance D
  by 2 u sqrt(2 N D).

In the last two cases a squared distance below `floor * N` is computed again from the table.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.filter import float32_scale
from gpuclust.backends.cpu.jit import inner
from gpuclust.backends.cpu.metrics import Angle, Minkowski, Plain, measure
from gpuclust.backends.cpu.pointers import Pointer, at, by_worker
from gpuclust.backends.cpu.simd import (
    BLOCK_COLUMNS,
    LANES,
    broadcast,
    convert,
    lane_bits,
    lane_sum,
    lanes_of,
    load,
    load_part,
    lowest_bit,
    multiply_add,
    sqrt,
    store,
)
from gpuclust.backends.cpu.tile import (
    Dot,
    Gaps,
    Squares,
    WidestGap,
    pack,
    panel_size,
    rounding_depth,
    squared_norms,
)
from gpuclust.backends.protocol import Metric, Rows

BLOCK = 128
STRIDE = BLOCK + LANES  # of a block's rows; not a power of two, which would crowd a few cache sets

_FLOAT32_WIDTH = 4096
_FLOAT32_RANGE = 2.0**80  # between magnitudes; within it no difference underflows when squared
_EXPANSION_WIDTH = 24
_EXPANSION_ERROR = 2e-11
_ROUNDED_WIDTH = 8
_ROUNDED_FLOOR = 1 / 128  # the rounding then adds 32 u at most


class Plan(NamedTuple):
    metric: Any
    width: int
    scale: Any
    unscale: float  # turns a block's values into distances
    is_expanded: bool
    floor: float
    takes_root: bool


class Scratch(NamedTuple):
    offsets: Any
    starts: Any
    rows: Any
    row_norms: Any
    panel: Any
    block: Any


def plan_blocks(x: Rows, y: Rows, metric: Metric, dtype: np.dtype, n_workers: int) -> tuple[Plan, Scratch]:
    width, stored = x.width, x.values.dtype
    largest, smallest = max(x.extent.largest, y.extent.largest), min(x.extent.smallest, y.extent.smallest)
    is_squared = metric.name in ("euclidean", "sqeuclidean", "cosine")
    if dtype != np.float32 or width > _FLOAT32_WIDTH or metric.name in ("minkowski", "haversine"):
        is_single = False
    elif stored == np.float32:
        is_single = largest <= smallest * _FLOAT32_RANGE
    else:
        is_single = metric.name == "cosine" and width >= _ROUNDED_WIDTH
    is_expanded = is_squared and not is_single and width >= _EXPANSION_WIDTH
    if is_expanded:
        floor = (2 * rounding_depth(width) + 10) * 2.0**-53 / _EXPANSION_ERROR
    else:
        floor = _ROUNDED_FLOOR if is_single and stored == np.float64 else 0.0
    policy = {
        "manhattan": Plain(Gaps()),
        "chebyshev": Plain(WidestGap()),
        "minkowski": Minkowski(float(metric.p)),
        "haversine": Angle(),
    }.get(metric.name, Plain(Dot() if is_expanded else Squares()))
    working = np.dtype(np.float32 if is_single else np.float64)
    moving = np.promote_types(working, stored)
    scale, takes_root = float32_scale(largest), metric.name == "euclidean"
    if not is_single:  # small values must not vanish when squared
        scale = 2.0**400 if largest < 2.0**-2 else 1.0
    unscale = (0.5 if metric.name == "cosine" else 1.0) / (
        scale**2 if is_squared and not takes_root else scale
    )
    scratch = by_worker(
        n_workers,
        (max(width, BLOCK), moving),
        (LANES, np.int64),
        (BLOCK * width, working),
        (BLOCK, working),
        (panel_size(max(width, BLOCK)), working),
        (BLOCK * STRIDE, working),
    )
    for array in scratch:
        array.fill(0)  # spare rows and lanes are computed too, and garbage can be slow
    return Plan(policy, width, moving.type(scale), unscale, is_expanded, floor, takes_root), Scratch(*scratch)


def work_per_block(width: int, metric: Metric, dtype: np.dtype) -> float:
    per_column = 100 if metric.name == "minkowski" else dtype.itemsize / 2
    return BLOCK * BLOCK * (per_column * width + (200 if metric.name == "haversine" else 30))


@inner
def _squared_distance(x: Pointer, y: Pointer, width: int) -> float:
    total = broadcast(0.0, BLOCK_COLUMNS)
    for column in range(0, width, BLOCK_COLUMNS):
        left = width - column
        gap = convert(load_part(x, column, left), np.float64) - convert(
            load_part(y, column, left), np.float64
        )
        total = multiply_add(gap, gap, total)
    return lane_sum(total)


@inner
def _squared_norm(row: Pointer, width: int) -> float:
    total = broadcast(0.0, BLOCK_COLUMNS)
    for column in range(0, width, BLOCK_COLUMNS):
        value = convert(load_part(row, column, width - column), np.float64)
        total = multiply_add(value, value, total)
    return lane_sum(total)


@inner
def load_rows(plan: Plan, own: Scratch, table: Pointer, rows: Pointer, n_rows: int) -> None:
    """Take up the listed rows as one side of the blocks to come."""
    width = plan.width
    if plan.floor:
        for column in range(width):
            own.offsets[column] = -plan.scale * table[rows[0] * width + column]
    for i in range(n_rows):
        source, target = at(table, rows[i] * width), at(own.rows, i * width)
        for column in range(width):
            target[column] = source[column] * plan.scale + own.offsets[column]
        if plan.floor:
            own.row_norms[i] = _squared_norm(target, width)


@inner
def fill_block(
    plan: Plan,
    own: Scratch,
    x: Pointer,
    rows: Pointer,
    n_rows: int,
    y: Pointer,
    others: Pointer,
    n_others: int,
) -> None:
    """Write the distances from the loaded `rows` of x to the `others` of y, divided by `unscale`."""
    width, lanes = plan.width, lanes_of(own.panel)
    for first in range(0, n_others, lanes):
        for lane in range(lanes):
            own.starts[lane] = others[min(first + lane, n_others - 1)] * width
        pack(y, own.starts, width, own.offsets, plan.scale, own.panel)
        strip = at(own.block, first)
        measure(plan.metric, own.panel, own.rows, n_rows, width, strip, np.int64(STRIDE))
        if plan.floor:
            norms, real = squared_norms(own.panel, width), (1 << min(lanes, n_others - first)) - 1
            for i in range(n_rows):
                both, squares = norms + own.row_norms[i], load(strip, i * STRIDE)
                if plan.is_expanded:
                    squares = multiply_add(squares, -2.0, both)
                    store(strip, i * STRIDE, squares)
                inexact = lane_bits(squares < both * plan.floor) & real
                while inexact:
                    lane = lowest_bit(inexact)
                    exact = _squared_distance(at(x, rows[i] * width), at(y, own.starts[lane]), width)
                    strip[i * STRIDE + lane] = exact * plan.scale * plan.scale
                    inexact &= inexact - 1
        if plan.takes_root:
            for i in range(n_rows):
                store(strip, i * STRIDE, sqrt(load(strip, i * STRIDE)))
