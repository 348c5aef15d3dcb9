"""Turns a `device` argument into a backend. Importing this module touches neither CUDA nor Numba."""

import functools
import inspect
import os
import platform
import re
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

from gpuclust.backends import gpus
from gpuclust.backends.budget import in_words, memory_limit
from gpuclust.backends.errors import DeviceUnavailableError
from gpuclust.backends.protocol import Backend

# Multiply-adds that a laptop does in a fraction of the second it takes to import CuPy and start CUDA.
SMALL_JOB_OPERATIONS = 5e9

_DEVICE = re.compile(r"auto|cpu|cuda(:[0-9]+)?")
_MEMORY_CURE = "Free memory on the GPU, pass float32 or fewer rows, or pass device='cpu'."
# CuPy's pool keeps what smaller jobs have freed, since asking the driver again takes longer than they do.
_SHARE_WORTH_RELEASING = 1 / 8

_only_gpu: ContextVar[int | None] = ContextVar("only_gpu", default=None)


class DeviceMemoryError(DeviceUnavailableError, MemoryError):
    """The job does not fit in the GPU's free memory."""


class Streaming(NamedTuple):
    """Another way to do a job on a GPU, given the bytes that it may take there."""

    job: Callable[[Backend, int], Any]
    least_bytes: int


class Device(NamedTuple):
    """A processor that gpuclust can be asked to use.

    Attributes
    ----------
    device : str
        What to pass as `device=`: "cpu" or "cuda:N".
    name : str
        The maker's name for it.
    total_bytes, free_bytes : int
        Its memory: in all, and free now.
    """

    device: str
    name: str
    total_bytes: int
    free_bytes: int


def devices() -> list[Device]:
    """List the CPU, then each visible GPU in CUDA's order.

    If there is a GPU but CUDA cannot be reached, the list holds only the CPU, and a warning gives the cure.

    Returns
    -------
    list of Device
        Named tuples of `device` (the string to pass as `device=`), `name`, `total_bytes` and `free_bytes`.

    Examples
    --------
    >>> import gpuclust
    >>> gpuclust.devices()[0].device
    'cpu'
    >>> roomiest = max(gpuclust.devices(), key=lambda found: found.free_bytes)
    >>> model = gpuclust.KMeans(8, device=roomiest.device)
    """
    found = [_describe_cpu()]
    try:
        cards = gpus.describe_all() if gpus.might_exist() else []
    except gpus.NoGpuError:
        return found
    except DeviceUnavailableError as error:
        _warn(f"gpuclust cannot list this machine's GPUs. {error}")
        return found
    return found + [Device(f"cuda:{ordinal}", *card) for ordinal, card in enumerate(cards)]


def open_backend(name: str) -> Backend:
    """The backend for "cpu" or "cuda:N". Raises DeviceUnavailableError, with the cause and the cure."""
    if name == "cpu":
        from gpuclust.backends.cpu.backend import CpuBackend

        return CpuBackend()
    if not re.fullmatch(r"cuda:[0-9]+", name):
        raise ValueError(f"A backend is named 'cpu' or 'cuda:N', not {name!r}.")
    return _open_gpu(int(name.removeprefix("cuda:")))


def run_on_device[T](
    job: Callable[[Backend], T],
    device: str,
    *,
    operations: float,
    needed_bytes: int,
    resident: int | None,
    streaming: Streaming | None = None,
) -> T:
    """Run `job` on the backend that `device` asks for.

    `operations` roughly counts its multiply-adds, `needed_bytes` is the device memory it wants, and
    `resident` is the GPU that holds its input, if any. Where the GPU has less, `streaming` runs instead.
    Under "auto" a job that runs out of device memory starts again on the CPU, so it must not have changed
    anything that a second run depends on.
    """
    device = resolve_device(device)
    if device.startswith("cuda"):
        ordinal = resident if device == "cuda" else int(device.removeprefix("cuda:"))
        return _run_on_gpu(job, _chosen_gpu(ordinal), needed_bytes, streaming)
    if device == "auto" and (
        resident is not None or (operations > SMALL_JOB_OPERATIONS and gpus.might_exist())
    ):
        try:
            return _run_reporting_memory(job, _chosen_gpu(resident), needed_bytes, streaming)
        except gpus.NoGpuError:
            pass
        except DeviceUnavailableError as error:
            _warn_of_fallback(error)
    # Outside the handler, whose traceback would keep the failed run's device arrays alive.
    return _run(job, open_backend("cpu"))


@contextmanager
def first_gpu_only() -> Iterator[None]:
    """Choose no GPU but cuda:0. Dask-CUDA shows a worker all GPUs, with its own first."""
    token = _only_gpu.set(0)
    try:
        yield
    finally:
        _only_gpu.reset(token)


def _describe_cpu() -> Device:
    import psutil

    from gpuclust.backends.host_memory import free_host_bytes

    name = platform.processor() or platform.machine()
    with suppress(OSError):  # on Linux that is only the architecture
        if model := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            name = model[1]
    memory = psutil.virtual_memory()
    return Device("cpu", name, memory.total, min(memory.available, free_host_bytes()))


def resolve_device(device: object) -> str:
    origin = "device"
    if isinstance(device, str) and device == "auto":
        origin, device = "GPUCLUST_DEVICE", os.environ.get("GPUCLUST_DEVICE", "").strip() or "auto"
    if not isinstance(device, str) or not _DEVICE.fullmatch(device):
        raise ValueError(
            f"{origin} must be 'auto', 'cpu', 'cuda' or 'cuda:N' (as in 'cuda:0'), not {device!r}."
        )
    return device


def _run[T](job: Callable[[Backend], T], backend: Backend) -> T:
    with backend.activate():
        return job(backend)


def _run_on_gpu[T](
    job: Callable[[Backend], T], backend: Backend, needed_bytes: int, streaming: Streaming | None
) -> T:
    with backend.activate():
        free = backend.free_bytes()
        least = needed_bytes if streaming is None else min(needed_bytes, streaming.least_bytes)
        if least > free:
            is_limit = free == memory_limit()
            room = f"GPUCLUST_MEMORY_LIMIT allows {in_words(free)}. Raise it, or pass device='cpu'."
            room = room if is_limit else f"{backend.name} has {in_words(free)} free. {_MEMORY_CURE}"
            raise DeviceMemoryError(f"This job needs {in_words(least)} of memory, and {room}")
        try:
            result = (
                job(backend) if streaming is None or needed_bytes <= free else streaming.job(backend, free)
            )
        except BaseException as error:
            _forget_locals(error)
            gpus.release_memory()
            raise
        if needed_bytes > _SHARE_WORTH_RELEASING * free:
            gpus.release_memory()
        return result


def _forget_locals(error: BaseException | None) -> None:
    """Whoever keeps an exception, as a notebook does, would keep device arrays through its frames."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__


def _run_reporting_memory[T](
    job: Callable[[Backend], T], backend: Backend, needed_bytes: int, streaming: Streaming | None
) -> T:
    try:
        return _run_on_gpu(job, backend, needed_bytes, streaming)
    except Exception as error:
        if gpus.is_out_of_memory(error):
            raise DeviceMemoryError(f"{backend.name} ran out of memory. {_MEMORY_CURE}") from error
        raise


@functools.cache
def _opened() -> dict[int, Backend]:
    return {}


def _open_gpu(ordinal: int) -> Backend:
    count = gpus.count()  # every time: a backend inherited through a fork is useless
    if ordinal >= count:
        raise DeviceUnavailableError(
            f"There is no cuda:{ordinal}: the last visible GPU is cuda:{count - 1}. See gpuclust.devices()."
        )
    if ordinal not in _opened():
        gpus.check_usable(ordinal)
        from gpuclust.backends.cuda.backend import CudaBackend

        _opened().setdefault(ordinal, CudaBackend(ordinal))
    return _opened()[ordinal]


def _chosen_gpu(ordinal: int | None) -> Backend:
    ordinal = _only_gpu.get() if ordinal is None else ordinal
    return _roomiest_gpu() if ordinal is None else _open_gpu(ordinal)


def _roomiest_gpu() -> Backend:
    """The usable GPU with most free memory."""
    if gpus.count() == 1:
        return _open_gpu(0)
    free = {ordinal: card.free_bytes for ordinal, card in enumerate(gpus.describe_all())}
    # From outside, what our own pool keeps for reuse looks taken.
    free |= {ordinal: _free_bytes(backend) for ordinal, backend in _opened().copy().items()}
    errors = []
    for ordinal in sorted(free, key=free.__getitem__, reverse=True):
        try:
            return _open_gpu(ordinal)
        except DeviceUnavailableError as error:
            errors.append(error)
    raise errors[0]


def _free_bytes(backend: Backend) -> int:
    with backend.activate():
        return backend.free_bytes()


@functools.cache
def _causes_reported() -> set[str]:
    return set()


def _warn_of_fallback(error: DeviceUnavailableError) -> None:
    cause = "memory" if isinstance(error, DeviceMemoryError) else str(error)
    if cause not in _causes_reported():
        _causes_reported().add(cause)
        _warn(f"gpuclust is using the CPU instead of the GPU. {error}")


def _warn(message: str) -> None:
    """Warn at the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("gpuclust."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
