"""The races of the analyses, against scikit-learn and pandas put together by hand."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import cluster, metrics, neighbors

import gpuclust
from bench.data import Input, Shape, load, mixture
from bench.engine_contestants import cluster_labels
from bench.race import OURS, Contestant, Field, Race, Verdict, agreeing
from bench.sweep import Job, sweep
from gpuclust.algorithms.k_sweep import reference_rows

_KS, _N_INIT, _N_REFS = range(1, 11), 10, 10  # the defaults
_CHECKED_K = 3
_LONG_ROWS = 10**6
_SCORES = "silhouette", "calinski_harabasz", "davies_bouldin"


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    shape = mixture(50_000, 12, 5).shrunk(most_rows)
    yield Race("choose_k, all rows", f"{shape} float64", 4, partial(_same_work, shape, seed))
    shape = mixture(1_000_000, 12, 5).shrunk(most_rows)
    yield Race(
        "choose_k, defaults", f"{shape} float64", None, partial(_defaults, shape, seed), most_seconds=60
    )
    yield from sweep(_JOBS, seed, most_rows)


def _loops(
    X: np.ndarray, seed: int, scores: tuple[str, ...] = _SCORES, n_refs: int = _N_REFS
) -> dict[int, dict[str, float]]:
    """The table of `choose_k`, from the same references, starts and rows."""

    def fit(rows: np.ndarray, k: int) -> Any:
        return cluster.KMeans(k, n_init=_N_INIT if k > 1 else 1, random_state=seed).fit(rows)

    references = (reference_rows(X.min(axis=0), X.max(axis=0), len(X), seed, at) for at in range(n_refs))
    logs, table = np.log([[fit(rows, k).inertia_ for k in _KS] for rows in references]), {}
    for k, expected in zip(_KS, logs.mean(axis=0), strict=True):
        model = fit(X, k)
        table[k] = {"inertia": model.inertia_, "gap": expected - np.log(model.inertia_)}
        for score in scores if k > 1 else ():
            table[k][score] = getattr(metrics, f"{score}_score")(X, model.labels_)
    return table


def _remark(row: Any) -> str:
    return f"(k={_CHECKED_K}: gap {row['gap']:.4f}, silhouette {row['silhouette']:.4f})"


def _check(X: np.ndarray, choice: Any) -> Verdict:
    """Each inertia, from the centres returned."""
    costs = [np.square(metrics.pairwise_distances_argmin_min(X, choice.centers[k])[1]).sum() for k in _KS]
    wrong = np.count_nonzero(~np.isclose(choice.table["inertia"], costs, rtol=1e-8, atol=0))
    return Verdict(int(wrong), _remark(choice.table.loc[_CHECKED_K]))


def _ours(X: np.ndarray, seed: int, **options: Any) -> Contestant:
    call = partial(gpuclust.choose_k, X, random_state=seed, device="cpu", **options)
    return Contestant(call, partial(_check, X), needs_warm_up=len(X) < _LONG_ROWS)


def _same_work(shape: Shape, seed: int) -> Field:
    X = load(shape, "float64", seed)
    loops = Contestant(partial(_loops, X, seed), lambda table: Verdict(0, _remark(table[_CHECKED_K])))
    return {OURS: _ours(X, seed, sample_size=None), "scikit-learn": loops._replace(needs_warm_up=False)}


def _defaults(shape: Shape, seed: int) -> Field:
    return {OURS: _ours(load(shape, "float64", seed), seed)}


def _sweep_of_k(function: str, given: Input, seed: int) -> Field:
    """With two references. In float32 the peer's starts differ, so its optima do too."""
    X, scores = given.table(seed), _SCORES if function == "choose_k" else ()
    call = partial(getattr(gpuclust, function), X, n_refs=2, random_state=seed, device="cpu")
    return agreeing(
        lambda: call().table["gap"],
        "scikit-learn",
        lambda: [row["gap"] for row in _loops(np.asarray(X), seed, scores, 2).values()],
        0.1,
    )


def _suggest_eps(given: Input, seed: int) -> Field:
    """The peer draws the curve and tries our candidates."""
    X = given.table(seed)
    call = partial(gpuclust.suggest_eps, X, 40, device="cpu")
    candidates = call().table.index

    def by_hand() -> list[float]:
        np.sort(neighbors.NearestNeighbors(n_neighbors=40).fit(X).kneighbors(X)[0][:, -1])
        return [np.mean(cluster.DBSCAN(eps, min_samples=40).fit_predict(X) < 0) for eps in candidates]

    return agreeing(lambda: call().table["noise_share"], "scikit-learn", by_hand, 0.01)


def _compare(given: Input, seed: int) -> Field:
    X, truth = given.table(seed), cluster_labels(given, seed + 1)
    found = {k: cluster_labels(given._replace(shape=given.shape._replace(k=k)), seed) for k in (2, 3, 5)}

    def by_hand() -> list[list[float]]:
        return [
            [getattr(metrics, f"{score}_score")(X, labels) for score in _SCORES]
            + [
                metrics.adjusted_rand_score(truth, labels),
                metrics.normalized_mutual_info_score(truth, labels),
            ]
            for labels in found.values()
        ]

    def ours() -> pd.DataFrame:
        return gpuclust.compare(X, found, truth, device="cpu").table.loc[
            list(found), [*_SCORES, "ari", "nmi"]
        ]

    return agreeing(ours, "scikit-learn", by_hand, 1e-3)


def _stability(given: Input, seed: int) -> Field:
    """The same resampling, round scikit-learn's estimator."""
    X, k = given.table(seed), given.shape.k

    def agreement(model: Any) -> float:
        return gpuclust.stability(X, model, random_state=seed).table["agreement"].mean()

    ours, theirs = gpuclust.KMeans(k, random_state=seed, device="cpu"), cluster.KMeans(k, random_state=seed)
    return agreeing(partial(agreement, ours), "scikit-learn", partial(agreement, theirs), 0.1)


_SMALL = (150, 4, 3)
_JOBS = [
    Job("choose_k", partial(_sweep_of_k, "choose_k"), [_SMALL, (4_000, 9, 4)], 4),
    Job("gap_statistic", partial(_sweep_of_k, "gap_statistic"), [_SMALL, (2_000, 60, 4)]),
    Job("suggest_eps", _suggest_eps, [_SMALL, (5_000, 2, 4), (2_000, 40, 4)]),
    Job("compare", _compare, [_SMALL, (3_000, 30, 4)]),
    Job("stability", _stability, [_SMALL, (20_000, 12, 6)]),
]
