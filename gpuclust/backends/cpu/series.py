"""Elementary functions on float64 vectors, good to about 1e-14. The C library's take one value at a time."""

import math

import numpy as np

from gpuclust.backends.cpu.jit import inner
from gpuclust.backends.cpu.simd import (
    Vector,
    broadcast,
    convert,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    select,
)

# Taylor coefficients, highest power first.
_ATANH = tuple(2 / math.log(2) / (2 * i + 1) for i in range(10))[::-1]
_EXP2 = tuple(math.log(2) ** i / math.factorial(i) for i in range(13))[::-1]
_ATAN = tuple((-1) ** i / (2 * i + 1) for i in range(17))[::-1]

_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS
_SMALLEST_NORMAL = 2.0**-1022


@inner
def _polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    total = broadcast(coefficients[0], x)
    for i in range(1, len(coefficients)):
        total = multiply_add(total, x, coefficients[i])
    return total


@inner
def power(base: Vector, exponent: float) -> Vector:
    """`base ** exponent` for a positive exponent. A base or a result below the normal range counts as 0."""
    bits = reinterpret(base, np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = reinterpret(bits - (twos << _MANTISSA_BITS), np.float64)  # between sqrt(1/2) and sqrt(2)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    logarithm = multiply_add(ratio, _polynomial(_ATANH, ratio * ratio), convert(twos, np.float64)) * exponent
    logarithm = minimum(maximum(logarithm, -_EXPONENT_BIAS), _EXPONENT_BIAS + 1)
    rounded = logarithm + _ROUNDER  # its low bits now hold the nearest integer
    whole = reinterpret((reinterpret(rounded, np.int64) + _EXPONENT_BIAS) << _MANTISSA_BITS, np.float64)
    return select(base < _SMALLEST_NORMAL, 0.0, whole * _polynomial(_EXP2, logarithm - (rounded - _ROUNDER)))


@inner
def angle(opposite: Vector, adjacent: Vector) -> Vector:
    """`atan2` for sides that are not negative, and not both zero."""
    shorter, longer = minimum(opposite, adjacent), maximum(opposite, adjacent)
    is_steep = longer * math.tan(math.pi / 8) < shorter  # then measure from the diagonal
    slope = select(is_steep, shorter - longer, shorter) / select(is_steep, shorter + longer, longer)
    small = slope * _polynomial(_ATAN, slope * slope)
    small = select(is_steep, small + math.pi / 4, small)
    return select(adjacent < opposite, math.pi / 2 - small, small)
