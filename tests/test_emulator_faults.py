"""The emulator catches the mistakes that a GPU would punish only sometimes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpuclust.backends import select
from gpuclust.backends.cuda.source import read_source
from gpuclust.backends.protocol import Metric
from tests.emulator import Card, CompileError, KernelError, build, emulate, forget_devices
from tests.kernels import DIRECTORY, load
from tests.oracles import as_rows

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("emulator")]

ROOT = Path(__file__).parents[1]


def faulty(name, instances=((),)):
    return load("faults.cu", name, instances)


@pytest.mark.parametrize(
    ("threads", "block_barrier", "warp_barrier", "is_right"),
    [(64, 1, 0, True), (64, 0, 0, False), (64, 0, 1, False), (32, 0, 1, True), (32, 0, 0, False)],
)
def test_removed_barrier_gives_a_wrong_answer(cupy, threads, block_barrier, warp_barrier, is_right):
    values = np.arange(3 * threads, dtype=np.int32).reshape(3, threads)
    on_device = cupy.asarray(values)
    faulty("reverse")(3, threads, on_device, block_barrier, warp_barrier)
    assert np.array_equal(on_device.get(), values[:, ::-1]) == is_right


def test_barrier_removed_from_the_distance_kernel_gives_wrong_distances(monkeypatch):
    X = np.random.default_rng(0).integers(100, size=(70, 40)).astype(np.float32)
    expected = np.abs(X[:, None] - X).sum(axis=2)

    def distances():
        forget_devices()
        backend = select.open_backend("cuda:0")
        return backend.pairwise(as_rows(backend, X), as_rows(backend, X), Metric("manhattan"), X.dtype).get()

    assert np.array_equal(distances(), expected)
    monkeypatch.setattr(
        "gpuclust.backends.cuda.launch.read_source",
        lambda file: read_source(file).replace("__syncthreads();", "", 1 if file == "pairwise.cu" else 0),
    )
    assert not np.array_equal(distances(), expected)


@pytest.mark.parametrize(("size", "index"), [(8, 8), (7, 7), (7, 8), (8, -1), (8, 5000), (8, -5000), (0, 0)])
def test_out_of_range_write(cupy, size, index):
    with pytest.raises(KernelError, match="out-of-range"):
        faulty("write_at")(1, 1, cupy.empty(size, np.int32), index)
    values = cupy.zeros(8, np.int32)
    faulty("write_at")(1, 1, values, 7)
    assert values.get().tolist() == [0] * 7 + [1]


def test_out_of_range_read_names_the_argument(cupy):
    with pytest.raises(KernelError, match="byte 32 of argument 1, which has 32"):
        faulty("read_at")(1, 1, cupy.empty(1, np.int32), cupy.zeros(8, np.int32), 8)


@pytest.mark.parametrize(("fixed", "dynamic"), [(8, 0), (-1, 0), (0, 7), (0, 8), (0, -1)])
def test_out_of_range_shared_write(cupy, fixed, dynamic):
    out = cupy.empty(1, np.int32)
    faulty("write_shared_at")(1, 1, out, 7, 6, shared_bytes=28)
    with pytest.raises(KernelError, match="out-of-range"):
        faulty("write_shared_at")(1, 1, out, fixed, dynamic, shared_bytes=28)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fresh_memory_is_poisoned(cupy, dtype):
    assert np.isnan(cupy.empty(5, dtype).get()).all()
    out = cupy.zeros(6, dtype)
    faulty("read_fresh_shared", [dtype])[dtype](3, 1, out, shared_bytes=32)
    assert np.isnan(out.get()).all()


@pytest.mark.parametrize("vector", ["float4", "Quad"])
@pytest.mark.parametrize(("to", "source"), [(0, 2), (1, 0)])
def test_misaligned_vector_access(cupy, vector, to, source):
    copy = faulty("copy_vector", [vector])[vector]
    out, values = cupy.zeros(8, np.float32), cupy.zeros(8, np.float32)
    copy(1, 1, out, values, 4, 4)
    with pytest.raises(KernelError, match=r"misaligned access at faults\.cu:\d+"):
        copy(1, 1, out, values, to, source)


def test_a_restricted_argument_changed_through_another(cupy, tmp_path):
    source = tmp_path / "alias.cu"
    source.write_text("__global__ void add_one(int* out, const int* __restrict__ in) { *out = *in + 1; }")
    add_one, values = load(source, "add_one"), cupy.zeros(2, np.int32)
    add_one(1, 1, values, values[1:])
    with pytest.raises(KernelError, match="`__restrict__` argument 1 is aliased and changes"):
        add_one(1, 1, values, values)


def test_divergent_barrier(cupy):
    faulty("return_before_barrier")(1, 64, 64)
    with pytest.raises(KernelError, match=r"divergent barrier at faults\.cu:\d+: only 40 of 64"):
        faulty("return_before_barrier")(1, 64, 40)
    with pytest.raises(KernelError, match="divergent barriers"):
        faulty("barrier_in_each_branch")(1, 64, cupy.empty(1, np.int32), 32)


def test_divergent_shuffle(cupy):
    out = cupy.empty(64, np.int32)
    faulty("shuffle_in_branch")(1, 64, out, 32)
    with pytest.raises(KernelError, match="divergent warp operation"):
        faulty("shuffle_in_branch")(1, 64, out, 40)


@pytest.mark.parametrize(
    ("grid", "block", "shared_bytes"),
    [(1, 1025, 0), (1, (32, 33), 0), (1, (1, 1, 65), 0), ((1, 65536), 1, 0), (1, 1, 227 * 1024 + 1)],
)
def test_launch_limits(grid, block, shared_bytes):
    faulty("return_before_barrier")(1, 1024, 1024, shared_bytes=227 * 1024)
    with pytest.raises(KernelError, match="launch limit"):
        faulty("return_before_barrier")(grid, block, 1024, shared_bytes=shared_bytes)


def test_shared_memory_limit_follows_the_card():
    with emulate(Card(compute_capability=(7, 5))), pytest.raises(KernelError, match="launch limit"):
        faulty("bounded")(1, 1, shared_bytes=65 * 1024)


def test_launch_bounds():
    faulty("bounded")(1, 64)
    with pytest.raises(KernelError, match=r"65 threads exceed __launch_bounds__\(64\)"):
        faulty("bounded")(1, 65)


def test_integer_division_by_zero(cupy):
    if not build.has_fused_multiply_add():
        pytest.skip("only x86-64 is known to trap")
    with pytest.raises(KernelError, match="division by zero"):
        faulty("divide")(1, 1, cupy.ones(1, np.int32), 0)


def test_asynchronous_copy_lands_only_when_waited_for(cupy):
    out = cupy.empty(8, np.float32)
    faulty("wait_for_one_group")(1, 1, out, cupy.ones(8, np.float32))
    np.testing.assert_array_equal(out.get(), [1] * 4 + [np.nan] * 4)


def test_wrongly_typed_argument_is_garbage_without_the_launcher(cupy):
    module = cupy.RawModule(code=(DIRECTORY / "arguments.cu").read_text(), name_expressions=("echo",))
    out = cupy.empty(6)
    module.get_function("echo")((1,), (1,), (out, 1, 2, np.int32(3), 4.0, np.float32(5), None))
    assert (out.get()[:5] == [1, 2, 3, 4, 5]).tolist() == [True, True, False, False, False]


def test_float_atomics_do_not_compile(cupy, tmp_path):
    source = tmp_path / "atomic.cu"
    source.write_text("__global__ void add(float* total) { atomicAdd(total, 1.0f); }")
    with pytest.raises(CompileError, match="atomicAdd"):
        load(source, "add")(1, 1, cupy.zeros(1, np.float32))


def test_seed_picks_the_order_of_blocks_warps_and_lanes(cupy):
    def order(seed):
        with emulate(seed=seed):
            out = cupy.empty(7 * 128, np.int32)
            faulty("record_order")(7, 128, out, cupy.zeros(1, np.int32))
            return out.get()

    orders = np.array([order(seed) for seed in range(8)])
    assert np.array_equal(order(0), orders[0])
    assert (np.sort(orders) == np.arange(7 * 128)).all()
    for first in (orders[:, 0] // 128, orders[:, 0] % 128 // 32, orders[:, 0] % 32):
        assert len(set(first)) > 1


@pytest.mark.parametrize("portable", ["", "1"], ids=["own fibres", "portable fibres"])
@pytest.mark.parametrize("command", [["program.py"], ["-m", "program"]], ids=["script", "module"])
def test_any_program_runs_on_the_emulator(tmp_path, command, portable):
    (tmp_path / "program.py").write_text(
        "import sys, cupy\n"
        "from tests.kernels import load\n"
        "values = cupy.asarray(range(64), 'int32')\n"
        "load('faults.cu', 'reverse')(1, 64, values, 1, 1)\n"
        "print(values.get()[0], sys.argv[1:])\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GPUCLUST_EMULATOR_PORTABLE": portable}
    command = [sys.executable, "-m", "tests.emulator", *command, "--flag"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.stdout == "63 ['--flag']\n", result.stderr
