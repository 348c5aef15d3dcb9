"""Centres on the device, with the copies that assignment reads; see kernels/center_copies.cuh."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.halves import CHUNK_COLUMNS
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import WARP, round_up, striding_blocks
from gpuclust.backends.protocol import Array

COPY_CENTERS = Kernel("center_copies.cu", "copy_centers")

NARROW_PITCHES = (2, 4, 8)
_TILE_CENTERS = 64
_THREADS = 256


def upload_float64(values: np.ndarray) -> Array:
    return cupy.asarray(values, np.float64, order="C")


class Centers(NamedTuple):
    """Its fields are the last arguments of each kernel that moves centres."""

    values: Array
    n_clusters: int
    width: int
    frame: Array
    transposed: Array
    images: Array
    pitch: int
    halves: Array | None
    summaries: Array

    @classmethod
    def upload(cls, centers: np.ndarray, frame: Frame, with_halves: bool) -> "Centers":
        count, width = centers.shape
        padded = round_up(count, _TILE_CENTERS)
        pitch = next((narrow for narrow in NARROW_PITCHES if narrow >= width), width)
        uploaded = cls(
            upload_float64(centers),
            count,
            width,
            frame.for_centers,
            cupy.empty((width, count), np.float64),
            cupy.empty((padded, pitch), np.float32),
            pitch,
            cupy.empty(padded * round_up(width, CHUNK_COLUMNS), np.uint16) if with_halves else None,
            cupy.empty((3, padded), np.float32),
        )
        uploaded.refresh_copies()
        return uploaded

    def refresh_copies(self) -> None:
        COPY_CENTERS(striding_blocks(len(self.images), _THREADS // WARP), _THREADS, *self)
