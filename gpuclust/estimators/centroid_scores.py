"""`calinski_harabasz_score` and `davies_bouldin_score`."""

from collections.abc import Callable
from typing import Any

from gpuclust.algorithms.scores import calinski_harabasz, davies_bouldin
from gpuclust.backends.protocol import Array, Backend, Rows
from gpuclust.estimators.labels import Numbering, checked_labels
from gpuclust.estimators.tables import Table, compute, rescaled, safe_exponent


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
    table = Table.of(X)
    n_rows, width = table.values.shape
    numbers, sizes = Numbering.of(checked_labels(labels, n_rows))

    def job(backend: Backend) -> float:
        x = table.place(backend)
        return score(rescaled(x, safe_exponent(x.extent)), backend.upload(numbers), len(sizes))

    # Two passes over host data take less time than copying it to a GPU, so it never counts as large.
    return compute(job, device, table, operations=0, extra_bytes=16 * n_rows + 64 * len(sizes) * width)
