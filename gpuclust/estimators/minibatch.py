"""`MiniBatchKMeans`."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import _fit_context
from sklearn.utils._param_validation import Interval

from gpuclust.algorithms.minibatch import Learner, best_start, learn
from gpuclust.algorithms.problem import Problem
from gpuclust.algorithms.progress import Progress
from gpuclust.backends.protocol import Backend
from gpuclust.estimators.center_model import POSITIVE, CenterModel
from gpuclust.estimators.randomness import Replayable
from gpuclust.estimators.tables import Table, checked_weights


class MiniBatchKMeans(CenterModel):
    """k-means from random batches of rows, with the interface of `sklearn.cluster.MiniBatchKMeans`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "k-means||", "random"}, array of shape (n_clusters, n_features) or callable
        Where the centres start, as in `KMeans`.
    max_iter : int, default=100
        The most passes over the rows.
    batch_size : int, default=1024
        Rows in a step.
    verbose : int, default=0
        Print each step. Otherwise a long fit shows a progress bar on a terminal or in a notebook.
    compute_labels : bool, default=True
        Whether to label all rows at the end.
    random_state : int, RandomState or None, default=None
        Decides the start and the batches. The draws are scikit-learn's, and the same on every device.
    tol : float, default=0.0
        Stop when the centres' squared shifts add up to at most `tol` times the mean column variance; 0 never.
    max_no_improvement : int or None, default=10
        Stop after so many steps in which the smoothed inertia did not fall.
    init_size : int, default=None
        Rows sampled for the start. None is three batches, or `3 * n_clusters` if that is too few.
    n_init : "auto" or int, default="auto"
        How many starts to compare before the one run. "auto" is 3 for "random" or a callable, else 1.
    reassignment_ratio : float, default=0.01
        A centre with less than this share of the largest count may be moved to a random row.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        Where to compute.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : array of shape (n_samples,)
        Only with `compute_labels`. Both arrays are CuPy's if `X` was on a GPU.
    inertia_ : float
        As in `KMeans`; without `compute_labels`, an estimate from the batches.
    n_iter_, n_steps_ : int
        Passes over the rows, and batches.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` had column names.
    device_ : str
        Where the last fit ran: "cpu" or "cuda:N".

    Examples
    --------
    >>> from gpuclust import MiniBatchKMeans
    >>> model = MiniBatchKMeans(n_clusters=2, init=[[0, 0], [9, 9]])
    >>> for chunk in ([[0, 1], [9, 8]], [[0, 3], [9, 6]]):
    ...     model = model.partial_fit(chunk)
    >>> model.cluster_centers_
    array([[0., 2.],
           [9., 7.]])
    """

    _namesake = "MiniBatchKMeans"
    _random_restarts = 3
    _parameter_constraints: ClassVar[dict] = {
        **CenterModel._parameter_constraints,
        "batch_size": [POSITIVE],
        "compute_labels": ["boolean"],
        "max_no_improvement": [Interval(Integral, 0, None, closed="left"), None],
        "init_size": [POSITIVE, None],
        "reassignment_ratio": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        device: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.device = device

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`, drawing each in proportion to `sample_weight`. `y` is ignored."""
        if issparse(X):
            return self._hand_off("fit", X, sample_weight=sample_weight)
        table = Table.of_any_size(X, self)
        n_rows, n_init = len(table.values), self._count_restarts(table)
        batch_size, init_size = self._sizes(n_rows)
        weights, replayable = checked_weights(sample_weight, n_rows), Replayable(self.random_state)

        def job(backend: Backend) -> None:
            problem = self._starting(backend, table, weights)
            with Progress("MiniBatchKMeans", bool(self.verbose)) as progress:
                counts = np.zeros(self.n_clusters)
                learner = Learner(counts, 0, batch_size, self.reassignment_ratio, replayable(), progress)

                def seed() -> np.ndarray:
                    return self._seed_from_sample(table, problem, init_size, learner)

                start = best_start(problem, seed, self.init, n_init, init_size, learner)
                centers, n_steps, smoothed = learn(
                    problem, start, learner, int(self.max_iter), self.tol, self.max_no_improvement
                )
            self._keep(table, problem, centers, table.values.dtype, learner, 1.0)
            self.n_steps_, self.n_iter_ = n_steps, -(-n_steps * batch_size // n_rows)
            if not self.compute_labels:
                total_weight = n_rows if weights is None else float(weights.sum())
                self.inertia_ = problem.callers_square(smoothed) * total_weight

        # Steps are too small for a GPU to speed up, so only the last pass counts.
        self._compute(job, table, passes=1, seeding="")
        return self

    @_fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step with all the rows of `X`, each counting `sample_weight` times. `y` is ignored."""
        if issparse(X):
            return self._hand_off("partial_fit", X, sample_weight=sample_weight)
        is_first = not self.__sklearn_is_fitted__()
        table = Table.of_any_size(X, self, reset=is_first)
        n_rows = len(table.values)
        if is_first:
            self._count_restarts(table)
        batch_size, init_size = self._sizes(n_rows) if is_first else (self._batch_size, 0)
        weights = checked_weights(sample_weight, n_rows)
        replayable = Replayable(getattr(self, "_random_state", self.random_state))

        def job(backend: Backend) -> None:
            progress = Progress("MiniBatchKMeans", bool(self.verbose))
            learner = Learner(
                np.zeros(self.n_clusters), 0, batch_size, self.reassignment_ratio, replayable(), progress
            )
            if is_first:
                problem, dtype = self._starting(backend, table, weights), table.values.dtype
                with progress:
                    centers = self._seed_from_sample(table, problem, init_size, learner)
            else:
                known = self._host_centers()
                dtype = np.promote_types(known.dtype, table.values.dtype)
                problem, centers = self._facing(backend, table, weights, known)
                learner.counts = self._counts.astype(np.float64) / problem.weights.unit
                learner.rows_since_reassigning = self._n_since_last_reassign
            if len(learner.counts) != len(centers):
                raise ValueError(
                    f"cluster_centers_ has {len(centers)} rows, but the model has {len(learner.counts)}."
                )
            state = backend.minibatch(problem.x, problem.weights.values, centers, learner.counts)
            learner.step(state, None, n_rows)
            self._keep(table, problem, state.centers(), dtype, learner, problem.weights.unit)
            self._random_state = learner.random_state

        self._compute(job, table, passes=2)
        self.n_steps_ = getattr(self, "n_steps_", 0) + 1
        return self

    def _sizes(self, n_rows: int) -> tuple[int, int]:
        """Rows in a batch, and in the sample that a start is chosen from."""
        batch_size = min(int(self.batch_size), n_rows)
        init_size = int(self.init_size or 3 * batch_size)
        if init_size < self.n_clusters:
            if self.init_size:
                warnings.warn(
                    f"init_size={init_size} should be larger than n_clusters={self.n_clusters}. "
                    "Setting it to min(3*n_clusters, n_samples)",
                    RuntimeWarning,
                    stacklevel=4,
                )
            init_size = 3 * int(self.n_clusters)
        return batch_size, min(init_size, n_rows)

    def _seed_from_sample(self, table: Table, problem: Problem, size: int, learner: Learner) -> np.ndarray:
        if size < problem.x.count:
            sample = learner.random_state.randint(0, problem.x.count, size)
            weights = problem.weights.host
            n_needed = self.n_clusters if isinstance(self.init, str) and self.init == "random" else 1
            if weights is not None and np.count_nonzero(weights[sample]) < n_needed:  # to draw a start from
                sample = np.flatnonzero(weights)[sample % np.count_nonzero(weights)]
            problem = problem.take(sample)
        return self._seed(table, problem, lambda: learner.random_state, learner.progress)

    def _keep(
        self,
        table: Table,
        problem: Problem,
        centers: np.ndarray,
        dtype: np.dtype,
        learner: Learner,
        count_unit: float,
    ) -> None:
        if not np.isfinite(centers).all():
            raise ValueError(
                "sample_weight is so far from the scale of earlier batches that the sums overflow."
            )
        centers = problem.rounded(centers, dtype)
        if self.compute_labels:
            labels, inertia = problem.assign(centers)
            self.labels_, self.inertia_ = table.hand_back(labels), problem.callers_inertia(inertia)
        self._keep_centers(table, problem, centers, dtype)
        # Named as scikit-learn names them, so that it can take the next step if that one is sparse.
        self._counts, self._batch_size = learner.counts * count_unit, learner.batch_size
        self._n_since_last_reassign = learner.rows_since_reassigning
