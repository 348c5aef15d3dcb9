"""What each column is for: clustering, profiling, or naming the rows."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpuclust.analysis.columns import CATEGORIES, MEASURES, AmbiguousColumnError, Request, UnreadableCellError
from gpuclust.analysis.kinds import read_column
from gpuclust.analysis.reading import ReadTable, read_table
from gpuclust.analysis.table_encoder import TableEncoder
from gpuclust.cli.errors import CommandError, UsageError, listed, quoted
from gpuclust.cli.examples import EXAMPLES
from gpuclust.cli.reading import Source, find_columns


class Roles(NamedTuple):
    read: ReadTable  # for the encoder and the profile alike
    encoder: TableEncoder  # not yet fitted
    profile_only: list[str]
    id_column: str | None


def assign_roles(source: Source, options: argparse.Namespace) -> Roles:
    names = source.table.column_names
    chosen, profile_only, ignored, numeric, categorical = (
        find_columns(getattr(options, option), names, f"--{option.replace('_', '-')}")
        for option in ("columns", "profile_only", "ignore", "numeric", "categorical")
    )
    ids = [] if options.id is None else find_columns([options.id], names, "--id")[:1]
    _check_apart({"--columns": chosen, "--profile-only": profile_only, "--ignore": ignored, "--id": ids})
    _check_apart({"--numeric": numeric, "--categorical": categorical, "--ignore": ignored, "--id": ids})
    if options.example and (known := EXAMPLES[options.example].known_class) not in chosen + ignored + ids:
        profile_only.append(known)

    unnamed = [name for name in names if chosen and name not in chosen + profile_only + ignored]
    # A sample cannot tell that a column is constant, or holds only 0 and 1.
    kinds = dict.fromkeys(numeric if source.sample is None else names, "number")
    kinds |= dict.fromkeys(categorical, "category") | dict.fromkeys(ignored + unnamed, "ignore")
    kinds |= dict.fromkeys(ids, "id")
    spelling = spelling_of(source, options)
    with explained_cells(source):
        read = read_table(source.table, kinds=kinds, **spelling)
    found = {column.name: column.kind for column in read.columns if column.name not in profile_only}
    if not any(kind in (*MEASURES, *CATEGORIES) for kind in found.values()):
        told = listed(f"{name}: {kind}" for name, kind in found.items())
        raise CommandError(
            f"No column is left to cluster on ({told}). Name one with --numeric or --categorical, or pass "
            "--delimiter if the rows are split wrongly."
        )
    ids += [
        name
        for name, kind in found.items()
        if kind == "id" and not pa.types.is_nested(source.table[name].type)
    ]
    id_column = next(iter(ids), None) or next((name for name in unnamed if _is_id(source, name)), None)
    encoder = TableEncoder(
        kinds=kinds | dict.fromkeys(profile_only, "ignore"),
        scale=not options.no_scale,
        pca=False if options.no_scale or source.sample is not None else "auto",
        dtype="float32" if source.array is not None and source.array.dtype.char == "f" else "float64",
        **spelling,
    )
    return Roles(read, encoder, profile_only, id_column)


def spelling_of(source: Source, options: argparse.Namespace) -> dict[str, Any]:
    """The encoder's parameters on how this file writes numbers, dates and missing values."""
    return {
        "decimal": options.decimal or source.details.get("decimal"),
        "dayfirst": None if options.date_order is None else options.date_order == "day-first",
        "missing": options.missing or None,
    }


def labels_table(source: Source, id_column: str | None, **results: np.ndarray) -> pa.Table:
    """Each row's id, or else its number from 1, and its results."""
    if id_column is None:
        return pa.table({"row": np.arange(1, source.n_rows + 1, dtype=np.uint32), **results})
    if source.sample is None or source.array is None:
        ids = source.table[id_column]
    else:
        column = source.array[:, source.table.column_names.index(id_column)]
        ids = column.astype(column.dtype.newbyteorder("="))
    name = "id" if id_column in results or id_column.startswith("unnamed ") else id_column
    return pa.table({name: ids, **results})


@contextmanager
def explained_cells(source: Source) -> Iterator[None]:
    """The library names its parameters as the cure. Name the options instead."""
    try:
        yield
    except AmbiguousColumnError as error:
        cure = (
            "--decimal . or --decimal ,"
            if error.option == "decimal"
            else "--date-order day-first or month-first"
        )
        raise CommandError(
            f"{source.name}: {error.cause} (data row {error.row + 1:,}). Pass {cure}"
        ) from error
    except UnreadableCellError as error:
        raise CommandError(
            f"{source.name}: {error.cause} (data row {error.row + 1:,}). Correct it, pass --missing "
            f"{quoted(error.value)}, or run with --categorical or --ignore {quoted(error.column)}."
        ) from error


def _check_apart(named: dict[str, list[str]]) -> None:
    owners: dict[str, str] = {}
    for option, names in named.items():
        for name in names:
            if owners.setdefault(name, option) != option:
                raise UsageError(f"The column {quoted(name)} is named by both {owners[name]} and {option}.")


def _is_id(source: Source, name: str) -> bool:
    with suppress(ValueError):  # nobody asked for this column, so its faults are of no concern
        return source.sample is None and read_column(name, source.table[name], Request()).kind == "id"
    return False
