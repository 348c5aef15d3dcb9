"""Any input as an Arrow table with distinct column names. A file's name is only ever a local path."""

import argparse
import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust.cli import arrays, layout, text_cells
from gpuclust.cli.delimited import check_quotes, read_delimited
from gpuclust.cli.errors import CommandError, UsageError, listed, quoted
from gpuclust.cli.examples import EXAMPLES, load_example
from gpuclust.cli.folder import local_file

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (".npz", ".json", ".jsonl", ".zip", ".pkl", ".pickle", ".feather", ".h5", ".pdf")
_SHEET_OPTIONS = ("header_row", "drop_first", "drop_last")


@dataclass
class Source:
    name: str
    table: pa.Table  # of a large array, only the rows at `sample`
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # how it was read
    array: np.ndarray | None = None  # a .npy file, mapped into memory
    sample: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.table.num_rows if self.array is None else len(self.array)


def read_source(options: argparse.Namespace, verbatim: Iterable[str]) -> Source:
    """The columns named in `verbatim` keep their cells as typed."""
    if options.example:
        _refuse(options, "an example", "sheet", "delimiter", "encoding", *_SHEET_OPTIONS)
        table = pa.Table.from_pandas(load_example(options.example))
        return Source(options.example, table, [f"The data: {EXAMPLES[options.example].credit}."])
    path, suffix = options.file, options.file.suffix.lower()
    if not path.is_file():
        problem = "is not an ordinary file" if path.exists() else "does not exist"
        raise CommandError(f"{path} {problem}. Give the path of a file on this machine.")
    try:
        if suffix in _UNREAD:
            raise CommandError("This format is not read. Save the table as CSV, Parquet, xlsx or .npy.")
        if not path.stat().st_size:
            raise CommandError("The file is empty.")
        if suffix in (".npy", ".parquet", ".pq"):
            _refuse(options, f"a {suffix} file", "sheet", "delimiter", "encoding", *_SHEET_OPTIONS)
            return _read_array(path) if suffix == ".npy" else _read_parquet(path)
        return _read_sheet(path, options, verbatim)
    except UsageError:
        raise
    except (CommandError, OSError) as error:
        raise CommandError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def find_column(name: str, names: list[str]) -> str | None:
    """Letter case and outer spaces matter only where they tell two columns apart."""
    similar = [other for other in names if other.strip().casefold() == name.strip().casefold()]
    return name if name in names else similar[0] if len(similar) == 1 else None


def find_columns(wanted: Iterable[str], names: list[str], option: str) -> list[str]:
    """One argument may also list several names with commas."""
    found = []
    for argument in wanted:
        for name in [argument] if find_column(argument, names) else argument.split(","):
            if (match := find_column(name, names)) is None:
                close = difflib.get_close_matches(name, names, n=1)
                hint = f"Is it {quoted(close[0])}?" if close else f"It has {listed(names)}."
                raise UsageError(f"{option} names the column {quoted(name)}, which the table lacks. {hint}")
            found.append(match)
    return found


def _refuse(options: argparse.Namespace, what: str, *names: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise UsageError(f"--{name.replace('_', '-')} does not apply to {what}.")


def _read_array(path: Path) -> Source:
    array = arrays.open_array(path)
    sample = arrays.sample_of(array)
    if sample is not None:  # Arrow's own allocator reserves a gigabyte, which counts against `ulimit -d`
        pa.set_memory_pool(pa.system_memory_pool())
    table = arrays.as_table(array if sample is None else array[sample])
    return Source(path.name, table, array=array, sample=sample)


def _read_parquet(path: Path) -> Source:
    from pyarrow import parquet

    with local_file(path) as file:
        try:
            table = parquet.ParquetFile(file).read()
        except (pa.ArrowException, OSError) as error:
            raise CommandError(f"The file cannot be read as Parquet: {error}") from error
    if not table.num_rows or not table.num_columns:
        raise CommandError("The file has no rows of data.")
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return Source(path.name, table.rename_columns(_distinct(names)))


def _read_sheet(path: Path, options: argparse.Namespace, verbatim: Iterable[str]) -> Source:
    if path.suffix.lower() in _WORKBOOKS:
        from gpuclust.cli.workbook import read_workbook

        _refuse(options, "a workbook", "delimiter", "encoding")
        (table, header), delimiter = read_workbook(path, options.sheet, options.header_row), None
    else:
        _refuse(options, "a text file", "sheet")
        table, header, delimiter = read_delimited(
            path, options.encoding, options.delimiter, options.header_row
        )
    table, notes = text_cells.data_rows(table, header, options)
    decimal = options.decimal or text_cells.decimal_mark(table, delimiter)
    names = _distinct(header.names) if any(header.names) else arrays.column_names(len(header.names))
    kept = {find_column(part, names) for name in verbatim for part in (name, *name.split(","))}
    table = text_cells.with_plain_numbers(table.rename_columns(names), set(filter(None, kept)))
    for name, typed in zip(names, header.names, strict=True):
        if not typed and table[name].null_count == table.num_rows:  # as a separator after each row leaves
            table = table.drop_columns(name)
        elif delimiter and table[name].type == pa.string():
            check_quotes(table[name], delimiter, len(names))
    if options.drop_last is None:
        layout.check_last_row(table)
    details = {"delimiter": delimiter, "header_row": header.rows, "decimal": decimal}
    return Source(path.name, table, header.notes + notes, details)


def _distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or f"unnamed {position}"
        while name in taken:
            name = f"{name} ({position})"
        taken[name] = None
    return list(taken)
