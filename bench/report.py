"""The table of results, printed and saved row by row so that an interrupted run keeps what it had."""

import json
import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import limits
from bench.race import NOTICEABLE_SECONDS, OURS, Lap, Race

_LEAST_RIVALRY = 0.8  # a lower target compares us with an easier job, not with a rival
_ROW = "{:<28} {:<62} {:>10} {:>10} {:<13} {:>7} {:>12} {:>13}  {}"
_KERNEL_ROW = "    {:<28} {:>6} launches {:>10.3f} ms  {}"


class Report:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._ratios: dict[str, list[float]] = defaultdict(list)
        self._rivalries: list[tuple[float, float, Race]] = []  # the ratio, and the seconds that we lost by
        self._missed: list[str] = []
        self._n_without_peer = 0
        self.n_wrong = self.n_failed = 0
        if folder:
            folder.mkdir(parents=True, exist_ok=True)

    def line(self, text: str) -> None:
        print(text, flush=True)
        self._append("bench.txt", text)

    def record(self, facts: dict[str, Any]) -> None:
        self._append("bench.jsonl", json.dumps(facts))

    def header(self) -> None:
        titles = (
            "job",
            "input",
            "ours ms",
            "peer ms",
            "fastest peer",
            "ratio",
            "target",
            "peak MB",
            "wrong in sample",
        )
        self.line(_ROW.format(*titles))

    def add(self, race: Race, laps: dict[str, Lap]) -> None:
        ours, peers = laps[OURS], {name: lap for name, lap in laps.items() if name != OURS}
        self.n_wrong += ours.verdict.wrong
        answers = "; ".join(
            f"{name} {lap.verdict.wrong} {lap.verdict.remark}".strip() for name, lap in laps.items()
        )
        peer_ms, fastest, ratio, peaks = "-", "none here", "-", f"{ours.peak_bytes / 1e6:.0f}"
        if peers:
            fastest = min(peers, key=lambda name: peers[name].seconds)
            speed_up = peers[fastest].seconds / ours.seconds
            peer_ms, ratio = f"{peers[fastest].seconds * 1e3:.2f}", f"{speed_up:.2f}x"
            peaks += f" / {peers[fastest].peak_bytes / 1e6:.0f}"
            self._ratios[race.job].append(speed_up)
            if race.target and race.target > _LEAST_RIVALRY:
                self._rivalries.append((speed_up, ours.seconds - peers[fastest].seconds, race))
            if race.target and ours.seconds > peers[fastest].seconds / race.target + race.grace_seconds:
                self._missed.append(f"{race.job}, {race.input}: {ratio} against {race.target:.3g}x")
        elif race.target:
            self._n_without_peer += 1
        targets = [f"{race.target:.3g}x"] if race.target else []
        for goal, reached, is_met in _absolute_targets(race, ours.seconds):
            targets.append(goal)
            if not is_met:
                self._missed.append(f"{race.job}, {race.input}: {reached} against {goal}")
        target = ", ".join(targets) or "-"
        self.line(
            _ROW.format(
                race.job,
                race.input,
                f"{ours.seconds * 1e3:.2f}",
                peer_ms,
                fastest,
                ratio,
                target,
                peaks,
                answers,
            )
        )
        results = {name: {**lap._asdict(), "verdict": lap.verdict._asdict()} for name, lap in laps.items()}
        goals = {"target": race.target, "most_seconds": race.most_seconds, "rate": race.rate}
        self.record({"job": race.job, "input": race.input, **goals, "results": results})

    def add_kernels(self, race: Race, times: list[limits.KernelTime]) -> None:
        """Each kernel's time in one call, and where its work is known, its share of the card's limit."""
        kernels = []
        for time in times:
            work = (race.kernels or {}).get(time.name)
            share = limits.least_seconds(work) / time.seconds if work and time.seconds else None
            remark = "" if share is None else f"{share:.0%} of its limit"
            self.line(_KERNEL_ROW.format(time.name, time.launches, time.seconds * 1e3, remark).rstrip())
            kernels.append({**time._asdict(), "share": share})
        self.record({"job": race.job, "input": race.input, "kernels": kernels})

    def fail(self, race: Race, reason: str) -> None:
        self.n_failed += 1
        self.line(f"FAILED: {race.job}, {race.input}\n{reason}")
        self.record({"job": race.job, "input": race.input, "failure": reason})

    def summarise(self) -> None:
        self.line("")
        for job, ratios in self._ratios.items():
            mean = statistics.geometric_mean(ratios)
            self.line(f"{job}: {min(ratios):.2f}x to {max(ratios):.2f}x, geometric mean {mean:.2f}x")
        losses = sorted(
            (lap for lap in self._rivalries if lap[1] > NOTICEABLE_SECONDS), key=lambda lap: lap[0]
        )
        for ratio, seconds, race in losses:
            self.line(f"slower by {seconds * 1e3:.1f} ms: {race.job}, {race.input}: {ratio:.2f}x")
        for miss in self._missed:
            self.line(f"below target: {miss}")
        self.line(
            f"{len(self._missed)} targets missed; {len(losses)} of {len(self._rivalries)} races lost by over "
            f"a millisecond; {self._n_without_peer} had no peer to be judged by; "
            f"{self.n_failed} races failed; {self.n_wrong} of our sampled answers wrong"
        )

    def _append(self, name: str, text: str) -> None:
        if self._folder:
            with (self._folder / name).open("a", encoding="utf-8") as file:
                print(text, file=file)


def _absolute_targets(race: Race, seconds: float) -> Iterator[tuple[str, str, bool]]:
    """Each target, what was reached, and whether that meets it."""
    if race.most_seconds:
        yield f"{race.most_seconds * 1e3:,.2f} ms", f"{seconds * 1e3:,.2f} ms", seconds <= race.most_seconds
    if race.rate:
        reached, least = race.rate.rows / seconds, race.rate.least_a_second
        yield f"{least:,.0f} rows/s", f"{reached:,.0f} rows/s", reached >= least
