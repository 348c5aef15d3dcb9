"""Where the table lies in a sheet of text cells: its header, and rows at its ends that may not be data."""

import math
import re
from collections import Counter
from itertools import pairwise, zip_longest
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.analysis.result import counted
from gpuclust.cli.errors import CommandError, listed

HEAD_ROWS = 200  # enough to tell the table from what stands above it

_NUMBER = re.compile(r"[-+]?(\d[\d.,\s']*|[.,]\d+)([eE][-+]?\d+)?")
_WHOLE_NUMBER = re.compile(r"\d+")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)

Grid = list[list[str]]


class Header(NamedTuple):
    names: list[str]
    rows: int  # of the grid, up to and with the header
    notes: list[str]


def find_header(head: Grid, header_row: int | None) -> Header:
    """`header_row` counts from 1, and 0 says that there is none."""
    head = [[cell.strip() for cell in row] for row in head]
    filled = [[index for index, cell in enumerate(row) if cell] for row in head]
    if not any(filled):
        raise CommandError("The file is empty.")
    if header_row == 0:
        return Header([""] * next(len(row) for row in head if any(row)), 0, [])
    if header_row is not None:
        if header_row > len(head) or not filled[header_row - 1]:
            raise CommandError(f"--header-row is {header_row}, but that row is empty.")
        return Header(head[header_row - 1], header_row, [])

    # A title fills few of the table's columns. So does a header whose one blank is an index's name.
    usual = Counter(len(cells) for cells in filled if cells).most_common(1)[0][0]
    top = next(i for i, cells in enumerate(filled) if len(cells) > usual / 2 or (usual == 2 and cells == [1]))
    above = [" ".join(filter(None, row)) for row in head[:top] if any(row)]
    notes = [f"Skipped {counted(len(above), 'row')} above the header: {listed(above)}."] if above else []
    first, columns = head[top], _columns(head[top + 1 :])
    numbers = [cell for cell, below in zip(first, columns, strict=False) if cell and _holds_numbers(below)]
    is_default = numbers == [str(index) for index in range(len(numbers))]  # as pandas names columns
    if is_default or not all(map(_NUMBER.fullmatch, numbers)):
        return Header(first, top + 1, notes)
    has_new_word = any(
        not _NUMBER.fullmatch(cell) and cell not in below for cell, below in zip(first, columns, strict=False)
    )
    if above or has_new_word or _is_series(numbers):
        raise CommandError(
            f"Row {top + 1} ({listed(first)}) could be column names or data. Pass --header-row {top + 1} if "
            "it names the columns, --header-row 0 if no row does, or --delimiter if it is split wrongly."
        )
    return Header([""] * len(first), top, ["The first row holds numbers, so it is read as data."])


def check_first_row(table: pa.Table) -> None:
    """Units, or a header's second row, would be clustered as a row of missing values."""
    head = table.slice(0, HEAD_ROWS).columns
    first, *rest = zip(
        *([(cell or "").strip() for cell in column.to_pylist()] for column in head), strict=True
    )
    pairs = list(zip(first, zip(*rest, strict=True), strict=False))
    words = [cell for cell, below in pairs if cell and _holds_numbers(below)]
    others = [(cell, below) for cell, below in pairs if cell and not _holds_numbers(below)]
    if not words or any(map(_NUMBER.fullmatch, words)) or any(cell in below for cell, below in others):
        return
    if others and all(cell in below for cell, below in pairs if cell in words):  # its way of saying "missing"
        return
    raise CommandError(
        f"The first row under the header ({listed(first)}) has no number where the others do. Pass "
        "--drop-first 1 if it holds units, --header-row N if it is the header, or --drop-first 0 to keep it."
    )


def check_last_row(table: pa.Table) -> None:
    """Totals would make a cluster of their own."""
    if table.num_rows < 4:
        return
    last = [column[-1].as_py() for column in table.columns]
    sums, is_named = [], False
    for cell, column in zip(last, table.slice(0, table.num_rows - 1).columns, strict=True):
        if isinstance(cell, str):
            is_named |= bool(_TOTAL.fullmatch(cell.strip())) and pc.index(column, cell).as_py() < 0
        elif cell is not None:
            values = column.cast(pa.float64(), safe=False)
            is_sum = math.isclose(cell, pc.sum(values).as_py() or 0, rel_tol=1e-4)
            sums.append(is_sum and abs(cell) > (pc.max(pc.abs(values)).as_py() or 0))
    if is_named or sum(sums) > len(sums) / 2:
        raise CommandError(
            f"The last row ({listed('' if cell is None else cell for cell in last)}) looks like totals. "
            "Pass --drop-last 1 to leave it out, or --drop-last 0 if it is data."
        )


def check_repeated_header(table: pa.Table, names: list[str]) -> None:
    """Files joined end to end keep their headers."""
    named = [(index, name) for index, name in enumerate(names) if name]
    for index, name in named:
        table = table.filter(pc.equal(table.column(index), name))
        if not table.num_rows:
            return
    if len(named) > 1:
        raise CommandError(f"The header ({listed(names)}) stands again among the rows. Remove the copy.")


def _columns(rows: Grid) -> list[tuple[str, ...]]:
    return list(zip_longest(*rows, fillvalue=""))


def _holds_numbers(cells: tuple[str, ...]) -> bool:
    filled = list(filter(None, cells))
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) > len(filled) / 2


def _is_series(numbers: list[str]) -> bool:
    """Years and wavelengths name columns too, and are known by their order."""
    try:
        steps = [later - earlier for earlier, later in pairwise(float(n.replace(",", ".")) for n in numbers)]
    except ValueError:
        return False
    is_ordered = all(step > 0 for step in steps) or all(step < 0 for step in steps)
    return is_ordered and (len(numbers) > 4 or all(map(_WHOLE_NUMBER.fullmatch, numbers)))
