"""Finds equal rows with a hash table of row numbers."""

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, frozen, pointers, prefetch
from gpuclust.backends.protocol import Rows

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 16


@kernel
def _find(values: np.ndarray, hashes: np.ndarray, cells: np.ndarray, firsts: np.ndarray) -> None:
    """`cells` holds row numbers plus one, and its length is a power of two."""
    (n_rows, width), table, mask = values.shape, pointers(values), len(cells) - 1
    for row in range(n_rows):
        mixed = np.uint64(0)
        for column in range(width):
            bits = np.float64(table[row * width + column] + 0.0).view(np.uint64)  # -0.0 becomes 0.0
            bits += np.uint64(column) * _MIXER
            for _ in range(2):
                bits = (bits ^ (bits >> np.uint64(32))) * _MIXER
            mixed += bits ^ (bits >> np.uint64(29))  # a sum, so that no column waits for the one before
        hashes[row] = (mixed * _MIXER) >> np.uint64(24)
    for row in range(n_rows):
        prefetch(pointers(cells), hashes[min(row + _AHEAD, n_rows - 1)] & mask)
        cell, own = hashes[row] & mask, at(table, row * width)
        while cells[cell]:
            if hashes[cells[cell] - 1] == hashes[row]:
                other, column = at(table, (cells[cell] - 1) * width), 0
                while column < width and own[column] == other[column]:
                    column += 1
                if column == width:
                    break
            cell = (cell + 1) & mask
        if not cells[cell]:
            cells[cell] = row + 1
        firsts[row] = cells[cell] - 1


def first_equal_rows(x: Rows) -> np.ndarray:
    firsts, cells = np.empty(x.count, np.int32), np.zeros(2 << x.count.bit_length(), np.int32)
    _find(frozen(x.values), np.empty(x.count, np.int64), cells, firsts)
    return firsts
