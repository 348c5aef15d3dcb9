"""Long jobs on the CPU: Ctrl-C, the progress bar, memory, forks and threads."""

import _thread
import io
import multiprocessing
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuclust
from gpuclust import KMeans, MiniBatchKMeans, kmeans_plusplus, pairwise_distances, silhouette_score
from gpuclust.algorithms import progress
from tests.kmeans_cases import REALS, mixture

X, _ = mixture(300, 4, 5)


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setenv("GPUCLUST_DEVICE", "cpu")


def noise(n, width, dtype=np.float32):
    return np.random.default_rng(0).random((n, width), dtype)


LONG_JOBS = {
    "assigning": lambda table: KMeans(len(table) // 10, init=table[::10]).fit(table),
    "seeding": lambda table: kmeans_plusplus(table, len(table) // 2),
    "batches": lambda table: MiniBatchKMeans(max_iter=len(table) // 10, max_no_improvement=None).fit(table),
    "silhouette": lambda table: silhouette_score(table, np.arange(len(table)) % 5),
}


@pytest.mark.parametrize("job", LONG_JOBS.values(), ids=LONG_JOBS)
def test_ctrl_c_stops_a_job_that_would_take_minutes(job):
    table = noise(400_000, 32)
    job(table[:200])  # compiles
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, _thread.interrupt_main)
    start = time.thread_time()  # unlike the wall clock, this does not run while the machine is busy elsewhere
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            job(table)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.thread_time() - start < 1.5
    job(table[:200])


class Terminal(io.StringIO):
    def isatty(self):
        return True


class NotebookCell(io.StringIO):
    __module__ = "ipykernel.iostream"


class Logger:
    """Stands in for the error stream with nothing but `write`."""

    def __init__(self):
        self._text = io.StringIO()
        self.write, self.getvalue = self._text.write, self._text.getvalue


def shown_by(model, stream, quiet_seconds):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(progress, "_QUIET_SECONDS", quiet_seconds)
        patch.setattr(sys, "stderr", stream)
        model.fit(X)
    return stream.getvalue()


@pytest.mark.parametrize("stream", [Terminal, NotebookCell])
def test_a_long_fit_shows_a_bar_and_wipes_it(stream):
    shown = shown_by(KMeans(5), stream(), 0)
    assert "KMeans: seeding" in shown
    assert "KMeans: iterating" in shown
    assert not shown.rstrip("\r").rpartition("\r")[2].strip()
    assert "MiniBatchKMeans: batches" in shown_by(MiniBatchKMeans(5), stream(), 0)


@pytest.mark.parametrize(
    ("stream", "quiet_seconds", "verbose"),
    [(Terminal, 1e6, 0), (Terminal, 0, 1), (io.StringIO, 0, 0), (Logger, 0, 0)],
)
def test_no_bar_for_a_short_verbose_or_unwatched_fit(stream, quiet_seconds, verbose):
    assert shown_by(KMeans(5, verbose=verbose), stream(), quiet_seconds) == ""


def peak_bytes(job, table):
    """The kernels allocate nothing themselves, so NumPy's arrays are all there is."""
    job(table[:2000])  # compiles
    tracemalloc.start()
    try:
        job(table)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    "model",
    [
        KMeans(200, max_iter=2, n_init=2),
        KMeans(200, init="k-means||", max_iter=2),
        MiniBatchKMeans(200, max_iter=1),
    ],
)
def test_kmeans_holds_at_most_one_copy_of_the_table(model, dtype):
    table = noise(50_000, 48, dtype)
    assert peak_bytes(model.fit, table) < table.nbytes + 100 * len(table)


@pytest.mark.parametrize("dtype", REALS)
def test_kmeans_on_a_gpu_holds_at_most_one_copy_of_the_table(emulator, cupy, launches, dtype):
    peaks = []
    for n in (2000, 4000):
        table = cupy.asarray(noise(n, 32, dtype))
        launches.clear()
        KMeans(70, init=table[:70], max_iter=1, device="cuda").fit(table)
        peaks.append(launches.peak_bytes - table.nbytes)
    assert 0 < (peaks[1] - peaks[0]) / 2000 < 32 * table.itemsize + 100


@pytest.mark.parametrize("cluster_size", [2, 1000])
def test_silhouette_memory_is_linear_whatever_the_number_of_clusters(cluster_size):
    """A tenth of 200,000 rows, in a tenth of 500 MB."""

    def score(table):
        silhouette_score(table, np.arange(len(table)) // cluster_size)

    assert peak_bytes(score, noise(20_000, 8)) < 50e6


def results(seed):
    table = mixture(6000, 8, 20, seed)[0]
    model = KMeans(20, random_state=0, max_iter=10).fit(table)
    distances = pairwise_distances(table[:800])
    return model.inertia_, silhouette_score(table[:2000], model.labels_[:2000]), distances.sum()


def other_labels(seed):
    table = mixture(3000, 4, 20, seed)[0]
    mixed = np.column_stack([table, table[:, 0] > 0])
    fits = [
        MiniBatchKMeans(20, random_state=0, max_iter=2).fit(table),
        gpuclust.DBSCAN(0.6).fit(table),
        gpuclust.HDBSCAN(cluster_selection_method="leaf", copy=True).fit(table),
        gpuclust.AgglomerativeClustering(20).fit(table),
        gpuclust.AgglomerativeClustering(20, linkage="average").fit(table[:1500]),
        gpuclust.KPrototypes(20, categorical_features=[4], max_iter=5, n_init=1, random_state=0).fit(mixed),
    ]
    assert all(fit.labels_.max() > 0 for fit in fits)
    return [fit.labels_.tobytes() for fit in fits]


each_job = pytest.mark.parametrize("job", [results, other_labels])


@each_job
def test_threads_may_call_at_once(job):
    expected = [job(seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(job, range(6))) == expected


@each_job
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_after_a_fit_can_fit(job):
    expected = job(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(job, (0,)).get(timeout=60) == expected
