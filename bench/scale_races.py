"""The races of k-means on a file larger than the heap, on a Dask cluster, and streamed to a GPU."""

import functools
import importlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import gpuclust
from bench import checks, gpu
from bench.data import Shape, distinct_rows, load, mixture
from bench.engine_contestants import ITERATIONS
from bench.race import OURS, Contestant, Race, Verdict, installed

HEAP_BYTES = 1_500_000_000

_FILES = [mixture(23_500_000, 32, 64), mixture(188_000_000, 4, 16)]  # 3 GB each
_FILE_ITERATIONS = 10
_WRITTEN_VALUES = 2**24
_MOST_TIMES_IN_MEMORY = 1.5
_PARTITIONED = [mixture(2_000_000, 32, 50), mixture(8_000_000, 4, 16)]
_PARTITIONS = 8
_STREAMED = mixture(16_000_000, 64, 64)
_STREAMED_ITERATIONS = 20
_OTHER_PASSES = 4  # the check of the values, the last assignment, the inertia and the labels
_LEAST_SHARE_OF_BANDWIDTH = 0.8


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    if sys.platform == "linux":  # only there does the heap's limit spare a mapped file
        for shape in (shape.shrunk(most_rows) for shape in _FILES):
            build = partial(_mapped, shape, seed)
            yield Race("KMeans, file, capped heap", f"{shape} float32", 1 / _MOST_TIMES_IN_MEMORY, build)
    if installed("distributed"):
        for shape in (shape.shrunk(most_rows) for shape in _PARTITIONED):
            build = partial(_partitioned, shape, seed)
            yield Race("KMeans, two Dask workers", f"{shape} float32", 2, build, tidy=_stop_cluster)


def gpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    shape = _STREAMED.shrunk(most_rows)
    n_bytes = 4 * shape.rows * shape.columns
    seconds = (_STREAMED_ITERATIONS + _OTHER_PASSES) * n_bytes / _bandwidth(min(n_bytes, 2**28))
    build, most_seconds = partial(_streamed, shape, seed), seconds / _LEAST_SHARE_OF_BANDWIDTH
    yield Race("KMeans, streamed", f"{shape} float32", None, build, most_seconds=most_seconds)


def _model(start: np.ndarray, iterations: int, device: str = "cpu") -> gpuclust.KMeans:
    return gpuclust.KMeans(len(start), init=start, n_init=1, max_iter=iterations, tol=0, device=device)


@functools.cache
def _folder() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="gpuclust-bench-")


def _mapped(shape: Shape, seed: int) -> dict[str, Contestant]:
    """Each fits in a process of its own, which outlasts the calls. The peer is gpuclust on a loaded copy."""
    path, part = Path(_folder().name) / "rows.npy", shape._replace(rows=_WRITTEN_VALUES // shape.columns)
    rows, random = load(part.shrunk(shape.rows), "float32", seed), np.random.default_rng(seed)
    path.unlink(missing_ok=True)
    table = np.lib.format.open_memmap(path, "w+", np.float32, (shape.rows, shape.columns))
    for first in range(0, shape.rows, len(rows)):
        block = table[first : first + len(rows)]
        block[:] = rows[: len(block)] + 0.1 * random.standard_normal(block.shape, np.float32)
    table.flush()
    start, sample, answers = distinct_rows(rows, shape.k, seed), checks.sample_of(shape.rows), set()

    def check(answer: tuple[np.ndarray, np.ndarray, float]) -> Verdict:
        centers, labels, inertia = answer
        answers.add((centers.tobytes(), inertia))  # both must give the same bits
        return Verdict(checks.wrong_labels(table[sample], centers, labels) + len(answers) - 1)

    def contestant(is_capped: bool) -> Contestant:
        process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return Contestant(lambda: process.submit(_fit_file, path, start, sample, is_capped).result(), check)

    return {OURS: contestant(True), "gpuclust in memory": contestant(False)}


def _fit_file(path: Path, start: np.ndarray, sample: np.ndarray, is_capped: bool) -> tuple:
    model = _model(start, _FILE_ITERATIONS).fit(_opened(path, is_capped))
    return model.cluster_centers_, model.labels_[sample], model.inertia_


@functools.cache
def _opened(path: Path, is_capped: bool) -> np.ndarray:
    if is_capped:
        resource = importlib.import_module("resource")
        resource.setrlimit(resource.RLIMIT_DATA, (HEAP_BYTES, HEAP_BYTES))
    return np.load(path, mmap_mode="r" if is_capped else None)


@functools.cache
def _client() -> Any:
    """Not the default client, so that other races never meet it."""
    distributed = importlib.import_module("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    return distributed.Client(cluster, set_as_default=False)


def _stop_cluster() -> None:
    """Its scheduler runs in this process, even when idle."""
    _client().shutdown()
    _client.cache_clear()


def _partitioned(shape: Shape, seed: int) -> dict[str, Contestant]:
    dask, client = importlib.import_module("dask"), _client()
    X = load(shape, "float32", seed)
    start, arrays = distinct_rows(X, shape.k, seed), importlib.import_module("dask.array")
    blocks = np.array_split(X, _PARTITIONS)
    parts = zip(client.scatter(blocks, hash=False), blocks, strict=True)
    table = client.persist(
        arrays.concatenate([arrays.from_delayed(part, block.shape, X.dtype) for part, block in parts])
    )

    def contestant(model: Any) -> Contestant:
        def fit() -> tuple[np.ndarray, np.ndarray]:
            with dask.config.set(scheduler=client), client.as_current():
                return model.fit(table).cluster_centers_, model.labels_.compute()

        return Contestant(fit, lambda answer: Verdict(checks.wrong_labels(X, *answer)))

    contestants = {OURS: contestant(_model(start, ITERATIONS))}
    if peer := installed("dask_ml.cluster"):
        contestants["dask-ml"] = contestant(peer.KMeans(shape.k, init=start, max_iter=ITERATIONS, tol=0))
    return contestants


@functools.cache
def _bandwidth(n_bytes: int) -> float:
    """Bytes a second from pinned memory to the GPU."""
    cupy = importlib.import_module("cupy")
    source = np.frombuffer(cupy.cuda.alloc_pinned_memory(n_bytes), np.uint8, n_bytes)
    target, laps = cupy.empty(n_bytes, np.uint8), []
    for _ in range(7):
        started = time.perf_counter()
        target.set(source)
        cupy.cuda.get_current_stream().synchronize()
        laps.append(time.perf_counter() - started)
    return n_bytes / statistics.median(laps)


def _streamed(shape: Shape, seed: int) -> dict[str, Contestant]:
    X = load(shape, "float32", seed)
    model = _model(distinct_rows(X, shape.k, seed), _STREAMED_ITERATIONS, gpu.DEVICE)

    def fit() -> gpuclust.KMeans:
        with mock.patch.dict(os.environ, GPUCLUST_MEMORY_LIMIT=str(max(X.nbytes // 2, 400_000))):
            return model.fit(X)

    def check(fitted: gpuclust.KMeans) -> Verdict:
        rate = _bandwidth(min(X.nbytes, 2**28)) / 1e9
        remark = f"({fitted.n_iter_} + {_OTHER_PASSES} passes; a pinned copy moves {rate:.1f} GB/s)"
        return Verdict(checks.wrong_labels(X, fitted.cluster_centers_, fitted.labels_), remark)

    return {OURS: gpu.contestant(fit, check)}
