"""Takes in other libraries' device arrays through DLPack, and moves arrays between host and devices."""

import sys
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from gpuclust.backends.errors import DeviceUnavailableError
from gpuclust.backends.gpus import import_cupy, using
from gpuclust.backends.protocol import Array

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13
_VECTOR_BYTES = 16  # the kernels' widest load
_MOST_STAGED_BYTES = 2**24


def cuda_ordinal(obj: object) -> int | None:
    """The GPU on which an array lives; None for anything else."""
    # Asking the type keeps out a data frame's columns, and the array classes themselves.
    locate = getattr(type(obj), "__dlpack_device__", None)
    if locate is None:
        return None
    device_type, ordinal = locate(obj)
    return int(ordinal) if device_type in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED) else None


def as_device_table(obj: Any) -> Array:
    """A device array as the kernels need it: C-contiguous, aligned, and float32 or else float64.

    It stays on its device, and shares the caller's memory if that already suits.
    """
    array = _as_cupy(obj)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: pass the real and imaginary parts as separate columns.")
    with using(array.device.id):
        table = array.astype(np.float32 if array.dtype == np.float32 else np.float64, order="C", copy=False)
        return table.copy() if table.data.ptr % _VECTOR_BYTES else table


def to_host(obj: Any) -> np.ndarray:
    """Any array as a NumPy array. Works without CuPy, so that the CPU can take over a device array's job."""
    if _is_tensor(obj):
        return _plain_tensor(obj).cpu().numpy()
    if cuda_ordinal(obj) is None:
        return np.asarray(obj)
    try:
        array = _as_cupy(obj)
    except DeviceUnavailableError:
        return np.asarray(obj)
    with using(array.device.id):
        return array.get()


def upload(array: np.ndarray) -> Array:
    """A C-contiguous copy on the current GPU.

    `cupy.asarray` copies the whole array into pinned memory, rounded up to a power of two, and its pool keeps
    that for the life of the process. So a large array goes directly, a block at a time.
    """
    cupy = import_cupy()
    if array.nbytes <= _MOST_STAGED_BYTES:
        return cupy.asarray(array, order="C")
    copy = cupy.empty(array.shape, array.dtype.newbyteorder("="))
    step = max(1, _MOST_STAGED_BYTES * len(array) // array.nbytes)
    for start in range(0, len(array), step):
        copy[start : start + step].set(np.ascontiguousarray(array[start : start + step], copy.dtype))
    cupy.cuda.get_current_stream().synchronize()  # if the caller's memory is pinned, it is still being read
    return copy


def to_device(array: Any, ordinal: int) -> Array:
    """A host or device array as a C-contiguous CuPy array on a GPU, copied only if it has to be."""
    cupy = import_cupy()
    if cuda_ordinal(array) is None:
        with using(ordinal):
            return upload(to_host(array))
    array = _as_cupy(array)
    with using(array.device.id):
        array = array.astype(array.dtype, order="C", copy=False)
        if array.device.id == ordinal:
            return array
        # Each device has streams of its own, which do not wait for each other.
        cupy.cuda.get_current_stream().synchronize()
    with using(ordinal):
        copy = array.copy()
        cupy.cuda.get_current_stream().synchronize()
        return copy


def _as_cupy(obj: Any) -> Array:
    cupy = import_cupy()
    if isinstance(obj, cupy.ndarray):
        return obj
    with using(obj.__dlpack_device__()[1]):
        array = cupy.from_dlpack(_plain_tensor(obj) if _is_tensor(obj) else obj)
        weakref.finalize(array, _return_memory, array.data, cupy.cuda.get_current_stream()).atexit = False
    return array


def _return_memory(memory: Any, stream: Any) -> None:
    """Hold borrowed memory until our kernels have read it.

    DLPack makes our stream wait for its owner's, but not the reverse: on a stream of its own, the owner
    could overwrite or reuse the memory as soon as the call returns.
    """
    with suppress(RuntimeError), using(memory.device_id):  # a kernel's fault is for the next call to report
        stream.synchronize()


def _is_tensor(obj: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(obj, torch.Tensor)


def _plain_tensor(tensor: Any) -> Any:
    """Torch exports no tensor that requires a gradient, and bfloat16 is not a NumPy type."""
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor.double() if tensor.dtype == sys.modules["torch"].bfloat16 else tensor
