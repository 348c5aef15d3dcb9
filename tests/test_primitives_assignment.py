"""Contracts of nearest centres, distances to centres, and totals."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.kmeans_cases import REALS, STRAINS, brute_labels, mixture, near_ties, strained, weights_with_zeros
from tests.oracles import as_rows, reference_distances, tree_sum


def assert_nearest(backend, X, C):
    labels = backend.download(backend.nearest_center(as_rows(backend, X), C))
    assert labels.dtype == np.int32
    assert_array_equal(labels, brute_labels(X, C))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 32, 33, 64, 65, 127, 128, 129, 260, 1000])
def test_nearest_center_at_any_width(backend, dtype, width):
    X, C = mixture(70, width, 11)
    assert_nearest(backend, X.astype(dtype), C)


@pytest.mark.parametrize("width", [3, 12])
def test_nearest_center_for_any_number_of_rows(backend, width):
    for n in (1, 2, 31, 33, 63, 64, 65, 127, 128, 129, 511, 513, 3100):
        X, C = mixture(n, width, 5)
        assert_nearest(backend, X.astype(np.float32), C)


@pytest.mark.parametrize("width", [2, 10, 136])
def test_nearest_center_for_any_number_of_centers(backend, width):
    for k in (1, 2, 7, 8, 9, 63, 64, 65, 129, 257):
        X, C = mixture(40, width, k)
        X[:20] = C[-1 - np.arange(20) % k]
        assert_nearest(backend, X, C)


@pytest.mark.parametrize("width", [2, 9])
def test_nearest_center_reaches_labels_beyond_16_bit_integers(backend, width):
    C = np.random.default_rng(0).normal(size=(33_000, width))
    C[32_990] = C[32_800]
    assert_nearest(backend, C[[0, 32_767, 32_768, 32_990, 32_999]], C)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize("strain", STRAINS)
def test_nearest_center_on_hard_tables(backend, dtype, width, strain):
    assert_nearest(backend, *strained(strain, 150, width, 13, dtype))


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [2, 4, 7, 9, 48, 150])
def test_near_ties_at_every_precision(backend, dtype, width):
    assert_nearest(backend, *near_ties(400, width, 70, dtype))


@pytest.mark.parametrize("width", [6, 70])
@pytest.mark.parametrize("spread", [1e-2, 1e-4, 1e-7, 1e-10, 1e-15])
def test_many_centers_that_nearly_coincide(backend, width, spread):
    rng = np.random.default_rng(width)
    C = rng.normal(size=width) + spread * rng.normal(size=(300, width))
    assert_nearest(backend, rng.normal(size=(30, width)), C)


@pytest.mark.parametrize("width", [16, 200])
def test_rounding_that_errs_one_way_in_every_column(backend, width):
    """Values about half-way between fp16 neighbours, so that rounding errors add up and never cancel."""
    rng = np.random.default_rng(width)
    step = 2.0**-10
    X = np.zeros((400, width))  # the many zero rows keep any origin at zero
    X[1::4] = 1 + step * (rng.integers(4, size=(100, 1)) + rng.uniform(0.4, 0.6, (100, 1)))
    C = np.ones((2, width)) + step * np.array([[-40.49], [44.49]])
    assert_nearest(backend, X, C)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [2, 12])
@pytest.mark.parametrize("factor", [1e4, 1e12, 1e100])
def test_centers_far_beyond_the_rows(backend, dtype, width, factor):
    X, C = mixture(50, width, 6)
    assert_nearest(backend, X.astype(dtype), C * factor)
    assert_nearest(backend, X.astype(dtype), np.vstack([C * factor, C]))


@pytest.mark.parametrize("width", [2, 12])
def test_differences_whose_squares_underflow_are_ties(backend, width):
    X, C = mixture(50, width, 6)
    assert_nearest(backend, X * 1e-170, np.vstack([C * 1e-170, np.ones(width)]))


@pytest.mark.parametrize("width", [4, 16])
def test_rows_that_start_off_a_16_byte_boundary(backend, width):
    X, C = mixture(100, width, 9)
    X = X.astype(np.float32)
    values = backend.upload(np.append(np.float32(0), X))[1:].reshape(X.shape)
    rows = type(as_rows(backend, X))(backend, values, backend.extent(values))
    labels = backend.nearest_center(rows, C)
    assert_array_equal(backend.download(labels), brute_labels(X, C))
    distances = backend.center_distances(rows, C, labels)
    assert_array_equal(backend.download(distances), reference_distances(X, C).min(axis=1))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [1, 3, 4, 5, 8, 9, 16, 18, 33, 1000])
def test_center_distances_are_the_reference(backend, dtype, width):
    X, C = mixture(67, width, 4)
    X, labels = X.astype(dtype), (np.arange(67) % 4).astype(np.int32)
    rows, everything = as_rows(backend, X), reference_distances(X, C)
    own = everything[np.arange(67), labels]
    assert_array_equal(backend.download(backend.center_distances(rows, C, None)), everything[:, 0])
    assert_array_equal(backend.download(backend.center_distances(rows, C, backend.upload(labels))), own)
    roots = backend.center_distances(rows, C, backend.upload(labels), root=True)
    assert_array_equal(backend.download(roots), np.sqrt(own))


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [5, 21])
@pytest.mark.parametrize("strain", ["offset", "denormal"])
def test_center_distances_take_off_residuals(backend, dtype, width, strain):
    X, C = strained(strain, 40, width, 3, dtype)
    labels, residuals = (np.arange(40) % 3).astype(np.int32), np.spacing(C) / 3
    got = backend.center_distances(as_rows(backend, X), C, backend.upload(labels), residuals)
    want = reference_distances((X - C[labels]) - residuals[labels], np.zeros((1, width)))[:, 0]
    assert_array_equal(backend.download(got), want)


@pytest.mark.parametrize(
    "n", [1, 2, 3, 31, 32, 33, 1023, 1024, 1025, 32_768, pytest.param(70_001, marks=pytest.mark.sanitize)]
)
def test_total_is_the_tree_sum(backend, n):
    values, weights = np.random.default_rng(n).lognormal(sigma=3, size=n), weights_with_zeros(n) % 2
    assert backend.total(backend.upload(values), None) == tree_sum(values)
    assert backend.total(backend.upload(values), backend.upload(weights)) == tree_sum(weights * values)
