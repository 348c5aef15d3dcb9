"""Asks the NVIDIA driver about its cards. Unlike CUDA, NVML creates no context and takes no device memory."""

from contextlib import suppress
from typing import Any, NamedTuple

PciAddress = tuple[int, int, int]  # domain, bus, device


class Card(NamedTuple):
    name: str
    total_bytes: int
    free_bytes: int


def read_cards() -> dict[PciAddress, Card]:
    """The cards that NVML will describe; none if it does not work here.

    They are keyed by address, because NVML's order need not be CUDA's.
    """
    try:
        import pynvml
    except ImportError:
        return {}
    cards = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            for index in range(pynvml.nvmlDeviceGetCount()):
                with suppress(pynvml.NVMLError):  # a card may be off limits, or have no memory of its own
                    address, card = _describe(pynvml, pynvml.nvmlDeviceGetHandleByIndex(index))
                    cards[address] = card
        finally:
            pynvml.nvmlShutdown()
    return cards


def _describe(pynvml: Any, handle: Any) -> tuple[PciAddress, Card]:
    pci, memory = pynvml.nvmlDeviceGetPciInfo(handle), pynvml.nvmlDeviceGetMemoryInfo(handle)
    return (pci.domain, pci.bus, pci.device), Card(
        pynvml.nvmlDeviceGetName(handle), memory.total, memory.free
    )
