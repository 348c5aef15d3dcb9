"""A pytest plug-in for compute-sanitizer, which cannot see an overrun inside a block of CuPy's pool."""

import cupy


def pytest_configure() -> None:
    cupy.cuda.set_allocator(None)
