"""The command line's grammar."""

import argparse
import codecs
import math
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import gpuclust
from gpuclust.cli.errors import UsageError
from gpuclust.cli.examples import EXAMPLES

ALGORITHMS = ("kmeans", "minibatch", "dbscan", "hdbscan", "agglomerative", "kprototypes")

_APPLIES_TO = {
    "k": ("kmeans", "minibatch", "agglomerative", "kprototypes"),
    "eps": ("dbscan",),
    "min_samples": ("dbscan", "hdbscan"),
    "min_cluster_size": ("hdbscan",),
}
_FILE_HELP = "a CSV, TSV, Parquet, Excel or .npy file"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="gpuclust", description="Cluster the rows of a file, on a GPU or the CPU.")
    parser.add_argument("--version", action="version", version=f"gpuclust {gpuclust.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    _add_run(command("run", "Cluster a file's rows, and write labels, a report and a model."))
    _add_predict(command("predict", "Label new rows with the model of an earlier run."))
    info = command("info", "Show the devices and versions, and test each GPU against the CPU.")
    info.add_argument("--no-self-test", action="store_true", help="do not compile and run the kernels")
    options = parser.parse_args(arguments)
    for name, algorithms in _APPLIES_TO.items():
        if getattr(options, name, None) is not None and options.algorithm not in algorithms:
            raise UsageError(
                f"--{name.replace('_', '-')} does not apply to {options.algorithm}. "
                f"It needs --algorithm {' or '.join(algorithms)}."
            )
    _check_device(getattr(options, "device", "auto"))
    return options


def _check_device(device: str) -> None:
    from gpuclust.backends.select import resolve_device  # loads NumPy, which --help can do without

    try:
        resolve_device(device)
    except ValueError as error:
        raise UsageError(str(error)) from error


def _add_run(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", type=Path, metavar="FILE", help=_FILE_HELP)
    source.add_argument("--example", choices=EXAMPLES, help="a bundled data set, in place of FILE")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--format", choices=("csv", "parquet"), default="csv", help="of the labels")
    _add_shared(parser)

    add = parser.add_argument_group("clustering").add_argument
    add("--algorithm", choices=ALGORITHMS, default="kmeans", help="default: kmeans")
    add("--k", type=_or_auto(_whole(1)), metavar="N|auto", help="the number of clusters (default: auto)")
    add("--eps", type=_or_auto(_distance), metavar="X|auto", help="DBSCAN's radius (default: auto)")
    add("--min-samples", type=_whole(1), metavar="N", help="rows that make a place dense")
    add("--min-cluster-size", type=_whole(2), metavar="N", help="HDBSCAN's smallest cluster")
    add("--seed", type=_whole(0, 2**32 - 1), default=0, metavar="N", help="of all random draws (default: 0)")

    add = parser.add_argument_group("columns").add_argument
    for flag, meaning in [
        ("--columns", "cluster on these only"),
        ("--profile-only", "describe the clusters by these, but do not cluster on them"),
        ("--ignore", "leave these out"),
        ("--numeric", "read these as numbers"),
        ("--categorical", "read these as categories, such as numeric codes"),
    ]:
        add(flag, nargs="+", action="extend", default=[], metavar="NAME", help=meaning)
    add("--no-scale", action="store_true", help="cluster the numbers as they are")
    _add_reading(parser)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the folder that 'run' wrote")
    parser.add_argument("file", type=Path, metavar="FILE", help=_FILE_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="LABELS", help="a .csv or .parquet file")
    parser.set_defaults(example=None)
    _add_shared(parser)
    _add_reading(parser)


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument("--id", metavar="COLUMN", help="the column that names the rows")
    parser.add_argument("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    parser.add_argument("--quiet", "-q", action="store_true", help="print only warnings and errors")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading, where the file leaves doubt").add_argument
    add("--delimiter", type=_delimiter, metavar="CHARACTER", help="between cells; 'tab' for a tab")
    add("--encoding", type=_encoding, metavar="NAME", help="of a text file (default: utf-8)")
    add("--decimal", choices=(".", ","), metavar=".|,", help="the decimal mark")
    add("--date-order", choices=("day-first", "month-first"), help="of dates like 01/02/2024")
    add("--missing", nargs="+", action="extend", default=[], metavar="TEXT", help="means a missing value")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--header-row", type=_whole(0, 10**6), metavar="N", help="the row of column names; 0 for none")
    add("--drop-first", type=_whole(0), metavar="N", help="rows to leave out under the header, such as units")
    add("--drop-last", type=_whole(0), metavar="N", help="rows to leave out at the end, such as totals")


def _whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most:,}")
        return int(text)

    return convert


def _or_auto(convert: Callable[[str], float]) -> Callable[[str], float | str]:
    return lambda text: text if text == "auto" else convert(text)


def _distance(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")


def _delimiter(text: str) -> str:
    text = "\t" if text in ("tab", "\\t") else text
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one ASCII character, or 'tab'")
    return text


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a text encoding") from None
    return codecs.lookup(text).name
