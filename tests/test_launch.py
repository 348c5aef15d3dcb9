"""The launcher passes each argument as the kernel declares it, or refuses."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpuclust.backends.cuda import source
from tests.emulator import Card
from tests.kernels import load

SCALES = [("float", 2, False), ("double", 3, True)]


def test_scalars_take_their_declared_width(gpu, cupy, launches):
    out, echo = cupy.empty(6), load("arguments.cu", "echo")
    echo(1, 1, out, -(2**31), 2**32 - 1, np.int32(-3), 0.1, np.float32(0.5), None)
    assert out.get().tolist() == [-(2**31), 2**32 - 1, -3, np.float32(0.1), 0.5, -1]
    echo((1, 1), (1, 1, 1), out, True, np.int64(2), 2**40, np.inf, 7, cupy.ones(1, np.float32))
    assert out.get().tolist() == [1, 2, 2**40, np.inf, 7, 1]
    assert launches.kernels == ["echo", "echo"]


@pytest.mark.no_launch
def test_wrongly_typed_argument_is_refused(gpu, cupy, launches):
    out, echo = cupy.empty(6), load("arguments.cu", "echo")
    for position, value, error, message in [
        (0, np.empty(6), TypeError, "`out` must be a device array, not numpy.ndarray"),
        (0, 0, TypeError, "`out` must be a device array"),
        (0, cupy.empty(6, np.float32), TypeError, "`out` must hold float64, not float32"),
        (0, cupy.empty(12)[::2], ValueError, "`out` must be C-contiguous"),
        (1, 1.0, TypeError, "`a` must be an integer"),
        (1, None, TypeError, "`a` must be an integer"),
        (1, 2**31, OverflowError, "`a` is 2147483648"),
        (2, np.int64(-1), OverflowError, "`b` is -1"),
        (3, cupy.zeros(1, np.int64)[0], TypeError, "`c` must be an integer"),
        (4, 1e39, OverflowError, "`d` is 1e"),
        (5, "1", TypeError, "`e` must be a real number"),
    ]:
        arguments = [out, 1, 2, 3, 4.0, 5.0, None]
        arguments[position] = value
        with pytest.raises(error, match=message):
            echo(1, 1, *arguments)
    with pytest.raises(TypeError, match=r"takes 7 arguments \(out, a, b, c, d, e, optional\), not 2"):
        echo(1, 1, out, 1)
    for grid in (0, (1, 0), -1, 2.0, 2**31, (), (1, 1, 1, 1)):
        with pytest.raises(ValueError, match="the grid must be"):
            echo(grid, 1, out, 1, 2, 3, 4.0, 5.0, None)
    assert not launches.kernels


def test_template_instances(gpu, cupy, launches):
    scale = load("arguments.cu", "scale", SCALES)
    narrow, wide = cupy.empty(2, np.float32), cupy.empty(2)
    scale[np.float32, np.int64(2), False](1, 2, narrow, cupy.ones(2, np.float32), 0.5)
    scale[wide.dtype, 3, np.True_](1, 2, wide, cupy.ones(2), 0.1)
    assert (narrow.get().tolist(), wide.get().tolist()) == ([2.5] * 2, [-2.9] * 2)
    assert launches.instances == ["scale<float, 2, false>", "scale<double, 3, true>"]
    with pytest.raises(TypeError, match="`values` must hold float32"):
        scale["float", 2, False](1, 2, narrow, wide, 0)
    with pytest.raises(LookupError, match="scale<float, 3, true> is not among"):
        scale["float", 3, True]
    with pytest.raises(LookupError, match="scale<> is not among"):
        scale(1, 2, narrow, narrow, 0)


def test_shared_memory_limit_is_raised_as_needed(gpu, cupy):
    out, use_shared = cupy.empty(32, np.int32), load("arguments.cu", "use_shared")
    for kilobytes in (1, 46, 56, 50):
        use_shared(1, 32, out, kilobytes * 256, shared_bytes=kilobytes * 1024)
        np.testing.assert_array_equal(out.get(), kilobytes * 256 - np.arange(32))


def test_threads_launch_at_once(gpu, cupy):
    use_shared = load("arguments.cu", "use_shared")

    def run(kilobytes):
        out = cupy.empty(32, np.int32)
        use_shared(1, 32, out, kilobytes * 256, shared_bytes=kilobytes * 1024)
        return out.get()[0] // 256

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(40, 60))) == list(range(40, 60))


@pytest.mark.emulated
def test_each_device_has_its_own_kernels_and_arrays(emulator, cupy):
    emulator.cards.append(Card())
    echo, first = load("arguments.cu", "echo"), cupy.empty(6)
    echo(1, 1, first, 1, 2, 3, 4, 5, None)
    with cupy.cuda.Device(1):
        second = cupy.empty(6)
        echo(1, 1, second, 1, 2, 3, 4, 5, None)
        with pytest.raises(ValueError, match="`out` is on device 0, but the launch is on device 1"):
            echo(1, 1, first, 1, 2, 3, 4, 5, None)
    np.testing.assert_array_equal(first.get(), second.get())


def test_headers_are_inlined_once_and_keep_their_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "KERNEL_DIRECTORY", tmp_path)
    (tmp_path / "inner.cuh").write_text("#pragma once\ninner")
    (tmp_path / "outer.cuh").write_text('#include "inner.cuh"\nouter')
    (tmp_path / "main.cu").write_text('#include "outer.cuh"\n#include "inner.cuh"\nmain')
    assert source.read_source("main.cu").splitlines() == [
        *('#line 1 "main.cu"', '#line 1 "outer.cuh"', '#line 1 "inner.cuh"', "", "inner"),
        *('#line 2 "outer.cuh"', "outer", '#line 2 "main.cu"', "", "main"),
    ]


@pytest.mark.parametrize("parameter", ["size_t n", "float4* x", "float** x", "int& n", "int n[3]", "int"])
def test_parameters_that_cannot_be_checked_are_refused(parameter):
    declaration = source.find_declarations(f"__global__ void kernel({parameter}) {{}}")["kernel"]
    with pytest.raises(TypeError, match="must be one of"):
        source.resolve_parameters(declaration, ())
