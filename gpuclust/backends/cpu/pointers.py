"""Raw memory for kernels. A pointer has no bounds or negative indices to check, and is cheap to pass."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.jit import inlined

Pointer = Any

_CACHE_LINE = 64


def aligned(shape: tuple[int, ...], dtype: Any, fill: float | None = None) -> np.ndarray:
    """A new array that starts on a cache line, so that no vector load straddles two."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    raw = (np.zeros if fill == 0 else np.empty)(size + _CACHE_LINE, np.uint8)
    array = np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)
    if fill:
        array.fill(fill)
    return array


def by_worker(n_workers: int, *parts: tuple[int, Any]) -> list[np.ndarray]:
    """Scratch arrays of the given lengths and dtypes, for `share_of`. No two workers share a cache line."""
    lengths = [-(-length // _CACHE_LINE) * _CACHE_LINE for length, _ in parts]
    sizes = [
        n_workers * length * np.dtype(dtype).itemsize
        for length, (_, dtype) in zip(lengths, parts, strict=True)
    ]
    raw, arrays, start = aligned((sum(sizes),), np.uint8), [], 0
    for length, size, (_, dtype) in zip(lengths, sizes, parts, strict=True):
        arrays.append(np.ndarray((n_workers, length), dtype, raw, start))
        start += size
    return arrays


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Kernels would otherwise compile once for writable input and once for read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


def _with_pointers(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError(f"kernels take C-contiguous arrays, not {kind}")
        return types.CPointer(types.uint8 if kind.dtype == types.boolean else kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_with_pointers(field) for field in kind], kind.instance_class)
    return kind


@intrinsic
def pointers(_: Any, value: Any) -> Any:
    """An array's flat pointer, or a named tuple in which each array has become one."""

    def convert(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, item).data
        if isinstance(kind, types.BaseNamedTuple):
            fields = zip(kind, cgutils.unpack_tuple(builder, item), strict=True)
            converted = [convert(context, builder, *field) for field in fields]
            return context.make_tuple(builder, _with_pointers(kind), converted)
        return item

    return _with_pointers(value)(value), lambda context, builder, _, args: convert(
        context, builder, value, args[0]
    )


@intrinsic
def share_of(_: Any, scratch: Any, worker: Any) -> Any:
    """One worker's pointers into a named tuple of arrays from `by_worker`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shares = []
        for kind, item in zip(scratch, cgutils.unpack_tuple(builder, args[0]), strict=True):
            array = context.make_array(kind)(context, builder, item)
            shares.append(
                builder.gep(array.data, [builder.mul(args[1], builder.extract_value(array.shape, 1))])
            )
        return context.make_tuple(builder, signature.return_type, shares)

    return _with_pointers(scratch)(scratch, types.int64), emit


@intrinsic
def at(_: Any, pointer: Any, offset: Any) -> Any:
    """The pointer `offset` elements further on."""
    return pointer(pointer, types.int64), lambda _c, builder, _s, args: builder.gep(args[0], [args[1]])


@intrinsic
def prefetch(_: Any, pointer: Any, offset: Any) -> Any:
    """Start loading the cache line of an element. Any address is harmless."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        for_reading, keep_close, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, keep_close, as_data])

    return types.void(pointer, types.int64), emit


@inlined
def prefetch_run(pointer: Pointer, start: int, count: int) -> None:
    """The processor would notice a run only after waiting for its first lines."""
    for offset in range(start, start + count, _per_line(pointer)):
        prefetch(pointer, offset)
    prefetch(pointer, start + count - 1)


@intrinsic
def _per_line(_: Any, pointer: Any) -> Any:
    return types.int64(pointer), lambda *_: cgutils.intp_t(8 * _CACHE_LINE // pointer.dtype.bitwidth)


@intrinsic
def atomic_load(_: Any, cell: Any) -> Any:
    return types.int64(cell), lambda _c, builder, _s, args: builder.load_atomic(args[0], "acquire", 8)


@intrinsic
def atomic_swap(_: Any, cell: Any, value: Any) -> Any:
    return types.int64(cell, types.int64), lambda _c, b, _s, args: b.atomic_rmw("xchg", *args, "acq_rel")


@intrinsic
def atomic_add(_: Any, cell: Any, value: Any) -> Any:
    return types.int64(cell, types.int64), lambda _c, b, _s, args: b.atomic_rmw("add", *args, "acq_rel")


@intrinsic
def compare_and_swap(_: Any, cell: Any, expected: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*args, "acq_rel", "acquire"), 1)

    return types.boolean(cell, types.int64, types.int64), emit
