"""Nearest centres, through tiers of rising precision that hand rows on in lists on the device.

No launch depends on what an earlier one found, so the host never waits.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum

import cupy
import numpy as np

from gpuclust.backends.cuda.centers import NARROW_PITCHES, Centers
from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.halves import CHUNK_COLUMNS, HalfRows, tensor_cores_usable
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import REALS, WARP, pieces, round_up, striding_blocks
from gpuclust.backends.protocol import Array, Rows

# The chunks of a row in registers, and whether it has more than those.
_HELD = [(1, False), (2, False), (3, False), (4, False), (3, True)]

ASSIGN_HALF = Kernel("assign_half.cu", "assign_half", _HELD)
SHORTLIST_CENTERS = Kernel("assign_shortlist.cu", "shortlist_centers")
ASSIGN_TILES = Kernel("assign_float.cu", "assign_tiles", REALS)
ASSIGN_NARROW = Kernel(
    "assign_float.cu", "assign_narrow", [(real, pitch) for real in REALS for pitch in NARROW_PITCHES]
)
ASSIGN_REFERENCE = Kernel("assign_reference.cu", "assign_reference", REALS)

_FILTER_THREADS, _REFERENCE_THREADS = 128, 256
_HALF_ROWS, _TILE_ROWS, _NARROW_ROWS, _REFERENCE_ROWS = 128, 64, 512, 8  # that a block takes at a time
_LENGTH_STRIDE = 32
_SHORTLIST_SIZE = 8
# With fewer values among the centres, the float32 tier goes through them all in the time of one more launch.
LEAST_VALUES_TO_SHORTLIST = 2**15


class Tier(IntEnum):
    """As in kernels/work_lists.cuh."""

    HALF = 0
    FLOAT = 1
    REFERENCE = 2
    PAIR = 3
    SHORTLIST = 4


def first_tier(n_clusters: int, width: int) -> Tier:
    """The half tier pays for whole tiles of 64 centres and 32 columns, so small ones go faster without it."""
    worthwhile = width > NARROW_PITCHES[-1] or (width > 4 and n_clusters >= 48)
    return Tier.HALF if worthwhile and tensor_cores_usable() else Tier.FLOAT


def upload_centers(centers: np.ndarray, frame: Frame) -> Centers:
    return Centers.upload(centers, frame, with_halves=first_tier(*centers.shape) == Tier.HALF)


class Assigner:
    """Labels the rows of one table, for one set of `n_clusters` centres after another."""

    def __init__(self, values: Array, frame: Frame, n_clusters: int) -> None:
        count, width = values.shape
        self._values, self._frame = values, frame
        self._is_narrow = width <= NARROW_PITCHES[-1]
        self.first_tier = first_tier(n_clusters, width)
        self._halves = HalfRows.of(values, frame) if self.first_tier == Tier.HALF else None
        self.list_lengths = cupy.empty((len(Tier), _LENGTH_STRIDE), np.int32)
        finds_pairs = self._halves is not None or not self._is_narrow
        self._shortlists = self._halves is not None and n_clusters * width >= LEAST_VALUES_TO_SHORTLIST
        size = (4 if finds_pairs else 2) * count + self._shortlists * round_up(count, _SHORTLIST_SIZE)
        self.list_storage = cupy.empty(size, np.int32)

    def label_all(self, centers: Centers) -> Array:
        labels = cupy.empty(len(self._values), np.int32)
        self.list_lengths.fill(0)
        for launch in self.launches(centers, labels, None, every_row=True):
            launch()
        return labels

    def launches(
        self, centers: Centers, labels: Array, gaps: Array | None, every_row: bool
    ) -> Iterator[Callable[[], None]]:
        """They renew the labels and gaps of every row, or of those in the first tier's list.

        The other lists must be empty when they start.
        """
        count, width = self._values.shape
        dtype, k = self._values.dtype, centers.n_clusters
        outputs = self.list_lengths, self.list_storage, labels, gaps

        if self._halves is not None:
            kernel = ASSIGN_HALF[_HELD[min(pieces(width, CHUNK_COLUMNS), len(_HELD)) - 1]]
            blocks = striding_blocks(count, _HALF_ROWS, 6)
            rows, copies = (*self._halves, count, width), (centers.halves, centers.summaries, k)
            options = every_row, self._shortlists
            yield kernel.bind(blocks, _FILTER_THREADS, *rows, centers.frame, *copies, *options, *outputs)
            every_row = False
            if self._shortlists:
                kernel, blocks = SHORTLIST_CENTERS[()], striding_blocks(count, _SHORTLIST_SIZE * WARP, 6)
                yield kernel.bind(blocks, _FILTER_THREADS, *rows, *copies, *outputs[:-1])

        kernel = ASSIGN_NARROW[dtype, centers.pitch] if self._is_narrow else ASSIGN_TILES[dtype]
        blocks = striding_blocks(count, _NARROW_ROWS if self._is_narrow else _TILE_ROWS, 24)
        images = self._values, count, width, self._frame.for_rows, centers.images, centers.summaries
        yield kernel.bind(blocks, _FILTER_THREADS, *images, k, every_row, *outputs)

        kernel, blocks = ASSIGN_REFERENCE[dtype], striding_blocks(count, _REFERENCE_ROWS, 2)
        values = self._values, count, width, centers.frame, centers.values, centers.transposed
        yield kernel.bind(blocks, _REFERENCE_THREADS, *values, k, *outputs)


def nearest_center(x: Rows, centers: np.ndarray) -> Array:
    frame = Frame.of(x)
    on_device = upload_centers(centers, frame)
    return Assigner(x.values, frame, len(centers)).label_all(on_device)
