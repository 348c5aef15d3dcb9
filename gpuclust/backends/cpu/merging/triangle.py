"""Stored costs. The row of a slot holds its costs to the lower slots; slots are in the order of the names.

A round is one pass over the live rows, which both merges and searches. The costs between two unions belong
to the higher one, so a worker writes only what belongs to its own rows and reads nothing of another's. It
touches just the columns of the unions and the seekers, and whole rows only for those themselves. A row ends
with infinities up to a whole vector.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, inner, kernel
from gpuclust.backends.cpu.merging.agenda import (
    APPLIED,
    MERGED,
    NOBODY,
    SEEKERS,
    Agenda,
    Findings,
    close_searches,
    offer,
    open_search,
)
from gpuclust.backends.cpu.pointers import Pointer, aligned, at, pointers, prefetch
from gpuclust.backends.cpu.simd import (
    LANES,
    broadcast,
    lane_bits,
    lane_min,
    lanes_of,
    load,
    lowest_bit,
    minimum,
)
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task
from gpuclust.backends.cpu.tile import ROW_GROUP, round_up
from gpuclust.backends.merge_protocol import Method

_MEAN, _FARTHEST, _CENTRE, _WARD = range(4)
_FORMULAS = {"complete": _FARTHEST, "centroid": _CENTRE, "median": _CENTRE, "ward": _WARD}
_ENTRIES_AHEAD = 32
_ENTRY_WORK = 40
_TASKS_PER_WORKER = 16
_FEWEST_TO_COMPACT = 600
_COMPACTED_ROWS = 32  # in a task

# Cells of `Triangle.counts`.
_LIVE, _UNIONS, _SEEKERS, _TASK_ROWS = range(4)


class Unions(NamedTuple):
    """The merges of a round, in rising order of their slots."""

    lows: Any
    heavies: Any
    lights: Any
    shares: Any
    costs: Any
    sizes: Any
    light_sizes: Any


class Triangle(NamedTuple):
    formula: int
    has_equal_shares: bool
    matrix: Any
    n_slots: int
    slots: Any  # by name
    names: Any  # by slot, as are the next three
    starts: Any
    penalties: Any  # 0, or infinity in an empty slot
    steps: Any  # of a merge to be applied
    live: Any
    seekers: Any  # their slots, rising
    marks: Any  # a bit for each slot, to sort by
    unions: Unions
    findings: Findings
    counts: Any

    def too_sparse_at(self) -> int:
        return int(0.6 * self.n_slots) if self.n_slots >= _FEWEST_TO_COMPACT else 0

    @classmethod
    def of(cls, matrix: np.ndarray, starts: np.ndarray, method: Method, n_workers: int) -> "Triangle":
        n_rows = len(starts)
        slots, names, live, seekers = (np.arange(n_rows, dtype=np.int32) for _ in range(4))
        kinds = [np.int32] * 3 + [np.float64] * 4
        return cls(
            _FORMULAS.get(method, _MEAN),
            method in ("weighted", "median"),
            matrix,
            n_rows,
            slots,
            names,
            starts,
            aligned((round_up(n_rows, LANES),), np.float64, 0),
            np.full(n_rows, NOBODY, np.int32),
            live,
            seekers,
            np.zeros(n_rows // 64 + 1, np.int64),
            Unions(*(np.empty(n_rows // 2, kind) for kind in kinds)),
            Findings.for_slots(n_rows, n_workers),
            np.array([n_rows, 0, 0, 0], np.int64),
        )

    def compacted(self) -> "Triangle":
        """The same costs without the empty slots. Each row closes up where it lies."""
        live = self.live[: self.counts[_LIVE]]
        space = self._replace(n_slots=len(live), names=self.names[live], starts=self.starts[live])
        job = _Compaction(self.matrix, space.starts, live, len(live))
        n_tasks = -(-len(live) // _COMPACTED_ROWS)
        Team(_compact, job, self.findings.n_workers).run(n_tasks, _COMPACTED_ROWS * len(live) * _ENTRY_WORK)
        live[:] = self.slots[space.names] = np.arange(len(live))
        self.penalties.fill(0)
        return space

    def prepare(self, agenda: Agenda, n_workers: int) -> tuple[int, int]:
        merges, sizes, unions, n_live = agenda.merges, agenda.sizes, self.unions, self.counts[_LIVE]
        for step in range(agenda.counts[APPLIED], agenda.counts[MERGED]):
            slot = self.slots[merges.lows[step]]
            self.steps[slot], self.penalties[self.slots[merges.highs[step]]] = step, np.inf
            self.marks[slot >> 6] |= 1 << (slot & 63)
        n_unions = _list_marked(self.marks, self.n_slots, unions.lows)
        for i in range(n_unions):
            step = self.steps[unions.lows[i]]
            low, high = merges.lows[step], merges.highs[step]
            heavy, light = (high, low) if sizes[high] > sizes[low] else (low, high)
            size = sizes[low] + sizes[high]
            unions.heavies[i], unions.lights[i] = self.slots[heavy], self.slots[light]
            unions.shares[i] = 0.5 if self.has_equal_shares else sizes[light] / size
            unions.light_sizes[i] = sizes[light]
            unions.costs[i], unions.sizes[i], sizes[low], sizes[high] = merges.costs[step], size, size, 0.0
        if n_unions:
            n_live = 0
            for i in range(self.counts[_LIVE]):
                slot = self.live[n_live] = self.live[i]
                n_live += self.penalties[slot] == 0
        is_greedy_step = self.formula == _CENTRE and agenda.counts[SEEKERS] <= ROW_GROUP
        for i in range(agenda.counts[SEEKERS]):
            slot = np.int64(self.slots[agenda.seekers[i]])
            open_search(self.findings, slot)
            if is_greedy_step and sizes[agenda.seekers[i]] == 1:
                # Every higher cluster has seen this one as it still is, so its own row is enough.
                cost, other = _least(at(self.matrix, self.starts[slot]), self.penalties, slot)
                offer(self.findings.costs, self.findings.names, slot, cost, self.names[other])
            else:
                self.marks[slot >> 6] |= 1 << (slot & 63)
        n_seekers = self.counts[_SEEKERS] = _list_marked(self.marks, self.n_slots, self.seekers)
        if not n_seekers + n_unions:
            self.counts[_TASK_ROWS] = 0
            return 1, 1
        row_work = (2 * n_unions + n_seekers + 4) * _ENTRY_WORK
        task_rows = max(16, min(n_live // (_TASKS_PER_WORKER * n_workers), 50_000_000 // row_work))
        self.counts[_LIVE], self.counts[_UNIONS], self.counts[_TASK_ROWS] = n_live, n_unions, task_rows
        return -(-n_live // task_rows), task_rows * row_work

    def perform(self, agenda: Agenda, worker: int, task: int) -> None:
        matrix, starts, unions, lanes = self.matrix, self.starts, self.unions, lanes_of(self.matrix)
        n_live, n_unions, n_seekers = self.counts[_LIVE], self.counts[_UNIONS], self.counts[_SEEKERS]
        costs = at(self.findings.costs, worker * self.findings.stride)
        found = at(self.findings.names, worker * self.findings.stride)
        first, rows_ahead = task * self.counts[_TASK_ROWS], 1 + _ENTRIES_AHEAD // (n_unions + n_seekers)
        end, unions_below, seekers_below = min(first + self.counts[_TASK_ROWS], n_live), 0, 0
        is_lone = n_unions == 1 and n_seekers == 1 and self.seekers[0] == unions.lows[0]
        for i in range(first, end):
            slot = np.int64(self.live[i])
            if is_lone and slot < unions.lows[0]:
                continue
            if is_lone and slot > unions.lows[0]:
                _follow_lone_union(self, agenda.sizes, i, end, costs, found)
                break
            name, row = self.names[slot], at(matrix, starts[slot])
            ahead = at(matrix, starts[self.live[min(i + rows_ahead, n_live - 1)]])
            while unions_below < n_unions and unions.lows[unions_below] < slot:
                unions_below += 1
            while seekers_below < n_seekers and self.seekers[seekers_below] < slot:
                seekers_below += 1
            own, size = unions_below, agenda.sizes[name] if self.formula == _WARD else 0.0
            is_union = own < n_unions and unions.lows[own] == slot
            for side in range(1 + is_union):
                part = unions.heavies[own] + unions.lights[own] - slot if side else slot
                target = at(matrix, starts[part])
                if is_union:
                    size = unions.light_sizes[own]
                    size = size if part == unions.lights[own] else unions.sizes[own] - size
                for j in range(unions_below):
                    heavy, light = np.int64(unions.heavies[j]), np.int64(unions.lights[j])
                    prefetch(ahead, min(heavy, slot))
                    prefetch(ahead, min(light, slot))
                    x = matrix[starts[max(heavy, part)] + min(heavy, part)]
                    y = matrix[starts[max(light, part)] + min(light, part)]
                    target[unions.lows[j]] = _to_union(
                        self.formula, x, y, unions.shares[j], unions.costs[j], unions.sizes[j], size
                    )
            if is_union:
                _unite_rows(self, agenda.sizes, own, row, slot)
            if seekers_below < n_seekers and self.seekers[seekers_below] == slot:
                cost, other = _least(row, self.penalties, slot)
                offer(costs, found, slot, cost, self.names[other])
            if seekers_below * lanes < slot:
                for j in range(seekers_below):
                    other = np.int64(self.seekers[j])
                    prefetch(ahead, other)
                    offer(costs, found, other, row[other], name)
                continue
            for start in range(0, slot, lanes):
                nearer = lane_bits(load(row, start) <= load(costs, start))
                while nearer:
                    other = start + lowest_bit(nearer)
                    if other < slot:
                        offer(costs, found, other, row[other], name)
                    nearer &= nearer - 1

    def conclude(self, agenda: Agenda) -> None:
        close_searches(self.findings, self.slots, agenda)


@inlined
def _to_union(formula: int, x: float, y: float, share: float, cost: float, size: float, own: float) -> float:
    """The cost to a union from a cluster of size `own`, at x and y from its heavy and light part."""
    if formula == _FARTHEST:
        return max(x, y)
    mean = x + (y - x) * share
    if formula == _MEAN:
        return mean
    if formula == _CENTRE:
        return mean - share * (1 - share) * cost
    return (size * mean + own * (x + y - cost)) / (size + own)


@inner
def _follow_lone_union(
    space: Triangle, sizes: Pointer, first: int, end: int, costs: Pointer, found: Pointer
) -> None:
    """The rows above a round's only union and seeker, as in each step of centroid linkage."""
    matrix, starts, unions, last = space.matrix, space.starts, space.unions, space.counts[_LIVE] - 1
    low, heavy, light = np.int64(unions.lows[0]), np.int64(unions.heavies[0]), np.int64(unions.lights[0])
    share, cost, size, least, nearest = unions.shares[0], unions.costs[0], unions.sizes[0], np.inf, NOBODY
    for i in range(first, end):
        slot, ahead = np.int64(space.live[i]), np.int64(space.live[min(i + _ENTRIES_AHEAD // 2, last)])
        prefetch(matrix, starts[ahead] + min(heavy, ahead))
        prefetch(matrix, starts[ahead] + min(light, ahead))
        x = matrix[starts[max(heavy, slot)] + min(heavy, slot)]
        y = matrix[starts[max(light, slot)] + min(light, slot)]
        own = sizes[space.names[slot]] if space.formula == _WARD else 0.0
        matrix[starts[slot] + low] = united = _to_union(space.formula, x, y, share, cost, size, own)
        if united < least or nearest == NOBODY:
            least, nearest = united, space.names[slot]
    offer(costs, found, low, least, nearest)


@inner
def _unite_rows(space: Triangle, sizes: Pointer, union: int, row: Pointer, length: int) -> None:
    unions, formula = space.unions, space.formula
    share, cost, size = unions.shares[union], unions.costs[union], unions.sizes[union]
    other = at(space.matrix, space.starts[unions.heavies[union] + unions.lights[union] - length])
    is_heavy = unions.heavies[union] == length
    if formula == _WARD:
        for slot in range(length):
            x, y = (row[slot], other[slot]) if is_heavy else (other[slot], row[slot])
            row[slot] = _to_union(formula, x, y, share, cost, size, sizes[space.names[slot]])
        return
    for slot in range(length):  # without Ward's sizes, the compiler makes vectors of it
        x, y = (row[slot], other[slot]) if is_heavy else (other[slot], row[slot])
        row[slot] = _to_union(min(formula, _CENTRE), x, y, share, cost, size, 0.0)


@inner
def _least(row: Pointer, penalties: Pointer, length: int) -> tuple[float, int]:
    """The least cost to a live slot, and the first slot that has it."""
    least, lanes = broadcast(np.inf), lanes_of(row)
    for start in range(0, length, lanes):
        least = minimum(load(row, start) + load(penalties, start), least)
    cost = lane_min(least)
    for start in range(0, length, lanes):
        matches = lane_bits(load(row, start) + load(penalties, start) == cost)
        if matches:
            return cost, start + lowest_bit(matches)
    return cost, 0


@inner
def _list_marked(marks: Pointer, n_slots: int, out: Pointer) -> int:
    count = 0
    for word in range((n_slots + 63) >> 6):
        bits, marks[word] = marks[word], 0
        while bits:
            out[count] = word * 64 + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


@inner
def end_row(row: Pointer, length: int) -> None:
    for slot in range(length, length + -length % lanes_of(row)):
        row[slot] = np.inf


class _Compaction(NamedTuple):
    matrix: Any
    starts: Any
    kept: Any
    n_kept: int


@kernel
def _compact(board: np.ndarray, worker: int, job: _Compaction) -> None:
    job = pointers(job)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for slot in range(task * _COMPACTED_ROWS, min((task + 1) * _COMPACTED_ROWS, job.n_kept)):
            row = at(job.matrix, job.starts[slot])
            for other in range(slot):
                row[other] = row[job.kept[other]]
            end_row(row, slot)
        task = next_task(pointers(board), worker, task)
