"""The inputs of the races."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

GENERATED = "mixture", "separated", "uniform", "duplicates", "outliers"

_FILES = {"us_places": "us_places_radians"}
_COPIES = 20  # of a row among duplicates, on average
_OUTLIER_SHARE = 0.05


class Shape(NamedTuple):
    """A real data set's first rows, or generated rows in `k` groups."""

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
        return self.name in GENERATED or self.path.exists()

    def shrunk(self, most_rows: int) -> "Shape":
        if self.rows <= most_rows:
            return self
        return self._replace(rows=most_rows, k=min(self.k, max(2, most_rows // 40)))


class Input(NamedTuple):
    """A table as a caller holds it, and how it is to be measured."""

    shape: Shape
    dtype: str = "float32"
    metric: str = "euclidean"
    layout: str = "C"  # or "Fortran" or "DataFrame"
    is_weighted: bool = False

    def __str__(self) -> str:
        remarks = [self.metric, self.layout, "weighted" * self.is_weighted]
        return " ".join(
            [str(self.shape), self.dtype, *(r for r in remarks if r not in ("euclidean", "C", ""))]
        )

    @property
    def options(self) -> dict[str, float]:
        return {"p": 2.5} if self.metric == "minkowski" else {}

    def table(self, seed: int) -> Any:
        X = load(self.shape, self.dtype, seed)
        if self.metric == "haversine" and self.shape.name in GENERATED:
            X = np.arctan(X / 4)  # latitudes and longitudes
        return {"C": np.asarray, "Fortran": np.asfortranarray, "DataFrame": pd.DataFrame}[self.layout](X)

    def weights(self, seed: int) -> np.ndarray | None:
        return np.random.default_rng(seed).integers(1, 9, self.shape.rows) / 4 if self.is_weighted else None


def mixture(rows: int, columns: int, k: int) -> Shape:
    return Shape("mixture", rows, columns, k)


@lru_cache(maxsize=1)
def load(shape: Shape, dtype: str, seed: int) -> np.ndarray:
    if shape.name not in GENERATED:
        return np.ascontiguousarray(np.load(shape.path)["X"][: shape.rows], dtype)
    if dtype.startswith("int"):
        return np.rint(20 * _generate(shape, "float64", seed)).astype(dtype)
    return _generate(shape, dtype, seed)


def _generate(shape: Shape, dtype: str, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    if shape.name == "uniform":
        return 6 * random.random((shape.rows, shape.columns), dtype=dtype)
    # A mixture's means are about four deviations apart at any width, so that neighbouring groups overlap.
    spread = 10 if shape.name == "separated" else 3 / np.sqrt(shape.columns)
    means = random.standard_normal((shape.k, shape.columns)) * spread
    X = random.standard_normal((shape.rows, shape.columns), dtype=dtype)
    X += means.astype(dtype)[random.integers(shape.k, size=shape.rows)]
    if shape.name == "duplicates":
        X = X[random.integers(min(max(shape.rows // _COPIES, 4 * shape.k, 30), shape.rows), size=shape.rows)]
    if shape.name == "outliers":
        far = random.random(shape.rows) < _OUTLIER_SHARE
        X[far] *= 10 ** random.uniform(0, 4, (np.count_nonzero(far), 1))
    return X


def distinct_rows(X: Any, count: int, seed: int) -> np.ndarray:
    """Rows to start k-means from."""
    random = np.random.default_rng(seed)
    sample = np.asarray(X)[random.choice(len(X), min(len(X), 4 * count), replace=False)]
    return random.permutation(np.unique(sample, axis=0))[:count]
