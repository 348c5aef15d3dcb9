"""HDBSCAN's condensed tree, with all edges of one height removed together.

As the height falls, a cluster sheds the pieces below the least size. It goes on while one piece is large
enough, splits when several are, and ends when none is. That depends only on the components at each height, so
on neither the order of the rows nor the choice among equally light spanning trees.

`binary_clusters` takes tied edges one by one. Here its clusters that last for no height are dissolved, and a
split that is then left with one child becomes part of that child.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import at, pointers, prefetch
from gpuclust.backends.search_protocol import Edges
from gpuclust.hierarchy.binary_clusters import BinaryClusters, binary_clusters
from gpuclust.hierarchy.rooting import far_sides

_AHEAD = 16


class CondensedTree(NamedTuple):
    """Cluster 0 is the root, and parents come before their children. A density is `unit / height`."""

    owners: Any  # for each row, the last cluster that holds it
    heights: Any  # for each row, where it leaves that cluster
    parents: Any
    births: Any  # the height at which a cluster leaves its parent; infinite for the root
    ends: Any  # the height at which it splits or vanishes
    depths: Any  # the lowest end among it and its descendants
    sizes: Any
    stabilities: Any  # the sum, over its rows, of the densities through which they stay in it
    unit: float


class _Lineage(NamedTuple):
    """For each binary cluster."""

    bottoms: Any
    tops: Any
    parents: Any
    keepers: Any  # the binary cluster that stands for the true one of which it is a part
    ranks: Any  # its depth in the whole dendrogram, then its place from the left, in one number
    n_leaves: Any
    n_lasting: Any  # children, looking through those that last for no height


def condense(edges: Edges, min_cluster_size: int) -> CondensedTree:
    """From a spanning tree's sorted edges, whose keys are their heights."""
    heights, n_rows = edges.keys, len(edges.keys) + 1
    binary = binary_clusters(edges, min(min_cluster_size, n_rows))
    count = len(binary.first_edges)
    lineage = _Lineage(
        heights[binary.first_edges],
        np.full(count, np.inf),
        np.full(count, count - 1, np.int64),
        np.empty(count, np.int64),
        np.zeros(count, np.int64),
        np.ones(count, np.int64),
        np.zeros(count, np.int64),
    )
    _trace(binary, far_sides(binary.split_basins, count, int(binary.rows[0, 1])), lineage)

    # scikit-learn numbers clusters breadth first through the dendrogram, with the side of row 0 on the left.
    kept = np.flatnonzero(lineage.keepers == np.arange(count))
    kept = kept[lineage.ranks[kept].argsort()]
    numbers = np.empty(count, np.int32)
    numbers[kept] = np.arange(len(kept))
    numbers = numbers[lineage.keepers]
    numbers_above = numbers[lineage.parents]

    lowest = heights[min(int(heights.searchsorted(0, "right")), n_rows - 2)]
    tree = CondensedTree(
        np.empty(n_rows, np.int32),
        np.empty(n_rows),
        numbers_above[kept],
        lineage.tops[kept],
        np.empty(len(kept)),
        np.full(len(kept), np.inf),
        np.zeros(len(kept), np.int64),
        np.empty(len(kept)),
        float(lowest) if 0 < lowest < np.inf else 1.0,  # so that no finite density overflows
    )
    tallies = np.zeros((len(kept), 4))
    _tally(binary, heights, np.column_stack([lineage.tops, numbers, numbers_above]), tallies, tree)
    return tree


@kernel
def _trace(clusters: BinaryClusters, far_children: np.ndarray, arrays: _Lineage) -> None:
    binary, out, root = pointers(clusters), pointers(arrays), len(clusters.first_edges) - 1
    for split in range(len(far_children)):
        parent = binary.split_clusters[split]
        out.n_leaves[parent] = 0
        for side in range(2):
            child = binary.split_children[2 * split + side]
            out.parents[child], out.tops[child] = parent, out.bottoms[parent]
            out.n_leaves[parent] += out.n_leaves[child]
            out.n_lasting[parent] += 1 if out.bottoms[child] < out.tops[child] else out.n_lasting[child]
    out.keepers[root] = root
    for split in range(len(far_children) - 1, -1, -1):
        parent = binary.split_clusters[split]
        rank = out.ranks[parent] + ((binary.n_falls[parent] + 1) << 32)
        for turn in range(2):
            child = binary.split_children[2 * split + (turn ^ far_children[split] ^ 1)]
            lasts = out.bottoms[child] < out.tops[child]
            out.keepers[child] = child if lasts and out.n_lasting[parent] > 1 else out.keepers[parent]
            if not lasts:
                out.n_lasting[child] = out.n_lasting[parent]  # its children are its parent's
            out.ranks[child] = rank
            rank += out.n_leaves[child]


@inner
def _drop(higher: float, lower: float) -> float:
    return higher - lower if higher > lower else 0.0  # both may be infinite


@kernel
def _tally(
    clusters: BinaryClusters,
    heights: np.ndarray,
    fates: np.ndarray,
    tallies: np.ndarray,
    arrays: CondensedTree,
) -> None:
    """`fates` holds each binary cluster's top, its true cluster, and that of rows which fall at its top.

    A cluster's tally is its own rows so far, the density and height at which the last and first fell, and
    their stability down to that density. That grows once for each height, so no order of ties can round it.
    """
    binary, tree, levels, last = pointers(clusters), pointers(arrays), pointers(heights), len(heights) - 1
    for edge in range(last + 1):
        prefetch(pointers(fates), 3 * binary.events[2 * min(edge + _AHEAD, last)])
        if binary.events[2 * edge + 1]:
            fate, height = at(pointers(fates), 3 * binary.events[2 * edge]), levels[edge]
            owner = binary.events[2 * edge] = np.int64(fate[2] if height == fate[0] else fate[1])
            tally, density = at(pointers(tallies), 4 * owner), tree.unit / height
            tally[2] = tally[2] if tally[0] else height
            tally[3] += tally[0] * _drop(tally[1], density)
            tally[0], tally[1] = tally[0] + binary.events[2 * edge + 1], density
    for row in range(last + 2):
        edge = binary.rows[2 * row]
        tree.owners[row], tree.heights[row] = binary.events[2 * edge], levels[edge]

    for cluster in range(len(tallies) - 1, -1, -1):
        tally, first_density = at(pointers(tallies), 4 * cluster), tree.unit / tree.births[cluster]
        tree.stabilities[cluster] = tally[3] + tally[0] * _drop(tally[1], first_density)
        if tree.sizes[cluster]:  # so far, of its children
            last_density = tree.unit / tree.ends[cluster]
            tree.stabilities[cluster] += tree.sizes[cluster] * _drop(last_density, first_density)
        else:
            tree.ends[cluster] = tree.depths[cluster] = tally[2]
        tree.sizes[cluster] += np.int64(tally[0])
        if cluster:
            parent = tree.parents[cluster]
            tree.sizes[parent] += tree.sizes[cluster]
            tree.ends[parent] = tree.births[cluster]
            tree.depths[parent] = min(tree.depths[parent], tree.depths[cluster])


def as_table(tree: CondensedTree, row_numbers: np.ndarray, root_number: int) -> np.ndarray:
    """One record for each row and each cluster but the root, in rising order of parent, density and child."""
    parents = root_number + np.concatenate([tree.owners, tree.parents[1:]], dtype=np.int64)
    children = np.concatenate([row_numbers, root_number + np.arange(1, len(tree.parents))])
    with np.errstate(divide="ignore", over="ignore"):
        densities = 1 / np.concatenate([tree.heights, tree.births[1:]])
    sizes = np.concatenate([np.ones(len(row_numbers), np.int64), tree.sizes[1:]])
    order = np.lexsort((densities, parents))
    table = np.empty(
        len(order), [("parent", "i8"), ("child", "i8"), ("lambda_val", "f8"), ("child_size", "i8")]
    )
    for name, column in zip(table.dtype.names or (), (parents, children, densities, sizes), strict=True):
        table[name] = column[order]
    return table
