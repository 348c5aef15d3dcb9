"""Chooses the cheapest arithmetic in which returned distances keep their promised accuracy.

Errors are counted in float32 roundings, by the worst-case bounds in `kernels/metrics.cuh`.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.backends.cuda.rows import copy_rows
from gpuclust.backends.protocol import Array, Extent, Metric

SIDE = 64  # of a square tile
_SLAB = 8  # columns
_FLOAT32 = np.dtype(np.float32)
_FLOAT64 = np.dtype(np.float64)


class Policy(NamedTuple):
    """A metric of `kernels/metrics.cuh`."""

    name: str
    real: np.dtype
    threads: int  # of its SquareTile
    cost: int  # of a step, in float32 instructions, on a card with slow float64


SQUARES_32 = Policy("Squares<float>", _FLOAT32, 64, 2)
FOLDED_SQUARES_32 = Policy("Folded<Squares<float>>", _FLOAT32, 64, 2)
SPLIT_SQUARES = Policy("Folded<Squares<Split>>", _FLOAT32, 128, 4)
SQUARES_64 = Policy("Squares<double>", _FLOAT64, 128, 16)

# Each metric's policies in float32 and float64.
_POLICIES = {
    "euclidean": (FOLDED_SQUARES_32, SQUARES_64),
    "sqeuclidean": (FOLDED_SQUARES_32, SQUARES_64),
    "cosine": (SPLIT_SQUARES, SQUARES_64),
    "manhattan": (
        Policy("Folded<Manhattan<float>>", _FLOAT32, 64, 2),
        Policy("Manhattan<double>", _FLOAT64, 128, 16),
    ),
    "chebyshev": (
        Policy("Chebyshev<float>", _FLOAT32, 64, 3),
        Policy("Chebyshev<double>", _FLOAT64, 128, 16),
    ),
    "minkowski": (
        Policy("Minkowski<float>", _FLOAT32, 256, 20),
        Policy("Minkowski<double>", _FLOAT64, 256, 500),
    ),
    "haversine": (Policy("Angle<Split>", _FLOAT32, 256, 20), Policy("Angle<double>", _FLOAT64, 256, 300)),
}
POLICIES = list(dict.fromkeys([SQUARES_32, *(policy for pair in _POLICIES.values() for policy in pair)]))

# With values below 2**highest and differences from 2**lowest, the squares, their sums over a table and their
# means are all normal numbers.
_DIFFERENCE_EXPONENTS = {_FLOAT32: (-56, 50), _FLOAT64: (-490, 480)}
_UNIT_VECTOR_EXPONENT = 40  # keeps the squares of tiny chords from being flushed to zero


class Arithmetic(NamedTuple):
    policy: Policy
    power: float
    fold_columns: int
    exponent: int  # the rows are multiplied by 2**exponent
    unit: float  # turns distances between those rows back into the metric's

    def prepare(self, values: Array, order: Array | None = None) -> Array:
        """The rows, or those in `order`, as the policy reads them. A copy only where one is needed."""
        if order is None and self.exponent == 0 and values.dtype == self.policy.real:
            return values
        return copy_rows(values, order, self.exponent, self.policy.real)

    def pair_cost(self, width: int) -> int:
        """Finishing and using a distance takes about as long as a slab."""
        return self.policy.cost * (width + _SLAB)


def choose_arithmetic(
    metric: Metric, stored: np.dtype, width: int, extent: Extent, dtype: np.dtype, roundings: float
) -> Arithmetic:
    """Float32 if `dtype` is, and the distances then err by at most `roundings`; otherwise float64."""
    if dtype == _FLOAT32 and (single := _in_float32(metric, stored, width, extent, roundings)):
        return single
    metric = _settled(metric, width, _FLOAT64)
    exponent = 0 if _on_unit_vectors(metric) else _exponent(extent, stored, _FLOAT64)
    # The cap keeps the unit of squared distances a normal number.
    return _arithmetic(_POLICIES[metric.name][1], metric, 0, min(exponent, 500))


def _in_float32(
    metric: Metric, stored: np.dtype, width: int, extent: Extent, roundings: float
) -> Arithmetic | None:
    metric = _settled(metric, width, _FLOAT32)
    policy = _POLICIES[metric.name][0]
    if _on_unit_vectors(metric):
        exponent = _UNIT_VECTOR_EXPONENT
    else:
        exponent = _exponent(extent, stored, _FLOAT32)
        least = _least_difference(extent, stored)
        degree = _degree(metric)
        fits = least + exponent >= _DIFFERENCE_EXPONENTS[_FLOAT32][0]
        stays_normal = degree * least >= -125 and degree * abs(exponent) <= 126
        if stored != _FLOAT32 or not (fits and stays_normal):
            return None
    if policy is FOLDED_SQUARES_32 and _roundings(metric, width, additions=width) <= roundings:
        return _arithmetic(SQUARES_32, metric, 0, exponent)
    # Long blocks are cheaper, and blocks of the root of the width the most accurate.
    for fold_columns in range(_SLAB * 16, 0, -_SLAB):
        if _roundings(metric, width, min(width, fold_columns) + width // fold_columns) <= roundings:
            return _arithmetic(policy, metric, fold_columns, exponent)
    return None


def _arithmetic(policy: Policy, metric: Metric, fold_columns: int, exponent: int) -> Arithmetic:
    power = {"euclidean": 2.0, "minkowski": metric.p}.get(metric.name, 1.0)
    unit = math.ldexp(0.5 if metric.name == "cosine" else 1.0, -_degree(metric) * exponent)
    return Arithmetic(policy, power, fold_columns, exponent, unit)


def _roundings(metric: Metric, width: int, additions: int) -> float:
    """The error of a distance whose terms each pass through at most `additions` additions."""
    return {
        "euclidean": (additions + 2) / 2 + 2,
        "sqeuclidean": additions + 2,
        "cosine": additions + 4,
        "manhattan": additions + 1,
        "chebyshev": 1,
        "minkowski": 12 + (6 + 9 * math.log2(2 * width)) / metric.p,
        "haversine": 24,
    }[metric.name]


def _settled(metric: Metric, width: int, real: np.dtype) -> Metric:
    """Chebyshev in place of a Minkowski power so large that it differs by less than eight roundings.

    Such a power would blow up the rounding of the largest term, which should be one.
    """
    if metric.name == "minkowski" and math.log(width) / metric.p < 4 * float(np.finfo(real).eps):
        return Metric("chebyshev")
    return metric


def _on_unit_vectors(metric: Metric) -> bool:
    return metric.name in ("cosine", "haversine")


def _degree(metric: Metric) -> int:
    """Scaling the rows by s scales the distances by s**degree."""
    return {"sqeuclidean": 2, "cosine": 2, "haversine": 0}.get(metric.name, 1)


def _least_difference(extent: Extent, stored: np.dtype) -> int:
    """Unequal values differ by at least two to this power."""
    smallest = 1.0 if extent.largest == 0 else max(extent.smallest, math.ulp(0.0))
    return math.frexp(smallest)[1] - 1 - np.finfo(stored).nmant


def _exponent(extent: Extent, stored: np.dtype, real: np.dtype) -> int:
    """The least scaling that avoids overflow and, as far as it then can, underflow."""
    lowest, highest = _DIFFERENCE_EXPONENTS[real]
    return min(max(0, lowest - _least_difference(extent, stored)), highest - math.frexp(extent.largest)[1])
