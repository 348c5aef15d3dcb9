"""The distance matrix."""

import math

import cupy
import numpy as np

from gpuclust.backends.cuda.arithmetic import (
    FOLDED_SQUARES_32,
    POLICIES,
    SIDE,
    SQUARES_32,
    SQUARES_64,
    choose_arithmetic,
)
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.panels import Panels
from gpuclust.backends.protocol import Array, Extent, Metric, Rows

# Distances to a few centres are Euclidean, so only those have a narrow tile.
_NARROW_POLICIES = (SQUARES_32, FOLDED_SQUARES_32, SQUARES_64)
_NARROW_X_ROWS, _NARROW_Y_ROWS, _NARROW_THREADS = 128, 16, 128

PAIRWISE_TILE = Kernel(
    "pairwise.cu",
    "pairwise_tile",
    [(policy.real, policy.name, False) for policy in POLICIES]
    + [(policy.real, policy.name, True) for policy in _NARROW_POLICIES],
)

_ROUNDINGS = 1e-5 * 2**24 - 1  # one is left for the products of errors
# Below this a pair takes less time to measure again than to store, and mirrored stores are more scattered.
_LEAST_COST_TO_MIRROR = 40


def pairwise(x: Rows, y: Rows | None, metric: Metric, dtype: np.dtype) -> Array:
    dtype = np.dtype(dtype)
    other = x if y is None else y
    extent = Extent(
        max(x.extent.largest, other.extent.largest), min(x.extent.smallest, other.extent.smallest)
    )
    arithmetic = choose_arithmetic(metric, x.values.dtype, x.width, extent, dtype, _ROUNDINGS)
    policy, cost = arithmetic.policy, arithmetic.pair_cost(x.width)
    x_values = arithmetic.prepare(x.values)
    y_values = x_values if y is None else arithmetic.prepare(y.values)

    narrow = policy in _NARROW_POLICIES and other.count <= 2 * _NARROW_Y_ROWS
    mirror = y is None and not narrow and cost >= _LEAST_COST_TO_MIRROR
    x_rows, y_rows, threads = (
        (_NARROW_X_ROWS, _NARROW_Y_ROWS, _NARROW_THREADS) if narrow else (SIDE, SIDE, policy.threads)
    )
    kernel = PAIRWISE_TILE[policy.real, policy.name, narrow]
    matrix = cupy.empty((x.count, other.count), dtype)
    outputs = (matrix, None) if dtype == policy.real else (None, matrix)
    tiles = math.ceil(x.count / x_rows), math.ceil(other.count / y_rows)
    for panel in Panels(*tiles, x_rows * y_rows * cost, upper=mirror):
        kernel(
            panel.grid,
            threads,
            *(x_values, x.count, panel.x.start * x_rows),
            *(y_values, other.count, panel.y.start * y_rows),
            *(x.width, arithmetic.power, arithmetic.fold_columns, arithmetic.unit),
            mirror,
            *outputs,
        )
    return matrix
