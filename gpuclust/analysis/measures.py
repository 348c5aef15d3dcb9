"""Reads text as numbers or dates, and judges the cells that are neither."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gpuclust.analysis import spellings
from gpuclust.analysis.cells import Text, matches, to_mask
from gpuclust.analysis.columns import (
    FEW,
    AmbiguousColumnError,
    Column,
    Request,
    Spelling,
    UnreadableCellError,
)

_MOST_WORDS_FOR_MISSING = 3
# Among a few different numbers, any other word makes them categories.
_NO_NUMBER = (
    "(?i)none|nil|unknown|undefined|blank|empty|tbd|no (data|value|answer)"
    "|not (available|applicable|given|known|recorded|specified)"
)


class MostlyWordsError(Exception):
    """What looked like numbers or dates is categories or text. The message is a warning, or empty."""


def read_measures(name: str, text: Text, kind: str, request: Request) -> Column:
    is_numbers = kind == "number"
    readings = (spellings.read_numbers if is_numbers else spellings.read_dates)(text.cells)
    decimal, dayfirst = request.spelling
    told = {".": False, ",": True, None: None}[decimal] if is_numbers else dayfirst
    shown = readings.shown()
    is_other = shown.pop() if len(shown) == 1 else told
    values = readings.choose(bool(is_other))
    warning = _judge_strays(name, text, values, kind, is_asked=request.kind is not None)
    if is_other is None and (ambiguous := readings.ambiguous()).any():
        raise AmbiguousColumnError(name, *text.first(ambiguous), "decimal" if is_numbers else "dayfirst")
    if not is_numbers:
        return Column(name, kind, text.by_row(values), spelling=Spelling(None, is_other), warning=warning)
    if len(signs := spellings.currencies(text.cells)) > 1:
        raise ValueError(f"Column {name!r} mixes amounts in {signs[0]} and {signs[1]}. Convert them to one.")
    spelling = Spelling(None if is_other is None else ".,"[is_other])
    return finite(
        Column(name, kind, text.by_row(values), spelling=spelling, warning=warning), request.missing
    )


def _judge_strays(name: str, text: Text, values: np.ndarray, kind: str, is_asked: bool) -> str:
    """A word or two among many numbers stands for a missing one. Returns the warning that says so."""
    is_read = ~np.isnan(values)
    is_stray = ~is_read & to_mask(text.cells.is_valid())
    if not is_stray.any():
        return ""
    strays = text.cells.filter(is_stray).unique()
    n_strays, n_read = (np.count_nonzero(text.by_row(mask)) for mask in (is_stray, is_read))
    has_digits = matches(strays, r"(?s).*\pN.*")
    are_words = not has_digits.any() and len(strays) <= _MOST_WORDS_FOR_MISSING
    if not is_asked:
        n_distinct = len(pd.unique(values[is_read]))
        is_scale = n_distinct <= FEW and 2 * n_distinct <= n_read  # such as 0, 1, 2, 3+
        is_outnumbered = n_strays > n_read and n_distinct <= FEW
        is_mixture = len(strays) > _MOST_WORDS_FOR_MISSING and 10 * n_strays > n_read
        if (is_scale or is_outnumbered or is_mixture) and not matches(strays, _NO_NUMBER).all():
            example = text.first(is_stray)[1][:40]
            doubt = (
                f"Column {name!r} holds mostly {kind}s, but also {example!r}, so it is not read as {kind}s."
            )
            raise MostlyWordsError(doubt if n_read > n_strays else "")
    if not are_words:
        culprits = strays.filter(has_digits) if has_digits.any() else strays
        raise UnreadableCellError(name, *text.first(to_mask(pc.is_in(text.cells, culprits))), kind)
    words = ", ".join(repr(word[:40]) for word in strays.to_pylist())
    return f"Column {name!r} holds {kind}s, so {words} counts as missing ({n_strays:,} of its cells)."


def finite(column: Column, missing: tuple[str, ...]) -> Column:
    """Without infinities, and without the numbers that the caller says stand for missing ones."""
    is_infinite = np.isinf(column.values)
    placeholders = pd.to_numeric(np.array(missing, object), errors="coerce") if missing else []
    is_absent = is_infinite | np.isin(column.values, placeholders)
    if not is_absent.any():
        return column
    warning = f"Column {column.name!r} holds infinity, which counts as missing." if is_infinite.any() else ""
    values = np.where(is_absent, np.nan, column.values)
    return replace(column, values=values, warning=f"{column.warning} {warning}".strip())
