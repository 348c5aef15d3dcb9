"""`DBSCAN`."""

import math
import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_sample_weight

from gpuclust.algorithms.dbscan import dense_components
from gpuclust.backends import threads
from gpuclust.backends.device_arrays import cuda_ordinal, to_host
from gpuclust.backends.protocol import Array, Backend
from gpuclust.estimators import handoff
from gpuclust.estimators.center_model import POSITIVE
from gpuclust.estimators.density_model import DensityModel
from gpuclust.estimators.keys import searchable
from gpuclust.estimators.measure import Measure, any_table, beside, on_host
from gpuclust.estimators.precomputed import place_with_horizon
from gpuclust.estimators.tables import Table


class DBSCAN(DensityModel):
    """Exact DBSCAN in linear memory, in place of `sklearn.cluster.DBSCAN`.

    A row is *core* if `min_samples` rows, itself included, lie within `eps` of it. Core rows within `eps` of
    each other share a cluster, and clusters are numbered by their first core row. Any other row joins the
    lowest-numbered cluster with a core row within `eps`, or else is noise.

    Parameters
    ----------
    eps : float, default=0.5
        The greatest distance between neighbours. For "haversine" it is an angle in radians.
    min_samples : int, default=5
        The count, or total weight, of the neighbours that make a row core.
    metric : str or callable, default="euclidean"
        As in `pairwise_distances`, or "precomputed" for a square matrix of distances.
    metric_params : dict, default=None
        The metric's options.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=30
        These two matter only where scikit-learn does the work: for sparse input and other metrics.
    p : float, default=None
        The power of the "minkowski" metric. None means 2.
    n_jobs : int, default=None
        The most CPU threads to use. None means all cores.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        -1 is noise.
    core_sample_indices_ : array of shape (n_core_samples,)
    components_ : array of shape (n_core_samples, n_features)
        A copy of the core rows. These three are CuPy arrays if `X` was on a GPU.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.
    device_ : str
        Where the fit ran: "cpu" or "cuda:N".

    Examples
    --------
    >>> from gpuclust import DBSCAN
    >>> model = DBSCAN(eps=1.5, min_samples=2).fit([[0, 0], [1, 0], [9, 9], [9, 8], [40, 0]])
    >>> model.labels_.tolist()
    [0, 0, 1, 1, -1]
    >>> model.predict([[8, 8], [5, 5]]).tolist()
    [1, -1]
    """

    _parameter_constraints: ClassVar[dict] = {
        **DensityModel._parameter_constraints,
        "eps": [Interval(Real, 0, None, closed="neither")],
        "min_samples": [POSITIVE],
        "p": [Interval(Real, 0, math.inf, closed="both"), None],
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters. A row counts as its `sample_weight`, which may be negative. `y` is ignored."""
        self._validate_params()
        self._forget()
        table = any_table(X, estimator=self)
        self._measure, self._eps = self._chosen_measure(), float(self.eps)
        self._measure.check_shape(table)
        weights = None
        if sample_weight is not None:
            given = sample_weight if cuda_ordinal(sample_weight) is None else to_host(sample_weight)
            weights = _check_sample_weight(given, np.empty((table.values.shape[0], 0)))
        if self._measure.is_ours(table):
            self._fit(table, weights)
        else:
            self._hand_off(table, weights)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Array:
        """Give each new row the lowest-numbered cluster with a core row within `eps`, or else -1.

        If the metric is "precomputed", `X` holds the distances from the new rows to all the fitted ones.
        """
        table, measure = self._new_table(X), self._measure
        with beside(self.labels_):
            labels = self.labels_.take(self.core_sample_indices_)
        if measure.is_precomputed:
            return self._predict_by_blocks(table, None, to_host(labels))
        if not len(labels):
            if measure.is_ours(table):  # only to refuse NaN
                measure.compute(table.place, self.device, table, passes=0)
            return table.hand_back(np.full(table.values.shape[0], -1, np.int64))
        cores = any_table(self.components_, "components_")
        if not measure.is_ours(cores, table):
            return self._predict_by_blocks(table, cores, to_host(labels))

        def job(backend: Backend) -> Array:
            (x, queries), scale = searchable(measure.metric, cores.place(backend), table.place(backend))
            search, radius = backend.search(x, scale.metric), float(scale.to_keys(self._eps))
            return table.hand_back(
                search.lowest_label_within(queries, radius, backend.upload(to_host(labels)))
            )

        with threads.limited_to(self.n_jobs):
            return measure.compute(job, self.device, cores, table)

    def _chosen_measure(self) -> Measure:
        if not callable(self.metric) and not self._suits_algorithm():
            raise ValueError(
                f"Metric {self.metric!r} not valid with algorithm={self.algorithm!r}. Use algorithm='auto'."
            )
        measure = Measure.of(self.metric, self.metric_params)
        if "p" in measure.options and self.p is not None:
            warnings.warn(
                "Parameter p is found in metric_params. The corresponding parameter from __init__ is "
                "ignored.",
                SyntaxWarning,
                stacklevel=3,
            )
        if measure.name == "minkowski":
            measure.options.setdefault("p", 2 if self.p is None else self.p)
            if measure.metric is not None and measure.metric.p < 1:
                if self.algorithm not in ("auto", "brute"):
                    raise ValueError(f"algorithm={self.algorithm!r} does not support 0 < p < 1. Use 'auto'.")
                warnings.warn("For 0 < p < 1, Minkowski metrics are not distance metrics.", stacklevel=3)
        return measure

    def _fit(self, table: Table, weights: np.ndarray | None) -> None:
        measure = self._measure

        def job(backend: Backend) -> tuple[Array, Array, str]:
            x, horizon = place_with_horizon(table, measure, backend)
            (x,), scale = searchable(measure.metric, x)
            radius = float(scale.to_keys(min(self._eps, horizon)))
            labels, is_core = dense_components(x, scale.metric, radius, int(self.min_samples), weights)
            return table.hand_back(labels), table.hand_back(is_core), backend.name

        with threads.limited_to(self.n_jobs):
            labels, is_core, device = measure.compute(job, self.device, table)
        with beside(is_core):
            self.core_sample_indices_ = is_core.nonzero()[0]
            self.components_ = table.values.take(self.core_sample_indices_, axis=0)
        self.labels_, self.device_ = labels, device

    def _hand_off(self, table: Table, weights: np.ndarray | None) -> None:
        values, options = on_host(table), self.get_params(deep=False)
        del options["device"]
        if self._measure.name == "minkowski" and self.p is None and "p" not in (self.metric_params or {}):
            options["p"] = 2
        with threads.limited_to(self.n_jobs):
            cores, labels = handoff.call_function(
                "dbscan", self.device, values, sample_weight=weights, **options
            )
        self.components_ = values[cores] if table.ordinal is None else table.hand_back(values[cores])
        self.core_sample_indices_ = table.hand_back(cores)
        self.labels_, self.device_ = table.hand_back(labels), "cpu"

    def _predict_by_blocks(self, table: Table, cores: Table | None, labels: np.ndarray) -> Array:
        columns = to_host(self.core_sample_indices_) if cores is None else slice(None)
        none, parts = len(labels), []  # above every label
        for block in self._measure.distance_blocks(table, cores, self.device):
            is_near = block[:, columns] <= np.float64(self._eps)
            parts.append(np.where(is_near, labels, none).min(axis=1, initial=none))
        lowest = np.concatenate(parts)
        return table.hand_back(np.where(lowest < none, lowest, -1))
