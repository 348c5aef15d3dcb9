"""Device arrays come in through DLPack, with no trip to the host."""

import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import gpuclust
from gpuclust.backends import device_arrays, select
from gpuclust.backends.device_arrays import as_device_table, cuda_ordinal, to_device, to_host
from tests.emulator import Card, streams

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
def test_arrays_on_the_second_gpu_need_no_context_on_the_first(emulator, cupy):
    emulator.cards[:] = [Card(refusal=46), Card()]
    array = to_device(TABLE, 1)
    for move in (as_device_table, to_host, lambda given: to_device(given, 1)):
        emulator.selection.ordinal = 0  # as in a new thread
        np.testing.assert_array_equal(to_host(move(Foreign(array))), TABLE)


@pytest.mark.emulated
def test_borrowed_memory_has_been_read_when_a_call_returns(cupy):
    array = cupy.asarray(TABLE, np.float32)
    gpuclust.pairwise_distances(array)
    assert streams.may_be_in_use(array.data.mem)  # CuPy's arrays share our stream
    gpuclust.pairwise_distances(Foreign(array))
    assert not streams.may_be_in_use(array.data.mem)


@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.ravel])
def test_a_large_array_is_uploaded_without_a_pinned_copy(gpu, launches, request, monkeypatch, dtype, layout):
    monkeypatch.setattr(device_arrays, "_MOST_STAGED_BYTES", 1000)
    host = layout(np.arange(1505).reshape(-1, 5).astype(dtype))
    for copy in (select.open_backend(gpu).upload(host), to_device(host, 0)):
        assert copy.flags.c_contiguous
        np.testing.assert_array_equal(copy.get(), host)
    if launches.bytes_to_device is not None:
        assert not request.getfixturevalue("emulator").pooled_pins


def test_a_pass_that_ends_early_leaves_nothing_to_overwrite_the_next(gpu, monkeypatch):
    from gpuclust.backends.cuda import feed

    convert, table = feed._convert, np.arange(6.0).reshape(6, 1)

    def slow_on_the_third_row(target, rows):
        time.sleep(0.2 * (rows[0, 0] == 2))
        convert(target, rows)

    monkeypatch.setattr(feed, "_convert", slow_on_the_third_row)
    monkeypatch.setattr(feed, "thread_count", lambda: 2)
    spans = [(row, row + 1) for row in range(6)]
    with closing(feed.PinnedFeed(lambda start, stop: table[start:stop], (1, 1), table.dtype, 3)) as opened:
        next(opened.blocks(spans))
        blocks = opened.blocks(spans[3:])
        first = next(blocks).item()
        time.sleep(0.3)
        assert [first, *(block.item() for block in blocks)] == [3, 4, 5]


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
