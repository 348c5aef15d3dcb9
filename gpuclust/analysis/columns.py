"""Decides what each column of a raw table is, and reads it as that."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.analysis import spellings
from gpuclust.analysis.cells import Text, as_arrow, is_date, is_number, matches, sample_of, to_floats, to_mask

MEASURES, CATEGORIES = ("number", "date"), ("category", "boolean")
KINDS = (*MEASURES, *CATEGORIES, "id", "text", "ignore")  # what a caller may ask for
MISSING_LABEL = "(missing)"

_FEW = 20  # distinct values that are categories in a table of any length
_VERY_FEW = 5  # distinct words that are categories even if none repeats
_MOST_WORDS_FOR_MISSING = 3
_ANSWERS = {
    **dict.fromkeys(("no", "n", "false", "f", "0", "0.0", "0,0"), "no"),
    **dict.fromkeys(("yes", "y", "true", "t", "1", "1.0", "1,0"), "yes"),
}
# Among a few different numbers, any other word makes them categories.
_NO_NUMBER = (
    "(?i)none|nil|unknown|undefined|blank|empty|tbd|no (data|value|answer)"
    "|not (available|applicable|given|known|recorded|specified)"
)
_ID_NAME = re.compile(
    r"(?!.* (of|on|per|by) )(.* )?(id|uuid|guid|key|code|zip|zipcode|postcode|phone|sku)|id .*"
    r"|(customer|user|client|order)id"
    r"|(customer|account|client|order|invoice|member|phone|row|serial) (no|nr|number)"
)
_INDEX_NAME = re.compile(r"|index|row|rownames|unnamed \d+|column ?0+")


class AmbiguousColumnError(ValueError):
    """A cell has two readings, and nothing in the table says which is meant."""

    def __init__(self, column: str, row: int, value: str, option: str) -> None:
        super().__init__(column, row, value, option)
        self.column, self.row, self.value, self.option = column, row, value, option

    @property
    def cause(self) -> str:
        doubt = {
            "decimal": "its mark may set off decimals or thousands",
            "dayfirst": "the day or the month may come first",
        }
        return f"Column {self.column!r} holds {self.value!r}, where {doubt[self.option]}"

    def __str__(self) -> str:
        cure = "decimal='.' or decimal=','" if self.option == "decimal" else "dayfirst=True or dayfirst=False"
        return f"{self.cause} (row {self.row}). Pass {cure}."


class UnreadableCellError(ValueError):
    """A column of numbers or dates holds something else."""

    def __init__(self, column: str, row: int, value: str, kind: str) -> None:
        super().__init__(column, row, value, kind)
        self.column, self.row, self.value, self.kind = column, row, value, kind

    @property
    def cause(self) -> str:
        return f"Column {self.column!r} holds {self.kind}s, but {self.value[:60]!r} cannot be read as one"

    def __str__(self) -> str:
        return (
            f"{self.cause} (row {self.row}). Correct it, add it to `missing`, or pass "
            f"kinds={{{self.column!r}: 'category'}} or 'ignore'."
        )


class Spelling(NamedTuple):
    """How to read cells that have two readings; None where that is not known."""

    decimal: str | None = None
    dayfirst: bool | None = None

    def otherwise(self, fallback: "Spelling") -> "Spelling":
        return Spelling(
            self.decimal or fallback.decimal, fallback.dayfirst if self.dayfirst is None else self.dayfirst
        )


_UNKNOWN = Spelling()


@dataclass(frozen=True)
class Column:
    """A column as read. Measures are float64 with NaN (dates in seconds); categories are codes with -1."""

    name: str
    kind: str  # one of KINDS, "constant" or "empty"
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    keys: tuple[str, ...] = ()  # sorted; what identifies each category, however it is spelled
    labels: tuple[str, ...] = ()  # each category's commonest spelling
    spelling: Spelling = _UNKNOWN
    note: str = ""
    warning: str = ""

    @property
    def n_missing(self) -> int:
        return int(np.count_nonzero(self.values < 0 if self.kind in CATEGORIES else np.isnan(self.values)))


class Request(NamedTuple):
    """What is known of a column before it is read."""

    kind: str | None = None
    spelling: Spelling = _UNKNOWN
    missing: tuple[str, ...] = ()
    habit: Spelling = _UNKNOWN  # how the column was spelled in an earlier table

    @classmethod
    def of(
        cls, kind: str | None, spelling: Spelling, missing: Iterable[Any] | None, habit: Spelling = _UNKNOWN
    ) -> "Request":
        dayfirst = None if spelling.dayfirst is None else bool(spelling.dayfirst)
        words = () if missing is None else tuple(str(word) for word in missing)
        return cls(kind, Spelling(spelling.decimal, dayfirst), words, habit)


def read_column(name: str, stored: Any, request: Request) -> Column:
    if request.kind in ("id", "text", "ignore"):
        return Column(name, request.kind, note="as asked")
    if isinstance(stored, Column):
        return stored
    cells = as_arrow(stored)
    if not request.kind and pa.types.is_integer(cells.type):
        if _are_codes(name, sample_of(cells).cast(pa.large_string())):
            return _reconsidered(_categories(name, Text.of(cells, request.missing), None))
    elif request.kind in CATEGORIES:
        return _categories(name, Text.of(cells, request.missing), request.kind)
    if is_date(cells):
        column = Column(name, "date", spellings.seconds_of(cells))
    elif pa.types.is_duration(cells.type):
        column = Column(name, "number", spellings.seconds_of(cells), note="durations, in seconds")
    elif is_number(cells) and request.kind != "date":
        column = _finite(Column(name, "number", to_floats(cells)), request.missing)
    else:
        text = Text.of(cells, request.missing)
        if request.kind:
            return _measures(name, text, request.kind, request)
        column = _from_text(name, text, request, _is_categorical(stored))
    return column if request.kind else _reconsidered(column)


def _is_categorical(stored: Any) -> bool:
    if isinstance(stored, pd.Series):
        return isinstance(stored.dtype, pd.CategoricalDtype)
    return pa.types.is_dictionary(stored.type)


def _from_text(name: str, text: Text, request: Request, is_categorical: bool) -> Column:
    sample = sample_of(text.cells)
    with_digits = sample.filter(matches(sample, r"(?s).*\d.*"))
    if len(with_digits) and not is_categorical and not _are_codes(name, with_digits):
        for kind, read in (("number", spellings.read_numbers), ("date", spellings.read_dates)):
            if np.isfinite(read(with_digits).choose(False)).mean() > 0.5:
                try:
                    return _measures(name, text, kind, request)
                except _MostlyWordsError as error:
                    return replace(_categories(name, text, None), warning=str(error))
    return _categories(name, text, None)


def _are_codes(name: str, cells: pa.Array) -> bool:
    """Such as 007, or more digits than a measurement has. 07 is how days, months and hours are written."""
    is_marked = _is_named(name, _ID_NAME) or matches(cells, r"0\d{2,}|\d{17,}").any()
    return bool(
        is_marked and matches(cells, r"[+-]?\d+").mean() > 0.5 and not matches(cells, ".*[.,].*").any()
    )


class _MostlyWordsError(Exception):
    """What looked like numbers or dates is categories or text. The message is a warning, or empty."""


def _measures(name: str, text: Text, kind: str, request: Request) -> Column:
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
    return _finite(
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
        is_scale = n_distinct <= _FEW and 2 * n_distinct <= n_read  # such as 0, 1, 2, 3+
        is_outnumbered = n_strays > n_read and n_distinct <= _FEW
        is_mixture = len(strays) > _MOST_WORDS_FOR_MISSING and 10 * n_strays > n_read
        if (is_scale or is_outnumbered or is_mixture) and not matches(strays, _NO_NUMBER).all():
            example = text.first(is_stray)[1][:40]
            doubt = (
                f"Column {name!r} holds mostly {kind}s, but also {example!r}, so it is not read as {kind}s."
            )
            raise _MostlyWordsError(doubt if n_read > n_strays else "")
    if not are_words:
        culprits = strays.filter(has_digits) if has_digits.any() else strays
        raise UnreadableCellError(name, *text.first(to_mask(pc.is_in(text.cells, culprits))), kind)
    words = ", ".join(repr(word[:40]) for word in strays.to_pylist())
    return f"Column {name!r} holds {kind}s, so {words} counts as missing ({n_strays:,} of its cells)."


def _finite(column: Column, missing: tuple[str, ...]) -> Column:
    """Without infinities, and without the numbers that the caller says stand for missing ones."""
    is_infinite = np.isinf(column.values)
    placeholders = pd.to_numeric(np.array(missing, object), errors="coerce") if missing else []
    is_absent = is_infinite | np.isin(column.values, placeholders)
    if not is_absent.any():
        return column
    warning = f"Column {column.name!r} holds infinity, which counts as missing." if is_infinite.any() else ""
    values = np.where(is_absent, np.nan, column.values)
    return replace(column, values=values, warning=f"{column.warning} {warning}".strip())


def _categories(name: str, text: Text, kind: str | None) -> Column:
    encoded = text.cells.dictionary_encode()
    spelled, codes = encoded.dictionary, text.by_row(encoded.indices.fill_null(-1).to_numpy())
    counts = np.bincount(codes + 1, minlength=len(spelled) + 1)[1:]
    if kind is None and (unlike := _unlike_categories(name, spelled, int(counts.sum()))):
        return unlike
    tidy = [" ".join(unicodedata.normalize("NFKC", word).split()) for word in spelled.to_pylist()]
    bare = [word[:-1] if word[-2:-1].isalpha() and word[-1] == "." else word for word in tidy]
    keys = [word.casefold() if len(word) > 2 else word for word in bare]  # the grade "a" need not be "A"
    if kind == "boolean" or (kind is None and all(key.lower() in _ANSWERS for key in keys)):
        kind = "boolean"
        keys = [_ANSWERS.get(key.lower(), key) for key in keys]
    numbers, distinct = pd.factorize(np.array(keys, object), sort=True)
    commonest = np.empty(len(distinct), np.int64)
    rising = np.argsort(counts, kind="stable")
    commonest[numbers[rising]] = rising
    values = np.append(numbers, -1).astype(np.int32)[codes]
    return Column(
        name, kind or "category", values, tuple(distinct), tuple(spelled.take(commonest).to_pylist())
    )


def _unlike_categories(name: str, spelled: pa.Array, n_present: int) -> Column | None:
    n_distinct = len(spelled)
    if n_distinct <= _FEW and (n_distinct < n_present or n_present < 3):
        return None
    if n_distinct <= _VERY_FEW and not matches(spelled, r".*\d.*").all():
        return None
    n_words = 1 + pc.mean(pc.count_substring(sample_of(spelled), " ")).as_py()
    if 2 * n_distinct <= n_present and (n_words < 6 or 20 * n_distinct <= n_present):
        return None
    kind = "text" if n_words >= 2 else "id"
    return Column(name, kind, note=f"{n_distinct:,} different values in {n_present:,} cells")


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
    if _is_named(column.name, _ID_NAME):
        return _categories(column.name, Text.of(pa.array(column.values, from_pandas=True), ()), None)
    if present.min() >= 0 and present.max() == 1:
        first = int(present.min())
        codes = np.where(is_absent, -1, column.values - first).astype(np.int32)
        return replace(
            column, kind="boolean", values=codes, keys=("no", "yes")[first:], labels=("0", "1")[first:]
        )
    if (dates := spellings.compact_dates(column.values)) is not None:
        return replace(column, kind="date", values=dates)
    if _are_serial_numbers(column.name, present):
        return Column(column.name, "id", note="whole numbers that never repeat")
    return column


def _are_serial_numbers(name: str, whole: np.ndarray) -> bool:
    n, low, high = len(whole), float(whole.min()), float(whole.max())
    counts_rows = n >= 5 and low in (0, 1) and high - low == n - 1 and (np.diff(whole) == 1).all()
    would_repeat = n * n > 2 * _FEW * (high - low)  # measurements would, about twenty times
    is_long = n >= _FEW and 1e9 <= low < 2**53 and len(f"{low:.0f}") == len(f"{high:.0f}")
    is_suspect = counts_rows or would_repeat or is_long or _is_named(name, _INDEX_NAME)
    return bool(is_suspect and low >= 0 and high - low >= n - 1 and len(pd.unique(whole)) == n)


def _is_named(name: str, pattern: re.Pattern) -> bool:
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return pattern.fullmatch(words.strip().lower()) is not None
