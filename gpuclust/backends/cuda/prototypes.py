"""Nearest prototypes and the commonest categories of clusters, as `mixed_protocol` defines them."""

import cupy
import numpy as np

from gpuclust.backends.cuda.centers import upload_float64
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import WARP, striding_blocks
from gpuclust.backends.protocol import Array, Rows

PROTOTYPE_COSTS = Kernel("prototypes.cu", "prototype_costs")
MOVE_VOTES = Kernel("prototypes.cu", "move_votes")
READ_MODES = Kernel("prototypes.cu", "read_modes")

_THREADS = 256


def prototype_costs(
    x: Rows, codes: Array, prototypes: np.ndarray, gamma: float, labels: Array | None
) -> tuple[Array, Array]:
    centers, modes = np.split(prototypes, [x.width], axis=1)
    found = cupy.empty(x.count, np.int32), cupy.empty(x.count, np.float64)
    rows = x.values, codes, x.count, x.width, codes.shape[1]
    choices = upload_float64(centers), cupy.asarray(modes.astype(np.int32), order="C"), len(prototypes)
    # Few blocks at a time, so that a warp's rows stay in the first-level cache while it walks along them.
    PROTOTYPE_COSTS(striding_blocks(x.count, _THREADS, 3), _THREADS, *rows, *choices, gamma, labels, *found)
    return found


class CudaBallot:
    def __init__(self, codes: Array, starts: np.ndarray, votes: Array | None, clusters: range) -> None:
        self._codes, self._starts, self._votes, self._clusters = codes, cupy.asarray(starts), votes, clusters
        self._counted = cupy.full(len(codes), -1, np.int32)
        self._tallies = cupy.zeros((len(clusters), int(starts[-1])), np.uint64)

    def modes(self, labels: Array) -> np.ndarray:
        (n_rows, n_codes), n_held = self._codes.shape, len(self._clusters)
        rows = self._codes, n_rows, n_codes, self._starts, self._votes, labels
        books = self._clusters.start, n_held, self._counted, self._tallies
        MOVE_VOTES(striding_blocks(n_rows, _THREADS), _THREADS, *rows, *books)
        modes, blocks = (
            cupy.empty((n_held, n_codes), np.int32),
            striding_blocks(n_held * n_codes, _THREADS // WARP),
        )
        READ_MODES(blocks, _THREADS, self._tallies, n_held, n_codes, self._starts, modes)
        return modes.get()
