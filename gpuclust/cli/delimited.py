"""CSV and TSV files as text cells, read in parallel by Arrow."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gpuclust.analysis.result import counted
from gpuclust.cli.errors import CommandError, quoted
from gpuclust.cli.folder import local_file
from gpuclust.cli.layout import HEAD_ROWS, Header, find_header

_DELIMITERS = "\t;,|"  # ties go to the first: commas also stand in numbers
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_BLOCK_BYTES = 2**22  # no row may be longer


def read_delimited(
    path: Path, encoding: str | None, delimiter: str | None, header_row: int | None
) -> tuple[pa.Table, Header, str]:
    """The rows under the header, the header, and the delimiter."""
    with _opened(path) as stream:
        is_utf16 = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding = encoding or ("utf-16" if is_utf16 else "utf-8")
    csv.field_size_limit(_BLOCK_BYTES)
    with _lines(path, encoding) as file:
        lines = list(islice(file, HEAD_ROWS + (header_row or 0)))
    delimiter = delimiter or max(_DELIMITERS, key=lambda candidate: _agreement(lines, candidate))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    head = [(row, reader.line_num) for row in reader]
    header = find_header([row for row, _ in head], header_row)
    skipped, width = head[header.rows - 1][1] if header.rows else 0, len(header.names)
    names = [str(index) for index in range(width)]
    if skipped == len(lines):
        return pa.table({name: pa.array([], pa.string()) for name in names}), header, delimiter
    try:
        table = arrow_csv.read_csv(
            _opened(path),
            arrow_csv.ReadOptions(
                column_names=names, skip_rows=skipped, encoding=encoding, block_size=_BLOCK_BYTES
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=lambda row: (
                    "error" if row.text.replace(delimiter, "").strip() else "skip"
                ),
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, UnicodeError) as error:
        _explain(error, path, encoding, delimiter, skipped, width)
    return table, header, delimiter


def check_quotes(column: pa.ChunkedArray, delimiter: str, width: int) -> None:
    """A quote that is never closed takes the rows after it into its cell."""
    if width > 1 and pc.any(pc.match_substring(column, "\n")).as_py():
        row = rf"\n[^\n]*({re.escape(delimiter)}[^\n]*){{{min(width - 1, 50)}}}"
        cells = column.filter(pc.match_substring_regex(column, row))
        for cell in cells.slice(0, HEAD_ROWS).to_pylist():
            counts = [line.count(delimiter) for line in cell.splitlines()[1:]]
            if sum(count == width - 1 for count in counts) > max(len(counts) / 2, width < 4):
                raise CommandError(
                    f"The cell that starts {quoted(cell)} seems to hold the rows after it. "
                    "Close or remove the quote that opens it."
                )


def _opened(path: Path) -> pa.NativeFile:
    return pa.input_stream(local_file(path), compression=_COMPRESSIONS.get(path.suffix.lower()))


@contextmanager
def _lines(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with io.TextIOWrapper(_opened(path), codec, newline="") as file:
            yield file
    except UnicodeError as error:
        raise CommandError(
            f"The file is not {encoding} text. Name its encoding, such as --encoding cp1252 for a Western "
            "European spreadsheet's, or save it as UTF-8."
        ) from error


def _agreement(lines: list[str], delimiter: str) -> int:
    """How many rows have the usual number of cells, if that is more than one."""
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    n_whole = widths.pop(1, 0)
    return max(widths.values()) if widths.total() > n_whole / 10 else 0


def _explain(
    error: Exception, path: Path, encoding: str, delimiter: str, skipped: int, width: int
) -> NoReturn:
    """A parallel read knows no line numbers, so read again for the first line at fault."""
    with _lines(path, encoding) as file:
        reader, line = csv.reader(islice(file, skipped, None), delimiter=delimiter), skipped + 1
        try:
            for row in reader:
                if len(row) != width and "".join(row).strip():
                    raise CommandError(
                        f"Line {line:,} ({quoted(delimiter.join(row))}) has {counted(len(row), 'cell')}, but "
                        f"the header has {width}. Repair or remove it, or pass --delimiter or --header-row."
                    )
                line = skipped + reader.line_num + 1
        except csv.Error:
            raise CommandError(f"Line {line:,} has a quote that is never closed, or a huge cell.") from error
    raise CommandError(f"The file cannot be read as CSV: {error}") from error
