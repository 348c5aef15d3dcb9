"""DBSCAN by sweeps, over the distinct rows only."""

from typing import Any

import cupy
import numpy as np

from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.search.components import core_thresholds, find_components, label_cores
from gpuclust.backends.cuda.search.items import for_items
from gpuclust.backends.cuda.search.keys import Kind
from gpuclust.backends.cuda.search.row_lists import Distinct, all_rows, select_rows
from gpuclust.backends.cuda.search.sweep import Sweep, Task, equal_limits
from gpuclust.backends.protocol import Array
from gpuclust.backends.search_protocol import DenseComponents

SWEEP_PAIRS = Kernel("sweep_search.cu", "sweep_pairs")
SWEEP_CORES = Kernel("sweep_search.cu", "sweep_cores")
SWEEP_LINKS = Kernel("sweep_search.cu", "sweep_links")
SWEEP_LABELS = Kernel("sweep_search.cu", "sweep_labels")
LINK_LISTED = Kernel("components.cu", "link_listed")
LABEL_LISTED = Kernel("components.cu", "label_listed")
FOLLOW_LEADERS = Kernel("components.cu", "follow_leaders")

_LONGEST_LIST = 128


def sweep_components(
    sweep: Sweep, count: int, distinct: Distinct, radius: float, weights: Array | None, needed: int
) -> DenseComponents:
    if weights is None and needed <= _LONGEST_LIST and sweep.is_symmetric:
        found = _in_half_a_sweep(sweep, count, distinct, radius, max(needed, 1))
    else:
        found = _in_three_sweeps(sweep, count, distinct, radius, core_thresholds(weights, needed))
    if distinct.leaders is not None:
        for_items(FOLLOW_LEADERS, count, distinct.leaders, count, *found)
    return found


def label_within(
    sweep: Sweep, queries: Array, radius: float, labels: Array, n_labelled: int, found: Array, reading: Kind
) -> None:
    """Write the lowest label within the radius of each listed query that has one."""
    rows = cupy.argsort(labels, kind="stable")[len(labels) - n_labelled :].astype(np.int32)
    task = Task(SWEEP_LABELS, equal_limits(len(found), radius), lambda _: (labels, found), retires=True)
    sweep.run(task, queries, rows, reading)


def _in_half_a_sweep(
    sweep: Sweep, count: int, distinct: Distinct, radius: float, needed: int
) -> DenseComponents:
    assert distinct.weights is not None
    parents, totals = all_rows(count), distinct.weights.copy().view(np.uint64)
    lists = cupy.zeros(count, np.int32), cupy.empty((count, needed), np.int32)
    counting = distinct.places, distinct.weights, needed, totals, *lists
    _join_sets(sweep, SWEEP_PAIRS, distinct.rows, radius, parents, *counting)
    for_items(LINK_LISTED, count, count, needed, totals, *lists, parents)
    found, labels = label_cores(parents, None)
    for_items(LABEL_LISTED, count, count, needed, *lists, labels, found.labels)
    return found


def _in_three_sweeps(
    sweep: Sweep, count: int, distinct: Distinct, radius: float, thresholds: tuple[int, int]
) -> DenseComponents:
    """Count, link and label, with no lists: a row may have any number of light neighbours."""
    parents = cupy.full(count, -1, np.int32)
    counting = distinct.weights, *thresholds, cupy.zeros(count, np.int64), parents
    task = Task(SWEEP_CORES, equal_limits(count, radius), lambda _: counting, retires=True)
    sweep.run(task, distinct.rows, distinct.rows)
    cores, others = (select_rows(distinct.rows, parents, negative) for negative in (False, True))
    _join_sets(sweep, SWEEP_LINKS, cores, radius, parents)
    found, labels = label_cores(parents, None)
    label_within(sweep, others, radius, labels, len(cores), found.labels, Kind.MIRRORED_ENTRY)
    return found


def _join_sets(
    sweep: Sweep, kernel: Kernel, rows: Array, radius: float, parents: Array, *others: Any
) -> None:
    """The filter passes over pairs that earlier steps have put in one set."""
    components = cupy.empty_like(parents)

    def regroup(_: int) -> tuple[Any, ...]:
        find_components(parents, components)
        return parents, *others

    limits = equal_limits(len(parents), radius)
    sweep.run(Task(kernel, limits, regroup, components, meets_once=sweep.is_symmetric), rows, rows)
