"""The protocol's rounds. A cluster lists its *followers*, whose partner it is, so no round visits all."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner
from gpuclust.backends.cpu.merging.agenda import NOBODY, SEEKERS, Agenda, record
from gpuclust.backends.merge_protocol import FREE_SEARCHES


class Rounds(NamedTuple):
    n_searches: Any
    is_chosen: Any
    first_follower: Any
    next_follower: Any
    queue: Any  # the next round's seekers

    @classmethod
    def among(cls, n_rows: int) -> "Rounds":
        links = (np.full(n_rows, NOBODY, np.int32) for _ in range(3))
        return cls(np.zeros(n_rows, np.uint8), np.zeros(n_rows, np.uint8), *links)

    def decide(self, agenda: Agenda) -> None:
        partners, n_queued = agenda.nearest, 0
        for i in range(agenda.counts[SEEKERS]):
            seeker = agenda.seekers[i]
            partner = partners[seeker]
            self.n_searches[seeker] = min(self.n_searches[seeker] + 1, FREE_SEARCHES)
            self.next_follower[seeker], self.first_follower[partner] = self.first_follower[partner], seeker
            if partners[partner] == NOBODY and not self.is_chosen[partner]:
                self.queue[n_queued] = partner
                n_queued += 1
            self.is_chosen[partner] = 1
        for i in range(agenda.counts[SEEKERS]):
            seeker = agenda.seekers[i]
            partner = partners[seeker]
            if partner == NOBODY or partners[partner] != seeker:
                continue
            record(agenda.counts, agenda.merges, agenda.costs[seeker], seeker, partner)
            low, high = min(seeker, partner), max(seeker, partner)
            self.n_searches[low] = self.is_chosen[low] = 0
            for part in (low, high):
                follower, self.first_follower[part] = self.first_follower[part], NOBODY
                while follower != NOBODY:
                    partners[follower] = NOBODY
                    if follower != high and (
                        self.n_searches[follower] < FREE_SEARCHES or self.is_chosen[follower]
                    ):
                        self.queue[n_queued] = follower
                        n_queued += 1
                    follower = self.next_follower[follower]
        if not n_queued:
            n_queued = _open_rings(self, agenda)
        for i in range(n_queued):
            agenda.seekers[i] = self.queue[i]
        agenda.counts[SEEKERS] = n_queued


@inner
def _open_rings(rounds: Rounds, agenda: Agenda) -> int:
    """Queue the clusters that have a follower nearer than their partner."""
    partners, costs, n_queued = agenda.nearest, agenda.costs, 0
    for name in range(agenda.n_rows):
        follower = rounds.first_follower[name]
        while follower != NOBODY:
            if costs[follower] < costs[name] or (
                costs[follower] == costs[name] and follower < partners[name]
            ):
                rounds.queue[n_queued] = name
                n_queued += 1
                break
            follower = rounds.next_follower[follower]
        rounds.first_follower[name] = NOBODY
    for i in range(n_queued):
        partners[rounds.queue[i]] = NOBODY
    for name in range(agenda.n_rows):
        partner = partners[name]
        if partner != NOBODY:
            rounds.next_follower[name], rounds.first_follower[partner] = rounds.first_follower[partner], name
    return n_queued
