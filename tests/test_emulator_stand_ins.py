"""The stand-ins offer nothing that the real libraries lack, and refuse what those refuse."""

import importlib
import inspect
import re
import sys
from types import ModuleType

import numpy as np
import pytest

from tests.emulator import Card, emulate
from tests.emulator.stand_ins import CUPY, PYNVML


def public_members(stand_in, path=()):
    for name, member in vars(stand_in).items():
        is_protocol = inspect.isfunction(member) and name.startswith("__") and name != "__init__"
        if is_protocol or not name.startswith("_"):
            yield (*path, name), member
            if isinstance(member, ModuleType | type):
                yield from public_members(member, (*path, name))


def named_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    named = [
        p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name != "self"
    ]
    return [p.name for p in named if p.kind != p.KEYWORD_ONLY], [p.name for p in named]


def real_parameter_names(real):
    """From the signature, or for compiled code from the signatures that open its docstring."""
    heads = re.findall(r"^[\w.]+\((.*)\)", real.__doc__ or "", re.MULTILINE)
    names = [
        part.split("=")[0].split(":")[0].split()[-1] for head in heads for part in head.split(",") if part
    ]
    try:
        names = [*inspect.signature(real).parameters, *names]
    except ValueError:
        names += re.findall(r"^\s+(\w+)(?: \(.*\))?:", real.__doc__ or "", re.MULTILINE)
    return [name for name in dict.fromkeys(names) if name not in ("self", "args", "kwargs")]


@pytest.mark.usefixtures("with_nvrtc")
def test_every_name_and_keyword_exists_in_cupy():
    cupy = importlib.import_module("cupy")
    assert cupy is not CUPY
    problems, checked = [], 0
    for path, member in public_members(CUPY):
        real = cupy
        for name in path:
            real = getattr(real, name, None)
        if real is None:
            problems.append(f"{'.'.join(path)} does not exist")
        elif isinstance(member, property) == callable(real) and not isinstance(member, ModuleType):
            problems.append(f"{'.'.join(path)} is a property in one and a method in the other")
        elif inspect.isclass(member) and issubclass(member, Exception):
            assert issubclass(real, member.__base__)
        elif callable(member) and member is not CUPY.ndarray and not path[-1].startswith("__"):
            positional, names = named_parameters(member)
            real_names = real_parameter_names(real)
            checked += len(names)
            if not set(names) <= set(real_names) or positional != sorted(positional, key=real_names.index):
                problems.append(f"{'.'.join(path)} takes {real_names}, not {names}")
    assert not problems
    assert checked > 30


@pytest.mark.usefixtures("with_nvrtc")
def test_kernel_launch_keywords_exist_in_cupy():
    real = importlib.import_module("cupy").RawKernel.__call__.__doc__
    assert all(f"    {name} (" in real for name in named_parameters(CUPY.RawKernel.__call__)[1])


def test_every_name_exists_in_nvml():
    real = importlib.import_module("pynvml")
    assert all(hasattr(real, name) for name in vars(PYNVML) if not name.startswith("_"))
    with emulate():
        pci, memory = PYNVML.nvmlDeviceGetPciInfo(0), PYNVML.nvmlDeviceGetMemoryInfo(0)
    assert set(vars(pci)) <= set(dict(real.nvmlPciInfo_t._fields_))
    assert set(vars(memory)) <= set(dict(real.c_nvmlMemory_t._fields_))


@pytest.mark.no_launch
def test_device_facts_have_the_same_keys(gpu, cupy):
    properties, attributes = cupy.cuda.runtime.getDeviceProperties(0), cupy.cuda.Device(0).attributes
    with emulate():
        for key, value in CUPY.cuda.runtime.getDeviceProperties(0).items():
            assert type(properties[key]) is type(value)
        assert set(CUPY.cuda.Device(0).attributes) <= set(attributes)


@pytest.mark.no_launch
def test_views_share_memory_and_copies_do_not(gpu, cupy):
    table = cupy.zeros((4, 3), np.int32)
    copies = [table.copy(), table.T.reshape(-1), table.astype(np.int64)]
    table[1:3].reshape(-1).view(np.uint32).fill(7)
    table[3].set(np.int32([1, 2, 3]))
    assert table.get().tolist() == [[0] * 3, [7] * 3, [7] * 3, [1, 2, 3]]
    assert not any(copy.get().any() for copy in copies)
    assert isinstance(table[3, 1], cupy.ndarray)
    assert table[1:].data.ptr == table.data.ptr + 12
    assert cupy.asarray(np.zeros((2, 3), order="F")).flags.f_contiguous


@pytest.mark.no_launch
def test_host_and_device_arrays_do_not_mix(gpu, cupy):
    on_device = cupy.zeros(3)
    for mistake in (
        lambda: np.asarray(on_device),
        lambda: np.zeros(3) + on_device,
        lambda: on_device.set(np.zeros(3, np.float32)),
        lambda: on_device.__setitem__(..., np.zeros(3)),
        lambda: cupy.ascontiguousarray(np.zeros(3)),
    ):
        with pytest.raises((TypeError, ValueError)):
            mistake()


@pytest.mark.emulated
def test_log_and_memory_accounts(emulator, cupy):
    emulator.card.free_bytes = 1000
    values = cupy.asarray(np.zeros(100))
    values[:10].get()
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        values.copy()
    del values
    assert cupy.cuda.runtime.memGetInfo() == (1000, 1000)
    log = emulator.log
    assert emulator.pooled_pins == {1024}
    assert (log.bytes_to_device, log.bytes_to_host, log.synchronisations, log.peak_bytes) == (800, 80, 1, 800)


@pytest.mark.usefixtures("with_nvrtc")
def test_the_real_cupy_returns_afterwards():
    with emulate(Card(multiprocessors=5)):
        launch = importlib.import_module("gpuclust.backends.cuda.launch")
        with emulate():
            assert launch.cupy.cuda.Device().attributes["MultiProcessorCount"] == 2
        assert launch.cupy.cuda.Device().attributes["MultiProcessorCount"] == 5
    assert launch.cupy is sys.modules["cupy"] is not CUPY
