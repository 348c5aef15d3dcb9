"""The CPU's merging at sizes where it shares work, rebuilds and changes its space: bits, work and memory."""

import _thread
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

from gpuclust import linkage
from gpuclust.algorithms.progress import Progress
from gpuclust.backends import threads
from gpuclust.backends.cpu.merging import choice
from gpuclust.backends.protocol import Metric
from gpuclust.backends.select import open_backend
from tests.linkage_oracles import chain, grid, star
from tests.oracles import as_rows


def normal(count, width):
    return np.random.default_rng([count, width]).normal(size=(count, width))


def tree(X, method):
    return linkage(X, method, device="cpu")


@pytest.mark.parametrize("width", [2, 24])
@pytest.mark.parametrize("method", ["ward", "average", "complete", "centroid"])
def test_scipys_tree_on_any_number_of_threads(method, width, monkeypatch):
    X = normal(1700, width)
    with threads.limited_to(1):
        alone = tree(X, method)
    assert_allclose(alone, hierarchy.linkage(X, method), rtol=1e-10)
    monkeypatch.setattr(choice, "workers_for", lambda _: 3)
    assert_array_equal(tree(X, method), alone)


HARD = {
    "ties": np.random.default_rng(0).integers(0, 4, (1500, 6)) * 0.1,
    "far groups": normal(1200, 6) + 1e9 * normal(4, 6).repeat(300, axis=0),
    "heavy tails": normal(1200, 6) ** 9,
    "offset grid": grid(12, 10, 8, 2) + 2.0**50,
}


@pytest.mark.parametrize("method", ["ward", "median"])
@pytest.mark.parametrize("table", HARD)
def test_boxes_and_panels_give_the_same_bits(table, method, monkeypatch):
    by_panels = tree(HARD[table], method)
    monkeypatch.setattr(choice, "_NARROW", 99)
    assert_array_equal(tree(HARD[table], method), by_panels)


def finished_merging(X, method):
    backend = open_backend("cpu")
    merging = backend.merging(as_rows(backend, X), Metric("euclidean"), method, np.ones(len(X)))
    while merging.advance() > 1:
        pass
    return merging


@pytest.mark.parametrize("method", ["ward", "average", "complete", "centroid"])
@pytest.mark.parametrize("X", [chain(2000), grid(2000), star(300)], ids=["chain", "line", "star"])
def test_searches_grow_only_as_the_rows_do(X, method):
    assert finished_merging(X, method).n_searches < 8 * len(X)


@pytest.mark.parametrize("width", [3, 30])
def test_a_long_chain_never_meets_all_rows(width, monkeypatch):
    sizes, build = [], choice.Panels.of

    def note_size(centroids, frame, agenda, n_workers):
        sizes.append(len(agenda.live_names()))
        return build(centroids, frame, agenda, n_workers)

    monkeypatch.setattr(choice.Panels, "of", note_size)
    finished_merging(chain(20_000, width), "ward")
    assert max(sizes, default=0) < 2000


@pytest.mark.parametrize("X", [normal(100_000, 3), normal(4000, 20)], ids=["boxes", "panels"])
def test_ward_takes_linear_memory(X):
    tree(X[:50], "ward")
    tracemalloc.start()
    try:
        heights, peak = tree(X, "ward")[:, 2], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(X) * (200 + 60 * X.shape[1])
    assert (heights**2).sum() / 2 == pytest.approx(((X - X.mean(axis=0)) ** 2).sum(), rel=1e-10)


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_ctrl_c_stops_a_job_that_would_take_minutes(method, monkeypatch):
    X, timer = normal(300_000, 24), threading.Timer(0.2, _thread.interrupt_main)
    want, starts = tree(X[:200], method), []

    def interrupt_soon(*_):
        if not starts:
            starts.append(time.thread_time())
            timer.start()

    monkeypatch.setattr(Progress, "reach", interrupt_soon)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tree(X, method)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.thread_time() - starts[0] < 1
    assert_array_equal(tree(X[:200], method), want)
