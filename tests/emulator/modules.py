"""Stand-ins for CuPy's `RawModule` and `RawKernel`, which run the source on the host."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.backends.cuda.source import find_declarations
from tests.emulator import build, machine, streams
from tests.emulator.arrays import ndarray
from tests.emulator.errors import CUDADriverError, KernelError
from tests.emulator.memory import POISON

_DEFAULT_SHARED_LIMIT = 48 * 1024
_LARGEST_GRID = (2**31 - 1, 65535, 65535)
_LARGEST_BLOCK = (1024, 1024, 64)
_POISONED_ARGUMENT = POISON.tobytes() * 8
_PYTHON_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}


class RawModule:
    def __init__(
        self, code: str, *, options: tuple[str, ...] = (), name_expressions: Sequence[str] = ()
    ) -> None:
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code = code
        self.name_expressions = tuple(name_expressions)

    def get_function(self, name: str) -> "RawKernel":
        if name not in self.name_expressions:
            raise CUDADriverError(500)
        return RawKernel(self.code, name)


class RawKernel:
    def __init__(self, code: str, name: str) -> None:
        self.name = name
        self._card = machine.current().card
        self._restricted = _restricted_positions(code, name.partition("<")[0])
        major, minor = self._card.compute_capability
        self._library = build.load_kernel(code, name, 100 * major + 10 * minor)._handle
        self.shared_size_bytes = build.runtime().static_shared_bytes(self._library)
        if self.shared_size_bytes > _DEFAULT_SHARED_LIMIT:
            raise build.CompileError(f"{name} has {self.shared_size_bytes} bytes of static shared memory")
        self._dynamic_limit = _DEFAULT_SHARED_LIMIT - self.shared_size_bytes

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        return self._dynamic_limit

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, count: int) -> None:
        if self.shared_size_bytes + count > self._card.shared_bytes_limit:
            raise KernelError(f"{self.name}: launch limit: this card has no {count} bytes of shared memory")
        self._dynamic_limit = count

    def __call__(self, grid: tuple, block: tuple, args: tuple, *, shared_mem: int = 0) -> None:
        host = machine.current()
        grid, block = _three_sizes(grid), _three_sizes(block)
        self._check_limits(grid, block, shared_mem)
        arrays = {position: arg for position, arg in enumerate(args) if isinstance(arg, ndarray)}
        if host.card is not self._card or any(arg.data.mem.card is not host.card for arg in arrays.values()):
            raise KernelError(f"{self.name}: the kernel or an array belongs to another device")
        packed = b"".join(raw + _POISONED_ARGUMENT[len(raw) :] for raw in map(_as_bytes, args))
        for array in arrays.values():
            streams.use_on_main(array.data.mem)
        streams.count_overlap()
        host.log.record_launch(self.name)
        aliased = {position: arrays[position]._values.tobytes() for position in self._aliased(arrays)}
        sizes = (ctypes.c_uint * 6)(*grid, *block)
        runtime = build.runtime()
        if failure := runtime.launch(
            self._library, sizes, shared_mem, packed, len(args), host.next_schedule()
        ):
            raise KernelError(
                f"{self.name}: {failure.decode()}{_locate(runtime.last_fault_address(), arrays)}"
            )
        for position, array in arrays.items():
            if not array.data.mem.margins_are_intact():
                raise KernelError(f"{self.name}: out-of-range write next to argument {position}")
        # g++ is not told of `__restrict__`. NVRTC is, and may read such memory through an incoherent cache.
        for position, before in aliased.items():
            if arrays[position]._values.tobytes() != before:
                raise KernelError(f"{self.name}: `__restrict__` argument {position} is aliased and changes")

    def _aliased(self, arrays: dict[int, ndarray]) -> set[int]:
        """The `__restrict__` arguments that share memory with another."""
        return {
            position
            for position in self._restricted & arrays.keys()
            for other, array in arrays.items()
            if other != position
            and array._allocation is arrays[position]._allocation
            and np.may_share_memory(array._values, arrays[position]._values)
        }

    def _check_limits(self, grid: tuple[int, ...], block: tuple[int, ...], shared_mem: int) -> None:
        sizes = zip(grid + block, _LARGEST_GRID + _LARGEST_BLOCK, strict=True)
        if any(size > limit for size, limit in sizes) or math.prod(block) > 1024:
            raise KernelError(f"{self.name}: launch limit: grid {grid}, block {block}")
        if not 0 <= shared_mem <= self._dynamic_limit:
            raise KernelError(f"{self.name}: launch limit: {shared_mem} bytes of dynamic shared memory")


@functools.cache
def _restricted_positions(code: str, name: str) -> frozenset[int]:
    parameters = find_declarations(code)[name].parameters
    return frozenset(position for position, text in enumerate(parameters) if "__restrict__" in text)


def _three_sizes(sizes: tuple) -> tuple[int, ...]:
    if not isinstance(sizes, tuple):
        raise TypeError("grid and block must be tuples")
    return tuple(max(1, int(size)) for size in (*sizes, 1, 1)[:3])


def _as_bytes(argument: Any) -> bytes:
    """As CuPy passes it: at its own width, whatever the kernel declares."""
    if argument is None or isinstance(argument, ndarray):
        return np.uint64(0 if argument is None else argument.data.ptr).tobytes()
    if type(argument) in _PYTHON_SCALARS:
        return _PYTHON_SCALARS[type(argument)](argument).tobytes()
    if isinstance(argument, np.generic | np.ndarray) and argument.size == 1:
        return argument.tobytes()
    raise TypeError(f"Unsupported type {type(argument)}")


def _locate(address: int | None, arrays: dict[int, ndarray]) -> str:
    for position, array in arrays.items():
        if address and array.data.mem.is_near(address):
            return f": byte {address - array.data.ptr} of argument {position}, which has {array.nbytes}"
    return ""
