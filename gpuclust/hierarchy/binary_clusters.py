"""The first step of condensing: clusters of a least size, grown along sorted edges one edge at a time.

Rows gather in small groups. A group that reaches the least size becomes a leaf cluster, a group that meets a
cluster *falls* into it, and two clusters that meet form a split. Ties are left to `condense`.

Each row has a link and a basin, side by side so that one cache miss fetches both:

    basin < 0, link < 0      it leads a group of -link rows
    basin < 0, link >= 0     it follows the row `link`
    basin >= 0               it fell at the edge `link`, and no split lies between it and the leaf `basin`
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, pointers, prefetch
from gpuclust.backends.search_protocol import Edges

_AHEAD = 8
_EDGES_PER_CALL = 2**22  # Ctrl-C is noticed between calls


class BinaryClusters(NamedTuple):
    """All int32. Clusters are numbered as they form, so the last is the root."""

    rows: Any  # (rows, 2): link and basin
    events: Any  # (edges, 2): the cluster into which rows fall at this edge, and how many; perhaps none
    first_edges: Any  # where each cluster forms
    n_falls: Any  # the edges at which groups fall into it after that
    split_clusters: Any
    split_children: Any  # (splits, 2)
    split_basins: Any  # (splits, 2): of the two ends of its edge


def binary_clusters(edges: Edges, least_size: int) -> BinaryClusters:
    """`least_size` is from 2 to the number of rows."""
    n_edges = len(edges.lows)
    most_leaves = (n_edges + 1) // least_size
    found = BinaryClusters(
        np.full((n_edges + 1, 2), -1, np.int32),
        np.zeros((n_edges, 2), np.int32),
        np.empty(2 * most_leaves, np.int32),
        np.zeros(2 * most_leaves, np.int32),
        np.empty(most_leaves, np.int32),
        np.empty((most_leaves, 2), np.int32),
        np.empty((most_leaves, 2), np.int32),
    )
    leaders, counts = np.empty(2 * most_leaves, np.int32), np.zeros(2, np.int64)
    for start in range(0, n_edges, _EDGES_PER_CALL):
        _grow(edges.lows, edges.highs, start, least_size, found, leaders, counts)
    _settle(found.rows)
    n_clusters, n_splits = counts.tolist()
    return BinaryClusters(
        *found[:2], *(each[:n_clusters] for each in found[2:4]), *(each[:n_splits] for each in found[4:])
    )


@inner
def leader_of(leaders: Pointer, member: Any) -> int:
    """The root in a union-find forest whose roots lead themselves."""
    while leaders[member] != member:
        leaders[member] = leaders[leaders[member]]
        member = np.int64(leaders[member])
    return member


@inner
def _head_of(rows: Pointer, row: Any) -> int:
    """The leader of the row's group, or else a row that knows where the group fell."""
    head = row
    while rows[2 * head + 1] < 0 and rows[2 * head] >= 0:
        head = np.int64(rows[2 * head])
    if rows[2 * head + 1] >= 0:
        rows[2 * row], rows[2 * row + 1] = rows[2 * head], rows[2 * head + 1]
    return head


@inner
def _prefetch_link(rows: Pointer, row: int) -> None:
    prefetch(rows, 2 * (rows[2 * row] if rows[2 * row + 1] < 0 and rows[2 * row] >= 0 else row))


@kernel
def _grow(
    low_ends: np.ndarray,
    high_ends: np.ndarray,
    start: int,
    least_size: int,
    arrays: BinaryClusters,
    cluster_leaders: np.ndarray,
    counts: np.ndarray,
) -> None:
    lows, highs, out, leaders = (
        pointers(low_ends),
        pointers(high_ends),
        pointers(arrays),
        pointers(cluster_leaders),
    )
    rows, last, n_clusters, n_splits = out.rows, len(low_ends) - 1, counts[0], counts[1]
    for edge in range(start, min(start + _EDGES_PER_CALL, last + 1)):
        soon, later = min(edge + _AHEAD, last), min(edge + 2 * _AHEAD, last)
        prefetch(rows, 2 * lows[later])
        prefetch(rows, 2 * highs[later])
        _prefetch_link(rows, np.int64(lows[soon]))
        _prefetch_link(rows, np.int64(highs[soon]))

        one, other = _head_of(rows, np.int64(lows[edge])), _head_of(rows, np.int64(highs[edge]))
        if rows[2 * one] < rows[2 * other]:  # so `other` is a group if either is, and the larger of two
            one, other = other, one
        basin, size = np.int64(rows[2 * one + 1]), -np.int64(rows[2 * other])
        if basin < 0:
            size -= rows[2 * one]
            if size < least_size:
                rows[2 * one], rows[2 * other] = other, -size
                continue
            basin = cluster = n_clusters
            rows[2 * one], rows[2 * one + 1] = edge, basin
        elif size > 0:
            cluster = leader_of(leaders, basin)
            out.n_falls[cluster] += 1
        else:
            cluster = out.split_clusters[n_splits] = n_clusters
            for side in range(2):
                basin = np.int64(rows[2 * (other if side else one) + 1])
                child = leader_of(leaders, basin)
                out.split_basins[2 * n_splits + side], out.split_children[2 * n_splits + side] = basin, child
                leaders[child] = cluster
            n_splits += 1
        if cluster == n_clusters:
            leaders[cluster], out.first_edges[cluster] = cluster, edge
            n_clusters += 1
        if size > 0:
            rows[2 * other], rows[2 * other + 1] = edge, basin
            out.events[2 * edge], out.events[2 * edge + 1] = cluster, size
    counts[0], counts[1] = n_clusters, n_splits


@kernel
def _settle(states: np.ndarray) -> None:
    """Tell every row where it fell."""
    rows, last = pointers(states), len(states) - 1
    for row in range(last + 1):
        _prefetch_link(rows, min(row + 2 * _AHEAD, last))
        _head_of(rows, row)
