"""How much host memory a call takes at its peak."""

import ctypes
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil


def host_peak(call: Callable[[], Any]) -> tuple[Any, int]:
    """A call's result, and how far it raised the process's resident memory."""
    process = psutil.Process()
    _release_free_pages()
    has_mark = _reset_high_water_mark()
    before = process.memory_info().rss
    result, sampled = _sampled_peak(call, lambda: process.memory_info().rss)
    return result, max(sampled, _high_water_mark() if has_mark else 0, before) - before


def children_peak(call: Callable[[], Any]) -> tuple[Any, int]:
    """The same for a call that does its work in new processes."""
    process = psutil.Process()
    older = set(process.children())

    def resident() -> int:
        with suppress(psutil.Error):
            return sum(child.memory_info().rss for child in set(process.children()) - older)
        return 0

    return _sampled_peak(call, resident)


def _sampled_peak(call: Callable[[], Any], measure: Callable[[], int]) -> tuple[Any, int]:
    done, sizes = threading.Event(), []

    def watch() -> None:
        while not done.wait(0.001):
            sizes.append(measure())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = call()
    finally:
        done.set()
        watcher.join()
    return result, max([*sizes, measure()])


def _release_free_pages() -> None:
    """Otherwise malloc serves the call from pages that earlier calls left resident, and nothing shows."""
    with suppress(AttributeError):
        if sys.platform == "linux":
            ctypes.CDLL(None).malloc_trim(0)
        elif sys.platform == "darwin":
            ctypes.CDLL(None).malloc_zone_pressure_relief(None, ctypes.c_size_t(0))


def _reset_high_water_mark() -> bool:
    """Linux's mark also catches peaks that fall between samples."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        return True
    return False


def _high_water_mark() -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else 0
