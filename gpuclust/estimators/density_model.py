"""What `DBSCAN` and `HDBSCAN` share."""

from numbers import Integral
from typing import Any, ClassVar

from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends.protocol import Array
from gpuclust.estimators.center_model import POSITIVE
from gpuclust.estimators.measure import Measure, any_table
from gpuclust.estimators.portable import PortableEstimator
from gpuclust.estimators.tables import Table


class DensityModel(ClusterMixin, PortableEstimator):
    _parameter_constraints: ClassVar[dict] = {
        "metric": [str, callable],
        "metric_params": [dict, None],
        "algorithm": [StrOptions({"auto", "brute", "kd_tree", "ball_tree"})],
        "leaf_size": [POSITIVE],
        "n_jobs": [Integral, None],
        "device": [str],
    }

    metric: Any
    algorithm: str
    labels_: Array
    _measure: Measure

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def _forget(self) -> None:
        """So that a fit that fails leaves no mixture of two models."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)

    def _new_table(self, X: Any) -> Table:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return any_table(X, estimator=self, reset=False)

    def _suits_algorithm(self) -> bool:
        """`algorithm` changes nothing here, but what scikit-learn refuses is refused."""
        if self.algorithm in ("auto", "brute"):
            return True
        from sklearn.neighbors import VALID_METRICS

        return self.metric in VALID_METRICS[self.algorithm]
