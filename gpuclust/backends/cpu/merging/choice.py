"""Picks the schedule and the space for a job. The choice of space affects only speed."""

from functools import partial

import numpy as np

from gpuclust.backends.cpu.filter import Frame
from gpuclust.backends.cpu.merging.agenda import SEARCHES, Agenda
from gpuclust.backends.cpu.merging.boxes import Boxes
from gpuclust.backends.cpu.merging.centroids import Centroids
from gpuclust.backends.cpu.merging.first_costs import given_costs, measured_costs
from gpuclust.backends.cpu.merging.greedy import Greedy
from gpuclust.backends.cpu.merging.panels import Panels
from gpuclust.backends.cpu.merging.relay import CpuMerging
from gpuclust.backends.cpu.merging.rounds import Rounds
from gpuclust.backends.cpu.merging.triangle import Triangle
from gpuclust.backends.cpu.team import workers_for
from gpuclust.backends.merge_protocol import CAN_INVERT, STORED_METHODS, Method
from gpuclust.backends.protocol import Metric, Rows

_NARROW = 3  # up to this width a tree always wins
_SAMPLE = 2048
_WIDEST_UNSAMPLED = 12
_SAMPLE_ADVANTAGE = 4  # a tree that is this much slower on the sample is not tried on all rows
_SINGLE_SEEKER_COST = 2  # of panels, when most seekers come alone and not in blocks


def open_merging(x: Rows, metric: Metric | None, method: Method, sizes: np.ndarray) -> CpuMerging:
    agenda, n_rows = Agenda.of(sizes), len(sizes)
    in_rounds = method not in CAN_INVERT
    schedule = (Rounds if in_rounds else Greedy).among(n_rows)
    if metric is None or method in STORED_METHODS:
        n_workers = workers_for(20 * n_rows**2)
        costs = (
            given_costs(x, n_rows, method not in STORED_METHODS)
            if metric is None
            else measured_costs(x, metric)
        )
        first = Triangle.of(*costs, method, n_workers)
        return CpuMerging(agenda, schedule, lambda last: last.compacted() if last else first, n_workers)
    n_workers, centroids = workers_for(n_rows**2 * (x.width + 8)), Centroids.of(x.values, agenda, method)
    frame = Frame.around(Rows(x.backend, centroids.rows, x.extent))
    build = partial(
        _centroid_space, centroids, frame, agenda, n_workers, 1 if in_rounds else _SINGLE_SEEKER_COST
    )
    return CpuMerging(agenda, schedule, build, n_workers)


def _centroid_space(
    centroids: Centroids,
    frame: Frame,
    agenda: Agenda,
    n_workers: int,
    handicap: int,
    last: Boxes | Panels | None,
) -> Boxes | Panels:
    live, width = agenda.live_names(), centroids.width

    def boxes_among(names: np.ndarray, allowance: float) -> Boxes | None:
        boxes = Boxes.of(centroids, names, n_workers)
        is_quicker = boxes.search_work < allowance * handicap * len(names) * (width + 8)
        return boxes if is_quicker or width <= _NARROW else None

    if width <= _NARROW or isinstance(last, Boxes):
        is_worth_trying = True
    elif last is not None or len(live) < _SAMPLE * (1 if width <= _WIDEST_UNSAMPLED else 2):
        is_worth_trying = False
    else:
        sample = live[:: len(live) // _SAMPLE]
        is_worth_trying = width <= _WIDEST_UNSAMPLED or boxes_among(sample, _SAMPLE_ADVANTAGE) is not None
    boxes = boxes_among(live, 1) if is_worth_trying else None
    if boxes is None:
        return Panels.of(centroids, frame, agenda, n_workers)
    if not agenda.counts[SEARCHES]:
        agenda.seekers[:] = boxes.tree.rows[
            : len(live)
        ]  # neighbours in turn, here and in the rounds that follow
    return boxes
