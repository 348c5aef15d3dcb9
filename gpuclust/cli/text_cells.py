"""From a sheet of text to a table. Plain numbers are converted here, once; the encoder reads the rest."""

import argparse
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.analysis.cells import matches
from gpuclust.analysis.result import counted
from gpuclust.backends.threads import map_over_table
from gpuclust.cli import layout
from gpuclust.cli.errors import CommandError


def data_rows(
    table: pa.Table, header: layout.Header, options: argparse.Namespace
) -> tuple[pa.Table, list[str]]:
    """Without empty rows and those that the options drop, and notes that say so."""
    notes, is_empty = [], None
    for column in table.columns:
        blank = pc.equal(pc.utf8_trim_whitespace(column), "")
        is_empty = blank if is_empty is None else pc.and_(is_empty, blank)
        if not (n_empty := pc.sum(is_empty).as_py()):
            break
    else:
        table = table.filter(pc.invert(is_empty))
        notes.append(f"Skipped {counted(n_empty, 'empty row')}.")
    first, last = options.drop_first or 0, options.drop_last or 0
    if first + last >= table.num_rows:
        raise CommandError("The file has no rows of data.")
    table = table.slice(first, table.num_rows - first - last)
    if first + last:
        notes.append(f"Left out {counted(first, 'row')} at the start and {last:,} at the end, as asked.")
    if options.drop_first is None and header.rows:
        layout.check_first_row(table)
    layout.check_repeated_header(table, header.names)
    return table, notes


def decimal_mark(table: pa.Table, delimiter: str | None) -> str | None:
    """What the file as a whole says of cells such as 1,234 and 1.234. None leaves them in doubt."""
    head = table.slice(0, layout.HEAD_ROWS).columns
    columns = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in head]
    cells = pa.concat_arrays(columns)
    has_point, has_comma = _shows_mark(cells, "."), _shows_mark(cells, ",")
    if delimiter == ";":  # what spreadsheets use where the comma is the decimal mark
        with_commas = [c for c in columns if matches(c, r"[-+]?\d+,\d+").any()]
        # But 325 beside 1,500 and never beside 1,5 is how thousands look.
        has_comma |= bool(with_commas) and not any(matches(c, r"[-+]?[1-9]\d*").any() for c in with_commas)
    elif delimiter == "," and not has_comma:
        return "."
    return None if has_point == has_comma else "." if has_point else ","


def with_plain_numbers(table: pa.Table, verbatim: set[str]) -> pa.Table:
    def convert(name: str) -> pa.ChunkedArray:
        return table[name] if name in verbatim else _plain_numbers(table[name])

    return pa.table(map_over_table(convert, table.column_names, table.num_rows), names=table.column_names)


def _shows_mark(cells: pa.Array, mark: str) -> bool:
    """Whether some cell can be read only with this decimal mark."""
    other = "," if mark == "." else "."
    is_decimal = matches(cells, rf"[-+]?(\d*|\d+([{other}]\d{{3}})+)[{mark}]\d+([eE][-+]?\d+)?")
    return bool((is_decimal & ~matches(cells, rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")).any())


def _plain_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers only if nothing of how they were typed is lost, since they may be ids."""
    head = text.slice(0, layout.HEAD_ROWS).combine_chunks()
    are_whole = matches(head, r"|0|-?[1-9]\d*").all()
    if not are_whole and not (matches(head, r"[-+.\deE]*").all() and _shows_mark(head, ".")):
        return text
    is_blank = pc.equal(text, "")
    cells = pc.if_else(is_blank, None, text) if pc.any(is_blank).as_py() else text
    with suppress(pa.ArrowInvalid):
        numbers = cells.cast(pa.int64() if are_whole else pa.float64())
        if not are_whole or numbers.cast(pa.string()).equals(cells):
            return numbers
    return text
