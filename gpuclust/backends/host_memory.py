"""How much more memory this process can take, and ways to keep within it."""

import mmap
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import psutil

SURELY_FITS = 2**24  # bytes; asking the system takes longer than such a job
LEAST_ROW_STATE = 12  # bytes: a label and two bounds, or a label and a distance

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_row_state: ContextVar[int] = ContextVar("row_state", default=sys.maxsize)


def free_host_bytes() -> int:
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for path in _CONTAINER_LIMITS:
            with suppress(OSError, ValueError):  # not in a container, or its limit reads "max"
                # The system takes back the pages of a mapped file when it needs them.
                free = min(free, int(Path(path).read_text()) - (used.rss - used.shared))
        for kind, taken in ((psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free = min(free, limit - taken)
    return max(free, 0)


def is_mapped(array: object) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array.obj if isinstance(array, memoryview) else array, mmap.mmap)


def may_copy(table: np.ndarray, n_bytes: int) -> bool:
    """Whether a copy of that size may be made for speed alone. Never of a file, or of a passing block."""
    if is_mapped(table) or row_state_limit() < sys.maxsize:
        return False
    return n_bytes <= SURELY_FITS or 3 * n_bytes <= free_host_bytes()


def roomy_vector(size: int, dtype: np.dtype) -> np.ndarray:
    """An empty vector. If it would take over half of the free memory, it maps a temporary file."""
    n_bytes = size * dtype.itemsize
    if n_bytes <= SURELY_FITS or 2 * n_bytes <= free_host_bytes():
        return np.empty(size, dtype)
    with tempfile.TemporaryFile(prefix="gpuclust-") as file:  # the map keeps it until the vector goes
        return np.asarray(np.memmap(file, dtype, "w+", shape=(size,)))


@contextmanager
def row_state_limited_to(n_bytes: int) -> Iterator[None]:
    """Ask Lloyd's iteration on the CPU to keep no more than this for a row, if it can."""
    token = _row_state.set(n_bytes)
    try:
        yield
    finally:
        _row_state.reset(token)


def row_state_limit() -> int:
    return _row_state.get()
