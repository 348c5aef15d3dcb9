"""What merging on a GPU owes to its design and no tree shows: which route works, and when the host waits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.backends.protocol import Metric
from tests.linkage_oracles import Centroids, Stored, chain, merge_in_rounds
from tests.oracles import as_rows, reference_distances
from tests.test_cuda_kmeans import module
from tests.test_primitives_merging import TABLES, assert_same_tree, expected, merges_of, normal

STRAINED = [
    "two rows",
    "three columns",
    "far from the origin",
    "tight groups far apart",
    "huge",
    "tiny",
    "shuffled grid",
    "corners",
    "equal rows",
    "wide chain",
    "simplex",
]
# The most searchers of a small round, the most steps of a walk, and the kernel that must then search.
WARD_ROUTES = {
    "one block": (2**30, 2**30, "small_ward_rounds"),
    "walks": (0, 2**30, "walk_ward"),
    "tiles": (0, None, "filter_ward"),
}


def merge(backend, X, method="ward", sizes=None):
    sizes = np.ones(len(X)) if sizes is None else sizes
    return merges_of(backend, as_rows(backend, X), Metric("euclidean"), method, sizes)


def limit_ward(monkeypatch, small_searchers, steps):
    ward = module("merging.ward")
    monkeypatch.setattr(ward, "SMALL_ROUND_SEARCHERS", small_searchers)
    if steps is None:
        monkeypatch.setattr(ward.Backoff, "is_due", lambda _: False)
    else:
        monkeypatch.setattr(ward, "SMALL_ROUND_STEPS", steps)
        monkeypatch.setattr(ward, "most_walk_steps", lambda *_: steps)


@pytest.fixture(params=WARD_ROUTES)
def ward_route(request, gpu_backend, launches, monkeypatch):
    """A backend on which Ward takes one route alone."""
    small_searchers, steps, kernel = WARD_ROUTES[request.param]
    limit_ward(monkeypatch, small_searchers, steps)
    monkeypatch.setattr(module("merging.ward"), "_MERGES_WORTH_A_LAUNCH", 0)
    yield gpu_backend
    assert {route[2] for route in WARD_ROUTES.values()} & set(launches.kernels) == {kernel}


@pytest.fixture
def unsure_counts(gpu_backend, monkeypatch):
    """How many searchers each launch of the filter leaves to the exact tiles."""
    tiles, counts = module("merging.ward_tiles"), []
    exact = tiles.EXACT_WARD

    def record(*args):
        counts.append(args[-4][0].item())
        exact(*args)

    monkeypatch.setattr(tiles, "EXACT_WARD", record)
    return counts


@pytest.mark.parametrize("table", STRAINED)
def test_each_route_of_ward(ward_route, table):
    assert_same_tree(merge(ward_route, TABLES[table]), expected(table, "ward"))


@pytest.mark.parametrize(("offset", "spread"), [(3e6, 0.1), (1e14, 1), (2.0**52, 4)])
def test_each_route_of_ward_where_rough_copies_blur(ward_route, offset, spread):
    """Two groups, one too far out for float32 images, or for float64 points, to keep its order."""
    X = np.unique(np.vstack([normal(70, 3), offset + spread * normal(60, 3)]), axis=0)
    sizes = np.random.default_rng(0).choice([1.0, 3, 1000], len(X))
    assert_same_tree(merge(ward_route, X, sizes=sizes), merge_in_rounds(Centroids(X, sizes, "ward"))[0])


@pytest.mark.sanitize
def test_small_rounds_keep_the_tree_fitted(gpu_backend, launches, monkeypatch):
    monkeypatch.setattr(module("merging.ward"), "_LAUNCH_SEARCHES", 200)
    X = normal(120, 3)
    merging = gpu_backend.merging(as_rows(gpu_backend, X), Metric("euclidean"), "ward", np.ones(len(X)))
    assert 1 < merging.advance() < 80
    assert "apply_ward" not in launches.kernels
    kept = merging._tree.fitted()[-2:]
    merging._tree.mark_moved()
    for ranges, fresh in zip(kept, merging._tree.fitted()[-2:], strict=True):
        assert_array_equal(ranges.get()[1:], fresh.get()[1:])


@pytest.mark.sanitize
def test_walks_that_give_up_leave_their_searchers_to_the_tiles(gpu_backend, launches, monkeypatch):
    limit_ward(monkeypatch, 128, 36)
    assert_same_tree(merge(gpu_backend, TABLES["three columns"]), expected("three columns", "ward"))
    assert {"small_ward_rounds", "walk_ward", "filter_ward"} <= set(launches.kernels)


@pytest.mark.sanitize
@pytest.mark.parametrize("table", ["wide", "corners"])
def test_tiles_in_many_short_launches(gpu_backend, launches, monkeypatch, table):
    limit_ward(monkeypatch, 0, None)
    monkeypatch.setattr(module("panels"), "LAUNCH_COST", 1)
    assert_same_tree(merge(gpu_backend, TABLES[table]), expected(table, "ward"))
    assert launches.kernels.count("filter_ward") > launches.kernels.count("pair_searchers")


@pytest.mark.parametrize("strain", [lambda X: X, lambda X: X + 1e9, lambda X: X * 1e-40])
def test_the_filter_settles_gaussian_rows_at_any_offset_or_unit(gpu_backend, unsure_counts, strain):
    merge(gpu_backend, strain(normal(300, 48)))
    assert unsure_counts
    assert sum(unsure_counts) <= 3


def test_ties_reach_the_exact_tiles(gpu_backend, unsure_counts, monkeypatch):
    limit_ward(monkeypatch, 0, None)
    assert_same_tree(merge(gpu_backend, TABLES["simplex"]), expected("simplex", "ward"))
    assert unsure_counts[0] == len(TABLES["simplex"])


@pytest.mark.parametrize("width", [3, 30])
def test_few_dimensions_need_no_tiles_and_little_memory(gpu_backend, launches, width):
    X = normal(3000, 3) if width == 3 else normal(1500, 1) @ normal(1, width)
    assert len(merge(gpu_backend, X)) == len(X) - 1
    assert launches.kernels.count("filter_ward") <= 2
    assert len(launches.kernels) < 250
    if launches.peak_bytes is not None:
        assert launches.synchronisations < 80
        assert launches.peak_bytes < len(X) * (200 + 80 * width)


def test_many_dimensions_soon_stop_trying_the_tree(gpu_backend, launches):
    merge(gpu_backend, normal(700, 64))
    assert 2 * launches.kernels.count("walk_ward") < launches.kernels.count("filter_ward")


@pytest.mark.parametrize(
    ("method", "count", "width"), [("ward", 2000, 1), ("ward", 300, 40), ("average", 600, 1)]
)
def test_a_chain_takes_few_launches(gpu_backend, launches, method, count, width):
    """It takes a round for every two rows."""
    assert len(merge(gpu_backend, chain(count, width), method)) == count - 1
    assert len(launches.kernels) < 100
    assert launches.synchronisations is None or launches.synchronisations < 30


def test_equal_rows_take_few_launches(gpu_backend, launches):
    """With given distances nobody merges them beforehand, and each takes two rounds."""
    X = np.ones((300, 2))
    assert merge(gpu_backend, X, "average") == [(0.0, 0, high) for high in range(1, 300)]
    assert len(launches.kernels) < 100


@pytest.mark.parametrize(
    "table", ["two rows", "star", "equal rows", pytest.param("shuffled grid", marks=pytest.mark.sanitize)]
)
@pytest.mark.parametrize(("entries", "unused"), [(0, "small_stored_rounds"), (2**40, "search_stored")])
def test_each_route_of_stored_costs(gpu_backend, launches, monkeypatch, table, entries, unused):
    monkeypatch.setattr(module("merging.stored"), "SMALL_ROUND_ENTRIES", entries)
    assert_same_tree(merge(gpu_backend, TABLES[table], "average"), expected(table, "average"))
    assert unused not in launches.kernels


def test_rounds_too_large_for_one_block_share_their_waits(gpu_backend, launches, monkeypatch):
    monkeypatch.setattr(module("merging.stored"), "SMALL_ROUND_ENTRIES", 0)
    assert_same_tree(merge(gpu_backend, TABLES["chain"], "average"), expected("chain", "average"))
    rounds = launches.kernels.count("search_stored")
    assert launches.synchronisations is None or launches.synchronisations < 8 + rounds / 10


def test_long_rows_of_stored_costs_in_one_matrix(gpu_backend, launches):
    """More columns than a block takes at once."""
    X, sizes = normal(1100, 2), np.ones(1100)
    got = merge(gpu_backend, X, "weighted")
    assert launches.peak_bytes is None or launches.peak_bytes < 1.01 * gpu_backend.stored_bytes(len(X))
    assert_same_tree(got, merge_in_rounds(Stored(np.sqrt(reference_distances(X, X)), sizes, "weighted"))[0])


@pytest.mark.no_launch
@pytest.mark.parametrize(("method", "metric"), [("centroid", Metric("euclidean")), ("ward", None)])
def test_one_pair_at_a_time_is_refused(gpu_backend, method, metric):
    with pytest.raises(ValueError, match="only the CPU"):
        gpu_backend.merging(as_rows(gpu_backend, np.eye(3)), metric, method, np.ones(3))
