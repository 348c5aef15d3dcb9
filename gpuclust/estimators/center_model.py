"""What `KMeans` and `MiniBatchKMeans` share: how they start, and everything done with fitted centres."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from gpuclust.algorithms.problem import Problem
from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.seeding import SEEDERS
from gpuclust.algorithms.weights import Weights
from gpuclust.backends.device_arrays import cuda_ordinal, to_host
from gpuclust.backends.partitioned.dask_rows import DaskRows, is_dask
from gpuclust.backends.partitioned.sources import HostRows, Source
from gpuclust.backends.protocol import SAFE_MAGNITUDES, Array, Backend, Extent, Metric
from gpuclust.estimators import handoff
from gpuclust.estimators.dask_input import by_partition
from gpuclust.estimators.distances import distance_matrix
from gpuclust.estimators.portable import PortableEstimator
from gpuclust.estimators.spread import Cost, compute_spread
from gpuclust.estimators.tables import Table, checked_dask_columns, checked_weights, rescaled, safe_exponent

# NumPy's integers pass too, such as `labels.max() + 1`. They wrap round, so `int` comes before arithmetic.
POSITIVE = Interval(Integral, 1, None, closed="left")
_FLOAT32 = np.finfo(np.float32)
_STATE_BYTES_PER_ROW = 64


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, PortableEstimator):
    _namesake: ClassVar[str]  # in scikit-learn
    _random_restarts: ClassVar[int]
    _parameter_constraints: ClassVar[dict] = {
        "n_clusters": [POSITIVE],
        "init": [StrOptions(set(SEEDERS)), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), POSITIVE],
        "max_iter": [POSITIVE],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "device": [str],
    }

    n_clusters: int
    init: Any
    n_init: int | str
    device: str
    cluster_centers_: Array
    labels_: Array

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        raise NotImplementedError

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return each row's distance to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Array:
        """Return the number of each row's nearest centre, the lowest where several are equally near."""
        if issparse(X):
            return self._hand_off("predict", X)
        if is_dask(X):
            return self._by_partition("predict", X)
        table = self._new_table(X)

        def job(backend: Backend) -> Array:
            problem, centers = self._facing(backend, table, None, self._host_centers())
            return table.hand_back(backend.nearest_center(problem.x, centers))

        return self._compute(job, table, passes=1)

    def transform(self, X: Any) -> Array:
        """Return the Euclidean distance from each row to each centre."""
        if issparse(X):
            return self._hand_off("transform", X)
        if is_dask(X):
            return self._by_partition("transform", X)
        table = self._new_table(X)
        centers = Table.of(self._host_centers(), "cluster_centers_")
        distances = distance_matrix(table, centers, Metric("euclidean"), self.device)
        if table.ordinal is not None and _get_output_config("transform", self)["dense"] != "default":
            return to_host(distances)  # `set_output` asks for a data frame
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the weighted sum of squared distances from the rows to their nearest centres."""
        if issparse(X):
            return self._hand_off("score", X, sample_weight=sample_weight)
        table = self._new_table(X)
        weights = checked_weights(sample_weight, len(table.values))

        def job(backend: Backend) -> float:
            problem, centers = self._facing(backend, table, weights, self._host_centers())
            return -problem.callers_inertia(problem.assign(centers)[1])

        return self._compute(job, table, passes=1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def __getstate__(self) -> dict[str, Any]:
        """Labels that are a Dask array are left out: they mean nothing without their cluster."""
        return {name: value for name, value in super().__getstate__().items() if not is_dask(value)}

    def _hand_off(self, method: str, X: Any, **options: Any) -> Any:
        if not method.endswith("fit"):
            check_is_fitted(self)
        return handoff.call_method(self, self._namesake, method, X, **options)

    def _new_table(self, X: Any) -> Table:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return Table.of_any_size(X, self, reset=False)

    def _by_partition(self, method: str, X: Any) -> Any:
        """Lazily, by a copy of the model that holds little more than the centres."""
        check_is_fitted(self)
        dtype, centers = checked_dask_columns(X, self, reset=False)[1], self._host_centers()
        twin = type(self)(len(centers), device=self.device).set_output(transform="default")
        twin.cluster_centers_, twin.n_features_in_ = centers.copy(), centers.shape[1]
        distances = np.empty((0, len(centers)), np.promote_types(dtype, centers.dtype))
        blank = np.empty(0, np.int32) if method == "predict" else distances
        return by_partition(getattr(twin, method), X, dtype, blank)

    def _host_centers(self) -> np.ndarray:
        centers = np.ascontiguousarray(to_host(self.cluster_centers_))
        width = getattr(self, "n_features_in_", centers.shape[-1])
        if centers.ndim != 2 or centers.shape[1] != width or not centers.size:
            raise ValueError(
                f"cluster_centers_ has the shape {centers.shape}, but the model has {width} features."
            )
        return centers

    def _compute(
        self, job: Callable[[Backend], Any], table: Table, passes: float, seeding: str | None = None
    ) -> Any:
        """`passes` guesses how often each row meets each centre."""
        (n_rows, width), n_clusters = table.values.shape, int(self.n_clusters)
        operations = passes * n_rows * (width + 6) * n_clusters
        row_bytes, fixed_bytes = 2 * width + _STATE_BYTES_PER_ROW, 128 * (n_clusters + 8) * (width + 8)
        return compute_spread(job, self.device, table, Cost(operations, row_bytes, fixed_bytes, seeding))

    def _facing(
        self, backend: Backend, table: Table, weights: np.ndarray | None, centers: np.ndarray
    ) -> tuple[Problem, np.ndarray]:
        """Rows and existing centres, in one safe unit."""
        x, largest = table.place(backend), float(abs(centers).max())
        if not math.isfinite(largest) or centers.shape[1] != x.width:
            raise ValueError(f"cluster_centers_ must be finite and have {x.width} columns, as X has.")
        exponent = safe_exponent(x.extent, Extent(largest, largest or math.inf))
        x = rescaled(
            x, exponent, widen=largest > 0 and not float(_FLOAT32.tiny) <= largest <= float(_FLOAT32.max)
        )
        return Problem(x, Weights.of(x, weights), exponent), np.ldexp(centers, exponent, dtype=np.float64)

    def _starting(self, backend: Backend, table: Table, weights: np.ndarray | None) -> Problem:
        x = table.place(backend)
        exponent = safe_exponent(x.extent)
        x = rescaled(x, exponent)
        return Problem(x, Weights.of(x, weights), exponent)

    def _count_restarts(self, table: Table) -> int:
        """Check that the table can be clustered, and say from how many starts."""
        if len(table.values) < self.n_clusters:
            raise ValueError(f"n_samples={len(table.values)} should be >= n_clusters={self.n_clusters}.")
        is_given = not (isinstance(self.init, str) or callable(self.init))
        if isinstance(self.n_init, str):
            return 1 if is_given or self.init in ("k-means++", "k-means||") else self._random_restarts
        if is_given and self.n_init != 1:
            warnings.warn(
                f"Explicit initial center position passed: performing only one init in {type(self).__name__} "
                f"instead of n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=4,
            )
        return 1 if is_given else int(self.n_init)

    def _seed(
        self,
        table: Table,
        problem: Problem,
        random_state: Callable[[], np.random.RandomState],
        progress: Progress,
    ) -> np.ndarray:
        """One set of first centres, in the problem's unit."""
        x, weights, exponent = problem
        if isinstance(self.init, str):
            # A pass over Dask's partitions has a high fixed cost, and k-means++ takes one for each centre.
            is_spread = isinstance(table.values, DaskRows) and x.backend is not x.backend.home
            method = "k-means||" if is_spread and self.init == "k-means++" else self.init
            return SEEDERS[method](x, weights, int(self.n_clusters), random_state(), progress)
        centers = self.init
        if callable(centers):
            if x.backend is x.backend.home and not (
                isinstance(table.values, Source) and x.count == len(table.values)
            ):
                rows = table.hand_back(rescaled(x, -exponent).values).copy()  # theirs to change
            else:  # too large to copy
                rows = (
                    table.values if isinstance(table.values, Source) else HostRows(table.values)
                ).original()
            centers = centers(rows, self.n_clusters, random_state=random_state())
        centers = np.ldexp(self._checked_start(centers, table), exponent, dtype=np.float64)
        largest = max(abs(centers).max(), x.extent.largest)
        if largest > SAFE_MAGNITUDES[1] or 0 < largest < SAFE_MAGNITUDES[0]:
            raise ValueError(
                "The initial centers are so far from the scale of X that their distances overflow."
            )
        return centers

    def _checked_start(self, centers: Any, table: Table) -> np.ndarray:
        dtype, width = table.values.dtype, table.values.shape[1]
        if not (
            type(centers) is np.ndarray
            and centers.ndim == 2
            and centers.dtype == dtype
            and np.isfinite(centers).all()
        ):
            on_host = centers if cuda_ordinal(centers) is None else to_host(centers)
            centers = check_array(on_host, dtype=dtype, input_name="init")
        if len(centers) != self.n_clusters:
            mismatch = f"the number of clusters {self.n_clusters}"
        elif centers.shape[1] != width:
            mismatch = f"the number of features of the data {width}"
        else:
            return np.ascontiguousarray(centers)
        raise ValueError(f"The shape of the initial centers {centers.shape} does not match {mismatch}.")

    def _keep_centers(self, table: Table, problem: Problem, centers: np.ndarray, dtype: np.dtype) -> None:
        self.cluster_centers_ = table.hand_back(problem.callers_centers(centers, dtype))
        self._n_features_out = len(centers)
        self.device_ = problem.x.backend.name


def warn_of_few_clusters(n_distinct: int, n_clusters: int) -> None:
    if n_distinct < n_clusters:
        warnings.warn(
            f"Number of distinct clusters ({n_distinct}) found smaller than n_clusters ({n_clusters}). "
            "Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=4,
        )
