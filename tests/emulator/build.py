"""Compiles the scheduler and each kernel instance with g++, into a cache on disk."""

import ctypes
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_HERE = Path(__file__).parent
CACHE = Path(os.environ.get("GPUCLUST_EMULATOR_CACHE", _HERE.parents[1] / ".emulator_cache")).resolve()

_FLAGS = (
    *("-std=c++17", "-O2", "-w", "-pipe", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{_HERE}"),
    *("-fno-strict-aliasing", "-fno-exceptions", "-fno-threadsafe-statics", "-fno-gnu-unique"),
    "-U_FORTIFY_SOURCE",  # its longjmp refuses to leave a fibre's stack
    "-Wl,-z,now",  # lazy binding would put the loader's large frames on a fibre's stack
)
_KERNEL_FLAGS = (
    *("-fsanitize=alignment,bounds,shift-exponent,float-cast-overflow", "-fno-sanitize-recover=all"),
    *("-ffp-contract=fast", "-fno-math-errno", "-fno-tree-vectorize", "-nodefaultlibs", "-Wl,-z,defs"),
)

_PTX_HEADER = re.compile(r'^#line 1 "ptx\.cuh"$.*?(?=^#line )', re.DOTALL | re.MULTILINE)
_DYNAMIC_SHARED = "extern __shared__ __align__(16) unsigned char dynamic_shared[];"
_BOUNDED_KERNEL_HEAD = re.compile(r"__launch_bounds__\s*(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))[^{};]*\{")


class CompileError(Exception):
    pass


def why_unavailable() -> str | None:
    if sys.platform != "linux":
        return "the emulator needs Linux"
    return None if shutil.which("g++") else "the emulator needs g++"


@functools.cache
def has_fused_multiply_add() -> bool:
    """Whether this is an x86-64 with FMA, where the emulator contracts `a * b + c` and flushes denormals."""
    return platform.machine() == "x86_64" and "fma" in Path("/proc/cpuinfo").read_text().split()


@functools.cache
def runtime() -> ctypes.PyDLL:
    """The scheduler. Calls into it hold the GIL, so one launch runs at a time."""
    portable = ["-DPORTABLE_FIBRES"] if os.environ.get("GPUCLUST_EMULATOR_PORTABLE") else []
    flags = ["-ftree-vectorize", *portable, "-ldl", "-pthread"]
    library = ctypes.PyDLL(str(_compile((_HERE / "runtime.cpp").read_text(), flags)))
    pointer, size = ctypes.c_void_p, ctypes.c_ulong
    library.launch.argtypes = [pointer, pointer, size, ctypes.c_char_p, ctypes.c_int, ctypes.c_ulonglong]
    library.launch.restype = ctypes.c_char_p
    library.static_shared_bytes.argtypes = [pointer]
    library.static_shared_bytes.restype = size
    library.last_fault_address.restype = pointer
    return library


@functools.cache
def load_kernel(source: str, expression: str, architecture: int) -> ctypes.CDLL:
    """A library whose `kernel_entry` runs one thread of the named instance."""
    source = _PTX_HEADER.sub(lambda _: '#include "ptx.h"\n', source).replace(_DYNAMIC_SHARED, "")
    source = _BOUNDED_KERNEL_HEAD.sub(r"\g<0> emulator::check_launch_bounds\1;", source)
    unit = (
        f'#include "shim.h"\n{source}\n'
        'extern "C" EMULATOR_API void kernel_entry(const emulator::Argument* arguments, int count) {\n'
        f"    emulator::call_kernel(&{expression}, arguments, count);\n}}\n"
    )
    flags = [*_KERNEL_FLAGS, f"-D__CUDA_ARCH__={architecture}", runtime()._name, "-lm", "-lc", "-lgcc"]
    return ctypes.CDLL(str(_compile(unit, flags)))


@functools.cache
def _toolchain() -> str:
    """All that a library depends on, besides its own source and flags."""
    version = subprocess.run(["g++", "--version"], capture_output=True, text=True, check=True).stdout
    return "".join([version, *(header.read_text() for header in sorted(_HERE.glob("*.h")))])


def _compile(unit: str, flags: list[str]) -> Path:
    machine_flags = ["-mfma", "-fcf-protection=none"] if has_fused_multiply_add() else []
    command = ["g++", *_FLAGS, *machine_flags, "-x", "c++", "-", "-x", "none", *flags]
    digest = hashlib.sha256("\0".join([_toolchain(), *command, unit]).encode()).hexdigest()
    library = CACHE / f"{digest[:32]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that another process never loads half a file.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            output = Path(folder) / library.name
            result = subprocess.run([*command, "-o", output], input=unit, capture_output=True, text=True)
            if result.returncode != 0:
                raise CompileError(result.stderr[:6000])
            output.replace(library)
    return library
