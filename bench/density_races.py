"""The races of DBSCAN, HDBSCAN and neighbours, with their targets. A peer is left out where it cannot win."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from sklearn import cluster, neighbors

import gpuclust
from bench import gpu
from bench.data import Shape, load, mixture
from bench.density_checks import Sample, compare, describe
from bench.engine_races import FASHION, LETTER, PLACES, SHUTTLE
from bench.race import OURS, Contestant, Race, Rate, Verdict, installed

MIN_SAMPLES, MIN_CLUSTER_SIZE, K = 10, 25, 10

_FEW_COLUMNS, _TREE_COLUMNS = 3, 16
_MOST_GROWTH = 15  # of the time, for ten times the rows
_SOME_SECONDS = 5.0


class Input(NamedTuple):
    shape: Shape
    dtype: str = "float32"
    metric: str = "euclidean"

    def __str__(self) -> str:
        return f"{self.shape} {self.dtype}" + ("" if self.metric == "euclidean" else f" {self.metric}")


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

Builder = Callable[[np.ndarray, Sample, str], dict[str, Contestant]]


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    each = partial(_races, seed, most_rows)
    yield from each("DBSCAN", _dbscan, _DBSCAN, 2, wide_target=1.3)
    yield from each("HDBSCAN", _hdbscan, _HDBSCAN, 2, wide_target=1.3)
    yield from each("nearest_neighbors", _neighbours, _NEIGHBOURS, 2, wide_target=1)
    for name, ours in (("DBSCAN", _our_dbscan), ("HDBSCAN", _our_hdbscan)):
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
    yield from each("DBSCAN, alone", partial(_alone, _our_dbscan), [_GPU_LARGE], None, rate=rate)
    yield from each("HDBSCAN, alone", partial(_alone, _our_hdbscan), [_GPU_LARGE], None, most_seconds=3)
    yield from each("DBSCAN", _gpu_dbscan, _GPU_DBSCAN, 2)
    yield from each("HDBSCAN", _gpu_hdbscan, _GPU_HDBSCAN, 2)
    yield from each("nearest_neighbors", _gpu_neighbours, _GPU_NEIGHBOURS, None)


def _races(
    seed: int,
    most_rows: int,
    job: str,
    build: Builder,
    inputs: list[Input],
    target: float | None,
    wide_target: float | None = None,
    **more: Any,
) -> Iterator[Race]:
    def contestants(given: Input) -> dict[str, Contestant]:
        X = load(given.shape, given.dtype, seed)
        return build(X, Sample(X, given.metric), given.metric)

    for given in (given._replace(shape=given.shape.shrunk(most_rows)) for given in inputs):
        if given.shape.is_available:
            goal = wide_target if wide_target and given.shape.columns > 64 else target
            yield Race(job, str(given), goal, partial(contestants, given), **more)


def _ours(
    call: Callable[..., Any], X: np.ndarray, check: Callable[[Any], Verdict], device: str
) -> Contestant:
    if device == "cpu":
        return Contestant(partial(call, X), check)
    return gpu.contestant(partial(call, gpu.on_device(X)), check)


def _cores_of(model: Any) -> np.ndarray:
    is_core = np.zeros(len(model.labels_), bool)
    is_core[gpu.on_host(model.core_sample_indices_)] = True
    return is_core


def _check_dbscan(sample: Sample, model: Any) -> Verdict:
    return sample.check_clusters(gpu.on_host(model.labels_), _cores_of(model), MIN_SAMPLES)


def _our_dbscan(X: np.ndarray, sample: Sample, metric: str, device: str = "cpu") -> Contestant:
    model = gpuclust.DBSCAN(sample.eps, min_samples=MIN_SAMPLES, metric=metric, device=device)
    return _ours(model.fit, X, partial(_check_dbscan, sample), device)


def _dbscan(X: np.ndarray, sample: Sample, metric: str) -> dict[str, Contestant]:
    found = {OURS: _our_dbscan(X, sample, metric)}
    if X.shape[1] <= _FEW_COLUMNS and metric == "euclidean" and (package := installed("dbscan")):
        call = partial(package.DBSCAN, X.astype(np.float64), sample.eps, min_samples=MIN_SAMPLES)
        return found | {"dbscan": Contestant(call, lambda fit: sample.check_clusters(*fit, MIN_SAMPLES))}

    def entry(module: Any, algorithm: str) -> Contestant:
        model = module.DBSCAN(
            sample.eps, min_samples=MIN_SAMPLES, metric=metric, algorithm=algorithm, n_jobs=-1
        )
        return Contestant(partial(model.fit, X), partial(_check_dbscan, sample))

    found |= {name: entry(cluster, algorithm) for name, algorithm in _scikit_learns_ways(X).items()}
    if metric == "euclidean" and (intelex := installed("sklearnex.cluster")):
        found["intelex"] = entry(intelex, "auto")
    return found


def _scikit_learns_ways(X: np.ndarray) -> dict[str, str]:
    """It chooses a tree below 16 columns, but from about 10 all pairs can be faster."""
    return {
        "scikit-learn": "auto",
        **({"sklearn brute": "brute"} if 10 <= X.shape[1] < _TREE_COLUMNS else {}),
    }


def _our_hdbscan(X: np.ndarray, sample: Sample, metric: str, device: str = "cpu") -> Contestant:
    def check(model: gpuclust.HDBSCAN) -> Verdict:
        """The tree, cut at eps, must give DBSCAN's core rows."""
        dbscan = gpuclust.DBSCAN(sample.eps, min_samples=MIN_SAMPLES, metric=metric, device=device).fit(X)
        groups, is_core = gpu.on_host(model.dbscan_clustering(sample.eps, 1)), _cores_of(dbscan)
        labels = np.where(is_core | (np.bincount(groups)[groups] > 1), groups, -1)
        n_wrong = sample.check_clusters(labels, is_core, MIN_SAMPLES, has_borders=False).wrong
        n_wrong += compare(labels, np.where(is_core, dbscan.labels_, -1)).wrong
        return Verdict(n_wrong, f"in a cut ({describe(gpu.on_host(model.labels_))})")

    return _ours(
        gpuclust.HDBSCAN(MIN_CLUSTER_SIZE, MIN_SAMPLES, metric=metric, device=device).fit, X, check, device
    )


def _hdbscan(X: np.ndarray, sample: Sample, metric: str) -> dict[str, Contestant]:
    found = {OURS: _our_hdbscan(X, sample, metric)}
    sizes, ours = (
        {"min_cluster_size": MIN_CLUSTER_SIZE, "min_samples": MIN_SAMPLES - 1},
        found[OURS].call().labels_,
    )
    models = {}
    if X.shape[1] <= _TREE_COLUMNS and (package := installed("fast_hdbscan")):
        models["fast_hdbscan"] = package.HDBSCAN(**sizes)
    elif X.shape[1] <= _TREE_COLUMNS and (package := installed("hdbscan")):
        models["hdbscan"] = package.HDBSCAN(**sizes, approx_min_span_tree=False)
    elif X.shape[1] > _TREE_COLUMNS:
        models["scikit-learn"] = cluster.HDBSCAN(MIN_CLUSTER_SIZE, MIN_SAMPLES, algorithm="brute", copy=False)
        if package := installed("hdbscan"):
            models["hdbscan"] = package.HDBSCAN(**sizes, algorithm="generic")
    rows = X if X.shape[1] <= _TREE_COLUMNS else X.astype(np.float64)  # all pairs are done only in float64
    for name, model in models.items():
        found[name] = Contestant(partial(model.fit_predict, rows), partial(compare, ours=ours))
    return found


def _check_neighbours(sample: Sample, found: tuple[Any, Any]) -> Verdict:
    return sample.check_neighbours(gpu.on_host(found[1])[sample.rows])


def _neighbours(X: np.ndarray, sample: Sample, _: str) -> dict[str, Contestant]:
    def with_scikit_learn(algorithm: str) -> tuple[np.ndarray, np.ndarray]:
        return neighbors.NearestNeighbors(n_neighbors=K, algorithm=algorithm, n_jobs=-1).fit(X).kneighbors(X)

    calls = {OURS: partial(gpuclust.nearest_neighbors, X, K, device="cpu")}
    calls |= {
        name: partial(with_scikit_learn, algorithm) for name, algorithm in _scikit_learns_ways(X).items()
    }
    if X.shape[1] <= _TREE_COLUMNS:
        calls["SciPy"] = lambda: KDTree(X).query(X, K, workers=-1)
    return {name: Contestant(call, partial(_check_neighbours, sample)) for name, call in calls.items()}


def _growth(
    ours: Callable[..., Contestant], X: np.ndarray, sample: Sample, metric: str
) -> dict[str, Contestant]:
    """The peer is ourselves on a tenth of the rows, with as many neighbours."""
    tenth = X[: max(len(X) // 10, min(len(X), 2 * MIN_CLUSTER_SIZE))]
    return {OURS: ours(X, sample, metric), "a tenth": ours(tenth, Sample(tenth, metric), metric)}


def _one_cluster(model: Any, X: np.ndarray) -> dict[str, Contestant]:
    return {
        OURS: Contestant(partial(model.fit_predict, X), lambda labels: Verdict(int(np.count_nonzero(labels))))
    }


def _crowd(n_rows: int, seed: int) -> dict[str, Contestant]:
    return _one_cluster(gpuclust.DBSCAN(0.3, device="cpu"), np.random.default_rng(seed).random((n_rows, 2)))


def _equal_rows(model: Any, n_rows: int) -> dict[str, Contestant]:
    return _one_cluster(model, np.ones((n_rows, 3)))


def _alone(
    ours: Callable[..., Contestant], X: np.ndarray, sample: Sample, metric: str
) -> dict[str, Contestant]:
    return {OURS: ours(X, sample, metric, gpu.DEVICE)}


def _tensor(X: np.ndarray) -> Any:
    return gpu.peer().from_dlpack(gpu.on_device(X))


def _gpu_dbscan(X: np.ndarray, sample: Sample, metric: str) -> dict[str, Contestant]:
    found = _alone(_our_dbscan, X, sample, metric)
    if flashlib := gpu.peer("flashlib"):
        is_core = _cores_of(found[OURS].call())  # it does not say
        found["FlashLib"] = gpu.contestant(
            partial(flashlib.flash_dbscan, _tensor(X), sample.eps, MIN_SAMPLES),
            lambda labels: sample.check_clusters(gpu.on_host(labels), is_core, MIN_SAMPLES),
        )
    return found


def _gpu_hdbscan(X: np.ndarray, sample: Sample, metric: str) -> dict[str, Contestant]:
    found = _alone(_our_hdbscan, X, sample, metric)
    if flashlib := gpu.peer("flashlib"):
        ours = gpu.on_host(found[OURS].call().labels_)
        found["FlashLib"] = gpu.contestant(
            partial(flashlib.flash_hdbscan, _tensor(X), MIN_CLUSTER_SIZE, MIN_SAMPLES - 1, approximate=False),
            lambda labels: compare(gpu.on_host(labels), ours),
        )
    return found


def _gpu_neighbours(X: np.ndarray, sample: Sample, _: str) -> dict[str, Contestant]:
    check = partial(_check_neighbours, sample)
    found = {OURS: _ours(partial(gpuclust.nearest_neighbors, k=K, device=gpu.DEVICE), X, check, gpu.DEVICE)}
    if flashlib := gpu.peer("flashlib"):
        tensor = _tensor(X)
        found["FlashLib"] = gpu.contestant(partial(flashlib.flash_knn, tensor, tensor, K), check)
    return found
