"""`KMeans` and `kmeans_plusplus`."""

import warnings
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import _fit_context
from sklearn.utils._param_validation import StrOptions, validate_params

from gpuclust.algorithms.kmeans import kmeans
from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.seeding import plusplus_rows
from gpuclust.algorithms.weights import UNWEIGHTED, Weights
from gpuclust.backends.protocol import Array, Backend
from gpuclust.estimators import handoff
from gpuclust.estimators.center_model import POSITIVE, CenterModel, warn_of_few_clusters
from gpuclust.estimators.randomness import Replayable
from gpuclust.estimators.spread import Cost, compute_spread
from gpuclust.estimators.tables import Table, checked_weights, rescaled, safe_exponent

_USUAL_ITERATIONS = 30


class KMeans(CenterModel):
    """Exact k-means clustering, with the interface of `sklearn.cluster.KMeans`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "k-means||", "random"}, array of shape (n_clusters, n_features) or callable
        Where the centres start. "k-means||" takes a few passes over the rows where the default, "k-means++",
        takes one for each centre, so it suits large `n_clusters`. A callable is given a copy of `X`,
        `n_clusters` and `random_state=`.
    n_init : "auto" or int, default="auto"
        How many starts to try; the least inertia wins. "auto" is 10 for "random" or a callable, else 1.
    max_iter : int, default=300
        The most iterations in one run.
    tol : float, default=1e-4
        A run stops when the centres' squared shifts add up to at most `tol` times the mean column variance.
    verbose : int, default=0
        Print each iteration. Otherwise a long fit shows a progress bar on a terminal or in a notebook.
    random_state : int, RandomState or None, default=None
        Decides the starts. The draws are scikit-learn's, and the same on every device.
    copy_x : bool, default=True
        Has no effect: `X` is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Both give Lloyd's result, skipping rows by the triangle inequality in linear memory.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        Where to compute.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : array of shape (n_samples,)
        Each row's nearest centre. Both arrays are CuPy's if `X` was on a GPU. For a Dask array or
        DataFrame, `labels_` is a Dask array, and the default start is "k-means||".
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` had column names.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".

    Examples
    --------
    >>> from gpuclust import KMeans
    >>> model = KMeans(n_clusters=2, random_state=0).fit([[0, 1], [0, 3], [9, 0], [9, 2]])
    >>> model.cluster_centers_
    array([[9., 1.],
           [0., 2.]])
    >>> model.predict([[1, 1]])
    array([1], dtype=int32)
    """

    _namesake = "KMeans"
    _random_restarts = 10
    _parameter_constraints: ClassVar[dict] = {
        **CenterModel._parameter_constraints,
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        device: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.device = device

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`, each counting `sample_weight` times. `y` is ignored."""
        if issparse(X):
            return self._hand_off("fit", X, sample_weight=sample_weight)
        table = Table.of_any_size(X, self)
        n_init, weights = self._count_restarts(table), checked_weights(sample_weight, len(table.values))
        is_elkan = self.algorithm == "elkan" and self.n_clusters > 1
        if self.algorithm == "elkan" and not is_elkan:
            message = "algorithm='elkan' doesn't make sense for a single cluster. Using 'lloyd' instead."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        max_iter, replayable = int(self.max_iter), Replayable(self.random_state)

        def job(backend: Backend) -> int:
            problem, random_state = self._starting(backend, table, weights), cache(replayable)
            with Progress("KMeans", bool(self.verbose)) as progress:
                best = kmeans(
                    problem,
                    lambda: self._seed(table, problem, random_state, progress),
                    n_init,
                    max_iter,
                    self.tol,
                    progress,
                    line_end="" if is_elkan else ".",
                )
            self.labels_ = table.hand_back(best.labels)
            self.inertia_, self.n_iter_ = problem.callers_inertia(best.inertia), best.n_iter
            self._keep_centers(table, problem, best.centers, table.values.dtype)
            if best.has_empty_cluster:
                x, n_clusters = problem.x, len(best.centers)
                sizes = backend.cluster_means(x, None, best.labels, n_clusters, UNWEIGHTED.grids(x)).weights
                return int(np.count_nonzero(sizes))
            return self.n_clusters

        seeding = self.init if isinstance(self.init, str) else ""
        n_distinct = self._compute(job, table, n_init * min(max_iter, _USUAL_ITERATIONS), seeding)
        warn_of_few_clusters(n_distinct, self.n_clusters)
        return self


@validate_params(
    {
        "n_clusters": [POSITIVE],
        "random_state": ["random_state"],
        "n_local_trials": [POSITIVE, None],
    },
    prefer_skip_nested_validation=True,
)
def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    device: str = "auto",
) -> tuple[Array, Array]:
    """Choose rows to start k-means from, as `sklearn.cluster.kmeans_plusplus` does.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    n_clusters : int
        How many rows to choose.
    sample_weight : array of shape (n_samples,), default=None
    x_squared_norms : array of shape (n_samples,), default=None
        Accepted, but not needed.
    random_state : int, RandomState or None, default=None
    n_local_trials : int, default=None
        Candidates tried for each centre; None is `2 + log(n_clusters)`, and 1 is plain k-means++.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Returns
    -------
    centers : array of shape (n_clusters, n_features)
    indices : array of shape (n_clusters,)
        The rows of `X` that `centers` holds.

    Examples
    --------
    >>> from gpuclust import kmeans_plusplus
    >>> kmeans_plusplus([[0, 1], [0, 3], [9, 0], [9, 2]], 2, random_state=0)[1]
    array([2, 1])
    """
    if issparse(X):
        options = {
            "sample_weight": sample_weight,
            "random_state": random_state,
            "n_local_trials": n_local_trials,
        }
        return handoff.call_function("kmeans_plusplus", device, X, n_clusters=n_clusters, **options)
    table = Table.of_any_size(X)
    (n_rows, width), n_clusters = table.values.shape, int(n_clusters)
    if n_rows < n_clusters:
        raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")
    if x_squared_norms is not None and len(x_squared_norms) != n_rows:
        raise ValueError(
            f"The length of x_squared_norms {len(x_squared_norms)} should be equal to the length of "
            f"n_samples {n_rows}."
        )
    weights, replayable = checked_weights(sample_weight, n_rows), Replayable(random_state)

    def job(backend: Backend) -> tuple[Array, Array]:
        given = table.place(backend)
        x = rescaled(given, safe_exponent(given.extent))
        with Progress("kmeans_plusplus") as progress:
            rows = plusplus_rows(
                x, Weights.of(x, weights), n_clusters, replayable(), progress, n_local_trials
            )
        return table.hand_back(given.take(rows).values), table.hand_back(rows)

    cost = Cost(16 * n_clusters * n_rows * (width + 6), 64, 0, "k-means++")
    return compute_spread(job, device, table, cost)
