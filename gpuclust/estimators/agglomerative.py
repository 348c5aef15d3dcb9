"""`AgglomerativeClustering`."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_memory

from gpuclust.backends.device_arrays import to_host
from gpuclust.backends.protocol import Array
from gpuclust.estimators import handoff
from gpuclust.estimators.dendrograms import CENTROID_METHODS, METHODS, dendrogram_of, warn_if_distances
from gpuclust.estimators.metrics import known_metric
from gpuclust.estimators.portable import PortableEstimator
from gpuclust.estimators.tables import Table

_ARRAYS = "labels_", "children_", "distances_"
_COUNTS = "n_clusters_", "n_leaves_", "n_connected_components_"
_SIDES_BY_NUMBER = "cosine", "sqeuclidean", "precomputed"  # in scikit-learn's single linkage


class AgglomerativeClustering(ClusterMixin, PortableEstimator):
    """Exact hierarchical clustering, in place of `sklearn.cluster.AgglomerativeClustering`.

    It builds the whole tree as `linkage` does, and cuts it. Labels are numbered as scikit-learn's are.

    Parameters
    ----------
    n_clusters : int or None, default=2
        None if there is a `distance_threshold`.
    metric : str or callable, default="euclidean"
        A metric of `pairwise_distances`, or "precomputed". Any other goes to scikit-learn. Ward, centroid and
        median linkage take only "euclidean".
    memory : str or object with the joblib.Memory interface, default=None
        Where to cache the tree.
    connectivity : array-like, sparse matrix or callable, default=None
        Which rows may merge. With it, the fit goes to scikit-learn.
    compute_full_tree : "auto" or bool, default="auto"
        Matters only with `connectivity`.
    linkage : {"ward", "complete", "average", "single", "weighted", "centroid", "median"}, default="ward"
    distance_threshold : float, default=None
        Clusters at or above this distance do not merge.
    compute_distances : bool, default=False
        Whether to keep `distances_` even without a threshold.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        This and the other arrays are CuPy arrays if `X` was on a GPU.
    n_clusters_ : int
    children_ : array of shape (n_samples - 1, 2)
        The two nodes that make node `n_samples + i`. Rows are the nodes below `n_samples`.
    distances_ : array of shape (n_samples - 1,)
        The height of each merge. Only with `distance_threshold` or `compute_distances`.
    n_leaves_ : int
    n_connected_components_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` had column names.
    device_ : str
        Where the tree was built: "cpu" or "cuda:N".

    Examples
    --------
    >>> from gpuclust import AgglomerativeClustering
    >>> X = [[0, 0], [0, 1], [9, 0], [9, 2], [9, 3]]
    >>> AgglomerativeClustering(n_clusters=2).fit(X).labels_
    array([1, 1, 0, 0, 0])
    >>> AgglomerativeClustering(None, linkage="single", distance_threshold=2).fit(X).n_clusters_
    3
    """

    _parameter_constraints: ClassVar[dict] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left"), None],
        "metric": [str, callable],
        "memory": [str, HasMethods("cache"), None],
        "connectivity": ["array-like", "sparse matrix", callable, None],
        "compute_full_tree": [StrOptions({"auto"}), "boolean"],
        "linkage": [StrOptions(set(METHODS))],
        "distance_threshold": [Interval(Real, 0, None, closed="left"), None],
        "compute_distances": ["boolean"],
        "device": [str],
    }

    labels_: Array

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        device: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree and cut it. `X` is square if the metric is "precomputed". `y` is ignored."""
        self._check_parameters()
        for name in (*_ARRAYS, *_COUNTS, "device_"):
            self.__dict__.pop(name, None)
        table = Table.of(X, estimator=self)
        self._check_shape(*table.values.shape)
        is_ours = self.metric == "precomputed" or known_metric(self.metric, {}) is not None
        learned = self._fit(table) if is_ours and self.connectivity is None else self._hand_off(table)
        self.__dict__.update(
            {name: table.hand_back(v) if name in _ARRAYS else v for name, v in learned.items()}
        )
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _check_parameters(self) -> None:
        self._validate_params()
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other needs to "
                "be None."
            )
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set.")
        if self.linkage in CENTROID_METHODS and self.metric not in ("euclidean", "l2"):
            raise ValueError(
                f"{self.metric} was provided as metric. {self.linkage.capitalize()} can only work with "
                "euclidean distances (i.e. 'euclidean' and 'l2')."
            )

    def _check_shape(self, n_rows: int, width: int) -> None:
        if n_rows < 2:
            raise ValueError(
                f"Found array with 1 sample(s) (shape={(n_rows, width)}) while a minimum of 2 is required "
                "by AgglomerativeClustering."
            )
        if self.metric == "precomputed" and n_rows != width:
            raise ValueError(f"Distance matrix should be square, got matrix of shape {(n_rows, width)}")
        if self.n_clusters is not None and self.n_clusters > n_rows:
            raise ValueError(
                f"Cannot extract more clusters than samples: {self.n_clusters} clusters were given for a "
                f"tree with {n_rows} leaves."
            )

    def _fit(self, table: Table) -> dict[str, Any]:
        from gpuclust.hierarchy.cut import labels_in_heap_order  # imports Numba

        metric = known_metric(self.metric, {})
        if metric is not None:
            warn_if_distances(table, stacklevel=3)
        build = dendrogram_of if self.memory is None else check_memory(self.memory).cache(dendrogram_of)
        matrix, device = build(table, self.linkage, metric, self.device, self.metric not in _SIDES_BY_NUMBER)
        children, heights, n_clusters = matrix[:, :2].astype(np.int64), matrix[:, 2].copy(), self.n_clusters
        if n_clusters is None:  # where heights invert, merging stops at the first that reaches the threshold
            n_clusters = 1 + int(np.count_nonzero(np.maximum.accumulate(heights) >= self.distance_threshold))
        learned = {
            "labels_": labels_in_heap_order(children, int(n_clusters)),
            "children_": children,
            "n_clusters_": n_clusters,
            "n_leaves_": len(children) + 1,
            "n_connected_components_": 1,
            "device_": device,
        }
        keeps_heights = self.compute_distances or self.distance_threshold is not None
        return learned | ({"distances_": heights} if keeps_heights else {})

    def _hand_off(self, table: Table) -> dict[str, Any]:
        if self.linkage in ("weighted", "centroid", "median"):
            raise ValueError(
                f"Connectivity and this metric go to scikit-learn, which has no linkage={self.linkage!r}."
            )
        options = {name: value for name, value in self.get_params(deep=False).items() if name != "device"}
        twin = handoff.call_function("AgglomerativeClustering", self.device, **options).fit(
            to_host(table.values)
        )
        return {name: value for name, value in vars(twin).items() if name in _ARRAYS + _COUNTS} | {
            "device_": "cpu"
        }
