"""Runs the CUDA backend with no GPU. It shows logic: not speed, and not the hardware's memory model.

    activation, stand_ins   `emulate()` swaps `cupy` and `pynvml` for strict stand-ins
    arrays, devices, memory, modules, streams, errors   the parts of the stand-in for CuPy
    machine, log            the cards, which tests configure, and the record of what was asked of them
    build                   compiles the kernels' own source with g++
    shim.h, shim_math.h     CUDA's built-ins; ptx.h replaces kernels/ptx.cuh
    runtime.cpp             schedules one fibre (fibre.h) per CUDA thread; traps.h catches faults

What it cannot see: an overrun that stays inside the array that a view was cut from, an overrun of a static
shared array through a pointer, a static shared array that lacks `__align__(16)`, and races between blocks,
which run one after another. Most maths functions are the host's.

GPUCLUST_EMULATOR_SEED picks other orders of threads and blocks. GPUCLUST_EMULATOR_CACHE moves the compiled
kernels from `.emulator_cache/`. GPUCLUST_EMULATOR_PORTABLE=1 uses the fibres of hosts other than x86-64.
"""

from tests.emulator.activation import emulate, forget_devices
from tests.emulator.build import CompileError
from tests.emulator.errors import KernelError
from tests.emulator.log import Log
from tests.emulator.machine import Card, Machine

__all__ = ["Card", "CompileError", "KernelError", "Log", "Machine", "emulate", "forget_devices"]
