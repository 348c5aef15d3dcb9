"""How often `choose_k` finds the true k, on generated tables: `python -m bench.choose_k_hits`.

Each table's size, width and layout are drawn from its seed. The rule was tuned on seeds below 100.
"""

import argparse
from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

import gpuclust

Case = tuple[np.ndarray, int]  # a table and its true k
Random = np.random.Generator


def _size(random: Random, widest: int = 40) -> tuple[int, int]:
    rows, columns = np.exp(random.uniform(np.log([150, 2]), np.log([4000, widest + 1])))
    return int(rows), int(columns)


def _standardised(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)


def _memberships(random: Random, n_rows: int, imbalance: float) -> tuple[np.ndarray, int]:
    k = int(random.integers(2, min(8, n_rows // 50) + 1))
    shares = imbalance ** random.random(k)
    return random.choice(k, n_rows, p=shares / shares.sum()), k


def gaussian(random: Random) -> Case:
    return random.standard_normal(_size(random)), 1


def correlated_gaussian(random: Random) -> Case:
    X, _ = gaussian(random)
    return X @ random.standard_normal((X.shape[1],) * 2), 1


def uniform_box(random: Random) -> Case:
    size = _size(random)
    return random.random(size) * 5 ** random.random(size[1]), 1


def skewed_columns(random: Random) -> Case:
    n_rows, width = _size(random)
    laws = [
        lambda: random.lognormal(0, random.uniform(0.5, 1.5), n_rows),
        lambda: random.exponential(1, n_rows),
        lambda: random.gamma(random.uniform(0.5, 3), 1, n_rows),
        lambda: random.pareto(3, n_rows),
    ]
    return _standardised(np.column_stack([laws[law]() for law in random.integers(4, size=width)])), 1


def counts_and_ratings(random: Random) -> Case:
    n_rows, width = _size(random, 12)
    counts = random.poisson(random.uniform(0.3, 4, width), (n_rows, width))
    return _standardised(np.where(random.random(width) < 0.5, counts, random.integers(1, 6, counts.shape))), 1


def independent_categories(random: Random) -> Case:
    """One-hot columns, one yes/no fact repeated up to seven times, and up to three of numbers."""
    n_rows, width = _size(random, 12)
    parts = [np.tile(random.random((n_rows, 1)) < 0.3, random.integers(1, 8))]
    for levels in random.integers(2, 6, width):
        parts.append(np.eye(levels)[random.choice(levels, n_rows, p=random.dirichlet([3] * levels))])
    return np.hstack([*parts, random.standard_normal((n_rows, random.integers(4)))]), 1


def _groups(random: Random, apart: tuple[float, float], imbalance: float = 2, stretch: float = 1) -> Case:
    """Gaussian groups whose nearest two centres are so many of the largest deviations `apart`."""
    n_rows, width = _size(random)
    labels, k = _memberships(random, n_rows, imbalance)
    centres = max((random.standard_normal((k, width)) for _ in range(10)), key=lambda c: pdist(c).min())
    X = random.standard_normal((n_rows, width))
    for group in range(k):
        shape = stretch ** -random.random((width, 1)) * ortho_group.rvs(width, random_state=random)
        X[labels == group] = X[labels == group] @ shape
    return X + centres[labels] * random.uniform(*apart) / pdist(centres).min(), k


def separated_groups(random: Random) -> Case:
    return _groups(random, (6, 12))


def uneven_stretched_groups(random: Random) -> Case:
    return _groups(random, (6, 12), imbalance=8, stretch=4)


def groups_along_one_column(random: Random) -> Case:
    X, _ = gaussian(random)
    labels, k = _memberships(random, len(X), 2)
    X[:, 0] += labels * random.uniform(6, 12)
    return X, k


def groups_along_one_scaled_column(random: Random) -> Case:
    X, k = groups_along_one_column(random)
    return _standardised(X), k


def groups_beside_categories(random: Random) -> Case:
    X, k = separated_groups(random)
    return np.hstack([X, *(np.eye(3)[random.integers(3, size=len(X))] for _ in range(3))]), k


def touching_groups(random: Random) -> Case:
    return _groups(random, (4, 5))


def overlapping_groups(random: Random) -> Case:
    return _groups(random, (2.5, 3.5))


FAMILIES: list[Callable[[Random], Case]] = [
    *(gaussian, correlated_gaussian, uniform_box, skewed_columns, counts_and_ratings, independent_categories),
    *(separated_groups, uneven_stretched_groups, groups_along_one_column, groups_beside_categories),
    *(groups_along_one_scaled_column, touching_groups, overlapping_groups),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--tables", type=int, default=30, help="of each family")
    arguments = parser.parse_args()
    print("| tables | right | too few | too many | silhouette right |\n|---|---|---|---|---|")
    for number, family in enumerate(FAMILIES):
        tally: Counter[str] = Counter()
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.tables):
            X, k = family(np.random.default_rng([seed, number]))
            # `best_k` does not depend on the references, which would take most of the time.
            choice = gpuclust.choose_k(X, n_refs=1, random_state=seed)
            tally["right" if choice.best_k == k else "few" if choice.best_k < k else "many"] += 1
            tally["silhouette"] += choice.picks["silhouette"] == k
        counts = " | ".join(str(tally[column]) for column in ("right", "few", "many", "silhouette"))
        print(f"| {family.__name__.replace('_', ' ')} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
