"""`nearest_neighbors` against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist

from gpuclust import nearest_neighbors
from tests.density_cases import every_metric, uneven
from tests.oracles import brute_distances
from tests.search_oracles import brute_nearest


def assert_nearest(found, D, k, dtype=np.float64):
    distances, rows = found
    assert_array_equal(rows, brute_nearest(D, k), strict=True)
    assert distances.dtype == dtype
    tolerance = 1e-5 if dtype == np.float32 else 1e-10
    assert_allclose(
        distances, np.take_along_axis(D, rows, 1), rtol=tolerance, atol=1e-14 * np.median(D[np.inf > D])
    )


@every_metric
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_metric(device, metric, options, dtype):
    X, Q = np.split(uneven(160).astype(dtype), [130])
    found = nearest_neighbors(X, 4, Q, metric=metric, device=device, **options)
    assert_nearest(found, brute_distances(Q, X, metric, **options), 4, dtype)


def test_a_row_finds_itself_after_equal_rows_that_precede_it(device):
    distances, rows = nearest_neighbors([[1, 1], [5, 1], [1, 1]], np.int8(3), device=device)
    assert rows.tolist() == [[0, 2, 1], [1, 0, 2], [0, 2, 1]]
    assert distances.tolist() == [[0, 0, 4], [0, 4, 4], [0, 0, 4]]


def test_float64_queries_are_not_rounded_to_the_rows_dtype(device):
    X = np.array([[0, 0], [1, 0]], np.float32)
    Q = np.array([[0.5 + 1e-12, 0]])
    assert_nearest(nearest_neighbors(X, 2, Q, device=device), brute_distances(Q, X), 2)


@pytest.mark.parametrize(
    ("dtype", "unit", "metric", "options"),
    [
        (np.float64, 1e-290, "euclidean", {}),
        (np.float64, 1e290, "manhattan", {}),
        (np.float64, 1e140, "sqeuclidean", {}),
        (np.float64, 1e100, "minkowski", {"p": 5}),
        (np.float32, 1e-25, "minkowski", {"p": 16}),
    ],
)
def test_any_unit(device, dtype, unit, metric, options):
    X = (uneven(70) * unit).astype(dtype)
    found = nearest_neighbors(X, 3, metric=metric, device=device, **options)
    assert_nearest(found, brute_distances(X, None, metric, **options), 3, dtype)


def test_precomputed(device):
    X, Q = np.split(uneven(90).round(1), [70])
    D, to_queries = brute_distances(X), brute_distances(Q, X)
    assert_nearest(nearest_neighbors(D, 5, metric="precomputed", device=device), D, 5)
    assert_nearest(nearest_neighbors(D, 5, to_queries, metric="precomputed", device=device), to_queries, 5)
    D[D > 0.2] = np.inf
    assert_nearest(nearest_neighbors(D, 20, metric="precomputed", device=device), D, 20)


def test_rare_options_go_to_scikit_learn():
    X, Q = np.split(np.random.default_rng(0).integers(0, 3, (80, 6)).astype(float), [60])
    assert_nearest(nearest_neighbors(X, 7, Q, metric="hamming"), cdist(Q, X, "hamming"), 7)
    assert_nearest(nearest_neighbors(csr_matrix(X), 7, metric="l1"), cdist(X, X, "cityblock"), 7)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.eye(3), 0), {}, "'k' parameter"),
        ((np.eye(3), 4), {}, "at most the number of rows"),
        ((np.eye(3), 1, np.eye(2)), {}, "queries has 2 columns"),
        ((np.eye(2), 1, [[0, np.nan]]), {}, "queries contains NaN"),
        ((np.eye(3), 1), {"metric": "haversine"}, "2 dimensions"),
        ((np.ones((2, 3)), 1), {"metric": "precomputed"}, "must be square"),
        ((np.full((2, 2), np.nan), 1), {"metric": "precomputed"}, "NaN"),
        ((-np.eye(2), 1), {"metric": "precomputed"}, "Negative values"),
        ((np.eye(3), 1), {"metric": "minkowski", "p": 1e-4}, "overflow"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbors(*arguments, **options)


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="block of queries"):
        nearest_neighbors(np.zeros((10**6, 1)), 10**6)
