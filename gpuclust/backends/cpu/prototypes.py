"""Nearest prototypes and the commonest categories of clusters, as `mixed_protocol` defines them."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, by_worker, frozen, pointers, share_of
from gpuclust.backends.cpu.sums import NO_LABELS
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, task_size, workers_for
from gpuclust.backends.protocol import Rows

_BLOCK = 128  # rows, laid out by column so that each inner loop runs over all of them in vectors
_ONE_VOTE_EACH = frozen(np.empty(0, np.int64))


class _Scratch(NamedTuple):
    numbers: Any
    codes: Any
    distances: Any
    mismatches: Any


class _Job(NamedTuple):
    scratch: _Scratch
    numbers: Any
    codes: Any
    n_rows: int
    width: int
    n_codes: int
    prototypes: Any
    n_clusters: int
    gamma: float
    given: Any
    is_given: bool
    task_rows: int
    labels: Any
    costs: Any


@kernel
def _assign(board: np.ndarray, worker: int, arguments: _Job) -> None:
    job, own = pointers(arguments), share_of(arguments.scratch, worker)
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        for first in range(task * job.task_rows, min((task + 1) * job.task_rows, job.n_rows), _BLOCK):
            count = min(_BLOCK, job.n_rows - first)
            labels, costs = at(job.labels, first), at(job.costs, first)
            for i in range(count):
                costs[i] = np.inf
                for column in range(job.width):
                    own.numbers[column * _BLOCK + i] = job.numbers[(first + i) * job.width + column]
                for column in range(job.n_codes):
                    own.codes[column * _BLOCK + i] = job.codes[(first + i) * job.n_codes + column]
            for cluster in range(job.n_clusters):
                prototype = at(job.prototypes, cluster * (job.width + job.n_codes))
                for i in range(count):
                    own.distances[i], own.mismatches[i] = 0, 0
                for column in range(job.width):
                    numbers, center = at(own.numbers, column * _BLOCK), prototype[column]
                    for i in range(count):
                        own.distances[i] += (numbers[i] - center) * (numbers[i] - center)
                for column in range(job.n_codes):
                    codes, mode = at(own.codes, column * _BLOCK), np.int32(prototype[job.width + column])
                    for i in range(count):
                        own.mismatches[i] += (codes[i] >= 0) & (codes[i] != mode)
                for i in range(count):
                    cost = own.distances[i] + job.gamma * own.mismatches[i]
                    wins = job.given[first + i] == cluster if job.is_given else cost < costs[i]
                    labels[i], costs[i] = cluster if wins else labels[i], cost if wins else costs[i]
        task = next_task(pointers(board), worker, task)


def prototype_costs(
    x: Rows, codes: np.ndarray, prototypes: np.ndarray, gamma: float, labels: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    row_work = (10 * len(prototypes) + 30) * (prototypes.shape[1] + 2)
    n_workers, n_codes = workers_for(x.count * row_work), codes.shape[1]
    task_rows = task_size(x.count, row_work, n_workers, _BLOCK, x.count)
    columns = (_BLOCK * x.width, np.float64), (_BLOCK * n_codes, np.int32)
    job = _Job(
        _Scratch(*by_worker(n_workers, *columns, (_BLOCK, np.float64), (_BLOCK, np.int32))),
        frozen(x.values),
        frozen(codes),
        x.count,
        x.width,
        n_codes,
        frozen(prototypes),
        len(prototypes),
        gamma,
        NO_LABELS if labels is None else frozen(labels),
        labels is not None,
        task_rows,
        np.empty(x.count, np.int32),
        np.empty(x.count),
    )
    Team(_assign, job, n_workers).run(-(-x.count // task_rows), task_rows * row_work)
    return job.labels, job.costs


@kernel
def _move_votes(
    codes: np.ndarray,
    starts: np.ndarray,
    votes: np.ndarray,
    labels: np.ndarray,
    first: int,
    counted: np.ndarray,
    tallies: np.ndarray,
) -> None:
    for row in range(labels.size):
        source, target = counted[row], labels[row] - first
        if not 0 <= target < len(tallies):
            target = -1
        if source == target:
            continue
        counted[row], vote = target, votes[row] if votes.size else 1
        for column in range(codes.shape[1]):
            if codes[row, column] >= 0 and source >= 0:
                tallies[source, starts[column] + codes[row, column]] -= vote
            if codes[row, column] >= 0 and target >= 0:
                tallies[target, starts[column] + codes[row, column]] += vote


class CpuBallot:
    def __init__(
        self, codes: np.ndarray, starts: np.ndarray, votes: np.ndarray | None, clusters: range
    ) -> None:
        self._rows = frozen(codes), frozen(starts), _ONE_VOTE_EACH if votes is None else frozen(votes)
        self._first = clusters.start
        self._counted = np.full(len(codes), -1, np.int32)
        self._tallies = np.zeros((len(clusters), starts[-1]), np.int64)
        self._columns = np.split(self._tallies, starts[1:-1], axis=1)

    def modes(self, labels: np.ndarray) -> np.ndarray:
        _move_votes(*self._rows, frozen(labels), self._first, self._counted, self._tallies)
        return np.column_stack(
            [np.where(votes.any(axis=1), votes.argmax(axis=1), -1) for votes in self._columns]
        )
