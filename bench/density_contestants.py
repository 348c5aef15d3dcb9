"""Who races in DBSCAN, HDBSCAN and neighbours. A peer is left out where it cannot win."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from sklearn import cluster, neighbors

import gpuclust
from bench import gpu
from bench.data import Input
from bench.density_checks import Sample, check_new_rows, compare, describe
from bench.engine_contestants import measured
from bench.race import OURS, Contestant, Field, Verdict, installed

MIN_SAMPLES, MIN_CLUSTER_SIZE, K = 10, 25, 10

_FEW_COLUMNS, _TREE_COLUMNS = 3, 16
_POWERS = {
    "euclidean": 2,
    "manhattan": 1,
    "chebyshev": np.inf,
    "minkowski": 2.5,
}  # SciPy's tree has only these


class Case(NamedTuple):
    given: Input
    X: Any
    weights: np.ndarray | None
    sample: Sample

    @classmethod
    def of(cls, given: Input, seed: int) -> "Case":
        X, weights = given.table(seed), given.weights(seed)
        sample = Sample(
            np.asarray(X), given.metric.replace("precomputed", "euclidean"), weights, **given.options
        )
        return cls(given, measured(X, given), weights, sample)

    @property
    def measure(self) -> dict[str, Any]:
        return {"metric": self.given.metric, **self.given.options}

    @property
    def suits_a_tree(self) -> bool:
        return self.given.shape.columns <= _TREE_COLUMNS and self.given.metric in (*_POWERS, "haversine")


def _ours(call: Callable[..., Any], X: Any, check: Callable[[Any], Verdict], device: str) -> Contestant:
    if device == "cpu":
        return Contestant(partial(call, X), check)
    return gpu.contestant(partial(call, gpu.on_device(X)), check)


def cores_of(model: Any) -> np.ndarray:
    is_core = np.zeros(len(model.labels_), bool)
    is_core[gpu.on_host(model.core_sample_indices_)] = True
    return is_core


def _check_dbscan(sample: Sample, model: Any) -> Verdict:
    return sample.check_clusters(gpu.on_host(model.labels_), cores_of(model), MIN_SAMPLES)


def _dbscan_of(module: Any, case: Case, **options: Any) -> Any:
    return module.DBSCAN(case.sample.eps, min_samples=MIN_SAMPLES, **case.measure, **options)


def our_dbscan(case: Case, device: str = "cpu") -> Contestant:
    fit = partial(_dbscan_of(gpuclust, case, device=device).fit, sample_weight=case.weights)
    return _ours(fit, case.X, partial(_check_dbscan, case.sample), device)


def dbscan(given: Input, seed: int) -> Field:
    case = Case.of(given, seed)
    found, is_euclidean = {OURS: our_dbscan(case)}, given.metric == "euclidean"
    is_plain = is_euclidean and 2 <= given.shape.columns <= _FEW_COLUMNS and not given.is_weighted
    if is_plain and (package := installed("dbscan")):
        rows = np.ascontiguousarray(case.X, np.float64)
        call = partial(package.DBSCAN, rows, case.sample.eps, min_samples=MIN_SAMPLES)
        return found | {"dbscan": Contestant(call, lambda fit: case.sample.check_clusters(*fit, MIN_SAMPLES))}

    def entry(module: Any, algorithm: str) -> Contestant:
        model = _dbscan_of(module, case, algorithm=algorithm, n_jobs=_peers_jobs(given))
        return Contestant(
            partial(model.fit, case.X, sample_weight=case.weights), partial(_check_dbscan, case.sample)
        )

    found |= {name: entry(cluster, algorithm) for name, algorithm in _scikit_learns_ways(given).items()}
    if is_euclidean and (intelex := installed("sklearnex.cluster")):
        found["intelex"] = entry(intelex, "auto")
    return found


def _peers_jobs(given: Input) -> int:
    """Starting their threads takes longer than a small job."""
    return -1 if given.shape.rows >= 4000 else 1


def _scikit_learns_ways(given: Input) -> dict[str, str]:
    """It chooses a tree below 16 columns, but from about 10 all pairs can be faster."""
    is_close = 10 <= given.shape.columns < _TREE_COLUMNS
    return {"scikit-learn": "auto", **({"sklearn brute": "brute"} if is_close else {})}


def our_hdbscan(case: Case, device: str = "cpu") -> Contestant:
    def check(model: gpuclust.HDBSCAN) -> Verdict:
        """The tree, cut at eps, must give DBSCAN's core rows."""
        flat = _dbscan_of(gpuclust, case, device=device).fit(case.X)
        groups, is_core = gpu.on_host(model.dbscan_clustering(case.sample.eps, 1)), cores_of(flat)
        labels = np.where(is_core | (np.bincount(groups)[groups] > 1), groups, -1)
        n_wrong = case.sample.check_clusters(labels, is_core, MIN_SAMPLES, has_borders=False).wrong
        n_wrong += compare(labels, np.where(is_core, flat.labels_, -1)).wrong
        return Verdict(n_wrong, f"in a cut ({describe(gpu.on_host(model.labels_))})")

    return _ours(_hdbscan_of(gpuclust, case, device=device).fit, case.X, check, device)


def _hdbscan_of(module: Any, case: Case, **options: Any) -> Any:
    measure = {"metric": case.given.metric, "metric_params": case.given.options or None}
    return module.HDBSCAN(MIN_CLUSTER_SIZE, MIN_SAMPLES, **measure, copy=True, **options)


def hdbscan(given: Input, seed: int) -> Field:
    case = Case.of(given, seed)
    found, models = {OURS: our_hdbscan(case)}, {}
    sizes = {"min_cluster_size": MIN_CLUSTER_SIZE, "min_samples": MIN_SAMPLES - 1}
    if case.suits_a_tree and given.metric == "euclidean" and (package := installed("fast_hdbscan")):
        models["fast_hdbscan"] = package.HDBSCAN(**sizes)
    elif package := installed("hdbscan"):
        algorithm = "best" if case.suits_a_tree else "generic"
        models["hdbscan"] = package.HDBSCAN(
            **sizes, **case.measure, algorithm=algorithm, approx_min_span_tree=False
        )
    if not case.suits_a_tree or given.shape.rows < 1000:
        models["scikit-learn"] = _hdbscan_of(cluster, case, algorithm="brute")
    rows = np.ascontiguousarray(case.X, None if "fast_hdbscan" in models else np.float64)  # as each needs
    check = partial(compare, ours=found[OURS].call().labels_)
    return found | {
        name: Contestant(partial(model.fit_predict, rows), check) for name, model in models.items()
    }


def _new_rows(case: Case, seed: int) -> np.ndarray:
    rows = np.asarray(case.X)[::4]
    return rows + 0.1 * np.random.default_rng(seed).standard_normal(rows.shape, np.float32)


def dbscan_predict(given: Input, seed: int) -> Field:
    """The peer finds each new row's nearest core row, from a fitted index."""
    case = Case.of(given, seed)
    model, rows = _dbscan_of(gpuclust, case, device="cpu").fit(case.X), _new_rows(case, seed)
    index = neighbors.NearestNeighbors(n_neighbors=1, n_jobs=_peers_jobs(given)).fit(model.components_)

    def by_nearest_core() -> np.ndarray:
        distances, cores = index.kneighbors(rows)
        return np.where(distances <= model.eps, model.labels_[model.core_sample_indices_[cores]], -1)[:, 0]

    check = partial(check_new_rows, model, rows)
    return {
        OURS: Contestant(partial(model.predict, rows), check),
        "scikit-learn": Contestant(by_nearest_core, check),
    }


def hdbscan_predict(given: Input, seed: int) -> Field:
    case = Case.of(given, seed)
    model, rows = _hdbscan_of(gpuclust, case, device="cpu").fit(case.X), _new_rows(case, seed)
    check = partial(compare, ours=model.predict(rows))
    found = {OURS: Contestant(partial(model.predict, rows), check)}
    if package := installed("hdbscan"):
        twin = package.HDBSCAN(MIN_CLUSTER_SIZE, MIN_SAMPLES - 1, prediction_data=True).fit(case.X)
        found["hdbscan"] = Contestant(lambda: package.approximate_predict(twin, rows)[0], check)
    return found


def hdbscan_cut(given: Input, seed: int) -> Field:
    case = Case.of(given, seed)
    models = {OURS: _hdbscan_of(gpuclust, case, device="cpu"), "scikit-learn": _hdbscan_of(cluster, case)}
    calls = {
        name: partial(model.fit(case.X).dbscan_clustering, case.sample.eps) for name, model in models.items()
    }
    check = partial(compare, ours=calls["scikit-learn"]())
    return {name: Contestant(call, check) for name, call in calls.items()}


def our_neighbours(case: Case, k: int, device: str = "cpu") -> Contestant:
    def check(found: tuple[Any, Any]) -> Verdict:
        return case.sample.check_neighbours(gpu.on_host(found[1])[case.sample.rows].reshape(-1, k))

    return _ours(
        partial(gpuclust.nearest_neighbors, k=k, device=device, **case.measure), case.X, check, device
    )


def neighbours(given: Input, seed: int, k: int | None = K) -> Field:
    """Without `k`, that of the shape."""
    case, k, n_jobs = Case.of(given, seed), k or given.shape.k, _peers_jobs(given)

    def with_scikit_learn(algorithm: str) -> tuple[np.ndarray, np.ndarray]:
        index = neighbors.NearestNeighbors(n_neighbors=k, algorithm=algorithm, n_jobs=n_jobs, **case.measure)
        return index.fit(case.X).kneighbors(case.X)

    calls = {
        name: partial(with_scikit_learn, algorithm) for name, algorithm in _scikit_learns_ways(given).items()
    }
    if case.suits_a_tree and given.metric in _POWERS:
        calls["SciPy"] = lambda: KDTree(case.X).query(case.X, k, p=_POWERS[given.metric], workers=n_jobs)
    ours = our_neighbours(case, k)
    return {OURS: ours} | {name: Contestant(call, ours.check) for name, call in calls.items()}
