"""Searches among centroids by meeting every one, through the float32 filter.

A pair's *strain*, D / (1 / p + 1 / q) for the scaled squared distance D and the weights p and q, is half its
scaled cost. Each centroid c has a *margin* such that the filter's estimate of D is within the sum of both:

    e |c|^2 + tiny      as `filter` derives, and 2 u |c|^2 more for the next line and for Ward's own rounding,
    2**-70 R^2          where R covers the row and the shift, whose float64 sum is off by 2**-51 R at most.

A search keeps a ceiling on its least strain, and one pending candidate. The exact cost is worked out only
for a candidate that the next one does not clearly beat: usually, just for the last.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.filter import ROUNDING, Frame
from gpuclust.backends.cpu.jit import inner, kernel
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
from gpuclust.backends.cpu.merging.centroids import Centroids, cost_within, unite
from gpuclust.backends.cpu.pointers import Pointer, aligned, at, by_worker, pointers
from gpuclust.backends.cpu.simd import LANES, lane_bits, load, lowest_bit
from gpuclust.backends.cpu.tile import ROW_GROUP, RUN, Dot, round_up, tile

_BLOCK = 64  # seekers in a task
_MOST_TASK_WORK = 5e8
_FEWEST_TO_REBUILD = 400
_ROOM = 1 + 16 * ROUNDING  # for rounding the ceiling, the inverse weights, their sum and their product

# Cells of `Panels.split`.
_TASK_SEEKERS, _TASK_PANELS, _STRETCHES = range(3)


class Panels(NamedTuple):
    centroids: Centroids
    offsets: Any
    scale: float
    error: float
    tiny: float
    n_panels: int
    slots: Any  # by name
    names: Any  # by slot, as are the next five
    panels: Any
    doubled: Any  # -2 c, as plain rows
    floors: Any  # |c|^2 less the margin; NaN, which passes no test, in an empty slot
    margins: Any
    inverses: Any  # of the weights
    findings: Findings
    split: Any
    block_stride: int  # for each worker, and in the last four for each seeker of a task:
    block: Any
    terms: Any  # the ceiling, the floor and the inverse weight, in float32
    dots: Any
    pending: Any
    strains: Any  # the ceiling, and the least that the pending candidate's can be

    def too_sparse_at(self) -> int:
        """Rebuilding is linear and searching quadratic, so a large space is kept fuller."""
        count = len(self.names)
        return int(count * (0.8 if count >= 2000 else 0.5)) if count >= _FEWEST_TO_REBUILD else 0

    @classmethod
    def of(cls, centroids: Centroids, frame: Frame, agenda: Agenda, n_workers: int) -> "Panels":
        live, width = agenda.live_names(), centroids.width
        # In sorted data nearly every centroid would be the nearest so far, so the slots skip about.
        step = int(len(live) * 0.618)
        while math.gcd(step, len(live)) > 1:
            step += 1
        live = live[np.arange(len(live)) * step % len(live)]
        n_slots = round_up(len(live), LANES)
        scratch = by_worker(
            n_workers,
            (_BLOCK * width, np.float32),
            (_BLOCK * 3, np.float32),
            (_BLOCK * LANES, np.float32),
            (_BLOCK, np.int32),
            (_BLOCK * 2, np.float64),
        )
        scratch[0].fill(0)  # spare rows are computed too, and garbage can be slow
        space = cls(
            centroids,
            frame.offsets,
            float(frame.scale),
            float(frame.error) + 2 * ROUNDING,
            float(frame.tiny),
            n_slots // LANES,
            np.empty(agenda.n_rows, np.int32),
            live,
            aligned((n_slots, width), np.float32, 0),
            np.empty((n_slots, width), np.float32),
            aligned((n_slots,), np.float32, np.nan),
            np.empty(n_slots),
            aligned((n_slots,), np.float32, 1),
            Findings.for_slots(n_slots, n_workers),
            np.zeros(3, np.int64),
            scratch[0].shape[1],
            *scratch,
        )
        _fill(space)
        return space

    def prepare(self, agenda: Agenda, n_workers: int) -> tuple[int, int]:
        for step in range(agenda.counts[APPLIED], agenda.counts[MERGED]):
            low, high = agenda.merges.lows[step], agenda.merges.highs[step]
            unite(self.centroids, agenda.sizes, low, high)
            _place(self, np.int64(self.slots[low]))
            self.floors[self.slots[high]] = np.nan
        n_seekers = agenda.counts[SEEKERS]
        for i in range(n_seekers):
            open_search(self.findings, self.slots[agenda.seekers[i]])
        n_blocks = -(-n_seekers // _BLOCK)
        task_seekers = -(-n_seekers // (n_blocks * ROW_GROUP)) * ROW_GROUP
        panel_work = task_seekers * LANES * (self.centroids.width + 8)
        wanted = max(
            n_workers if n_blocks < 8 * n_workers else 1, panel_work * self.n_panels / _MOST_TASK_WORK
        )
        task_panels = -(-self.n_panels // int(wanted))
        stretches = -(-self.n_panels // task_panels)
        self.split[_TASK_SEEKERS], self.split[_TASK_PANELS] = task_seekers, task_panels
        self.split[_STRETCHES] = stretches
        return -(-n_seekers // task_seekers) * stretches, task_panels * panel_work

    def perform(self, agenda: Agenda, worker: int, task: int) -> None:
        width, task_seekers, task_panels = (
            self.centroids.width,
            self.split[_TASK_SEEKERS],
            self.split[_TASK_PANELS],
        )
        n_blocks = -(-agenda.counts[SEEKERS] // task_seekers)
        first, first_panel = task % n_blocks * task_seekers, task // n_blocks * task_panels
        seekers, count = at(agenda.seekers, first), min(task_seekers, agenda.counts[SEEKERS] - first)
        block, dots = at(self.block, worker * self.block_stride), at(self.dots, worker * _BLOCK * LANES)
        terms = at(self.terms, worker * _BLOCK * 3)
        for i in range(count):
            slot, own = self.slots[seekers[i]], worker * _BLOCK + i
            source, target = at(self.doubled, slot * width), at(block, i * width)
            for column in range(width):
                target[column] = source[column]
            terms[3 * i], terms[3 * i + 1], terms[3 * i + 2] = np.inf, self.floors[slot], self.inverses[slot]
            self.pending[own], self.strains[2 * own] = NOBODY, np.inf
        for panel in range(first_panel, min(first_panel + task_panels, self.n_panels)):
            start = panel * LANES
            tile(Dot(RUN), at(self.panels, start * width), block, count, width, dots, np.int64(LANES))
            floors, inverses = load(self.floors, start), load(self.inverses, start)
            for i in range(count):
                lows = load(dots, i * LANES) + floors + terms[3 * i + 1]
                lanes = lane_bits(lows <= (inverses + terms[3 * i + 2]) * terms[3 * i])
                if lanes:
                    terms[3 * i] = (
                        _weigh(self, worker, i, seekers[i], start, lanes, at(dots, i * LANES)) * _ROOM
                    )
        for i in range(count):
            _settle(self, worker, i, seekers[i])

    def conclude(self, agenda: Agenda) -> None:
        close_searches(self.findings, self.slots, agenda)


@inner
def _weigh(space: Panels, worker: int, i: int, seeker: int, start: int, lanes: int, dots: Pointer) -> float:
    """Consider the lanes that passed the filter, and return the new ceiling."""
    own, slot = worker * _BLOCK + i, space.slots[seeker]
    strains = at(space.strains, 2 * own)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        other = start + lane
        low = np.float64(dots[lane] + space.floors[other] + space.floors[slot])
        inverses = np.float64(space.inverses[slot] + space.inverses[other])
        if low > strains[0] * _ROOM * inverses or other == slot:
            continue
        high = (low + 2 * (space.margins[slot] + space.margins[other])) / inverses * _ROOM
        strains[0] = min(strains[0], high)
        if strains[1] <= strains[0] * _ROOM:
            _settle(space, worker, i, seeker)
        space.pending[own], strains[1] = space.names[other], low / inverses
    return strains[0]


@inner
def _settle(space: Panels, worker: int, i: int, seeker: int) -> None:
    other = space.pending[worker * _BLOCK + i]
    if other != NOBODY:
        found, place = space.findings, worker * space.findings.stride + space.slots[seeker]
        offer(
            found.costs,
            found.names,
            place,
            cost_within(space.centroids, seeker, other, found.costs[place]),
            other,
        )


@inner
def _place(space: Panels, slot: int) -> None:
    name, width = space.names[slot], space.centroids.width
    row, shift = at(space.centroids.rows, name * width), at(space.centroids.shifts, name * width)
    lane, doubled = (
        at(space.panels, slot // LANES * LANES * width + slot % LANES),
        at(space.doubled, slot * width),
    )
    norm = reach = 0.0
    for column in range(width):
        anchor, moved = row[column] * space.scale + space.offsets[column], shift[column] * space.scale
        value = anchor + moved
        lane[column * LANES], doubled[column] = value, -2 * value
        norm += value * value
        reach += anchor * anchor + moved * moved
    margin = space.error * norm + 2.0**-70 * reach + space.tiny
    space.slots[name], space.floors[slot], space.margins[slot] = slot, norm - margin, margin
    space.inverses[slot] = 1 / space.centroids.weights[name]


@kernel
def _fill(space: Panels) -> None:
    for slot in range(len(space.names)):
        _place(pointers(space), slot)
