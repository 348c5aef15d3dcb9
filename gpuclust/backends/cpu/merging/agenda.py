"""What a schedule and a space tell each other. Arrays are indexed by the clusters' names."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, inner
from gpuclust.backends.cpu.pointers import Pointer, aligned
from gpuclust.backends.cpu.simd import LANES
from gpuclust.backends.cpu.tile import round_up
from gpuclust.backends.merge_protocol import Merges

NOBODY = -1

# Cells of `Agenda.counts`. The merges from APPLIED up to MERGED are decided, but not yet in the space.
SEEKERS, APPLIED, MERGED, SEARCHES = range(4)


class Agenda(NamedTuple):
    n_rows: int
    counts: Any
    seekers: Any  # the clusters whose nearest is wanted
    nearest: Any
    costs: Any  # to the nearest
    sizes: Any  # 0 once a cluster has joined a lower one
    merges: Merges

    @classmethod
    def of(cls, sizes: np.ndarray) -> "Agenda":
        n_rows = len(sizes)
        return cls(
            n_rows,
            np.array([n_rows, 0, 0, 0], np.int64),
            np.arange(n_rows, dtype=np.int32),
            np.full(n_rows, NOBODY, np.int32),
            np.full(n_rows, np.inf),
            sizes.copy(),
            Merges(np.empty(n_rows - 1), np.empty(n_rows - 1, np.int32), np.empty(n_rows - 1, np.int32)),
        )

    def live_names(self) -> np.ndarray:
        return np.flatnonzero(self.sizes).astype(np.int32)


@inner
def record(counts: Pointer, merges: Merges, cost: float, one: int, other: int) -> None:
    step = counts[MERGED]
    merges.costs[step], merges.lows[step], merges.highs[step] = cost, min(one, other), max(one, other)
    counts[MERGED] = step + 1


class Findings(NamedTuple):
    """Each worker's best answer so far, by slot, where workers share a search. Others' costs are negative."""

    n_workers: int
    stride: int
    costs: Any
    names: Any

    @classmethod
    def for_slots(cls, n_slots: int, n_workers: int) -> "Findings":
        stride = round_up(n_slots, LANES)
        costs = aligned((n_workers, stride), np.float64, -1.0)
        return cls(n_workers, stride, costs, aligned((n_workers, stride), np.int32, 0))


@inner
def open_search(findings: Findings, slot: int) -> None:
    for worker in range(findings.n_workers):
        findings.costs[worker * findings.stride + slot] = np.inf


@inlined
def offer(costs: Pointer, names: Pointer, place: int, cost: float, name: int) -> None:
    if cost < costs[place] or (cost == costs[place] and name < names[place]):
        costs[place], names[place] = cost, name


@inner
def close_searches(findings: Findings, slots: Pointer, agenda: Agenda) -> None:
    for i in range(agenda.counts[SEEKERS]):
        seeker = np.int64(agenda.seekers[i])
        agenda.costs[seeker] = np.inf
        for worker in range(findings.n_workers):
            place = worker * findings.stride + slots[seeker]
            offer(agenda.costs, agenda.nearest, seeker, findings.costs[place], findings.names[place])
            findings.costs[place] = -1.0
