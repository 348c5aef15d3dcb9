"""How each algorithm labels new rows from plain arrays, which is all that a saved model holds."""

from collections.abc import Callable
from typing import Any

import numpy as np

import gpuclust
from gpuclust.algorithms.attachment import Density, attached_labels
from gpuclust.backends.search_protocol import Neighbors

Arrays = dict[str, np.ndarray]


def renumbered(labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return np.append(numbers, -1).astype(np.int32)[labels]


def rule_of(algorithm: str, fitted: Any) -> Arrays:
    """What an algorithm needs to label new rows. The names are part of the format."""
    if algorithm == "dbscan":
        labels = fitted.labels_[fitted.core_sample_indices_]
        return {"core_rows": fitted.components_, "core_labels": labels, "eps": np.array(fitted.eps)}
    if algorithm == "hdbscan":
        reaches, reach_is_inside = fitted._reaches
        return {
            "rows": fitted._rows,
            "labels": fitted.labels_,
            "core_distances": fitted._density.core_distances,
            "min_samples": np.array(fitted._density.min_samples),
            "reaches": reaches,
            "reach_is_inside": np.array(reach_is_inside),
        }
    if algorithm == "kprototypes":
        prototypes = fitted.cluster_centers_.astype(np.float64)
        return {
            "centers": prototypes,
            "is_category": fitted.is_categorical_,
            "gamma": np.array(fitted.gamma_),
        }
    return {} if algorithm == "agglomerative" else {"centers": fitted.cluster_centers_}


def _nearest_center(arrays: Arrays, matrix: np.ndarray, device: str) -> np.ndarray:
    model = gpuclust.KMeans(len(arrays["centers"]), device=device)
    model.cluster_centers_ = arrays["centers"]
    return model.predict(matrix)


def _nearest_prototype(arrays: Arrays, matrix: np.ndarray, device: str) -> np.ndarray:
    centers, is_category = arrays["centers"], arrays["is_category"]
    model = gpuclust.KPrototypes(len(centers), device=device)
    model.cluster_centers_, model.is_categorical_, model.gamma_ = centers, is_category, float(arrays["gamma"])
    model.categories_ = [np.unique(codes[~np.isnan(codes)]) for codes in centers.T[is_category]]
    return model.predict(matrix)


def _near_core_row(arrays: Arrays, matrix: np.ndarray, device: str) -> np.ndarray:
    model = gpuclust.DBSCAN(float(arrays["eps"]), device=device).fit(matrix[:1])
    model.components_, model.labels_ = arrays["core_rows"], arrays["core_labels"]
    model.core_sample_indices_ = np.arange(len(model.labels_))
    return model.predict(matrix)


def _attached_to_tree(arrays: Arrays, matrix: np.ndarray, device: str) -> np.ndarray:
    def nearest(queries: np.ndarray, k: int) -> Neighbors:
        rows = matrix[queries].astype(np.float64, copy=False)
        return Neighbors(*gpuclust.nearest_neighbors(arrays["rows"], k, rows, device=device))

    density = Density(arrays["core_distances"], int(arrays["min_samples"]), alpha=1.0)
    reaches = arrays["reaches"], bool(arrays["reach_is_inside"])
    return attached_labels(nearest, len(matrix), density, arrays["labels"], *reaches)


RULES: dict[str, Callable[[Arrays, np.ndarray, str], np.ndarray]] = {
    "kmeans": _nearest_center,
    "minibatch": _nearest_center,
    "kprototypes": _nearest_prototype,
    "dbscan": _near_core_row,
    "hdbscan": _attached_to_tree,
}
