"""The rounds of `merge_protocol` over any costs; see kernels/rounds.cuh."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.shapes import striding_blocks
from gpuclust.backends.merge_protocol import FREE_SEARCHES, Merges
from gpuclust.backends.protocol import Array

PAIR_SEARCHERS = Kernel("rounds.cu", "pair_searchers")
MARK_RINGS = Kernel("rounds.cu", "mark_rings")
LIST_CLUSTERS = Kernel("rounds.cu", "list_clusters")

THREADS = 256
INTEGER_ARRAYS, REAL_ARRAYS = 11, 3
_LIVE, _SEARCHERS, _LOWS, _HIGHS, _SEARCHES, _MERGED_IN = 0, 1, 3, 4, 8, 10
_SIZES, _MERGE_COSTS = 0, 2


class State(NamedTuple):
    """The first arguments of every kernel of the rounds."""

    integers: Array
    reals: Array
    n: int


class Rounds(ABC):
    """A subclass supplies the steps that need costs. Each `advance` ends with a wait for two counts."""

    def __init__(self, sizes: np.ndarray) -> None:
        n = len(sizes)
        self.state = State(cupy.full((INTEGER_ARRAYS, n), -1, np.int32), cupy.empty((REAL_ARRAYS, n)), n)
        self.state.integers[_SEARCHES:_MERGED_IN].fill(0)
        self.state.reals[_SIZES].set(np.ascontiguousarray(sizes, np.float64))
        self.order: Array | None = None  # every live name, in the order in which searchers do best
        self.counts = cupy.zeros(4, np.int32)
        self._list_lengths = self.counts[2:]
        self.list_clusters()

    @abstractmethod
    def run_small_rounds(self) -> bool:
        """If it pays, have one block run many rounds, and then list the clusters."""

    @abstractmethod
    def search(self) -> None:
        """Queue the searches of the present round."""

    @abstractmethod
    def apply(self) -> None:
        """Queue the change of costs for the present round's merges."""

    @property
    def live(self) -> Array:
        return self.state.integers[_LIVE, : self.n_live]

    @property
    def searchers(self) -> Array:
        return self.state.integers[_SEARCHERS, : self.n_searchers]

    def rounds_per_wait(self) -> int:
        """More than one if `search` and `apply` take their counts from the device."""
        return 1

    def advance(self) -> int:
        if self.n_searchers == 0:
            MARK_RINGS(striding_blocks(self.state.n, THREADS), THREADS, *self.state)
            self.list_clusters(after_rings=True)
        elif not self.run_small_rounds():
            # A round with no searchers does nothing, so some may be queued in vain.
            for _ in range(self.rounds_per_wait()):
                self.search()
                PAIR_SEARCHERS(striding_blocks(self.n_searchers, THREADS), THREADS, *self.state, self.counts)
                self.apply()
                self._queue_lists(after_pairs=True, after_rings=False)
            self._read_counts()
        return self.n_live

    def merges(self) -> Merges:
        lows, highs = (self.state.integers[array, :-1].get() for array in (_LOWS, _HIGHS))
        return Merges(self.state.reals[_MERGE_COSTS, :-1].get(), lows, highs)

    def list_clusters(self, after_rings: bool = False) -> None:
        self._queue_lists(after_pairs=False, after_rings=after_rings)
        self._read_counts()

    def _queue_lists(self, after_pairs: bool, after_rings: bool) -> None:
        self._list_lengths.fill(0)
        n_names = self.state.n if self.order is None else len(self.order)
        names, release = (self.order, n_names), (after_pairs, after_rings, FREE_SEARCHES)
        LIST_CLUSTERS(striding_blocks(n_names, THREADS), THREADS, *self.state, self.counts, *names, *release)

    def _read_counts(self) -> None:
        self.n_searchers, self.n_live = self._list_lengths.get().tolist()
