"""Exact, repeatable clustering behind scikit-learn's interface, on CUDA or the CPU.

    cli/          the command: files in, files and a report out
    analysis/     choosing k and eps, comparing, profiling and encoding
    plot/         pictures of clusterings and analyses
    estimators/   parameters, fitted attributes and public functions; input is checked and the device chosen
    algorithms/   k-means, density, merging and scores, each written once over a backend
    hierarchy/    trees on the host
    backends/     the primitives' protocol, and its `cpu` and `cuda` implementations

Only the names below are public. Each is imported when first used, so that an estimator does not wait for
matplotlib, and the command can answer Ctrl-C before any large library loads.
"""

import threading
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuclust import plot
    from gpuclust.analysis.comparison import compare
    from gpuclust.analysis.eps_choice import suggest_eps
    from gpuclust.analysis.gap import gap_statistic
    from gpuclust.analysis.k_choice import choose_k
    from gpuclust.analysis.profiles import profile
    from gpuclust.analysis.resampling import stability
    from gpuclust.analysis.table_encoder import TableEncoder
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

_MODULES = {
    "DBSCAN": "estimators.dbscan",
    "HDBSCAN": "estimators.hdbscan",
    "AgglomerativeClustering": "estimators.agglomerative",
    "KMeans": "estimators.kmeans",
    "KPrototypes": "estimators.kprototypes",
    "MiniBatchKMeans": "estimators.minibatch",
    "TableEncoder": "analysis.table_encoder",
    "calinski_harabasz_score": "estimators.centroid_scores",
    "choose_k": "analysis.k_choice",
    "compare": "analysis.comparison",
    "cut_tree": "estimators.linkage",
    "davies_bouldin_score": "estimators.centroid_scores",
    "devices": "backends.select",
    "gap_statistic": "analysis.gap",
    "gower_distances": "estimators.gower",
    "kmeans_plusplus": "estimators.kmeans",
    "linkage": "estimators.linkage",
    "nearest_neighbors": "estimators.neighbors",
    "pairwise_distances": "estimators.distances",
    "plot": "plot",
    "profile": "analysis.profiles",
    "silhouette_samples": "estimators.silhouette",
    "silhouette_score": "estimators.silhouette",
    "stability": "analysis.resampling",
    "suggest_eps": "analysis.eps_choice",
}
# Threads that enter scikit-learn's circular imports by different modules would find them half loaded.
_IMPORTING = threading.RLock()


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})


if not TYPE_CHECKING:  # a type checker would take any misspelt name for a lazy one

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _IMPORTING:
            module = import_module(f"{__name__}.{_MODULES[name]}")
        globals()[name] = module if name == "plot" else getattr(module, name)
        return globals()[name]
