"""Compiles kernels with NVRTC, which needs no driver, and reads ptxas's report.

`python -m tests.nvrtc assign_half.cu` prints the registers, shared memory and spills of each instance that a
`Kernel` lists for that file. Name instances after the file to compile those instead.
"""

import argparse
import ctypes
import functools
import importlib
import pkgutil
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpuclust.backends.cuda.source import read_source

if TYPE_CHECKING:
    from gpuclust.backends.cuda.launch import Kernel

ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_120")
_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


class CompileError(Exception):
    pass


class Usage(NamedTuple):
    registers: int
    shared_bytes: int
    stack_bytes: int
    spill_bytes: int

    def resident_warps(self, threads: int, dynamic_shared_bytes: int = 0) -> int:
        """How many of an sm_90 multiprocessor's 64 warps blocks of this size fill."""
        warps = -(-threads // 32)
        # Each of four schedulers has 16,384 registers, dealt out 256 at a time.
        by_registers = 4 * (64 // -(-self.registers // 8)) // warps
        # Shared memory is dealt out 128 bytes at a time, and the system takes 1 KB a block.
        by_shared = 228 * 8 // (8 + -(-(self.shared_bytes + dynamic_shared_bytes) // 128))
        return warps * min(by_registers, by_shared, 64 // warps, 32)


@functools.cache
def _library() -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)


def why_unavailable() -> str | None:
    try:
        importlib.import_module("cupy")
        _library()
    except (ImportError, OSError, RuntimeError) as error:
        return f"CuPy and NVRTC are needed (pip install -e '.[dev]'): {error}"
    return None


def declared_kernels() -> list["Kernel"]:
    """Every `Kernel` at the top level of a module of the CUDA backend."""
    from gpuclust.backends import cuda
    from gpuclust.backends.cuda.launch import Kernel

    names = [module.name for module in pkgutil.walk_packages(cuda.__path__, f"{cuda.__name__}.")]
    values = [value for name in names for value in vars(importlib.import_module(name)).values()]
    return list(dict.fromkeys(value for value in values if isinstance(value, Kernel)))


def declared_expressions(file: str) -> list[str]:
    kernels = [kernel for kernel in declared_kernels() if kernel.file == file]
    return sorted({instance.expression for kernel in kernels for instance in kernel.instances.values()})


def compile_source(source: str, expressions: Sequence[str], architecture: str) -> dict[str, Usage]:
    """What each named instance uses, compiled as CuPy would."""
    from gpuclust.backends.cuda.launch import COMPILE_OPTIONS

    nvrtc = _library()
    # NVRTC's own cache would skip ptxas, and its report with it.
    options = [*COMPILE_OPTIONS, *_ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]
    options += ["--no-cache"] if _version() >= (12, 9) else []
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        status = nvrtc.nvrtcCompileProgram(program, len(options), encoded)
        log = _log(program)
        if status != 0:
            raise CompileError(f"for {architecture}:\n{log}")
        return {expression: _usage(log, _mangled(program, expression)) for expression in expressions}
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def _version() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _library().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def _log(program: ctypes.c_void_p) -> str:
    size = ctypes.c_size_t()
    _library().nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    _library().nvrtcGetProgramLog(program, log)
    return log.value.decode()


def _mangled(program: ctypes.c_void_p, expression: str) -> str:
    name = ctypes.c_char_p()
    _library().nvrtcGetLoweredName(program, expression.encode(), ctypes.byref(name))
    assert name.value is not None, f"NVRTC has no name for {expression}"
    return name.value.decode()


def _usage(log: str, mangled: str) -> Usage:
    report = log.split(f"Compiling entry function '{mangled}'")[1].split("Compiling entry function")[0]

    def total(unit: str, required: bool = True) -> int:
        amounts = re.findall(rf"(\d+) {unit}", report)
        assert amounts or not required, f"ptxas reported no {unit}:\n{report}"
        return sum(map(int, amounts))

    return Usage(
        total("registers"), total("bytes smem", False), total("bytes stack frame"), total("bytes spill")
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.nvrtc", description=__doc__)
    parser.add_argument("file", help="a file in kernels/")
    parser.add_argument("instances", nargs="*", help="such as 'assign_tile<float, 64>'")
    parser.add_argument("--arch", action="append", help=f"default: {', '.join(ARCHITECTURES)}")
    arguments = parser.parse_args()
    file = arguments.file.removeprefix("kernels/")
    expressions = arguments.instances or declared_expressions(file)
    if not expressions:
        parser.error(f"no Kernel lists {file}: name the instances to compile")
    print(f"{'':7}{'registers':>10}{'shared':>8}{'stack':>7}{'spills':>7}")
    for architecture in arguments.arch or ARCHITECTURES:
        try:
            usages = compile_source(read_source(file), expressions, architecture)
        except CompileError as error:
            parser.exit(1, f"{error}\n")
        for expression, (registers, shared, stack, spills) in usages.items():
            print(f"{architecture:7}{registers:10}{shared:8}{stack:7}{spills:7}  {expression}")


if __name__ == "__main__":
    main()
