"""Gower's distances."""

import cupy
import numpy as np

from gpuclust.backends.cuda.centers import upload_float64
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import pieces, striding_blocks
from gpuclust.backends.protocol import Array

GOWER = Kernel("gower.cu", "gower")

_THREADS, _ROWS_A_THREAD = 256, 4


def gower(x: Array, y: Array, weights: np.ndarray) -> Array:
    (width, n_rows), n_others = x.shape, y.shape[1]
    matrix = cupy.empty((n_rows, n_others), np.float64)
    blocks = striding_blocks(pieces(n_rows, _ROWS_A_THREAD) * n_others, _THREADS)
    GOWER(blocks, _THREADS, x, n_rows, y, n_others, width, upload_float64(weights), matrix)
    return matrix
