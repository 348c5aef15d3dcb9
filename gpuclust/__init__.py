"""Exact, repeatable clustering behind scikit-learn's interface, on CUDA or the CPU.

    analysis/     choosing k and eps, comparing, profiling and encoding; loaded on first use
    plot/         pictures of clusterings and analyses; loaded on first use
    estimators/   parameters, fitted attributes and public functions; input is checked and the device chosen
    algorithms/   k-means, density, merging and scores, each written once over a backend
    hierarchy/    trees on the host
    backends/     the primitives' protocol, and its `cpu` and `cuda` implementations

Only the names below are public.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gpuclust.backends.select import devices
from gpuclust.estimators.agglomerative import AgglomerativeClustering
from gpuclust.estimators.centroid_scores import calinski_harabasz_score, davies_bouldin_score
from gpuclust.estimators.dbscan import DBSCAN
from gpuclust.estimators.distances import pairwise_distances
from gpuclust.estimators.gower import gower_distances
from gpuclust.estimators.hdbscan import HDBSCAN
from gpuclust.estimators.kmeans import KMeans, kmeans_plusplus
from gpuclust.estimators.kprototypes import KPrototypes
from gpuclust.estimators.linkage import cut_tree, linkage
from gpuclust.estimators.minibatch import MiniBatchKMeans
from gpuclust.estimators.neighbors import nearest_neighbors
from gpuclust.estimators.silhouette import silhouette_samples, silhouette_score

if TYPE_CHECKING:
    from gpuclust import plot
    from gpuclust.analysis.comparison import compare
    from gpuclust.analysis.eps_choice import suggest_eps
    from gpuclust.analysis.gap import gap_statistic
    from gpuclust.analysis.k_choice import choose_k
    from gpuclust.analysis.profiles import profile
    from gpuclust.analysis.resampling import stability
    from gpuclust.analysis.table_encoder import TableEncoder

# These need pandas or matplotlib, so each is imported from its module when first used.
_LAZY = {
    "TableEncoder": "gpuclust.analysis.table_encoder",
    "choose_k": "gpuclust.analysis.k_choice",
    "compare": "gpuclust.analysis.comparison",
    "gap_statistic": "gpuclust.analysis.gap",
    "plot": "gpuclust.plot",
    "profile": "gpuclust.analysis.profiles",
    "stability": "gpuclust.analysis.resampling",
    "suggest_eps": "gpuclust.analysis.eps_choice",
}

__version__ = "0.1.0"
__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "KMeans",
    "KPrototypes",
    "MiniBatchKMeans",
    "TableEncoder",
    "calinski_harabasz_score",
    "choose_k",
    "compare",
    "cut_tree",
    "davies_bouldin_score",
    "devices",
    "gap_statistic",
    "gower_distances",
    "kmeans_plusplus",
    "linkage",
    "nearest_neighbors",
    "pairwise_distances",
    "plot",
    "profile",
    "silhouette_samples",
    "silhouette_score",
    "stability",
    "suggest_eps",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


if not TYPE_CHECKING:  # a type checker would take any misspelt name for a lazy one

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(_LAZY[name])
        return module if name == "plot" else getattr(module, name)
