"""The inputs of the races."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

_FILES = {"us_places": "us_places_radians"}


class Shape(NamedTuple):
    """A real data set's first rows, or an overlapping Gaussian mixture of `k` groups."""

    name: str
    rows: int
    columns: int
    k: int

    def __str__(self) -> str:
        return f"{self.name} {self.rows:,}x{self.columns} k={self.k}"

    @property
    def path(self) -> Path:
        return Path(os.environ.get("GPUCLUST_DATA", "")) / f"{_FILES.get(self.name, self.name)}.npz"

    @property
    def is_available(self) -> bool:
        return self.name == "mixture" or self.path.exists()

    def shrunk(self, most_rows: int) -> "Shape":
        return self._replace(rows=min(self.rows, most_rows), k=min(self.k, max(2, most_rows // 40)))


def mixture(rows: int, columns: int, k: int) -> Shape:
    return Shape("mixture", rows, columns, k)


@lru_cache(maxsize=1)
def load(shape: Shape, dtype: str, seed: int) -> np.ndarray:
    if shape.name != "mixture":
        return np.ascontiguousarray(np.load(shape.path)["X"][: shape.rows], dtype)
    random = np.random.default_rng(seed)
    # Means about four deviations apart at any width, so that neighbouring groups overlap.
    means = random.standard_normal((shape.k, shape.columns)) * 3 / np.sqrt(shape.columns)
    X = random.standard_normal((shape.rows, shape.columns), dtype=dtype)
    X += means.astype(dtype)[random.integers(shape.k, size=shape.rows)]
    return X


def distinct_rows(X: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Rows to start k-means from."""
    random = np.random.default_rng(seed)
    return random.permutation(
        np.unique(X[random.choice(len(X), min(len(X), 4 * count), replace=False)], axis=0)
    )[:count]
