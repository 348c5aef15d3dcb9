"""How the CPU kernels are compiled and cached."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import overload

# No reference counting and no Python exceptions: kernels see only pointers, and compile faster for it.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}
_INLINED_OPTIONS = {**_INNER_OPTIONS, "forceinline": True}
_NEWEST_SOURCE = max(path.stat().st_mtime for path in Path(__file__).parent.rglob("*.py"))


class _PackageCache(FunctionCache):
    """Numba's cache, which also notices edits to a callee's file and survives a full disk."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        return (*super()._index_key(signature, codegen), _NEWEST_SOURCE)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: Callable) -> Any:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no directory is writable, not even the user's cache
        dispatcher._cache = _PackageCache(function)
    return dispatcher


def inner(function: Callable) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**_INNER_OPTIONS)(function)


def inlined(function: Callable) -> Any:
    """An `inner` function whose call would cost as much as its work."""
    return numba.njit(**_INLINED_OPTIONS)(function)


def spliced(function: Callable) -> Any:
    """An `inner` function with one caller. LLVM optimises a callee again in each caller, which this saves."""
    return numba.njit(inline="always", **_INNER_OPTIONS)(function)


def policy_method(name: str) -> Any:
    """A function for kernels that calls the method `name` of its first argument, a named tuple.

    The method is chosen by the tuple's class at compile time, so a kernel holds only the policy it is given.
    """

    def method(*arguments: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    @overload(method, jit_options=_INLINED_OPTIONS, strict=False)
    def choose(policy: Any, *arguments: Any) -> Callable:
        return getattr(policy.instance_class, name)

    return method
