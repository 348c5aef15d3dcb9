"""All that needs a GPU, in eight minutes and offline: the tests, compute-sanitizer, then the benchmark.

Exits with 0 only if every stage ran to its end and passed.
"""

import argparse
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import gpuclust
from bench.gpu import REHEARSAL

ROOT = Path(__file__).resolve().parents[1]
PASSED = "passed"

# When each stage must be over, as a share of the whole time. What one leaves goes to the next.
_TESTS_END, _SANITIZER_END, _LAST_RACE_START, _BENCHMARK_END = 0.35, 0.55, 0.88, 0.96
_GRACE_SECONDS = 5  # for an interrupted pytest to print its failures
_MOST_WORKERS = 8
_SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
_REHEARSED_ROWS = 200

Commands = dict[str, list[str]]  # by the name of the log


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_check", description=__doc__)
    parser.add_argument("folder", type=Path, help="takes the logs and results as they come")
    parser.add_argument("--rehearse", action="store_true", help="on the emulator, with tiny races")
    parser.add_argument("--seconds", type=float, default=480, help="for everything")
    parser.add_argument("--tests", nargs="+", default=["tests"], metavar="PATH", help="run only these")
    parser.add_argument("--only", default="", metavar="REGEX", help="race only where 'job input' matches")
    parser.add_argument("--workers", type=int, help="processes for the tests; needs pytest-xdist")
    options = parser.parse_args(arguments)
    start, folder = time.monotonic(), options.folder.resolve()
    if not options.rehearse and len(gpuclust.devices()) < 2:
        parser.error("gpuclust.devices() lists no GPU; --rehearse runs without one")
    folder.mkdir(parents=True, exist_ok=True)

    def say(text: str) -> None:
        print(text, flush=True)
        with (folder / "summary.txt").open("a", encoding="utf-8") as summary:
            print(text, file=summary)

    def stage(commands: Commands, end: float) -> bool:
        outcomes = run_together(commands, folder, start + end * options.seconds)
        for name, outcome in outcomes.items():
            last_line = (folder / f"{name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
            say(f"{time.monotonic() - start:4.0f} s  {name}: {outcome}: {last_line.strip('= ')}")
        return set(outcomes.values()) == {PASSED}

    say(REHEARSAL if options.rehearse else f"gpuclust {gpuclust.__version__} on {gpuclust.devices()[1].name}")
    passes = [stage(_test_commands(options), _TESTS_END)]
    if not (sanitizing := sanitizer_commands(options.tests, options.rehearse)):
        say("compute-sanitizer: not run, as it is neither on the PATH nor in CUDA's folder")
    passes.append(stage(sanitizing, _SANITIZER_END))
    seconds_to_race = start + _LAST_RACE_START * options.seconds - time.monotonic()
    passes.append(stage(_benchmark_commands(options, folder, seconds_to_race), _BENCHMARK_END))
    return int(not all(passes))


def _pytest(paths: list[str], markers: str) -> list[str]:
    options = ["-v", "--tb=short", "--continue-on-collection-errors", "-p", "no:cacheprovider"]
    return [sys.executable, "-m", "pytest", *paths, "-m", markers, *options]


def _test_commands(options: argparse.Namespace) -> Commands:
    """Compiling takes most of the time, so workers share it. CuPy's cache then serves the later stages."""
    command = _pytest(options.tests, "emulated" if options.rehearse else "cuda")
    workers = options.workers or min(_MOST_WORKERS, os.cpu_count() or 1)
    if workers > 1 and importlib.util.find_spec("xdist"):
        command += ["-p", "xdist", "-n", str(workers)]
    return {"tests": command}


def sanitizer_commands(paths: list[str], rehearse: bool) -> Commands:
    command = [*_pytest(paths, f"{'emulated' if rehearse else 'cuda'} and sanitize"), "-p", "bench.unpooled"]
    if rehearse:
        return {"sanitize_subset": command}
    cuda = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=cuda / "bin")
    # Libraries probe the driver with calls that may fail. A failed call of ours raises anyway.
    options = ["--error-exitcode", "1", "--report-api-errors", "no"]
    return {tool: [sanitizer, "--tool", tool, *options, *command] for tool in _SANITIZER_TOOLS if sanitizer}


def _benchmark_commands(options: argparse.Namespace, folder: Path, seconds: float) -> Commands:
    command = ["-m", "bench", "--device", "cuda", "--out", str(folder)]
    command += [f"--only={options.only}", f"--seconds={seconds}"]
    if options.rehearse:
        command = ["-m", "tests.emulator", *command, "--most-rows", str(_REHEARSED_ROWS), "--rounds", "1"]
    return {"benchmark": [sys.executable, *command]}


def run_together(commands: Commands, folder: Path, deadline: float) -> dict[str, str]:
    """Each command's outcome. Those still running at the deadline are stopped, with their children."""
    # Whatever plug-ins the machine has would only cost time.
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    processes = {}
    try:
        for name, command in commands.items():
            with (folder / f"{name}.log").open("w") as log:
                processes[name] = subprocess.Popen(command, stdout=log, stderr=log, cwd=ROOT, env=environment)
        for process in processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
        return {name: _outcome(process.poll()) for name, process in processes.items()}
    finally:
        _stop([process for process in processes.values() if process.poll() is None])


def _outcome(status: int | None) -> str:
    return "out of time" if status is None else PASSED if status == 0 else f"FAILED with status {status}"


def _stop(processes: list[subprocess.Popen]) -> None:
    family = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            family += [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    for process in processes:
        process.wait()


if __name__ == "__main__":
    sys.exit(main())
