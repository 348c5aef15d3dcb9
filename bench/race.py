"""One race: the same work for each contestant, timed in turns, with its answer checked."""

import gc
import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bench.memory import host_peak

OURS = "gpuclust"
NOTICEABLE_SECONDS = 1e-3

_PAUSE = 0.11  # seconds for a library's threads to stop spinning
_SECONDS_PER_ROUND = 0.05
_ENOUGH_SECONDS = 1.0


class Verdict(NamedTuple):
    wrong: int  # sampled answers outside our promises
    remark: str = ""


class Contestant(NamedTuple):
    call: Callable[[], Any]  # returns only when the work is done
    check: Callable[[Any], Verdict]
    peak: Callable[[Callable[[], Any]], tuple[Any, int]] = host_peak
    needs_warm_up: bool = True  # unless a call takes so long that it would not show


Field = dict[str, Contestant]  # by name; ours is `OURS`


class Work(NamedTuple):
    """The least that a kernel must do in one call. A float32 instruction counts two operations."""

    bytes: float = 0
    float32_operations: float = 0
    tensor_operations: float = 0


class Rate(NamedTuple):
    rows: int
    least_a_second: float


class Race(NamedTuple):
    job: str
    input: str
    target: float | None  # the fastest peer's time over ours
    contestants: Callable[[], Field]  # builds the input, so call it only to race
    most_seconds: float | None = None  # targets that need no peer
    rate: Rate | None = None
    kernels: Mapping[str, Work] | None = None  # by name, for their shares of a GPU's limit
    grace_seconds: float = 0  # by which `target` may be missed
    tidy: Callable[[], None] = lambda: None  # stops what would disturb later races


class Lap(NamedTuple):
    seconds: float
    peak_bytes: int
    verdict: Verdict


def agreeing(ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], tolerance: float) -> Field:
    """Both return the same figures, and each is checked against the other's."""

    def entry(call: Callable[[], Any], other: Callable[[], Any]) -> Contestant:
        expected = np.asarray(other(), float)

        def check(found: Any) -> Verdict:
            is_close = np.isclose(np.asarray(found, float), expected, tolerance, tolerance, equal_nan=True)
            return Verdict(int(np.sum(~is_close)), f"of {expected.size}")

        return Contestant(call, check, needs_warm_up=False)

    return {OURS: entry(ours, theirs), peer: entry(theirs, ours)}


def installed(module: str) -> Any:
    """A peer's module, or None."""
    return importlib.import_module(module) if importlib.util.find_spec(module.partition(".")[0]) else None


def run(contestants: Field, rounds: int, drop_peer: Callable[[str, Exception], None]) -> dict[str, Lap]:
    """Median times. Rounds alternate between contestants, so a change in the machine's load hits them all."""
    checked, times = {}, dict[str, list[float]]()
    for name, contestant in contestants.items():
        try:
            peak, verdict, seconds = _first_lap(contestant)
            # Watching this process's memory disturbs only short calls. Watching other processes costs more.
            counts = seconds > _ENOUGH_SECONDS and contestant.peak is host_peak
            checked[name], times[name] = (peak, verdict), [seconds] if counts else []
        except Exception as error:
            if name == OURS:
                raise
            drop_peer(name, error)
    for _ in range(rounds):
        for name, laps in times.items():
            if sum(laps) < _ENOUGH_SECONDS:
                time.sleep(_PAUSE)
                deadline = time.perf_counter() + _SECONDS_PER_ROUND
                laps.append(_time(contestants[name].call))
                while time.perf_counter() < deadline:
                    laps.append(_time(contestants[name].call))
    return {name: Lap(statistics.median(times[name]), *checked[name]) for name in checked}


def _first_lap(contestant: Contestant) -> tuple[int, Verdict, float]:
    if contestant.needs_warm_up:
        contestant.call()  # compiles, and warms the caches
    gc.collect()
    start = time.perf_counter()
    result, peak = contestant.peak(contestant.call)
    seconds = time.perf_counter() - start
    return peak, contestant.check(result), seconds


def _time(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    del result  # freed outside the timed span
    return seconds
