"""Seeding over blocks. Each row's distance to the nearest seed stays on its host, if there is room."""

import uuid
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gpuclust.backends.partitioned import steps
from gpuclust.backends.partitioned.arrays import Block, Blocked, blocks_of
from gpuclust.backends.partitioned.tree import Crown, Node, descend, first_row, piece_sums
from gpuclust.backends.protocol import Array, Rows


class _Nearest(NamedTuple):
    n_centers: int
    owners: np.ndarray
    distances: np.ndarray


class PartitionedCoverage:
    def __init__(self, x: Rows, weights: Blocked | None) -> None:
        self._crew, self._token = x.values.crew, uuid.uuid4()
        self._rows, self._weights = steps.as_rows(x), weights
        self._centers = np.empty((0, x.width))

    @property
    def owners(self) -> Blocked:
        return Blocked((len(self._rows),), np.dtype(np.int32), _owners, (self._nearest(),), self._crew)

    def add(self, centers: np.ndarray) -> float:
        self._centers = np.concatenate([self._centers, centers])
        self._crown = Crown(self._crew.map(_weigh, self._nearest(), self._weights), len(self._rows))
        return self._crown.total

    def add_best(self, candidates: np.ndarray) -> int:
        """Add the first of them that leaves the least masses, and say which."""
        trials = self._crew.map(_try, self._nearest(), self._rows, self._weights, candidates)
        crowns = [Crown(list(blocks), len(self._rows)) for blocks in zip(*trials, strict=True)]
        best = int(np.argmin([crown.total for crown in crowns]))
        self._centers, self._crown = np.vstack([self._centers, candidates[best]]), crowns[best]
        return best

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        targets: dict[Node, dict[int, float]] = defaultdict(dict)
        for draw, uniform in enumerate(uniforms.tolist()):
            node, target = self._crown.locate(uniform)
            targets[node][draw] = target
        holders = np.unique(blocks_of(self._crew.starts, np.array([*map(first_row, targets)]))).tolist()
        rows = np.empty(len(uniforms), np.int64)
        for picked in self._crew.map(_pick, self._nearest(), self._weights, dict(targets), only=holders):
            rows[list(picked)] = list(picked.values())
        return rows

    def _nearest(self) -> Blocked:
        call = self._token, self._rows, self._centers
        return Blocked((len(self._rows),), np.dtype(np.float64), _nearest, call, self._crew)


class PartitionedSeeding:
    def __init__(self, x: Rows, weights: Blocked | None, first: int, uniforms: np.ndarray) -> None:
        self._x, self._uniforms, self._seeds = x, uniforms, [first]
        self._coverage = PartitionedCoverage(x, weights)
        if len(uniforms):
            self._coverage.add(x.to_host(self.seeds()))

    def add_best_candidate(self, step: int) -> None:
        rows = self._coverage.draw(self._uniforms[step])
        self._seeds.append(rows[self._coverage.add_best(self._x.to_host(rows))])

    def seeds(self) -> np.ndarray:
        return np.array(self._seeds, np.int64)


def _nearest(block: Block, token: object, x: Rows, centers: np.ndarray) -> _Nearest:
    known = None if block.shelf is None else block.shelf.claim(token)
    if known is None or known.n_centers > len(centers):
        known = _Nearest(len(centers), *_measure(x, centers))
    elif known.n_centers < len(centers):
        labels, distances = _measure(x, centers[known.n_centers :])
        owners = np.where(distances < known.distances, labels + known.n_centers, known.owners)
        known = _Nearest(len(centers), owners, np.minimum(known.distances, distances))
    if block.shelf is not None:
        block.shelf.state = known
    return known


def _measure(x: Rows, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre and its distance from it, on the host."""
    backend = x.backend
    labels = backend.nearest_center(x, centers) if len(centers) > 1 else None
    distances = backend.download(backend.center_distances(x, centers, labels))
    return np.zeros(x.count, np.int32) if labels is None else backend.download(labels), distances


def _owners(block: Block, nearest: _Nearest) -> Array:
    return block.backend.upload(nearest.owners)


def _weigh(block: Block, nearest: _Nearest, weights: Array | None) -> dict[Node, float]:
    return piece_sums(steps.masses(block, nearest.distances, weights), block.start)


def _try(
    block: Block, nearest: _Nearest, x: Rows, weights: Array | None, candidates: np.ndarray
) -> list[dict[Node, float]]:
    # Only rows that some candidate brings nearer are measured against each.
    gaining = np.flatnonzero(_measure(x, candidates)[1] < nearest.distances)
    gainers, before = x.take(gaining) if len(gaining) else None, nearest.distances[gaining]
    masses = np.array(steps.masses(block, nearest.distances, weights))
    gainers_weights = 1.0 if weights is None else block.backend.download(weights)[gaining]
    trials = []
    for candidate in candidates:
        if gainers is not None:
            masses[gaining] = np.minimum(before, _measure(gainers, candidate[None])[1]) * gainers_weights
        trials.append(piece_sums(masses, block.start))
    return trials


def _pick(
    block: Block, nearest: _Nearest, weights: Array | None, targets: dict[Node, dict[int, float]]
) -> dict[int, int]:
    masses = steps.masses(block, nearest.distances, weights)
    picked: dict[int, int] = {}
    for node, by_draw in targets.items():
        if block.start <= first_row(node) < block.stop:
            rows = descend(masses, block.start, node, np.array([*by_draw.values()]))
            picked |= dict(zip(by_draw, rows.tolist(), strict=True))
    return picked
