"""The keys of `search_protocol`, for the `LEAF` lanes of a panel against a row or a box.

Rounding never reverses an order, so the key of the gaps to a box is never above that of a row inside it, and
a tree needs no error bound. Only Minkowski's general form, whose powers come from a series, is given room.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, inner, policy_method
from gpuclust.backends.cpu.pointers import Pointer
from gpuclust.backends.cpu.search.tree import LEAF
from gpuclust.backends.cpu.series import power
from gpuclust.backends.cpu.simd import Vector, absolute, broadcast, load, maximum, select
from gpuclust.backends.protocol import Metric
from gpuclust.backends.search_protocol import is_small_power

# What the lanes meet: a row whose values lie LEAF apart, or a box's nearest or farthest point.
ROW, NEAREST, FARTHEST = (np.int64(i) for i in range(3))

_SERIES_ERROR = 1e-12


@inlined
def _gaps(panel: Pointer, other: Pointer, column: int, width: int, against: int) -> Vector:
    x = load(panel, column * LEAF, LEAF)
    if against == ROW:
        return x - other[column * LEAF]
    if against == NEAREST:
        return x - select(
            x < other[column], other[column], select(x <= other[width + column], x, other[width + column])
        )
    return maximum(x - other[column], other[width + column] - x)


class SquaredKey(NamedTuple):
    unused: bool = False  # Numba cannot tell tuples without fields apart

    def keys(self, panel: Pointer, other: Pointer, width: int, against: int) -> Vector:
        total = broadcast(0.0, LEAF)
        for column in range(width):
            gaps = _gaps(panel, other, column, width, against)
            total = total + gaps * gaps
        return total


@inner
def _minkowski(p: float, widest: Vector, panel: Pointer, other: Pointer, width: int, against: int) -> Vector:
    total, divisor = broadcast(0.0, LEAF), select(widest == 0.0, 1.0, widest)
    for column in range(width):
        total = total + power(absolute(_gaps(panel, other, column, width, against)) / divisor, p)
    room = 1.0 if against == ROW else 1 - _SERIES_ERROR if against == NEAREST else 1 + _SERIES_ERROR
    return widest * power(total, 1.0 / p) * room


class PowerKey(NamedTuple):
    """Manhattan, Chebyshev and Minkowski."""

    p: float
    factors: int  # p if it is a small whole number, else 0

    def keys(self, panel: Pointer, other: Pointer, width: int, against: int) -> Vector:
        total = broadcast(0.0, LEAF)
        if self.factors:
            for column in range(width):
                product = gaps = absolute(_gaps(panel, other, column, width, against))
                for _ in range(1, self.factors):
                    product = product * gaps
                total = total + product
            return total
        for column in range(width):
            total = maximum(total, absolute(_gaps(panel, other, column, width, against)))
        return total if self.p == np.inf else _minkowski(self.p, total, panel, other, width, against)


keys_to = policy_method("keys")


def key_policy(metric: Metric) -> Any:
    p = {"manhattan": 1.0, "chebyshev": np.inf, "minkowski": float(metric.p)}.get(metric.name)
    return SquaredKey() if p is None else PowerKey(p, int(p) if is_small_power(p) else 0)
