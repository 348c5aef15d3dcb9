"""A table's half-precision copy, and whether the tensor cores may be trusted with it."""

import functools
import warnings
from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.hardware import current_hardware
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import REALS, WARP, pieces, striding_blocks
from gpuclust.backends.protocol import Array

HALVE_ROWS = Kernel("halves.cu", "halve_rows", REALS)
MULTIPLY_ONE_TILE = Kernel("halves.cu", "multiply_one_tile")

CHUNK_COLUMNS = 32
_LANE_COLUMNS = 8
_THREADS = 256
# What kernels/assign_half.cu allows for one chunk, relative to the sum of the terms' magnitudes.
_CHUNK_ERROR = 48 * 2.0**-23


class HalfRows(NamedTuple):
    values: Array
    summaries: Array

    @classmethod
    def of(cls, values: Array, frame: Frame) -> "HalfRows":
        count, width = values.shape
        packs = pieces(width, _LANE_COLUMNS)
        lanes = min(WARP, 1 << (packs - 1).bit_length())
        copy = cls(cupy.empty((count, packs * _LANE_COLUMNS), np.uint16), cupy.empty((count, 2), np.float32))
        blocks = striding_blocks(count * lanes, _THREADS)
        HALVE_ROWS[values.dtype](blocks, _THREADS, values, count, width, frame.for_rows, lanes, *copy)
        return copy


def tensor_cores_usable() -> bool:
    return current_hardware().compute_capability >= (8, 0) and _passes_known_answer(
        cupy.cuda.runtime.getDevice()
    )


@functools.cache
def _passes_known_answer(ordinal: int) -> bool:
    centers, rows, starts, allowed = _known_answer_tile()
    sums = cupy.asarray(starts.astype(np.float32))
    halves = [cupy.asarray(table.astype(np.float16).view(np.uint16)) for table in (centers, rows)]
    MULTIPLY_ONE_TILE(1, WARP, *halves, sums)
    passed = bool((abs(sums.get() - (starts + centers @ rows.T)) <= allowed).all())
    if not passed:
        warnings.warn(
            f"The tensor cores of cuda:{ordinal} failed a known-answer test, so gpuclust uses its slower "
            "float32 filter there. Results are unaffected. Please report this with the name of the GPU.",
            RuntimeWarning,
            stacklevel=2,
        )
    return passed


def _known_answer_tile() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Centres, rows, starting sums, and the error allowed in each result.

    Half of the rows and centres are small integers, whose sums must be exact: that tests the layout. The
    others have every bit set, and products that fall just short of each place down to 2**-28 of their
    starting sum: truncation loses most there.
    """
    integers = (np.arange(12 * CHUNK_COLUMNS) ** 2 % 389 % 31 - 15.0).reshape(12, CHUNK_COLUMNS)
    full = np.full(CHUNK_COLUMNS, 2 - 2.0**-10)
    centers = np.vstack([integers[:8], np.outer(4.0 ** -np.arange(8), full)])
    rows = np.vstack([integers[8:], np.outer(2.0 ** -np.array([0, 1, 9, 10]), full)])
    starts = np.full((16, 8), 64.0)
    starts[:8, :4] = np.arange(32).reshape(8, 4)
    allowed = _CHUNK_ERROR * (starts + abs(centers) @ abs(rows).T)
    allowed[:8, :4] = 0
    return centers, rows, starts, allowed
