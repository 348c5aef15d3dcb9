"""Takes listed queries through listed rows in panels: a filter marks the pairs that may matter, and a task's
kernel (kernels/recheck.cuh) measures those exactly.

The first steps through the rows are short and grow threefold. Between them limits tighten, queries retire and
groups merge, so few of the later pairs pass the filter.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.panels import LAUNCH_COST
from gpuclust.backends.cuda.search.filters import TILE, filters_for
from gpuclust.backends.cuda.search.keys import KeyRule, Kind, words
from gpuclust.backends.cuda.search.row_lists import select_rows
from gpuclust.backends.cuda.shapes import WARP, pieces, round_up
from gpuclust.backends.protocol import Array, Rows

_RECHECK_THREADS = 128
_WORD_BITS = 64
_GROWTH = 3
_MOST_PAIRS = 2**30  # a mask of 128 MB
_MOST_PACKED_VALUES = 2**25
_MOST_QUERIES = 2**21  # within a grid's second dimension
_RECHECK_COST = 4  # of a pair's column if a whole panel passes: short of the truth, as that rarely repeats
# In pairs times columns. Less work than this takes no longer than waiting for the device.
LEAST_REVIEWED = 2**28


class Task(NamedTuple):
    """A kernel of the form of those in kernels/sweep_search.cu."""

    kernel: Kernel
    limits: Array  # by query
    # Called before each step with its first place in the list of rows; gives the kernel's own arguments.
    arguments: Callable[[int], tuple[Any, ...]]
    groups: Array | None = None  # by row; pairs within a group need not be measured
    unfiltered_rows: int = 0  # so many must be measured before a limit is finite
    retires: bool = False  # whether limits turn negative
    meets_once: bool = False  # the two lists are one, and a pair need be met only once


def equal_limits(count: int, key: float) -> Array:
    return cupy.full(count, key, np.float64)


class Sweep:
    """Between two tables, or one and itself. A filter that has proved too coarse stays dropped."""

    def __init__(self, queries: Rows, x: Rows, rule: KeyRule) -> None:
        self._width, self._rule = x.width, rule
        self.is_symmetric = rule.kind != Kind.ENTRY
        self._tables = words(queries.values), words(x.values), x.width, x.values.dtype == np.float64
        self._filters = filters_for(queries, x, rule)
        self._filter = next(self._filters, None)
        self._columns = 1 if self._filter is None else x.width  # that a pair reads
        self.tallies = cupy.zeros(2, np.uint64)  # keys measured, and measured in vain
        self.pairs = 0  # that all panels covered
        self._reviewed_pairs, self._reviewed_tallies = 0, np.zeros(2)

    def run(self, task: Task, queries: Array, rows: Array, reading: Kind = Kind.ENTRY) -> None:
        """`reading` says where a precomputed matrix holds a pair's key."""
        rule = self._rule if self.is_symmetric else KeyRule(reading)
        first_pairs, start = self.pairs, 0
        while start < len(rows) and len(queries):
            end = min(len(rows), start + self._step(task, start, len(queries)))
            met = queries[start:] if task.meets_once else queries
            reviewed = False
            for _ in self._panels(task, met, rows[start:end], start, rule):
                if self._is_review_due(self.pairs - first_pairs):
                    reviewed = True
                    self._review()
            start = end
            if reviewed and task.retires and start < len(rows):
                queries = select_rows(queries, task.limits)

    @property
    def _panel_pairs(self) -> int:
        cost = _RECHECK_COST if self._filter is None else max(self._filter.cost, _RECHECK_COST)
        return max(TILE * TILE, min(_MOST_PAIRS, int(LAUNCH_COST / (cost * self._columns))))

    def _panel_side(self, wanted: int) -> int:
        return max(TILE, min(wanted, _MOST_PACKED_VALUES // self._columns) // TILE * TILE)

    def _step(self, task: Task, start: int, n_queries: int) -> int:
        longest = self._panel_side(
            max(math.isqrt(self._panel_pairs), self._panel_pairs // max(n_queries, TILE))
        )
        if self._filter is None:
            return longest
        if start < task.unfiltered_rows:
            return min(round_up(task.unfiltered_rows - start, WARP), longest)
        return min(round_up(max(1, (_GROWTH - 1) * start), TILE), longest)

    def _panels(self, task: Task, queries: Array, rows: Array, start: int, rule: KeyRule) -> Iterator[None]:
        arguments = task.arguments(start)
        line_bits = round_up(len(rows), TILE)
        side = self._panel_side(min(self._panel_pairs // line_bits, _MOST_QUERIES))
        packer = packed_rows = mask = None
        for first in range(0, len(queries), side):
            listed = queries[first : first + side]
            if self._filter is not None and start >= task.unfiltered_rows:
                if packer is not self._filter:
                    packer, packed_rows = self._filter, self._filter.pack(rows, None, task.groups)
                if mask is None:
                    mask = cupy.empty((round_up(len(listed), TILE), line_bits // _WORD_BITS), np.uint64)
                assert packed_rows is not None
                self._filter.write_mask(
                    self._filter.pack(listed, task.limits, task.groups), packed_rows, mask
                )
            task.kernel(
                pieces(len(listed) * WARP, _RECHECK_THREADS),
                _RECHECK_THREADS,
                *(*self._tables, *rule, listed, len(listed), rows, len(rows)),
                *(mask, line_bits // _WORD_BITS, self.tallies, task.limits, *arguments),
            )
            self.pairs += len(listed) * len(rows)
            yield

    def _is_review_due(self, pairs_of_run: int) -> bool:
        """Whenever a run's work has doubled, and at least as often as Ctrl-C needs."""
        work = (self.pairs - self._reviewed_pairs) * self._columns
        longest = LAUNCH_COST / max(1, _RECHECK_COST if self._filter is None else self._filter.cost)
        return work >= max(LEAST_REVIEWED, min(pairs_of_run * self._columns / 2, longest))

    def _review(self) -> None:
        """Wait for the device, and step up if the filter lets too much through."""
        tallies = self.tallies.get().astype(np.float64)
        measured, wasted = tallies - self._reviewed_tallies
        pairs = self.pairs - self._reviewed_pairs
        self._reviewed_pairs, self._reviewed_tallies = self.pairs, tallies
        if self._filter is not None and wasted > max(measured / 2, pairs * self._filter.tolerated_waste):
            self._filter = next(self._filters)
