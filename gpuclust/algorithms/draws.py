"""Random rows, drawn on the host exactly as `RandomState.choice` draws them for scikit-learn."""

from functools import cached_property

import numpy as np


def chances(n_rows: int, weights: np.ndarray | None) -> np.ndarray:
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()


class RowSampler:
    """`choice(n_rows, size, p=chances)`, without a pass over the rows for each call."""

    def __init__(self, n_rows: int, weights: np.ndarray | None) -> None:
        self._n_rows, self._weights = n_rows, weights

    def draw(self, random_state: np.random.RandomState, size: int) -> np.ndarray:
        uniforms = random_state.random_sample(size)
        if self._weights is not None:
            return self._thresholds.searchsorted(uniforms, side="right")
        places = uniforms * self._n_rows
        rows = places.astype(np.int64)
        # Equal chances add up to i / n but for rounding, which matters only this close to a threshold.
        is_close = abs(places - np.rint(places)) <= self._n_rows**2 * 2.0**-51
        if is_close.any():
            rows[is_close] = self._thresholds.searchsorted(uniforms[is_close], side="right")
        return rows

    @cached_property
    def _thresholds(self) -> np.ndarray:
        running = chances(self._n_rows, self._weights).cumsum()
        running /= running[-1]
        return running
