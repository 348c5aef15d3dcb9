"""Seeds and subsamples, as the analyses share them."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

POSITIVE = Interval(Integral, 1, None, closed="left")
SAMPLE_SIZE = [Interval(Integral, 3, None, closed="left"), None]


def seed_of(random_state: Any) -> int:
    """An integer stands for itself, so that a fit can be repeated with it."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def sampled_rows(n_rows: int, sample_size: int | None, seed: int) -> np.ndarray | None:
    """Distinct rows in rising order, or None if all fit."""
    if sample_size is None or n_rows <= sample_size:
        return None
    return np.sort(np.random.default_rng(seed).choice(n_rows, sample_size, replace=False))
