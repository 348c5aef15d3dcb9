"""Who races in k-means, distances and scores on the CPU, and how their answers are checked."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, metrics

import gpuclust
from bench import checks
from bench.data import Input, distinct_rows
from bench.race import OURS, Contestant, Field, Verdict, installed

ITERATIONS = 30


def _namesakes(name: str, *arguments: Any, **options: Any) -> dict[str, Any]:
    return {
        OURS: getattr(gpuclust, name)(*arguments, device="cpu", **options),
        "scikit-learn": getattr(cluster, name)(*arguments, **options),
    }


def _check_model(X: Any, model: Any) -> Verdict:
    X, steps = np.asarray(X), getattr(model, "n_steps_", None) or model.n_iter_
    remark = f"({steps} steps, cost {checks.sample_inertia(X, model.cluster_centers_):.4g})"
    return Verdict(checks.wrong_labels(X, model.cluster_centers_, model.labels_), remark)


def _fits(models: dict[str, Any], given: Input, seed: int) -> Field:
    X, weights = given.table(seed), given.weights(seed)
    return {
        name: Contestant(partial(model.fit, X, sample_weight=weights), partial(_check_model, X))
        for name, model in models.items()
    }


def kmeans(given: Input, seed: int, init: str = "given") -> Field:
    """`ITERATIONS` iterations, or fewer if the labels rest."""
    X, k = given.table(seed), given.shape.k
    start = distinct_rows(X, k, seed) if init == "given" else init
    options = {"init": start, "n_init": 1, "max_iter": ITERATIONS, "tol": 0, "random_state": seed}
    models = _namesakes("KMeans", k, **options | {"init": "k-means++"} if init == "k-means||" else options)
    models[OURS].set_params(init=start)
    if init != "k-means||" and (intelex := installed("sklearnex.cluster")):
        models["intelex"] = intelex.KMeans(k, **options)
    found = _fits(models, given, seed)
    if given.dtype == "float32" and init in ("given", "k-means++") and (faiss := installed("faiss")):
        found["faiss"] = _faiss(faiss, np.asarray(X), k, start, given.weights(seed))
    return found


def _faiss(faiss: Any, X: np.ndarray, k: int, start: Any, weights: np.ndarray | None) -> Contestant:
    is_seeded = isinstance(start, str)
    options = {"niter": ITERATIONS, "min_points_per_centroid": 1, "max_points_per_centroid": len(X)}
    options |= {"init_method": faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS} if is_seeded else {}

    def fit() -> tuple[np.ndarray, np.ndarray]:
        model = faiss.Kmeans(X.shape[1], k, **options)
        model.train(X, weights, init_centroids=None if is_seeded else start)
        return model.centroids, model.assign(X)[1]

    return Contestant(fit, lambda found: Verdict(checks.wrong_labels(X, *found)))


def with_defaults(name: str, given: Input, seed: int, **options: Any) -> Field:
    return _fits(_namesakes(name, given.shape.k, random_state=seed, **options), given, seed)


def partial_fit(given: Input, seed: int) -> Field:
    """One more batch for a model that has had one."""
    X, weights = given.table(seed), given.weights(seed)
    return {
        name: Contestant(partial(model.partial_fit, X, sample_weight=weights), partial(_check_model, X))
        for name, model in _namesakes("MiniBatchKMeans", given.shape.k, random_state=seed).items()
    }


def plusplus(given: Input, seed: int) -> Field:
    X = np.asarray(given.table(seed))  # scikit-learn's function takes no frame

    def check(found: tuple[np.ndarray, np.ndarray]) -> Verdict:
        return Verdict(int(np.any(X[found[1]] != found[0])), f"({checks.sample_inertia(X, found[0]):.4g})")

    options = {"sample_weight": given.weights(seed), "random_state": seed}
    return _both(cluster, "kmeans_plusplus", check, X, given.shape.k, **options)


def _fitted(
    method: str, check: Callable[[np.ndarray, np.ndarray, Any], int], given: Input, seed: int
) -> Field:
    """`check` takes the rows, a model's centres and its answer, and counts the wrong ones."""
    X = given.table(seed)

    def entry(model: Any) -> Contestant:
        centers = model.fit(X).cluster_centers_
        return Contestant(
            partial(getattr(model, method), X), lambda answer: Verdict(check(np.asarray(X), centers, answer))
        )

    models = _namesakes("KMeans", given.shape.k, init=distinct_rows(X, given.shape.k, seed), max_iter=2)
    return {name: entry(model) for name, model in models.items()}


def _wrong_score(X: np.ndarray, centers: np.ndarray, score: float) -> int:
    X, centers = X.astype(np.float64), centers.astype(np.float64)
    cost = np.square(X - centers[metrics.pairwise_distances_argmin(X, centers)]).sum()
    return int(not abs(score + cost) <= 1e-9 * cost)


def _wrong_entries(
    X: np.ndarray, Y: np.ndarray, matrix: np.ndarray, metric: str = "euclidean", **p: float
) -> int:
    return checks.wrong_distances(X, Y, matrix[checks.sample_of(len(X), len(Y))], metric, **p)


predict = partial(_fitted, "predict", checks.wrong_labels)
score = partial(_fitted, "score", _wrong_score)
transform = partial(_fitted, "transform", _wrong_entries)


def _both(
    module: Any, function: str, check: Callable[[Any], Verdict], *arguments: Any, **options: Any
) -> Field:
    return {
        OURS: Contestant(partial(getattr(gpuclust, function), *arguments, device="cpu", **options), check),
        "scikit-learn": Contestant(partial(getattr(module, function), *arguments, **options), check),
    }


def pairwise(given: Input, seed: int, others: str = "as many") -> Field:
    """Against `as many` other rows, so that nobody can halve the work; against `k` rows; or `itself`."""
    X = given.table(seed)
    rows = np.asarray(X)
    Y = {"as many": rows[::-1].copy(), "k": rows[: given.shape.k].copy(), "itself": None}[others]

    def check(matrix: np.ndarray) -> Verdict:
        return Verdict(_wrong_entries(rows, rows if Y is None else Y, matrix, given.metric, **given.options))

    return _both(metrics, "pairwise_distances", check, X, Y, metric=given.metric, **given.options)


def cluster_labels(given: Input, seed: int) -> np.ndarray:
    model = gpuclust.KMeans(given.shape.k, max_iter=5, random_state=seed, device="cpu")
    return model.fit_predict(given.table(seed))


def silhouette(given: Input, seed: int) -> Field:
    X, labels = given.table(seed), cluster_labels(given, seed)
    rows, metric = np.asarray(X), given.metric.replace("precomputed", "euclidean")

    def check(scores: np.ndarray) -> Verdict:
        return Verdict(checks.wrong_silhouettes(rows, labels, scores, metric, **given.options))

    return _both(
        metrics, "silhouette_samples", check, measured(X, given), labels, metric=given.metric, **given.options
    )


def sampled_silhouette(given: Input, seed: int) -> Field:
    X, labels = given.table(seed), cluster_labels(given, seed)
    options = {"sample_size": min(len(X), 2000), "random_state": seed}
    expected = metrics.silhouette_score(np.asarray(X, np.float64), labels, **options)
    return _both(
        metrics,
        "silhouette_score",
        lambda found: Verdict(int(not abs(found - expected) <= 1e-5)),
        X,
        labels,
        **options,
    )


def measured(X: Any, given: Input) -> Any:
    """What a function is given: the rows, or their Euclidean distances if those count as precomputed."""
    return gpuclust.pairwise_distances(X, device="cpu") if given.metric == "precomputed" else X


def centroid_score(function: str, given: Input, seed: int) -> Field:
    X, labels = given.table(seed), cluster_labels(given, seed)
    expected = checks.centroid_scores(np.asarray(X), labels)[function]
    return _both(
        metrics, function, lambda found: Verdict(int(not abs(found - expected) <= 1e-9 * expected)), X, labels
    )
