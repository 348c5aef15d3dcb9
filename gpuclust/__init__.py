"""Exact, repeatable clustering behind scikit-learn's interface, on CUDA or the CPU.

    estimators/   parameters, fitted attributes and public functions; input is checked and the device chosen
    algorithms/   seeding, Lloyd, mini-batch and scores, each written once over a backend
    backends/     the primitives' protocol, and its `cpu` and `cuda` implementations

Only the names below are public.
"""

from gpuclust.backends.select import devices
from gpuclust.estimators.centroid_scores import calinski_harabasz_score, davies_bouldin_score
from gpuclust.estimators.distances import pairwise_distances
from gpuclust.estimators.kmeans import KMeans, kmeans_plusplus
from gpuclust.estimators.minibatch import MiniBatchKMeans
from gpuclust.estimators.silhouette import silhouette_samples, silhouette_score

__version__ = "0.1.0"
__all__ = [
    "KMeans",
    "MiniBatchKMeans",
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "devices",
    "kmeans_plusplus",
    "pairwise_distances",
    "silhouette_samples",
    "silhouette_score",
]
