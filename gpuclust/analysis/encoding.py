"""From columns and their treatments to the matrix: measures or their components first, then categories."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.decomposition import PCA

from gpuclust.analysis.columns import CATEGORIES, MEASURES, Column
from gpuclust.analysis.treatments import Treatment
from gpuclust.backends.threads import map_over_table

_BLOCK_CELLS = 2**18  # of the matrix, filled at a time so that they stay in the cache


class Projection(NamedTuple):
    """Principal components of the scaled measures."""

    mean: np.ndarray
    components: np.ndarray


def fit_projection(
    measures: Sequence[Treatment], columns: Mapping[str, Column], wanted: float
) -> tuple[Projection, float]:
    """`wanted` is a count of components or a share of the variance. Also returns the share that is kept."""
    values = _scaled(measures, columns, slice(None))
    n_rows, width = values.shape
    if wanted > min(n_rows, width):
        raise ValueError(
            f"pca={wanted} asks for more components than {width} columns of numbers and dates in {n_rows} "
            "rows have."
        )
    mean = values.mean(axis=0)
    values -= mean  # the covariance solver loses digits far from zero
    pca = PCA(wanted, svd_solver="covariance_eigh" if n_rows >= width else "full", copy=False).fit(values)
    return Projection(mean, np.ascontiguousarray(pca.components_)), pca.explained_variance_ratio_.sum()


def encode(
    used: Sequence[Treatment],
    columns: Mapping[str, Column],
    projection: Projection | None,
    as_codes: bool,
    dtype: Any,
) -> np.ndarray:
    measures = [t for t in used if t.kind in MEASURES]
    lookups = [(t.vectors(as_codes), t.levels_of(columns[t.name])) for t in used if t.kind in CATEGORIES]
    n_rows = len(columns[used[0].name].values)
    width = len(measures if projection is None else projection.components)
    width += sum(vectors.shape[1] for vectors, _ in lookups)
    matrix, step = np.empty((n_rows, width), dtype), max(4096, _BLOCK_CELLS // width)

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        parts = [vectors[levels[rows]] for vectors, levels in lookups]
        values = _scaled(measures, columns, rows)
        if projection is not None:
            values = (values - projection.mean) @ projection.components.T
        np.concatenate([values, *parts] if values.size else parts, axis=1, out=matrix[rows])

    map_over_table(fill, range(0, n_rows, step), n_rows)
    return matrix


def _scaled(measures: Sequence[Treatment], columns: Mapping[str, Column], rows: slice) -> np.ndarray:
    return np.array([t.scaled(columns[t.name].values[rows]) for t in measures]).T
