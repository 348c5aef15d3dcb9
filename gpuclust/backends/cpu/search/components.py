"""Disjoint sets that threads may join at once, and DBSCAN's numbers for them.

A parent is never above its child, so no interleaving can make a cycle, and whatever a thread reads is an
ancestor. Only a root's parent needs an atomic change.
"""

import numpy as np

from gpuclust.backends.cpu.jit import inlined, inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, at, compare_and_swap, pointers
from gpuclust.backends.cpu.search.tree import NO_ROW

NO_LABEL = NO_ROW  # above every label


@inlined
def find(parents: Pointer, item: int) -> int:
    parent = parents[item]
    while parents[parent] != parent:
        above = parents[item] = parents[parent]
        item, parent = above, parents[above]
    return parent


@inner
def unite(parents: Pointer, first: int, second: int) -> bool:
    """Whether they were apart."""
    while True:
        first, second = find(parents, first), find(parents, second)
        if first == second:
            return False
        if compare_and_swap(at(parents, max(first, second)), max(first, second), min(first, second)):
            return True


@kernel
def _find_lowest_rows(parents: np.ndarray, is_core: np.ndarray, rows: np.ndarray, lowest: np.ndarray) -> int:
    """Turn each core item's parent into its set's number, in the order of the roots, and count the sets."""
    n_sets, count = 0, parents.size
    parents, is_core, rows, lowest = pointers(parents), pointers(is_core), pointers(rows), pointers(lowest)
    for item in range(count):
        if not is_core[item]:
            parents[item] = -1
        elif parents[item] == item:
            parents[item], lowest[n_sets] = n_sets, rows[item]
            n_sets += 1
        else:
            number = parents[item] = parents[parents[item]]
            lowest[number] = min(lowest[number], rows[item])
    return n_sets


def number_components(parents: np.ndarray, is_core: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Int32 labels by item, in the order of the sets' lowest rows, or NO_LABEL. Uses up `parents`."""
    lowest = np.empty(len(parents), np.int32)
    n_sets = _find_lowest_rows(parents, is_core, rows, lowest)
    labels = np.full(n_sets + 1, NO_LABEL, np.int32)
    labels[lowest[:n_sets].argsort()] = np.arange(n_sets)
    return labels.take(parents)


def with_noise(labels: np.ndarray) -> np.ndarray:
    """Labels as the protocol gives them."""
    return np.where(labels == NO_LABEL, -1, labels.astype(np.int64))
