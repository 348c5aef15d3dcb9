"""Which GPUs this process can reach, and why not. CuPy is imported only by the calls that need it."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from types import ModuleType

from gpuclust.backends import nvml
from gpuclust.backends.errors import DeviceUnavailableError

LOWEST_COMPUTE_CAPABILITY = (7, 5)

_INSTALL = (
    "pip install 'gpuclust[cuda13]' (or 'gpuclust[cuda12]' if nvidia-smi shows CUDA version 12), "
    "with no other CuPy package installed"
)
_AFTER_FORK = (
    "CUDA cannot start, which happens in a process forked from one that has used it. "
    "Start workers with 'spawn' or 'forkserver', or with joblib's default backend."
)
_NONE_VISIBLE = "No NVIDIA GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or pass device='cpu'."
_INITIALIZATION_ERROR, _INSUFFICIENT_DRIVER, _NO_DEVICE = 3, 35, 100  # values of cudaError_t


class NoGpuError(DeviceUnavailableError):
    """There is no GPU, as opposed to one that cannot be used."""


@functools.cache
def might_exist() -> bool:
    """Whether there is any sign of a GPU. Much cheaper than importing CuPy, and does not start CUDA."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        return False
    return bool(nvml.read_cards()) or _driver_is_installed()


def import_cupy() -> ModuleType:
    try:
        import cupy
    except ImportError as error:
        problem = "is not installed" if error.name == "cupy" else f"fails to import ({str(error).strip()})"
        raise DeviceUnavailableError(f"CuPy {problem}. To use a GPU, {_INSTALL}.") from error
    return cupy


def count() -> int:
    """The number of GPUs, at least one. Starts CUDA, but creates no context."""
    runtime = import_cupy().cuda.runtime
    try:
        found = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        raise _explain(error, "CUDA cannot start") from error
    if _process_that_started_cuda() != os.getpid():
        raise DeviceUnavailableError(_AFTER_FORK)
    if found == 0:
        raise NoGpuError(_NONE_VISIBLE)
    return found


@contextlib.contextmanager
def using(ordinal: int) -> Iterator[None]:
    """Make a GPU this thread's current one for a while.

    Going back to the former one creates a context there. CuPy's `Device` would therefore fail on leaving
    whenever GPU 0, where every thread starts, is full or reserved by another process.
    """
    runtime = import_cupy().cuda.runtime
    former = runtime.getDevice()
    runtime.setDevice(ordinal)
    try:
        yield
    finally:
        with contextlib.suppress(runtime.CUDARuntimeError):
            runtime.setDevice(former)


def describe_all() -> list[nvml.Card]:
    """Each GPU, in CUDA's order."""
    ordinals = range(count())
    cards = nvml.read_cards()
    return [_describe(ordinal, cards) for ordinal in ordinals]


def check_usable(ordinal: int) -> None:
    """Raise DeviceUnavailableError unless our kernels run on this GPU."""
    properties = import_cupy().cuda.runtime.getDeviceProperties(ordinal)
    capability = properties["major"], properties["minor"]
    if capability < LOWEST_COMPUTE_CAPABILITY:
        has, needs = ("{}.{}".format(*version) for version in (capability, LOWEST_COMPUTE_CAPABILITY))
        raise DeviceUnavailableError(
            f"cuda:{ordinal} ({properties['name'].decode()}) has compute capability {has}, and gpuclust "
            f"needs {needs} or higher. Use a newer GPU, or pass device='cpu'."
        )
    from gpuclust.backends.cuda.probe import probe

    try:
        probe(ordinal)
    except Exception as error:  # the kernel is trivial, so whatever goes wrong is the machine's doing
        raise _explain(error, f"A test kernel fails on cuda:{ordinal}") from error


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the GPU ran out: in CuPy's pool, or in the driver, which also allocates to load a kernel."""
    cuda = import_cupy().cuda
    if isinstance(error, cuda.runtime.CUDARuntimeError | cuda.driver.CUDADriverError):
        return error.status == 2
    # CuPy's sorts, and allocators such as RMM's, pass on only C++'s exception.
    is_from_cpp = isinstance(error, MemoryError) and "std::bad_alloc" in str(error)
    return is_from_cpp or isinstance(error, cuda.memory.OutOfMemoryError)


def release_memory() -> None:
    """Give the driver what CuPy's pool keeps unused on the current GPU."""
    cupy = import_cupy()
    # After a kernel's fault every call fails, and the first error is the one to report.
    with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
        cupy.get_default_memory_pool().free_all_blocks()


def _describe(ordinal: int, cards: dict[nvml.PciAddress, nvml.Card]) -> nvml.Card:
    cuda = import_cupy().cuda
    properties = cuda.runtime.getDeviceProperties(ordinal)
    card = cards.get((properties["pciDomainID"], properties["pciBusID"], properties["pciDeviceID"]))
    # A MIG slice has its whole card's address, but at most half of its memory.
    if card is not None and properties["totalGlobalMem"] > 0.75 * card.total_bytes:
        return card
    try:
        with using(ordinal):
            free = cuda.runtime.memGetInfo()[0]
    except cuda.runtime.CUDARuntimeError:  # too full for a context, or reserved by another process
        free = 0
    return nvml.Card(properties["name"].decode(), properties["totalGlobalMem"], free)


def _explain(error: Exception, failure: str) -> DeviceUnavailableError:
    status = getattr(error, "status", None)
    if status == _NO_DEVICE or (status == _INSUFFICIENT_DRIVER and not might_exist()):
        return NoGpuError(_NONE_VISIBLE)
    if status == _INSUFFICIENT_DRIVER:
        return DeviceUnavailableError(
            "The NVIDIA driver is too old for the installed CuPy. Update the driver, or replace CuPy: "
            f"{_INSTALL}."
        )
    if status == _INITIALIZATION_ERROR:
        return DeviceUnavailableError(_AFTER_FORK)
    if is_out_of_memory(error):
        return DeviceUnavailableError(f"{failure}: it is out of memory. Free some, or choose another GPU.")
    return DeviceUnavailableError(
        f"{failure} ({type(error).__name__}: {error}). Check that nvidia-smi works and that the GPU is free. "
        f"If CUDA's libraries or headers are missing, {_INSTALL}."
    )


def _driver_is_installed() -> bool:
    """A container may have CUDA's driver library without NVML's."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@functools.cache
def _process_that_started_cuda() -> int:
    return os.getpid()
