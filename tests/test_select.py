"""Which device a job runs on, on emulated machines of every kind."""

import multiprocessing
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

from gpuclust.backends import gpus, select
from gpuclust.backends.errors import DeviceUnavailableError
from tests.emulator import Card, KernelError, build
from tests.emulator.errors import CUDARuntimeError
from tests.emulator.stand_ins import CUPY, PYNVML

pytestmark = [
    pytest.mark.emulated,
    pytest.mark.usefixtures("emulator"),
    pytest.mark.filterwarnings("error:gpuclust"),
]

GIGABYTE = 1 << 30


@pytest.fixture(autouse=True)
def _plain_environment(emulator, monkeypatch):  # in this order, or undoing a patch brings a stand-in back
    monkeypatch.delenv("GPUCLUST_DEVICE", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "_driver_is_installed", lambda: False)


def run(device="auto", job=lambda backend: backend.name, operations=1e15, needed_bytes=0, resident=None):
    return select.run_on_device(
        job, device, operations=operations, needed_bytes=needed_bytes, resident=resident
    )


def raising(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def test_auto_follows_the_size_of_the_job_and_the_place_of_its_input(emulator):
    emulator.cards.append(Card(total_bytes=GIGABYTE))
    assert run(operations=1e6) == "cpu"
    assert run() == run("cuda", operations=1) == "cuda:0"
    assert run(operations=1, resident=1) == run("cuda", resident=1) == "cuda:1"
    assert run("cuda:0", resident=1) == "cuda:0"
    assert run("cpu", resident=1) == "cpu"


def test_the_job_runs_with_its_device_current(emulator):
    emulator.cards.append(Card())
    assert run("cuda:1", job=lambda backend: CUPY.cuda.runtime.getDevice()) == 1
    assert CUPY.cuda.runtime.getDevice() == 0


def test_the_usable_gpu_with_most_free_memory_is_chosen(emulator, monkeypatch):
    emulator.cards[:] = [
        Card(total_bytes=80 * GIGABYTE, used_bytes=79 * GIGABYTE),
        Card(total_bytes=32 * GIGABYTE, compute_capability=(7, 0)),
        Card(total_bytes=16 * GIGABYTE),
        Card(total_bytes=8 * GIGABYTE),
    ]
    assert run() == run("cuda") == "cuda:2"
    assert emulator.log.kernels.count("probe") == 1
    assert select.open_backend("cuda:2") is select.open_backend("cuda:2")


@pytest.mark.parametrize("refusal", [2, 46], ids=["full", "reserved"])
def test_a_first_gpu_that_denies_a_context_does_not_block_the_second(emulator, refusal):
    emulator.cards[:] = [Card(refusal=refusal), Card(total_bytes=GIGABYTE)]
    with pytest.raises(CUDARuntimeError), CUPY.cuda.Device(1):
        pass
    for device in ("auto", "cuda", "cuda:1"):
        emulator.selection.ordinal = 0  # as in a new thread
        assert run(device) == "cuda:1"
    with pytest.raises(DeviceUnavailableError, match="test kernel fails on cuda:0"):
        run("cuda:0")


def test_the_environment_says_what_auto_means(monkeypatch):
    monkeypatch.setenv("GPUCLUST_DEVICE", "cuda")
    assert (run(operations=1), run("cpu")) == ("cuda:0", "cpu")
    monkeypatch.setenv("GPUCLUST_DEVICE", "cpu")
    assert (run(), run("cuda")) == ("cpu", "cuda:0")
    monkeypatch.setenv("GPUCLUST_DEVICE", "gpu")
    with pytest.raises(ValueError, match=r"GPUCLUST_DEVICE must be .* not 'gpu'"):
        run()


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:0 ", "CPU", "", None, 0])
def test_a_misspelt_device_is_refused(device):
    with pytest.raises(ValueError, match="device must be 'auto', 'cpu', 'cuda' or 'cuda:N'"):
        run(device)


def test_a_gpu_that_does_not_exist_is_refused():
    with pytest.raises(DeviceUnavailableError, match="no cuda:1: the last visible GPU is cuda:0"):
        run("cuda:1")


@pytest.mark.parametrize("absence", ["no card", "no driver", "all hidden", "hidden from CUDA"])
def test_without_a_gpu_auto_is_silent_and_cuda_raises(emulator, monkeypatch, absence):
    emulator.cuda_error = 35 if absence == "no driver" else 100
    if absence == "no card":
        emulator.cards.clear()
    elif absence == "no driver":
        monkeypatch.setattr(PYNVML, "nvmlInit", raising(PYNVML.NVMLError()))
    elif absence == "all hidden":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(DeviceUnavailableError, match="No NVIDIA GPU is visible"):
        run("cuda")
    if absence != "hidden from CUDA":
        monkeypatch.setitem(sys.modules, "cupy", None)
    assert run() == "cpu"
    assert [found.device for found in select.devices()] == ["cpu"]


@pytest.mark.parametrize(
    ("fault", "cure"),
    [
        ("no CuPy", r"CuPy is not installed.*pip install 'gpuclust\[cuda13\]'"),
        ("old driver", "driver is too old.*Update the driver"),
        ("old card", r"compute capability 7\.0.*7\.5 or higher"),
        ("no NVRTC", "test kernel fails on cuda:0.*libnvrtc.*pip install"),
        ("full", "out of memory. Free some"),
        ("too small", "needs 1,000 MB.*Free memory on the GPU"),
        ("forked", "forked.*'spawn'"),
    ],
)
def test_an_unusable_gpu_warns_once_under_auto_and_raises_under_cuda(emulator, monkeypatch, fault, cure):
    emulator.cuda_error = {"old driver": 35, "forked": 3}.get(fault, 0)
    emulator.card.free_bytes = {"full": 0, "too small": 10**8}.get(fault, 8 * GIGABYTE)
    if fault == "no CuPy":
        monkeypatch.setitem(sys.modules, "cupy", None)
    elif fault == "old card":
        emulator.card.compute_capability = (7, 0)
    elif fault == "no NVRTC":
        monkeypatch.setattr(build, "load_kernel", raising(RuntimeError("cannot load libnvrtc.so")))
    with pytest.warns(RuntimeWarning, match=f"using the CPU.*{cure}") as caught:
        assert (run(needed_bytes=10**9), run(needed_bytes=2 * 10**9)) == ("cpu", "cpu")
    assert [warning.filename for warning in caught] == [__file__]
    for device in ("cuda", "cuda:0"):
        with pytest.raises(DeviceUnavailableError, match=cure):
            run(device, needed_bytes=10**9)


def test_running_out_of_memory_restarts_on_the_cpu_with_the_gpu_freed(emulator):
    emulator.card.free_bytes = 1000

    def job(backend):
        arrays = [backend.upload(np.zeros(100)) for _ in range(2)]
        return backend.name, len(arrays), emulator.card.used_bytes

    with pytest.warns(RuntimeWarning, match="cuda:0 ran out of memory"):
        assert run(job=job) == ("cpu", 2, 0)
    with pytest.raises(CUPY.cuda.memory.OutOfMemoryError):
        run("cuda", job=job)


def test_a_sort_without_room_for_its_workspace_restarts_on_the_cpu(emulator):
    emulator.card.free_bytes = 2000

    def job(backend):
        if backend.name != "cpu":
            CUPY.argsort(CUPY.arange(100))
        return backend.name

    with pytest.warns(RuntimeWarning, match="cuda:0 ran out of memory"):
        assert run(job=job) == "cpu"
    with pytest.raises(MemoryError, match="bad_alloc"):
        run("cuda", job=job)


@pytest.mark.parametrize("error", [CUDARuntimeError(700), KernelError("bug"), MemoryError(), ValueError()])
def test_no_other_failure_falls_back(error):
    with pytest.raises(type(error)):
        run(job=lambda backend: backend.name == "cpu" or raising(error)())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_use_its_parents_gpu():
    def child():
        with warnings.catch_warnings(record=True, action="always") as caught:
            os._exit(0 if run() == "cpu" and "forked" in str(caught[-1].message) else 1)

    assert run() == "cuda:0"
    select.open_backend("cpu")
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_devices_are_described_by_nvml_in_cudas_order(emulator, monkeypatch):
    emulator.cards[:] = [Card("first", total_bytes=100, used_bytes=30), Card("second", total_bytes=200)]
    for owner, name in ((CUPY.cuda.Device, "use"), (CUPY.cuda.runtime, "setDevice")):
        monkeypatch.setattr(owner, name, raising(AssertionError("this creates a context")))
    cpu, *cards = select.devices()
    assert cards == [("cuda:0", "first", 100, 70), ("cuda:1", "second", 200, 200)]
    assert cpu.device == "cpu"
    assert 0 < cpu.free_bytes <= cpu.total_bytes


@pytest.mark.parametrize("gap", ["no pynvml", "no permission", "MIG slice"])
def test_cuda_fills_in_where_nvml_cannot(emulator, monkeypatch, gap):
    emulator.cards[:] = [Card("only", total_bytes=100, used_bytes=30)]
    monkeypatch.setattr(gpus, "_driver_is_installed", lambda: True)
    whole_card = PYNVML.nvmlDeviceGetMemoryInfo(0)
    whole_card.total = whole_card.free = 800
    if gap == "no pynvml":
        monkeypatch.setitem(sys.modules, "pynvml", None)
    else:
        answer = raising(PYNVML.NVMLError()) if gap == "no permission" else lambda handle: whole_card
        monkeypatch.setattr(PYNVML, "nvmlDeviceGetMemoryInfo", answer)
    assert select.devices()[1:] == [("cuda:0", "only", 100, 70)]


def test_devices_explains_a_gpu_that_it_cannot_list(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.warns(RuntimeWarning, match="cannot list.*CuPy is not installed"):
        assert len(select.devices()) == 1


def test_importing_and_small_jobs_load_no_gpu_library():
    program = """
import sys
from gpuclust.backends import device_arrays, select
assert not {"cupy", "pynvml", "numba"} & sys.modules.keys()
assert select.run_on_device(lambda b: b.name, "auto", operations=1e6, needed_bytes=0, resident=None) == "cpu"
assert not {"cupy", "pynvml"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
