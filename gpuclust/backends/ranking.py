"""The largest values of a vector, for the rare step that needs them."""

import numpy as np


def largest_on_host(
    values: np.ndarray, weights: np.ndarray | None, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`Backend.largest` for NumPy arrays."""
    if weights is not None:
        values = np.where(weights > 0, values, 0)
    place = max(len(values) - count, 0)
    least = np.partition(values, place)[place]
    rows = np.concatenate([np.flatnonzero(values > least), np.flatnonzero(values == least)[:count]])
    rows = rows[np.argsort(-values[rows], kind="stable")[:count]]
    rows = rows[values[rows] > 0]
    return rows, values[rows]
