"""What only the CUDA searches have: two routes, three filters, and a tally of their work."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.backends import list_limits
from tests import search_oracles as oracles
from tests.test_primitives_distances import (
    CHEBYSHEV,
    COSINE,
    CUBIC,
    EUCLIDEAN,
    HAVERSINE,
    MANHATTAN,
    cloud,
    for_metrics,
    rows_for,
)
from tests.test_primitives_search import FRACTIONAL, Case, blobs, small_integers

HALF, FLOAT, EXACT = "filter_half", "filter_tiles<float, Squares<float>>", "filter_tiles<double, KeySteps>"


@pytest.fixture
def cuda(gpu_backend, cupy):
    """The modules of the search package, as the test's GPU imports them, and ways to force a route."""
    names = ("tree", "tree_search", "sweep", "sweep_search", "filters")
    modules = {name: importlib.import_module(f"gpuclust.backends.cuda.search.{name}") for name in names}
    routes = {"tree": modules["tree_search"].TreeSearch, "sweep": modules["sweep_search"].SweepSearch}

    def search(route, X, metric=EUCLIDEAN):
        return routes[route](rows_for(gpu_backend, X, metric), metric)

    def case(route, X, metric=EUCLIDEAN):
        forced = Case(gpu_backend, X, metric)
        forced.search = routes[route](forced.rows, metric)
        return forced

    def steps_a_row(tree_search, action):
        tree_search.work = cupy.zeros(1, np.uint64)
        action()
        return tree_search.work.item() / tree_search.tree.count

    return SimpleNamespace(**modules, search=search, case=case, steps_a_row=steps_a_row)


def grow(forest):
    rounds = 1
    while forest.join_nearest() > 1:
        rounds += 1
    return rounds


def filters_used(launches):
    return list(dict.fromkeys(name for name in launches.instances if name.startswith("filter_")))


def uniform(count, width):
    return np.random.default_rng([count, width]).random((count, width), np.float32)


@for_metrics(EUCLIDEAN, COSINE, MANHATTAN, CHEBYSHEV, CUBIC, FRACTIONAL)
@pytest.mark.parametrize(("route", "width"), [("tree", 9), ("tree", 20), ("sweep", 2)])
def test_each_route_on_the_other_routes_data(cuda, route, width, metric):
    cuda.case(route, blobs(140, width, np.float32), metric).check_all(cloud(20, width, np.float32))


@pytest.mark.sanitize
@pytest.mark.parametrize("route", ["tree", "sweep"])
def test_both_routes_on_ties_copies_and_weights(cuda, route):
    case = cuda.case(route, small_integers(600, 5, 2))
    case.check_all()
    case.check_nearest(40, case.X[:130] + np.float32(0.5))
    case.check_components(1.0, 150)
    case.check_components(1.0, 9, np.random.default_rng(0).integers(-3, 5, 600))


def test_the_sweep_on_the_globe_and_with_extreme_powers(cuda):
    cuda.case("sweep", cloud(90, 2, np.float64) * 2, HAVERSINE).check_all()
    for p in (0.5, 16.0, 300.0, 1e6):
        cuda.case("sweep", blobs(90, 5, np.float64), CUBIC._replace(p=p)).check_nearest(4)


@pytest.fixture(params=[0, 1, 2], ids=["half", "float", "exact"])
def dropped(request, cuda, monkeypatch):
    """Starts Euclidean sweeps at each filter in turn."""
    every = cuda.filters.filters_for
    monkeypatch.setattr(cuda.sweep, "filters_for", lambda *args: iter([*every(*args)][request.param - 3 :]))
    return request.param


@pytest.mark.sanitize
def test_each_filter_in_many_small_panels(cuda, monkeypatch, launches, dropped):
    monkeypatch.setattr(cuda.sweep, "_MOST_PAIRS", 1)
    monkeypatch.setattr(cuda.sweep, "LEAST_REVIEWED", 0)
    case = cuda.case("sweep", blobs(300, 6, np.float32))
    case.check_all()
    case.check_components(case.radius_for(20), 4, np.arange(300) % 3)
    assert filters_used(launches)[0] in [HALF, FLOAT, EXACT][dropped : max(2, dropped + 1)]


@pytest.mark.sanitize
def test_long_lines_of_the_mask(cuda):
    X = cloud(6000, 70, np.float32)
    search, queries = cuda.search("sweep", X), X[:3] + np.float32(0.1)
    found = search.k_nearest(rows_for(search._x.backend, queries, EUCLIDEAN), 5, np.dtype(np.float32))
    assert_array_equal(found.rows.get(), oracles.brute_nearest(oracles.brute_keys(queries, X, EUCLIDEAN), 5))


@pytest.mark.parametrize("width", [32, 33, 96, 97])
def test_the_half_filter_passes_near_pairs_and_few_others(cuda, gpu_backend, cupy, width):
    """Over several tiles of rows. Queries of up to three chunks stay in shared memory, and others do not."""
    X = cloud(300, width, np.float32)
    keys = oracles.brute_keys(X[:140], X, EUCLIDEAN)
    limits = np.median(keys, axis=1)
    rows = rows_for(gpu_backend, X, EUCLIDEAN)
    half = cuda.filters.HalfFilter(rows, rows, cuda.filters.Frame.of(rows))
    listed, mask = cupy.asarray(np.arange(300, dtype=np.int32)), cupy.zeros((256, 6), np.uint64)
    half.write_mask(half.pack(listed[:140], cupy.asarray(limits), None), half.pack(listed, None, None), mask)
    passed = np.unpackbits(mask.get().view(np.uint8), axis=1, bitorder="little")[:140, :300]
    assert passed[keys <= limits[:, None]].all()
    assert not passed[keys > 1.01 * limits[:, None]].any()


@pytest.mark.usefixtures("dropped")
def test_a_shell_just_inside_and_outside_the_radius(cuda):
    """Only the centre is core, so each label shows one pair. At this distance rounding the rows errs most."""
    shell = cloud(120, 6, np.float64)
    shell *= (1 + np.resize([-1e-12, 1e-12], (120, 1))) / np.linalg.norm(shell, axis=1, keepdims=True)
    cuda.case("sweep", np.vstack([np.zeros(6), shell])).check_components(1.0, 50)


@pytest.mark.usefixtures("dropped")
def test_pairs_just_inside_and_outside_the_radius(cuda):
    """Far from the frame's origin and of one sign, where halves and their truncated sums err most."""
    random = np.random.default_rng(0)
    firsts = random.uniform(1, 2, (60, 96)) * np.where(np.arange(60) % 2, 1, -1)[:, None]
    steps = np.abs(random.normal(size=firsts.shape))
    steps *= (1 + np.resize([-1e-9, 1e-9, -1e-5], (60, 1))) / np.linalg.norm(steps, axis=1, keepdims=True)
    for length in (0.5, 1e-3, 1e-6):
        cuda.case("sweep", np.vstack([firsts, firsts + length * steps])).check_components(length**2, 2)


@pytest.mark.parametrize(
    ("dtype", "spread", "expected"),
    [
        (np.float32, 0.15, [HALF]),
        (np.float32, 1e-4, [HALF, FLOAT]),
        (np.float64, 1e-11, [HALF, FLOAT, EXACT]),
    ],
)
def test_a_filter_that_passes_too_much_is_dropped(emulator, monkeypatch, dtype, spread, expected):
    from gpuclust.backends import select
    from gpuclust.backends.cuda.search import sweep

    monkeypatch.setattr(sweep, "LEAST_REVIEWED", 0)
    case = Case(select.open_backend("cuda:0"), blobs(700, 16, dtype, spread, n_groups=3))
    case.check_nearest(2)
    assert filters_used(emulator.log) == expected


def test_a_card_without_the_tensor_instruction_filters_in_float32(emulator):
    from gpuclust.backends import select

    emulator.card.compute_capability = (7, 5)
    Case(select.open_backend("cuda:0"), blobs(100, 16, np.float32)).check_nearest(3)
    assert filters_used(emulator.log) == [FLOAT]


@pytest.mark.parametrize(
    ("intrinsic", "width", "metric", "route"),
    [
        (3, 3, EUCLIDEAN, "TreeSearch"),
        (2, 2, HAVERSINE, "TreeSearch"),
        (2, 10, EUCLIDEAN, "TreeSearch"),
        (3, 10, COSINE, "TreeSearch"),
        (10, 10, EUCLIDEAN, "SweepSearch"),
    ],
)
def test_the_route_follows_the_intrinsic_dimensions(gpu_backend, intrinsic, width, metric, route):
    X = cloud(10_000, intrinsic, np.float32) @ np.linalg.qr(cloud(width, width, np.float32))[0][:intrinsic]
    assert type(gpu_backend.search(rows_for(gpu_backend, X, metric), metric)).__name__ == route


@pytest.mark.sanitize
@pytest.mark.parametrize("count", [1, 8, 9, 512, 513, 4500])
def test_the_tree_holds_each_row_once_in_tight_boxes(cuda, gpu_backend, count):
    X = uniform(count, 3)
    tree = cuda.tree.Tree(gpu_backend.upload(X))
    rows, points, boxes = tree.rows.get(), tree.points.get(), tree.boxes.get()
    assert_array_equal(np.sort(rows), np.arange(count))
    assert_array_equal(points, X[rows])
    for level in range(tree.depth + 1):
        starts = np.arange(0, count, cuda.tree.LEAF_ROWS << (tree.depth - level))
        want = np.stack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)], axis=-1)
        assert_array_equal(boxes[1 << level :][: len(starts)], want)


def steps_of_each_search(cuda, X, radius):
    search = cuda.search("tree", X)
    floors = search.kth_keys(10)
    actions = (
        lambda: search.kth_keys(10),
        lambda: search.radius_components(radius, None, 10),
        lambda: grow(search.forest(floors)),
    )
    return np.array([cuda.steps_a_row(search, action) for action in actions])


def test_ten_times_the_rows_take_under_fifteen_times_the_steps(cuda):
    few, many = (steps_of_each_search(cuda, uniform(n, 2), 30 / (np.pi * n)) for n in (3000, 30_000))
    assert (many[:2] < 1.5 * few[:2]).all()
    assert (many < [120, 150, 600]).all()


HARD_TABLES = {
    "a wide radius": (lambda X: X, 0.09),
    "a tiny radius": (lambda X: X, 1e-30),
    "a far outlier": (lambda X: np.vstack([X, [1e30, -1e30]]), 1e-3),
    "a far offset": (lambda X: X.astype(np.float64) + 1e11, 1e-3),
    "equal rows": (np.ones_like, 0.0),
    "two crowds": (lambda X: np.round(X[:, :1]), 0.5),
    "growing gaps": (lambda X: 1e9 ** X[:, :1], 1.0),
}


@pytest.mark.parametrize("name", HARD_TABLES)
def test_hard_tables_take_few_steps(cuda, name):
    make, radius = HARD_TABLES[name]
    assert (steps_of_each_search(cuda, make(uniform(8000, 2)), radius) < [200, 200, 600]).all()  # of 8,000


def test_counting_stops_at_a_core_row_and_takes_crowds_whole(cuda, gpu_backend):
    search, weights = cuda.search("tree", uniform(8000, 2)), np.ones(8000, np.int64)
    stopping = cuda.steps_a_row(search, lambda: search.radius_components(0.09, None, 10))
    weights[0] = -8000  # no count can stop now
    placed = gpu_backend.upload(weights)
    counting_all = cuda.steps_a_row(search, lambda: search.radius_components(0.09, placed, 10))
    neighbors = 0.2 * 8000
    assert 3 * stopping < counting_all < neighbors


def test_crowded_links_take_several_rounds_to_the_same_result(cuda, monkeypatch, launches):
    monkeypatch.setattr(cuda.tree_search, "_FIRST_LINKS", 1)
    case = cuda.case("tree", blobs(900, 2, np.float32))
    case.check_components(case.radius_for(20), 12)
    assert launches.kernels.count("tree_links") > 2


def test_walks_split_into_launches(cuda, monkeypatch, launches):
    monkeypatch.setattr(cuda.tree, "_THREADS_A_MULTIPROCESSOR", 1)
    monkeypatch.setattr(cuda.tree_search, "_SPARE_HEAP_ENTRIES", 40 * 130)
    case = cuda.case("tree", blobs(700, 2, np.float32))
    case.check_all(k=40)
    assert launches.kernels.count("tree_cores") > 1


@pytest.mark.parametrize("n_groups", [1, 12])
def test_few_passes_over_all_pairs_and_few_rechecks(cuda, n_groups):
    count = 900
    search = cuda.search("sweep", blobs(count, 24, np.float32, n_groups=n_groups))
    floors = search.kth_keys(10)
    measured, wasted = search.sweep.tallies.get()
    assert search.sweep.pairs == count**2
    assert measured < 170 * count
    assert wasted < 3 * count
    grow(search.forest(floors))
    assert search.sweep.pairs < (1.2 if n_groups == 1 else 2.5) * count**2

    for radius in (float(np.median(floors.get())), np.inf):
        search = cuda.sweep_search.SweepSearch(search._x, EUCLIDEAN)
        search.radius_components(radius, None, 10)
        assert search.sweep.pairs < 0.75 * count**2
        assert search.sweep.tallies.get()[0] < 130 * count


def test_core_rows_retire_from_a_weighted_count(cuda, monkeypatch, gpu_backend):
    monkeypatch.setattr(cuda.sweep, "LEAST_REVIEWED", 0)
    search = cuda.search("sweep", cloud(900, 8, np.float32))
    search.radius_components(np.inf, gpu_backend.upload(np.ones(900, np.int64)), 10)
    assert search.sweep.pairs < 0.9 * 900**2


def test_equal_rows_are_not_swept_again(cuda):
    count = 3000
    search = cuda.search("sweep", cloud(3, 20, np.float32)[np.arange(count) % 3])
    search.radius_components(1.0, None, 10)
    grow(search.forest(search.kth_keys(10)))
    assert search.sweep.pairs < 60 * count


@pytest.mark.parametrize(("route", "count", "width"), [("tree", 6000, 3), ("sweep", 600, 16)])
def test_only_counters_reach_the_host(emulator, route, count, width):
    from gpuclust.backends import select

    backend = select.open_backend("cuda:0")
    search = backend.search(rows_for(backend, blobs(count, width, np.float32), EUCLIDEAN), EUCLIDEAN)
    search.radius_components(0.01, None, 5)
    emulator.log.clear()
    rounds = grow(search.forest(search.kth_keys(5)))
    assert type(search).__name__.lower().startswith(route)
    assert rounds <= np.log2(count)
    assert emulator.log.bytes_to_host < 20 * rounds
    assert emulator.log.peak_bytes < 1500 * count


def test_long_lists_for_the_kth_keys_come_in_batches(cuda, monkeypatch):
    for name, value in (("_ALWAYS_LISTED", 20), ("_MOST_ENTRIES", 0), ("_BATCH_ENTRIES", 51 * 30)):
        monkeypatch.setattr(list_limits, name, value)
    case = cuda.case("sweep", blobs(120, 5, np.float32))
    case.check_forest(case.check_kth_keys(30))
    assert case.search._near.k < 30
