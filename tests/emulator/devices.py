"""Stand-ins for CuPy's devices, memory pool and runtime calls.

Launches finish before they return, so waiting only counts in the log.
"""

from typing import Any

from tests.emulator import machine
from tests.emulator.errors import CUDARuntimeError


def _started() -> machine.Machine:
    host = machine.current()
    if host.cuda_error or not host.cards:
        raise CUDARuntimeError(host.cuda_error or 100)
    return host


def _card(ordinal: int) -> machine.Card:
    cards = _started().cards
    if not 0 <= ordinal < len(cards):
        raise CUDARuntimeError(101)
    return cards[ordinal]


def getDeviceCount() -> int:
    return len(_started().cards)


def getDevice() -> int:
    return _started().selection.ordinal


def setDevice(device: int) -> None:
    """Since CUDA 12 this creates the device's context at once."""
    if refusal := _card(device).refusal:
        raise CUDARuntimeError(refusal)
    machine.current().selection.ordinal = device


def deviceSynchronize() -> None:
    _started().log.synchronisations += 1


def memGetInfo() -> tuple[int, int]:
    return Device().mem_info


def getDeviceProperties(device: int) -> dict[str, Any]:
    card = _card(device)
    return {
        "name": card.name.encode(),
        "pciDomainID": 0,
        "pciBusID": machine.pci_bus(device),
        "pciDeviceID": 0,
        "major": card.compute_capability[0],
        "minor": card.compute_capability[1],
        "totalGlobalMem": card.total_bytes,
        "multiProcessorCount": card.multiprocessors,
        "sharedMemPerBlockOptin": card.shared_bytes_limit,
    }


class Device:
    def __init__(self, device: int | None = None) -> None:
        self.id = getDevice() if device is None else int(device)
        self._outer: list[int] = []

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self) -> "Device":
        self._outer.append(getDevice())
        return self.use()

    def __exit__(self, *args: object) -> None:
        Device(self._outer.pop()).use()

    def use(self) -> "Device":
        setDevice(self.id)
        return self

    def synchronize(self) -> None:
        deviceSynchronize()

    @property
    def compute_capability(self) -> str:
        return "{}{}".format(*_card(self.id).compute_capability)

    @property
    def mem_info(self) -> tuple[int, int]:
        return _card(self.id).free_bytes, _card(self.id).total_bytes

    @property
    def attributes(self) -> dict[str, int]:
        card = _card(self.id)
        return {
            "MultiProcessorCount": card.multiprocessors,
            "MaxSharedMemoryPerBlock": 48 * 1024,
            "MaxSharedMemoryPerBlockOptin": card.shared_bytes_limit,
            "MaxThreadsPerBlock": 1024,
            "WarpSize": 32,
        }


class MemoryPool:
    """A pool that keeps nothing, so that every array is fresh and poisoned."""

    def used_bytes(self) -> int:
        return _started().card.used_bytes

    def total_bytes(self) -> int:
        return self.used_bytes()

    def free_bytes(self) -> int:
        return 0

    def get_limit(self) -> int:
        return 0

    def free_all_blocks(self) -> None:
        deviceSynchronize()  # as cudaFree does
        _started().pool_releases += 1


def get_default_memory_pool() -> MemoryPool:
    return MemoryPool()
