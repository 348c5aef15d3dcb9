"""Runs a test on each of `cpu`, `emulated` and `cuda`. Select them with `-m`."""

import functools
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pytest

from gpuclust.backends import select
from gpuclust.backends.protocol import Backend
from tests import nvrtc
from tests.emulator import Log, Machine, build, emulate

_MARKERS = {
    "cpu": "runs on the CPU backend",
    "emulated": "runs the CUDA backend on the emulator",
    "cuda": "runs the CUDA backend on a real GPU",
    "no_launch": "may finish on a GPU without launching a kernel",
}
_KINDS = [pytest.param(kind, marks=getattr(pytest.mark, kind)) for kind in ("cpu", "emulated", "cuda")]
_PASSED = pytest.StashKey[bool]()


class Target(NamedTuple):
    device: str
    log: Log


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "emulator" in getattr(item, "fixturenames", ()):
            item.add_marker("emulated")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Any:
    report = yield
    if report.when == "call":
        item.stash[_PASSED] = report.passed
    return report


def _require(reason_missing: str | None) -> None:
    if reason_missing and os.environ.get("CI"):
        pytest.fail(reason_missing)
    if reason_missing:
        pytest.skip(reason_missing)


@functools.cache
def _has_gpu() -> bool:
    try:
        return importlib.import_module("cupy").cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


@contextmanager
def _recording_real_launches() -> Iterator[Log]:
    from gpuclust.backends.cuda.launch import Instance

    log = Log(synchronisations=None, bytes_to_device=None, bytes_to_host=None, peak_bytes=None)
    launch = Instance.queue

    def record(instance: Instance, *args: Any, **kwargs: Any) -> None:
        launch(instance, *args, **kwargs)
        log.record_launch(instance.expression)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Instance, "queue", record)
        yield log
    # A kernel's fault is reported late. Waiting here blames the test that caused it.
    importlib.import_module("cupy").cuda.Device(0).synchronize()


def _run_on(request: pytest.FixtureRequest) -> Iterator[Target]:
    if request.param == "cpu":
        yield Target("cpu", Log())
        return
    if request.param == "emulated":
        log = request.getfixturevalue("emulator").log
    else:
        log = request.getfixturevalue("_real_gpu")
    select.open_backend("cuda:0")
    log.clear()  # of the probe
    yield Target("cuda:0", log)
    if request.node.stash.get(_PASSED, False) and not request.node.get_closest_marker("no_launch"):
        assert log.kernels, "the test launched no kernel: mark it `no_launch` if that is intended"


@pytest.fixture
def _real_gpu() -> Iterator[Log]:
    if not _has_gpu():
        pytest.skip("no GPU")
    with _recording_real_launches() as log:
        yield log


@pytest.fixture(params=_KINDS)
def _any_target(request: pytest.FixtureRequest) -> Iterator[Target]:
    yield from _run_on(request)


@pytest.fixture(params=_KINDS[1:])
def _gpu_target(request: pytest.FixtureRequest) -> Iterator[Target]:
    yield from _run_on(request)


@pytest.fixture
def emulator() -> Iterator[Machine]:
    """An emulated machine on which no backend is open yet, so that its `card` or `cards` can be changed."""
    _require(build.why_unavailable())
    with emulate() as machine:
        yield machine


@pytest.fixture
def device(_any_target: Target) -> str:
    """What to pass as `device=`."""
    return _any_target.device


@pytest.fixture
def gpu(_gpu_target: Target) -> str:
    """`device` without the CPU."""
    return _gpu_target.device


@pytest.fixture
def backend(device: str) -> Iterator[Backend]:
    opened = select.open_backend(device)
    with opened.activate():
        yield opened


@pytest.fixture
def gpu_backend(gpu: str) -> Iterator[Backend]:
    opened = select.open_backend(gpu)
    with opened.activate():
        yield opened


def _target(request: pytest.FixtureRequest) -> Target | None:
    """The test's target, set up now if it is not yet. Without one, the test runs on `emulator`."""
    names = [name for name in ("_any_target", "_gpu_target") if name in request.fixturenames]
    return request.getfixturevalue(names[0]) if names else None


@pytest.fixture
def launches(request: pytest.FixtureRequest) -> Log:
    """The log of the test's GPU; empty on the CPU."""
    return (_target(request) or request.getfixturevalue("emulator")).log


@pytest.fixture
def cupy(launches: Log) -> ModuleType:
    """CuPy or its stand-in, whichever the test's GPU uses."""
    return importlib.import_module("cupy")


@pytest.fixture
def with_nvrtc() -> None:
    """Skips the test, or in CI fails it, without NVRTC and the real CuPy."""
    _require(nvrtc.why_unavailable())


@pytest.fixture(scope="session")
def real_data() -> Path:
    """The folder of real data sets."""
    if not os.environ.get("GPUCLUST_DATA"):
        pytest.skip("GPUCLUST_DATA does not name a folder of real data sets")
    return Path(os.environ["GPUCLUST_DATA"])
