"""Tree sums, and draws that descend them. A tree is a heap: node i has the children 2 i and 2 i + 1."""

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import Pointer, at, frozen, pointers
from gpuclust.backends.cpu.simd import BLOCK_COLUMNS, lane_sum, load_part


def leaf_count(count: int) -> int:
    return 1 << (count - 1).bit_length()


@inner
def sum_up(tree: Pointer, n_leaves: int) -> float:
    """Fill in the nodes above the leaves, and return the root."""
    size = n_leaves >> 1
    while size:
        for node in range(size, 2 * size):
            tree[node] = tree[2 * node] + tree[2 * node + 1]
        size >>= 1
    return tree[1]


@inner
def descend(tree: Pointer, n_leaves: int, target: float) -> tuple[int, float]:
    """The leaf that `target` falls into, and what is left of the target there."""
    node = 1
    while node < n_leaves:
        node *= 2
        if target > tree[node] and tree[node + 1] != 0:
            target -= tree[node]
            node += 1
    return node - n_leaves, target


@kernel
def _total(values: np.ndarray, tree: np.ndarray) -> float:
    leaves = at(pointers(tree), tree.size // 2)
    for start in range(0, values.size, BLOCK_COLUMNS):
        leaves[start // BLOCK_COLUMNS] = lane_sum(load_part(pointers(values), start, values.size - start))
    return sum_up(pointers(tree), tree.size // 2)


def total(values: np.ndarray, weights: np.ndarray | None) -> float:
    tree = np.zeros(2 * leaf_count(-(-len(values) // BLOCK_COLUMNS)))
    return _total(frozen(values if weights is None else values * weights), tree)
