"""Every kernel instance compiles with NVRTC for each supported architecture, and stays in registers."""

import re

import pytest

from gpuclust.backends.cuda.source import KERNEL_DIRECTORY, find_declarations, read_source
from tests import kernels, nvrtc

pytestmark = pytest.mark.usefixtures("with_nvrtc")

FILES = sorted(path.name for path in KERNEL_DIRECTORY.glob("*.cu"))


@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_compiles_without_spills_or_stack(file, architecture):
    usages = nvrtc.compile_source(read_source(file), nvrtc.declared_expressions(file), architecture)
    assert usages
    assert not {name: usage for name, usage in usages.items() if usage.spill_bytes or usage.stack_bytes}


def test_every_global_function_is_declared_by_a_kernel():
    written = set()
    for path in KERNEL_DIRECTORY.glob("*.cu*"):
        text = path.read_text()
        names = find_declarations(text)
        assert len(names) == re.sub("//.*", "", text).count("__global__"), f"unread kernel in {path.name}"
        written |= names.keys()
    assert written == {kernel.name for kernel in nvrtc.declared_kernels()}


def test_the_launcher_can_check_every_instance():
    instances = [instance for kernel in nvrtc.declared_kernels() for instance in kernel.instances.values()]
    assert all(instance.parameters for instance in instances)


def test_inline_ptx_is_confined_to_its_header():
    paths = [path for path in KERNEL_DIRECTORY.glob("*.cu*") if re.search(r"\basm\b", path.read_text())]
    assert [path.name for path in paths] == ["ptx.cuh"]


@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
def test_the_test_kernels_compile_for_a_real_gpu(architecture):
    for file, name in (("builtins.cu", "multiply_add<float>"), ("arguments.cu", "scale<float, 2, false>")):
        assert nvrtc.compile_source(read_source(str(kernels.DIRECTORY / file)), [name], architecture)[name]


def test_spills_stack_frames_and_errors_are_noticed():
    source = """
    __global__ void indexed(float* x, int i, int j) {
        float local[1024];
        for (int n = 0; n < j; ++n) local[n] = x[n];
        local[i] = 0;
        x[0] = local[j];
    }
    __global__ void __launch_bounds__(1024) crowded(volatile float* x) {
        float live[100];
        #pragma unroll
        for (int n = 0; n < 100; ++n) live[n] = x[n];
        #pragma unroll
        for (int n = 0; n < 100; ++n) x[n] = live[99 - n];
    }
    __global__ void lean(float* x) { x[0] = 1; }
    """
    usages = nvrtc.compile_source(source, ["indexed", "crowded", "lean"], "sm_90")
    assert usages["indexed"].stack_bytes >= 4096
    assert usages["crowded"].spill_bytes > 0
    assert usages["lean"][1:] == (0, 0, 0)
    with pytest.raises(nvrtc.CompileError, match="INFINITY"):
        nvrtc.compile_source("__global__ void host_only(float* x) { x[0] = INFINITY; }", [], "sm_90")
