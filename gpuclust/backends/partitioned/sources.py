"""Tables that this process reads a block at a time, and the way of their blocks to a backend."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from typing import Any, Protocol

import numpy as np

from gpuclust.backends.host_memory import roomy_vector
from gpuclust.backends.protocol import Array, Backend

Span = tuple[int, int]  # of rows: the first, and the one after the last

GPU_BUFFERS = 3  # one being filled, one on its way, and one being computed on
_COPIED_BYTES = 2**26


class Source:
    """A table that is never converted as a whole. `dtype` is the float type that its blocks get."""

    shape: tuple[int, int]
    dtype: np.dtype
    is_ready = False  # its blocks are views that the CPU can read as they are

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def original(self) -> Any:
        """The caller's table, for code of theirs to read."""
        raise NotImplementedError

    def spans(self, most_rows: int) -> list[Span]:
        return spans(0, len(self), most_rows)

    def stored(self, start: int, stop: int) -> np.ndarray:
        """The rows of one of `spans`, in any type and layout."""
        raise NotImplementedError

    def take(self, indices: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def converted(self) -> Iterator[np.ndarray]:
        return _HostFeed(self).blocks(self.spans(rows_within(_COPIED_BYTES, self.nbytes // len(self))))

    def first_flagged(self, test: Callable[[np.ndarray], np.ndarray]) -> int:
        """The place, in the flattened table, of the first value that passes the test."""
        place = 0
        for flags in map(test, self.converted()):
            if flags.any():
                return place + int(flags.argmax())
            place += flags.size
        return place

    def vector(self, parts: Iterable[np.ndarray], dtype: np.dtype) -> Any:
        """A result with a value for each row, from its consecutive parts."""
        return joined(parts, len(self), dtype)


class HostRows(Source):
    """A NumPy array of any real type and layout, or its rows in some order."""

    def __init__(self, array: np.ndarray, order: np.ndarray | None = None) -> None:
        self._array, self._order = np.asarray(array), order
        self.shape = len(array if order is None else order), array.shape[1]
        self.dtype = np.dtype(np.float32 if array.dtype.type is np.float32 else np.float64)
        flags = array.flags
        self.is_ready = order is None and array.dtype == self.dtype and flags.c_contiguous and flags.aligned

    def original(self) -> np.ndarray:
        view = self._array.view()
        view.flags.writeable = False
        return view

    def stored(self, start: int, stop: int) -> np.ndarray:
        return self._array[slice(start, stop) if self._order is None else self._order[start:stop]]

    def take(self, indices: np.ndarray) -> np.ndarray:
        return readable(self._array[indices if self._order is None else self._order[indices]], self.dtype)


class Feed(Protocol):
    def blocks(self, spans: list[Span]) -> Iterator[Array]:
        """Each stays valid until the next is asked for."""

    def close(self) -> None: ...


class _HostFeed:
    def __init__(self, source: Source) -> None:
        self._source = source

    def blocks(self, spans: list[Span]) -> Iterator[np.ndarray]:
        return (readable(self._source.stored(*span), self._source.dtype) for span in spans)

    def close(self) -> None:
        pass


def open_feed(backend: Backend, source: Source, most_rows: int) -> AbstractContextManager[Feed]:
    if backend.name == "cpu":
        return closing(_HostFeed(source))
    from gpuclust.backends.cuda.feed import PinnedFeed

    shape = min(most_rows, len(source)), source.shape[1]
    return closing(PinnedFeed(source.stored, shape, source.dtype, GPU_BUFFERS))


def placed_whole(backend: Backend, source: Source) -> Array:
    """In place on the CPU, or on a GPU with no copy on the host."""
    if backend.name == "cpu":
        return readable(source.stored(0, len(source)), source.dtype)
    from gpuclust.backends.cuda.feed import upload_blocks

    return upload_blocks(source.converted(), source.shape, source.dtype)


def rows_within(n_bytes: int, row_bytes: int) -> int:
    """A power of two, so that a block is a single piece of a tree sum."""
    return 1 << max(n_bytes // row_bytes, 1).bit_length() - 1


def spans(start: int, stop: int, most_rows: int) -> list[Span]:
    return [(first, min(first + most_rows, stop)) for first in range(start, stop, most_rows)]


def readable(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(over="ignore"):  # a value too large becomes infinite, and is refused as that
        return np.require(rows, dtype, ["C", "A", "E"])


def joined(parts: Iterable[np.ndarray], size: int, dtype: np.dtype) -> np.ndarray:
    whole, filled = roomy_vector(size, dtype), 0
    for part in parts:
        whole[filled : filled + len(part)] = part
        filled += len(part)
    return whole
