"""Puts the stand-ins in the place of CuPy and NVML, and takes them out again."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from tests.emulator import machine
from tests.emulator.machine import Card, Machine
from tests.emulator.stand_ins import CUPY, PYNVML

_OUR_PACKAGES = ("gpuclust.", "tests.", "bench.")
_MODULES_THAT_REMEMBER_DEVICES = (
    "gpuclust.backends.cuda.",
    "gpuclust.backends.gpus",
    "gpuclust.backends.select",
)


@contextmanager
def emulate(*cards: Card, seed: int | None = None) -> Iterator[Machine]:
    """Run on a fresh machine with these cards, or one default card. May be nested."""
    host = Machine(list(cards) or [Card()])
    host.seed = host.seed if seed is None else seed
    machine.running.append(host)
    try:
        with _replaced(CUPY), _replaced(PYNVML):
            forget_devices()
            yield host
    finally:
        machine.running.pop()
        forget_devices()


def forget_devices() -> None:
    """Clear every `functools.cache` that may hold a backend, a compiled kernel or a fact about a device."""
    for name, module in list(sys.modules.items()):
        if name.startswith(_MODULES_THAT_REMEMBER_DEVICES):
            for value in vars(module).values():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()


@contextmanager
def _replaced(stand_in: ModuleType) -> Iterator[None]:
    name = stand_in.__name__
    original = sys.modules.get(name)
    sys.modules[name] = stand_in
    for module in _importers(name):
        setattr(module, name, stand_in)
    try:
        yield
    finally:
        sys.modules.pop(name, None)
        if original is not None:
            sys.modules[name] = original
        # Modules first imported meanwhile have never seen the real one.
        if (importers := _importers(name)) and (original or importlib.util.find_spec(name)):
            real = importlib.import_module(name)
            for module in importers:
                setattr(module, name, real)


def _importers(name: str) -> list[ModuleType]:
    ours = [module for key, module in list(sys.modules.items()) if key.startswith(_OUR_PACKAGES)]
    return [module for module in ours if isinstance(getattr(module, name, None), ModuleType)]
