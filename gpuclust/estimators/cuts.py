"""`cut_tree`."""

from typing import Any

import numpy as np

from gpuclust.backends.device_arrays import cuda_ordinal, to_device, to_host
from gpuclust.backends.protocol import Array
from gpuclust.estimators.dendrograms import require_host_room


def cut_tree(Z: Any, n_clusters: Any = None, height: Any = None) -> Array:
    """Cut a linkage matrix into flat clusters, as `scipy.cluster.hierarchy.cut_tree` does, in linear time.

    Parameters
    ----------
    Z : array of shape (n_samples - 1, 4)
    n_clusters : int or list of int, default=None
        Undo the last `n_clusters - 1` merges. That leaves exactly so many, even where heights invert.
    height : float or list of float, default=None
        Undo each merge at or above this height, and all that build on it. With neither argument, every cut
        is returned, from `n_samples` clusters down to one.

    Returns
    -------
    int64 array of shape (n_samples, n_cuts)
        Clusters are numbered from 0 in the order of their first rows. A CuPy array if `Z` was on a GPU.

    Examples
    --------
    >>> from gpuclust import cut_tree, linkage
    >>> Z = linkage([[0.0], [1.0], [5.0], [7.0]], "average")
    >>> cut_tree(Z, n_clusters=[2, 3]).T
    array([[0, 0, 1, 1],
           [0, 0, 1, 2]])
    >>> cut_tree(Z, height=1.5).ravel()
    array([0, 0, 1, 2])
    """
    from gpuclust.hierarchy.cut import label_by_first_row, peak_heights  # imports Numba

    if height is not None and n_clusters is not None:
        raise ValueError("At least one of either height or n_clusters must be None")
    children, heights = _checked_tree(Z)
    n_rows = len(children) + 1
    if height is not None:
        levels, limits = peak_heights(children, heights), _checked_cuts(height, "height")
    else:
        counts = np.arange(n_rows, 0, -1) if n_clusters is None else _checked_cuts(n_clusters, "n_clusters")
        if not ((counts >= 1) & (counts <= n_rows) & (counts == np.floor(counts))).all():
            raise ValueError(f"n_clusters must be whole numbers from 1 to {n_rows:,}, not {n_clusters!r}.")
        levels, limits = np.arange(n_rows - 1), n_rows - counts
    purpose = f"Cutting a tree of {n_rows:,} rows {len(limits):,} times"
    require_host_room(8 * n_rows * len(limits), purpose, "Pass a few values as n_clusters or height.")
    labels = np.empty((len(limits), n_rows), np.int64)
    for limit, column in zip(limits, labels, strict=True):
        label_by_first_row(children, levels < limit, column)
    return labels.T if (ordinal := cuda_ordinal(Z)) is None else to_device(labels.T, ordinal)


def _checked_cuts(values: Any, name: str) -> np.ndarray:
    cuts = np.atleast_1d(to_host(values))
    if cuts.ndim != 1 or cuts.dtype.kind not in "iuf" or np.isnan(cuts).any():
        raise ValueError(f"{name} must be a number or a flat list of numbers, not {values!r}.")
    return cuts.astype(np.float64)


def _checked_tree(Z: Any) -> tuple[np.ndarray, np.ndarray]:
    matrix = to_host(Z).astype(np.float64, copy=False)
    if matrix.ndim != 2 or matrix.shape[1] != 4 or not len(matrix):
        raise ValueError(f"Linkage matrix Z must have the shape (n_samples - 1, 4), not {matrix.shape}.")
    pairs, made = matrix[:, :2], len(matrix) + 1 + np.arange(len(matrix))
    if not ((pairs >= 0) & (pairs < made[:, None]) & (pairs == np.floor(pairs))).all():
        raise ValueError("Linkage matrix Z uses a cluster that does not exist, or before it is formed.")
    children = pairs.astype(np.int64, order="C")
    if np.bincount(children.ravel()).max() > 1:
        raise ValueError("Linkage matrix Z uses the same cluster more than once.")
    if np.isnan(matrix[:, 2]).any():
        raise ValueError("Linkage matrix Z has a height of NaN.")
    return children, matrix[:, 2]
