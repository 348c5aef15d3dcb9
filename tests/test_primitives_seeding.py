"""Contracts of greedy k-means++ and of coverage by a growing set of centres."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.algorithms.weights import Weights
from tests.kmeans_cases import REALS, STRAINS, mixture, strained, weights_with_zeros
from tests.oracles import as_rows, reference_distances, tree_sum

ALMOST_ONE = np.nextafter(1.0, 0.0)


def brute_draws(masses, uniforms):
    levels = [np.append(masses, np.zeros((1 << (len(masses) - 1).bit_length()) - len(masses)))]
    while len(levels[-1]) > 1:
        levels.append(levels[-1][::2] + levels[-1][1::2])
    rows = []
    for uniform in uniforms:
        node, target = 0, uniform * levels[-1][0]
        for level in levels[-2::-1]:
            left, right = level[2 * node : 2 * node + 2]
            node, target = (
                (2 * node, target) if target <= left or right == 0 else (2 * node + 1, target - left)
            )
        rows.append(node)
    return rows


def brute_seeds(X, weights, first, uniforms):
    weights = np.ones(len(X)) if weights is None else weights
    seeds, nearest = [first], reference_distances(X, X[[first]])[:, 0]
    for draws in uniforms:
        candidates = brute_draws(weights * nearest, draws)
        trials = np.minimum(reference_distances(X, X[candidates]).T, nearest)
        best = np.argmin([tree_sum(weights * trial) for trial in trials])
        seeds.append(candidates[best])
        nearest = trials[best]
    return seeds


def assert_seeds(backend, X, n_steps, n_candidates, weights=None):
    rng, rows = np.random.default_rng(n_steps), as_rows(backend, X)
    first, uniforms = int(rng.integers(len(X))), rng.random((n_steps, n_candidates))
    scaled = Weights.of(rows, weights)
    seeding = backend.seeding(rows, scaled.values, first, uniforms)
    for step in range(n_steps):
        seeding.add_best_candidate(step)
    assert seeding.seeds().dtype == np.int64
    assert_array_equal(seeding.seeds(), brute_seeds(X, scaled.host, first, uniforms))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [1, 3, 8, 9, 16, 17, 50, 1000])
def test_seeds_at_any_width(backend, dtype, width):
    assert_seeds(backend, mixture(70, width, 5)[0].astype(dtype), 5, 3)


@pytest.mark.parametrize("n", [1, 2, 31, 32, 33, 257, 1024, 1025, 33_000])
def test_seeds_for_any_number_of_rows(backend, n):
    assert_seeds(backend, mixture(n, 2, 5)[0].astype(np.float32), 2, 2)


@pytest.mark.parametrize("n_candidates", [1, 7, 8, 9, 17, 70])
def test_seeds_for_any_number_of_candidates(backend, n_candidates):
    assert_seeds(backend, mixture(150, 10, 5)[0], 4, n_candidates)


def test_seeding_with_no_steps(backend):
    rows = as_rows(backend, mixture(10, 2, 2)[0])
    assert_array_equal(backend.seeding(rows, None, 7, np.empty((0, 3))).seeds(), [7])


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("strain", STRAINS)
def test_seeds_on_hard_tables(backend, dtype, strain):
    assert_seeds(backend, strained(strain, 100, 10, 5, dtype)[0], 8, 4)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [3, 20])
def test_weighted_seeds(backend, dtype, width):
    assert_seeds(backend, mixture(300, width, 5)[0].astype(dtype), 5, 9, weights_with_zeros(300))


def test_seeds_among_rows_that_tie_to_float32_precision(backend):
    """All corners of a simplex are equally far apart, so noise in the tenth digit picks each winner."""
    X = np.eye(40) + 1e-10 * np.random.default_rng(0).normal(size=(40, 40))
    assert_seeds(backend, X, 12, 6)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    ("n", "width"), [(1, 2), (1100, 3), pytest.param(150, 12, marks=pytest.mark.sanitize)]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_coverage_follows_brute_force(backend, dtype, n, width, weighted):
    X, C = mixture(n, width, 12)
    X, C[9] = X.astype(dtype), C[2]
    rows = as_rows(backend, X)
    weights = Weights.of(rows, weights_with_zeros(n) if weighted else None)
    coverage = backend.coverage(rows, weights.values)
    uniforms = np.append(np.random.default_rng(0).random(20), [0, ALMOST_ONE])
    for start, stop in ((0, 1), (1, 8), (8, 12)):
        total, distances = coverage.add(C[start:stop]), reference_distances(X, C[:stop])
        masses = distances.min(axis=1) * (weights.host if weighted else 1)
        assert total == tree_sum(masses)
        assert_array_equal(backend.download(coverage.owners), distances.argmin(axis=1))
        assert_array_equal(coverage.draw(uniforms), brute_draws(masses, uniforms))


def test_draws_on_the_boundaries_between_rows(backend):
    X = np.zeros((2000, 1))
    X[[40, 41, 1023, 1500]] = 1
    coverage = backend.coverage(as_rows(backend, X), None)
    assert coverage.add(np.zeros((1, 1))) == 4
    uniforms = np.array([0.25, np.nextafter(0.25, 1), 0.5, 0.75, np.nextafter(0.75, 1), ALMOST_ONE])
    assert_array_equal(coverage.draw(uniforms), [40, 41, 41, 1023, 1500, 1500])
    assert coverage.add(np.ones((1, 1))) == 0
    assert_array_equal(coverage.draw(uniforms), np.zeros(6))
