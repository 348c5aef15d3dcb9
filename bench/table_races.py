"""The races on tables of numbers and categories."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gpuclust
from bench import checks
from bench.race import NOTICEABLE_SECONDS, OURS, Contestant, Field, Race, Verdict, agreeing, installed

_GAMMA = 0.5
_MIXED = [(5_000, 3, 16, 4), (10_000, 6, 6, 8), (15_000, 10, 3, 5)]  # rows, numbers, categories, clusters


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    for rows, n_numbers, n_codes, k in _MIXED:
        rows = min(rows, most_rows)
        shape = f"{rows:,}x{n_numbers} and {n_codes} of categories, k={k}"
        yield Race(
            "KPrototypes, given start", shape, 20, partial(_prototypes, rows, n_numbers, n_codes, k, seed)
        )
    for rows in dict.fromkeys(min(rows, most_rows) for rows in (100_000, 1_000_000)):
        yield Race("TableEncoder", f"{rows:,}x20, all text", None, partial(_encoding, rows, seed))
    for job, build, sizes in _WITH_PEERS:
        for rows in dict.fromkeys(min(rows, most_rows) for rows in sizes):
            table = f"{rows:,}x9 and 4 of categories"
            yield Race(
                f"sweep: {job}", table, 1, partial(build, rows, seed), grace_seconds=NOTICEABLE_SECONDS
            )


def _mixed(rows: int, n_numbers: int, n_codes: int, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping groups, in each of which half of a column's cells hold the group's own category."""
    rng = np.random.default_rng(seed)
    group = np.arange(rows) % k
    numbers = rng.normal(size=(k, n_numbers))[group] + rng.normal(size=(rows, n_numbers))
    usual, any_other = rng.integers(6, size=(k, n_codes))[group], rng.integers(6, size=(rows, n_codes))
    return numbers, np.where(rng.random((rows, n_codes)) < 0.5, usual, any_other)


def _check_prototypes(numbers: np.ndarray, codes: np.ndarray, prototypes: Any, labels: np.ndarray) -> Verdict:
    sample, (means, modes) = (
        checks.sample_of(len(labels)),
        np.hsplit(prototypes.astype(float), [numbers.shape[1]]),
    )
    costs = checks.distances(numbers[sample], means, "sqeuclidean") + _GAMMA * (
        codes[sample, None] != modes
    ).sum(axis=2)
    own, least = costs[np.arange(len(sample)), labels[sample]], costs.min(axis=1)
    return Verdict(int(np.sum(~(own <= least * (1 + 1e-13)))), f"cost {least.mean():.4g}")


def _prototypes(rows: int, n_numbers: int, n_codes: int, k: int, seed: int) -> Field:
    numbers, codes = _mixed(rows, n_numbers, n_codes, k, seed)
    X, positions = np.hstack([numbers, codes]), list(range(n_numbers, n_numbers + n_codes))

    def check(centers: str, model: Any) -> Verdict:
        verdict = _check_prototypes(numbers, codes, getattr(model, centers), model.labels_)
        return verdict._replace(remark=f"{verdict.remark}, {model.n_iter_} steps")

    ours = gpuclust.KPrototypes(k, categorical_features=positions, gamma=_GAMMA, init=X[:k], device="cpu")
    found = {OURS: Contestant(partial(ours.fit, X), partial(check, "cluster_centers_"))}
    if kmodes := installed("kmodes.kprototypes"):

        def fit_kmodes() -> Any:
            model = kmodes.KPrototypes(k, gamma=_GAMMA, init=[numbers[:k].copy(), codes[:k].copy()], n_init=1)
            return model.fit(X, categorical=positions)

        found["kmodes"] = Contestant(fit_kmodes, partial(check, "cluster_centroids_"), needs_warm_up=False)
    return found


def _frame(rows: int, n_numbers: int, n_codes: int, seed: int) -> pd.DataFrame:
    numbers, codes = _mixed(rows, n_numbers, n_codes, 8, seed)
    typed = pd.DataFrame(numbers.round(4)).add_prefix("number ")
    return typed.join("kind " + pd.DataFrame(codes).add_prefix("category ").astype(str))


def _encoding(rows: int, seed: int) -> Field:
    typed = _frame(rows, 14, 6, seed)
    text, expected = typed.astype(str), gpuclust.TableEncoder().fit_transform(typed)

    def check(matrix: np.ndarray) -> Verdict:
        return Verdict(int(np.sum(matrix != expected)))

    return {OURS: Contestant(partial(gpuclust.TableEncoder().fit_transform, text), check)}


def _typed_encoding(method: str, rows: int, seed: int) -> Field:
    """The peer is told which columns are numbers. The scaled numbers are compared."""
    table = _frame(rows, 9, 4, seed)
    theirs = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), table.columns[:9]),
        (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), table.columns[9:]),
    )
    ours, theirs = (getattr(model.fit(table), method) for model in (gpuclust.TableEncoder(), theirs))
    return agreeing(lambda: ours(table)[:50, :9], "scikit-learn", lambda: theirs(table)[:50, :9], 1e-9)


def _profile(rows: int, seed: int) -> Field:
    """The peer makes only the table. The means are compared."""
    table, labels = _frame(rows, 9, 4, seed), np.arange(rows) % 8

    def by_hand() -> pd.DataFrame:
        for grouped in (table.groupby(np.zeros(rows)), table.groupby(labels)):
            for name in table.columns[9:]:
                grouped[name].value_counts(normalize=True)
            numbers = grouped[table.columns[:9]].agg(["mean", "median", "std"])
        return numbers.T.xs("mean", level=1)

    return agreeing(
        lambda: gpuclust.profile(table, labels).table.xs("mean", level=1).iloc[:, :8], "pandas", by_hand, 1e-9
    )


def _gower(rows: int, seed: int) -> Field:
    table = _frame(rows, 9, 4, seed)
    ours = partial(gpuclust.gower_distances, table, device="cpu")
    if package := installed("gower"):
        cells, is_category = table.to_numpy(object), np.arange(13) >= 9
        return agreeing(
            lambda: ours()[:9],
            "gower",
            lambda: package.gower_matrix(cells, cat_features=is_category)[:9],
            1e-5,
        )
    return {OURS: Contestant(ours, lambda matrix: Verdict(int(np.any(matrix != matrix.T))))}


def _prototypes_predict(rows: int, seed: int) -> Field:
    numbers, codes = _mixed(rows, 9, 4, 5, seed)
    models = {name: entry.call() for name, entry in _prototypes(min(rows, 500), 9, 4, 5, seed).items()}
    X = np.hstack([numbers, codes])

    def entry(name: str, model: Any) -> Contestant:
        prototypes = model.cluster_centers_ if name == OURS else model.cluster_centroids_
        call = partial(model.predict, X, **({} if name == OURS else {"categorical": list(range(9, 13))}))
        return Contestant(call, partial(_check_prototypes, numbers, codes, prototypes))

    return {name: entry(name, model) for name, model in models.items()}


_WITH_PEERS = [
    ("TableEncoder.fit_transform", partial(_typed_encoding, "fit_transform"), (200, 20_000, 400_000)),
    ("TableEncoder.transform", partial(_typed_encoding, "transform"), (200, 400_000)),
    ("profile", _profile, (200, 20_000, 400_000)),
    ("gower_distances", _gower, (100, 1_000)),
    ("KPrototypes.predict", _prototypes_predict, (100, 20_000)),
]
