"""Average, complete and weighted linkage over one square matrix of costs."""

import cupy
import numpy as np

from gpuclust.backends.cuda.arithmetic import SIDE, SQUARES_64
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.merging.rounds import INTEGER_ARRAYS, REAL_ARRAYS, THREADS, Rounds
from gpuclust.backends.cuda.pairwise import pairwise
from gpuclust.backends.cuda.panels import Panels
from gpuclust.backends.cuda.rows import copy_rows
from gpuclust.backends.cuda.shapes import REALS, WARP, pieces, round_up, striding_blocks
from gpuclust.backends.merge_protocol import FREE_SEARCHES, STORED_METHODS, Method
from gpuclust.backends.protocol import Array, Metric, Rows

REFERENCE_COSTS = Kernel("stored_costs.cu", "reference_costs")
GIVEN_COSTS = Kernel("stored_costs.cu", "given_costs", REALS)
SEARCH_STORED = Kernel("stored_rounds.cu", "search_stored")
APPLY_STORED = Kernel("stored_rounds.cu", "apply_stored")
SMALL_STORED_ROUNDS = Kernel("stored_rounds.cu", "small_stored_rounds")

_IN_FLIGHT, _MOST_THREADS = 4, 768
# In entries of the matrix: what one block reads while the host could queue a round, what it reads in one
# launch, and what a search's barriers are worth.
SMALL_ROUND_ENTRIES, _LAUNCH_ENTRIES, _LEAST_SEARCH_ENTRIES = 2**17, 2**25, 2**12
# Rounds too large for one block share a wait, up to so many entries at the present rate.
_QUEUED_ENTRIES, _MOST_QUEUED_ROUNDS = 2**26, 16


def stored_bytes(n_rows: int) -> int:
    return n_rows * (8 * n_rows + 4 * INTEGER_ARRAYS + 8 * REAL_ARRAYS)


class StoredRounds(Rounds):
    def __init__(self, x: Rows, metric: Metric | None, method: Method, sizes: np.ndarray) -> None:
        self._matrix = _given_costs(x.values, len(sizes)) if metric is None else _measured_costs(x, metric)
        self._method = STORED_METHODS.index(method)
        super().__init__(sizes)

    def run_small_rounds(self) -> bool:
        entries = max(self.n_live, _LEAST_SEARCH_ENTRIES)
        most_searchers = SMALL_ROUND_ENTRIES // entries
        if self.n_searchers > most_searchers:
            return False
        costs = self._matrix, self.n_live, self._method
        limits = FREE_SEARCHES, most_searchers, _LAUNCH_ENTRIES // entries
        SMALL_STORED_ROUNDS(1, self._row_threads(), *self.state, self.counts, *costs, *limits)
        self.list_clusters()
        return True

    def rounds_per_wait(self) -> int:
        return min(pieces(_QUEUED_ENTRIES, self.n_searchers * self.n_live), _MOST_QUEUED_ROUNDS, self.n_live)

    def search(self) -> None:
        blocks = striding_blocks(self.n_live, 1, 2)
        SEARCH_STORED(blocks, self._row_threads(), *self.state, self.counts, self._matrix)

    def apply(self) -> None:
        blocks = striding_blocks(self.n_live, 1)
        APPLY_STORED(blocks, THREADS, *self.state, self.counts, self._matrix, self._method)

    def _row_threads(self) -> int:
        return min(round_up(pieces(self.n_live, _IN_FLIGHT), WARP), _MOST_THREADS)


def _given_costs(given: Array, n: int) -> Array:
    matrix, tiles = cupy.empty((n, n)), pieces(n, WARP)
    GIVEN_COSTS[given.dtype]((tiles, tiles), THREADS, given, n, len(given) == 1, matrix)
    return matrix


def _measured_costs(x: Rows, metric: Metric) -> Array:
    values = copy_rows(x.values, None, 0, np.dtype(np.float64))
    if metric.name not in ("euclidean", "sqeuclidean", "cosine"):
        # In float64, its Manhattan and Chebyshev distances are the keys themselves.
        return pairwise(Rows(x.backend, values, x.extent), None, metric, np.dtype(np.float64))
    matrix, tiles = cupy.empty((x.count, x.count)), pieces(x.count, SIDE)
    finish = metric.name == "euclidean", 0.5 if metric.name == "cosine" else 1.0
    for panel in Panels(tiles, tiles, SIDE * SIDE * SQUARES_64.cost * (x.width + 8)):
        corner = panel.x.start * SIDE, panel.y.start * SIDE
        REFERENCE_COSTS(panel.grid, SQUARES_64.threads, values, x.count, x.width, *corner, *finish, matrix)
    return matrix
