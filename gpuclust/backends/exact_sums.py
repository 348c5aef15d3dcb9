"""The grid on which floating-point values add up exactly, in any order, as a few int64 limbs.

Splitting a value r, from the most significant limb down, with m = 1.5 * 2**52 * unit:

    t = r + m;  limb += bits(t) - bits(m);  r -= t - m

Every step is exact and the last leaves zero, so a row can be taken out of a sum again without a trace, and
a huge value costs small ones no accuracy: it only adds limbs.

Reading a sum back as a pair (high, low), from the least significant limb up, starting from (0, 0):

    for part in (limb & 0xffffffff, limb - (limb & 0xffffffff)):
        high, error = two_sum(high, float64(part) * unit);  low += error
    and after the last limb:  high, low = two_sum(high, low)

The mean of a sum (high, low) with weight (w, w_low), where only the named operation is fused:

    q = high / w;  r = ((fma(-q, w, high) + low) - q * w_low) / w
    centre = q + r;  residual = r - (centre - q)
"""

import math
from typing import NamedTuple

import numpy as np

_LOWEST_EXPONENT = -1074
_WIDEST_LIMB = 50  # the splitting step needs |r| < 2**51 * unit


class SumGrid(NamedTuple):
    """Limb i counts units of `2**(lowest + bits * (n_limbs - 1 - i))`: limb 0 is the most significant."""

    lowest: int
    bits: int
    n_limbs: int

    @classmethod
    def covering(cls, largest: float, smallest: float, precision: int, n_terms: int) -> "SumGrid":
        """For `n_terms` values of `precision` bits, each zero or between the two magnitudes."""
        bits = min(_WIDEST_LIMB, 62 - n_terms.bit_length())
        if largest == 0:
            return cls(0, bits, 1)
        lowest = max(math.frexp(max(smallest, math.ulp(0.0)))[1] - precision, _LOWEST_EXPONENT)
        return cls(lowest, bits, max(1, math.ceil((math.frexp(largest)[1] - lowest) / bits)))

    def units(self) -> np.ndarray:
        return np.array([math.ldexp(1.0, self.lowest + self.bits * i) for i in range(self.n_limbs)[::-1]])


class SumGrids(NamedTuple):
    values: SumGrid  # for weight * value
    weights: SumGrid  # without weights: one limb of unit 1, which counts rows
