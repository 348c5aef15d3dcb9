"""Memory-mapped tables are read block by block, with the answers of tables in memory."""

import sys
import tracemalloc

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import KMeans, MiniBatchKMeans
from gpuclust.algorithms import draws, lloyd
from gpuclust.backends import host_memory
from gpuclust.backends.cpu.center_groups import Centers
from gpuclust.backends.partitioned import local, sources
from gpuclust.backends.partitioned.tree import Crown, descend, first_row, piece_sums
from gpuclust.backends.protocol import Rows
from gpuclust.backends.select import open_backend
from gpuclust.estimators import spread
from tests.scale_cases import FITS, LABELS, START, X, assert_same_fit, fitted

SCORES = gpuclust.calinski_harabasz_score, gpuclust.davies_bouldin_score


@pytest.fixture
def mapped(tmp_path):
    def save(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    return save


@pytest.fixture
def cramp(monkeypatch):
    def set_room(free_bytes, block_bytes=10_000):
        for module in (spread, local, host_memory):
            monkeypatch.setattr(module, "free_host_bytes", lambda: free_bytes)
        monkeypatch.setattr(spread, "_shelf_bytes", lambda cost: 0)
        monkeypatch.setattr(spread, "CPU_BLOCK_BYTES", block_bytes)
        monkeypatch.setattr(sources, "_COPIED_BYTES", block_bytes)

    return set_room


@pytest.mark.parametrize("free", [0, 7_000, 15_000, 10**9], ids=["no bounds", "some", "all", "whole"])
@pytest.mark.parametrize("name", FITS)
def test_a_mapped_fit_has_the_same_bits_with_any_room(mapped, cramp, name, free):
    cramp(free)
    assert_same_fit(fitted(name, mapped(X)), fitted(name, X))


@pytest.mark.parametrize(
    "table",
    [
        np.asfortranarray(X),
        X.astype(">f4"),
        X.astype(np.float16),
        (X * 9).astype(np.int8),
        X > 0,
        X * np.float64(1e200),
    ],
    ids=["columns", "big-endian", "half", "int8", "bool", "huge"],
)
def test_any_type_and_layout(mapped, cramp, table):
    cramp(10**9)
    for view in (np.s_[:], np.s_[::-1, ::2]):
        file, array = mapped(table)[view], table[view]
        model = fitted("k-means++", file)
        assert_same_fit(model, fitted("k-means++", array))
        assert_array_equal(model.predict(file), model.labels_)
        assert_allclose(model.transform(file), model.transform(array), rtol=2e-5, strict=True)
        for score in SCORES:
            assert score(file, LABELS.astype(str)) == score(array, LABELS.astype(str))


@pytest.mark.parametrize("budget", ["60kB", "1GB"])
def test_a_map_reaches_a_gpu_converted(gpu, mapped, monkeypatch, budget):
    monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", budget)
    model = fitted("given start", mapped(np.asfortranarray(X, ">f4")), gpu, max_iter=2)
    assert_same_fit(model, fitted("given start", X, max_iter=2))


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_nothing_as_long_as_a_narrow_table_is_allocated(mapped, cramp, monkeypatch, dtype):
    def run(table, labels):
        for init in ("k-means++", "k-means||", "random", [[0, 0], [1e4, 0], [2e4, 0]]):
            model = KMeans(3, init=init, n_init=1, max_iter=2, random_state=0, device="cpu").fit(table)
        MiniBatchKMeans(3, batch_size=64, max_no_improvement=0, device="cpu").fit(table).partial_fit(table)
        return model.score(table), model.predict(table)[-1], [score(table, labels) for score in SCORES]

    table = np.random.default_rng(0).normal(0, 99, (2**20, 2)).astype(dtype)
    labels = (table[:, 0] > 0).astype(np.int8)
    for module, name in (
        (draws, "_MOST_LISTED_ROWS"),
        (lloyd, "_MOST_ROWS_TO_GATHER"),
        (host_memory, "SURELY_FITS"),
    ):
        monkeypatch.setattr(module, name, 100)
    expected, file = run(table, labels), mapped(table)
    cramp(2**18, 2**20)
    run(file[:20_000], labels[:20_000])  # compiles
    tracemalloc.start()
    try:
        assert run(file, labels) == expected
        assert tracemalloc.get_traced_memory()[1] < 4 * len(table)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("free", [0, 10**9])
def test_bad_values_are_located(mapped, cramp, free):
    cramp(free)
    spoilt = X.copy()
    spoilt[10, 0], spoilt[650, 3] = np.inf, np.nan
    with pytest.raises(ValueError, match="NaN, first in row 650, column 3"):
        KMeans(6).fit(mapped(spoilt))
    with pytest.raises(ValueError, match="NaN, first in row 650, column 3"):
        gpuclust.silhouette_score(mapped(spoilt), LABELS, sample_size=5, random_state=0)
    with pytest.raises(ValueError, match="Number of labels is 1"):
        SCORES[0](mapped(X), LABELS * 0)


def test_a_callable_start_reads_the_map_itself(mapped):
    def start(table, n_clusters, random_state):
        assert np.shares_memory(table, file)
        return START

    file = mapped(X)
    assert_same_fit(fitted("given start", file, init=start, n_init=1), fitted("given start", X))


def test_repeated_rows_converge_with_empty_clusters(mapped, cramp):
    cramp(0)
    table = np.repeat(X[:4], 175, axis=0)
    with pytest.warns(match=r"distinct clusters \(4\)"):
        assert_same_fit(fitted("given start", mapped(table)), fitted("given start", table))


def test_far_rows_found_by_block_refill_empty_clusters_alike(mapped, cramp, monkeypatch):
    cramp(0)
    gathered = fitted("empty clusters", X)
    monkeypatch.setattr(lloyd, "_MOST_ROWS_TO_GATHER", 0)
    model = fitted("empty clusters", mapped(X))
    assert_same_fit(model, fitted("empty clusters", X))
    assert sorted(model.cluster_centers_.tolist()) == sorted(gathered.cluster_centers_.tolist())


@pytest.mark.parametrize("seed", range(8))
def test_tree_sums_and_draws_do_not_depend_on_the_blocks(seed):
    rng, backend = np.random.default_rng(seed), open_backend("cpu")
    table = rng.normal(size=(rng.integers(2, 300), 1)) ** 9
    table[rng.random(len(table)) < 0.4] = 0
    coverage = backend.coverage(Rows(backend, table, backend.extent(table)), None)
    total, masses = coverage.add(np.zeros((1, 1))), table[:, 0] ** 2
    starts = np.unique([0, *rng.integers(len(table), size=seed)]).tolist()
    parts = zip(np.split(masses, starts[1:]), starts, strict=True)
    crown, uniforms = Crown([piece_sums(*part) for part in parts], len(table)), np.r_[0, rng.random(30) ** 5]
    assert crown.total == total
    for uniform, row in zip(uniforms, coverage.draw(uniforms), strict=True):
        node, target = crown.locate(uniform)
        assert descend(masses[first_row(node) :], first_row(node), node, np.array([target])) == row


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7, 48, 64, 1000, 65_537, 300_001])
def test_equal_chances_need_no_list_of_rows(monkeypatch, n_rows):
    running = np.full(n_rows, 1 / n_rows).cumsum()
    running /= running[-1]
    close = np.r_[0, running[:-1], np.nextafter(running, 0)]
    assert_array_equal(draws._Ramp(1 / n_rows, n_rows).pick(close), running.searchsorted(close, side="right"))
    monkeypatch.setattr(draws, "_MOST_LISTED_ROWS", 0)
    size = min(n_rows, 900)
    expected = np.random.RandomState(0).choice(n_rows, size, replace=False, p=np.full(n_rows, 1 / n_rows))
    assert_array_equal(draws.RowSampler(n_rows, None).draw_distinct(np.random.RandomState(0), size), expected)


def test_bounds_shrink_to_the_room_for_a_row():
    centers = np.random.default_rng(0).normal(size=(1024, 32))
    assert Centers.arrange(centers, grouped=True).n_groups > 20
    for room, most_groups in ((0, 1), (12, 1), (24, 4)):
        with host_memory.row_state_limited_to(room):
            assert Centers.arrange(centers, grouped=True).n_groups == most_groups


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's limit is read")
def test_free_memory_allows_for_a_capped_heap():
    process = psutil.Process()
    limits = process.rlimit(psutil.RLIMIT_DATA)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 2**28, limits[1]))
    try:
        free, vector = host_memory.free_host_bytes(), host_memory.roomy_vector(2**27, np.dtype(np.int32))
    finally:
        process.rlimit(psutil.RLIMIT_DATA, limits)
    assert 2**27 < free < 2**29
    assert host_memory.is_mapped(vector)
