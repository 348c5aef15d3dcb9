"""Random rows, drawn on the host exactly as `RandomState.choice` draws them for scikit-learn."""

import math
from functools import cached_property

import numpy as np

_MOST_LISTED_ROWS = 2**20  # beyond this, equal chances take no memory for each row


def chances(n_rows: int, weights: np.ndarray | None) -> np.ndarray:
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()


class RowSampler:
    """`choice(n_rows, size, p=chances)`, without a pass over the rows for each call."""

    def __init__(self, n_rows: int, weights: np.ndarray | None) -> None:
        self._n_rows, self._weights = n_rows, weights
        self._is_listed = weights is not None or n_rows <= _MOST_LISTED_ROWS

    def draw(self, random_state: np.random.RandomState, size: int) -> np.ndarray:
        uniforms = random_state.random_sample(size)
        if self._weights is not None:
            return self._thresholds.searchsorted(uniforms, side="right")
        places = uniforms * self._n_rows
        rows = places.astype(np.int64)
        # Equal chances add up to i / n but for rounding, which matters only this close to a threshold.
        is_close = abs(places - np.rint(places)) <= self._n_rows**2 * 2.0**-51
        if is_close.any():
            close = uniforms[is_close]
            rows[is_close] = (
                self._thresholds.searchsorted(close, side="right")
                if self._is_listed
                else self._ramp.pick(close)
            )
        return rows

    def draw_distinct(self, random_state: np.random.RandomState, size: int) -> np.ndarray:
        """With `replace=False`: what is missing after repeats is drawn again, among the other rows."""
        n_rows, rows = self._n_rows, np.empty(0, np.int64)
        if self._is_listed:
            return random_state.choice(n_rows, size, replace=False, p=chances(n_rows, self._weights))
        while len(rows) < size:
            ranks = _Ramp(1 / n_rows, n_rows - len(rows)).pick(random_state.random_sample(size - len(rows)))
            drawn = ranks + (np.sort(rows) - np.arange(len(rows))).searchsorted(ranks, side="right")
            rows = np.concatenate([rows, drawn[np.sort(np.unique(drawn, return_index=True)[1])]])
        return rows

    @cached_property
    def _thresholds(self) -> np.ndarray:
        running = chances(self._n_rows, self._weights).cumsum()
        running /= running[-1]
        return running

    @cached_property
    def _ramp(self) -> "_Ramp":
        return _Ramp(1 / self._n_rows, self._n_rows)


class _Ramp:
    """`np.full(count, chance).cumsum()`, rounding included, as a few straight runs.

    Between two powers of two every addition rounds alike, once the first has settled where a tie goes.
    """

    def __init__(self, chance: float, count: int) -> None:
        runs, row, value, is_settled = [], 0, chance, False
        while row < count:
            ceiling, step = math.ldexp(1.0, math.frexp(value)[1]), (value + chance) - value
            length = max(1, min(int((ceiling - value) / step) - 1, count - row)) if is_settled else 1
            runs.append((row, value, step))
            self._total = value + (length - 1) * step
            row, value = row + length, self._total + chance
            is_settled = value < ceiling
        self._firsts, self._values, self._steps = map(np.array, zip(*runs, strict=True))
        self._count = count

    def pick(self, uniforms: np.ndarray) -> np.ndarray:
        """The first row whose share of the total is above each draw."""
        targets = uniforms * self._total
        runs = np.maximum(self._values.searchsorted(targets, side="right") - 1, 0)
        below = self._firsts[runs] + ((targets - self._values[runs]) // self._steps[runs]).astype(np.int64)
        rows = np.clip(below - 1, 0, self._count - 1)
        while (is_short := self._share(rows) <= uniforms).any():
            rows += is_short
        return rows

    def _share(self, rows: np.ndarray) -> np.ndarray:
        runs = self._firsts.searchsorted(rows, side="right") - 1
        return (self._values[runs] + (rows - self._firsts[runs]) * self._steps[runs]) / self._total
