"""Metrics as policies: each turns a panel and some rows into finished distances, laid out as `tile` does."""

from typing import Any, NamedTuple

from gpuclust.backends.cpu.jit import policy_method
from gpuclust.backends.cpu.pointers import Pointer, at
from gpuclust.backends.cpu.series import angle, power
from gpuclust.backends.cpu.simd import absolute, lanes_of, load, maximum, multiply_add, sqrt, store, zeros_for
from gpuclust.backends.cpu.tile import RUN, WidestGap, tile


class Plain(NamedTuple):
    """A total of `tile` as it is: squared Euclidean, Manhattan or Chebyshev, or dot products to expand."""

    terms: Any

    def measure(
        self, panel: Pointer, rows: Pointer, n_rows: int, width: int, out: Pointer, stride: int
    ) -> None:
        tile(self.terms, panel, rows, n_rows, width, out, stride)


class Minkowski(NamedTuple):
    """m (sum of (|x - y| / m)**p)**(1/p) for the widest gap m, so that no power overflows or vanishes."""

    p: float

    def measure(
        self, panel: Pointer, rows: Pointer, n_rows: int, width: int, out: Pointer, stride: int
    ) -> None:
        tile(WidestGap(RUN), panel, rows, n_rows, width, out, stride)
        for row in range(n_rows):
            y, total = at(rows, row * width), zeros_for(panel)
            widest = maximum(load(out, row * stride), 2.0**-1000)
            for column in range(width):
                gap = absolute(load(panel, column * lanes_of(panel)) - y[column])
                total = total + power(gap / widest, self.p)  # a reciprocal could miss 1, which p magnifies
            store(out, row * stride, widest * power(total, 1.0 / self.p))


class Angle(NamedTuple):
    """2 atan2(|x - y|, |x + y|) between unit vectors, which is as accurate near pi as near 0."""

    factor: float = 2.0

    def measure(
        self, panel: Pointer, rows: Pointer, n_rows: int, width: int, out: Pointer, stride: int
    ) -> None:
        for row in range(n_rows):
            y = at(rows, row * width)
            apart = together = zeros_for(panel)
            for column in range(width):
                x = load(panel, column * lanes_of(panel))
                apart = multiply_add(x - y[column], x - y[column], apart)
                together = multiply_add(x + y[column], x + y[column], together)
            store(out, row * stride, angle(sqrt(apart), sqrt(together)) * self.factor)


measure = policy_method("measure")
