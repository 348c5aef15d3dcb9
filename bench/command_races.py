"""The command against a script that does the same with pandas and scikit-learn, each in a new process."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from bench import checks
from bench.data import Shape, load, mixture
from bench.memory import children_peak
from bench.race import OURS, Contestant, Race, Verdict

_SCRIPT = Path(__file__).with_name("command_peer.py")
_MOST_ASTRAY = 0.01  # of the rows: k-means stops within a tolerance, so its centres are not quite the means


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    """The smaller table shows how time and memory grow."""
    for rows, target in ((1_000_000, 2), (100_000, None)):
        shape = mixture(rows, 20, 8).shrunk(most_rows)
        yield Race("gpuclust run", f"CSV of {shape}", target, partial(_contestants, shape, seed))


def _contestants(shape: Shape, seed: int) -> dict[str, Contestant]:
    X, scratch = load(shape, "float64", seed).round(6), tempfile.TemporaryDirectory()
    path, k = Path(scratch.name, "table.csv"), str(shape.k)
    csv.write_csv(pa.table(list(X.T), names=[f"measure {index}" for index in range(shape.columns)]), path)

    def contestant(name: str, *arguments: str | Path) -> Contestant:
        def check(_: object) -> Verdict:
            labels = pd.read_csv(Path(scratch.name, name, "labels.csv"))["cluster"].to_numpy()
            scaled = (X - X.mean(axis=0)) / X.std(axis=0)
            means = np.array([scaled[labels == cluster].mean(axis=0) for cluster in range(shape.k)])
            astray = checks.wrong_labels(scaled, means, labels)
            is_off = astray > _MOST_ASTRAY * len(checks.sample_of(len(X), shape.k))
            return Verdict(astray if is_off else 0, f"inertia {checks.sample_inertia(scaled, means):.4g}")

        command = [sys.executable, *arguments, Path(scratch.name, name)]
        return Contestant(
            partial(subprocess.run, command, check=True, capture_output=True), check, children_peak
        )

    ours = "-m", "gpuclust", "run", path, "--k", k, "--device", "cpu", "--overwrite", "--out"
    return {
        OURS: contestant("ours", *ours),
        "pandas script": contestant("c", _SCRIPT, path, k, "c"),
        "pandas script, Arrow reader": contestant("arrow", _SCRIPT, path, k, "pyarrow"),
    }
