"""The part of a Boruvka round that follows the search for edges; see kernels/forest.cu."""

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.search.components import find_components
from gpuclust.backends.cuda.search.items import for_items
from gpuclust.backends.cuda.search.row_lists import all_rows
from gpuclust.backends.protocol import Array
from gpuclust.backends.search_protocol import Edges

OFFER_ENDS = Kernel("forest.cu", "offer_ends")
TAKE_EDGES = Kernel("forest.cu", "take_edges")


class Boruvka:
    """Over rows or, given the row at each, over places. Only the count of edges reaches the host."""

    def __init__(self, count: int, rows: Array | None) -> None:
        self.count = self.n_trees = count
        self.components = all_rows(count)
        self.keys, self.targets = cupy.zeros(count, np.float64), cupy.full(count, -1, np.int32)
        self.least_keys, self._least_ends = cupy.empty(count, np.uint64), cupy.empty(count, np.uint64)
        self._rows, self._parents = rows, all_rows(count)
        self._edge_count = cupy.zeros(1, np.int32)
        self._edges = [cupy.empty(count - 1, dtype) for dtype in (np.float64, np.int32, np.int32)]

    def clear_offers(self) -> None:
        self.least_keys.view(np.float64).fill(np.inf)

    def join_offers(self, sits_out: Array | None = None) -> int:
        """Take each component's lightest edge, and return how many trees are left."""
        count = self.count
        offers = self.components, self._rows, count, self.keys, self.targets
        self._least_ends.view(np.int64).fill(-1)
        for_items(OFFER_ENDS, count, *offers, self.least_keys, sits_out, self._least_ends)
        for_items(TAKE_EDGES, count, *offers, self._least_ends, self._parents, self._edge_count, *self._edges)
        find_components(self._parents, self.components)
        self.n_trees = count - self._edge_count.item()
        return self.n_trees

    def edges(self) -> Edges:
        return Edges(*(column.get() for column in self._edges))
