"""`calinski_harabasz_score` and `davies_bouldin_score`."""

from collections.abc import Callable
from typing import Any

from gpuclust.algorithms.scores import calinski_harabasz, davies_bouldin
from gpuclust.backends.partitioned.dask_rows import is_dask
from gpuclust.backends.partitioned.sources import Source
from gpuclust.backends.protocol import Array, Rows
from gpuclust.estimators.dask_input import checked_vector
from gpuclust.estimators.labels import Numbering, checked_labels, numbered_by_block
from gpuclust.estimators.spread import Cost, compute_spread
from gpuclust.estimators.tables import Table, rescaled, safe_exponent

_USUAL_CLUSTERS = 100  # for the memory needed, where they are counted only block by block


def calinski_harabasz_score(X: Any, labels: Any, *, device: str = "auto") -> float:
    """Compare the spread between clusters with that within them, as scikit-learn's function does.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        From 2 to `n_samples - 1` distinct values.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Returns
    -------
    float
        Higher is better; 1 if every row is on its cluster's centroid.

    Examples
    --------
    >>> from gpuclust import calinski_harabasz_score
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    return _score(calinski_harabasz, X, labels, device)


def davies_bouldin_score(X: Any, labels: Any, *, device: str = "auto") -> float:
    """Average each cluster's worst ratio of radii to distance from another, as scikit-learn does.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        From 2 to `n_samples - 1` distinct values.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Returns
    -------
    float
        Lower is better, and 0 is the least.

    Examples
    --------
    >>> from gpuclust import davies_bouldin_score
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    return _score(davies_bouldin, X, labels, device)


def _score(score: Callable[[Rows, Array, int], float], X: Any, labels: Any, device: str) -> float:
    table = Table.of_any_size(X)
    n_rows, width = table.values.shape
    if isinstance(table.values, Source):
        numbering = None
        labels = checked_vector(labels, n_rows) if is_dask(labels) else checked_labels(labels, n_rows)
    else:
        numbering = Numbering.of(checked_labels(labels, n_rows))

    def job(backend: Any) -> float:
        if numbering is None:
            numbers, n_clusters = numbered_by_block(backend, labels)
        else:
            numbers, n_clusters = backend.upload(numbering.numbers), len(numbering.sizes)
        x = table.place(backend)
        return score(rescaled(x, safe_exponent(x.extent)), numbers, n_clusters)

    n_clusters = _USUAL_CLUSTERS if numbering is None else len(numbering.sizes)
    # Two passes over host data take less time than copying it to a GPU, so it never counts as large.
    return compute_spread(job, device, table, Cost(0, 16, 64 * n_clusters * width))
