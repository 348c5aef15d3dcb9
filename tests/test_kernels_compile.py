"""Every kernel instance compiles with NVRTC for each supported architecture, and stays in registers.

The hot ones also keep enough warps on an sm_90 multiprocessor.
"""

import re

import pytest

from gpuclust.backends.cuda.source import KERNEL_DIRECTORY, find_declarations, read_source
from tests import kernels, nvrtc

pytestmark = pytest.mark.usefixtures("with_nvrtc")

FILES = sorted(path.name for path in KERNEL_DIRECTORY.glob("*.cu"))

# An instance's threads a block, its least resident warps, and any dynamic shared bytes.
OCCUPANCY_FLOORS = {
    "magnitude_range<unsigned>": (256, 48),
    "halve_rows<float>": (256, 48),
    "assign_half<1, false>": (128, 12),
    "assign_half<2, false>": (128, 12),
    "assign_half<4, false>": (128, 8),
    "assign_narrow<float, 4>": (128, 20),
    "assign_tiles<float>": (128, 12),
    "select_rows": (256, 24),
    "move_rows<float>": (256, 16),
    "try_candidates<float>": (128, 16),
    "center_distances<float>": (128, 24),
    "pairwise_tile<float, Squares<float>, false>": (64, 12),
    "summarise_distances<float, Squares<float>>": (64, 12),
    "filter_half": (128, 8, 52224),
    "sweep_pairs": (128, 24),
    "tree_cores<3>": (128, 32),
    "tree_links<3>": (128, 32),
    "tree_nearest<3>": (128, 32, 128 * 10 * 12),  # ten neighbours
    "tree_foreigners<3>": (128, 32),
    "walk_ward<4>": (128, 24),
    "filter_ward": (128, 12),
    "search_stored": (768, 48),
    "apply_stored": (256, 32),
}


@pytest.mark.parametrize("architecture", nvrtc.ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_compiles_without_spills_or_stack(file, architecture):
    usages = nvrtc.compile_source(read_source(file), nvrtc.declared_expressions(file), architecture)
    assert usages
    assert not {name: usage for name, usage in usages.items() if usage.spill_bytes or usage.stack_bytes}
    if architecture == "sm_90":
        for name in usages.keys() & OCCUPANCY_FLOORS.keys():
            threads, floor, *dynamic = OCCUPANCY_FLOORS[name]
            assert usages[name].resident_warps(threads, *dynamic) >= floor, (name, usages[name])


def test_each_occupancy_floor_names_an_instance():
    instances = [instance for kernel in nvrtc.declared_kernels() for instance in kernel.instances.values()]
    assert OCCUPANCY_FLOORS.keys() <= {instance.expression for instance in instances}


@pytest.mark.parametrize(
    ("registers", "shared", "threads", "warps"),
    [
        (32, 0, 256, 64),
        (33, 0, 256, 48),
        (168, 0, 128, 12),
        (169, 0, 128, 8),
        (16, 0, 32, 32),
        (32, 46080, 128, 16),
    ],
)
def test_occupancy_meets_each_of_its_limits(registers, shared, threads, warps):
    assert nvrtc.Usage(registers, shared, 0, 0).resident_warps(threads) == warps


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
