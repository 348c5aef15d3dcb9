"""Builds the tree of bounding boxes that kernels/tree.cuh describes and walks."""

import time
from collections.abc import Iterator

import cupy
import numpy as np

from gpuclust.backends.cuda.hardware import current_hardware
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.rows import copy_rows
from gpuclust.backends.cuda.shapes import pieces
from gpuclust.backends.protocol import Array

CUT_LONG_RUNS = Kernel("tree_build.cu", "cut_long_runs")
CUT_SHORT_RUNS = Kernel("tree_build.cu", "cut_short_runs")
NODE_RANGES = Kernel("tree_build.cu", "node_ranges", ["int", "long long", "double"])
LOCATE_QUERIES = Kernel("tree_build.cu", "locate_queries")

WALK_THREADS = 128
_LEAF_BITS, _BLOCK_BITS, _RANGE_LEVELS = 3, 9, 8
LEAF_ROWS, _BLOCK_ROWS, _RANGE_THREADS = 1 << _LEAF_BITS, 1 << _BLOCK_BITS, 1 << (_RANGE_LEVELS - 1)
_FLOAT64 = np.dtype(np.float64)
_THREADS_A_MULTIPROCESSOR = 2048
_SHORT_LAUNCH_SECONDS = 0.02
_MOST_FILLINGS = 16


class Tree:
    """Over a float32 or float64 table. Building it never waits for the device, except inside CuPy's sort."""

    def __init__(self, values: Array) -> None:
        self.count, self.width = values.shape
        self.depth = ((self.count - 1) >> _LEAF_BITS).bit_length()
        self.rows = cupy.empty(self.count, np.int32)  # the row at each place
        self.points = cupy.empty(values.shape, np.float64)
        self._order(_as_float64(values))
        self.boxes = self.ranges(self.points)

    def ranges(self, values: Array) -> Array:
        """Each node's lowest and highest of `values`, which are by place: (nodes, columns, 2)."""
        width = values.size // self.count
        ranges = cupy.empty((2 << self.depth, width, 2), values.dtype)
        for level in range(self.depth, -1, -_RANGE_LEVELS):
            blocks = pieces(1 << level, _RANGE_THREADS)
            NODE_RANGES[values.dtype](blocks, _RANGE_THREADS, values, self.count, width, level, ranges)
        return ranges

    def sort_queries(self, values: Array) -> tuple[Array, Array]:
        """The queries as float64 in the tree's order, and the number that each had."""
        values = _as_float64(values)
        count = len(values)
        leaves = cupy.empty(count, np.int32)
        tree = self.boxes, self.count, self.width
        LOCATE_QUERIES(pieces(count, WALK_THREADS), WALK_THREADS, values, count, *tree, leaves)
        order = cupy.argsort(leaves, kind="stable")
        return copy_rows(values, order, 0, _FLOAT64), order.astype(np.int32)

    def _order(self, values: Array) -> None:
        table, blocks = (values, self.count, self.width), pieces(self.count, _BLOCK_ROWS)
        # One sort serves several levels. With few columns, the thin slabs that it leaves are soon cut across.
        levels_a_sort = 3 if self.width <= 3 else 2
        before = shuffle = None
        for run_bits in reversed(range(_BLOCK_BITS, self.depth + _LEAF_BITS, levels_a_sort)):
            rows, keys = cupy.empty(self.count, np.int32), cupy.empty(self.count, np.uint64)
            CUT_LONG_RUNS(blocks, _BLOCK_ROWS, *table, before, shuffle, run_bits + levels_a_sort, rows, keys)
            before, shuffle = rows, cupy.argsort(keys, kind="stable")
        CUT_SHORT_RUNS(blocks, _BLOCK_ROWS, *table, before, shuffle, self.rows, self.points)


def walk_batches(count: int, most: int = 2**31) -> Iterator[tuple[int, int, int]]:
    """The blocks, first query and end of each launch of a walk, short enough for Ctrl-C.

    What a walk costs is known only afterwards, so launches start at one filling of the card and grow while
    they are quick.
    """
    size, first = current_hardware().multiprocessors * _THREADS_A_MULTIPROCESSOR, 0
    most = min(most, _MOST_FILLINGS * size)  # a quick launch does not promise that the next rows are as easy
    while first < count:
        end, started = min(first + min(size, most), count), time.perf_counter()
        yield pieces(end - first, WALK_THREADS), first, end
        if end < count:
            cupy.cuda.get_current_stream().synchronize()
            size *= 4 if time.perf_counter() - started < _SHORT_LAUNCH_SECONDS else 1
        first = end


def _as_float64(values: Array) -> Array:
    return values if values.dtype == _FLOAT64 else copy_rows(values, None, 0, _FLOAT64)
