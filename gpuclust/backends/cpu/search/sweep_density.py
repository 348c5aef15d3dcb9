"""DBSCAN in one sweep, as a rule.

A row notes its neighbours until it is core, which takes fewer than `needed` places. Two rows that are core
already are joined at once. So after the sweep each pair within the radius is joined or noted. If weights or a
large `needed` overflow the notes, a second sweep joins the core rows and a third labels the borders.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inlined, kernel
from gpuclust.backends.cpu.pointers import pointers
from gpuclust.backends.cpu.search.components import NO_LABEL, find, number_components, unite, with_noise
from gpuclust.backends.cpu.search.sweep import Scratch, Sweep, Sweeper, exact_key, high_key
from gpuclust.backends.cpu.simd import Vector, broadcast, load, select
from gpuclust.backends.search_protocol import DenseComponents

_COUNT, _LINK, _LABEL = 0, 1, 2
_MOST_NOTES = 128


@inlined
def _count(state: "_Density", row: int, other: int) -> None:
    if state.sets[row] >= 0:
        return
    if state.n_notes[row] < state.most_notes:
        state.notes[row * state.most_notes + state.n_notes[row]] = other
    state.n_notes[row] += 1
    state.totals[row] += state.weights[other]
    if state.totals[row] >= state.enough:
        state.sets[row] = row


class _Density(NamedTuple):
    action: int
    radius: float
    limit: np.float32
    # Rows with the same of these have nothing to learn from each other. While counting and linking it is a
    # member of a core row's set, and for any other row a negative number of its own.
    query_sets: Any
    sets: Any
    parents: Any
    weights: Any
    totals: Any
    enough: int  # a total that settles it; never reached if some weights are negative
    notes: Any
    n_notes: Any
    most_notes: int
    labels: Any  # by row
    lowest: Any  # by query

    def limits(self, _own: Scratch, row: int, left: int, _is_first: bool) -> Vector:
        return select(load(self.sets, left) == self.query_sets[row], -np.inf, broadcast(self.limit))

    def hear(self, sweep: Sweep, _own: Scratch, row: int, other: int, low: float) -> None:
        if self.action == _LABEL and self.labels[other] >= self.lowest[row]:
            return
        if high_key(sweep, row, other, low) > self.radius and exact_key(sweep, row, other) > self.radius:
            return
        if self.action == _LABEL:
            self.lowest[row] = self.labels[other]
        elif min(self.sets[row], self.sets[other]) >= 0:
            unite(self.parents, row, other)
            self.sets[row] = self.sets[other] = find(self.parents, row)
        elif self.action == _COUNT:
            _count(self, row, other)
            _count(self, other, row)


def _state(sweep: Sweep, action: int, radius: float) -> _Density:
    """With no two rows in a set, and without the arrays that only some actions use."""
    with np.errstate(over="ignore"):
        limit = np.nextafter(np.float32(radius * sweep.squared_scale), np.float32(np.inf))
    sets = np.arange(-1, -1 - len(sweep.table.shares), -1, dtype=np.int32)
    query_sets = sets if sweep.is_symmetric else np.zeros(sweep.queries.n_items, np.int32)
    wide, narrow = np.empty(0, np.int64), np.empty(0, np.int32)
    return _Density(
        action, radius, limit, query_sets, sets, wide, wide, wide, 0, narrow, narrow, 0, narrow, narrow
    )


@kernel
def _read_notes(state: _Density, is_core: np.ndarray) -> None:
    """Join the core rows that noted each other, or give the other rows the lowest label that they noted."""
    n_rows, state, is_core = is_core.size, pointers(state), pointers(is_core)
    for row in range(n_rows):
        if is_core[row] == (state.action == _LINK):
            for i in range(min(state.n_notes[row], state.most_notes)):
                other = np.int64(state.notes[row * state.most_notes + i])
                if state.action == _LABEL:
                    state.lowest[row] = min(state.lowest[row], state.labels[other])
                elif is_core[other]:
                    unite(state.parents, row, other)


@kernel
def _refresh_sets(sets: np.ndarray, parents: np.ndarray) -> None:
    for row in range(parents.size):
        if sets[row] >= 0:
            sets[row] = find(pointers(parents), row)


def _sweep_joining(sweep: Sweep, state: _Density) -> None:
    Sweeper(sweep).run(
        state, state.sets[: len(state.parents)], lambda: _refresh_sets(state.sets, state.parents)
    )


def radius_components(
    sweep: Sweep, radius: float, weights: np.ndarray | None, needed: int
) -> DenseComponents:
    n_rows = sweep.table.n_items
    rows, weights = (
        np.arange(n_rows, dtype=np.int32),
        np.ones(n_rows, np.int64) if weights is None else weights,
    )
    most_notes = min(
        _MOST_NOTES, n_rows, max(1, needed // max(1, int(weights.mean()))) * (1 + bool(np.ptp(weights)))
    )
    state = _state(sweep, _COUNT, radius)._replace(
        parents=rows.astype(np.int64),
        weights=weights.copy(),
        totals=weights.copy(),
        enough=needed if weights.min() >= 0 else 2**63 - 1,
        notes=np.empty(n_rows * most_notes, np.int32),
        n_notes=np.zeros(n_rows, np.int32),
        most_notes=most_notes,
    )
    np.copyto(state.sets[:n_rows], rows, where=state.totals >= state.enough)
    _sweep_joining(sweep, state)
    is_core, has_overflowed = state.totals >= needed, state.n_notes > most_notes
    _read_notes(state._replace(action=_LINK), is_core)
    if (has_overflowed & is_core).any():
        np.copyto(state.sets[:n_rows], rows, where=is_core)
        _sweep_joining(sweep, state._replace(action=_LINK))
    labels = number_components(state.parents, is_core, rows)
    lowest = labels.copy()
    _read_notes(state._replace(action=_LABEL, labels=labels, lowest=lowest), is_core)
    if len(unsure := np.flatnonzero(has_overflowed & ~is_core)):
        lowest[unsure] = _lowest_labels(
            sweep._replace(queries=sweep.table.take(unsure), is_symmetric=False), radius, labels
        )
    return DenseComponents(with_noise(lowest), is_core)


def _lowest_labels(sweep: Sweep, radius: float, labels: np.ndarray) -> np.ndarray:
    lowest = np.full(sweep.queries.n_items, NO_LABEL, np.int32)
    Sweeper(sweep).run(_state(sweep, _LABEL, radius)._replace(labels=labels, lowest=lowest))
    return lowest


def lowest_label_within(sweep: Sweep, radius: float, labels: np.ndarray) -> np.ndarray:
    return with_noise(_lowest_labels(sweep, radius, labels.astype(np.int32)))
