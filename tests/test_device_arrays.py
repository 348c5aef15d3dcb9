"""Device arrays come in through DLPack, with no trip to the host."""

import sys

import numpy as np
import pandas as pd
import pytest

from gpuclust.backends.device_arrays import as_device_table, cuda_ordinal, to_device, to_host
from tests.emulator import Card

pytestmark = pytest.mark.no_launch

TABLE = np.arange(30).reshape(6, 5)


class Foreign:
    """Another library's array, which speaks only DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)


@pytest.mark.parametrize(
    "host", [TABLE, TABLE.tolist(), pd.DataFrame(TABLE), Foreign(TABLE), np.ndarray, None]
)
def test_host_objects_have_no_ordinal(host):
    assert cuda_ordinal(host) is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_suitable_table_is_shared(gpu, cupy, dtype):
    array = cupy.asarray(TABLE, dtype)
    assert cuda_ordinal(Foreign(array)) == 0
    assert as_device_table(array).data.ptr == as_device_table(Foreign(array)).data.ptr == array.data.ptr


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int64, np.uint8, np.bool_])
def test_any_layout_and_real_type_is_converted_on_the_device(gpu, cupy, launches, dtype):
    host = TABLE.astype(dtype)
    for view in (lambda x: x, lambda x: x.T, lambda x: x[1:], lambda x: x[::2, 1:]):
        launches.clear()
        table = as_device_table(Foreign(view(cupy.asarray(host))))
        assert not launches.bytes_to_host
        assert table.dtype == (np.float32 if dtype is np.float32 else np.float64)
        assert table.flags.c_contiguous
        assert table.data.ptr % 16 == 0
        np.testing.assert_array_equal(table.get(), view(host))


def test_complex_numbers_are_refused(gpu, cupy):
    with pytest.raises(ValueError, match="Complex data not supported"):
        as_device_table(cupy.zeros((2, 2), np.complex64))


def test_round_trip(gpu, cupy):
    array = to_device(TABLE.T, 0)
    assert isinstance(array, cupy.ndarray)
    assert array.flags.c_contiguous
    assert to_device(array, 0) is array
    np.testing.assert_array_equal(to_host(Foreign(array)), TABLE.T)
    assert to_host(TABLE) is TABLE


@pytest.mark.emulated
def test_arrays_stay_on_their_device_until_moved(emulator, cupy):
    emulator.cards.append(Card())
    on_second = to_device(TABLE, 1)
    assert cuda_ordinal(on_second) == cuda_ordinal(as_device_table(Foreign(on_second.T))) == 1
    on_first = to_device(Foreign(on_second.T), 0)
    assert cuda_ordinal(on_first) == 0
    assert emulator.log.bytes_to_host == 0
    np.testing.assert_array_equal(to_host(on_first), to_host(on_second).T)


@pytest.mark.emulated
def test_a_device_array_reaches_the_host_without_cupy(cupy, monkeypatch):
    class Convertible(Foreign):
        def __array__(self, dtype=None, copy=None):
            return self._array.get()

    array = Convertible(cupy.asarray(TABLE))
    monkeypatch.setitem(sys.modules, "cupy", None)
    np.testing.assert_array_equal(to_host(array), TABLE)


@pytest.mark.cuda
@pytest.mark.usefixtures("_real_gpu")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_tensors_that_require_a_gradient(dtype):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    tensor = torch.tensor(TABLE, dtype=getattr(torch, dtype), device="cuda:0", requires_grad=True)
    assert cuda_ordinal(tensor) == 0
    np.testing.assert_array_equal(as_device_table(tensor).get(), TABLE)
    np.testing.assert_array_equal(to_host(tensor), TABLE)
