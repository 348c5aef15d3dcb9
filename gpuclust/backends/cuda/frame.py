"""The shifted and scaled coordinates in which the k-means filters see a table; see kernels/frame.cuh."""

import math
from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import REALS, round_up
from gpuclust.backends.protocol import Array, Rows

CHOOSE_FRAME = Kernel("frame.cu", "choose_frame", REALS)

_THREADS = 256
_HEADER, _RUN = 4, 4
_LARGEST_ROW_EXPONENT = 20
# Beyond these, float32's flushed denormals or the reference distance's underflow would outgrow the slack.
_LARGEST_SCALE_EXPONENT = {np.dtype(np.float32): 64, np.dtype(np.float64): 220}


class Frame(NamedTuple):
    """The same numbers twice, on the device. They suit any rows of the table, and any centres."""

    for_rows: Array
    for_centers: Array

    @classmethod
    def of(cls, x: Rows) -> "Frame":
        dtype, size = x.values.dtype, _HEADER + round_up(x.width, _RUN)
        exponent = _LARGEST_ROW_EXPONENT - math.frexp(x.extent.largest)[1]
        scale = math.ldexp(1.0, min(exponent, _LARGEST_SCALE_EXPONENT[dtype]))
        frame = cls(cupy.empty(size, dtype), cupy.empty(size, np.float64))
        CHOOSE_FRAME[dtype](1, _THREADS, x.values, x.count, x.width, scale, *frame)
        return frame
