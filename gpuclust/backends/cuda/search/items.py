"""Launches the many small kernels that give each item a thread, or a warp."""

from typing import Any

from gpuclust.backends.cuda.launch import Instance, Kernel
from gpuclust.backends.cuda.shapes import pieces

_THREADS = 256


def for_items(kernel: Kernel | Instance, threads: int, *args: Any) -> None:
    kernel(pieces(threads, _THREADS), _THREADS, *args)
