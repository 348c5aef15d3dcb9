"""Finds equal rows, which callers merge before the rounds start."""

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import REALS, striding_blocks
from gpuclust.backends.protocol import Rows

FIND_EQUAL_ROWS = Kernel("equal_rows.cu", "find_equal_rows", REALS)

_THREADS = 256


def first_equal_rows(x: Rows) -> np.ndarray:
    slot_bits = x.count.bit_length() + 1
    slots, firsts = cupy.full(2**slot_bits, -1, np.int32), cupy.empty(x.count, np.int32)
    for out in (None, firsts):
        FIND_EQUAL_ROWS[x.values.dtype](
            striding_blocks(x.count, _THREADS), _THREADS, x.values, x.count, x.width, slots, slot_bits, out
        )
    return firsts.get()
