"""Tries a real kernel: CuPy counts devices happily where it cannot compile or launch anything."""

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.gpus import using

PROBE = Kernel("probe.cu", "probe")


def probe(ordinal: int) -> None:
    """Raise unless a kernel compiles, runs and gives the right answer on this device."""
    with using(ordinal):
        out = cupy.empty(32, np.int32)
        PROBE(1, 32, out, 7)
        if not np.array_equal(out.get(), np.arange(7, 39)):
            raise RuntimeError("it gave a wrong answer")
