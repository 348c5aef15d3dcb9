"""`linkage` and `cut_tree` against SciPy, and against the definition where there are ties."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from bench.linkage_checks import check_tree
from gpuclust import cut_tree, linkage
from gpuclust.backends.select import open_backend
from tests.datasets import faithful
from tests.linkage_oracles import Stored, assert_merges_closest_pairs, chain, grid, merge_greedily
from tests.oracles import brute_distances

ANY_METRIC = "single", "complete", "average", "weighted"
ON_THE_CPU = [pytest.param(method, marks=pytest.mark.no_launch) for method in ("centroid", "median")]
every_method = pytest.mark.parametrize("method", [*ANY_METRIC, "ward", *ON_THE_CPU])


def normal(count, width, seed=0):
    return np.random.default_rng([seed, count, width]).normal(size=(count, width))


def assert_same_tree(got, want, rtol=1e-10):
    assert (got.dtype, got.shape) == (np.float64, want.shape)
    assert_array_equal(got[:, [0, 1, 3]], want[:, [0, 1, 3]])
    assert_allclose(got[:, 2], want[:, 2], rtol=rtol, equal_nan=False)


@every_method
@pytest.mark.parametrize(("count", "width", "dtype"), [(2, 1, "f8"), (150, 3, "f4"), (90, 21, "f8")])
def test_scipys_merges_and_heights(device, method, count, width, dtype):
    X = normal(count, width).astype(dtype)
    before = X.copy()
    assert_same_tree(linkage(X, method, device=device), hierarchy.linkage(X, method))
    assert_array_equal(X, before)


@every_method
def test_an_offset_costs_no_accuracy(device, method):
    X = normal(60, 3) + 1e12
    assert_same_tree(linkage(X, method, device=device), hierarchy.linkage(X - 1e12, method))


@every_method
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_any_unit(device, method, unit):
    X = normal(30, 2)
    assert_same_tree(linkage(X * unit, method, device=device), hierarchy.linkage(X, method) * [1, 1, unit, 1])


TIED = {
    "grid": np.random.default_rng(0).permutation(grid(9, 8)) * 0.1,
    "few values": np.random.default_rng(0).integers(0, 2, (90, 6)).astype(float),
    "wide copies": np.random.default_rng(0).integers(0, 3, (12, 7))[np.arange(50) ** 2 % 23 // 2] * 1.0,
    "all equal": np.full((20, 2), 0.3),
}


@every_method
@pytest.mark.parametrize("table", TIED)
def test_with_ties_each_merge_joins_a_closest_pair_and_devices_agree(device, method, table):
    X = TIED[table]
    Z = linkage(X, method, device=device)
    assert_merges_closest_pairs(Z, brute_distances(X), method)
    assert_array_equal(Z, linkage(X, method, device="cpu"))
    assert method in ("centroid", "median") or (np.diff(Z[:, 2]) >= 0).all()


@every_method
def test_ties_go_to_the_lowest_rows(device, method):
    Z = linkage([[50], [7], [21], [20], [7], [50], [22], [7]], method, device=device)
    assert_array_equal(Z[:4], [[0, 5, 0, 2], [1, 4, 0, 2], [7, 9, 0, 3], [2, 3, 1, 2]])


@pytest.mark.parametrize("method", ["complete", "weighted"])
def test_rounds_give_the_tie_rules_own_order(device, method):
    """Whole distances and their halves are exact, so every tie on paper is one in float64."""
    X = np.random.default_rng(3).integers(0, 5, (70, 3))
    steps = merge_greedily(Stored(squareform(pdist(X, "cityblock")), np.ones(70), method))
    nodes, want = list(range(70)), []
    for step, (cost, low, high) in enumerate(steps):
        want.append([*sorted([nodes[low], nodes[high]]), cost])
        nodes[low] = 70 + step
    assert_array_equal(linkage(X, method, "cityblock", device=device)[:, :3], want)


def test_a_merge_that_rounding_made_cheaper_still_follows_its_parts(device):
    Z = linkage(np.eye(40) * 0.3, "ward", device=device)
    assert hierarchy.is_valid_linkage(Z)
    assert hierarchy.is_monotonic(Z)
    assert_merges_closest_pairs(Z, brute_distances(np.eye(40) * 0.3), "ward")


@pytest.mark.parametrize("method", ["single", "average"])
@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine"]
)
def test_metrics(device, method, metric):
    X, options = normal(50, 2 if metric == "haversine" else 5), {"p": 3} if metric == "minkowski" else {}
    want = hierarchy.linkage(squareform(brute_distances(X, None, metric, 3), checks=False), method)
    assert_same_tree(linkage(X, method, metric, device=device, **options), want)


@pytest.mark.parametrize("metric", ["canberra", "correlation", lambda u, v: abs(u - v).sum() ** 0.5])
def test_scipy_measures_what_we_do_not(device, metric):
    X = normal(25, 4)
    assert_same_tree(linkage(X, "complete", metric, device=device), hierarchy.linkage(X, "complete", metric))


@pytest.mark.parametrize(
    "method", [*ANY_METRIC, pytest.param("ward", marks=pytest.mark.no_launch), *ON_THE_CPU]
)
def test_given_distances(device, method):
    condensed = pdist(normal(70, 4))
    want = hierarchy.linkage(condensed, method)
    assert_same_tree(linkage(condensed, method, device=device), want)
    assert_same_tree(linkage(squareform(condensed), method, "precomputed", device=device), want)
    assert_array_equal(condensed, pdist(normal(70, 4)))
    assert_array_equal(linkage([3.0], method, device=device), [[0, 1, 3, 2]])


@pytest.mark.parametrize("method", ["single", "average"])
def test_given_distances_may_be_negative(device, method):
    condensed = pdist(normal(20, 3)) - 10
    assert_same_tree(linkage(condensed, method, device=device), hierarchy.linkage(condensed, method))


@pytest.mark.parametrize("given", [normal(30, 3), pdist(normal(30, 3))], ids=["observations", "condensed"])
def test_optimal_ordering(device, given):
    want = hierarchy.linkage(given, "average", optimal_ordering=True)
    assert_same_tree(linkage(given, "average", optimal_ordering=True, device=device), want)


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_device_arrays_stay_on_the_device(gpu, cupy, launches, method):
    X = normal(60, 40).astype(np.float32)
    Z = linkage(cupy.asarray(X), method)
    assert launches.bytes_to_host is None or launches.bytes_to_host < X.nbytes
    labels = cut_tree(Z, 3)
    assert isinstance(Z, cupy.ndarray)
    assert isinstance(labels, cupy.ndarray)
    assert_array_equal(Z.get(), linkage(X, method, device="cpu"))
    assert_array_equal(labels.get(), hierarchy.cut_tree(Z.get(), 3))


@pytest.mark.parametrize("method", ["complete", ON_THE_CPU[0]])
def test_condensed_distances_on_the_device(gpu, cupy, method):
    condensed = pdist(normal(20, 3))
    assert_same_tree(linkage(cupy.asarray(condensed), method).get(), hierarchy.linkage(condensed, method))


def test_a_square_matrix_on_the_device(gpu, cupy):
    condensed = pdist(normal(20, 3))
    D = cupy.asarray(squareform(condensed))
    assert_same_tree(linkage(D, "average", "precomputed").get(), hierarchy.linkage(condensed, "average"))
    with pytest.warns(hierarchy.ClusterWarning):
        linkage(D, "average")


def test_scipy_draws_and_cuts_our_matrix(device):
    X = normal(40, 2)
    ours, theirs = linkage(X, "ward", device=device), hierarchy.linkage(X, "ward")
    assert hierarchy.dendrogram(ours, no_plot=True)["leaves"] == hierarchy.leaves_list(theirs).tolist()
    assert_array_equal(hierarchy.fcluster(ours, 4, "maxclust"), hierarchy.fcluster(theirs, 4, "maxclust"))


def test_old_faithful(device, real_data):
    Z = linkage(faithful(real_data), "average", device=device)
    assert sorted(np.bincount(cut_tree(Z, 2).ravel())) == [100, 172]
    assert Z[-1, 2] == pytest.approx(25.642646, abs=5e-7)


def test_single_linkage_on_a_line_gives_the_gaps(device):
    X = chain(300)
    assert_array_equal(linkage(X, device=device)[:, 2], np.sort(np.diff(X[:, 0])))


def test_distances_passed_as_observations_bring_a_warning():
    D = squareform(pdist(normal(9, 2)))
    with pytest.warns(hierarchy.ClusterWarning, match='metric="precomputed"') as caught:
        linkage(D, "average", device="cpu")
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        linkage(D, "average", "precomputed", device="cpu")
        for unlike in (np.triu(D), -D, D + np.diag(np.arange(9))):
            linkage(unlike, "average", device="cpu")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((normal(5, 2), "nearest"), "Invalid method: nearest"),
        ((normal(5, 2), "ward", "cosine"), "requires the distance metric to be Euclidean"),
        ((normal(5, 2), "median", "canberra"), "requires the distance metric to be Euclidean"),
        ((normal(5, 2), "average", "nonsense"), "nonsense"),
        ((normal(5, 2), "average", "precomputed"), "should be square"),
        ((normal(5, 3), "average", "haversine"), "2 dimensions"),
        ((normal(1, 3),), "at least 2 observations"),
        ((np.ones(4),), r"n \* \(n - 1\) / 2"),
        (([],), r"n \* \(n - 1\) / 2"),
        ((np.ones((2, 2, 2)),), "1 or 2 dimensional"),
        (([[0, 1], [np.nan, 2], [3, 4]], "ward"), "NaN, first in row 1"),
        (([1, -np.inf, 2], "average"), "infinity"),
        (([[1, 1], [1, 1], [0, 2]], "average", "correlation"), "correlation distances contains NaN"),
        (([[1e200], [-1e200]], "complete", "sqeuclidean"), "overflow"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        linkage(*arguments, device="cpu")


def test_condensed_distances_in_dask_are_refused():
    condensed = pytest.importorskip("dask.array").from_array(pdist(normal(5, 2)))
    for given in (condensed, condensed[condensed > 0]):  # the second has an unknown length
        with pytest.raises(TypeError, match="needs the data on one machine"):
            linkage(given)


def test_a_linkage_of_the_cpu_still_needs_the_gpu_that_was_asked_for():
    with pytest.raises(RuntimeError, match=r"cuda|GPU|CuPy"):
        linkage(normal(5, 2), "centroid", device="cuda:99")


@pytest.mark.parametrize(
    ("metric", "cure"), [("euclidean", "'ward', 'single'"), ("manhattan", "'single' linkage")]
)
def test_what_cannot_fit_is_refused_before_any_merging(device, monkeypatch, metric, cure):
    backend = open_backend(device)
    monkeypatch.setattr(type(backend), "free_bytes", lambda _: 90_000_000)
    monkeypatch.setattr(type(backend), "merging", None)
    size = f"{backend.stored_bytes(6000) / 1e9:.1f} GB"
    with pytest.raises(MemoryError, match=f"6,000 distinct rows .* needs {size} .*{cure}.* would fit"):
        linkage(normal(6000, 2), "complete", metric, device=device)


def test_equal_rows_take_no_room():
    X = normal(50, 2).repeat(20_000, axis=0)
    assert_allclose(
        linkage(X, "average", device="cpu")[-49:, 2], hierarchy.linkage(X[::20_000], "average")[:, 2]
    )


TREE = hierarchy.linkage(normal(25, 3), "average")


@pytest.mark.parametrize(
    "cuts",
    [
        {},
        {"n_clusters": 4},
        {"n_clusters": [25, 1, 7, 7]},
        {"height": 1.2},
        {"height": [0, TREE[5, 2], 99, 1]},
    ],
)
def test_scipys_cuts(cuts):
    labels = cut_tree(TREE, **cuts)
    assert labels.dtype == np.int64
    assert_array_equal(labels, hierarchy.cut_tree(TREE, **cuts), strict=True)


def test_cuts_where_heights_invert():
    Z = linkage(normal(30, 12), "centroid", device="cpu")
    assert not hierarchy.is_monotonic(Z)
    assert [len(set(column)) for column in cut_tree(Z, range(1, 31)).T] == list(range(1, 31))
    for height in Z[:, 2] + 1e-9:
        labels, theirs = cut_tree(Z, height=height).ravel(), hierarchy.fcluster(Z, height, "distance")
        assert_array_equal(labels[:, None] == labels, theirs[:, None] == theirs)


@pytest.mark.parametrize(
    ("Z", "cuts", "message"),
    [
        (TREE, {"n_clusters": 2, "height": 1}, "must be None"),
        (TREE, {"n_clusters": 0}, "from 1 to 25"),
        (TREE, {"n_clusters": [3, 26]}, "from 1 to 25"),
        (TREE, {"n_clusters": 2.5}, "whole numbers"),
        (TREE, {"height": np.nan}, "must be a number"),
        (TREE[:, :3], {}, "shape"),
        (TREE[::-1], {}, "before it is formed"),
        ([[0, 1, 1, 2], [0, 2, 1, 2]], {}, "more than once"),
        ([[0, 1, np.nan, 2]], {}, "NaN"),
    ],
)
def test_bad_cuts(Z, cuts, message):
    with pytest.raises(ValueError, match=message):
        cut_tree(Z, **cuts)


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward", "centroid"])
def test_the_benchmarks_check_tells_a_wrong_tree(method):
    X = normal(60, 3)
    assert check_tree(X, method, hierarchy.linkage(X, method)).wrong == 0
    assert check_tree(X, method, hierarchy.linkage(X, "weighted")).wrong > 0


@every_method
@pytest.mark.parametrize("n_values", [3, 12, 10**9], ids=["ties everywhere", "some ties", "no ties"])
@pytest.mark.parametrize("seed", range(3))
def test_any_given_distances_merge_closest_pairs(method, n_values, seed):
    """They need not be distances between any points."""
    condensed = 1 + np.random.default_rng(seed).integers(n_values, size=90 * 89 // 2) / n_values
    assert_merges_closest_pairs(linkage(condensed, method, device="cpu"), squareform(condensed), method)
