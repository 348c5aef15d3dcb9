"""What launch shapes need to know about the card."""

from functools import cache
from typing import NamedTuple

import cupy


class Hardware(NamedTuple):
    multiprocessors: int
    compute_capability: tuple[int, int]
    shared_bytes: int  # the most that one block can ask for


def current_hardware() -> Hardware:
    return _hardware(cupy.cuda.runtime.getDevice())


@cache
def _hardware(ordinal: int) -> Hardware:
    properties = cupy.cuda.runtime.getDeviceProperties(ordinal)
    return Hardware(
        properties["multiProcessorCount"],
        (properties["major"], properties["minor"]),
        properties["sharedMemPerBlockOptin"],
    )
