"""The races on tables of numbers and categories."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import gpuclust
from bench import checks
from bench.race import OURS, Contestant, Race, Verdict, installed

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


def _mixed(rows: int, n_numbers: int, n_codes: int, k: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping groups, in each of which half of a column's cells hold the group's own category."""
    rng = np.random.default_rng(seed)
    group = np.arange(rows) % k
    numbers = rng.normal(size=(k, n_numbers))[group] + rng.normal(size=(rows, n_numbers))
    usual, any_other = rng.integers(6, size=(k, n_codes))[group], rng.integers(6, size=(rows, n_codes))
    return numbers, np.where(rng.random((rows, n_codes)) < 0.5, usual, any_other)


def _prototypes(rows: int, n_numbers: int, n_codes: int, k: int, seed: int) -> dict[str, Contestant]:
    numbers, codes = _mixed(rows, n_numbers, n_codes, k, seed)
    X, positions = np.hstack([numbers, codes]), list(range(n_numbers, n_numbers + n_codes))

    def check(centers: str, model: Any) -> Verdict:
        sample, prototypes = checks.sample_of(rows), getattr(model, centers).astype(float)
        costs = checks.distances(numbers[sample], prototypes[:, :n_numbers], "sqeuclidean")
        costs += _GAMMA * (codes[sample, None] != prototypes[:, n_numbers:]).sum(axis=2)
        own, least = costs[np.arange(len(sample)), model.labels_[sample]], costs.min(axis=1)
        return Verdict(
            int(np.sum(~(own <= least * (1 + 1e-13)))), f"({model.n_iter_} it, cost {least.mean():.4g})"
        )

    ours = gpuclust.KPrototypes(k, categorical_features=positions, gamma=_GAMMA, init=X[:k], device="cpu")
    found = {OURS: Contestant(partial(ours.fit, X), partial(check, "cluster_centers_"))}
    if kmodes := installed("kmodes.kprototypes"):

        def fit_kmodes() -> Any:
            model = kmodes.KPrototypes(k, gamma=_GAMMA, init=[numbers[:k].copy(), codes[:k].copy()], n_init=1)
            return model.fit(X, categorical=positions)

        found["kmodes"] = Contestant(fit_kmodes, partial(check, "cluster_centroids_"), needs_warm_up=False)
    return found


def _encoding(rows: int, seed: int) -> dict[str, Contestant]:
    import pandas as pd

    numbers, codes = _mixed(rows, 14, 6, 8, seed)
    typed = pd.DataFrame(numbers.round(4)).add_prefix("number ")
    typed = typed.join("kind " + pd.DataFrame(codes).add_prefix("category ").astype(str))
    text, expected = typed.astype(str), gpuclust.TableEncoder().fit_transform(typed)

    def check(matrix: np.ndarray) -> Verdict:
        return Verdict(int(np.sum(matrix != expected)))

    return {OURS: Contestant(partial(gpuclust.TableEncoder().fit_transform, text), check)}
