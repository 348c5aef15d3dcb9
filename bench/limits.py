"""The GPU's measured rates, and the time that each of our kernels takes."""

import functools
import importlib
import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from bench.race import Work

# For each multiprocessor: enough to fill it, and to overflow its part of the cache.
_COPIED_VALUES = 2**21
_PRODUCT_SIDE = 64
_REPEATS = 9

# One thread, for a few hundred microseconds.
_DAWDLE = """
extern "C" __global__ void dawdle(float* value) {
    float x = *value;
    for (int i = 0; i < 100000; ++i) x = x * x + 0.125f;
    *value = x;
}
"""


class KernelTime(NamedTuple):
    name: str
    launches: int
    seconds: float


@functools.cache
def rates() -> Work:
    """What the card does in a second: a large copy, read plus written, and cuBLAS's large products."""
    cupy = importlib.import_module("cupy")
    multiprocessors = cupy.cuda.runtime.getDeviceProperties(0)["multiProcessorCount"]
    random, side = np.random.default_rng(0), _PRODUCT_SIDE * multiprocessors
    # Zeros would draw less power, and so run faster than data does.
    values = cupy.asarray(random.random(_COPIED_VALUES * multiprocessors, np.float32))
    copy = cupy.empty_like(values)
    matrix = cupy.asarray(random.random((side, side), np.float32) - np.float32(0.5))
    halves = matrix.astype(np.float16)
    return Work(
        2 * values.nbytes / _median_seconds(lambda: cupy.copyto(copy, values)),
        2 * side**3 / _median_seconds(lambda: cupy.dot(matrix, matrix)),
        2 * side**3 / _median_seconds(lambda: cupy.dot(halves, halves)),
    )


def least_seconds(work: Work) -> float:
    """A kernel's limit: the largest of its memory time and its arithmetic times."""
    return max(amount / rate for amount, rate in zip(work, rates(), strict=True))


def kernel_times(call: Callable[[], Any]) -> list[KernelTime]:
    """Longest first. The one place where the benchmark reaches past the public interface."""
    from gpuclust.backends.cuda.launch import Instance

    launch, spans = Instance.queue, defaultdict(list)

    def timed(instance: Instance, *args: Any, **options: Any) -> None:
        spans[instance.name].append(_span(lambda: launch(instance, *args, **options)))

    with mock.patch.object(Instance, "queue", timed):
        call()
    times = [KernelTime(name, len(pairs), sum(map(_seconds, pairs))) for name, pairs in spans.items()]
    return sorted(times, key=lambda time: -time.seconds)


def _median_seconds(queue: Callable[[], Any]) -> float:
    return statistics.median(map(_seconds, [_span(queue) for _ in range(_REPEATS)]))


def _span(queue: Callable[[], Any]) -> tuple[Any, Any]:
    """Events around queued work. The device is kept busy meanwhile, so that they leave out Python's time."""
    cuda = importlib.import_module("cupy").cuda
    start, end = cuda.Event(), cuda.Event()
    _dawdler()()
    start.record()
    queue()
    end.record()
    return start, end


def _seconds(span: tuple[Any, Any]) -> float:
    span[1].synchronize()
    return importlib.import_module("cupy").cuda.get_elapsed_time(*span) / 1e3


@functools.cache
def _dawdler() -> Callable[[], None]:
    cupy = importlib.import_module("cupy")
    return functools.partial(cupy.RawKernel(_DAWDLE, "dawdle"), (1,), (1,), (cupy.zeros(1, np.float32),))
