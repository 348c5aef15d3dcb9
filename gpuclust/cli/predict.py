"""`gpuclust predict`: the saved encoding and model, applied to new rows."""

import argparse
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gpuclust.analysis.columns import CATEGORIES
from gpuclust.analysis.result import counted
from gpuclust.cli import arrays
from gpuclust.cli.console import Console
from gpuclust.cli.errors import CommandError, listed
from gpuclust.cli.folder import RESULTS, finish_commit, result_file
from gpuclust.cli.model import Model
from gpuclust.cli.reading import Source, find_column, find_columns, read_source
from gpuclust.cli.roles import explained_cells, labels_table, spelling_of
from gpuclust.cli.writing import write_table


def predict(options: argparse.Namespace) -> int:
    console = Console(options.quiet)
    finish_commit(options.folder)
    model = Model.load(options.folder)
    kept = [options.file, *(options.folder / name for name in RESULTS)]
    if any(path.exists() and path.resolve() == options.out.resolve() for path in kept):
        raise CommandError(f"{options.out} is the input or a part of the run. Choose another --out.")
    kinds = model.encoder.report_.query("used")["kind"]
    with result_file(options.out, options.overwrite) as draft:
        with console.stage("reading"):
            ids = [*filter(None, [options.id, model.id_column])]
            source = read_source(options, [*ids, *kinds.index[kinds.isin(CATEGORIES)]])
            id_column = _id_column(source, model, options)
        with console.stage("labelling"), explained_cells(source):
            spelling = spelling_of(source, options)
            spelling["missing"] = [*(model.encoder.missing or ()), *options.missing]
            spelling["dayfirst"] = spelling["dayfirst"] if options.date_order else model.encoder.dayfirst
            model.encoder.set_params(**spelling)
            labels, unusual, culprits = [], [], dict[str, None]()
            for table in _tables(source, model, kinds.index.tolist()):
                labels.append(model.label(model.encoder.transform(table), options.device))
                marks = model.encoder.unusual(table)
                unusual.append(marks.to_numpy().any(axis=1))
                culprits |= dict.fromkeys(marks.columns[marks.any()])
        with console.stage("writing"):
            results = {"cluster": np.concatenate(labels), "unusual": np.concatenate(unusual)}
            write_table(labels_table(source, id_column, **results), draft)
    if culprits:
        console.warn(
            f"{results['unusual'].sum():,} of {counted(source.n_rows, 'row')} lie far outside the fitted "
            f"ranges or in new categories, in {listed(culprits)}. Their labels may mean little: see the "
            "column 'unusual'."
        )
    n_noise = np.count_nonzero(results["cluster"] < 0)
    noise = f", {n_noise:,} of them as noise" if n_noise else ""
    console.summarise([*source.notes, f"Labelled {counted(source.n_rows, 'row')}{noise}, in {options.out}."])
    return 0


def _id_column(source: Source, model: Model, options: argparse.Namespace) -> str | None:
    if options.id is not None:
        return find_columns([options.id], source.table.column_names, "--id")[0]
    return model.id_column and find_column(model.id_column, source.table.column_names)


def _tables(source: Source, model: Model, needed: list[str]) -> Iterator[pa.Table]:
    """The rows under the names that the model knows, a block at a time if they are an array's."""
    names, fitted = source.table.column_names, model.encoder.feature_names_in_.tolist()
    if names == arrays.column_names(len(names)) and len(names) != len(fitted):  # only their places are known
        raise CommandError(
            f"{source.name} has {counted(len(names), 'column')}, but the model has {len(fitted)}."
        )
    if source.array is not None:
        return (arrays.as_table(block).rename_columns(fitted) for block in arrays.blocks(source.array))
    found = {name: find_column(name, names) for name in needed}
    if absent := [name for name, match in found.items() if match is None]:
        raise CommandError(
            f"{source.name} lacks {listed(absent)}, which the model needs. It has {listed(names)}."
        )
    return iter([pa.table({name: source.table[match] for name, match in found.items()})])
