"""A column as read, what is known of it beforehand, and the ways in which reading it can fail."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

MEASURES, CATEGORIES = ("number", "date"), ("category", "boolean")
KINDS = (*MEASURES, *CATEGORIES, "id", "text", "ignore")  # what a caller may ask for
MISSING_LABEL = "(missing)"
FEW = 20  # distinct values that are categories in a table of any length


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
