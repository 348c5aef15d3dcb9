"""Callers' tables as Arrow columns, and text cells with their blanks and stray spaces taken out."""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.estimators.mixed_tables import as_frame

# In lower case. "None" and "unknown" are answers in a column of categories, so they are not among these.
_MISSING = (
    *("", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "?", "??", "\\n", "missing"),
    *("na", "n/a", "n.a.", "n.a", "n/d", "nan", "nat", "null", "<na>", "(null)", "(blank)", "(missing)"),
    *("#n/a", "#na", "#null!", "#value!", "#div/0!", "#ref!", "#num!", "#name?"),
)
_SAMPLE_SIZE = 1000


def columns_of(table: Any) -> dict[str, Any]:
    """The columns by name, as they are stored. Those of an array are called x0, x1 and so on."""
    if "polars" in sys.modules and isinstance(table, sys.modules["polars"].DataFrame):
        table = table.to_arrow()
    if isinstance(table, pa.Table) and table.num_rows:
        names, columns = table.column_names, table.columns
    else:
        frame, prefix = as_frame(table), "" if has_names(table) else "x"
        names, columns = [f"{prefix}{name}" for name in frame.columns], [cells for _, cells in frame.items()]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"Several columns are called {repeated[0]!r}. Give each a name of its own.")
    return dict(zip(names, columns, strict=True))


def has_names(table: Any) -> bool:
    return isinstance(table, dict | pd.Series) or hasattr(table, "columns")


def as_arrow(column: Any) -> pa.Array:
    """Numbers, dates and durations keep their types. Everything else becomes text."""
    if isinstance(column, pd.Series):
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        elif isinstance(getattr(column.dtype, "categories", None), pd.IntervalIndex | pd.PeriodIndex):
            column = column.cat.rename_categories(str)
        try:
            cells = pa.array(column, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):  # objects of several types
            cells = pa.array(column.map(as_text, na_action="ignore").astype("string"))
    else:
        cells = column
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary.cast(pa.large_string()).take(cells.indices)
    if is_number(cells) or is_date(cells) or pa.types.is_duration(cells.type):
        return cells
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:  # lists, records or bytes
        return pa.array(
            [None if cell is None else str(cell) for cell in cells.to_pylist()], pa.large_string()
        )


def as_text(cell: Any) -> str:
    """A fourth decimal keeps the number 1.234 from being taken for thousands."""
    text = str(cell)
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." else text


def is_number(cells: pa.Array) -> bool:
    return any(test(cells.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def is_date(cells: pa.Array) -> bool:
    return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)


def to_floats(cells: pa.Array) -> np.ndarray:
    """Null becomes NaN. The result may share the cells' memory."""
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def to_mask(flags: pa.Array) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def sample_of(cells: pa.Array) -> pa.Array:
    """Cells from all over the column, the same ones every time, none of them null."""
    present = cells.drop_null() if cells.null_count else cells
    if len(present) <= _SAMPLE_SIZE:
        return present
    return present.take(np.unique(np.random.default_rng(0).integers(len(present), size=_SAMPLE_SIZE)))


class Text(NamedTuple):
    """A column of text in which row i holds `cells[codes[i]]`, or `cells[i]` without codes."""

    cells: pa.Array  # trimmed, and null where missing
    codes: np.ndarray | None

    @classmethod
    def of(cls, column: pa.Array, missing: Iterable[str]) -> "Text":
        """Cells that repeat are kept once, so that each is cleaned and read once."""
        cells, codes = column.cast(pa.large_string()), None
        sample = sample_of(cells)
        if len(sample.unique()) < 0.9 * len(sample):
            encoded = cells.dictionary_encode(null_encoding="encode")
            cells, codes = encoded.dictionary, encoded.indices.to_numpy()
        cells = pc.utf8_trim_whitespace(cells)
        blanks = {*_MISSING, *(pc.ascii_lower(word.strip()).as_py() for word in missing)}
        is_blank = to_mask(pc.is_in(pc.ascii_lower(cells), pa.array(blanks, pa.large_string())))
        if is_blank.any():
            if "NA" not in missing and _are_region_codes(sample_of(cells.filter(~is_blank))):
                is_blank = is_blank & ~matches(cells, "NA")
            cells = pc.if_else(is_blank, None, cells)
        return cls(cells, codes)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """From a value for each of `cells` to a value for each row."""
        return values if self.codes is None else values[self.codes]

    def first(self, among: np.ndarray) -> tuple[int, str]:
        """The first row whose cell is marked, and its text."""
        row = int(self.by_row(among).argmax())
        return row, self.cells[row if self.codes is None else self.codes[row]].as_py()


def _are_region_codes(cells: pa.Array) -> bool:
    """Beside such codes, NA is Namibia or North America."""
    is_code = matches(cells, "[A-Z]{2,5}") & ~matches(cells, "YES|NO|TRUE|FALSE")
    return bool(is_code.all() and matches(cells, "..|APAC|EMEA").any())
