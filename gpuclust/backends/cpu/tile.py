"""The one loop over pairs of rows.

A *panel* holds one vector of rows, column by column, so each lane follows its own row. The loop meets a
panel with four plain rows at a time, which keeps eight registers of totals busy. A policy says what is
accumulated.
"""

from typing import Any, NamedTuple

from gpuclust.backends.cpu.jit import inner, policy_method
from gpuclust.backends.cpu.pointers import Pointer, at
from gpuclust.backends.cpu.simd import (
    BLOCK_COLUMNS,
    LANES,
    Vector,
    absolute,
    lanes_of,
    load,
    maximum,
    multiply_add,
    store,
    transpose_block,
    zeros_for,
)

ROW_GROUP = 4  # `tile` reads and writes rows in whole groups
RUN = 64  # columns added one after another before the total is set aside


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def panel_size(width: int) -> int:
    """Room for a panel, in elements."""
    return max(width, BLOCK_COLUMNS) * LANES


def rounding_depth(width: int) -> int:
    """The most roundings that a term passes through in a total of `tile` or `squared_norms`."""
    return min(width, RUN) + -(-width // RUN) + 1


class Dot(NamedTuple):
    """The sum of x * y."""

    run: int = RUN

    def join(self, total: Vector, run: Vector) -> Vector:
        return total + run

    def step(self, total: Vector, x: Vector, y: float) -> Vector:
        return multiply_add(x, y, total)


class Squares(NamedTuple):
    """The sum of (x - y)**2."""

    run: int = RUN

    def join(self, total: Vector, run: Vector) -> Vector:
        return total + run

    def step(self, total: Vector, x: Vector, y: float) -> Vector:
        return multiply_add(x - y, x - y, total)


class Reference(NamedTuple):
    """The reference distance: in float64, unfused, and in one run."""

    run: int = 2**62

    def join(self, total: Vector, run: Vector) -> Vector:
        return total + run

    def step(self, total: Vector, x: Vector, y: float) -> Vector:
        return total + (x - y) * (x - y)


class Gaps(NamedTuple):
    """The sum of |x - y|."""

    run: int = RUN

    def join(self, total: Vector, run: Vector) -> Vector:
        return total + run

    def step(self, total: Vector, x: Vector, y: float) -> Vector:
        return total + absolute(x - y)


class WidestGap(NamedTuple):
    """The largest |x - y|."""

    run: int = RUN

    def step(self, total: Vector, x: Vector, y: float) -> Vector:
        return maximum(total, absolute(x - y))

    def join(self, total: Vector, run: Vector) -> Vector:
        return maximum(total, run)


_step, _join = policy_method("step"), policy_method("join")


@inner
def tile(
    policy: Any, panel: Pointer, rows: Pointer, n_rows: int, width: int, out: Pointer, stride: int
) -> None:
    """Write each row's totals with the panel's lanes to `out[row * stride:]`."""
    lanes = lanes_of(panel)
    for start in range(0, width, policy.run):
        stop = min(start + policy.run, width)
        for row in range(0, n_rows, ROW_GROUP):
            y = at(rows, row * width)
            first = second = third = fourth = zeros_for(panel)
            for column in range(start, stop):
                x = load(panel, column * lanes)
                first = _step(policy, first, x, y[column])
                second = _step(policy, second, x, y[width + column])
                third = _step(policy, third, x, y[2 * width + column])
                fourth = _step(policy, fourth, x, y[3 * width + column])
            totals = at(out, row * stride)
            if start:
                first = _join(policy, load(totals, 0), first)
                second = _join(policy, load(totals, stride), second)
                third = _join(policy, load(totals, 2 * stride), third)
                fourth = _join(policy, load(totals, 3 * stride), fourth)
            store(totals, 0, first)
            store(totals, stride, second)
            store(totals, 2 * stride, third)
            store(totals, 3 * stride, fourth)


@inner
def pack(table: Pointer, starts: Pointer, width: int, offsets: Pointer, scale: float, panel: Pointer) -> None:
    """Fill a panel with `value * scale + offset` from the rows that begin at `starts`, one for each lane."""
    lanes = lanes_of(panel)
    for lane in range(0, lanes, lanes // 2):
        if width < BLOCK_COLUMNS:
            transpose_block(table, at(starts, lane), offsets, scale, at(panel, lane), width)
            continue
        for start in range(0, width, BLOCK_COLUMNS):
            column = min(start, width - BLOCK_COLUMNS)  # the last block overlaps, not to read past the row
            target = at(panel, column * lanes + lane)
            transpose_block(at(table, column), at(starts, lane), at(offsets, column), scale, target, None)


@inner
def squared_norms(panel: Pointer, width: int) -> Vector:
    total = zeros_for(panel)
    for start in range(0, width, RUN):
        run = zeros_for(panel)
        for column in range(start, min(start + RUN, width)):
            x = load(panel, column * lanes_of(panel))
            run = multiply_add(x, x, run)
        total = total + run
    return total
