"""Tells numbers that name things from numbers that measure them."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from gpuclust.analysis.cells import matches
from gpuclust.analysis.columns import (
    FEW,
)

_ID_NAME = re.compile(
    r"(?!.* (of|on|per|by) )(.* )?(id|uuid|guid|key|code|zip|zipcode|postcode|phone|sku)|id .*"
    r"|(customer|user|client|order)id"
    r"|(customer|account|client|order|invoice|member|phone|row|serial) (no|nr|number)"
)
_INDEX_NAME = re.compile(r"|index|row|rownames|unnamed \d+|column ?0+")


def has_id_name(name: str) -> bool:
    return _is_named(name, _ID_NAME)


def are_codes(name: str, cells: pa.Array) -> bool:
    """Such as 007, or more digits than a measurement has. 07 is how days, months and hours are written."""
    is_marked = has_id_name(name) or matches(cells, r"0\d{2,}|\d{17,}").any()
    return bool(
        is_marked and matches(cells, r"[+-]?\d+").mean() > 0.5 and not matches(cells, ".*[.,].*").any()
    )


def are_serial_numbers(name: str, whole: np.ndarray) -> bool:
    n, low, high = len(whole), float(whole.min()), float(whole.max())
    counts_rows = n >= 5 and low in (0, 1) and high - low == n - 1 and (np.diff(whole) == 1).all()
    would_repeat = n * n > 2 * FEW * (high - low)  # measurements would, about twenty times
    is_long = n >= FEW and 1e9 <= low < 2**53 and len(f"{low:.0f}") == len(f"{high:.0f}")
    is_suspect = counts_rows or would_repeat or is_long or _is_named(name, _INDEX_NAME)
    return bool(is_suspect and low >= 0 and high - low >= n - 1 and len(pd.unique(whole)) == n)


def _is_named(name: str, pattern: re.Pattern) -> bool:
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return pattern.fullmatch(words.strip().lower()) is not None
