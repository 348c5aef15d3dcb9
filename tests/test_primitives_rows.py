"""Contracts of the primitives that move, measure or rewrite rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.oracles import reference_distances

REALS = [np.float32, np.float64]


def any_magnitude(shape, dtype, seed=0):
    """Values of both signs from the least denormal to the largest binade, and some zeros."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    exponents = rng.integers(info.minexp - info.nmant, info.maxexp, shape)
    return np.ldexp(rng.uniform(-1, 1, shape) * (rng.random(shape) < 0.9), exponents).astype(dtype)


def assert_same_bits(got, want):
    assert got.dtype == want.dtype
    assert_array_equal(got.view(f"u{got.itemsize}"), want.view(f"u{want.itemsize}"), strict=True)


@pytest.mark.no_launch
@pytest.mark.parametrize("dtype", [*REALS, np.int32, np.int64])
def test_upload_and_download_keep_values(backend, dtype):
    X = np.arange(35).reshape(7, 5).astype(dtype)
    assert_same_bits(backend.download(backend.upload(X)), X)


@pytest.mark.no_launch
def test_free_bytes_leaves_room_for_a_small_table(backend):
    assert backend.free_bytes() > 2**20


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("shape", [(1,), (3,), (4,), (5,), (33, 7), (1025,), (3, 5, 7), (70_001,)])
def test_extent_finds_extremes_anywhere(backend, dtype, shape):
    size = int(np.prod(shape))
    for position in {0, size // 2, max(size - 2, 0), size - 1}:
        for extreme in (-64.0, 0.125):
            X = np.random.default_rng(size).uniform(1, 2, shape).astype(dtype)
            X.flat[position] = extreme
            assert backend.extent(backend.upload(X)) == (abs(X).max(), abs(X).min())


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", REALS)
def test_extent_of_a_view_sees_all_of_it_and_no_more(backend, dtype):
    X = np.arange(1, 41, dtype=dtype)
    values = backend.upload(X)
    for start in range(5):
        for stop in (start + 1, start + 2, 37, 38, 39, 40):
            assert backend.extent(values[start:stop]) == (stop, start + 1)


@pytest.mark.parametrize("dtype", REALS)
def test_extent_of_special_values(backend, dtype):
    def extent(*values):
        return backend.extent(backend.upload(np.array(values, dtype)))

    info = np.finfo(dtype)
    assert extent(0, -0.0) == (0, np.inf)
    assert extent(0, -info.smallest_subnormal, -info.max) == (info.max, info.smallest_subnormal)
    assert extent(2, -np.inf) == (np.inf, 2)
    assert np.isnan(extent(np.inf, -np.nan, 1).largest)
    assert np.isnan(extent(np.nan).largest)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [1, pytest.param(3, marks=pytest.mark.sanitize), 32, 257, 1000])
def test_take_copies_bits(backend, dtype, width):
    X = any_magnitude((40, width), dtype)
    values = backend.upload(X)
    for count in (0, 1, 300):
        indices = np.random.default_rng(count).integers(0, 40, count)
        assert_same_bits(backend.download(backend.take(values, indices)), X[indices])


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("exponent", [-1100, -300, 0, pytest.param(7, marks=pytest.mark.sanitize), 1100])
def test_scaled_is_ldexp(backend, dtype, exponent):
    X = any_magnitude((301, 3), dtype)
    X[np.frexp(X)[1] + exponent > 1024] = 0
    want = np.ldexp(X.astype(np.float64), exponent)
    assert_same_bits(backend.download(backend.scaled(backend.upload(X), exponent)), want)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    "shape", [(1, 1), (127, 2), (128, 15), pytest.param((129, 17), marks=pytest.mark.sanitize), (300, 16),
              (5, 127), (5, 128), (9, 1000)]
)  # fmt: skip
def test_unit_rows_follow_their_definition(backend, dtype, shape):
    rng = np.random.default_rng(shape)
    X = (rng.uniform(-1, 1, shape) * any_magnitude((shape[0], 1), dtype)).astype(dtype)
    X[1::4] = any_magnitude(X[1::4].shape, dtype)
    X[2::7] = 0

    scaled = np.ldexp(X.astype(np.float64), -np.frexp(abs(X).max(axis=1, keepdims=True))[1])
    lengths = np.sqrt(reference_distances(scaled, np.zeros((1, shape[1]))))
    want = np.column_stack([scaled / np.where(lengths, lengths, 1), lengths == 0])
    assert_array_equal(backend.download(backend.unit_rows(backend.upload(X))), want, strict=True)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("reach", [1e-40, pytest.param(4, marks=pytest.mark.sanitize), 360, 1e6, 1e14])
def test_sphere_points_match_sines_and_cosines(backend, dtype, reach):
    X = np.random.default_rng(0).uniform(-reach, reach, (600, 2))
    X[:81] = np.stack(np.meshgrid(*[np.arange(-4, 5) * np.pi / 4] * 2), axis=-1).reshape(-1, 2)
    X = X.astype(dtype)
    latitude, longitude = X.astype(np.float64).T
    ring = np.cos(latitude)
    want = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    got = backend.download(backend.sphere_points(backend.upload(X)))
    assert_allclose(got, want, rtol=1e-15, atol=0 if reach < 1 else 1e-16, strict=True)


@pytest.mark.parametrize("dtype", REALS)
def test_sphere_points_have_length_one_at_any_angle(backend, dtype):
    points = backend.download(backend.sphere_points(backend.upload(any_magnitude((500, 2), dtype))))
    assert_allclose(np.linalg.norm(points, axis=1), 1, rtol=1e-15)
