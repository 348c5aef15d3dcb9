"""One sheet of an Excel or OpenDocument workbook as text cells, read by calamine."""

from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gpuclust.analysis.cells import as_text
from gpuclust.cli.errors import CommandError, listed, quoted
from gpuclust.cli.layout import HEAD_ROWS, Header, find_header


def read_workbook(path: Path, sheet: str | None, header_row: int | None) -> tuple[pa.Table, Header]:
    """The rows under the header, and the header."""
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name, notes = _choose_sheet(book, sheet)
            rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise CommandError(f"The file cannot be read as a workbook ({error}). Save it again.") from error
    grid = [[_text(cell) for cell in row] for row in rows]
    header = find_header(grid[: HEAD_ROWS + (header_row or 0)], header_row)
    body = grid[header.rows :]
    columns = {str(i): pa.array([row[i] for row in body], pa.string()) for i in range(len(header.names))}
    return pa.table(columns), header._replace(notes=notes + header.notes)


def _choose_sheet(book: CalamineWorkbook, wanted: str | None) -> tuple[str, list[str]]:
    if wanted is not None:
        if wanted not in book.sheet_names:
            raise CommandError(f"There is no sheet {quoted(wanted)}, only {listed(book.sheet_names)}.")
        return wanted, []
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(names) == 1:
        return names[0], []
    tables = [name for name in names if _holds_table(book.get_sheet_by_name(name))]
    if len(tables) != 1:
        raise CommandError(
            f"The workbook has the sheets {listed(book.sheet_names)}. Choose one with --sheet."
        )
    return tables[0], [f"Read the sheet {quoted(tables[0])}, the only one that holds a table."]


def _holds_table(sheet: Any) -> bool:
    """As opposed to nothing, or a few notes."""
    rows = islice(sheet.iter_rows(), HEAD_ROWS) if sheet.height else ()
    return sum(any(isinstance(cell, int | float) for cell in row) or sheet.height > 10 for row in rows) > 2


def _text(cell: object) -> str:
    """Workbooks store 12 as 12.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18:
        return str(int(cell))
    return as_text(cell)
