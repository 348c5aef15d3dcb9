"""`linkage`."""

import math
from typing import Any

import numpy as np

from gpuclust.backends.device_arrays import as_device_table, cuda_ordinal
from gpuclust.backends.partitioned.dask_rows import is_dask
from gpuclust.backends.protocol import Array, Metric
from gpuclust.estimators import handoff
from gpuclust.estimators.cuts import cut_tree
from gpuclust.estimators.dask_input import refusal
from gpuclust.estimators.dendrograms import (
    CENTROID_METHODS,
    METHODS,
    dendrogram_of,
    require_host_room,
    warn_if_distances,
)
from gpuclust.estimators.distances import distance_matrix
from gpuclust.estimators.metrics import known_metric
from gpuclust.estimators.tables import Table

__all__ = ["cut_tree", "linkage"]


def linkage(
    y: Any,
    method: str = "single",
    metric: Any = "euclidean",
    optimal_ordering: bool = False,
    *,
    device: str = "auto",
    **kwds: Any,
) -> Array:
    """Build the whole tree of a hierarchical clustering, as `scipy.cluster.hierarchy.linkage` does.

    The tree is exact, and the same on every device. Among equally close pairs, the one with the lowest rows
    merges first. Average, complete and weighted linkage store all distances; the others need linear memory.

    Parameters
    ----------
    y : array of shape (n_samples, n_features), or (n_samples * (n_samples - 1) / 2,)
        Observations, or condensed distances as `scipy.spatial.distance.pdist` returns them.
    method : {"single", "complete", "average", "weighted", "ward", "centroid", "median"}, default="single"
        The last three take only Euclidean distances. Centroid and median linkage always run on the CPU.
    metric : str or callable, default="euclidean"
        A metric of `pairwise_distances`, or "precomputed" if `y` is a square matrix of distances, of which
        the part above the diagonal is read. SciPy computes any other. Ignored for condensed distances.
    optimal_ordering : bool, default=False
        Whether SciPy's `optimal_leaf_ordering` flips the branches. That is slow, and stores all distances.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    **kwds
        The metric's options, such as `p` for "minkowski".

    Returns
    -------
    float64 array of shape (n_samples - 1, 4)
        Row i holds the two clusters that make cluster `n_samples + i`, their distance, and its size. A CuPy
        array if `y` was on a GPU.

    Raises
    ------
    MemoryError
        At once, if the distances to be stored do not fit.

    Examples
    --------
    >>> from gpuclust import linkage
    >>> linkage([[0.0], [1.0], [5.0], [7.0]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 2. , 2. ],
           [4. , 5. , 5.5, 4. ]])
    """
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"Invalid method: {method}. Use one of {', '.join(map(repr, METHODS))}.")
    if is_dask(y):
        raise refusal("y")
    if not hasattr(y, "shape"):
        y = np.asarray(y)
    if len(y.shape) not in (1, 2):
        raise ValueError("`y` must be 1 or 2 dimensional.")
    given = _condensed_table(y) if len(y.shape) == 1 else Table.of(y, "y")
    table, known = (given, None) if len(y.shape) == 1 else _measurable(given, method, metric, kwds)
    if kwds and (len(y.shape) == 1 or metric == "precomputed"):
        raise TypeError(f"Distances that are given take no options, but got {', '.join(kwds)}.")
    matrix = dendrogram_of(table, method, known, device).matrix
    return given.hand_back(_optimally_ordered(matrix, table, known, device) if optimal_ordering else matrix)


def _condensed_table(y: Any) -> Table:
    length = y.shape[0]
    if not length or math.isqrt(1 + 8 * length) ** 2 != 1 + 8 * length:
        raise ValueError(
            f"The length of a condensed distance matrix is n * (n - 1) / 2 with n above 1, not {length:,}. "
            "If `y` holds observations of one feature, pass y.reshape(-1, 1)."
        )
    return Table.of((np.asanyarray(y) if cuda_ordinal(y) is None else as_device_table(y)).reshape(1, -1), "y")


def _measurable(
    table: Table, method: str, metric: Any, options: dict[str, Any]
) -> tuple[Table, Metric | None]:
    """Observations with one of our metrics, or else distances."""
    n_rows, width = table.values.shape
    if n_rows < 2:
        raise ValueError("A tree needs at least 2 observations, but `y` has 1.")
    if isinstance(metric, str) and metric == "precomputed":
        if n_rows != width:
            raise ValueError(f"Distance matrix should be square, got matrix of shape {(n_rows, width)}")
        return table, None
    known = known_metric(metric, options)
    if method in CENTROID_METHODS and known != Metric("euclidean"):
        raise ValueError(f"`method={method}` requires the distance metric to be Euclidean")
    warn_if_distances(table, stacklevel=3)
    if known is not None:
        return table, known
    require_host_room(
        (12 if method == "single" else 8) * n_rows**2,
        f"With metric={metric!r}, all distances are stored, so linkage on {n_rows:,} rows",
        "'single' linkage with a built-in metric would fit, and so would 'ward', 'centroid' and 'median'.",
    )
    distances = handoff.condensed_distances(table.values, metric, options)
    return Table(distances[None], None, f"y's {getattr(metric, '__name__', metric)} distances"), None


def _optimally_ordered(matrix: np.ndarray, table: Table, metric: Metric | None, device: str) -> np.ndarray:
    require_host_room(32 * len(matrix) ** 2, "Optimal ordering", "The tree itself is the same without it.")
    distances = table.values if metric is None else distance_matrix(table, None, metric, device)
    return handoff.optimally_ordered(matrix, distances)
