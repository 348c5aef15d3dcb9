"""The command against a script that does the same with pandas and scikit-learn, each in a new process."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from sklearn.cluster import KMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench import checks
from bench.data import Shape, load, mixture
from bench.memory import children_peak
from bench.race import OURS, Contestant, Field, Race, Verdict

_SCRIPT = Path(__file__).with_name("command_peer.py")
_PREDICT = """import sys, joblib, pandas
labels = joblib.load(sys.argv[1]).predict(pandas.read_csv(sys.argv[2], engine="pyarrow"))
pandas.DataFrame({"cluster": labels}).to_csv(sys.argv[3], index_label="row")"""
_INFO_SECONDS = 5
_MOST_ASTRAY = 0.01  # of the rows: k-means stops within a tolerance, so its centres are not quite the means


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    """The smaller table shows how time and memory grow."""
    for rows, target in ((1_000_000, 2), (100_000, None)):
        shape = mixture(rows, 20, 8).shrunk(most_rows)
        yield Race("gpuclust run", f"CSV of {shape}", target, partial(_contestants, shape, seed))
    shape = mixture(500_000, 12, 6).shrunk(most_rows)
    yield Race("sweep: gpuclust predict", f"CSV of {shape}", 1, partial(_predicting, shape, seed))
    yield Race("sweep: gpuclust info", "a new process", None, _info, _INFO_SECONDS)


def _in_new_process(check: Callable[[Any], Verdict], *arguments: str | Path) -> Contestant:
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return Contestant(run, check, children_peak)


def _saved_table(shape: Shape, seed: int, folder: str) -> tuple[np.ndarray, Path]:
    X, path = load(shape, "float64", seed).round(6), Path(folder, "table.csv")
    csv.write_csv(pa.table(list(X.T), names=[f"measure {index}" for index in range(shape.columns)]), path)
    return X, path


def _predicting(shape: Shape, seed: int) -> Field:
    scratch = tempfile.TemporaryDirectory()
    path, run, out = (
        _saved_table(shape, seed, scratch.name)[1],
        Path(scratch.name, "run"),
        Path(scratch.name, "new.csv"),
    )
    fit = "-m", "gpuclust", "run", path, "--k", str(shape.k), "--device", "cpu", "--out", run
    subprocess.run([sys.executable, *fit], check=True, capture_output=True)
    table = pd.read_csv(path)
    pipeline = make_pipeline(StandardScaler(), KMeans(shape.k, random_state=seed)).fit(table)
    joblib.dump(pipeline, pickled := Path(scratch.name, "pipeline.joblib"))

    def check(expected: Any, _: object) -> Verdict:
        found = pd.read_csv(Path(scratch.name, out.name))["cluster"]  # this keeps the folder alive
        return Verdict(int(np.sum(found != expected)))

    fitted, ours = pd.read_csv(run / "labels.csv")["cluster"], ("-m", "gpuclust", "predict", run, path)
    return {
        OURS: _in_new_process(partial(check, fitted), *ours, "--device", "cpu", "--overwrite", "--out", out),
        "pandas script": _in_new_process(
            partial(check, pipeline.predict(table)), "-c", _PREDICT, pickled, path, out
        ),
    }


def _info() -> Field:
    return {OURS: _in_new_process(lambda done: Verdict(int(not done.stdout)), "-m", "gpuclust", "info")}


def _contestants(shape: Shape, seed: int) -> Field:
    scratch, k = tempfile.TemporaryDirectory(), str(shape.k)
    X, path = _saved_table(shape, seed, scratch.name)

    def contestant(name: str, *arguments: str | Path) -> Contestant:
        def check(_: object) -> Verdict:
            labels = pd.read_csv(Path(scratch.name, name, "labels.csv"))["cluster"].to_numpy()
            scaled = (X - X.mean(axis=0)) / X.std(axis=0)
            means = np.array([scaled[labels == cluster].mean(axis=0) for cluster in range(shape.k)])
            astray = checks.wrong_labels(scaled, means, labels)
            is_off = astray > _MOST_ASTRAY * len(checks.sample_of(len(X), shape.k))
            return Verdict(astray if is_off else 0, f"inertia {checks.sample_inertia(scaled, means):.4g}")

        return _in_new_process(check, *arguments, Path(scratch.name, name))

    ours = "-m", "gpuclust", "run", path, "--k", k, "--device", "cpu", "--overwrite", "--out"
    return {
        OURS: contestant("ours", *ours),
        "pandas script": contestant("c", _SCRIPT, path, k, "c"),
        "pandas script, Arrow reader": contestant("arrow", _SCRIPT, path, k, "pyarrow"),
    }
