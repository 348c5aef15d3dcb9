"""DBSCAN's steps between its searches: when counting may stop, and how sets become numbered clusters."""

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.search.items import for_items
from gpuclust.backends.cuda.search.keys import NO_ROW
from gpuclust.backends.protocol import Array
from gpuclust.backends.search_protocol import DenseComponents

ADD_DEBTS = Kernel("components.cu", "add_debts")
FIND_COMPONENTS = Kernel("components.cu", "find_components")
MARK_LOWEST_ROWS = Kernel("components.cu", "mark_lowest_rows")
LABEL_CORES = Kernel("components.cu", "label_cores")

_BEYOND_ANY_TOTAL = 2**62


def core_thresholds(weights: Array | None, needed: int) -> tuple[int, int]:
    """The total that makes a row core, and the one at which no negative weight to come can undo that."""
    needed = max(-_BEYOND_ANY_TOTAL, min(needed, _BEYOND_ANY_TOTAL))
    if weights is None:
        return needed, needed
    debt = cupy.zeros(1, np.uint64)
    for_items(ADD_DEBTS, len(weights), weights, len(weights), debt)
    return needed, needed + debt.item()


def find_components(parents: Array, components: Array) -> None:
    for_items(FIND_COMPONENTS, len(parents), parents, len(parents), components, None, None)


def label_cores(parents: Array, rows: Array | None) -> tuple[DenseComponents, Array]:
    """The result with every other row as noise, and a copy of its labels by item."""
    count = len(parents)
    components, lowest_rows = cupy.empty(count, np.int32), cupy.full(count, NO_ROW, np.int32)
    for_items(FIND_COMPONENTS, count, parents, count, components, rows, lowest_rows)
    is_lowest = cupy.zeros(count, bool)
    for_items(MARK_LOWEST_ROWS, count, lowest_rows, count, is_lowest)
    numbers = cupy.cumsum(is_lowest, dtype=np.int32)
    item_labels = cupy.empty(count, np.int64)
    found = DenseComponents(cupy.empty(count, np.int64), cupy.empty(count, bool))
    for_items(LABEL_CORES, count, components, lowest_rows, numbers, rows, count, item_labels, *found)
    return found, item_labels
