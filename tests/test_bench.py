"""Short rehearsals of the benchmark and of the GPU check. They show that the commands work, not speed."""

import json
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import gpuclust
from bench import gpu_check, limits, race
from bench.__main__ import collect, main
from bench.gpu import REHEARSAL
from bench.memory import host_peak
from bench.race import OURS, Contestant, Lap, Race, Rate, Verdict
from bench.report import Report


@pytest.fixture(autouse=True)
def _short_rounds(monkeypatch):
    monkeypatch.setattr(race, "_PAUSE", 0)
    monkeypatch.setattr(race, "_SECONDS_PER_ROUND", 0)
    yield
    limits.rates.cache_clear()
    limits._dawdler.cache_clear()


def rehearse(folder, only, *options):
    status = main(["--most-rows", "130", "--rounds", "1", "--only", only, "--out", str(folder), *options])
    records = [json.loads(line) for line in (folder / "bench.jsonl").read_text().splitlines()]
    return status, (folder / "bench.txt").read_text(), records


def test_a_cpu_race_is_checked_and_saved(tmp_path):
    status, text, (_, record) = rehearse(tmp_path, "predict mixture 130x8 .*float32")
    assert status == 0
    assert set(record["results"]) == {OURS, "scikit-learn"}
    assert "0 of our sampled answers wrong" in text


def test_each_kind_of_gpu_race_on_the_emulator(emulator, tmp_path):
    only = "(given start|predict|plusplus).*x64 |silhouette.*x16 |pairwise.*x4 "
    status, text, records = rehearse(tmp_path, only, "--device", "cuda")
    assert status == 0, text
    assert text.startswith(REHEARSAL)
    assert records[0]["is_rehearsal"]
    rated = {k["name"] for record in records for k in record.get("kernels", ()) if k["share"]}
    assert rated >= {"assign_half", "halve_rows", "try_candidates", "summarise_distances", "pairwise_tile"}


@pytest.mark.parametrize("fault", [lambda X: np.zeros(len(X), int), lambda X: 1 / 0], ids=["wrong", "raises"])
def test_a_wrong_answer_or_an_error_fails_the_run(emulator, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(gpuclust.KMeans, "predict", lambda model, X: fault(X))
    status, text, _ = rehearse(tmp_path, "predict.*x64 ", "--device", "cuda")
    assert status == 1
    assert "0 races failed; 0 of our sampled answers wrong" not in text


def test_every_module_lists_its_races_and_none_starts_late(emulator, tmp_path):
    for device in ("cpu", "cuda"):
        status, text, _ = rehearse(tmp_path / device, "", "--device", device, "--seconds", "-1")
        assert status == 0
        assert text.count("not raced") == len(collect(device, 0, 130, "", take_turns=False)) > 10


def test_a_failing_peer_drops_out():
    dropped, fine = [], Contestant(lambda: 1, lambda answer: Verdict(0))
    laps = race.run(
        {OURS: fine, "peer": fine._replace(call=lambda: 1 / 0)}, 1, lambda name, _: dropped.append(name)
    )
    assert (list(laps), dropped) == ([OURS], ["peer"])


@pytest.mark.parametrize(("seconds", "n_missed"), [(0.9, 0), (1.5, 1), (2.5, 2), (3.5, 3)])
def test_each_kind_of_target_is_judged(capsys, seconds, n_missed):
    report, entry = Report(None), Race("job", "input", 2, dict, most_seconds=2, rate=Rate(300, 100))
    report.add(entry, {OURS: Lap(seconds, 0, Verdict(0)), "peer": Lap(2, 0, Verdict(0))})
    report.summarise()
    assert f"\n{n_missed} targets missed" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="other allocators may keep their pages")
def test_peak_memory_counts_pages_that_malloc_would_reuse():
    def call():
        return len([np.ones(10_000) for _ in range(500)])

    blocks = [np.ones(10_000) for _ in range(1000)]
    del blocks[:-1]  # the last one keeps malloc from shrinking the heap
    assert 30e6 < host_peak(call)[1] < 60e6


def test_the_gpu_check_on_the_emulator(emulator, with_nvrtc, tmp_path):
    tests = "tests/test_primitives_lloyd.py::test_is_relabelling"
    options = ["--rehearse", "--workers", "1", "--tests", tests, "--only", "pairwise.*x4 "]
    status = gpu_check.main([str(tmp_path), *options])
    summary = (tmp_path / "summary.txt").read_text()
    assert status == 0, summary
    assert summary.startswith(REHEARSAL)
    assert summary.count("passed: 1 passed") == 2
    assert "pairwise_tile" in (tmp_path / "bench.txt").read_text()


def test_the_sanitizer_is_found_and_wraps_the_cuda_subset(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    assert not gpu_check.sanitizer_commands(["tests"], rehearse=False)
    program = tmp_path / "bin" / f"compute-sanitizer{'.exe' * (sys.platform == 'win32')}"
    program.parent.mkdir()
    program.touch(0o755)
    command = gpu_check.sanitizer_commands(["tests"], rehearse=False)["racecheck"]
    assert command[1:3] == ["--tool", "racecheck"]
    assert "cuda and sanitize" in command


def test_a_stage_that_overruns_is_stopped_with_its_children(tmp_path):
    parent = "import subprocess as s, sys; c = s.Popen([sys.executable, '-c', 'import time; time.sleep(99)'])"
    programs = {"slow": f"{parent}; print(c.pid); c.wait()", "bad": "raise SystemExit(3)", "good": ""}
    commands = {name: [sys.executable, "-c", program] for name, program in programs.items()}
    outcomes = gpu_check.run_together(commands, tmp_path, time.monotonic() + 3)
    assert outcomes == {"slow": "out of time", "bad": "FAILED with status 3", "good": "passed"}
    child = int((tmp_path / "slow.log").read_text().split()[0])
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 10
        while psutil.Process(child).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
