"""The table of results, printed and saved row by row so that an interrupted run keeps what it had."""

import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench.race import OURS, Lap, Race

_ROW = "{:<22} {:<42} {:>10} {:>10} {:<13} {:>7} {:>7} {:>13}  {}"


class Report:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._ratios: dict[str, list[float]] = defaultdict(list)
        self._missed: list[str] = []
        self.n_wrong = 0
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
            if race.target and speed_up < race.target:
                self._missed.append(f"{race.job}, {race.input}: {ratio} against {race.target:g}x")
        target = f"{race.target:g}x" if race.target else "-"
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
        self.record({"job": race.job, "input": race.input, "target": race.target, "results": results})

    def summarise(self) -> None:
        self.line("")
        for job, ratios in self._ratios.items():
            mean = statistics.geometric_mean(ratios)
            self.line(f"{job}: {min(ratios):.2f}x to {max(ratios):.2f}x, geometric mean {mean:.2f}x")
        for miss in self._missed:
            self.line(f"below target: {miss}")
        self.line(f"{len(self._missed)} targets missed; {self.n_wrong} of our sampled answers wrong")

    def _append(self, name: str, text: str) -> None:
        if self._folder:
            with (self._folder / name).open("a", encoding="utf-8") as file:
                print(text, file=file)
