"""`gpuclust run`, `predict` and `info`, on clean input."""

import errno
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tracemalloc
import warnings
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuclust
from gpuclust.cli import arrays, info, options, report
from gpuclust.cli.main import main
from gpuclust.cli.model import Model
from gpuclust.estimators import spread
from tests import command_cases
from tests.command_cases import GROUPS, SIZES, cells, command, labels, record, shop, succeed

workplace, no_pictures = command_cases.workplace, command_cases.no_pictures
pytestmark = pytest.mark.usefixtures("workplace")
quick = pytest.mark.usefixtures("no_pictures")

ROOT = Path(__file__).resolve().parents[1]
RESULTS = {"labels.csv", "profile.csv", "run.json", "report.html", "model.json", "model.npz"}
RUN = "run shop.csv --k 3 --out out"


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


class Page(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path("out/report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_run_with_no_options():
    outcome, found, page = succeed("run shop.csv --out out"), record(), Page()
    assert set(os.listdir("out")) == set(found["files"]) == RESULTS
    assert labels() == GROUPS.tolist()
    assert tuple(cluster["size"] for cluster in found["clusters"]) == SIZES
    assert "supports 3 clusters" in found["verdict"]
    assert found["verdict"] in outcome.out
    assert found["verdict"] in page.text
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 5
    assert "Reading..." not in outcome.err
    profile = pd.read_csv("out/profile.csv", index_col=[0, 1])
    means = profile.loc["income"].loc["mean"].astype(float)
    np.testing.assert_allclose(means[:3], shop().groupby(GROUPS)["income"].mean())
    matrix = gpuclust.TableEncoder().fit_transform(shop())
    assert found["scores"]["silhouette"] == pytest.approx(gpuclust.silhouette_score(matrix, GROUPS))


@quick
def test_data_without_clusters_is_called_that():
    np.save("cloud.npy", np.random.default_rng(0).normal(size=(300, 3)))
    assert "no separate clusters" in succeed("run cloud.npy --out out").out
    assert set(labels()) == {0}
    assert "no separate clusters" in succeed("run cloud.npy --k 4 --out cut").out
    assert "every row is noise" in succeed("run cloud.npy --algorithm dbscan --eps 1e-6 --out noise").out
    succeed("predict noise cloud.npy --out new.csv")
    assert set(labels("new.csv")) == {-1}


@pytest.mark.parametrize("algorithm", ["minibatch", "kprototypes", "dbscan", "hdbscan", "agglomerative"])
def test_each_algorithm_finds_the_groups_and_its_model_repeats_them(algorithm):
    succeed(f"run shop.csv --out out --algorithm {algorithm}", *["--k", 3] * ("dbscan" not in algorithm))
    found = np.array(labels())
    assert (found == GROUPS).mean() > 0.8
    assert (found == GROUPS)[found >= 0].all()
    outcome = command("predict out shop.csv --out new.csv")
    if algorithm == "agglomerative":
        assert outcome.is_refusal("no rule for new rows")
    else:
        assert labels("new.csv") == labels()


@quick
def test_a_model_from_a_gpu_works_on_the_cpu(gpu):
    np.save("rows.npy", shop()[["visits"]].assign(group=GROUPS).to_numpy(float))
    succeed(f"run rows.npy --k 3 --out out --device {gpu}")
    succeed("predict out rows.npy --out new.csv --device cpu")
    assert (record()["device"], labels(), labels("new.csv")) == (gpu, GROUPS.tolist(), GROUPS.tolist())


@quick
def test_the_roles_of_columns():
    succeed(RUN, "--columns", "INCOME,visits", "--profile-only", "city", "--no-scale", "--format", "parquet")
    roles = [column["role"] for column in record()["columns"]]
    assert roles == ["names the rows", "left out", "clustered", "clustered", "profiled only"]
    assert {row[0] for row in cells("out/profile.csv")[1:]} == {"(rows)", "income", "visits", "city"}
    assert np.load("out/model.npz")["centers"].max() > 5000
    assert pd.read_parquet("out/labels.parquet")["id"].tolist() == shop()["id"].tolist()


@quick
@pytest.mark.parametrize("name", options.EXAMPLES)
def test_an_example_keeps_its_known_classes_out_of_the_clustering(name):
    succeed(f"run --example {name} --out out", *["--k", 2] * (name != "wine"))
    assert len(record()["clusters"]) == (3 if name == "wine" else 2)
    assert [column["role"] for column in record()["columns"]][-2:] == ["clustered", "profiled only"]


@quick
@pytest.mark.parametrize(
    ("name", "n_rows", "id_column"),
    [
        ("faithful.csv", 272, "unnamed 1"),
        ("bank.csv", 4521, None),
        ("Telco-Customer-Churn.csv", 7043, "customerID"),
    ],
)
def test_real_tables_need_no_repair(real_data, name, n_rows, id_column):
    succeed(
        "run --out out", real_data / name, *["--k", 4] * (n_rows > 1000)
    )  # choosing k is tested elsewhere
    found = record()
    assert (len(labels()), found["id_column"]) == (n_rows, id_column)
    assert sum(not column["used"] for column in found["columns"]) == bool(id_column)
    assert len(found["clusters"]) == (4 if n_rows > 1000 else 2)


def test_cells_stay_text():
    ids = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =2", "-5", "+1.5e3", *shop()["id"][7:]]
    cities = np.array(["<script>alert(1)</script>", r"$\notacommand{$", "=cmd\x1b[31m"])[GROUPS]
    names = {"id": "=id", "visits": "<img src=x> $a^$"}
    shop().assign(id=ids, city=cities).rename(columns=names).to_csv("shop.csv", index=False)
    outcome, page = succeed(RUN, "--id", "=id"), Page()
    assert [row[0] for row in cells("out/labels.csv")[:8]] == ["'=id", *(f"'{i}" for i in ids[:5]), *ids[5:7]]
    assert not [cell for row in cells("out/profile.csv") for cell in row if re.match(r"[=+@]|-\D", cell)]
    assert "script" not in page.tags
    assert all(link.startswith("data:") for link in page.links)
    assert "<script>alert(1)</script>" in page.text
    assert "\x1b" not in outcome.out + outcome.err
    succeed("predict out shop.csv --out new.parquet")
    assert pd.read_parquet("new.parquet")["=id"].tolist() == ids


@quick
def test_new_rows_are_read_their_own_way_and_flagged_when_far_out():
    succeed(RUN)
    new = shop()[:4].assign(visits=[*shop()["visits"][:3], 900], extra="x")
    new.loc[1, "city"] = "Oslo"
    new.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", index=False, sep=";", decimal=",")
    outcome = succeed("predict out new.csv --out labels.csv")
    assert [(row[0], row[2]) for row in cells("labels.csv")[1:]] == [
        *(("001", "false"), ("002", "true"), ("003", "false"), ("004", "true"))
    ]
    assert labels("labels.csv")[:3] == GROUPS[:3].tolist()
    assert re.search("2 of 4 rows .*'visits', 'city'", outcome.err)
    assert command("predict out new.csv --out labels.csv").is_refusal("--overwrite")
    assert command("predict out new.csv --out new.csv --overwrite").is_refusal("is the input")
    new.drop(columns="income").to_csv("new.csv", index=False)
    assert command("predict out new.csv --out other.csv").is_refusal("lacks 'income'")


def test_a_model_of_format_1_still_loads():
    """Written by `gpuclust run shop.csv --k 3`. Never write it again."""
    shutil.copytree(ROOT / "tests" / "model_format_1", "old")
    succeed("predict old shop.csv --out new.csv")
    assert cells("new.csv")[1:] == [[i, str(g), "false"] for i, g in zip(shop()["id"], GROUPS, strict=True)]


def test_a_strange_model_is_refused():
    shutil.copytree(ROOT / "tests" / "model_format_1", "old")
    predict = "predict old shop.csv --out new.csv"
    for centers in (np.array([{}], object), np.zeros((3, 2))):
        np.savez("old/model.npz", centers=centers, numbers=np.arange(3))
        assert command(predict).is_refusal("damaged")
    Path("old/model.json").write_text(json.dumps({"format": 2}))
    assert command(predict).is_refusal("Upgrade")
    assert command("predict . shop.csv --out new.csv").is_refusal("no model.json")


@quick
@pytest.mark.parametrize(("dtype", "option"), [("f8", ""), ("f4", ""), ("f4", "--no-scale"), (">i2", "")])
def test_a_large_array_is_never_copied(monkeypatch, dtype, option):
    groups = np.resize(GROUPS, 90_000)
    rows = (30 * groups[:, None] + np.random.default_rng(0).integers(9, size=(len(groups), 64))).astype(dtype)
    if dtype == "f8":
        rows[5, 5], rows[6, 6] = np.nan, np.inf
    np.save("rows.npy", rows)
    np.save("few.npy", rows[:3000])
    for name, value in {"MOST_CELLS_IN_MEMORY": 2**16, "_SAMPLE_CELLS": 0, "_LEAST_SAMPLE_ROWS": 500}.items():
        monkeypatch.setattr(arrays, name, value)
    monkeypatch.setattr(arrays, "_BLOCK_CELLS", 2**18)
    monkeypatch.setattr(spread, "CPU_BLOCK_BYTES", 2**21)
    succeed(f"run few.npy --k 3 --out warm {option}")  # compiles and imports
    tracemalloc.start()
    try:
        succeed(f"run rows.npy --k 3 --out out {option}")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows.size * (4 if dtype == "f4" else 8) * 0.6
    succeed("predict out rows.npy --out new.csv")
    assert labels() == labels("new.csv") == groups.tolist()
    encoder = Model.load(Path("out")).encoder
    if not option:
        scaled = arrays.encoded_rows(rows[:9], encoder, can_stream=True).stored(0, 9)
        with warnings.catch_warnings(action="ignore"):  # of the infinity
            np.testing.assert_array_equal(scaled, encoder.transform(rows[:9]))


@pytest.mark.parametrize(
    ("line", "code", "word"),
    [
        ("", 2, "required"),
        ("run --out out", 2, "FILE"),
        ("run absent.csv --out out", 1, "does not exist"),
        ("run . --out out", 1, "not an ordinary file"),
        ("run shop.csv --out shop.csv", 1, "not a folder"),
        ("run shop.csv --out out --k 0", 2, "--k"),
        ("run shop.csv --out out --k 91", 1, "90 rows"),
        ("run shop.csv --out out --eps 1", 2, "--algorithm dbscan"),
        ("run shop.csv --out out --algorithm dbscan --eps nan", 2, "positive"),
        ("run shop.csv --out out --device gpu", 2, "'cuda'"),
        ("run shop.csv --out out --k 3 --device cuda:99", 1, "GPU"),
        ("run shop.csv --out out --columns incom", 2, "Is it 'income'?"),
        ("run shop.csv --out out --columns city --ignore city", 2, "both"),
        ("run shop.csv --out out --sheet 1", 2, "--sheet"),
        ("run shop.csv --out out --encoding none", 2, "encoding"),
    ],
)
def test_a_bad_option_gets_one_line(line, code, word):
    assert command(line).is_refusal(word, code=code)
    assert os.listdir() == ["shop.csv"]


@quick
def test_overwriting_touches_only_earlier_results():
    succeed(RUN)
    Path("out/notes.txt").write_text("mine")
    assert command(RUN).is_refusal("--overwrite")
    succeed(RUN, "--overwrite", "--format", "parquet")
    assert set(os.listdir("out")) == RESULTS - {"labels.csv"} | {"labels.parquet", "notes.txt"}
    Path("out/labels.csv").write_text("mine too")
    before = contents()
    assert command(RUN, "--overwrite").is_refusal("did not write")
    assert command("run out/labels.parquet --out out --overwrite").is_refusal("replace the input")
    assert contents() == before


@quick
@pytest.mark.parametrize(("fault", "code"), [(OSError(errno.ENOSPC, ""), 1), (KeyboardInterrupt(), 130)])
def test_a_run_that_fails_late_leaves_earlier_results_whole(monkeypatch, fault, code):
    def fail(*_):
        raise fault

    succeed(RUN)
    before = contents()
    monkeypatch.setattr(os, "fsync", fail)
    assert command("run shop.csv --k 2 --out out --overwrite").is_refusal(code=code)
    assert (contents(), set(os.listdir("out"))) == (before, RESULTS)


@quick
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_terminated_or_killed_run_leaves_earlier_results_whole(monkeypatch):
    succeed(RUN)
    before, again = contents(), "run shop.csv --k 2 --out out --overwrite"
    with monkeypatch.context() as patch:
        patch.setattr(report, "page", lambda *_: signal.raise_signal(signal.SIGTERM))
        with pytest.raises(SystemExit, match="143"):
            command(again)
    assert set(os.listdir("out")) == RESULTS
    script = (
        "import runpy, signal; from gpuclust.cli import report; report.draw = lambda *_: [];"
        "report.page = lambda *_: signal.raise_signal(9); runpy.run_module('gpuclust', run_name='__main__')"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert subprocess.run([sys.executable, "-c", script, *again.split()], env=environment).returncode == -9
    assert (contents(), len(os.listdir("out"))) == (before, len(RESULTS) + 1)
    succeed(again)
    assert set(os.listdir("out")) == RESULTS


_INTERRUPTED_IMPORT = """
import runpy, signal, sys

class Finder:
    def find_spec(name, *_):
        if name == "numpy":
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {} from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder)
runpy.run_module("gpuclust", run_name="__main__")
"""


@pytest.mark.parametrize("reported_as", ["KeyboardInterrupt", "ImportError"])
def test_ctrl_c_while_the_libraries_load_is_one_line(reported_as):
    arguments = [sys.executable, "-c", _INTERRUPTED_IMPORT.format(reported_as), "info"]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "gpuclust: interrupted\n")


@quick
@pytest.mark.parametrize("n_moved", [0, 4, 5])
def test_results_that_were_being_moved_in_are_completed(monkeypatch, n_moved):
    succeed(RUN)
    replace, allowed = Path.replace, iter(range(n_moved))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *paths: (next(allowed), replace(*paths)))
        with pytest.raises(RuntimeError):
            command("run shop.csv --k 2 --out out --overwrite")
    succeed("predict out shop.csv --out new.csv")
    assert set(os.listdir("out")) == RESULTS
    assert labels("new.csv") == labels()
    assert len(set(labels())) == len(record()["clusters"]) == 2


@quick
def test_progress_shows_on_a_terminal_unless_quiet(monkeypatch, capsys):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    assert main([*RUN.split(), "--quiet"]) == 0
    assert (capsys.readouterr().out, "Reading..." in terminal.getvalue()) == ("", False)
    assert main([*RUN.split(), "--overwrite"]) == 0
    assert terminal.getvalue().index("Reading...") < terminal.getvalue().index("Clustering...")


def test_info_says_what_auto_takes_and_why(monkeypatch):
    monkeypatch.setenv("GPUCLUST_DEVICE", "cpu")
    out = succeed("info --no-self-test").out
    assert "cpu, because GPUCLUST_DEVICE says so" in out
    assert f"gpuclust {gpuclust.__version__}" in out


def test_info_tests_each_gpu_against_the_cpu(gpu, monkeypatch):
    monkeypatch.delenv("GPUCLUST_DEVICE", raising=False)
    out = succeed("info").out
    assert "the usable GPU with most free memory" in out
    assert out.count(f"on {gpu} agrees with the CPU") == len(info._CHECKS)
    monkeypatch.setattr(info, "_CHECKS", {"Odd": lambda x, device: x + (device == "cpu")})
    outcome = command("info")
    assert (outcome.code, f"Odd on {gpu} FAILED" in outcome.out) == (1, True)


def test_the_manual_has_every_option():
    manual, source = (ROOT / "docs/command.md").read_text("utf-8"), Path(options.__file__).read_text("utf-8")
    flags = set(re.findall(r'"(--[a-z-]+)"', source)) - {"--version"}
    assert len(flags) > 20
    assert not {flag for flag in flags if flag not in manual}
