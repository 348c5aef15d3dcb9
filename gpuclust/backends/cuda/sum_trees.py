"""Tree sums of masses on the device, and draws from them; see kernels/sum_tree.cuh."""

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import WARP, pieces, striding_blocks
from gpuclust.backends.protocol import Array

SUM_FIRST_LEVEL = Kernel("sum_tree.cu", "sum_first_level")
SUM_UPPER_LEVELS = Kernel("sum_tree.cu", "sum_upper_levels")
DRAW_ROWS = Kernel("sum_tree.cu", "draw_rows")

_THREADS = 256
_CHILDREN_A_BLOCK = 4 * _THREADS


class SumTrees:
    """Trees over `n_rows` masses each. Whatever concerns one tree concerns the first."""

    def __init__(self, n_rows: int, n_trees: int = 1) -> None:
        levels = [pieces(n_rows, WARP)]
        while len(levels) < 2 or levels[-1] > 1:
            levels.append(pieces(levels[-1], WARP))
        self.n_rows, self.size = n_rows, sum(levels)
        self.nodes = cupy.empty((n_trees, self.size), np.float64)
        self.root = self.nodes[0, -1:]
        self._tickets = cupy.zeros(n_trees, np.int32)
        self._upper_blocks = striding_blocks(levels[0], _CHILDREN_A_BLOCK)

    def build(self, values: Array, weights: Array | None) -> None:
        blocks = striding_blocks(self.n_rows, _CHILDREN_A_BLOCK)
        SUM_FIRST_LEVEL(blocks, _THREADS, values, weights, self.n_rows, self.nodes)
        self.sum_upper_levels(1)

    def sum_upper_levels(self, n_trees: int) -> None:
        """Finish trees whose first level is written."""
        grid = n_trees, self._upper_blocks  # only the first dimension may pass 65,535
        SUM_UPPER_LEVELS(grid, _THREADS, self.nodes, self.n_rows, self.size, self._tickets)

    def total(self) -> float:
        return float(self.root.get()[0])

    def draw(self, values: Array, weights: Array | None, uniforms: Array) -> Array:
        """The row that each draw picks, from a tree built of these masses."""
        count = len(uniforms)
        rows = cupy.empty(count, np.int64)
        blocks = striding_blocks(count, _THREADS // WARP)
        DRAW_ROWS(blocks, _THREADS, self.nodes, values, weights, self.n_rows, uniforms, count, rows)
        return rows
