"""Silhouettes under several clusterings at once; `kernels/overlay_silhouette.cu` explains them."""

import math

import cupy
import numpy as np

from gpuclust.backends.cuda.arithmetic import (
    FOLDED_SQUARES_32,
    SIDE,
    SQUARES_32,
    SQUARES_64,
    choose_arithmetic,
)
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.panels import Panels
from gpuclust.backends.cuda.silhouette import ROUNDINGS, end_bits
from gpuclust.backends.overlay import Overlay
from gpuclust.backends.protocol import Array, Metric, Rows

SUM_BY_CLUSTER = Kernel(
    "overlay_silhouette.cu",
    "sum_by_cluster",
    [(policy.real, policy.name) for policy in (SQUARES_32, FOLDED_SQUARES_32, SQUARES_64)],
)
SCORE_OVERLAY = Kernel("overlay_silhouette.cu", "score_overlay")

SUMS_BYTES = 96 * 2**20
SLICES = 8  # so that some thousands of rows fill a large card


def overlay_silhouettes(x: Rows, overlay: Overlay, dtype: np.dtype) -> Array:
    arithmetic = choose_arithmetic(Metric("euclidean"), x.values.dtype, x.width, x.extent, dtype, ROUNDINGS)
    policy, n_clusters, segments = arithmetic.policy, len(overlay.sizes), math.ceil(x.count / SIDE)
    slice_segments = math.ceil(segments / SLICES)
    slices = math.ceil(segments / slice_segments)
    segment_sums = slices * n_clusters * SIDE
    most_tiles = SUMS_BYTES // (8 * segment_sums) * segments
    tile_cost = SIDE * SIDE * arithmetic.pair_cost(x.width)
    panels = Panels(segments, segments, tile_cost, most_tiles, whole_rows=True)

    order, _, cells, clusters, firsts, sizes = map(cupy.asarray, overlay)
    rows, ends = arithmetic.prepare(x.values, order), end_bits(overlay.starts)
    sums = cupy.empty(panels.x_step * segment_sums, np.float64)
    scores = cupy.empty((overlay.n_clusterings, x.count), np.float64)
    for panel in panels:
        SUM_BY_CLUSTER[policy.real, policy.name](
            (len(panel.x), slices),
            policy.threads,
            *(rows, x.count, x.width, arithmetic.power, arithmetic.fold_columns),
            *(panel.x.start, slice_segments, ends, cells, clusters, overlay.n_clusterings, n_clusters, sums),
        )
        SCORE_OVERLAY(
            (len(panel.x), overlay.n_clusterings),
            SIDE,
            *(sums, x.count, panel.x.start, slices, order, cells, clusters, firsts, sizes, scores),
        )
    return scores
