"""A small shop's table, and the command called in this process."""

import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from gpuclust.cli import report
from gpuclust.cli.main import main

SIZES = 40, 30, 20
GROUPS = np.random.default_rng(0).permutation(np.repeat(range(3), SIZES))


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    def is_refusal(self, *words, code=1):
        assert (self.code, self.out, self.err.count("\n")) == (code, "", 1), self
        assert all(word in self.err for word in words), self.err
        return True


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty working folder that holds shop.csv."""
    monkeypatch.chdir(tmp_path)
    shop().to_csv("shop.csv", index=False)
    return tmp_path


@pytest.fixture
def no_pictures(monkeypatch):
    """They take most of a small run's time."""
    monkeypatch.setattr(report, "draw", lambda *_: [])


def shop():
    random, n_rows = np.random.default_rng(1), len(GROUPS)
    days = 400 * GROUPS + random.integers(60, size=n_rows)
    income = (1500 + 2000 * GROUPS + random.normal(0, 120, n_rows)).round(2)
    income[np.flatnonzero(GROUPS == 1)[3]] = np.nan
    return pd.DataFrame(
        {
            "id": [f"{number:03d}" for number in range(1, n_rows + 1)],
            "joined": (pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")).strftime("%Y-%m-%d"),
            "income": income,
            "visits": 30 + 20 * GROUPS + random.integers(6, size=n_rows),
            "city": np.array(["Köln", "New York", "São Paulo"])[np.where(np.arange(n_rows) % 30, GROUPS, 0)],
        }
    )


def command(line, *more):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = main([*line.split(), *map(str, more)])
    return Outcome(code, out.getvalue(), err.getvalue())


def succeed(line, *more):
    outcome = command(line, *more)
    assert outcome.code == 0, outcome.err
    return outcome


def cells(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def labels(path="out/labels.csv"):
    return pd.read_csv(path)["cluster"].tolist()


def record(folder="out"):
    with open(f"{folder}/run.json", encoding="utf-8") as file:
        return json.load(file)
