"""Ward's centroids and their float32 images; see kernels/ward.cuh."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.merging.rounds import THREADS, State
from gpuclust.backends.cuda.rows import copy_rows
from gpuclust.backends.cuda.shapes import striding_blocks
from gpuclust.backends.protocol import Array, Rows

START_CENTROIDS = Kernel("ward.cu", "start_centroids")


class Centroids(NamedTuple):
    """In the order of the kernels' arguments."""

    integers: Array
    reals: Array
    n: int
    values: Array
    width: int


class Images(NamedTuple):
    values: Array
    lightness: Array
    frame: Array


def start_centroids(state: State, x: Rows) -> tuple[Centroids, Images]:
    shape = x.values.shape
    centroids = Centroids(*state, cupy.empty((*shape, 2)), x.width)
    images = Images(cupy.empty(shape, np.float32), cupy.empty(x.count, np.float32), Frame.of(x).for_centers)
    values = copy_rows(x.values, None, 0, np.dtype(np.float64))
    START_CENTROIDS(striding_blocks(values.size, THREADS), THREADS, *centroids, *images, values)
    return centroids, images
