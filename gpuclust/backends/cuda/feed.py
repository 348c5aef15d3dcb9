"""Blocks of a host table reach the GPU through pinned buffers, while it computes on earlier ones.

A block is copied twice: by threads into a pinned buffer, and on a stream of its own from there to the device.
While the caller computes on block i, block i + 1 is on its way and block i + 2 is being filled in.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures

import cupy
import numpy as np

from gpuclust.backends.protocol import Array
from gpuclust.backends.threads import thread_count

# One core copies memory several times slower than PCIe carries it.
_MOST_THREADS = 16
_LEAST_BYTES_A_THREAD = 2**20


class _Buffer:
    def __init__(self, shape: tuple[int, int], dtype: np.dtype) -> None:
        size = math.prod(shape)
        pinned = cupy.cuda.alloc_pinned_memory(size * dtype.itemsize)
        self.on_host = np.frombuffer(pinned, dtype, size).reshape(shape)
        self.on_device = cupy.empty(shape, dtype)
        self.sent, self.used = (cupy.cuda.Event(disable_timing=True) for _ in range(2))
        self.count = 0
        self.filling: list[futures.Future] = []


class PinnedFeed:
    def __init__(
        self, read: Callable[[int, int], np.ndarray], shape: tuple[int, int], dtype: np.dtype, n_buffers: int
    ) -> None:
        """`read(start, stop)` gives a block's rows in any type and layout, at most as many as in `shape`."""
        self._read, self._buffers = read, [_Buffer(shape, dtype) for _ in range(n_buffers)]
        self._copier = cupy.cuda.Stream(non_blocking=True)
        self._n_threads = min(thread_count(), _MOST_THREADS)
        self._threads = futures.ThreadPoolExecutor(self._n_threads, "gpuclust")

    def blocks(self, spans: list[tuple[int, int]]) -> Iterator[Array]:
        computer, buffers = cupy.cuda.get_current_stream(), self._buffers
        for buffer in buffers:
            # Kernels already queued may use this memory: the last pass's, or its last owner's in the pool.
            buffer.used.record(computer)
        for turn in range(len(spans) + 2):
            if turn < len(spans):
                self._fill(buffers[turn % len(buffers)], self._read(*spans[turn]))
            if 1 <= turn <= len(spans):
                self._send(buffers[(turn - 1) % len(buffers)])
            if turn >= 2:
                buffer = buffers[(turn - 2) % len(buffers)]
                computer.wait_event(buffer.sent)
                yield buffer.on_device[: buffer.count]
                buffer.used.record(computer)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._copier.synchronize()  # no copy may outlive its buffers
        self._buffers.clear()
        cupy.get_default_pinned_memory_pool().free_all_blocks()

    def _fill(self, buffer: _Buffer, rows: np.ndarray) -> None:
        futures.wait(buffer.filling)  # left by a pass that ended early
        buffer.sent.synchronize()
        buffer.count, target = len(rows), buffer.on_host[: len(rows)]
        n_parts = max(1, min(self._n_threads, target.nbytes // _LEAST_BYTES_A_THREAD))
        parts = zip(np.array_split(target, n_parts), np.array_split(rows, n_parts), strict=True)
        buffer.filling = [self._threads.submit(_convert, *part) for part in parts]

    def _send(self, buffer: _Buffer) -> None:
        for part in buffer.filling:
            part.result()
        self._copier.wait_event(buffer.used)
        buffer.on_device[: buffer.count].set(buffer.on_host[: buffer.count], stream=self._copier)
        buffer.sent.record(self._copier)


def _convert(target: np.ndarray, rows: np.ndarray) -> None:
    with np.errstate(over="ignore"):
        np.copyto(target, rows, casting="unsafe")


def upload_blocks(blocks: Iterable[np.ndarray], shape: tuple[int, int], dtype: np.dtype) -> Array:
    """`cupy.asarray` would first copy the whole table into pinned memory."""
    table, filled = cupy.empty(shape, dtype), 0
    for block in blocks:
        table[filled : filled + len(block)].set(block)
        cupy.cuda.get_current_stream().synchronize()  # before the block is dropped
        filled += len(block)
    return table
