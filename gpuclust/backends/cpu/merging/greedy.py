"""One closest pair at a time, for linkages in which a union can be nearer than its parts.

Each cluster notes the nearest that it found when it last searched. Of the closest pair, the one that
searched later saw the other, so the least note is no greater than that pair's. It is that pair's unless its
partner has changed since, and then its owner searches again. A tournament keeps the least note.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner
from gpuclust.backends.cpu.merging.agenda import MERGED, SEEKERS, Agenda, record
from gpuclust.backends.cpu.pointers import Pointer
from gpuclust.backends.cpu.tile import ROW_GROUP


class Greedy(NamedTuple):
    winners: Any  # node i has the children 2 i and 2 i + 1, and the names are the leaves
    searched_at: Any  # times count merges
    changed_at: Any

    @classmethod
    def among(cls, n_rows: int) -> "Greedy":
        winners = np.concatenate([np.zeros(n_rows, np.int32), np.arange(n_rows, dtype=np.int32)])
        return cls(winners, np.zeros(n_rows, np.int32), np.zeros(n_rows, np.int32))

    def decide(self, agenda: Agenda) -> None:
        now, n_queued, costs, nearest = agenda.counts[MERGED], 0, agenda.costs, agenda.nearest
        for i in range(agenda.counts[SEEKERS]):
            self.searched_at[agenda.seekers[i]] = now
            _replay(self.winners, agenda.n_rows, costs, nearest, agenda.seekers[i])
        while n_queued < ROW_GROUP and costs[self.winners[1]] < np.inf:
            owner = self.winners[1]
            partner, cost = nearest[owner], costs[owner]
            is_current = self.changed_at[partner] <= self.searched_at[owner]
            if is_current and n_queued:
                break
            for name in (owner, partner if is_current else owner):
                costs[name] = np.inf
                _replay(self.winners, agenda.n_rows, costs, nearest, name)
            agenda.seekers[n_queued] = min(owner, partner) if is_current else owner
            n_queued += 1
            if is_current:
                record(agenda.counts, agenda.merges, cost, owner, partner)
                self.changed_at[owner] = self.changed_at[partner] = now + 1
                break
        agenda.counts[SEEKERS] = n_queued


@inner
def _replay(winners: Pointer, n_rows: int, costs: Pointer, nearest: Pointer, name: int) -> None:
    node = (n_rows + name) >> 1
    while node:
        a, b = winners[2 * node], winners[2 * node + 1]
        if costs[a] == costs[b]:
            a_ends = np.int64(min(a, nearest[a])) << 32 | max(a, nearest[a])
            b_ends = np.int64(min(b, nearest[b])) << 32 | max(b, nearest[b])
            winners[node] = a if a_ends < b_ends else b
        else:
            winners[node] = a if costs[a] < costs[b] else b
        node >>= 1
