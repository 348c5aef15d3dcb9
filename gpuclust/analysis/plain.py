"""Nested values as `json` can write them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def plain(value: Any, convert: Callable[[Any], Any] = lambda single: single) -> Any:
    """Dicts, lists and Python's own numbers. `convert` has the last word on each single value."""
    if isinstance(value, Mapping):
        return {str(key): plain(item, convert) for key, item in value.items()}
    if np.iterable(value) and not isinstance(value, str):
        return [plain(item, convert) for item in value]
    return convert(value.item() if isinstance(value, np.generic) else value)
