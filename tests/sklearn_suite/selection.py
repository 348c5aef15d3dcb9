"""Which cases of a swapped module reach gpuclust: judged from their code, then confirmed as they run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any

from tests.sklearn_suite.swap import replacement


def reaches(test: FunctionType, parameters: list[Any], name: str) -> bool:
    """Whether a test, a helper of its module, or a parameter refers to a swapped name."""
    ours, namespace = replacement(name), test.__globals__
    keys = [parameter for parameter in parameters if isinstance(parameter, str)]
    pending, seen = [test, *parameters], set()
    while pending:
        value = pending.pop()
        if value is ours:
            return True
        if isinstance(value, partial):
            pending.append(value.func)
        elif isinstance(value, dict):  # a table of scores, in which a parameter names the one under test
            pending += [value[key] for key in keys if key in value]
        elif isinstance(value, FunctionType) and value.__globals__ is namespace:
            pending.append(value.__code__)
        elif isinstance(value, CodeType) and value not in seen:
            seen.add(value)
            pending += [*value.co_consts, *(namespace.get(word) for word in value.co_names)]
    return False


@contextmanager
def watching_for_gpuclust() -> Iterator[list[str]]:
    """Yields a list that gets the name of the first function of gpuclust to be called."""
    called, previous = [], sys.getprofile()

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_globals.get("__name__", "").startswith("gpuclust."):
            called.append(frame.f_code.co_name)
            sys.setprofile(previous)

    sys.setprofile(watch)
    try:
        yield called
    finally:
        sys.setprofile(previous)
