"""Stand-ins for streams, events and pinned memory, which fail wherever a wait is missing.

Kernels run at once, on the main stream. Other streams only copy from pinned memory. Each stream and the host
has a clock that says how much of every stream's work is sure to come before its own next step, and only a
wait advances it. A copy is an error unless

- it comes after the main stream's last use of its target, which at first is the target's allocation;
- the main stream's next use of the target comes after it;
- its source and target stay as they are until the host has waited for it.
"""

import time
import weakref
from typing import Any, NamedTuple

import numpy as np

from tests.emulator import machine
from tests.emulator.errors import CUDARuntimeError, KernelError

_MAIN = "main"


class _Copy(NamedTuple):
    stream: object
    tick: int
    source: np.ndarray
    as_queued: bytes
    target: weakref.ref


class PinnedMemoryPointer(bytearray):
    pass


def alloc_pinned_memory(size: int) -> PinnedMemoryPointer:
    return PinnedMemoryPointer(b"\xf7" * size)


class PinnedMemoryPool:
    def free_all_blocks(self) -> None:
        machine.current().pooled_pins.clear()


def stage_in_pinned_memory(size: int) -> None:
    """`cupy.asarray` copies through a pinned block of the next power of two, which its pool then keeps."""
    machine.current().pooled_pins.add(1 << (max(size, 512) - 1).bit_length())


def get_default_pinned_memory_pool() -> PinnedMemoryPool:
    return PinnedMemoryPool()


class Stream:
    def __init__(self, *, non_blocking: bool = False) -> None:
        if not non_blocking:
            raise ValueError("a blocking stream waits for the main one, so nothing would overlap")
        self._name: object = object()

    def synchronize(self) -> None:
        _wait_on_host(_clock(self._name))

    def wait_event(self, event: "Event") -> None:
        _advance(_clock(self._name), event._clock)


def get_current_stream() -> Stream:
    stream = Stream(non_blocking=True)
    stream._name = _MAIN
    return stream


class Event:
    def __init__(self, block: bool = False, disable_timing: bool = False) -> None:
        self._timed = not disable_timing
        self._recorded_at: float | None = None
        self._clock: dict[object, int] = {}

    def record(self, stream: Stream | None = None) -> None:
        self._recorded_at = time.perf_counter()
        self._clock = dict(_clock(_MAIN if stream is None else stream._name))

    def synchronize(self) -> None:
        _wait_on_host(self._clock)


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    """In milliseconds."""
    if not all(event._timed and event._recorded_at for event in (start_event, end_event)):
        raise CUDARuntimeError(400)
    return 1000 * (end_event._recorded_at - start_event._recorded_at)


def use_on_main(allocation: Any) -> None:
    clock = _clock(_MAIN)
    if (copy := allocation.last_copy) and clock.get(copy[0], 0) < copy[1]:
        raise KernelError("missing wait: an array is used while another stream may still be copying to it")
    allocation.last_use = clock[_MAIN] = clock.get(_MAIN, 0) + 1


def may_be_in_use(allocation: Any) -> bool:
    """Whether the host has yet to wait for the main stream's last use of this memory."""
    return machine.current().clocks["host"].get(_MAIN, 0) < allocation.last_use


def wait_for_main() -> None:
    get_current_stream().synchronize()


def queue_copy(allocation: Any, source: np.ndarray, stream: Stream | None) -> None:
    if stream is None or stream._name == _MAIN:
        use_on_main(allocation)
        return
    host, clock, owner = machine.current(), _clock(stream._name), source
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if not isinstance(owner, PinnedMemoryPointer) or not source.flags.c_contiguous:
        raise KernelError("a copy overlaps with kernels only from contiguous pinned memory")
    if clock.get(_MAIN, 0) < allocation.last_use:
        raise KernelError("missing wait: a copy overwrites an array that the main stream may still be using")
    if any(np.may_share_memory(source, copy.source) for copy in host.copies):
        raise KernelError("missing wait: a pinned buffer is used again while it may still be being read")
    tick = clock[stream._name] = clock.get(stream._name, 0) + 1
    allocation.last_copy = stream._name, tick
    host.copies.append(_Copy(stream._name, tick, source, source.tobytes(), weakref.ref(allocation)))


def count_overlap() -> None:
    """At a launch: whether some copy may run beside it."""
    host, clock = machine.current(), _clock(_MAIN)
    host.overlapped_launches += any(clock.get(copy.stream, 0) < copy.tick for copy in host.copies)


def _clock(name: object) -> dict[object, int]:
    """Whatever the host has waited for comes before all that it queues afterwards."""
    clocks = machine.current().clocks
    return _advance(clocks[name], clocks["host"])


def _advance(clock: dict[object, int], other: dict[object, int]) -> dict[object, int]:
    clock.update({name: max(tick, clock.get(name, 0)) for name, tick in list(other.items())})
    return clock


def _wait_on_host(clock: dict[object, int]) -> None:
    host = machine.current()
    host.log.synchronisations += 1
    known = _advance(host.clocks["host"], clock)
    finished = [copy for copy in host.copies if copy.tick <= known.get(copy.stream, 0)]
    host.copies = [copy for copy in host.copies if copy.tick > known.get(copy.stream, 0)]
    if any(copy.target() is None or copy.source.tobytes() != copy.as_queued for copy in finished):
        raise KernelError(
            "missing wait: a copy's source was changed, or its target freed, while it could run"
        )
