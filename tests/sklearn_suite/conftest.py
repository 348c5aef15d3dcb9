"""Collects the cases that reach gpuclust, and supplies the fixtures and markers that they expect."""

import inspect
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from tests.sklearn_suite.exceptions import EXCEPTIONS
from tests.sklearn_suite.selection import reaches, watching_for_gpuclust


def pytest_configure(config: pytest.Config) -> None:
    for name in ("iterations", "no_check_spmatrix", "parallel_threads", "thread_unsafe"):
        config.addinivalue_line("markers", f"{name}: scikit-learn's, with no effect here")


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(collector: pytest.Module | pytest.Class, name: str) -> Any:
    made = yield
    if not isinstance(made, list) or not _is_borrowed(collector.cls, name):
        return made
    if "array_api" in name:  # results are NumPy's or CuPy's arrays, whatever scikit-learn's settings
        return []
    kept = []
    for item in made:
        parameters = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
        test = inspect.unwrap(item.function)
        if reached := {ours for ours in collector.cls.names if reaches(test, parameters, ours)}:
            collector.cls.reached |= reached
            item.add_marker("cpu")
            for pattern, mark in EXCEPTIONS.items():
                if re.fullmatch(pattern, name) or re.fullmatch(pattern, item.name):
                    item.add_marker(mark)
            kept.append(item)
    return kept


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Any:
    if not _is_borrowed(pyfuncitem.cls, pyfuncitem.originalname):
        return (yield)
    with watching_for_gpuclust() as called:
        result = yield
    assert called, "the test passed without calling gpuclust"
    return result


def _is_borrowed(suite: type | None, name: str) -> bool:
    return name in getattr(suite, "borrowed", ())


@pytest.fixture(autouse=True, scope="class")
def _on_one_core() -> Iterator[None]:
    """OpenMP's threads spin as they wait, which makes tiny sparse fits take seconds beside other workers."""
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setenv("GPUCLUST_DEVICE", "cpu")
        yield


@pytest.fixture(params=[np.float32, np.float64])
def global_dtype(request: pytest.FixtureRequest) -> type:
    return request.param


@pytest.fixture
def global_random_seed() -> int:
    return 42  # scikit-learn's default
