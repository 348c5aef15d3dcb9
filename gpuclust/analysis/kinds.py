"""Decides what a column of a raw table is, and has it read as that."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpuclust.analysis import spellings
from gpuclust.analysis.categories import read_categories
from gpuclust.analysis.cells import Text, as_arrow, is_date, is_number, matches, sample_of, to_floats
from gpuclust.analysis.columns import CATEGORIES, MEASURES, Column, Request
from gpuclust.analysis.identifiers import are_codes, are_serial_numbers, has_id_name
from gpuclust.analysis.measures import MostlyWordsError, finite, read_measures


def read_column(name: str, stored: Any, request: Request) -> Column:
    if request.kind in ("id", "text", "ignore"):
        return Column(name, request.kind, note="as asked")
    if isinstance(stored, Column):
        return stored
    cells = as_arrow(stored)
    if not request.kind and pa.types.is_integer(cells.type):
        if are_codes(name, sample_of(cells).cast(pa.large_string())):
            return _reconsidered(read_categories(name, Text.of(cells, request.missing), None))
    elif request.kind in CATEGORIES:
        return read_categories(name, Text.of(cells, request.missing), request.kind)
    if is_date(cells):
        column = Column(name, "date", spellings.seconds_of(cells))
    elif pa.types.is_duration(cells.type):
        column = Column(name, "number", spellings.seconds_of(cells), note="durations, in seconds")
    elif is_number(cells) and request.kind != "date":
        column = finite(Column(name, "number", to_floats(cells)), request.missing)
    else:
        text = Text.of(cells, request.missing)
        if request.kind:
            return read_measures(name, text, request.kind, request)
        column = _from_text(name, text, request, _is_categorical(stored))
    return column if request.kind else _reconsidered(column)


def _is_categorical(stored: Any) -> bool:
    if isinstance(stored, pd.Series):
        return isinstance(stored.dtype, pd.CategoricalDtype)
    return pa.types.is_dictionary(stored.type)


def _from_text(name: str, text: Text, request: Request, is_categorical: bool) -> Column:
    sample = sample_of(text.cells)
    with_digits = sample.filter(matches(sample, r"(?s).*\d.*"))
    if len(with_digits) and not is_categorical and not are_codes(name, with_digits):
        for kind, read in (("number", spellings.read_numbers), ("date", spellings.read_dates)):
            if np.isfinite(read(with_digits).choose(False)).mean() > 0.5:
                try:
                    return read_measures(name, text, kind, request)
                except MostlyWordsError as error:
                    return replace(read_categories(name, text, None), warning=str(error))
    return read_categories(name, text, None)


def _reconsidered(column: Column) -> Column:
    """What the values say that their type does not."""
    if column.kind in CATEGORIES:
        if len(column.keys) + bool(column.n_missing) > 1:
            return column
        return Column(column.name, "constant" if column.keys else "empty")
    if column.kind not in MEASURES:
        return column
    is_absent = np.isnan(column.values)
    present = column.values[~is_absent] if is_absent.any() else column.values
    are_ticks = is_absent.any() and len(present) and (present == 1).all()  # a 1 or a blank
    if not len(present) or (present.min() == present.max() and not are_ticks):
        return replace(column, kind="constant" if len(present) else "empty")
    if column.kind == "date" or (present != np.rint(present)).any():
        return column
    if has_id_name(column.name):
        return read_categories(column.name, Text.of(pa.array(column.values, from_pandas=True), ()), None)
    if present.min() >= 0 and present.max() == 1:
        first = int(present.min())
        codes = np.where(is_absent, -1, column.values - first).astype(np.int32)
        return replace(
            column, kind="boolean", values=codes, keys=("no", "yes")[first:], labels=("0", "1")[first:]
        )
    if (dates := spellings.compact_dates(column.values)) is not None:
        return replace(column, kind="date", values=dates)
    if are_serial_numbers(column.name, present):
        return Column(column.name, "id", note="whole numbers that never repeat")
    return column
