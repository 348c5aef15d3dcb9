"""The components of a spanning tree below one height: DBSCAN without border rows."""

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import pointers
from gpuclust.backends.search_protocol import Edges
from gpuclust.hierarchy.binary_clusters import leader_of
from gpuclust.hierarchy.rooting import far_sides


def components_below(edges: Edges, height: float, least_size: int) -> np.ndarray:
    """Labels from sorted edges whose keys are heights; -1 in components below the least size."""
    n_rows, ends = len(edges.keys) + 1, np.column_stack([edges.lows, edges.highs])
    sides, leaders = far_sides(ends, n_rows, 0), np.arange(n_rows, dtype=np.int32)
    _join(ends, sides[: edges.keys.searchsorted(height)], leaders, np.zeros(n_rows, np.int8))
    is_cluster = np.bincount(leaders, minlength=n_rows) >= max(least_size, 1)
    return np.where(is_cluster, is_cluster.cumsum() - 1, -1)[leaders]


@kernel
def _join(ends: np.ndarray, sides: np.ndarray, members: np.ndarray, ranks: np.ndarray) -> None:
    """Union by rank. Leaders number the clusters, so ranks and ties go as they do in scikit-learn."""
    leaders = pointers(members)
    for edge in range(len(sides)):
        near = leader_of(leaders, np.int64(ends[edge, 1 - sides[edge]]))
        far = leader_of(leaders, np.int64(ends[edge, sides[edge]]))
        ranks[near] = max(ranks[near], 1)
        if ranks[far] < ranks[near]:
            leaders[far] = near
        else:
            leaders[near] = far
            ranks[far] += ranks[far] == ranks[near]
    for row in range(len(members)):
        leaders[row] = leader_of(leaders, row)
