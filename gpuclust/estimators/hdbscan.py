"""`HDBSCAN`."""

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from gpuclust.algorithms.attachment import Density, attached_labels
from gpuclust.backends import threads
from gpuclust.backends.device_arrays import cuda_ordinal, to_device, to_host
from gpuclust.backends.protocol import Array
from gpuclust.backends.search_protocol import Neighbors
from gpuclust.estimators.center_model import POSITIVE
from gpuclust.estimators.cluster_centers import centroids, medoids
from gpuclust.estimators.density_model import DensityModel
from gpuclust.estimators.finite_rows import FiniteRows
from gpuclust.estimators.keys import STRETCHES
from gpuclust.estimators.measure import Measure, any_table, beside, on_host
from gpuclust.estimators.neighbors import find_neighbors
from gpuclust.estimators.precomputed import check_symmetry
from gpuclust.estimators.reachability import Reachability, reachability_tree
from gpuclust.estimators.tables import NonFiniteError, Table

if TYPE_CHECKING:
    from gpuclust.hierarchy.selection import FlatClusters


class HDBSCAN(DensityModel):
    """Exact HDBSCAN in linear memory, in place of `sklearn.cluster.HDBSCAN`.

    A row's *core distance* is that to its `min_samples`-th nearest row, counting itself. The lightest
    spanning tree under max(core(a), core(b), distance(a, b) / alpha) is cut from its heaviest edge down, and
    the clusters that last longest are kept. Edges of equal weight go together, so the order of the rows
    changes nothing but the numbering.

    Parameters
    ----------
    min_cluster_size : int, default=5
        Smaller groups are not clusters.
    min_samples : int, default=None
        None means `min_cluster_size`. The hdbscan package leaves the row itself out: add one to its value.
    cluster_selection_epsilon : float, default=0.0
        Clusters that part below this distance stay together.
    max_cluster_size : int, default=None
        "eom" selects no larger cluster, unless `cluster_selection_epsilon` asks for it.
    metric : str or callable, default="euclidean"
        As in `pairwise_distances`, or "precomputed" for a symmetric matrix, which may hold infinities.
    metric_params : dict, default=None
        The metric's options, such as Minkowski's "p".
    alpha : float, default=1.0
        From 1e-20 to 1e20.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
    leaf_size : int, default=40
        These two have no effect.
    n_jobs : int, default=None
        The most CPU threads to use. None means all cores.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        The most stable clusters ("excess of mass"), or the smallest.
    allow_single_cluster : bool, default=False
        Whether the root of the tree may be selected.
    store_centers : {"centroid", "medoid", "both"}, default=None
    copy : bool, default=True
        Has no effect: `X` is never changed.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        -1 is noise, -2 a row with an infinity, and -3 a row with NaN.
    probabilities_ : array of shape (n_samples,)
        Strength of membership, from 0 for noise to 1 for the rows that stay until their cluster ends.
    outlier_scores_ : array of shape (n_samples,)
        GLOSH, from 0 to 1: how much less dense a row is than the densest of the last cluster that holds it.
    cluster_persistence_ : array of shape (n_clusters,)
        Each cluster's stability, divided by its size and by the greatest density in the tree.
    centroids_, medoids_ : arrays of shape (n_clusters, n_features)
        If `store_centers` asks for them. All of the above are CuPy arrays if `X` was on a GPU.
    condensed_tree_ : structured NumPy array
        With the fields "parent", "child", "lambda_val" and "child_size". Built each time it is read.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.
    device_ : str
        Where the tree was found: "cpu" or "cuda:N".

    Examples
    --------
    >>> from gpuclust import HDBSCAN
    >>> model = HDBSCAN(min_cluster_size=3).fit([[0], [1], [2], [20], [21], [23], [70]])
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, 1, -1]
    >>> model.predict([[19], [-50]]).tolist()
    [1, -1]
    """

    _parameter_constraints: ClassVar[dict] = {
        **DensityModel._parameter_constraints,
        "min_cluster_size": [Interval(Integral, 2, None, closed="left")],
        "min_samples": [POSITIVE, None],
        "cluster_selection_epsilon": [Interval(Real, 0, None, closed="left")],
        "max_cluster_size": [POSITIVE, None],
        "alpha": [Interval(Real, *STRETCHES, closed="both")],
        "cluster_selection_method": [StrOptions({"eom", "leaf"})],
        "allow_single_cluster": ["boolean"],
        "store_centers": [StrOptions({"centroid", "medoid", "both"}), None],
        "copy": ["boolean"],
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        device: str = "auto",
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters. Rows with NaN or infinity are set aside. `y` is ignored."""
        self._validate_params()
        self._forget()
        given = any_table(X, estimator=self)
        self._measure = self._chosen_measure(given)
        with threads.limited_to(self.n_jobs):
            table, found = self._span_finite_rows(given)
            flat = self._select(found)
            self._store_centers(given, table, flat, found.device)
        self._rows = None
        if not self._measure.is_precomputed:
            with beside(table.values):
                self._rows = table.values.copy() if table is given else table.values
        self.probabilities_ = given.hand_back(self._finite.spread(flat.probabilities, 0, np.nan))
        self.outlier_scores_ = given.hand_back(self._finite.spread(flat.outlier_scores, 1, np.nan))
        self.cluster_persistence_ = given.hand_back(flat.persistences)
        self.labels_, self.device_ = given.hand_back(self._finite.spread_labels(flat.labels)), found.device
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X).labels_

    def predict(self, X: Any) -> Array:
        """Attach each new row to the fitted tree, by its least mutual reachability to a fitted row.

        It takes that row's label if it is attached below the height at which the cluster parts from the
        rest, and is noise otherwise. Its core distance is measured among the fitted rows, which get their own
        labels back. If the metric is "precomputed", `X` holds the distances from new rows to fitted ones.
        """
        given = self._new_table(X)
        if self._density is None:
            raise ValueError(
                "predict needs a model fitted on rows or on dense distances, not on a sparse graph."
            )
        values = on_host(given)
        finite = FiniteRows() if self._measure.is_precomputed else FiniteRows.of(values)
        values = finite.keep(values)
        # Precomputed distances are checked only as they are searched.
        if not len(self.cluster_persistence_) and not self._measure.is_precomputed:
            return given.hand_back(finite.spread_labels(np.full(values.shape[0], -1, np.int64)))
        rows = None if self._rows is None else any_table(self._rows, "the fitted rows")

        def nearest(numbers: np.ndarray, k: int) -> Neighbors:
            queries = Table(values[numbers].astype(np.float64, copy=False), None, "X")
            return Neighbors(*map(to_host, find_neighbors(rows, queries, k, self._measure, self.device)))

        fitted = self._finite.keep(to_host(self.labels_))
        with threads.limited_to(self.n_jobs):
            labels = attached_labels(nearest, values.shape[0], self._density, fitted, *self._reaches)
        return given.hand_back(finite.spread_labels(labels))

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """Return the clusters of the tree's edges below `cut_distance`: DBSCAN's, less their border rows.

        Groups of fewer than `min_cluster_size` rows are noise. No distance is computed again.
        """
        from gpuclust.hierarchy.level import components_below

        check_is_fitted(self)
        if not isinstance(cut_distance, Real) or cut_distance != cut_distance:
            raise ValueError(f"cut_distance must be a number, not {cut_distance!r}.")
        labels = self._finite.spread_labels(
            components_below(self._edges, float(cut_distance), min_cluster_size)
        )
        ordinal = cuda_ordinal(self.labels_)
        return labels if ordinal is None else to_device(labels, ordinal)

    @property
    def condensed_tree_(self) -> np.ndarray:
        """A record for each row and cluster: which cluster it leaves, and at what density, 1 / distance.

        Children below `n_samples` are rows. Clusters count on from `n_samples`, which is the root.
        """
        from gpuclust.hierarchy.condense import as_table

        check_is_fitted(self)
        return as_table(self._tree, self._finite.keep(np.arange(len(self.labels_))), len(self.labels_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags

    def _chosen_measure(self, table: Table) -> Measure:
        measure = Measure.of(self.metric, self.metric_params)
        if measure.is_precomputed and self.store_centers is not None:
            raise ValueError("Cannot store centers when using a precomputed distance matrix.")
        if not self._suits_algorithm():
            tree = "KDTree" if self.algorithm == "kd_tree" else "BallTree"
            raise ValueError(
                f"{self.metric} is not a valid metric for a {tree}-based algorithm. Please select a "
                "different metric. algorithm='auto' takes any."
            )
        if issparse(table.values) and self.algorithm not in ("auto", "brute"):
            raise ValueError("Sparse data matrices only support algorithm `brute`.")
        if measure.is_precomputed and measure.is_ours(table):
            check_symmetry(table)
        measure.check_shape(table)
        return measure

    def _span_finite_rows(self, given: Table) -> tuple[Table, Reachability]:
        """The backend's own check finds most tables finite, which spares a pass on the host."""
        self._finite = FiniteRows()
        if self._measure.is_precomputed or self._measure.is_ours(given):
            try:
                return given, self._span(given)
            except NonFiniteError:
                if self._measure.is_precomputed:
                    raise
        values = on_host(given)
        self._finite = FiniteRows.of(values)
        kept = self._finite.keep(values)
        table = given if kept is values else Table(kept, None, given.name)
        return table, self._span(table)

    def _span(self, table: Table) -> Reachability:
        n_rows = table.values.shape[0]
        min_samples = int(self.min_cluster_size if self.min_samples is None else self.min_samples)
        if n_rows < 2:
            raise ValueError(
                f"n_samples={n_rows} while HDBSCAN requires more than one sample with finite values"
            )
        if min_samples > n_rows:
            raise ValueError(
                f"min_samples ({min_samples}) must be at most the number of samples in X ({n_rows})"
            )
        found = reachability_tree(table, self._measure, min_samples, float(self.alpha), self.device)
        cores = found.core_distances
        self._density = None if cores is None else Density(cores, min_samples, float(self.alpha))
        return found

    def _select(self, found: Reachability) -> "FlatClusters":
        from gpuclust.hierarchy.condense import condense  # these import Numba
        from gpuclust.hierarchy.selection import select_clusters

        self._edges, self._tree = found.edges, condense(found.edges, int(self.min_cluster_size))
        flat = select_clusters(
            self._tree,
            self.cluster_selection_method,
            bool(self.allow_single_cluster),
            float(self.cluster_selection_epsilon),
            int(self.max_cluster_size or len(self._tree.owners)),
        )
        self._reaches = flat.reaches, flat.is_root
        return flat

    def _store_centers(self, given: Table, table: Table, flat: "FlatClusters", device: str) -> None:
        if self.store_centers is None:
            return
        members = on_host(table), flat.labels, flat.probabilities
        if self.store_centers != "medoid":
            self.centroids_ = given.hand_back(centroids(*members))
        if self.store_centers != "centroid":
            self.medoids_ = given.hand_back(medoids(*members, self._measure, device))
