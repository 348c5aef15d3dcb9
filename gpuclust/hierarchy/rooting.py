"""Which way the edges of a tree point, seen from one of its nodes."""

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import pointers


def far_sides(ends: np.ndarray, n_nodes: int, root: int) -> np.ndarray:
    """For each pair of int32 `ends`, 0 or 1: the one farther from the root. A node may have no edge."""
    sides = np.empty(len(ends), np.int8)
    _peel(ends, np.zeros((n_nodes, 2), np.int32), root, sides)
    return sides


@kernel
def _peel(pairs: np.ndarray, nodes: np.ndarray, root: int, sides: np.ndarray) -> None:
    """Remove leaves until only the root is left. The XOR of a leaf's edge numbers is its one edge."""
    ends, state = pointers(pairs), pointers(nodes)  # each node's count of edges, and that XOR
    for end in range(2 * len(sides)):
        state[2 * ends[end]] += 1
        state[2 * ends[end] + 1] ^= end >> 1
    for start in range(len(nodes)):
        node = start
        while state[2 * node] == 1 and node != root:
            edge = state[2 * node + 1]
            sides[edge] = ends[2 * edge + 1] == node
            state[2 * node] = 0
            node = ends[2 * edge] ^ ends[2 * edge + 1] ^ node
            state[2 * node] -= 1
            state[2 * node + 1] ^= edge
