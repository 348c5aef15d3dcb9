"""The races of DBSCAN, HDBSCAN and neighbours, with their targets."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpuclust
from bench import density_contestants as density
from bench import gpu
from bench.data import Input, mixture
from bench.density_checks import compare
from bench.density_contestants import MIN_CLUSTER_SIZE, MIN_SAMPLES, Case
from bench.engine_races import FASHION, LETTER, PLACES, SHUTTLE
from bench.race import OURS, Contestant, Field, Race, Rate, Verdict

_MOST_GROWTH = 15  # of the time, for ten times the rows
_SOME_SECONDS = 5.0


def _mixtures(*sizes: tuple[int, int]) -> list[Input]:
    return [Input(mixture(rows, columns, 20)) for rows, columns in sizes]


_DBSCAN = [
    *(Input(shape, "float64") for shape in (PLACES, SHUTTLE, LETTER, mixture(500_000, 2, 20))),
    *_mixtures((400_000, 3), (30_000, 10), (20_000, 50), (8_000, 784)),
    Input(FASHION._replace(rows=8_000)),
    Input(FASHION._replace(rows=8_000), metric="cosine"),
    Input(PLACES._replace(rows=30_000), "float64", "haversine"),
]
_HDBSCAN = [
    *(Input(shape, "float64") for shape in (PLACES, SHUTTLE, LETTER)),
    *_mixtures((200_000, 2), (150_000, 3), (20_000, 10), (6_000, 50), (4_000, 784)),
    Input(FASHION._replace(rows=4_000)),
]
_NEIGHBOURS = [
    *(Input(shape, "float64") for shape in (PLACES, SHUTTLE, LETTER, mixture(300_000, 2, 20))),
    *_mixtures((200_000, 3), (20_000, 10), (20_000, 50), (6_000, 784)),
    Input(FASHION._replace(rows=6_000)),
]
_GROWTH = _mixtures((1_000_000, 2), (1_000_000, 3))
_GPU_DBSCAN = [*_mixtures((1_000_000, 2), (1_000_000, 3), (300_000, 10), (200_000, 50)), Input(FASHION)]
# FlashLib's exact HDBSCAN holds every pair.
_GPU_HDBSCAN = [*_mixtures((50_000, 2), (50_000, 10), (50_000, 50)), Input(FASHION._replace(rows=30_000))]
_GPU_NEIGHBOURS = _mixtures((1_000_000, 3), (200_000, 50), (60_000, 784))
_GPU_LARGE = Input(mixture(10_000_000, 3, 20))


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    each = partial(_races, seed, most_rows)
    yield from each("DBSCAN", density.dbscan, _DBSCAN, clustering_target)
    yield from each("HDBSCAN", density.hdbscan, _HDBSCAN, clustering_target)
    yield from each("nearest_neighbors", density.neighbours, _NEIGHBOURS, neighbours_target)
    for name, ours in (("DBSCAN", density.our_dbscan), ("HDBSCAN", density.our_hdbscan)):
        yield from each(f"{name}, 10x the rows", partial(_growth, ours), _GROWTH, 1 / _MOST_GROWTH)
    crowd, copies = min(most_rows, 2_000_000), min(most_rows, 1_000_000)
    yield Race(
        "DBSCAN, eps 0.3", f"unit square {crowd:,}x2", None, partial(_crowd, crowd, seed), _SOME_SECONDS
    )
    for model in (gpuclust.DBSCAN(device="cpu"), gpuclust.HDBSCAN(allow_single_cluster=True, device="cpu")):
        build = partial(_equal_rows, model, copies)
        yield Race(f"{type(model).__name__}, equal rows", f"{copies:,}x3", None, build, _SOME_SECONDS)


def gpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    each, rate = partial(_races, seed, most_rows), Rate(min(most_rows, _GPU_LARGE.shape.rows), 1e8)
    yield from each("DBSCAN, alone", partial(_alone, density.our_dbscan), [_GPU_LARGE], None, rate=rate)
    yield from each(
        "HDBSCAN, alone", partial(_alone, density.our_hdbscan), [_GPU_LARGE], None, most_seconds=3
    )
    yield from each("DBSCAN", _gpu_dbscan, _GPU_DBSCAN, 2)
    yield from each("HDBSCAN", _gpu_hdbscan, _GPU_HDBSCAN, 2)
    yield from each("nearest_neighbors", _gpu_neighbours, _GPU_NEIGHBOURS, None)


def clustering_target(given: Input) -> float:
    return 2 if given.shape.columns <= 64 else 1.3


def neighbours_target(given: Input) -> float:
    return 2 if given.shape.columns <= 64 else 1


def _races(
    seed: int, most_rows: int, job: str, build: Callable, inputs: list[Input], target: Any, **more: Any
) -> Iterator[Race]:
    for given in (given._replace(shape=given.shape.shrunk(most_rows)) for given in inputs):
        if given.shape.is_available:
            goal = target(given) if callable(target) else target
            yield Race(job, str(given), goal, partial(build, given, seed), **more)


def _growth(ours: Callable[..., Contestant], given: Input, seed: int) -> Field:
    """The peer is ourselves on a tenth of the rows, with as many neighbours."""
    tenth = given._replace(shape=given.shape.shrunk(max(given.shape.rows // 10, 2 * MIN_CLUSTER_SIZE)))
    return {OURS: ours(Case.of(given, seed)), "a tenth": ours(Case.of(tenth, seed))}


def _one_cluster(model: Any, X: np.ndarray) -> Field:
    return {
        OURS: Contestant(partial(model.fit_predict, X), lambda labels: Verdict(int(np.count_nonzero(labels))))
    }


def _crowd(n_rows: int, seed: int) -> Field:
    return _one_cluster(gpuclust.DBSCAN(0.3, device="cpu"), np.random.default_rng(seed).random((n_rows, 2)))


def _equal_rows(model: Any, n_rows: int) -> Field:
    return _one_cluster(model, np.ones((n_rows, 3)))


def _alone(ours: Callable[..., Contestant], given: Input, seed: int) -> Field:
    return {OURS: ours(Case.of(given, seed), gpu.DEVICE)}


def _tensor(X: np.ndarray) -> Any:
    return gpu.peer().from_dlpack(gpu.on_device(X))


def _gpu_dbscan(given: Input, seed: int) -> Field:
    case = Case.of(given, seed)
    found = {OURS: density.our_dbscan(case, gpu.DEVICE)}
    if flashlib := gpu.peer("flashlib"):
        is_core = density.cores_of(found[OURS].call())  # it does not say
        found["FlashLib"] = gpu.contestant(
            partial(flashlib.flash_dbscan, _tensor(case.X), case.sample.eps, MIN_SAMPLES),
            lambda labels: case.sample.check_clusters(gpu.on_host(labels), is_core, MIN_SAMPLES),
        )
    return found


def _gpu_hdbscan(given: Input, seed: int) -> Field:
    case = Case.of(given, seed)
    found = {OURS: density.our_hdbscan(case, gpu.DEVICE)}
    if flashlib := gpu.peer("flashlib"):
        ours = gpu.on_host(found[OURS].call().labels_)
        found["FlashLib"] = gpu.contestant(
            partial(
                flashlib.flash_hdbscan, _tensor(case.X), MIN_CLUSTER_SIZE, MIN_SAMPLES - 1, approximate=False
            ),
            lambda labels: compare(gpu.on_host(labels), ours),
        )
    return found


def _gpu_neighbours(given: Input, seed: int) -> Field:
    case = Case.of(given, seed)
    found = {OURS: density.our_neighbours(case, density.K, gpu.DEVICE)}
    if flashlib := gpu.peer("flashlib"):
        tensor = _tensor(case.X)
        found["FlashLib"] = gpu.contestant(
            partial(flashlib.flash_knn, tensor, tensor, density.K), found[OURS].check
        )
    return found
