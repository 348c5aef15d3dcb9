"""Tells the kernels how to make a metric's keys, and turns lists of keys into distances."""

from enum import IntEnum
from typing import NamedTuple

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.search.items import for_items
from gpuclust.backends.protocol import Array, Metric, Rows
from gpuclust.backends.search_protocol import Neighbors, is_small_power

FINISH_NEIGHBORS = Kernel("row_lists.cu", "finish_neighbors")

NO_ROW = 2**31 - 1
_FINISHES = {"sqeuclidean": 1, "cosine": 2, "haversine": 3}  # as in kernels/row_lists.cu


class Kind(IntEnum):
    """As in kernels/keys.cuh."""

    SQUARES = 0
    POWERS = 1
    WIDEST = 2
    ROOTED = 3
    ENTRY = 4
    MIRRORED_ENTRY = 5
    UPPER_ENTRY = 6


class KeyRule(NamedTuple):
    kind: Kind
    power: float = 2.0

    @classmethod
    def of(cls, metric: Metric | None) -> "KeyRule":
        if metric is None:
            return cls(Kind.ENTRY)
        if metric.name == "minkowski":
            return cls(Kind.POWERS if is_small_power(metric.p) else Kind.ROOTED, metric.p)
        others = {"manhattan": cls(Kind.POWERS, 1.0), "chebyshev": cls(Kind.WIDEST)}
        return others.get(metric.name, cls(Kind.SQUARES))


class Lists(NamedTuple):
    """For each query, k keys and their int32 rows."""

    keys: Array
    rows: Array

    @classmethod
    def empty(cls, count: int, k: int) -> "Lists":
        return cls(cupy.empty((count, k), np.float64), cupy.empty((count, k), np.int32))

    @property
    def k(self) -> int:
        return self.keys.shape[1]

    def as_neighbors(self, queries: Rows, x: Rows, metric: Metric | None, dtype: np.dtype) -> Neighbors:
        name, size = "" if metric is None else metric.name, self.keys.size
        found = Neighbors(cupy.empty(self.keys.shape, dtype), cupy.empty(self.keys.shape, np.int64))
        vectors = (queries.values, x.values) if name == "haversine" else (None, None)
        distances = (found.distances, None) if dtype == np.float64 else (None, found.distances)
        formula = *KeyRule.of(metric), _FINISHES.get(name, 0)
        for_items(FINISH_NEIGHBORS, size, *self, size, self.k, *formula, *vectors, *distances, found.rows)
        return found


def words(values: Array) -> Array:
    """A table of either dtype as kernels/either_table.cuh takes it."""
    return values.view(np.uint32)
