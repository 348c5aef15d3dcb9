"""How many threads the CPU backend may use."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

_LEAST_ROWS_FOR_THREADS = 30_000  # with fewer, they mostly wait for the GIL

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


@contextmanager
def limited_to(n_jobs: int | None) -> Iterator[None]:
    """Apply an `n_jobs` argument: -1 is all cores and -2 all but one, as in joblib. None is all too."""
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: pass a number of threads, or None for all cores.")
    token = _n_jobs.set(n_jobs)
    try:
        yield
    finally:
        _n_jobs.reset(token)


def thread_count() -> int:
    """All cores, unless `n_jobs`, OMP_NUM_THREADS or `threadpoolctl.threadpool_limits` says fewer."""
    # OpenMP read the variable as it loaded. A local Dask cluster sets it later, for its workers.
    limits = [_cores(), *(library.num_threads for library in _openmp().lib_controllers)]
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if len(limits) == 1 and requested.isdigit():
        limits.append(int(requested))
    if (n_jobs := _n_jobs.get()) is not None:
        limits.append(n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs)
    return max(1, min(limits))


def map_over_table[T](function: Callable[[Any], T], parts: Iterable[Any], n_rows: int) -> list[T]:
    """NumPy's or Arrow's work on each column or block of a table."""
    if n_rows < _LEAST_ROWS_FOR_THREADS:
        return list(map(function, parts))
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, parts))


@cache
def _cores() -> int:
    return joblib.cpu_count()  # knows of affinity masks and container quotas


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
