"""`dendrogram`."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gpuclust.backends.device_arrays import to_host
from gpuclust.plot.canvas import MARK, axes_for, cluster_count, colors_of, literal

_ABOVE_CUT = 0.25, 0.25, 0.25
_MOST_NAMED = 60


def dendrogram(
    tree: Any,
    *,
    n_clusters: int | None = None,
    height: float | None = None,
    max_leaves: int = 30,
    labels: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the last merges of a hierarchy, and a cut through them.

    Parameters
    ----------
    tree : a matrix from `linkage`, or an `AgglomerativeClustering` fitted with `compute_distances=True`
    n_clusters : int, default=None
    height : float, default=None
        Where to cut; give at most one. With neither, the cut lies in the largest gap between merges.
    max_leaves : int, default=30
        A larger tree is drawn down to so many branches, each labelled with its number of rows in brackets.
    labels : array of shape (n_samples,), default=None
        Names for the rows, in place of their numbers.
    ax : Axes, default=None

    Examples
    --------
    >>> from gpuclust import linkage, plot
    >>> plot.dendrogram(linkage([[0], [1], [10], [12]], "single")).get_title()
    '2 clusters below height 5.5'
    """
    children, heights = _merges(tree)
    n_rows = len(heights) + 1
    if not isinstance(max_leaves, Integral) or max_leaves < 2:
        raise ValueError(f"max_leaves must be a whole number from 2 up, not {max_leaves!r}.")
    if labels is not None and len(labels := list(labels)) != n_rows:
        raise ValueError(f"labels has {len(labels)} names, but the tree has {n_rows} rows.")
    n_clusters, height = _cut(heights, n_clusters, height)
    n_leaves = min(n_rows, max_leaves)
    first_drawn, first_above = 2 * n_rows - n_leaves, 2 * n_rows - n_clusters  # as nodes

    # From the left, each node with the colour of the cluster that it lies in.
    leaves, colors, stack, n_colors = [], {}, [(2 * n_rows - 2, -1)], 0
    while stack:
        node, color = stack.pop()
        if color < 0 and node < first_above:
            color, n_colors = n_colors, n_colors + 1
        colors[node] = color
        if node < first_drawn:
            leaves.append(node)
        else:
            stack += [(child, color) for child in children[node - n_rows, ::-1].tolist()]
    places = {leaf: (float(place), 0.0) for place, leaf in enumerate(leaves)}
    lines, tints = [], []
    for node in range(first_drawn, 2 * n_rows - 1):
        top, pair = heights[node - n_rows], children[node - n_rows].tolist()
        places[node] = (places[pair[0]][0] + places[pair[1]][0]) / 2, top
        for child in pair:
            lines.append([places[child], (places[child][0], top), places[node]])
            tints.append(colors[child])

    ax, shades = axes_for(ax), np.array(tints)
    ax.add_collection(
        LineCollection(lines, colors=np.where(shades[:, None] < 0, _ABOVE_CUT, colors_of(shades)))
    )
    ax.axhline(height, color=MARK, linestyle="--", linewidth=1)
    named = leaves if n_leaves <= _MOST_NAMED else []
    sizes = _sizes(tree, children) if named and n_leaves < n_rows else []
    names = [
        f"({sizes[leaf - n_rows]:,.0f})"
        if leaf >= n_rows
        else literal(leaf if labels is None else labels[leaf])
        for leaf in named
    ]
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize="small")
    ax.set(
        xlim=(-1, n_leaves),
        ylim=(0, 1.05 * max(heights.max(), height) or 1),
        xlabel="row" if n_leaves == n_rows else f"the last {n_leaves:,} branches (rows in each)",
        ylabel="height of merge",
        title=f"{cluster_count(n_clusters)} below height {height:.4g}",
    )
    return ax


def _merges(tree: Any) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(tree, "fit"):
        if not hasattr(tree, "distances_"):
            raise ValueError("The model has no merge heights. Fit it with compute_distances=True.")
        children, heights = to_host(tree.children_), to_host(tree.distances_)
        if len(heights) != tree.n_leaves_ - 1:
            raise ValueError("The model stopped merging early. Fit it with compute_full_tree=True.")
    else:
        matrix = to_host(tree)
        if matrix.ndim != 2 or matrix.shape[1] != 4 or not len(matrix):
            raise ValueError(f"Expected a linkage matrix with 4 columns, but got the shape {matrix.shape}.")
        children, heights = matrix[:, :2], matrix[:, 2]
    is_earlier = children.max(axis=1) <= len(heights) + np.arange(len(heights))
    is_tree = is_earlier.all() and np.array_equal(np.sort(children, axis=None), np.arange(children.size))
    if not (is_tree and np.isfinite(heights).all()):
        raise ValueError("This is no linkage: each merge must join two earlier nodes at a finite height.")
    return children.astype(np.int64), heights


def _sizes(tree: Any, children: np.ndarray) -> Any:
    """The rows below each merge."""
    if not hasattr(tree, "fit"):
        return to_host(tree)[:, 3]
    sizes = [1] * (len(children) + 1)
    for left, right in children.tolist():
        sizes.append(sizes[left] + sizes[right])
    return sizes[len(children) + 1 :]


def _cut(heights: np.ndarray, n_clusters: int | None, height: float | None) -> tuple[int, float]:
    """The number of clusters and the height of the cut, from either or neither."""
    n_rows, peaks = len(heights) + 1, np.maximum.accumulate(heights)  # centroid linkage can step down
    if n_clusters is not None and height is not None:
        raise ValueError("Give n_clusters or height, not both.")
    if height is not None:
        if not math.isfinite(height):
            raise ValueError(f"height must be a finite number, not {height!r}.")
        return n_rows - int(peaks.searchsorted(height, "right")), height
    if n_clusters is None:
        n_clusters = 2 + int(np.diff(peaks)[::-1].argmax()) if peaks[-1] > peaks[0] else 1
    if not isinstance(n_clusters, Integral) or not 1 <= n_clusters <= n_rows:
        raise ValueError(f"n_clusters must be a whole number from 1 to {n_rows}, not {n_clusters!r}.")
    levels = np.concatenate([[0], peaks, [1.05 * peaks[-1]]])
    return n_clusters, float(levels[n_rows - n_clusters : n_rows - n_clusters + 2].mean())
