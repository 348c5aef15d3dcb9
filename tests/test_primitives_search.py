"""Contracts of `Backend.search`, bit for bit against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.backends.protocol import Metric
from tests import search_oracles as oracles
from tests.oracles import brute_distances
from tests.test_primitives_distances import (
    CHEBYSHEV,
    COSINE,
    CUBIC,
    EUCLIDEAN,
    HAVERSINE,
    MANHATTAN,
    SQEUCLIDEAN,
    TOLERANCE,
    both_dtypes,
    cloud,
    for_metrics,
    rows_for,
)

FRACTIONAL = Metric("minkowski", 1.5)
narrow_and_wide = pytest.mark.parametrize("width", [2, 40])


class Case:
    """One search beside its whole matrix of keys."""

    def __init__(self, backend, X, metric=EUCLIDEAN):
        self.backend, self.X, self.metric = backend, X, metric
        self.rows = rows_for(backend, X, metric)
        self.search = backend.search(self.rows, metric)
        self.keys = self.keys_from(self.rows)
        self.slack = 0 if oracles.has_exact_keys(metric) else 2e-13

    def keys_from(self, queries):
        on_host = (self.backend.download(x.values) for x in (queries, self.rows))
        return oracles.brute_keys(*on_host, self.metric)

    def radius_for(self, k):
        """Exactly some pair's key, where keys are exact, with about k rows near each."""
        kth = np.sort(oracles.brute_kth_keys(self.keys, min(k, len(self.X))))
        return float(kth[len(kth) // 2]) * (1 + 10 * self.slack)

    def check_nearest(self, k, Q=None, dtype=None):
        dtype = dtype or self.X.dtype.type
        queries = None if Q is None else rows_for(self.backend, Q, self.metric)
        distances, rows = map(self.backend.download, self.search.k_nearest(queries, k, np.dtype(dtype)))
        want = oracles.brute_nearest(self.keys if Q is None else self.keys_from(queries), k)
        assert_array_equal(rows, want, strict=True)
        Q, sample = self.X if Q is None else Q, slice(None, None, 1 + len(rows) // 100)
        true = Q[sample] if self.metric is None else brute_distances(Q[sample], self.X, *self.metric)
        true = np.take_along_axis(true, want[sample], axis=1)
        floor = 1e-14 if self.metric in (COSINE, HAVERSINE) else float(np.finfo(dtype).smallest_subnormal)
        assert (distances.dtype, distances.shape) == (dtype, want.shape)
        assert_allclose(distances[sample], true, rtol=TOLERANCE[dtype], atol=floor, equal_nan=False)
        assert not distances[sample][true == 0].any()

    def check_kth_keys(self, k):
        floors = self.search.kth_keys(k)
        want = oracles.brute_kth_keys(self.keys, k)
        assert_allclose(self.backend.download(floors), want, rtol=self.slack, equal_nan=False, strict=True)
        return floors

    def check_components(self, radius, needed, weights=None):
        placed = None if weights is None else self.backend.upload(weights)
        labels, is_core = map(self.backend.download, self.search.radius_components(radius, placed, needed))
        want_labels, want_core = oracles.brute_dbscan(self.keys, radius, needed, weights)
        assert_array_equal(is_core, want_core, strict=True)
        assert_array_equal(labels, want_labels, strict=True)

    def check_lowest_labels(self, Q, radius):
        labels = np.random.default_rng(len(Q)).integers(0, 50, len(self.X))
        queries = rows_for(self.backend, Q, self.metric)
        got = self.search.lowest_label_within(queries, radius, self.backend.upload(labels))
        want = oracles.brute_lowest_labels(self.keys_from(queries) <= radius, labels)
        assert_array_equal(self.backend.download(got), want, strict=True)

    def check_forest(self, floors=None):
        forest, n_trees = self.search.forest(floors), len(self.X)
        while n_trees > 1:
            before, n_trees = n_trees, forest.join_nearest()
            assert 1 <= n_trees < before
        keys, lows, highs = forest.edges()
        order = np.lexsort((highs, lows, keys))
        on_host = None if floors is None else self.backend.download(floors)
        want = oracles.brute_spanning_tree(self.keys, on_host)
        assert_allclose(keys[order], want.keys, rtol=self.slack, equal_nan=False, strict=True)
        if floors is None or not self.slack:  # else the last bit of a key decides a tie with a floor
            assert_array_equal(lows[order], want.lows, strict=True)
            assert_array_equal(highs[order], want.highs, strict=True)

    def check_all(self, Q=None, k=6):
        k = min(k, len(self.X))
        Q = self.X[::-7] if Q is None else Q
        self.check_nearest(k)
        self.check_nearest(k, Q)
        self.check_components(self.radius_for(k), k)
        self.check_lowest_labels(Q, self.radius_for(k))
        floors = self.check_kth_keys(k)
        if len(self.X) > 1:
            self.check_forest(floors)


def blobs(count, width, dtype, spread=0.15, n_groups=7):
    random = np.random.default_rng([count, width])
    centers = random.normal(size=(n_groups, width))
    scatter = spread * random.normal(size=(count, width))
    return (centers[random.integers(0, n_groups, count)] + scatter).astype(dtype)


def small_integers(count, width, most, dtype=np.float32):
    return np.random.default_rng([count, width]).integers(0, most + 1, (count, width)).astype(dtype)


@both_dtypes
@narrow_and_wide
@for_metrics(EUCLIDEAN, SQEUCLIDEAN, COSINE, MANHATTAN, CHEBYSHEV, CUBIC, FRACTIONAL)
def test_every_metric(backend, metric, width, dtype):
    case = Case(backend, blobs(150, width, dtype), metric)
    case.check_all(cloud(37, width, dtype))
    case.check_forest()


@pytest.mark.parametrize("p", [0.5, 16.0, 17.0])
def test_other_powers(backend, p):
    Case(backend, blobs(140, 3, np.float64), Metric("minkowski", p)).check_all()


@both_dtypes
def test_haversine_over_the_whole_globe(backend, dtype):
    X = cloud(150, 2, dtype) * dtype(2)
    X[1], X[2], X[3] = (-X[0, 0], X[0, 1] + np.pi - 1e-7), (np.pi / 2, 0), (np.pi / 2, 1)
    case = Case(backend, X, HAVERSINE)
    case.check_all(cloud(20, 2, dtype))
    case.check_nearest(len(X), X[:2])


def test_cosine_with_zero_and_parallel_rows(backend):
    Case(backend, small_integers(130, 3, 2) - 1, COSINE).check_all()


@both_dtypes
@pytest.mark.parametrize("count", [2, 33, 150])
def test_precomputed(backend, count, dtype):
    X = blobs(count, 3, np.float64)
    case = Case(backend, brute_distances(X).astype(dtype), None)
    case.check_all(brute_distances(cloud(9, 3, np.float64), X).astype(dtype))
    case.check_forest()


def test_precomputed_with_ties_no_symmetry_and_any_diagonal(backend):
    case = Case(backend, small_integers(90, 90, 60), None)
    case.check_all(k=3)
    case.check_forest()
    case.check_components(0.0, 3)
    case.check_components(1.0, 2, np.random.default_rng(0).integers(-2, 3, 90))


@pytest.mark.parametrize("width", [1, 3, 4, 5, 8, 9, 16, 17, 33, 64, 65, 130, 300])
def test_widths(backend, width):
    Case(backend, blobs(100, width, np.float32)).check_all()


@narrow_and_wide
@pytest.mark.parametrize("count", [1, 2, 3, 15, 16, 17, 32, 33, 63, 64, 65, 127, 128, 129, 257])
def test_sizes(backend, count, width):
    Case(backend, cloud(count, width, np.float32)).check_all(k=4)


@pytest.mark.parametrize(
    ("count", "width", "dtype"), [(2500, 2, np.float64), (2100, 3, np.float32), (1100, 24, np.float32)]
)
def test_thousands_of_rows(backend, count, width, dtype):
    Case(backend, blobs(count, width, dtype, n_groups=12)).check_all(k=10)


def test_many_columns_with_few_intrinsic_dimensions(backend):
    X = blobs(1200, 2, np.float64) @ cloud(2, 12, np.float64)
    Case(backend, X).check_all()


@narrow_and_wide
def test_any_k(backend, width):
    case = Case(backend, blobs(140, width, np.float32))
    for k in (1, 2, 16, 17, 32, 33, 65, 129, 140):
        case.check_nearest(k, case.X[:20] * np.float32(1.1))
    for k in (1, 2, 40, 140):
        case.check_nearest(k)
        case.check_forest(case.check_kth_keys(k))


@narrow_and_wide
def test_float32_distances_from_float64_rows(backend, width):
    Case(backend, blobs(70, width, np.float64)).check_nearest(3, dtype=np.float32)


@both_dtypes
@narrow_and_wide
def test_queries_far_from_the_rows(backend, width, dtype):
    case = Case(backend, blobs(130, width, dtype))
    Q = cloud(12, width, dtype) * np.repeat([1e-9, 30, 1e6, 1e30], 3)[:, None].astype(dtype)
    case.check_nearest(5, Q)
    for radius in (case.radius_for(5), float(np.median(case.keys_from(rows_for(backend, Q, EUCLIDEAN))[6]))):
        case.check_lowest_labels(Q, radius)


@narrow_and_wide
@pytest.mark.parametrize(
    ("dtype", "unit", "offset"),
    [
        (np.float32, 1, 3e4),
        (np.float32, 1e-38, 0),
        (np.float32, 1e36, 0),
        (np.float64, 1, 1e13),
        (np.float64, 2.0**-195, 0),
        (np.float64, 2.0**430, 0),
    ],
)
def test_any_offset_or_unit(backend, dtype, unit, offset, width):
    Case(backend, (blobs(130, width, np.float64) * unit + offset).astype(dtype)).check_all()


@both_dtypes
@narrow_and_wide
def test_far_outliers(backend, width, dtype):
    X = blobs(150, width, dtype)
    X[5, 0], X[77], X[149, -1] = 1e12, -1e30, 1e5
    Case(backend, X).check_all()


@narrow_and_wide
@pytest.mark.parametrize(("dtype", "spread"), [(np.float32, 1e-5), (np.float64, 1e-11)])
def test_tight_groups_far_apart(backend, dtype, spread, width):
    case = Case(backend, blobs(200, width, dtype, spread, n_groups=4))
    case.check_all()
    case.check_forest()


@for_metrics(EUCLIDEAN, MANHATTAN, CHEBYSHEV, CUBIC)
@pytest.mark.parametrize(("width", "most"), [(2, 17), (40, 1)])
def test_ties_on_a_grid(backend, width, most, metric):
    case = Case(backend, small_integers(200, width, most), metric)
    case.check_all(small_integers(30, width, most) + np.float32(0.5))
    case.check_forest()
    case.check_components(float(np.nextafter(case.radius_for(6), 0)), 4)


def test_a_grid_whose_steps_are_rounded(backend):
    case = Case(backend, small_integers(300, 2, 20, np.float64) * 0.1)
    case.check_all()
    case.check_components(0.1 * 0.1, 3)


@narrow_and_wide
@pytest.mark.parametrize("n_distinct", [1, 3, 60])
def test_equal_rows(backend, n_distinct, width):
    X = cloud(n_distinct, width, np.float32)[np.random.default_rng(0).integers(0, n_distinct, 220)]
    case = Case(backend, X)
    case.check_all()
    case.check_nearest(80, X[:5])
    case.check_components(0.0, 4)
    case.check_forest()


def test_all_zero(backend):
    Case(
        backend, np.zeros((70, 3), np.float32) * np.where(np.arange(70) % 2, 1, -1)[:, None].astype("f4")
    ).check_all()


@narrow_and_wide
def test_any_radius_and_count(backend, width):
    case = Case(backend, blobs(180, width, np.float32))
    for radius in (0.0, 1e-300, case.radius_for(2), case.radius_for(60), 1e300, np.inf):
        for needed in (1, 3, 180, 181):
            case.check_components(radius, needed)
        case.check_lowest_labels(case.X[:9] * np.arange(1, 10, dtype=np.float32)[:, None], radius)


@narrow_and_wide
@pytest.mark.parametrize("lightest", [0, -4])
def test_weights(backend, lightest, width):
    X = blobs(200, width, np.float32)
    X[150:] = X[:5].repeat(10, axis=0)
    case, weights = Case(backend, X), np.random.default_rng(1).integers(lightest, 6, 200)
    for radius in (0.0, case.radius_for(5), case.radius_for(25), np.inf):
        case.check_components(radius, 7, weights)
        case.check_components(radius, 7 * 2**50 + 1, weights * 2**50)


def test_a_border_row_joins_the_lowest_numbered_cluster_and_bridges_none(backend):
    X = np.array([12, 0, 1, 2, 3, 20.5, 22, 23, 24])[:, None]
    for order in (np.arange(9), np.r_[0, 8:0:-1]):
        labels, _ = Case(backend, X[order]).search.radius_components(9.25**2, None, 4)
        assert backend.download(labels).tolist() == [0] * 5 + [1] * 4


def test_a_long_chain_with_growing_gaps(backend):
    X = np.random.default_rng(2).permutation(1.05 ** np.arange(400))[:, None]
    case = Case(backend, X)
    case.check_all(k=2)
    case.check_forest()


@narrow_and_wide
def test_floors_that_are_not_the_last_kth_keys(backend, width):
    case = Case(backend, blobs(160, width, np.float32))
    kth, random = backend.download(case.check_kth_keys(5)), np.random.default_rng(3)
    for floors in (
        kth * 9,
        kth / 4,
        random.permutation(kth) * random.integers(0, 4, 160),
        np.full(160, 1e300),
    ):
        case.check_forest(backend.upload(floors))
    case.check_forest()


def test_input_is_left_alone(backend):
    X = blobs(100, 3, np.float64)
    case = Case(backend, X.copy())
    case.check_all()
    floors = case.check_kth_keys(4)
    case.check_forest(floors)
    assert_array_equal(backend.download(floors), oracles.brute_kth_keys(case.keys, 4))
    assert_array_equal(backend.download(case.rows.values), X)
