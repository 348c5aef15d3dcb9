"""Reads a whole table: the caller's choices are checked, and columns settle each other's spellings."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from sklearn.utils._param_validation import Interval, StrOptions

from gpuclust.analysis.cells import columns_of
from gpuclust.analysis.columns import KINDS, AmbiguousColumnError, Column, Request, Spelling
from gpuclust.analysis.kinds import read_column
from gpuclust.backends.threads import map_over_table

READING_OPTIONS = {
    "kinds": [dict, None],
    "max_categories": [Interval(Integral, 2, None, closed="left")],
    "decimal": [StrOptions({".", ","}), None],
    "dayfirst": ["boolean", None],
    "missing": ["array-like", None],
}


class ReadTable(NamedTuple):
    """`TableEncoder.fit` and `profile` take it for a table, so that text which both need is read once."""

    columns: list[Column]
    n_rows: int


def read_table(
    table: Any,
    *,
    only: Iterable[str] | None = None,
    kinds: Mapping[str, str] | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    missing: Iterable[Any] | None = None,
) -> ReadTable:
    """The options are `TableEncoder`'s, where `only` is called `columns`."""
    is_read = isinstance(table, ReadTable)
    stored = {column.name: column for column in table.columns} if is_read else columns_of(table)
    asked = {str(name): kind for name, kind in (kinds or {}).items()}
    check_names(asked, stored, "kinds")
    for name, kind in asked.items():
        if kind not in KINDS:
            raise ValueError(f"The kind of column {name!r} must be one of {', '.join(KINDS)}, not {kind!r}.")
    if only is not None:
        chosen = dict.fromkeys(str(name) for name in only)
        check_names(chosen, stored, "columns")
        asked |= {name: "ignore" for name in stored if name not in chosen}
    requests = {name: Request.of(asked.get(name), Spelling(decimal, dayfirst), missing) for name in stored}
    return ReadTable(read_columns(stored, requests), table.n_rows if is_read else _count_rows(stored))


def check_names(names: Iterable[str], stored: Mapping[str, Any], parameter: str) -> None:
    for name in names:
        if name not in stored:
            similar = difflib.get_close_matches(name, stored, n=1)
            hint = f" Is it {similar[0]!r}?" if similar else ""
            raise ValueError(f"`{parameter}` names the column {name!r}, which the table does not have.{hint}")


def read_columns(stored: Mapping[str, Any], requests: Mapping[str, Request]) -> list[Column]:
    """A column that leaves its own spelling open follows the others if they agree, and else its habit.

    Where the columns' habits differ, they are no guide to each other.
    """

    def attempt(name: str) -> Column | None:
        try:
            return read_column(name, stored[name], requests[name])
        except AmbiguousColumnError:
            return None

    attempts = map_over_table(attempt, requests, _count_rows(stored))
    shown = _unanimous([column.spelling for column in attempts if column])
    habits = [request.habit for request in requests.values()]
    agreed = Spelling._make(
        choice if len({habit[i] for habit in habits} - {None}) < 2 else None for i, choice in enumerate(shown)
    )
    columns = []
    for (name, request), column in zip(requests.items(), attempts, strict=True):
        informed = request._replace(spelling=request.spelling.otherwise(agreed).otherwise(request.habit))
        column = column or read_column(name, stored[name], informed)
        columns.append(replace(column, spelling=column.spelling.otherwise(informed.spelling)))
    return columns


def _count_rows(stored: Mapping[str, Any]) -> int:
    first = next(iter(stored.values()))
    return len(first.values if isinstance(first, Column) else first)


def _unanimous(spellings: list[Spelling]) -> Spelling:
    shown = [{spelling[i] for spelling in spellings} - {None} for i in range(len(Spelling._fields))]
    return Spelling._make(choices.pop() if len(choices) == 1 else None for choices in shown)
