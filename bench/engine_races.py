"""The races of k-means, distances and scores on the CPU, with their targets."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, metrics

import gpuclust
from bench import checks
from bench.data import Shape, distinct_rows, load, mixture
from bench.memory import children_peak
from bench.race import OURS, Contestant, Race, Verdict, installed

ITERATIONS = 30

LETTER, SHUTTLE = Shape("letter", 20_000, 16, 26), Shape("shuttle", 58_000, 9, 7)
PLACES, FASHION = Shape("us_places", 105_729, 2, 50), Shape("fashion_mnist", 60_000, 784, 10)

_KMEANS = [
    *(LETTER, SHUTTLE, PLACES, FASHION, FASHION._replace(k=100)),
    *(mixture(4_000, 8, 10), mixture(4_000, 100, 40), mixture(30_000, 4, 3), mixture(50_000, 128, 256)),
    *(
        mixture(100_000, 300, 20),
        mixture(200_000, 16, 64),
        mixture(1_000_000, 3, 8),
        mixture(1_000_000, 32, 100),
    ),
]
_FITTED = [
    LETTER,
    PLACES,
    FASHION,
    mixture(4_000, 8, 10),
    mixture(50_000, 128, 256),
    mixture(1_000_000, 3, 8),
]
_SILHOUETTE = [
    *(LETTER, SHUTTLE._replace(rows=20_000), PLACES._replace(rows=20_000), FASHION._replace(rows=10_000)),
    *(mixture(4_000, 8, 10), mixture(4_000, 64, 10), mixture(20_000, 32, 100), mixture(20_000, 64, 10)),
]
_PAIRWISE = [
    LETTER._replace(rows=8_000),
    FASHION._replace(rows=4_000),
    mixture(4_000, 2, 5),
    mixture(6_000, 128, 5),
]
_OTHER_METRICS = [
    ("cosine", FASHION._replace(rows=4_000)),
    ("cosine", LETTER._replace(rows=8_000)),
    ("sqeuclidean", LETTER._replace(rows=4_000)),
    ("manhattan", LETTER._replace(rows=4_000)),
    ("chebyshev", LETTER._replace(rows=4_000)),
    ("minkowski", LETTER._replace(rows=2_000)),
    ("haversine", PLACES._replace(rows=4_000)),
]
_START_UP = (
    "from {} import KMeans; import numpy; KMeans(3, random_state=0).fit(numpy.arange(600.).reshape(-1, 4))"
)

Builder = Callable[[np.ndarray, Shape, int], dict[str, Contestant]]


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    def each(job: str, build: Builder, shapes: list[Shape], target: Any) -> Iterator[Race]:
        for shape in (shape.shrunk(most_rows) for shape in shapes if shape.is_available):
            for dtype in ("float32", "float64"):
                goal = target(shape.columns, dtype) if callable(target) else target
                yield Race(job, f"{shape} {dtype}", goal, partial(_build, build, shape, dtype, seed))

    yield from each("KMeans, given start", partial(_kmeans, is_seeded=False), _KMEANS, 2)
    yield from each("KMeans, k-means++", partial(_kmeans, is_seeded=True), _KMEANS, 2)
    yield from each("MiniBatchKMeans", _minibatch, _FITTED, 2)
    yield from each("predict", _predict, _FITTED, 1)
    yield from each("transform", _transform, _FITTED, _matrix_target)
    yield from each("pairwise euclidean", partial(_pairwise, "euclidean"), _PAIRWISE, _matrix_target)
    for metric, shape in _OTHER_METRICS:
        yield from each(f"pairwise {metric}", partial(_pairwise, metric), [shape], _matrix_target)
    yield from each("silhouette", _silhouette, _SILHOUETTE, _silhouette_target)
    for score in ("calinski_harabasz", "davies_bouldin"):
        yield from each(
            score, partial(_centroid_score, f"{score}_score"), [LETTER, FASHION, _FITTED[-1]], None
        )
    yield Race("import and fit", "a new process, 150x4", 1 / 1.5, _start_up)


def _matrix_target(columns: int, dtype: str) -> float:
    return 0.9 if dtype == "float64" and columns > 64 else 1  # there the work is all a matrix product


def _silhouette_target(columns: int, dtype: str) -> float:
    if dtype == "float32":
        return 10 if columns <= 64 else 2
    return 10 if columns <= 16 else 4 if columns <= 64 else 1.3


def _build(build: Builder, shape: Shape, dtype: str, seed: int) -> dict[str, Contestant]:
    return build(load(shape, dtype, seed), shape, seed)


def _check_model(X: np.ndarray, model: Any) -> Verdict:
    remark = f"({model.n_iter_} it, cost {checks.sample_inertia(X, model.cluster_centers_):.4g})"
    return Verdict(checks.wrong_labels(X, model.cluster_centers_, model.labels_), remark)


def _kmeans(X: np.ndarray, shape: Shape, seed: int, is_seeded: bool) -> dict[str, Contestant]:
    init = "k-means++" if is_seeded else distinct_rows(X, shape.k, seed)
    options = {"init": init, "n_init": 1, "max_iter": ITERATIONS, "tol": 0, "random_state": seed}
    models = {
        OURS: gpuclust.KMeans(shape.k, device="cpu", **options),
        "scikit-learn": cluster.KMeans(shape.k, **options),
    }
    if intelex := installed("sklearnex.cluster"):
        models["intelex"] = intelex.KMeans(shape.k, **options)
    found = {
        name: Contestant(partial(model.fit, X), partial(_check_model, X)) for name, model in models.items()
    }
    if X.dtype == np.float32 and (faiss := installed("faiss")):

        def fit_faiss() -> tuple[np.ndarray, np.ndarray]:
            seeding = {"init_method": faiss.ClusteringInitMethod_KMEANS_PLUS_PLUS} if is_seeded else {}
            model = faiss.Kmeans(
                shape.columns,
                shape.k,
                niter=ITERATIONS,
                min_points_per_centroid=1,
                max_points_per_centroid=len(X),
                **seeding,
            )
            model.train(X, init_centroids=None if is_seeded else init)
            return model.centroids, model.assign(X)[1]

        found["faiss"] = Contestant(fit_faiss, lambda fit: Verdict(checks.wrong_labels(X, *fit)))
    return found


def _minibatch(X: np.ndarray, shape: Shape, seed: int) -> dict[str, Contestant]:
    models = {
        OURS: gpuclust.MiniBatchKMeans(shape.k, random_state=seed, device="cpu"),
        "scikit-learn": cluster.MiniBatchKMeans(shape.k, random_state=seed),
    }

    def check(model: Any) -> Verdict:
        return _check_model(X, model)._replace(remark=f"({model.n_steps_} steps)")

    return {name: Contestant(partial(model.fit, X), check) for name, model in models.items()}


def _fitted(X: np.ndarray, shape: Shape, seed: int) -> dict[str, Any]:
    options = {"init": distinct_rows(X, shape.k, seed), "max_iter": 2}
    return {
        OURS: gpuclust.KMeans(shape.k, device="cpu", **options).fit(X),
        "scikit-learn": cluster.KMeans(shape.k, **options).fit(X),
    }


def _predict(X: np.ndarray, shape: Shape, seed: int) -> dict[str, Contestant]:
    def check(model: Any, labels: np.ndarray) -> Verdict:
        return Verdict(checks.wrong_labels(X, model.cluster_centers_, labels))

    models = _fitted(X, shape, seed).items()
    return {name: Contestant(partial(model.predict, X), partial(check, model)) for name, model in models}


def _check_matrix(X: np.ndarray, Y: np.ndarray, metric: str, options: dict, matrix: np.ndarray) -> Verdict:
    return Verdict(checks.wrong_distances(X, Y, matrix[checks.sample_of(len(X), len(Y))], metric, **options))


def _transform(X: np.ndarray, shape: Shape, seed: int) -> dict[str, Contestant]:
    return {
        name: Contestant(
            partial(model.transform, X), partial(_check_matrix, X, model.cluster_centers_, "euclidean", {})
        )
        for name, model in _fitted(X, shape, seed).items()
    }


def _both(
    function: str, check: Callable[[Any], Verdict], *arrays: np.ndarray, **options: Any
) -> dict[str, Contestant]:
    return {
        OURS: Contestant(partial(getattr(gpuclust, function), *arrays, device="cpu", **options), check),
        "scikit-learn": Contestant(partial(getattr(metrics, function), *arrays, **options), check),
    }


def _pairwise(metric: str, X: np.ndarray, _shape: Shape, _seed: int) -> dict[str, Contestant]:
    """Two different tables, so that nobody can halve the work."""
    Y, options = X[::-1].copy(), {"p": 2.5} if metric == "minkowski" else {}
    return _both(
        "pairwise_distances", partial(_check_matrix, X, Y, metric, options), X, Y, metric=metric, **options
    )


def _labels(X: np.ndarray, shape: Shape, seed: int) -> np.ndarray:
    return gpuclust.KMeans(shape.k, max_iter=5, random_state=seed, device="cpu").fit_predict(X)


def _silhouette(X: np.ndarray, shape: Shape, seed: int) -> dict[str, Contestant]:
    labels = _labels(X, shape, seed)
    return _both(
        "silhouette_samples", lambda scores: Verdict(checks.wrong_silhouettes(X, labels, scores)), X, labels
    )


def _centroid_score(function: str, X: np.ndarray, shape: Shape, seed: int) -> dict[str, Contestant]:
    labels = _labels(X, shape, seed)
    expected = getattr(metrics, function)(X.astype(np.float64), labels)
    return _both(
        function, lambda score: Verdict(int(not abs(score - expected) <= 1e-9 * expected)), X, labels
    )


def _start_up() -> dict[str, Contestant]:
    def contestant(module: str) -> Contestant:
        command = [sys.executable, "-c", _START_UP.format(module)]
        return Contestant(
            partial(subprocess.run, command, check=False),
            lambda done: Verdict(int(done.returncode != 0)),
            children_peak,
        )

    return {OURS: contestant("gpuclust"), "scikit-learn": contestant("sklearn.cluster")}
