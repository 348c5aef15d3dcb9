"""What only the CPU's k-means has: the 16-bit filter, and passes chained within one call."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from gpuclust.backends.cpu import coarse
from gpuclust.backends.cpu.backend import CpuBackend
from gpuclust.backends.protocol import Outcome
from tests.kmeans_cases import REALS, STRAINS, brute_labels, mixture, near_ties, strained, weights_with_zeros
from tests.test_primitives_lloyd import assert_follows_brute_force, start_lloyd
from tests.test_primitives_seeding import assert_seeds

pytestmark = pytest.mark.cpu
CPU = CpuBackend()


@pytest.fixture
def copies(monkeypatch):
    """The coarse copies made, also on a processor that would not gain by them."""
    made, make = [], coarse._make_copy
    monkeypatch.setattr(coarse, "HAS_FAST_PAIRS", True)
    monkeypatch.setattr(coarse, "_make_copy", lambda *given: made.append(make(*given)) or made[-1])
    return made


def first_labels(X, C):
    lloyd, _ = start_lloyd(CPU, X, C)
    lloyd.assign()
    return lloyd.labels


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("strain", STRAINS)
def test_the_coarse_filter_on_hard_tables(copies, strain, dtype):
    X, C = strained(strain, 150, 49, 70, dtype)
    assert_follows_brute_force(CPU, X, C, n_iterations=2)
    assert_seeds(CPU, X, 12, 4, weights_with_zeros(len(X)))
    assert len(copies) == 2


@pytest.mark.parametrize(("width", "k"), [(48, 2), (65, 9), (129, 130), (1000, 40)])
def test_the_coarse_filter_near_ties(copies, width, k):
    X, C = near_ties(700, width, k, np.float64)
    assert_array_equal(first_labels(X, C), brute_labels(X, C))
    assert copies


def test_the_coarse_filter_needs_its_bound(copies, monkeypatch):
    make = coarse._make_copy
    monkeypatch.setattr(coarse, "_make_copy", lambda *given: make(*given)._replace(error=np.float32(0)))
    # Where all columns are alike, their rounding errors add up instead of cancelling.
    X, C = np.linspace(-3, 3, 40_001)[:, None] * np.ones(50), np.array([[0.9], [1.3], [-2]]) * np.ones(50)
    X[:, 0], C[:, 0] = 2, [5, -3, 0]
    assert (first_labels(X, C) != brute_labels(X, C)).any()
    monkeypatch.setattr(coarse, "_make_copy", make)
    assert_array_equal(first_labels(X, C), brute_labels(X, C))


def test_seeding_and_restarts_share_one_copy(copies):
    gpuclust.KMeans(10, n_init=3, random_state=0, device="cpu").fit(mixture(500, 60, 10)[0])
    assert len(copies) == 1


@pytest.mark.parametrize(("n", "width", "k"), [(300, 3, 5), (9000, 20, 150), (3000, 70, 60)])
def test_chained_passes_equal_single_ones(n, width, k):
    X, C = mixture(n, width, k)
    (chained, _), (single, _) = start_lloyd(CPU, X, C), start_lloyd(CPU, X, C)
    chained.iterate(12)
    for _ in range(12):
        single.update(single.assign())
    assert chained.status() == single.status()
    assert chained.status().n_updates > 2 or chained.status().outcome == Outcome.EMPTY_CLUSTER
    assert_array_equal(chained.centers(), single.centers())
    assert_array_equal(chained.labels, single.labels)
