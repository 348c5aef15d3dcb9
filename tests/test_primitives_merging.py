"""Contracts of `first_equal_rows` and `merging`: the very bits of the protocol's tree."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform

from gpuclust.backends.merge_protocol import STORED_METHODS
from gpuclust.backends.protocol import Metric, Rows
from gpuclust.backends.select import open_backend
from tests.linkage_oracles import Centroids, Stored, chain, grid, merge_greedily, merge_in_rounds, star
from tests.oracles import as_rows, brute_distances, reference_distances

EUCLIDEAN = Metric("euclidean")


def normal(count, width, seed=0):
    return np.random.default_rng([seed, count, width]).normal(size=(count, width))


def shuffled(X, seed=0):
    return np.random.default_rng(seed).permutation(X)


def corners(count, width, seed):
    """Distinct rows of 0 and 0.1, full of equilateral triangles whose costs differ only by rounding."""
    return shuffled(np.unique(normal(count, width, seed) > 0, axis=0) * 0.1)


TABLES = {
    "two rows": normal(2, 3),
    "three rows": normal(3, 20),
    "one column": normal(150, 1),
    "three columns": normal(333, 3),
    "float32": normal(200, 2).astype(np.float32),
    "wide": normal(203, 37),
    "wide float32": normal(140, 70).astype(np.float32),
    "far from the origin": normal(130, 3) + 1e11,
    "tight groups far apart": normal(150, 12) + 1e7 * normal(3, 12).repeat(50, axis=0),
    "outlier": np.vstack([normal(99, 12) * 1e-20, np.full((1, 12), 1e20)]),
    "huge": normal(70, 12) * 2.0**390,
    "tiny": normal(70, 2) * 2.0**-190,
    "grid": grid(13, 11),
    "shuffled grid": shuffled(grid(6, 5, 5)) * 0.1,
    "corners": corners(150, 10, 0),
    "equal rows": normal(20, 2).repeat(4, axis=0),
    "chain": chain(150, 2),
    "wide chain": chain(80, 20)[::-1],
    "star": star(60),
    "simplex": np.eye(50) * 0.3,
}
every_table = pytest.mark.parametrize("table", TABLES)


def merges_of(backend, x, metric, method, sizes):
    merging = backend.merging(x, metric, method, sizes)
    for _ in range(20 * len(sizes)):
        if merging.advance() == 1:
            break
    costs, lows, highs = merging.merges()
    assert (costs.dtype, lows.dtype, highs.dtype) == (np.float64, np.int32, np.int32)
    return list(zip(costs.tolist(), lows.tolist(), highs.tolist(), strict=True))


def assert_same_tree(got, want):
    assert sorted(got) == sorted(want)

    def by_name(merges):
        return sorted(merges, key=lambda merge: merge[1])

    assert by_name(got) == by_name(want), "a cluster merges before it is made"
    ended = {high: step for step, (_, _, high) in enumerate(got)}
    assert all(step < ended.get(low, len(got)) for step, (_, low, _) in enumerate(got))


@functools.cache
def expected(table, method):
    X = TABLES[table]
    if method == "ward":
        return merge_in_rounds(Centroids(X, np.ones(len(X)), method))[0]
    return merge_in_rounds(Stored(np.sqrt(reference_distances(X, X)), np.ones(len(X)), method))[0]


@every_table
@pytest.mark.parametrize("method", ["ward", "average"])
def test_rounds(backend, table, method):
    X = TABLES[table]
    got = merges_of(backend, as_rows(backend, X), EUCLIDEAN, method, np.ones(len(X)))
    assert_same_tree(got, expected(table, method))


@pytest.mark.parametrize("table", ["two rows", "wide", "shuffled grid", "star"])
@pytest.mark.parametrize("method", ["complete", "weighted"])
def test_other_stored_methods(backend, table, method):
    X = TABLES[table]
    got = merges_of(backend, as_rows(backend, X), EUCLIDEAN, method, np.ones(len(X)))
    assert_same_tree(got, expected(table, method))


@pytest.mark.parametrize(("method", "width"), [("ward", 2), ("ward", 20), ("average", 2)])
def test_starting_sizes(backend, method, width):
    X, sizes = normal(120, width), np.random.default_rng(0).choice([1.0, 1, 2, 7, 100_000], 120)
    D = np.sqrt(reference_distances(X, X))
    want, _ = merge_in_rounds(Centroids(X, sizes, method) if method == "ward" else Stored(D, sizes, method))
    assert_same_tree(merges_of(backend, as_rows(backend, X), EUCLIDEAN, method, sizes), want)


@pytest.mark.parametrize("seed", [4, 232])
def test_a_ring_of_partners_among_centroids(backend, seed):
    X, sizes = np.diag(1 + np.random.default_rng(seed).integers(0, 2, 12) * 2.0**-52) * 0.3, np.ones(12)
    want, n_rings = merge_in_rounds(Centroids(X, sizes, "ward"))
    assert n_rings
    assert_same_tree(merges_of(backend, as_rows(backend, X), EUCLIDEAN, "ward", sizes), want)


@pytest.mark.parametrize("seed", [151, 1074])
def test_a_ring_of_partners_among_stored_costs(backend, seed):
    D, sizes = squareform(1 + np.random.default_rng(seed).integers(0, 3, 45) * 2.0**-52), np.ones(10)
    want, n_rings = merge_in_rounds(Stored(D, sizes, "average"))
    assert n_rings
    assert_same_tree(merges_of(backend, as_rows(backend, D), None, "average", sizes), want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_condensed", [False, True])
@pytest.mark.parametrize(("method", "count"), list(zip(STORED_METHODS, (141, 70, 2), strict=True)))
def test_given_distances(backend, method, count, is_condensed, dtype):
    condensed = np.random.default_rng(1).integers(0, 40, count * (count - 1) // 2).astype(dtype) / 7
    D, sizes = squareform(condensed), np.ones(count)
    given = condensed[None] if is_condensed else np.triu(D) + np.tril(D + 1)
    x = as_rows(backend, given.copy())
    assert_same_tree(merges_of(backend, x, None, method, sizes), merge_in_rounds(Stored(D, sizes, method))[0])
    assert_array_equal(backend.download(x.values), given)


@pytest.mark.parametrize("name", ["sqeuclidean", "cosine", "manhattan", "chebyshev"])
def test_metrics_with_fixed_bits(backend, name):
    X, sizes = normal(90, 70), np.ones(90)
    gaps, squares = abs(X[:, None] - X), reference_distances(X, X)
    D = {
        "sqeuclidean": squares,
        "cosine": squares / 2,
        "manhattan": gaps.cumsum(axis=2)[..., -1],
        "chebyshev": gaps.max(axis=2),
    }[name]
    got = merges_of(backend, as_rows(backend, X), Metric(name), "average", sizes)
    assert_same_tree(got, merge_in_rounds(Stored(D, sizes, "average"))[0])


@pytest.mark.parametrize("metric", [Metric("minkowski", 3.0), Metric("minkowski", 0.5), Metric("haversine")])
def test_other_metrics(backend, metric):
    X, sizes = normal(90, 2), np.ones(90)
    x = as_rows(backend, X)
    if metric.name == "haversine":
        points = backend.sphere_points(x.values)
        x = Rows(backend, points, backend.extent(points))
    got = np.array(sorted(merges_of(backend, x, metric, "average", sizes)))
    want = sorted(merge_in_rounds(Stored(brute_distances(X, None, *metric), sizes, "average"))[0])
    assert_allclose(got, want, rtol=1e-10)


@every_table
@pytest.mark.parametrize("method", ["centroid", "median"])
def test_one_pair_at_a_time(table, method):
    X, backend = TABLES[table][:90], open_backend("cpu")
    sizes = np.ones(len(X))
    got = merges_of(backend, as_rows(backend, X), EUCLIDEAN, method, sizes)
    assert got == merge_greedily(Centroids(X, sizes, method))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "width", "levels"), [(1, 1, 2), (700, 1, 1), (900, 3, 8), (300, 40, 2)])
def test_first_equal_rows(backend, count, width, levels, dtype):
    rng = np.random.default_rng(2)
    X = rng.integers(0, levels, (count, width))[rng.integers(0, count, count)].astype(dtype)
    X[(X == 0) & (rng.random(X.shape) < 0.5)] = -0.0
    X[-1, -1] = np.nextafter(X[-1, -1], dtype(9))
    got = backend.first_equal_rows(as_rows(backend, X))
    assert got.dtype == np.int32
    assert_array_equal(got, (X[:, None] == X).all(axis=2).argmax(axis=1))


@pytest.mark.no_launch
def test_stored_bytes_cover_a_triangle_and_little_more_than_a_square(backend):
    assert 4 * 80_000**2 <= backend.stored_bytes(80_000) <= 9 * 80_000**2
