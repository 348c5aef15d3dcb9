"""Tables larger than the GPU's budget give the answers of those that fit."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import KMeans, MiniBatchKMeans
from gpuclust.backends.budget import memory_limit
from tests.emulator import KernelError, streams
from tests.scale_cases import FITS, LABELS, START, WEIGHTS, X, assert_same_fit, fitted

TINY = 50_000
GRID = np.random.default_rng(0).integers(-3, 4, (900, 3)).astype(np.float32)  # full of ties


@pytest.fixture
def limit(monkeypatch, request):
    """Sets the budget. On the emulator, the test must then stream and keep within it."""
    log, budgets = request.getfixturevalue("launches"), []

    def set_limit(n_bytes):
        budgets.append(n_bytes)
        monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", str(n_bytes))

    yield set_limit
    if log.peak_bytes is not None:
        machine = request.getfixturevalue("emulator")
        assert log.peak_bytes <= budgets[-1]
        assert machine.overlapped_launches
        assert not machine.copies


@pytest.mark.parametrize("name", FITS)
def test_a_streamed_fit_has_the_same_bits(gpu, limit, name):
    limit(TINY)
    model = fitted(name, X, gpu)
    assert model.device_ == gpu
    assert_same_fit(model, fitted(name, X))


def test_predictions_scores_and_partial_fits_stream(gpu, limit):
    limit(TINY)
    ours, expected = (MiniBatchKMeans(6, init=START, device=device) for device in (gpu, "cpu"))
    for model in (ours, expected):
        model.partial_fit(X, sample_weight=WEIGHTS).partial_fit(X[::-1])
    assert_array_equal(ours.cluster_centers_, expected.cluster_centers_)
    assert_array_equal(ours.predict(X), expected.predict(X))
    assert ours.score(X, sample_weight=WEIGHTS) == expected.score(X, sample_weight=WEIGHTS)
    for score in (gpuclust.calinski_harabasz_score, gpuclust.davies_bouldin_score):
        limit(22_000)
        assert score(X, LABELS, device=gpu) == pytest.approx(score(X, LABELS, device="cpu"), rel=1e-10)
    limit(TINY)


def test_an_iteration_sends_the_table_once_and_fetches_only_sums(emulator, limit):
    limit(100_000)
    table, traffic = np.tile(X, (3, 1)), []
    for max_iter in (1, 2):
        emulator.log.clear()
        KMeans(6, init=START, max_iter=max_iter, tol=0, device="cuda").fit(table)
        traffic.append(np.array([emulator.log.bytes_to_device, emulator.log.bytes_to_host]))
    sent, fetched = traffic[1] - traffic[0]
    assert table.nbytes < sent < 1.2 * table.nbytes
    assert fetched < len(table)


@pytest.mark.parametrize(("metric", "unit"), [("euclidean", 1), ("cosine", 1), ("sqeuclidean", 1e-150)])
def test_a_distance_matrix_streams(gpu, limit, metric, unit):
    limit(600_000)
    table = X[:400] if unit == 1 else X[:400] * np.float64(unit)
    found = gpuclust.pairwise_distances(table, metric=metric, device=gpu)
    expected = gpuclust.pairwise_distances(table, metric=metric, device="cpu")
    assert_allclose(found, expected, rtol=2e-5, strict=True)
    assert_array_equal(found, found.T)


def test_silhouettes_stream(gpu, limit, monkeypatch):
    monkeypatch.setattr("gpuclust.estimators.streamed_pairs.FEWEST_BLOCK_ROWS", 8)
    limit(80_000)
    table, labels = X[:320].astype(np.float64), np.r_[LABELS[:200], [90] * 117, 100:103]
    found = gpuclust.silhouette_samples(table, labels, device=gpu)
    assert_allclose(
        found, gpuclust.silhouette_samples(table, labels, device="cpu"), atol=1e-10, rtol=0, strict=True
    )


def test_only_a_silhouettes_sample_reaches_the_gpu(gpu, launches, monkeypatch):
    monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", "600kB")
    table, labels, options = np.tile(X, (50, 1)), np.tile(LABELS, 50), {"sample_size": 100, "random_state": 0}
    expected = gpuclust.silhouette_score(table, labels, device="cpu", **options)
    assert gpuclust.silhouette_score(table, labels, device=gpu, **options) == pytest.approx(
        expected, abs=1e-5
    )
    assert (launches.bytes_to_device or 0) < table.nbytes / 10


@pytest.mark.parametrize(
    ("rows", "queries"), [(GRID, GRID[:40] + 0.5), (GRID[:100], GRID)], ids=["X", "queries"]
)
def test_neighbors_stream_and_keep_the_order_of_ties(gpu, limit, rows, queries):
    limit(150_000)
    distances, found = gpuclust.nearest_neighbors(rows, 3, queries, device=gpu)
    expected = gpuclust.nearest_neighbors(rows, 3, queries, device="cpu")
    assert_array_equal(found, expected[1], strict=True)
    assert_allclose(distances, expected[0], rtol=2e-5, strict=True)


def test_what_cannot_stream_warns_once_or_raises_with_its_size(emulator, monkeypatch, cupy):
    monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", "10kB")
    for model in (gpuclust.DBSCAN(device="cuda"), KMeans(6, device="cuda")):
        with pytest.raises(MemoryError, match=r"needs \d+ kB .* GPUCLUST_MEMORY_LIMIT allows 10 kB"):
            model.fit(X)
    with pytest.warns(RuntimeWarning, match="using the CPU.*needs") as caught:
        assert {KMeans(6).fit(cupy.asarray(X)).device_ for _ in range(2)} == {"cpu"}
    assert len(caught) == 1


@pytest.mark.parametrize("budget", [TINY, 10**9], ids=["streamed", "whole"])
def test_device_memory_is_released_also_after_a_failure(emulator, monkeypatch, budget):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", str(budget))
    spoilt = X.copy()
    spoilt[650, 3] = np.nan
    gc.disable()
    try:
        model = KMeans(6, init=START, max_iter=1, device="cuda").fit(X)
        assert (emulator.card.used_bytes, emulator.pool_releases) == (0, budget == TINY)
        with pytest.raises(ValueError, match="NaN, first in row 650, column 3") as refusal:
            model.fit(spoilt)
        monkeypatch.setattr("gpuclust.backends.cuda.sums.Summands.moving", interrupt)
        with pytest.raises(KeyboardInterrupt) as interruption:
            model.fit(X)
        assert refusal.tb
        assert interruption.tb
        assert (emulator.card.used_bytes, emulator.pool_releases) == (0, 2 + (budget == TINY))
        assert not emulator.copies
    finally:
        gc.enable()


@pytest.mark.parametrize("wait", ["kernels for a copy", "a copy for kernels", "the host for a copy"])
def test_the_emulator_notices_each_missing_wait(emulator, monkeypatch, wait):
    def wait_event(stream, event):
        if (stream._name == "main") != (wait == "kernels for a copy"):
            original(stream, event)

    original = streams.Stream.wait_event
    if wait == "the host for a copy":
        monkeypatch.setattr(streams.Event, "synchronize", lambda event: None)
    else:
        monkeypatch.setattr(streams.Stream, "wait_event", wait_event)
    monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", str(TINY))
    with pytest.raises(KernelError, match="missing wait"):
        KMeans(6, init=START, max_iter=1, device="cuda").fit(X)


@pytest.mark.parametrize(
    ("text", "size"), [("123", 123), ("1.5GB", 15 * 10**8), (" 2 mib", 2**21), ("4e3", 4000)]
)
def test_the_limit_takes_units(monkeypatch, text, size):
    monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", text)
    assert memory_limit() == size


@pytest.mark.parametrize("text", ["-1", "half", "50%"])
def test_a_limit_that_is_no_size_is_refused(emulator, monkeypatch, text):
    monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", text)
    with pytest.raises(ValueError, match="GPUCLUST_MEMORY_LIMIT must be"):
        KMeans(6, device="cuda").fit(X)
