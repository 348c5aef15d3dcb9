"""Lists of int32 rows for a sweep: selected by a mark, or shuffled and rid of surplus copies."""

from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.search.items import for_items
from gpuclust.backends.cuda.search.keys import words
from gpuclust.backends.cuda.shapes import WARP
from gpuclust.backends.protocol import Array

SELECT_ROWS = Kernel("row_lists.cu", "select_rows", ["int", "double"])
HASH_ROWS = Kernel("row_lists.cu", "hash_rows")
MARK_CHANGES = Kernel("row_lists.cu", "mark_changes")
THIN_RUNS = Kernel("row_lists.cu", "thin_runs")


def all_rows(count: int) -> Array:
    return cupy.arange(count, dtype=np.int32)


def select_rows(among: Array | None, marks: Array, negative: bool = False) -> Array:
    """Those of a list, or of all rows, whose mark is not negative; or else those whose mark is."""
    count = len(marks if among is None else among)
    selected, length = cupy.empty(count, np.int32), cupy.zeros(1, np.int32)
    for_items(SELECT_ROWS[marks.dtype], count, among, count, marks, negative, selected, length)
    return selected[: length.item()]


class Distinct(NamedTuple):
    rows: Array
    weights: Array | None  # by row: of all that it stands for
    leaders: Array | None = None  # by row: the one of `rows` that stands for it
    places: Array | None = None  # by row: where a leader is in `rows`


class Shuffle:
    """A table's rows in an order that looks random, but with equal ones together, lowest first."""

    def __init__(self, values: Array) -> None:
        self._count = count = len(values)
        self._table = words(values), count, values.shape[1], values.dtype == np.float64
        hashes = cupy.empty(count, np.uint64)
        for_items(HASH_ROWS, count * WARP, *self._table, hashes)
        self._order = cupy.argsort(hashes, kind="stable")

    def thinned(self, copies: int, floors: Array | None = None, groups: Array | None = None) -> Array:
        """Without rows that have so many lower ones equal to them, in floor and group too."""
        return self._thin(copies, floors, groups, (None,) * 4)

    def distinct(self, weights: Array | None) -> Distinct:
        leaders, places = cupy.empty(self._count, np.int32), cupy.empty(self._count, np.int32)
        totals = cupy.zeros(self._count, np.int64)
        rows = self._thin(1, None, None, (weights, leaders, totals.view(np.uint64), places))
        return Distinct(rows, totals, leaders, places)

    def _thin(self, copies: int, floors: Array | None, groups: Array | None, merged: tuple) -> Array:
        count = self._count
        changes, kept, length = cupy.empty(count, bool), cupy.empty(count, np.int32), cupy.zeros(1, np.int32)
        for_items(MARK_CHANGES, count, *self._table, self._order, floors, groups, changes)
        runs = cupy.cumsum(changes, dtype=np.int32)
        for_items(THIN_RUNS, count, self._order, runs, count, copies, kept, length, *merged)
        return kept[: length.item()]


class Unshuffled:
    """The same for a precomputed matrix, whose lines are best read in order and in full."""

    def __init__(self, values: Array) -> None:
        self._rows = all_rows(len(values))

    def thinned(self, copies: int, floors: Array | None = None, groups: Array | None = None) -> Array:
        return self._rows

    def distinct(self, weights: Array | None) -> Distinct:
        return Distinct(self._rows, weights)
