"""Keeps the memory for k-th keys linear in the rows, although a sweep lists k neighbours to find one."""

from collections.abc import Iterator

from gpuclust.backends.protocol import Rows

_ALWAYS_LISTED = 128
_MOST_ENTRIES = 2**27
_BATCH_ENTRIES = 2**24


def can_list_all(x: Rows, k: int) -> bool:
    return k <= _ALWAYS_LISTED or x.count * k <= _MOST_ENTRIES


def query_batches(x: Rows, k: int) -> Iterator[tuple[slice, Rows]]:
    """Runs of rows whose lists are small enough to hold."""
    size = max(1, _BATCH_ENTRIES // k)
    for first in range(0, x.count, size):
        run = slice(first, first + size)
        yield run, Rows(x.backend, x.values[run], x.extent)
