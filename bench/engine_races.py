"""The races of k-means, distances and scores on the CPU, with their targets."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bench import engine_contestants as engine
from bench.data import Input, Shape, mixture
from bench.memory import children_peak
from bench.race import OURS, Contestant, Field, Race, Verdict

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


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    def each(
        job: str, build: Callable, shapes: list[Shape], target: Any, metric: str = "euclidean"
    ) -> Iterator[Race]:
        for shape in (shape.shrunk(most_rows) for shape in shapes if shape.is_available):
            for given in (Input(shape, dtype, metric) for dtype in ("float32", "float64")):
                yield Race(
                    job,
                    str(given),
                    target(given) if callable(target) else target,
                    partial(build, given, seed),
                )

    yield from each("KMeans, given start", engine.kmeans, _KMEANS, 2)
    yield from each("KMeans, k-means++", partial(engine.kmeans, init="k-means++"), _KMEANS, 2)
    yield from each("MiniBatchKMeans", partial(engine.with_defaults, "MiniBatchKMeans"), _FITTED, 2)
    yield from each("predict", engine.predict, _FITTED, 1)
    yield from each("transform", engine.transform, _FITTED, matrix_target)
    yield from each("pairwise_distances", engine.pairwise, _PAIRWISE, matrix_target)
    for metric, shape in _OTHER_METRICS:
        yield from each("pairwise_distances", engine.pairwise, [shape], matrix_target, metric)
    yield from each("silhouette", engine.silhouette, _SILHOUETTE, silhouette_target)
    for score in ("calinski_harabasz", "davies_bouldin"):
        yield from each(score, partial(engine.centroid_score, f"{score}_score"), [LETTER, FASHION], 1)
    yield Race("import and fit", "a new process, 150x4", 1 / 1.5, _start_up)


def matrix_target(given: Input) -> float:
    is_a_product = given.dtype != "float32" and given.shape.columns > 64
    return 0.9 if is_a_product else 1


def silhouette_target(given: Input) -> float:
    columns = given.shape.columns
    if given.dtype == "float32":
        return 10 if columns <= 64 else 2
    return 10 if columns <= 16 else 4 if columns <= 64 else 1.3


def _start_up() -> Field:
    def contestant(module: str) -> Contestant:
        command = [sys.executable, "-c", _START_UP.format(module)]
        return Contestant(
            partial(subprocess.run, command, check=False),
            lambda done: Verdict(int(done.returncode != 0)),
            children_peak,
        )

    return {OURS: contestant("gpuclust"), "scikit-learn": contestant("sklearn.cluster")}
