"""The protocol's centroids, by name: the truth behind both spaces that search among them."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner
from gpuclust.backends.cpu.merging.agenda import Agenda
from gpuclust.backends.cpu.pointers import Pointer, at, frozen
from gpuclust.backends.cpu.simd import BLOCK_COLUMNS, broadcast, lane_sum, load_part, multiply_add
from gpuclust.backends.merge_protocol import Method


class Centroids(NamedTuple):
    width: int
    rows: Any
    shifts: Any
    weights: Any  # the sizes for Ward; otherwise ones, which make its factor exactly 1
    is_median: bool

    @classmethod
    def of(cls, table: np.ndarray, agenda: Agenda, method: Method) -> "Centroids":
        rows = frozen(table.astype(np.float64, copy=False))
        weights = agenda.sizes if method == "ward" else np.ones(len(rows))
        return cls(rows.shape[1], rows, np.zeros(rows.shape), weights, method == "median")


@inner
def unite(centroids: Centroids, sizes: Pointer, low: int, high: int) -> None:
    rows, shifts, a, b = centroids.rows, centroids.shifts, low * centroids.width, high * centroids.width
    size = sizes[low] + sizes[high]
    share = 0.5 if centroids.is_median else sizes[high] / size
    for column in range(centroids.width):
        gap = (rows[b + column] - rows[a + column]) + (shifts[b + column] - shifts[a + column])
        shifts[a + column] += gap * share
    sizes[low], sizes[high] = size, 0.0


@inner
def cost_within(centroids: Centroids, one: int, other: int, limit: float) -> float:
    """The cost between two clusters, or infinity if a quick sum in another order puts it above the limit."""
    width, p, q = centroids.width, centroids.weights[one], centroids.weights[other]
    a, b = at(centroids.rows, one * width), at(centroids.rows, other * width)
    a_shift, b_shift = at(centroids.shifts, one * width), at(centroids.shifts, other * width)
    factor = (2 * p * q) / (p + q)
    if limit < np.inf:
        squares = broadcast(0.0, BLOCK_COLUMNS)
        for column in range(0, width, BLOCK_COLUMNS):
            left = width - column
            gaps = (load_part(b, column, left) - load_part(a, column, left)) + (
                load_part(b_shift, column, left) - load_part(a_shift, column, left)
            )
            squares = multiply_add(gaps, gaps, squares)
        if lane_sum(squares) * factor > limit * (1 + (width + 8) * 2.0**-51) + 2.0**-1000:
            return np.inf
    total = 0.0
    for column in range(width):
        gap = (b[column] - a[column]) + (b_shift[column] - a_shift[column])
        total += gap * gap
    return total * factor
