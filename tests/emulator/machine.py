"""The emulated machine: its cards, which tests may configure, and its log."""

import os
import random
import threading
from collections import defaultdict
from dataclasses import dataclass, field

from tests.emulator.log import Log

# The most shared memory that a block may opt in to, by compute capability; 99 KB on the other cards.
_SHARED_KILOBYTES = {(7, 0): 96, (7, 5): 64, (8, 0): 163, (9, 0): 227, (10, 0): 227}


@dataclass
class Card:
    name: str = "Emulated GPU"
    compute_capability: tuple[int, int] = (9, 0)
    multiprocessors: int = 2
    total_bytes: int = 8 << 30
    used_bytes: int = 0
    refusal: int = 0  # if set, the status with which it denies a context, as a full or reserved card does

    @property
    def free_bytes(self) -> int:
        return self.total_bytes - self.used_bytes

    @free_bytes.setter
    def free_bytes(self, count: int) -> None:
        self.total_bytes = self.used_bytes + count

    @property
    def shared_bytes_limit(self) -> int:
        return _SHARED_KILOBYTES.get(self.compute_capability, 99) * 1024


class _Selection(threading.local):
    ordinal = 0


@dataclass
class Machine:
    cards: list[Card] = field(default_factory=lambda: [Card()])
    seed: int = field(default_factory=lambda: int(os.environ.get("GPUCLUST_EMULATOR_SEED", "0")))
    cuda_error: int = 0  # if set, the status with which CUDA fails to start
    log: Log = field(default_factory=Log)

    def __post_init__(self) -> None:
        self.selection = _Selection()
        self.launch_count = self.overlapped_launches = self.pool_releases = 0
        self.clocks: dict[object, dict[object, int]] = defaultdict(dict)  # see `streams`
        self.pooled_pins: set[int] = set()  # the sizes of the pinned blocks that CuPy keeps for reuse
        self.copies: list = []  # on other streams, and not yet waited for by the host

    @property
    def card(self) -> Card:
        """The current device of this thread."""
        return self.cards[self.selection.ordinal]

    def next_schedule(self) -> int:
        """A new seed for each launch, so that repeating a call tries another order of threads and blocks."""
        self.launch_count += 1
        return random.Random(self.seed << 32 | self.launch_count).getrandbits(64)


def pci_bus(ordinal: int) -> int:
    return 0xA0 + ordinal


running: list[Machine] = []


def current() -> Machine:
    if not running:
        raise RuntimeError("the stand-in for CuPy was used outside `emulate()`")
    return running[-1]
