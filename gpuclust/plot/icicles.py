"""`condensed_tree`."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from gpuclust.backends.device_arrays import to_host
from gpuclust.plot.canvas import axes_for, cluster_count, colors_of, thinned

_MOST_NAMED = 30
_GAPS = 0.3  # of the rows, in all


def condensed_tree(model: Any, *, max_leaves: int = 60, ax: Axes | None = None) -> Axes:
    """Draw HDBSCAN's tree as icicles, each as wide as the rows that it holds at a density.

    The selected clusters are coloured as in `clusters`, and the rest is grey.

    Parameters
    ----------
    model : a fitted `HDBSCAN`
    max_leaves : int, default=60
        Of a larger tree, only so many of the largest branches are drawn; the others melt into their parents.
    ax : Axes, default=None

    Examples
    --------
    >>> from gpuclust import HDBSCAN, plot
    >>> plot.condensed_tree(HDBSCAN(min_cluster_size=3).fit([[0], [1], [2], [20], [21], [23]])).get_title()
    '2 clusters selected'
    """
    if not isinstance(max_leaves, Integral) or max_leaves < 1:
        raise ValueError(f"max_leaves must be a whole number from 1 up, not {max_leaves!r}.")
    if not hasattr(model, "labels_") or (records := getattr(model, "condensed_tree_", None)) is None:
        raise ValueError(f"Expected a fitted HDBSCAN, but this {type(model).__name__} has no condensed tree.")
    labels = to_host(model.labels_)
    tree = _Tree(records, labels)
    tree.simplify(max_leaves)
    middles, branches = tree.middles(), np.arange(len(tree.sizes))

    # A branch loses its own rows one by one, and those of a child all at once.
    owners, ends = np.append(tree.owners, tree.parents[1:]), np.append(tree.densities, tree.births[1:])
    counts, order = np.append(np.ones(len(tree.owners)), tree.sizes[1:]), np.lexsort((ends, owners))
    outlines = [
        _outline(middles[branch], tree.births[branch], ends[own], counts[own])
        for branch, own in enumerate(np.split(order, owners[order].searchsorted(branches[1:])))
    ]
    ax, colors = axes_for(ax), colors_of(tree.labels)
    ax.add_collection(PolyCollection(outlines, facecolors=colors, edgecolors=colors, linewidths=0.6))
    bars = [
        [(middles[end], tree.births[branch]) for end in (branch, tree.parents[branch])] for branch in branches
    ]
    ax.add_collection(LineCollection(bars, colors="0.3", linewidths=0.6))
    tops = branches[tree.is_selected].tolist()
    tops = tops if len(tops) <= _MOST_NAMED else []
    ax.set_xticks([middles[branch] for branch in tops], [str(tree.labels[branch]) for branch in tops])
    ax.autoscale_view()
    count = int(labels.max(initial=-1)) + 1
    remark = (
        f" (the largest {max_leaves:,} of {tree.n_leaves:,} branches)" if max_leaves < tree.n_leaves else ""
    )
    ax.set(
        ylim=(1.03 * tree.deepest, 0),
        xlabel="cluster (widths count rows)",
        ylabel="density, 1 / distance",
        title=f"{cluster_count(count)} selected{remark}",
    )
    return ax


class _Tree:
    """Branches are numbered from 0, the root, with parents before their children."""

    def __init__(self, records: np.ndarray, labels: np.ndarray) -> None:
        root, densities = len(labels), records["lambda_val"]
        is_row = records["child"] < root
        # Equal rows are infinitely dense, and a few near ones would squeeze the rest against the top.
        finite = densities[np.isfinite(densities) & (densities > 0)]
        self.deepest = min(finite.max(), 2 * np.quantile(finite, 0.99)) if len(finite) else 1.0
        densities = np.minimum(densities, self.deepest)
        self.owners, self.densities = records["parent"][is_row] - root, densities[is_row]
        branches = records["child"][~is_row] - root
        self.parents, self.sizes = np.zeros((2, len(branches) + 1), np.int64)
        self.births = np.zeros(len(branches) + 1)
        self.parents[branches], self.births[branches] = records["parent"][~is_row] - root, densities[~is_row]
        self.sizes[branches], self.sizes[0] = records["child_size"][~is_row], len(self.owners)

        # A branch lies in a cluster if all the rows below it do.
        lowest, highest = np.full(len(self.sizes), root), np.full(len(self.sizes), -1)
        np.minimum.at(lowest, self.owners, labels[records["child"][is_row]])
        np.maximum.at(highest, self.owners, labels[records["child"][is_row]])
        for branch in range(len(branches), 0, -1):
            parent = self.parents[branch]
            lowest[parent] = min(lowest[parent], lowest[branch])
            highest[parent] = max(highest[parent], highest[branch])
        self.labels = np.where(lowest == highest, highest, -1)
        if labels.max() == 0 and (self.labels[self.owners] < 0)[labels[records["child"][is_row]] == 0].any():
            self.labels[:] = 0  # the root was selected, which leaves some of its rows as noise
        self.is_selected = (self.labels >= 0) & (self.labels[self.parents] < 0)
        self.is_selected[0] = self.labels[0] >= 0

    def simplify(self, most_leaves: int) -> None:
        """Melt the smallest side branches into their parents. A split that is then no split goes too."""
        by_size = 1 + np.lexsort((self.labels[1:] < 0, -self.sizes[1:], self.parents[1:]))
        is_side = np.zeros(len(self.sizes), bool)  # any but the largest child of its parent
        is_side[by_size[1:]] = np.diff(self.parents[by_size]) == 0
        sides = np.flatnonzero(is_side)
        self.n_leaves = len(sides) + 1
        # A side branch is larger than any below it, so whatever is kept hangs on something kept.
        is_kept = np.zeros(len(self.sizes), bool)
        is_kept[sides[np.argsort(-self.sizes[sides], kind="stable")[: most_leaves - 1]]] = True
        splits = np.zeros(len(self.sizes), bool)
        splits[self.parents[is_kept]] = True
        is_kept |= ~is_side & splits[self.parents]
        is_melted, keepers = is_side & ~is_kept, np.zeros(len(self.sizes), np.int64)
        is_kept[0], n_kept = True, 1
        for branch, parent in enumerate(self.parents.tolist()[1:], 1):
            is_melted[branch] |= is_melted[parent]
            is_kept[branch] |= self.is_selected[branch] and not is_melted[branch]
            keepers[branch] = n_kept if is_kept[branch] else keepers[parent]
            n_kept += int(is_kept[branch])
        self.owners, self.parents = keepers[self.owners], keepers[self.parents[is_kept]]
        self.births, self.sizes = self.births[is_kept], self.sizes[is_kept]
        self.labels, self.is_selected = self.labels[is_kept], self.is_selected[is_kept]

    def middles(self) -> np.ndarray:
        """Each branch gets room for its rows, and a gap for each leaf below it."""
        leaves = np.ones(len(self.sizes))
        leaves[self.parents[1:]] = 0
        for branch in range(len(leaves) - 1, 0, -1):
            leaves[self.parents[branch]] += leaves[branch]
        rooms = self.sizes + leaves * _GAPS * self.sizes[0] / leaves[0]
        lefts = -np.bincount(self.parents[1:], rooms[1:], len(rooms)) / 2  # from the parent's middle
        middles = np.zeros(len(rooms))
        for branch, parent in enumerate(self.parents.tolist()[1:], 1):
            middles[branch] = middles[parent] + lefts[parent] + rooms[branch] / 2
            lefts[parent] += rooms[branch]
        return middles


def _outline(middle: float, birth: float, ends: np.ndarray, counts: np.ndarray) -> np.ndarray:
    places = thinned(len(ends), 400)
    halves = (counts[::-1].cumsum()[::-1][places] / 2).repeat(2)
    levels = np.concatenate([[birth], ends[places].repeat(2)[:-1]])
    return np.column_stack([middle + np.append(halves, -halves[::-1]), np.append(levels, levels[::-1])])
