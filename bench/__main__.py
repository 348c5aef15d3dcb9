"""Race gpuclust against its fastest peers. Exits with 1 if one of our answers is wrong, or a race fails."""

import argparse
import importlib
import itertools
import math
import re
import sys
import time
import traceback
from pathlib import Path

from threadpoolctl import threadpool_info

import gpuclust
from bench import gpu, limits, race
from bench.race import OURS, Race
from bench.report import Report


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="cuda is the first GPU")
    parser.add_argument("--only", default="", metavar="REGEX", help="race only where 'job input' matches")
    parser.add_argument("--seed", type=int, default=0, help="of the generated data and the starts")
    parser.add_argument(
        "--most-rows", type=int, default=sys.maxsize, help="shrink the inputs, for a rehearsal"
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contestant takes")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no race after this long")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="also save the results here as they come")
    options = parser.parse_args(arguments)
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    on_gpu, deadline = options.device == "cuda", time.monotonic() + options.seconds
    if on_gpu and len(gpuclust.devices()) < 2:
        parser.error("--device cuda needs a GPU, and gpuclust.devices() lists none")

    report = Report(options.out)
    (_describe_gpu if on_gpu else _describe_cpu)(report)
    report.header()
    take_turns = options.seconds < math.inf  # so that the first races of every module are run
    for entry in collect(options.device, options.seed, options.most_rows, options.only, take_turns):
        if time.monotonic() > deadline:
            report.line(f"not raced, for lack of time: {entry.job}, {entry.input}")
            continue
        try:
            _race(entry, options.rounds, on_gpu, report)
        except Exception:
            report.fail(entry, traceback.format_exc())
        finally:
            entry.tidy()
    report.summarise()
    return int(report.n_wrong + report.n_failed > 0)


def collect(device: str, seed: int, most_rows: int, only: str, take_turns: bool) -> list[Race]:
    """From each `*_races.py` that defines `cpu_races(seed, most_rows)` or `gpu_races(seed, most_rows)`."""
    function = "gpu_races" if device == "cuda" else "cpu_races"
    groups = []
    for path in sorted(Path(__file__).parent.glob("*_races.py")):
        if races := getattr(importlib.import_module(f"bench.{path.stem}"), function, None):
            groups.append([e for e in races(seed, most_rows) if re.search(only, f"{e.job} {e.input}")])
    if take_turns:
        groups = [[entry for entry in turn if entry] for turn in itertools.zip_longest(*groups)]
    return list(itertools.chain(*groups))


def _race(entry: Race, rounds: int, on_gpu: bool, report: Report) -> None:
    contestants = entry.contestants()
    laps = race.run(contestants, rounds, lambda name, error: report.line(f"{name} dropped out: {error!r}"))
    report.add(entry, laps)
    if on_gpu:
        report.add_kernels(entry, limits.kernel_times(contestants[OURS].call))


def _describe_cpu(report: Report) -> None:
    blas = {
        library.get("architecture", library["internal_api"])
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    name = gpuclust.devices()[0].name
    report.line(f"gpuclust {gpuclust.__version__} on {name}; BLAS kernels: {', '.join(blas)}")
    report.record({"device": name})


def _describe_gpu(report: Report) -> None:
    if gpu.is_emulated():
        report.line(gpu.REHEARSAL)
    rates = limits.rates()
    report.line(
        f"gpuclust {gpuclust.__version__} on {gpu.card_name()}; measured: {rates.bytes / 1e9:,.0f} GB/s, "
        f"{rates.float32_operations / 1e12:.1f} TFLOP/s in float32, "
        f"{rates.tensor_operations / 1e12:.1f} TFLOP/s in float16"
    )
    report.record({"device": gpu.card_name(), "is_rehearsal": gpu.is_emulated(), "a_second": rates._asdict()})


if __name__ == "__main__":
    sys.exit(main())
