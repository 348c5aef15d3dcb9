"""HDBSCAN sets rows with NaN or infinity aside, and gives them labels of their own."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

_INFINITE, _MISSING = -2, -3


class FiniteRows(NamedTuple):
    """Which rows hold an infinity or NaN, and which NaN. With neither, all rows are finite."""

    is_aside: np.ndarray | None = None
    is_missing: np.ndarray | None = None

    @classmethod
    def of(cls, values: Any) -> "FiniteRows":
        entries = values.data if issparse(values) else values.ravel()
        places = np.flatnonzero(~np.isfinite(entries))
        if not len(places):
            return cls()
        rows = (
            values.indptr.searchsorted(places, "right") - 1 if issparse(values) else places // values.shape[1]
        )
        is_aside, is_missing = np.zeros((2, values.shape[0]), bool)
        is_aside[rows] = is_missing[rows[np.isnan(entries[places])]] = True
        return cls(is_aside, is_missing)

    def keep(self, values: Any) -> Any:
        return values if self.is_aside is None else values[~self.is_aside]

    def spread(self, values: np.ndarray, infinite: float, missing: float) -> np.ndarray:
        """One value for each row, from those of the finite rows."""
        if self.is_aside is None:
            return values
        result = np.full(len(self.is_aside), infinite, values.dtype)
        result[~self.is_aside], result[self.is_missing] = values, missing
        return result

    def spread_labels(self, labels: np.ndarray) -> np.ndarray:
        return self.spread(labels, _INFINITE, _MISSING)
