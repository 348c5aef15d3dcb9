"""`gpuclust info`: what this machine offers, and whether the kernels work on it."""

import argparse
import platform
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata

import numpy as np

import gpuclust
from gpuclust.backends import gpus, select
from gpuclust.backends.errors import DeviceUnavailableError
from gpuclust.backends.threads import thread_count
from gpuclust.cli.console import say

_PACKAGES = ("numpy", "scipy", "scikit-learn", "numba", "pandas", "pyarrow", "matplotlib")
_TOLERANCE = 1e-5  # promised for float32; labels are whole numbers, so they must be equal
_Check = Callable[[np.ndarray, str], np.ndarray]
_CHECKS: dict[str, _Check] = {
    "KMeans": lambda x, device: gpuclust.KMeans(5, random_state=0, device=device).fit_predict(x),
    "pairwise_distances": lambda x, device: gpuclust.pairwise_distances(x[:50], x, device=device),
    "silhouette": lambda x, device: gpuclust.silhouette_samples(x, x[:, 0] > 0, device=device) + 2,
    "DBSCAN": lambda x, device: gpuclust.DBSCAN(_eps(x), device=device).fit_predict(x),
    "HDBSCAN": lambda x, device: gpuclust.HDBSCAN(device=device).fit_predict(x),
    "Ward": lambda x, device: gpuclust.AgglomerativeClustering(5, device=device).fit_predict(x),
}


def versions() -> dict[str, str]:
    found = {"gpuclust": gpuclust.__version__, "python": platform.python_version()}
    for package in (*_PACKAGES, "cupy", "cupy-cuda12x", "cupy-cuda13x"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def info(options: argparse.Namespace) -> int:
    installed, found = versions(), _devices()
    cupy = [f"{package} {installed.pop(package)}" for package in list(installed) if "cupy" in package]
    _show("versions", ", ".join(f"{package} {version}" for package, version in installed.items()))
    _show("CuPy", ", ".join(cupy) or "not installed")
    _show("driver", _driver())
    for device in found:
        memory = f"{device.free_bytes / 2**30:,.1f} of {device.total_bytes / 2**30:,.1f} GiB free"
        _show(device.device, f"{device.name}, {memory}")
    _show("threads", str(thread_count()))
    _show("auto", _what_auto_takes())
    if options.no_self_test:
        return 0
    if len(found) == 1:
        _show("self-test", "not run: there is no GPU to compare with the CPU")
    return int(not all([_self_test(device.device) for device in found[1:]]))  # noqa: C419 (test every GPU)


def _show(name: str, value: str) -> None:
    say(f"{name:<10} {value}", sys.stdout)


def _devices() -> list[select.Device]:
    with warnings.catch_warnings(action="ignore"):  # the line on "auto" gives the cause
        return gpuclust.devices()


def _driver() -> str:
    import pynvml

    try:
        pynvml.nvmlInit()
        try:
            cuda = pynvml.nvmlSystemGetCudaDriverVersion()
            return f"NVIDIA {pynvml.nvmlSystemGetDriverVersion()}, CUDA {cuda // 1000}.{cuda % 1000 // 10}"
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return "no NVIDIA driver answers"


def _what_auto_takes() -> str:
    if (setting := select.resolve_device("auto")) != "auto":
        return f"{setting}, because GPUCLUST_DEVICE says so"
    try:
        if not gpus.might_exist():
            raise gpus.NoGpuError
        name = select.run_on_device(
            lambda found: found.name, "cuda", operations=0, needed_bytes=0, resident=None
        )
    except gpus.NoGpuError:
        return "cpu, because no NVIDIA GPU is visible"
    except DeviceUnavailableError as error:
        return f"cpu, because the GPU cannot be used. {error}"
    return (
        f"{name}, the usable GPU with most free memory; cpu for jobs below about "
        f"{select.SMALL_JOB_OPERATIONS:,.0f} multiply-adds, which would not pay for starting CUDA"
    )


def _self_test(device: str) -> bool:
    """Few columns take the trees, and many take the tiles."""
    random, passed = np.random.default_rng(0), []
    tables = [
        (4 * random.normal(size=(5, width))[np.arange(200) % 5] + random.normal(size=(200, width))).astype(
            "f4"
        )
        for width in (3, 40)
    ]
    for name, check in _CHECKS.items():
        try:
            agrees = all(np.allclose(check(x, device), check(x, "cpu"), _TOLERANCE, 0) for x in tables)
            outcome = "agrees with the CPU" if agrees else "FAILED: differs from the CPU"
        except Exception as error:  # whatever goes wrong is this test's finding
            agrees, outcome = False, f"FAILED: {type(error).__name__}: {error}"
        _show("self-test", f"{name} on {device} {outcome}")
        passed.append(agrees)
    return all(passed)


def _eps(x: np.ndarray) -> float:
    """About the distance between near rows of one group, so that there are core, border and noise rows."""
    return 0.6 * x.shape[1] ** 0.67
