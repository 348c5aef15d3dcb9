"""Settles the parameters that were left to "auto", fits, and numbers the clusters by size."""

import argparse
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gpuclust
from gpuclust.analysis.eps_choice import usual_min_samples
from gpuclust.analysis.result import counted
from gpuclust.cli.errors import CommandError
from gpuclust.cli.rules import Arrays, renumbered, rule_of

_STARTS = 10
_CATEGORY_COST = 2.0  # for k-prototypes: what the encoder makes a mismatch cost k-means
_BATCH_ROWS = 4096
_COUNTED_AT_ONCE = 2**20
_LEAST_CLUSTER_SHARE, _MOST_MIN_SAMPLES = 0.02, 15  # for HDBSCAN, whose own defaults shatter a long table


class Encoded(NamedTuple):
    rows: Any  # all of them: in memory, or read block by block from a file
    in_memory: np.ndarray  # the same, or the sample that stands for a large array
    names: list[str]  # of their columns
    codes: np.ndarray | None = None  # for k-prototypes: `rows` with one column for each category
    categorical: list[int] | None = None  # among the columns of `codes`


@dataclass
class Clustering:
    fitted: Any
    labels: np.ndarray
    sizes: np.ndarray  # falling; noise is not among them
    rule: Arrays
    parameters: dict[str, Any] = field(default_factory=dict)


def choose(encoded: Encoded, options: argparse.Namespace) -> Any:
    """The result of `choose_k` or `suggest_eps`, or None if there is nothing to choose."""
    n_rows = len(encoded.rows)
    for name, count in [
        ("--k", options.k),
        ("--min-samples", options.min_samples),
        ("--min-cluster-size", options.min_cluster_size),
        ("clustering", 3),
    ]:
        if isinstance(count, int) and count > n_rows:
            raise CommandError(
                f"There is too little data: {counted(n_rows, 'row')}, where {name} needs {count:,}."
            )
    if options.algorithm == "dbscan" and options.eps in (None, "auto"):
        return gpuclust.suggest_eps(encoded.rows, options.min_samples, device=options.device)
    if options.algorithm not in ("dbscan", "hdbscan") and options.k in (None, "auto"):
        named = pd.DataFrame(encoded.in_memory, columns=encoded.names, copy=False)  # for its notes
        return gpuclust.choose_k(named, random_state=options.seed, device=options.device)
    return None


def cluster(encoded: Encoded, choice: Any, options: argparse.Namespace) -> Clustering:
    estimator, parameters = _estimator(encoded, choice, options)
    fitted = estimator(**parameters, device=options.device)
    if options.algorithm in ("kmeans", "minibatch") and encoded.rows is not encoded.in_memory:
        # Each start would read the file many times over, so they are tried on the sample.
        start = gpuclust.KMeans(fitted.n_clusters, n_init=_STARTS, random_state=options.seed)
        fitted.set_params(
            init=start.set_params(device=options.device).fit(encoded.in_memory).cluster_centers_
        )
        fitted.set_params(n_init=1)
    found = fitted.fit(encoded.rows if encoded.codes is None else encoded.codes).labels_
    numbers, sizes = _by_size(found, parameters.get("n_clusters", 0))
    rule = rule_of(options.algorithm, fitted) | {"numbers": numbers}
    return Clustering(fitted, renumbered(found, numbers), sizes, rule, parameters)


def _estimator(encoded: Encoded, choice: Any, options: argparse.Namespace) -> tuple[type, dict[str, Any]]:
    n_rows, width = encoded.rows.shape
    if options.algorithm == "dbscan":
        if choice is not None:
            return gpuclust.DBSCAN, {"eps": choice.eps, "min_samples": choice.min_samples}
        needed = options.min_samples or usual_min_samples(n_rows, width)
        return gpuclust.DBSCAN, {"eps": options.eps, "min_samples": needed}
    if options.algorithm == "hdbscan":
        least = options.min_cluster_size or min(n_rows, max(5, round(_LEAST_CLUSTER_SHARE * n_rows)))
        needed = options.min_samples or min(least, _MOST_MIN_SAMPLES)
        return gpuclust.HDBSCAN, {"min_cluster_size": least, "min_samples": needed}
    k = options.k if choice is None else choice.best_k
    if options.algorithm == "agglomerative":
        return gpuclust.AgglomerativeClustering, {
            "n_clusters": k,
            "linkage": "ward",
            "compute_distances": True,
        }
    seeded = {"n_clusters": k, "n_init": _STARTS, "random_state": options.seed}
    if options.algorithm == "kprototypes":
        return gpuclust.KPrototypes, seeded | {
            "categorical_features": encoded.categorical,
            "gamma": _CATEGORY_COST,
        }
    if options.algorithm == "minibatch":
        return gpuclust.MiniBatchKMeans, seeded | {"batch_size": _BATCH_ROWS}
    return gpuclust.KMeans, seeded


def _by_size(labels: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's new number, and the sizes in that order. Ties go to the one with the first row."""
    n_places = max(n_clusters, int(labels.max()) + 1) + 1  # the last is for noise's -1
    sizes, first_rows = np.zeros(n_places, np.int64), np.full(n_places, len(labels))
    for start in range(0, len(labels), _COUNTED_AT_ONCE):
        block = labels[start : start + _COUNTED_AT_ONCE]
        np.add.at(sizes, block, 1)
        np.minimum.at(first_rows, block, np.arange(start, start + len(block)))
    order = np.lexsort((first_rows[:-1], -sizes[:-1]))
    return np.argsort(order), sizes[order][: np.count_nonzero(sizes[:-1])]
