"""From merges, or a spanning tree's edges, to SciPy's linkage matrix."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, pointers, prefetch
from gpuclust.backends.merge_protocol import Merges
from gpuclust.backends.search_protocol import Edges
from gpuclust.hierarchy.edge_order import in_order

_AHEAD = 16
_NONE = -1


def by_cost(merges: Merges) -> Merges:
    """In rising order of (cost, low, high).

    Rounding can make a merge cheaper than one below it. It then waits for that one, and takes its cost.
    """
    costs, lows, highs = in_order(Edges(*merges))
    result = Merges(np.empty_like(costs), np.empty_like(lows), np.empty_like(highs))
    states = np.full((len(costs) + 1, 4), _NONE, np.int32)
    _after_their_parts(merges.lows, merges.highs, Merges(costs, lows, highs), states, result)
    return result


@kernel
def _after_their_parts(
    lows: np.ndarray, highs: np.ndarray, rising: Merges, states: np.ndarray, out: Merges
) -> None:
    """A merge is known by its `high`, which ends there."""
    latest, parent, awaited, own_low = 0, 1, 2, 3
    for step in range(len(lows)):
        low, high = lows[step], highs[step]
        states[high, own_low], states[high, awaited] = low, 1  # its own turn
        for name in (low, high):
            if states[name, latest] != _NONE:
                states[states[name, latest], parent] = high
                states[high, awaited] += 1
        states[low, latest] = high
    done = 0
    for turn in range(len(lows)):
        prefetch(pointers(states), 4 * np.int64(rising.highs[min(turn + _AHEAD, len(lows) - 1)]))
        merge = rising.highs[turn]
        while merge != _NONE:
            states[merge, awaited] -= 1
            if states[merge, awaited]:
                break
            out.costs[done], out.lows[done], out.highs[done] = (
                rising.costs[turn],
                states[merge, own_low],
                merge,
            )
            merge, done = states[merge, parent], done + 1


def linkage_matrix(
    lefts: np.ndarray, rights: np.ndarray, heights: np.ndarray, keeps_sides: bool
) -> np.ndarray:
    """Step i joins the clusters that hold two rows. Unless it `keeps_sides`, the lower number comes first."""
    matrix, groups = np.empty((len(heights), 4)), np.empty((len(heights) + 1, 2), np.int32)
    matrix[:, 2], groups[:] = heights, _NONE
    _link(lefts, rights, keeps_sides, groups, matrix)
    return matrix


@inner
def _leader(groups: Pointer, row: Any) -> Any:
    while groups[2 * row] >= 0:
        above = np.int64(groups[2 * row])
        if groups[2 * above] < 0:
            return above
        groups[2 * row] = groups[2 * above]
        row = np.int64(groups[2 * above])
    return row


@kernel
def _link(
    lefts: np.ndarray, rights: np.ndarray, keeps_sides: bool, state: np.ndarray, out: np.ndarray
) -> None:
    """A row's state is the row that it follows, or minus the size of its group; and the group's last step."""
    groups, n_steps = pointers(state), len(lefts)
    for step in range(n_steps):
        for ends in (lefts, rights):
            prefetch(groups, 2 * np.int64(ends[min(step + 2 * _AHEAD, n_steps - 1)]))
            prefetch(
                groups, 2 * np.int64(max(groups[2 * np.int64(ends[min(step + _AHEAD, n_steps - 1)])], 0))
            )
        a, b = _leader(groups, np.int64(lefts[step])), _leader(groups, np.int64(rights[step]))
        left = a if groups[2 * a] == -1 else n_steps + 1 + groups[2 * a + 1]
        right = b if groups[2 * b] == -1 else n_steps + 1 + groups[2 * b + 1]
        out[step, 0], out[step, 1] = (left, right) if keeps_sides else (min(left, right), max(left, right))
        larger, smaller = (a, b) if groups[2 * a] <= groups[2 * b] else (b, a)
        groups[2 * larger] += groups[2 * smaller]
        groups[2 * smaller], groups[2 * larger + 1], out[step, 3] = larger, step, -groups[2 * larger]
