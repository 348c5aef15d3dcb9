"""The one way to launch a kernel.

CuPy passes whatever it is given as raw bytes, so a wrong type, width or stride is silent garbage. Here each
argument is checked against the parameter that the kernel's source declares.
"""

import functools
import math
import threading
from collections.abc import Callable, Iterable
from typing import Any

import cupy
import numpy as np

from gpuclust.backends.cuda.source import (
    DTYPES,
    Parameter,
    find_declarations,
    read_source,
    resolve_parameters,
)

COMPILE_OPTIONS = ("--std=c++17",)

Dimensions = int | tuple[int, ...]
_Converter = Callable[[Any, int], Any]  # (argument, current device) -> what CuPy is given

_TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_INTEGERS = (int, np.integer, np.bool_)
_REALS = (float, int, np.floating, np.integer)


class Kernel:
    """A `__global__` function in `kernels/`, with the template arguments it may be given.

    Launch it as `KERNEL(grid, block, *args)`, or a template as `KERNEL["float", 64](grid, block, *args)`.
    A template argument is a C++ name, an int, a bool or a NumPy dtype. Listing the instances lets the tests
    compile every one that can ever run.
    """

    def __init__(self, file: str, name: str, instances: Iterable[Any] = ((),)) -> None:
        self.file = file
        self.name = name
        self.instances = {key: Instance(file, name, key) for key in map(_spell_all, instances)}

    def __getitem__(self, template_arguments: Any) -> "Instance":
        key = _spell_all(template_arguments)
        if key not in self.instances:
            raise LookupError(
                f"{self.name}<{', '.join(key)}> is not among the instances listed for {self.file}"
            )
        return self.instances[key]

    def __call__(self, grid: Dimensions, block: Dimensions, *args: Any, shared_bytes: int = 0) -> None:
        self[()](grid, block, *args, shared_bytes=shared_bytes)


class Instance:
    """A kernel with its template arguments fixed. It is compiled for a device when first launched there."""

    def __init__(self, file: str, name: str, template_arguments: tuple[str, ...]) -> None:
        self.file = file
        self.name = name
        self.template_arguments = template_arguments
        self.expression = f"{name}<{', '.join(template_arguments)}>" if template_arguments else name

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        declarations = find_declarations(read_source(self.file))
        if self.name not in declarations:
            raise LookupError(f"{self.file} has no `__global__ void {self.name}`")
        return resolve_parameters(declarations[self.name], self.template_arguments)

    @functools.cached_property
    def _converters(self) -> list[_Converter]:
        return [_converter(self.expression, parameter) for parameter in self.parameters]

    def __call__(self, grid: Dimensions, block: Dimensions, *args: Any, shared_bytes: int = 0) -> None:
        """Queue the kernel on the current device and stream."""
        self.bind(grid, block, *args, shared_bytes=shared_bytes)()

    def bind(
        self, grid: Dimensions, block: Dimensions, *args: Any, shared_bytes: int = 0
    ) -> Callable[[], None]:
        """A launch that is checked now, and can be queued any number of times on the current device."""
        converters = self._converters
        if len(args) != len(converters):
            names = ", ".join(parameter.name for parameter in self.parameters)
            raise TypeError(f"{self.expression} takes {len(converters)} arguments ({names}), not {len(args)}")
        device = cupy.cuda.runtime.getDevice()
        values = tuple([convert(arg, device) for convert, arg in zip(converters, args, strict=True)])
        grid, block = self._dimensions("grid", grid), self._dimensions("block", block)
        compiled = _compile(self, device)
        if shared_bytes > compiled.shared_limit:
            compiled.raise_shared_limit(shared_bytes)
        return lambda: self.queue(compiled.function, grid, block, values, shared_bytes)

    def queue(self, function: Any, grid: tuple, block: tuple, values: tuple, shared_bytes: int) -> None:
        """Every launch passes through here, where the tests and the benchmark can watch it."""
        function(grid, block, values, shared_mem=shared_bytes)

    def _dimensions(self, role: str, sizes: Dimensions) -> tuple[int, ...]:
        sizes = sizes if isinstance(sizes, tuple) else (sizes,)
        # CuPy would turn a zero into a one, and run a block that nobody asked for.
        if 1 <= len(sizes) <= 3 and all(isinstance(size, _INTEGERS) and 0 < size < 2**31 for size in sizes):
            return sizes
        raise ValueError(f"{self.expression}: the {role} must be one to three positive integers, not {sizes}")


class _Compiled:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.shared_limit = function.max_dynamic_shared_size_bytes  # 48 KB, less the static arrays
        self._lock = threading.Lock()

    def raise_shared_limit(self, shared_bytes: int) -> None:
        with self._lock:  # never lower what another thread is about to rely on
            if shared_bytes > self.function.max_dynamic_shared_size_bytes:
                self.function.max_dynamic_shared_size_bytes = shared_bytes
            self.shared_limit = max(self.shared_limit, shared_bytes)


_compiling = threading.Lock()


@functools.cache
def _compile(instance: Instance, device: int) -> _Compiled:
    # Threads that both miss the cache must share one object, and so one lock on the shared-memory limit.
    with _compiling:
        return _compile_once(instance, device)


@functools.cache
def _compile_once(instance: Instance, device: int) -> _Compiled:
    module = cupy.RawModule(
        code=read_source(instance.file), options=COMPILE_OPTIONS, name_expressions=(instance.expression,)
    )
    return _Compiled(module.get_function(instance.expression))


def _spell_all(template_arguments: Any) -> tuple[str, ...]:
    if isinstance(template_arguments, tuple):
        return tuple(map(_spell, template_arguments))
    return (_spell(template_arguments),)


def _spell(argument: Any) -> str:
    """A template argument as C++."""
    if isinstance(argument, str):
        return argument
    if isinstance(argument, bool | np.bool_):
        return "true" if argument else "false"
    if isinstance(argument, _INTEGERS):
        return str(int(argument))
    if isinstance(argument, np.dtype | type) and np.dtype(argument) in _TYPE_NAMES:
        return _TYPE_NAMES[np.dtype(argument)]
    raise TypeError(f"{argument!r} cannot be a template argument")


def _converter(kernel: str, parameter: Parameter) -> _Converter:
    label = f"{kernel}: `{parameter.name}`"
    if parameter.is_pointer:
        return functools.partial(_check_array, label, parameter.dtype)
    if parameter.dtype.kind == "f":
        largest = float(np.finfo(parameter.dtype).max)
        return functools.partial(_convert_real, label, parameter.dtype.type, largest)
    if parameter.dtype.kind == "b":
        return functools.partial(_convert_integer, label, np.bool_, 0, 1)
    limits = np.iinfo(parameter.dtype)
    return functools.partial(_convert_integer, label, parameter.dtype.type, limits.min, limits.max)


def _check_array(label: str, dtype: np.dtype, array: Any, device: int) -> Any:
    if array is None:
        return None
    if not isinstance(array, cupy.ndarray):
        raise TypeError(
            f"{label} must be a device array, not {type(array).__module__}.{type(array).__name__}"
        )
    if array.dtype != dtype:
        raise TypeError(f"{label} must hold {dtype}, not {array.dtype}")
    if not array.flags.c_contiguous:
        raise ValueError(f"{label} must be C-contiguous")
    if array.data.device_id != device:
        raise ValueError(f"{label} is on device {array.data.device_id}, but the launch is on device {device}")
    return array


def _convert_integer(label: str, scalar: type, low: int, high: int, value: Any, device: int) -> Any:
    if not isinstance(value, _INTEGERS):
        raise TypeError(f"{label} must be an integer, not {type(value).__name__}")
    if not low <= int(value) <= high:
        raise OverflowError(f"{label} is {value}, which does not fit {scalar.__name__}")
    return scalar(value)


def _convert_real(label: str, scalar: type, largest: float, value: Any, device: int) -> Any:
    if not isinstance(value, _REALS):
        raise TypeError(f"{label} must be a real number, not {type(value).__name__}")
    if largest < abs(float(value)) < math.inf:
        raise OverflowError(f"{label} is {value}, which does not fit {scalar.__name__}")
    return scalar(value)
