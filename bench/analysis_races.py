"""The races of `choose_k`, with their targets."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, metrics

import gpuclust
from bench.data import Shape, load, mixture
from bench.race import OURS, Contestant, Race, Verdict
from gpuclust.algorithms.k_sweep import reference_rows

_KS, _N_INIT, _N_REFS = range(1, 11), 10, 10  # the defaults
_CHECKED_K = 3
_SCORES = "silhouette", "calinski_harabasz", "davies_bouldin"


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    shape = mixture(50_000, 12, 5).shrunk(most_rows)
    yield Race("choose_k, all rows", f"{shape} float64", 4, partial(_same_work, shape, seed))
    shape = mixture(1_000_000, 12, 5).shrunk(most_rows)
    yield Race(
        "choose_k, defaults", f"{shape} float64", None, partial(_defaults, shape, seed), most_seconds=60
    )


def _loops(X: np.ndarray, seed: int) -> dict[int, dict[str, float]]:
    """The table of `choose_k`, from the same references, starts and rows."""

    def fit(rows: np.ndarray, k: int) -> Any:
        return cluster.KMeans(k, n_init=_N_INIT if k > 1 else 1, random_state=seed).fit(rows)

    references = (reference_rows(X.min(axis=0), X.max(axis=0), len(X), seed, at) for at in range(_N_REFS))
    logs, table = np.log([[fit(rows, k).inertia_ for k in _KS] for rows in references]), {}
    for k, expected in zip(_KS, logs.mean(axis=0), strict=True):
        model = fit(X, k)
        table[k] = {"inertia": model.inertia_, "gap": expected - np.log(model.inertia_)}
        for score in _SCORES if k > 1 else ():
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
    return Contestant(call, partial(_check, X))


def _same_work(shape: Shape, seed: int) -> dict[str, Contestant]:
    X = load(shape, "float64", seed)
    loops = Contestant(partial(_loops, X, seed), lambda table: Verdict(0, _remark(table[_CHECKED_K])))
    return {OURS: _ours(X, seed, sample_size=None), "scikit-learn": loops._replace(needs_warm_up=False)}


def _defaults(shape: Shape, seed: int) -> dict[str, Contestant]:
    return {OURS: _ours(load(shape, "float64", seed), seed)}
