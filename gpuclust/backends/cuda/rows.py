"""Primitives that read each row of a table once."""

import math

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import REALS, striding_blocks
from gpuclust.backends.protocol import Array, Extent

MAGNITUDE_RANGE = Kernel("extent.cu", "magnitude_range", ["unsigned", "unsigned long long"])
COPY_ROWS = Kernel(
    "copy_rows.cu",
    "copy_rows",
    [
        ("float", "float", "float"),
        ("float", "double", "double"),
        ("double", "double", "double"),
        ("double", "float", "Split"),
    ],
)
UNIT_ROWS = Kernel("unit_rows.cu", "unit_rows", REALS)
SPHERE_POINTS = Kernel("sphere_points.cu", "sphere_points", REALS)

_THREADS = 256
_UNIT_ROWS_A_BLOCK = 128


def extent(values: Array) -> Extent:
    bits = np.dtype(f"u{values.dtype.itemsize}")
    found = cupy.zeros(2, bits)
    packs = values.nbytes // 16
    MAGNITUDE_RANGE[bits](striding_blocks(packs, _THREADS), _THREADS, values.view(bits), values.size, found)
    magnitudes = found.get()
    magnitudes[1:] = -magnitudes[1:]
    largest, smallest = magnitudes.view(values.dtype).tolist()
    return Extent(largest, smallest if smallest > 0 else math.inf)


def take(values: Array, indices: np.ndarray) -> Array:
    return copy_rows(values, cupy.asarray(np.ascontiguousarray(indices, np.int64)), 0, values.dtype)


def scaled(values: Array, exponent: int) -> Array:
    return copy_rows(values.reshape(-1, 1), None, exponent, np.dtype(np.float64)).reshape(values.shape)


def copy_rows(values: Array, order: Array | None, exponent: int, dtype: np.dtype) -> Array:
    """The rows in `order`, or all, times `2**exponent`. Float64 becomes float32 as two parts a column."""
    count = values.shape[0] if order is None else order.shape[0]
    width = values.shape[1]
    split = dtype.itemsize < values.dtype.itemsize
    copy = cupy.empty((count, 2 * width if split else width), dtype)
    kernel = COPY_ROWS[values.dtype, dtype, "Split" if split else dtype]
    kernel(striding_blocks(count * width, _THREADS), _THREADS, values, order, count, width, exponent, copy)
    return copy


def unit_rows(values: Array) -> Array:
    count, width = values.shape
    units = cupy.empty((count, width + 1), np.float64)
    blocks = math.ceil(count / _UNIT_ROWS_A_BLOCK)
    UNIT_ROWS[values.dtype](blocks, _UNIT_ROWS_A_BLOCK, values, count, width, units)
    return units


def sphere_points(values: Array) -> Array:
    count = values.shape[0]
    points = cupy.empty((count, 3), np.float64)
    SPHERE_POINTS[values.dtype](math.ceil(count / _THREADS), _THREADS, values, count, points)
    return points
