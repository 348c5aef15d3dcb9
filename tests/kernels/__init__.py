"""Small kernels that test the launcher and the emulator."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuclust.backends.cuda.launch import Kernel

DIRECTORY = Path(__file__).parent


def load(file: str | Path, name: str, instances: Iterable[Any] = ((),)) -> "Kernel":
    """A kernel from this folder or a full path. Call it inside a test, once CuPy or its stand-in is there."""
    from gpuclust.backends.cuda.launch import Kernel

    return Kernel(str(DIRECTORY / file), name, instances)
