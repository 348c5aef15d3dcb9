"""Device memory: poisoned when fresh, and fenced by pages that fault."""

import ctypes
import functools
import mmap

import numpy as np

from tests.emulator import machine, streams
from tests.emulator.errors import OutOfMemoryError

POISON = np.uint16(0x7FF7)  # as in runtime.h
_GUARD_BYTES = 1 << 20
_MARGIN_BYTES = 256


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return libc


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class Allocation:
    """Bytes that start at a multiple of 16 and end within 16 of a guard page, amid poison."""

    charged_bytes = last_use = 0
    last_copy: tuple[object, int] | None = None

    def __init__(self, size: int) -> None:
        host = machine.current()
        self.card, self.device_id, self.size = host.card, host.selection.ordinal, size
        if size > self.card.free_bytes:
            raise OutOfMemoryError(size, self.card.used_bytes)
        streams.use_on_main(self)  # in a pool, its last owner may have kernels queued
        self.charged_bytes = size
        self.card.used_bytes += size
        host.log.peak_bytes = max(host.log.peak_bytes, self.card.used_bytes)

        padded = _round_up(size, 16)
        usable = _round_up(_MARGIN_BYTES + padded, mmap.PAGESIZE)
        mapping = mmap.mmap(-1, usable + 2 * _GUARD_BYTES, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        pages = np.frombuffer(mapping, np.uint8, usable, _GUARD_BYTES)
        address = pages.ctypes.data
        for guard in (address - _GUARD_BYTES, address + usable):
            if _libc().mprotect(guard, _GUARD_BYTES, 0) != 0:
                raise OSError(ctypes.get_errno(), "cannot protect a guard page")
        pages.view(np.uint16).fill(POISON)
        start = usable - padded
        self.ptr = address + start
        self.bytes = pages[start : start + size]
        self._margins = (pages[start - _MARGIN_BYTES : start], pages[start + size :])
        self._untouched = [margin.tobytes() for margin in self._margins]

    def __del__(self) -> None:
        self.card.used_bytes -= self.charged_bytes

    def margins_are_intact(self) -> bool:
        return [margin.tobytes() for margin in self._margins] == self._untouched

    def is_near(self, address: int) -> bool:
        return self.ptr - _GUARD_BYTES <= address < self.ptr + self.size + _GUARD_BYTES
