"""One race: the same work for each contestant, timed in turns, with its answer checked."""

import gc
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil

OURS = "gpuclust"

_PAUSE = 0.12  # seconds for a library's threads to stop spinning
_ROUNDS = 3
_SECONDS_PER_ROUND = 0.15
_ENOUGH_SECONDS = 3.0


class Verdict(NamedTuple):
    wrong: int  # sampled answers outside our promises
    remark: str = ""


def host_peak(call: Callable[[], Any]) -> tuple[Any, int]:
    """A call's result, and how far it raised the process's resident memory, sampled each millisecond."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.001):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = call()
    finally:
        done.set()
        watcher.join()
    return result, max(*sizes, process.memory_info().rss) - sizes[0]


class Contestant(NamedTuple):
    call: Callable[[], Any]  # returns only when the work is done
    check: Callable[[Any], Verdict]
    peak: Callable[[Callable[[], Any]], tuple[Any, int]] = host_peak


class Race(NamedTuple):
    job: str
    input: str
    target: float | None  # the fastest peer's time over ours
    contestants: Callable[[], dict[str, Contestant]]  # builds the input, so call it only to race


class Lap(NamedTuple):
    seconds: float
    peak_bytes: int
    verdict: Verdict


def run(race: Race, rounds: int = _ROUNDS) -> dict[str, Lap]:
    """Median times. Rounds alternate between contestants, so a change in the machine's load hits them all."""
    contestants, checked = race.contestants(), {}
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for name, contestant in contestants.items():
        contestant.call()  # compiles, and warms the caches
        gc.collect()
        result, peak = contestant.peak(contestant.call)
        checked[name] = peak, contestant.check(result)
        del result
    for _ in range(rounds):
        for name, contestant in contestants.items():
            if sum(times[name]) < _ENOUGH_SECONDS:
                time.sleep(_PAUSE)
                deadline = time.perf_counter() + _SECONDS_PER_ROUND
                while time.perf_counter() < deadline:
                    times[name].append(_time(contestant.call))
    return {name: Lap(statistics.median(times[name]), *checked[name]) for name in contestants}


def _time(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    del result  # freed outside the timed span
    return seconds
