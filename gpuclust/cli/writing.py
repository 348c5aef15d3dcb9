"""Tables out. A spreadsheet that opens one of our CSV files finds no formula in it."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpuclust.analysis.cells import as_arrow
from gpuclust.cli.folder import local_file

_FORMULA = r"^([\t\r\n]|[\s\p{Z}]*[-=+@＝＋－＠])"  # noqa: RUF001 (Japanese Excel takes full-width signs too)
_SIGNED_NUMBER = r"^ *[-+](\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)? *$"


def write_table(table: pa.Table, path: Path) -> None:
    """As Parquet if the name says so, else as CSV."""
    with local_file(path, "wb") as file:
        if path.suffix.lower() == ".parquet":
            from pyarrow import parquet

            parquet.write_table(table, file)
            return
        names = _defused(pa.array(table.column_names, pa.string())).to_pylist()
        table = pa.table([_defused(column) for column in table.columns], names=names)
        csv.write_csv(table, file)


def _defused(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    text = as_arrow(column).cast(pa.string())
    is_formula = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(is_formula).as_py():
        return text
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
