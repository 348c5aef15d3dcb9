"""`KPrototypes`."""

import math
from collections.abc import Callable
from functools import cache
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClusterMixin, _fit_context
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.algorithms.kmeans import kmeans
from gpuclust.algorithms.problem import Problem
from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.prototypes import PrototypeBackend, embedded
from gpuclust.algorithms.seeding import plusplus_rows, random_rows
from gpuclust.algorithms.weights import Weights
from gpuclust.backends.device_arrays import to_host
from gpuclust.backends.protocol import Array, Backend, Extent
from gpuclust.estimators.center_model import POSITIVE, warn_of_few_clusters
from gpuclust.estimators.mixed_tables import (
    as_frame,
    categorical_mask,
    codes_among,
    hand_back,
    learn_codes,
    numbers_of,
)
from gpuclust.estimators.portable import PortableEstimator
from gpuclust.estimators.randomness import Replayable
from gpuclust.estimators.tables import Table, checked_weights, compute, rescaled, safe_exponent

_RESTARTS, _USUAL_ITERATIONS = 10, 20


class _Mixed(NamedTuple):
    """Rows or prototypes on the host. A part with no columns has one that costs nothing."""

    numbers: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, codes: list[np.ndarray]) -> "_Mixed":
        n_rows = len(numbers)
        return cls(
            numbers if numbers.size else np.zeros((n_rows, 1)),
            np.column_stack(codes) if codes else np.full((n_rows, 1), -1, np.int32),
        )

    def as_prototypes(self, exponent: int, rows: Any = slice(None)) -> np.ndarray:
        return np.hstack([np.ldexp(self.numbers[rows], exponent), self.codes[rows]])


class KPrototypes(ClusterMixin, PortableEstimator):
    """k-prototypes clustering (Huang 1997), for tables of numbers and categories.

    A row's cost at a prototype is its squared distance in the numbers, plus `gamma` for each category that
    differs. A prototype has its cluster's mean numbers and commonest categories. Ties go to the lowest
    cluster, and to the category that sorts first. A missing category costs nothing and has no vote.

    Parameters
    ----------
    n_clusters : int, default=8
    categorical_features : list of int, list of str, mask or None, default=None
        The positions or names of the columns of categories. None means those that hold text, booleans or
        pandas categoricals.
    gamma : float, default=None
        The cost of a category that differs. None is half the mean standard deviation of the numbers, which
        are used as they are: standardise them first, for example with `TableEncoder(categories="codes")`.
    init : {"k-means++", "random"} or table of shape (n_clusters, n_features), default="k-means++"
    n_init : "auto" or int, default="auto"
        How many starts to try; the least inertia wins. "auto" is 10. Given prototypes are tried once.
    max_iter : int, default=300
        The most iterations in one run, which otherwise stops when the prototypes rest.
    verbose : int, default=0
    random_state : int, RandomState or None, default=None
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        The prototypes, in the columns of `X`. It holds objects unless all categories are numbers.
    labels_ : array of shape (n_samples,)
        Each row's cheapest prototype.
    inertia_ : float
        The weighted sum of the rows' costs.
    gamma_ : float
    is_categorical_ : array of bool
    categories_ : list of arrays
        The sorted categories of each column that has them.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` had column names.
    device_ : str

    Examples
    --------
    >>> from gpuclust import KPrototypes
    >>> rows = [[1, "tea"], [3, "tea"], [8, "coffee"], [9, "coffee"], [10, "tea"]]
    >>> model = KPrototypes(n_clusters=2, categorical_features=[1], random_state=0).fit(rows)
    >>> model.cluster_centers_
    array([[9.0, 'coffee'],
           [2.0, 'tea']], dtype=object)
    >>> model.predict([[0, "cocoa"]])
    array([1], dtype=int32)
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_clusters": [POSITIVE],
        "categorical_features": ["array-like", None],
        "gamma": [Interval(Real, 0, None, closed="left"), None],
        "init": [StrOptions({"k-means++", "random"}), "array-like"],
        "n_init": [StrOptions({"auto"}), POSITIVE],
        "max_iter": [POSITIVE],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "device": [str],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        categorical_features: Any = None,
        gamma: float | None = None,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        verbose: int = 0,
        random_state: Any = None,
        device: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.categorical_features = categorical_features
        self.gamma = gamma
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`, each counting `sample_weight` times. `y` is ignored."""
        frame, n_clusters = as_frame(X), int(self.n_clusters)
        validate_data(self, frame, skip_check_array=True)
        if len(frame) < n_clusters:
            raise ValueError(f"n_samples={len(frame)} should be >= n_clusters={n_clusters}.")
        weights = checked_weights(sample_weight, len(frame))
        rows = self._learn_columns(frame)
        self.gamma_ = _usual_gamma(rows.numbers, weights) if self.gamma is None else float(self.gamma)
        start = None if isinstance(self.init, str) else self._given_start()
        n_init = 1 if start else _RESTARTS if self.n_init == "auto" else int(self.n_init)
        replayable = Replayable(self.random_state)

        def job(backend: Backend, problem: Problem) -> int:
            random_state = cache(replayable)
            points = cache(lambda: Table.of(embedded(*rows, self.gamma_)).place(backend))

            def seed() -> np.ndarray:
                if start:
                    return start.as_prototypes(problem.exponent)
                if self.init == "random":
                    chosen = random_rows(problem.x, problem.weights, n_clusters, random_state())
                else:
                    chosen = plusplus_rows(points(), problem.weights, n_clusters, random_state(), progress)
                return rows.as_prototypes(problem.exponent, chosen)

            with Progress("KPrototypes", bool(self.verbose)) as progress:
                best = kmeans(problem, seed, n_init, int(self.max_iter), 0.0, progress)
            self.labels_, self.device_ = hand_back(best.labels, X), backend.name
            self.inertia_, self.n_iter_ = problem.callers_inertia(best.inertia), best.n_iter
            centers, modes = np.split(best.centers, [problem.x.width], axis=1)
            self.cluster_centers_ = self._decoded(
                np.ldexp(centers, -problem.exponent), modes.astype(np.int64)
            )
            return len(np.unique(to_host(best.labels))) if best.has_empty_cluster else n_clusters

        n_distinct = self._compute(
            job, rows, weights, start, passes=n_init * min(int(self.max_iter), _USUAL_ITERATIONS)
        )
        warn_of_few_clusters(n_distinct, n_clusters)
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's cheapest prototype. A category never seen differs from all of them."""
        return self._apply(
            X, None, lambda problem, at: hand_back(problem.x.backend.nearest_center(problem.x, at), X)
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of the rows' costs at their cheapest prototypes."""
        return self._apply(
            X, sample_weight, lambda problem, at: -problem.callers_inertia(problem.assign(at)[1])
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def _learn_columns(self, frame: Any) -> _Mixed:
        self.is_categorical_ = categorical_mask(frame, self.categorical_features)
        learned = [learn_codes(frame.iloc[:, position]) for position in np.flatnonzero(self.is_categorical_)]
        self.categories_ = [categories for _, categories in learned]
        numbers = numbers_of(frame, ~self.is_categorical_, allow_missing=False)
        return _Mixed.of(numbers, [codes for codes, _ in learned])

    def _encoded(self, frame: Any) -> _Mixed:
        columns = zip(np.flatnonzero(self.is_categorical_), self.categories_, strict=True)
        codes = [codes_among(frame.iloc[:, position], categories) for position, categories in columns]
        return _Mixed.of(numbers_of(frame, ~self.is_categorical_, allow_missing=False), codes)

    def _decoded(self, centers: np.ndarray, modes: np.ndarray) -> np.ndarray:
        prototypes = np.empty((len(centers), len(self.is_categorical_)), object)
        prototypes[:, ~self.is_categorical_] = centers
        for i, position in enumerate(np.flatnonzero(self.is_categorical_)):
            prototypes[:, position] = np.append(self.categories_[i], np.nan)[modes[:, i]]
        cells = prototypes[:, self.is_categorical_].flat
        are_floats = all(type(cell) is float or (type(cell) is int and abs(cell) < 2**53) for cell in cells)
        return prototypes.astype(np.float64) if are_floats else prototypes

    def _given_start(self) -> _Mixed:
        frame, shape = as_frame(self.init, "init"), (int(self.n_clusters), len(self.is_categorical_))
        if frame.shape != shape:
            raise ValueError(f"init has the shape {frame.shape}, but n_clusters and X ask for {shape}.")
        start = self._encoded(frame)
        for codes, categories in zip(start.codes.T, self.categories_, strict=False):
            codes[codes == len(categories)] = -1  # neither matches any row
        return start

    def _apply[T](self, X: Any, sample_weight: Any, use: Callable[[Problem, np.ndarray], T]) -> T:
        check_is_fitted(self)
        frame = as_frame(X)
        validate_data(self, frame, reset=False, skip_check_array=True)
        rows, prototypes = self._encoded(frame), self._encoded(as_frame(self.cluster_centers_))

        def job(_: Backend, problem: Problem) -> T:
            return use(problem, prototypes.as_prototypes(problem.exponent))

        return self._compute(job, rows, checked_weights(sample_weight, len(frame)), prototypes, passes=1)

    def _compute[T](
        self,
        job: Callable[[Backend, Problem], T],
        rows: _Mixed,
        weights: np.ndarray | None,
        prototypes: _Mixed | None,
        passes: int,
    ) -> T:
        """Run a job in a unit that is safe for the rows, for `gamma_` and for existing prototypes."""
        table, (n_rows, n_codes) = Table.of(rows.numbers), rows.codes.shape
        largest = max(math.sqrt(self.gamma_), float(abs(prototypes.numbers).max()) if prototypes else 0.0)

        def placed(backend: Backend) -> T:
            x = table.place(backend)
            exponent = safe_exponent(x.extent, Extent(largest, largest or math.inf))
            x, scaled_weights = rescaled(x, exponent), Weights.of(x, weights)
            mixed = PrototypeBackend(backend, rows.codes, math.ldexp(self.gamma_, 2 * exponent))
            return job(backend, Problem(mixed.holding(x, scaled_weights), scaled_weights, exponent))

        operations = 4 * passes * n_rows * (rows.numbers.shape[1] + n_codes + 6) * int(self.n_clusters)
        extra_bytes = rows.numbers.nbytes + n_rows * (64 * n_codes + 96)
        return compute(placed, self.device, table, operations=operations, extra_bytes=extra_bytes)


def _usual_gamma(numbers: np.ndarray, weights: np.ndarray | None) -> float:
    unit = math.ldexp(1.0, math.frexp(max(numbers.max(), -numbers.min()))[1] - 1)  # keeps the squares finite
    shares = None if weights is None else weights / weights.max()
    deviations = []
    for column in numbers.T:
        scaled = column / unit - column[0] / unit
        deviations.append(
            math.sqrt(np.average((scaled - np.average(scaled, weights=shares)) ** 2, weights=shares))
        )
    return unit * float(np.mean(deviations)) / 2 or 1.0
