"""Centres as the filter meets them: in float32, and in groups that share a lower bound."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.coarse import CoarseRows, coarsen
from gpuclust.backends.cpu.filter import Frame, prepare_center
from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, pointers
from gpuclust.backends.cpu.tile import ROW_GROUP, round_up
from gpuclust.backends.host_memory import LEAST_ROW_STATE, row_state_limit

_MOST_GROUPS = 32


class Centers(NamedTuple):
    """Slot s holds centre `ids[s]`, and group g the slots from `g * group_size`. Spare slots come last."""

    values: Any  # float64, by centre, padded to whole row groups
    size: int
    doubled: Any  # -2 c by slot
    shares: Any  # of the low estimate, by slot
    coarse: CoarseRows  # `doubled` again, if `has_coarse`
    has_coarse: bool
    ids: Any
    slots: Any  # by centre, as is the next
    group_of: Any
    group_size: int
    n_groups: int

    @classmethod
    def arrange(cls, centers: np.ndarray, grouped: bool, has_coarse: bool = False) -> "Centers":
        count, width = centers.shape
        n_slots = round_up(count, ROW_GROUP)
        group_size = _group_size(count, width) if grouped else n_slots
        ids = _nearby_order(centers, np.arange(count, dtype=np.int32), group_size)
        slots = np.empty(count, np.int32)
        slots[ids] = np.arange(count)
        values = np.zeros((n_slots, width))
        values[:count] = centers
        doubled, shares = np.zeros((n_slots, width), np.float32), np.empty(count, np.float32)
        coarse = CoarseRows.room_for(n_slots if has_coarse else 0, width)
        groups = slots // group_size, group_size, -(-count // group_size)
        return cls(values, count, doubled, shares, coarse, has_coarse, ids, slots, *groups)


def _group_size(count: int, width: int) -> int:
    """Meeting a group should cost a row more than being packed for it; bounds take no more room than rows."""
    worthwhile = 12 + 1000 // (width + 6)
    affordable = 1 + (row_state_limit() - LEAST_ROW_STATE) // 4
    n_groups = max(1, min(count // worthwhile, _MOST_GROUPS, max(width, 4), affordable))
    return round_up(-(-count // n_groups), ROW_GROUP)


def _nearby_order(centers: np.ndarray, ids: np.ndarray, group_size: int) -> np.ndarray:
    """Halve the centres across a long axis until they fit in groups. The order affects only speed."""
    if len(ids) <= group_size:
        return ids
    moved = centers[ids] - centers[ids].mean(axis=0)
    axis = moved[np.einsum("ij,ij->i", moved, moved).argmax()]
    for _ in range(2):  # power iteration, without BLAS, whose threads would spin beside ours
        axis = np.einsum("ij,i->j", moved, np.sign(np.einsum("ij,j->i", moved, axis)))
    ids = ids[np.einsum("ij,j->i", moved, axis).argsort()]
    half = round_up(len(ids) // 2, group_size)
    return np.concatenate([_nearby_order(centers, part, group_size) for part in (ids[:half], ids[half:])])


@kernel
def prepare_centers(frame: Frame, centers: Centers) -> None:
    """Bring the float32 copies up to date with `values`."""
    frame, centers = pointers(frame), pointers(centers)
    for slot in range(centers.size):
        center = at(centers.values, centers.ids[slot] * frame.width)
        centers.shares[slot] = prepare_center(frame, center, at(centers.doubled, slot * frame.width))
        if centers.has_coarse:
            coarsen(frame, at(centers.doubled, slot * frame.width), centers.coarse, slot)
