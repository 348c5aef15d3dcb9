"""Contestants on the first GPU. Importing this needs neither CuPy nor torch."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.race import Contestant, Verdict, installed

DEVICE = "cuda:0"
REHEARSAL = "REHEARSAL ON THE EMULATOR: nothing below is a GPU result."


def on_device(array: np.ndarray) -> Any:
    """A CuPy array. `torch.from_dlpack` shares it."""
    cupy = importlib.import_module("cupy")
    cupy.get_default_memory_pool().free_all_blocks()  # or the rest of a reused block would hide from `peak`
    return cupy.asarray(array, order="C")


def on_host(array: Any) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    return array.cpu().numpy() if hasattr(array, "cpu") else array.get()


def peer(module: str = "torch") -> Any:
    """Torch, or a library built on it, if it is installed and can take our arrays; else None."""
    torch = None if is_emulated() else installed("torch")
    return installed(module) if torch and torch.cuda.is_available() else None


def card_name() -> str:
    return importlib.import_module("cupy").cuda.runtime.getDeviceProperties(0)["name"].decode()


def is_emulated() -> bool:
    return card_name().startswith("Emulated")


def contestant(call: Callable[[], Any], check: Callable[[Any], Verdict]) -> Contestant:
    """Timed until the device is idle, with the peak of device memory."""
    wait = importlib.import_module("cupy").cuda.runtime.deviceSynchronize

    def finished() -> Any:
        result = call()
        wait()
        return result

    return Contestant(finished, check, _device_peak)


def _device_peak(call: Callable[[], Any]) -> tuple[Any, int]:
    """What CuPy's pool grows by when it starts empty, and torch's own count."""
    pool, torch = importlib.import_module("cupy").get_default_memory_pool(), peer()
    pool.free_all_blocks()
    before = pool.total_bytes()
    if torch:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before += torch.cuda.memory_allocated()
    result = call()
    return result, pool.total_bytes() + (torch.cuda.max_memory_allocated() if torch else 0) - before
