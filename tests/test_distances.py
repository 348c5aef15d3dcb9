"""`pairwise_distances` against scikit-learn and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from gpuclust import pairwise_distances
from tests.kmeans_cases import REALS, mixture
from tests.oracles import brute_distances

X, Y = mixture(70, 6, 9)
TOLERANCES = {np.float32: 1e-5, np.float64: 1e-10}


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        *((name, {}) for name in ("euclidean", "l2", "sqeuclidean", "cosine", "haversine", "minkowski")),
        *((name, {}) for name in ("manhattan", "cityblock", "l1", "chebyshev")),
        *(("minkowski", {"p": p}) for p in (1, 2.5, np.inf)),
        ("euclidean", {"squared": True}),
    ],
)
def test_every_spelling_of_a_metric_is_scikit_learns(device, metric, options):
    x, y = (X[:, :2] / 5, Y[:, :2] / 5) if metric == "haversine" else (X, Y)
    for other in (y, None):
        got = pairwise_distances(x, other, metric, device=device, **options)
        want = metrics.pairwise_distances(x, other, metric, **options)
        assert_allclose(got, want, rtol=1e-9, atol=1e-14, strict=True)
    assert_array_equal(got, got.T)
    assert not got.diagonal().any()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
@pytest.mark.parametrize(
    "dtypes", [(np.float32, np.float32), (np.float32, np.float64), (np.int8, np.float32)]
)
def test_the_result_is_float32_only_if_both_tables_are(device, metric, dtypes):
    x, y = X.astype(dtypes[0]), Y.astype(dtypes[1])
    dtype = np.float32 if set(dtypes) == {np.float32} else np.float64
    got = pairwise_distances(x, y, metric, device=device)
    assert got.dtype == dtype
    assert_allclose(got, brute_distances(x, y, metric), rtol=TOLERANCES[dtype], atol=1e-14)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("seed", range(5))
def test_random_shapes_offsets_and_units(device, dtype, seed):
    rng = np.random.default_rng(seed)
    x, y = mixture(rng.choice([1, 63, 129]), (1, 3, 24, 65, 1000)[seed], rng.choice([1, 17, 33]))
    offset, unit = 4000 if dtype == np.float32 else 1e12, 10.0 ** rng.integers(-20, 20)
    x, y = (((table + offset) * unit).astype(dtype) for table in (x, y))
    y[0] = x[-1]
    assert_allclose(pairwise_distances(x, y, device=device), brute_distances(x, y), rtol=TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("metric", "exponent", "power"),
    [
        ("euclidean", -1000, 1),
        ("manhattan", 1000, 1),
        ("sqeuclidean", -450, 2),
        ("sqeuclidean", 450, 2),
        ("sqeuclidean", -900, 2),
        ("cosine", 1000, 0),
    ],
)
def test_units_whose_squares_leave_float64(device, metric, exponent, power):
    got = pairwise_distances(np.ldexp(X, exponent), np.ldexp(Y, exponent), metric, device=device)
    assert_allclose(got, np.ldexp(brute_distances(X, Y, metric), power * exponent), rtol=1e-10)


@pytest.mark.parametrize(("gap", "largest"), [(1e-270, 1.0), (1.0, 1e250)])
def test_small_gaps_beside_large_values(device, gap, largest):
    assert_allclose(pairwise_distances([[0], [gap], [largest]], device=device)[0], [0, gap, largest], 1e-10)


def test_a_zero_row_is_at_cosine_one_from_all_but_its_like(device):
    got = pairwise_distances([[0, 0], [0, 0], [2, 0]], metric="cosine", device=device)
    assert_allclose(got, [[0, 0, 1], [0, 0, 1], [1, 1, 0]], rtol=1e-10)


def test_n_jobs_changes_no_bit():
    table = mixture(700, 30, 3)[0]
    results = {pairwise_distances(table, n_jobs=n, device="cpu").tobytes() for n in (None, 1, 2, -1, -9)}
    assert len(results) == 1
