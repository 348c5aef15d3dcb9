"""Flat clusters from a condensed tree, and each row's label and scores."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import pointers
from gpuclust.hierarchy.condense import CondensedTree


class FlatClusters(NamedTuple):
    labels: Any  # for each row
    probabilities: Any
    outlier_scores: Any
    persistences: Any  # for each label
    reaches: Any  # the height up to which a cluster holds together; it excludes this, unless it is the root
    is_root: bool


def select_clusters(
    tree: CondensedTree, method: str, allow_root: bool, epsilon: float, most_rows: int
) -> FlatClusters:
    """As scikit-learn's HDBSCAN does, by excess of mass ("eom") or "leaf"."""
    count, n_rows = len(tree.parents), len(tree.owners)
    masses, is_chosen = tree.stabilities.copy(), np.ones(count, np.bool_)
    if method == "eom":
        is_chosen = tree.sizes <= most_rows
        is_chosen[0] = allow_root and tree.sizes[1:][tree.parents[1:] == 0].sum() <= most_rows
        _weigh(tree.parents, masses, np.zeros((count, 2)), is_chosen)
    else:
        is_chosen[tree.parents] = False  # the root too, which is its own parent
    numbers = np.empty(count, np.int64)
    _number_topmost(tree.parents, is_chosen, numbers)
    if epsilon and not is_chosen[0]:
        _rise(tree.parents, tree.births, epsilon, allow_root, is_chosen)
        _number_topmost(tree.parents, is_chosen, numbers)

    chosen, is_root = np.flatnonzero(is_chosen), bool(is_chosen[0])
    reaches = np.array([epsilon or tree.ends[0]]) if is_root else tree.births[chosen]
    flat = FlatClusters(
        np.empty(n_rows, np.int64), np.empty(n_rows), np.empty(n_rows), None, reaches, is_root
    )
    by_cluster = np.column_stack([numbers, np.append(tree.ends[chosen], 0)[numbers], tree.depths])
    _score_rows(tree.owners, tree.heights, by_cluster, reaches[0] if is_root else math.inf, *flat[:3])

    sizes = np.array([np.count_nonzero(flat.labels == 0)]) if is_root else tree.sizes[chosen]
    if not (0 < tree.depths[0] < math.inf and sizes.all()):
        return flat._replace(persistences=np.ones(np.count_nonzero(sizes)))
    return flat._replace(persistences=masses[chosen] / (sizes * (tree.unit / tree.depths[0])))


@kernel
def _weigh(parents: np.ndarray, masses: np.ndarray, sums: np.ndarray, is_chosen: np.ndarray) -> None:
    """Keep each cluster that is as stable as the best choice among its descendants. Others take that mass.

    `sums` carries each rounding error along, so that the order of siblings does not decide.
    """
    for cluster in range(len(parents) - 1, -1, -1):
        below = sums[cluster, 0] + sums[cluster, 1]
        if below > masses[cluster] or not is_chosen[cluster]:
            is_chosen[cluster], masses[cluster] = False, below
        parent = parents[cluster]
        larger, smaller = max(sums[parent, 0], masses[cluster]), min(sums[parent, 0], masses[cluster])
        sums[parent, 0] = larger + smaller
        if larger < math.inf:
            sums[parent, 1] += smaller - (sums[parent, 0] - larger)


@kernel
def _number_topmost(parents: np.ndarray, is_chosen: np.ndarray, numbers: np.ndarray) -> None:
    """Drop the chosen that lie in another. Give each cluster the number of the one that holds it, or -1."""
    count = 0
    for cluster in range(len(parents)):
        numbers[cluster] = numbers[parents[cluster]] if cluster else -1
        if numbers[cluster] >= 0:
            is_chosen[cluster] = False
        elif is_chosen[cluster]:
            numbers[cluster] = count
            count += 1


@kernel
def _rise(
    parents: np.ndarray, births: np.ndarray, epsilon: float, allow_root: bool, is_chosen: np.ndarray
) -> None:
    """For each chosen cluster born below epsilon, also choose its first ancestor born above."""
    for start in range(1, len(parents)):
        if is_chosen[start] and births[start] < epsilon:
            cluster = np.int64(parents[start])
            while (cluster or allow_root) and not is_chosen[
                cluster
            ]:  # else an earlier climb went on from here
                is_chosen[cluster] = True
                if births[cluster] > epsilon:
                    break
                cluster = np.int64(parents[cluster])


@kernel
def _score_rows(
    owners: np.ndarray,
    heights: np.ndarray,
    by_cluster: np.ndarray,
    highest: float,
    labels: np.ndarray,
    probabilities: np.ndarray,
    outlier_scores: np.ndarray,
) -> None:
    """`by_cluster` holds the label, the end of the cluster with that label, and the cluster's own depth."""
    facts = pointers(by_cluster)
    for row in range(len(owners)):
        first, height = 3 * owners[row], heights[row]
        label, end, depth = facts[first] if height <= highest else -1.0, facts[first + 1], facts[first + 2]
        labels[row] = np.int64(label)
        probabilities[row] = 0.0 if label < 0 else 1.0 if height <= end else end / height
        outlier_scores[row] = 0.0 if height <= depth else 1 - depth / height
