"""CUDA's built-ins and our PTX wrappers. On `cuda` these tests hold the emulator to the hardware."""

import numpy as np
import pytest

from tests.emulator import Card, build, emulate
from tests.kernels import load


def builtin(name, instances=((),)):
    return load("builtins.cu", name, instances)


@pytest.fixture
def exact_float_modes(request):
    if request.node.get_closest_marker("emulated") and not build.has_fused_multiply_add():
        pytest.skip("the emulator contracts and flushes only on x86-64 with FMA")


@pytest.mark.sanitize
def test_warp_and_block_collectives(gpu, cupy):
    values = np.random.default_rng(0).integers(1000, size=(3, 32), dtype=np.int32)
    out = cupy.empty((12, 3, 32), np.int32)
    builtin("collectives")(1, (16, 6), out, cupy.asarray(values))
    lane, warp = np.arange(32), np.arange(3)[:, None]
    ballots = (values % 2 << lane).sum(axis=1, keepdims=True)
    expected = [
        values[:, lane // 8 * 8 + 3],
        values[:, np.where(lane % 16 >= 3, lane - 3, lane)],
        values[:, np.where(lane < 27, lane + 5, lane)],
        values[:, lane ^ 6],
        ballots,
        ballots & np.where(lane < 16, 0xFFFF, 0xFFFF0000),
        warp == 1,
        warp != 1,
        ((values[:, :, None] % 5 == values[:, None, :] % 5) << lane).sum(axis=2),
        (values % 2).sum(),
        1,
        0,
    ]
    np.testing.assert_array_equal(out.get().view(np.uint32), np.broadcast_arrays(*expected))


def test_atomics(gpu, cupy):
    totals, by_swapping = cupy.zeros(2, np.uint64), cupy.zeros(1, np.int32)
    builtin("contend")(3, 40, totals, by_swapping)
    assert totals.get().tolist() == [(120 << 33) + sum(range(120)), 119]
    assert by_swapping.get().tolist() == [sum(range(120))]


def test_explicit_rounding_is_obeyed_and_never_fused(gpu, cupy):
    out, unit = cupy.empty(6, np.float32), 2.0**-23
    builtin("float_arithmetic")(1, 1, out, 1 + unit, 1 - unit, -1, 1 + 2.0**-40)
    assert out.get().tolist() == [0, -(unit**2), 1, 1 - unit / 2, 1 + unit, 1]
    out, unit = cupy.empty(2), 2.0**-52
    builtin("double_arithmetic")(1, 1, out, 1 + unit, 1 - unit, -1)
    assert out.get().tolist() == [0, -(unit**2)]


@pytest.mark.usefixtures("exact_float_modes")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_plain_arithmetic_is_fused_and_only_float32_is_flushed(gpu, cupy, dtype):
    def multiply_add(a, b, c):
        out = cupy.empty(1, dtype)
        builtin("multiply_add", [dtype])[dtype](1, 1, out, a, b, c)
        return out.get()[0]

    unit, tiny = np.finfo(dtype).eps, np.finfo(dtype).tiny
    assert multiply_add(1 + unit, 1 - unit, -1) == -(unit**2)
    assert multiply_add(tiny, 0.25, 0) == (0 if dtype is np.float32 else tiny / 4)
    assert multiply_add(tiny / 4, 8, 0) == (0 if dtype is np.float32 else tiny * 2)
    assert tiny / 4 > 0, "the host's own arithmetic must be left alone"


@pytest.mark.usefixtures("exact_float_modes")
def test_cast_to_double_flushes_denormals(gpu, cupy):
    out = cupy.empty(2)
    builtin("widen_float")(1, 2, out, cupy.asarray(np.float32([2.0**-127, 2.0**-126])))
    assert out.get().tolist() == [0, 2.0**-126]


def test_halves_round_to_nearest_even(gpu, cupy):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(65536))) / 2
    values = np.concatenate([halves, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), halves * 1e9])
    packed, widened = cupy.empty(values.size // 2, np.uint32), cupy.empty(values.size, np.float32)
    builtin("convert_halves")(values.size // 256, 128, packed, widened, cupy.asarray(values))
    with np.errstate(over="ignore"):
        expected = values.astype(np.float16)
    np.testing.assert_array_equal(packed.get(), expected.view(np.uint32))
    np.testing.assert_array_equal(widened.get(), expected)


def test_approximate_root_errs_within_its_bound(gpu, cupy):
    values = np.append(np.exp(np.random.default_rng(0).uniform(-80, 80, 1022)), [0, np.inf]).astype(
        np.float32
    )
    roots = cupy.asarray(values)
    builtin("approximate_roots")(1, 1024, roots)
    np.testing.assert_allclose(roots.get(), np.sqrt(values, dtype=np.float64), rtol=2.0**-23)
    assert (roots.get() != np.sqrt(values)).any()


def tensor_product(cupy, d, a, b):
    out = cupy.asarray(d, np.float32)
    builtin("tensor_product")(1, 32, out, *(cupy.asarray(np.float16(x).view(np.uint16)) for x in (a, b)))
    return out.get()


@pytest.mark.sanitize
def test_tensor_core_layout(gpu, cupy):
    d, a, b = np.random.default_rng(0).integers(-50, 50, (3, 16, 16))
    np.testing.assert_array_equal(tensor_product(cupy, d, a, b), d + a @ b.T)


@pytest.mark.emulated
def test_tensor_core_layout_without_asynchronous_copies(cupy):
    d, a, b = np.random.default_rng(0).integers(-50, 50, (3, 16, 16))
    with emulate(Card(compute_capability=(7, 5))):
        np.testing.assert_array_equal(tensor_product(cupy, d, a, b), d + a @ b.T)


def test_tensor_cores_truncate_within_the_emulated_bound(gpu, cupy):
    d, a, b = np.random.default_rng(0).uniform(0.5, 1, (3, 16, 16)).astype(np.float16).astype(np.float64)
    d *= 1024
    exact = d + a @ b.T
    error = (tensor_product(cupy, d, a, b) - exact) / exact
    assert -18 * 2.0**-23 <= error.min() < -(2.0**-24)
    assert error.max() <= 0
