"""Assembles the modules that take the place of `cupy` and `pynvml`. Any other name is an AttributeError."""

from types import ModuleType, SimpleNamespace
from typing import Any

from tests.emulator import arrays, devices, errors, machine, modules, streams


def _module(name: str, *members: Any, **named: Any) -> ModuleType:
    module = ModuleType(name)
    vars(module).update({member.__name__.rpartition(".")[2]: member for member in members}, **named)
    return module


CUPY = _module(
    "cupy",
    *(arrays.ndarray, arrays.empty, arrays.zeros, arrays.ones, arrays.full),
    *(arrays.empty_like, arrays.zeros_like, arrays.copyto, arrays.dot, arrays.from_dlpack),
    *(arrays.asarray, arrays.ascontiguousarray, arrays.asnumpy),
    *(arrays.argsort, arrays.cumsum, arrays.arange),
    *(
        modules.RawModule,
        modules.RawKernel,
        devices.get_default_memory_pool,
        streams.get_default_pinned_memory_pool,
    ),
    _module(
        "cupy.cuda",
        *(devices.Device, streams.Stream, streams.Event, devices.MemoryPool),
        *(streams.get_current_stream, streams.get_elapsed_time, streams.alloc_pinned_memory),
        _module("cupy.cuda.memory", errors.OutOfMemoryError),
        _module("cupy.cuda.driver", errors.CUDADriverError),
        _module(
            "cupy.cuda.runtime",
            *(devices.getDevice, devices.getDeviceCount, devices.getDeviceProperties),
            *(devices.setDevice, devices.deviceSynchronize, devices.memGetInfo),
            errors.CUDARuntimeError,
        ),
    ),
)


class NVMLError(Exception):
    pass


def _handle_by_index(index: int) -> int:
    """NVML need not count in CUDA's order, so this counts backwards."""
    return len(machine.current().cards) - 1 - index


def _memory_info(handle: int) -> SimpleNamespace:
    card = machine.current().cards[handle]
    return SimpleNamespace(total=card.total_bytes, free=card.free_bytes)


PYNVML = _module(
    "pynvml",
    NVMLError,
    nvmlInit=lambda: None,
    nvmlShutdown=lambda: None,
    nvmlSystemGetDriverVersion=lambda: "0.0",
    nvmlSystemGetCudaDriverVersion=lambda: 13000,
    nvmlDeviceGetCount=lambda: len(machine.current().cards),
    nvmlDeviceGetHandleByIndex=_handle_by_index,
    nvmlDeviceGetName=lambda handle: machine.current().cards[handle].name,
    nvmlDeviceGetPciInfo=lambda handle: SimpleNamespace(domain=0, bus=machine.pci_bus(handle), device=0),
    nvmlDeviceGetMemoryInfo=_memory_info,
)
