"""Ward's searches by tiles of all pairs; see kernels/ward_tiles.cu."""

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.merging.centroids import Centroids, Images
from gpuclust.backends.cuda.panels import Panels
from gpuclust.backends.cuda.shapes import WARP, pieces, striding_blocks
from gpuclust.backends.protocol import Array

FILTER_WARD = Kernel("ward_tiles.cu", "filter_ward")
SETTLE_WARD = Kernel("ward_tiles.cu", "settle_ward")
EXACT_WARD = Kernel("ward_tiles.cu", "exact_ward")

_THREADS = 128
_FILTER_TILE, _EXACT_TILE = (64, 128), (32, 64)
# Several fillings of the card, so that an uneven last one costs little.
_FILTER_BLOCKS_A_MULTIPROCESSOR, _EXACT_BLOCKS_A_MULTIPROCESSOR = 12, 4
_PODIUM_INTEGERS = 5
# Of a column, in float32 instructions. The filter takes 2, and the rest allows for the second tier.
_STEP_COST = 8


def search_by_tiles(centroids: Centroids, images: Images, searchers: Array, live: Array) -> None:
    rows = _FILTER_TILE[0]
    cost = rows * len(live) * _STEP_COST * (centroids.width + 8)
    for panel in Panels(pieces(len(searchers), rows), 1, cost, whole_rows=True):
        _search_batch(centroids, images, searchers[panel.x.start * rows : panel.x.stop * rows], live)


def _search_batch(centroids: Centroids, images: Images, searchers: Array, live: Array) -> None:
    count, n_live = len(searchers), len(live)
    blocks, n_reports = _share_out(count, n_live, _FILTER_TILE, _FILTER_BLOCKS_A_MULTIPROCESSOR)
    podiums = cupy.empty((n_reports, _PODIUM_INTEGERS), np.int32)
    table = images.values, images.lightness, centroids.width
    FILTER_WARD(blocks, _THREADS, *table, searchers, count, live, n_live, podiums)

    zeros = cupy.zeros(2 + count, np.int32)
    ticket, unsure = zeros[:1], zeros[1:]
    filtered = images.values, searchers, count, n_live, blocks, podiums
    SETTLE_WARD(striding_blocks(count, _THREADS // WARP, 16), _THREADS, *centroids, *filtered, unsure)

    blocks, n_reports = _share_out(count, n_live, _EXACT_TILE, _EXACT_BLOCKS_A_MULTIPROCESSOR)
    reports = cupy.empty(n_reports), cupy.empty(n_reports, np.int32)
    EXACT_WARD(blocks, _THREADS, *centroids, n_live, unsure, *reports, ticket)


def _share_out(count: int, n_live: int, tile: tuple[int, int], blocks_each: int) -> tuple[int, int]:
    """The blocks for up to `count` searchers, and the most reports that they leave."""
    blocks = striding_blocks(pieces(count, tile[0]) * pieces(n_live, tile[1]), 1, blocks_each)
    return blocks, max(count, blocks * tile[0])
