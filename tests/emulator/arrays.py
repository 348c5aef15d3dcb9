"""A stand-in for CuPy's arrays. They hold data and offer no arithmetic: that is the kernels' job."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from tests.emulator import machine, streams
from tests.emulator.devices import Device
from tests.emulator.memory import Allocation

_DLPACK_CUDA = 2


class MemoryPointer(NamedTuple):
    ptr: int
    device_id: int
    mem: Allocation


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, values: np.ndarray, allocation: Allocation, base: "ndarray | None" = None) -> None:
        self._values = values
        self._base = base  # as in CuPy, a view keeps its array alive
        self._allocation = allocation

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    nbytes = property(lambda self: self._values.nbytes)
    itemsize = property(lambda self: self._values.itemsize)
    flags = property(lambda self: self._values.flags)
    device = property(lambda self: Device(self._allocation.device_id))
    T = property(lambda self: self._viewing(self._values.T))

    @property
    def data(self) -> MemoryPointer:
        address = self._values.ctypes.data if self._allocation.size else 0
        return MemoryPointer(address, self._allocation.device_id, self._allocation)

    def __repr__(self) -> str:
        return f"emulated {self._values!r}"

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __bool__(self) -> bool:
        raise TypeError("the truth of a device array hides a copy to the host: use `.get()`")

    def __eq__(self, other: object) -> bool:
        raise TypeError("the stand-in for CuPy has no array arithmetic")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._allocation.device_id

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None
    ) -> "_Capsule":
        return _Capsule(self)

    def __getitem__(self, key: Any) -> "ndarray":
        keys = key if isinstance(key, tuple) else (key,)
        if not all(
            part is None or part is ... or isinstance(part, slice | int | np.integer) for part in keys
        ):
            raise TypeError("the stand-in for CuPy indexes only by integers and slices")
        # The ellipsis keeps a single element on the device, as an array with no axes.
        return self._viewing(self._values[keys if any(part is ... for part in keys) else (*keys, ...)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, ndarray):
            self[key]._local()[...] = _cast(value._local(), self.dtype)
        else:
            self[key].fill(value)

    def reshape(self, *shape: Any) -> "ndarray":
        values = self._values.reshape(*shape)
        is_view = values.size == 0 or np.may_share_memory(values, self._values)
        return self._viewing(values) if is_view else self.copy().reshape(*shape)

    def ravel(self) -> "ndarray":
        return ascontiguousarray(self).reshape(-1)

    def view(self, dtype: Any = None) -> "ndarray":
        return self._viewing(self._values.view(self.dtype if dtype is None else dtype))

    def fill(self, value: Any) -> None:
        if not np.isscalar(value):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        self._local().fill(value)

    def copy(self, order: str = "C") -> "ndarray":
        streams.use_on_main(self._allocation)
        return _holding(self._values, order)

    def astype(self, dtype: Any, order: str = "K", *, copy: bool = True) -> "ndarray":
        if not copy and self.dtype == dtype and (order == "K" or self.flags[order]):
            return self
        return _holding(_cast(self._local(), dtype), order)

    def get(self, *, order: str = "C") -> np.ndarray:
        streams.use_on_main(self._allocation)
        streams.wait_for_main()
        machine.current().log.bytes_to_host += self.nbytes
        return self._values.copy(order)

    def min(self) -> "ndarray":
        return _holding(np.asarray(_flushed(self._local()).min()), "C")

    def nonzero(self) -> tuple["ndarray", ...]:
        machine.current().log.synchronisations += 1  # for the count
        return tuple(_holding(places, "C") for places in self._local().nonzero())

    def take(self, indices: "ndarray", axis: int | None = None) -> "ndarray":
        return _holding(self._local().take(_on_device(indices)._local(), axis), "C")

    def dot(self, b: "ndarray") -> "ndarray":
        return dot(self, b)

    def item(self) -> Any:
        return self.get().item()

    def set(self, arr: np.ndarray, stream: streams.Stream | None = None) -> None:
        if not isinstance(arr, np.ndarray):
            raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
        if arr.dtype != self.dtype:
            raise TypeError(f"{arr.dtype} array cannot be set to {self.dtype} array")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        if not self.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        streams.queue_copy(self._allocation, arr, stream)
        machine.current().log.bytes_to_device += self.nbytes
        self._values[...] = arr

    def _viewing(self, values: np.ndarray) -> "ndarray":
        return ndarray(values, self._allocation, self if self._base is None else self._base)

    def _local(self) -> np.ndarray:
        """The values, for an operation that CuPy runs as a kernel on the current device."""
        if self._allocation.device_id != machine.current().selection.ordinal:
            raise ValueError("The device where the array resides is different from the current device")
        streams.use_on_main(self._allocation)
        return self._values


class _Capsule(NamedTuple):
    array: ndarray


def _cast(values: np.ndarray, dtype: Any) -> np.ndarray:
    """CuPy's own kernels flush float32 denormals too."""
    if values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        return _flushed(_flushed(values).astype(dtype))


def _flushed(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.float32:
        return values
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, values * 0, values)


def _holding(values: np.ndarray, order: str | None) -> ndarray:
    is_fortran = order == "F" or (order != "C" and values.flags.fnc)
    result = empty(values.shape, values.dtype.newbyteorder("="), "F" if is_fortran else "C")
    result._values[...] = values
    return result


def empty(shape: Any, dtype: Any = float, order: str = "C") -> ndarray:
    shape = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else (shape,)))
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise ValueError(f"Unsupported dtype {dtype}")
    if min(shape, default=0) < 0:
        raise ValueError("Negative dimensions are not allowed")
    allocation = Allocation(math.prod(shape) * dtype.itemsize)
    return ndarray(allocation.bytes.view(dtype).reshape(shape, order=order), allocation)


def zeros(shape: Any, dtype: Any = float) -> ndarray:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = float) -> ndarray:
    return full(shape, 1, dtype)


def full(shape: Any, fill_value: Any, dtype: Any = None) -> ndarray:
    result = empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype)
    result.fill(fill_value)
    return result


def empty_like(prototype: ndarray, /, dtype: Any = None) -> ndarray:
    order = "F" if _on_device(prototype).flags.fnc else "C"
    return empty(prototype.shape, prototype.dtype if dtype is None else dtype, order)


def zeros_like(a: ndarray, dtype: Any = None) -> ndarray:
    result = empty_like(a, dtype)
    result.fill(0)
    return result


def asarray(a: Any, dtype: Any = None, order: str | None = None) -> ndarray:
    if isinstance(a, ndarray):
        here = a if a.data.device_id == machine.current().selection.ordinal else a.copy("K")
        return here.astype(a.dtype if dtype is None else dtype, order or "K", copy=False)
    result = _holding(np.asarray(a, dtype), order)
    streams.stage_in_pinned_memory(result.nbytes)
    machine.current().log.bytes_to_device += result.nbytes
    return result


def ascontiguousarray(a: ndarray, dtype: Any = None) -> ndarray:
    result = _on_device(a).astype(a.dtype if dtype is None else dtype, "C", copy=False)
    return result if result.ndim else result.reshape(1)


def asnumpy(a: ndarray) -> np.ndarray:
    return _on_device(a).get()


def copyto(dst: ndarray, src: ndarray) -> None:
    if not np.can_cast(_on_device(src).dtype, _on_device(dst).dtype, "same_kind"):
        raise TypeError(f"Cannot cast {src.dtype} to {dst.dtype} in same_kind casting mode")
    dst[...] = src


def dot(a: ndarray, b: ndarray) -> ndarray:
    """For the benchmark, which measures a card's rates with it."""
    return _holding(np.dot(_on_device(a)._local(), _on_device(b)._local()), "C")


def argsort(a: ndarray, *, kind: str | None = None) -> ndarray:
    if _on_device(a).ndim != 1 or a.dtype.kind not in "iu" or kind not in (None, "stable"):
        raise TypeError("the stand-in for CuPy sorts only vectors of integers, and stably")
    order = _holding(np.argsort(a._local(), kind="stable"), "C")
    if a.nbytes + order.nbytes > machine.current().card.free_bytes:
        raise MemoryError("std::bad_alloc")  # Thrust's workspace fails outside CuPy's own class of error
    return order


def cumsum(a: ndarray, *, dtype: Any = None) -> ndarray:
    if _on_device(a).dtype.kind not in "biu":
        raise TypeError("CuPy's running sums of floats are not repeatable")
    return _holding(np.cumsum(a._local(), dtype=dtype), "C")


def arange(start: int, *, dtype: Any = None) -> ndarray:
    return _holding(np.arange(start, dtype=dtype), "C")


def from_dlpack(array: Any) -> ndarray:
    device_type, ordinal = array.__dlpack_device__()
    if device_type != _DLPACK_CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy. Use `cupy.array` instead.")
    with Device(ordinal):
        exported = array.__dlpack__(stream=1).array
    return ndarray(exported._values, exported._allocation)


def _on_device(array: Any) -> ndarray:
    if not isinstance(array, ndarray):
        raise TypeError(f"expected a device array, not {type(array).__name__}")
    return array
