"""Where k-means starts."""

import math
from collections.abc import Callable

import numpy as np

from gpuclust.algorithms.draws import RowSampler
from gpuclust.algorithms.lloyd import lloyd
from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.weights import Weights
from gpuclust.backends.protocol import Rows

Seeder = Callable[[Rows, Weights, int, np.random.RandomState, Progress], np.ndarray]

_PARALLEL_ROUNDS = 5
_PARALLEL_POLISHING = 10


def plusplus_rows(
    x: Rows,
    weights: Weights,
    n_clusters: int,
    random_state: np.random.RandomState,
    progress: Progress,
    n_trials: int | None = None,
) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007), with scikit-learn's draws."""
    first = int(RowSampler(x.count, weights.host).draw(random_state, 1)[0])
    uniforms = random_state.random_sample((n_clusters - 1, n_trials or 2 + int(math.log(n_clusters))))
    seeding = x.backend.seeding(x, weights.values, first, uniforms)
    progress.begin("seeding", n_clusters - 1)
    for step in range(n_clusters - 1):
        seeding.add_best_candidate(step)
        progress.reach(step + 1)
    return seeding.seeds()


def plusplus_centers(
    x: Rows, weights: Weights, n_clusters: int, random_state: np.random.RandomState, progress: Progress
) -> np.ndarray:
    return x.to_host(plusplus_rows(x, weights, n_clusters, random_state, progress))


def random_rows(
    x: Rows, weights: Weights, n_clusters: int, random_state: np.random.RandomState
) -> np.ndarray:
    if weights.host is not None and (n_usable := np.count_nonzero(weights.host)) < n_clusters:
        raise ValueError(
            f"init='random' needs n_clusters={n_clusters} rows with weight, but only {n_usable} have any."
        )
    return RowSampler(x.count, weights.host).draw_distinct(random_state, n_clusters)


def random_centers(
    x: Rows, weights: Weights, n_clusters: int, random_state: np.random.RandomState, _: Progress
) -> np.ndarray:
    return x.to_host(random_rows(x, weights, n_clusters, random_state))


def parallel_centers(
    x: Rows, weights: Weights, n_clusters: int, random_state: np.random.RandomState, progress: Progress
) -> np.ndarray:
    """k-means|| (Bahmani et al. 2012): oversample in a few passes, then cluster the weighted sample."""
    coverage = x.backend.coverage(x, weights.values)
    rounds = [RowSampler(x.count, weights.host).draw(random_state, 1)]
    progress.begin("sampling", _PARALLEL_ROUNDS)
    # Outliers can take all of a round's draws, so go on until there are enough rows to choose from.
    while coverage.add(x.to_host(rounds[-1])) > 0 and (
        len(rounds) <= _PARALLEL_ROUNDS or sum(map(len, rounds)) < 2 * n_clusters
    ):
        progress.reach(min(len(rounds), _PARALLEL_ROUNDS))
        rounds.append(np.unique(coverage.draw(random_state.random_sample(n_clusters))))
    sample = x.take(np.concatenate(rounds))
    if sample.count <= n_clusters:  # these are all the distinct rows
        return sample.to_host(np.arange(n_clusters) % sample.count)
    shares = x.backend.cluster_means(
        x, weights.values, coverage.owners, sample.count, weights.grids(x)
    ).weights
    sample_weights = Weights.of(sample, shares)
    centers = plusplus_centers(sample, sample_weights, n_clusters, random_state, progress)
    return lloyd(sample, sample_weights, centers, _PARALLEL_POLISHING, 0.0, progress).centers()


SEEDERS: dict[str, Seeder] = {
    "k-means++": plusplus_centers,
    "k-means||": parallel_centers,
    "random": random_centers,
}
