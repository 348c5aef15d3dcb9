"""The float32 filter: squared distances by the dot-product expansion, with a bound on their error.

Rows and centres are moved near the origin, scaled by a power of two, and rounded to float32, giving x and
c. Let u = 2**-24, N = |x|^2 + |c|^2, and m be the tile's `rounding_depth`. Then |x|^2 + |c|^2 - 2 x.c differs
from the scaled reference distance by at most

    4 u N   for rounding x and c, since the distance moves by u (|x| + |c|) at most,
    m u N   for the dot product, since 2 |x| |c| <= N,
    m u N   for the two norms,
    6 u N   for shrinking the norms and adding the three terms,

and by `tiny` for underflow. With e = (2 m + 16) u, which leaves room for second-order terms and for the
reference's own rounding, the *low estimate*

    low = (1 - e) |x|^2 + (1 - e) |c|^2 - 2 x.c - tiny

is never above the distance, and the distance is never above low + 2 e N + 2 tiny. The bound is per pair, so
an outlier widens only its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner
from gpuclust.backends.cpu.pointers import Pointer, frozen
from gpuclust.backends.cpu.simd import (
    BLOCK_COLUMNS,
    Vector,
    broadcast,
    convert,
    lane_sum,
    load_part,
    multiply_add,
    store_part,
)
from gpuclust.backends.cpu.tile import rounding_depth
from gpuclust.backends.protocol import Rows

ROUNDING = 2.0**-24
TOP_EXPONENT = 48  # scaled values stay below 2**48: squares cannot overflow, and seldom underflow
_ORIGIN_SAMPLES = 15, 127


def float32_scale(largest: float) -> float:
    """The power of two, itself a float32 number if `largest` is, that brings `largest` to the top."""
    exponent = TOP_EXPONENT - math.frexp(largest)[1]
    return math.ldexp(1.0, min(exponent, 126) if largest > 2.0**-150 else exponent)


class Frame(NamedTuple):
    """A table, and how the filter sees it: as `value * scale + offset`."""

    table: Any
    width: int
    offsets: Any
    scale: Any
    error: np.float32  # e
    tiny: np.float32

    @classmethod
    def around(cls, x: Rows, centers: np.ndarray | None = None) -> "Frame":
        largest = (
            x.extent.largest if centers is None else max(x.extent.largest, centers.max(), -centers.min())
        )
        # The origin affects only speed. A median ignores outliers.
        n_sampled = min(max(x.count // 256, _ORIGIN_SAMPLES[0]), _ORIGIN_SAMPLES[1])
        sample = np.sort(x.values[:: -(-x.count // n_sampled)], axis=0)
        # The scale must fit the rows' dtype, even if they are zeros beside centres too small for it.
        scale = min(float32_scale(largest), 2.0 ** (np.finfo(x.values.dtype).maxexp - 2))
        error = np.float32((2 * rounding_depth(x.width) + 16) * ROUNDING)
        dtype = x.values.dtype.type
        offsets = sample[len(sample) // 2] * dtype(-scale)
        return cls(frozen(x.values), x.width, offsets, dtype(scale), error, np.float32(x.width * 2.0**-120))


@inner
def prepare_center(frame: Frame, center: Pointer, doubled: Pointer) -> float:
    """Write -2 c, ready for `tile`, and return the centre's share of the low estimate."""
    norms = broadcast(0.0, BLOCK_COLUMNS)
    for column in range(0, frame.width, BLOCK_COLUMNS):
        left = frame.width - column
        offsets = convert(load_part(frame.offsets, column, left), np.float64)
        c = multiply_add(convert(load_part(center, column, left), np.float64), frame.scale, offsets)
        store_part(doubled, column, left, convert(c * -2.0, np.float32))
        norms = multiply_add(c, c, norms)
    return lane_sum(norms) * (1.0 - frame.error) - frame.tiny


@inner
def high_estimate(frame: Frame, low: Vector, norms: Vector) -> Vector:
    """A value that the distance D is never above, from the low estimate and |x|^2 alone.

    |c|^2 <= 2 |x|^2 + 2 D gives D <= (low + 6 e |x|^2 + 2 tiny) / (1 - 4 e); the constants round that up.
    """
    return (multiply_add(norms, 7.0 * frame.error, low) + 3.0 * frame.tiny) * (1.0 + 6.0 * frame.error)
