"""`clusters`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.decomposition import PCA

from gpuclust.backends.device_arrays import to_host
from gpuclust.estimators.labels import checked_labels
from gpuclust.estimators.tables import Table
from gpuclust.plot.canvas import axes_for, cluster_count, colors_of, literal, numbered

_MOST_DOTS = 20_000  # more rows are counted into pixels
_PIXELS = 300
_ROWS_AT_ONCE = 2**16
_MOST_NAMED = 18
_MOST_CENTERS = 200


def clusters(X: Any, labels: Any, centers: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the rows in their clusters' colours, with noise in grey and the centres marked.

    More than two columns are projected on two principal components. Above 20,000 rows, all are counted into
    an image, which is darker where they are dense.

    Parameters
    ----------
    X : array or DataFrame of shape (n_samples, n_features)
        Rows with NaN or infinity are left out.
    labels : array of shape (n_samples,), or a fitted model
        Negative labels are noise.
    centers : array of shape (n_clusters, n_features), default=None
        None means the model's `cluster_centers_`, or else each cluster's mean.
    ax : Axes, default=None

    Examples
    --------
    >>> from gpuclust import plot
    >>> plot.clusters([[0, 0], [0, 1], [5, 5], [5, 6], [9, 0]], [0, 0, 1, 1, -1]).get_title()
    '2 clusters, 20.0% noise'
    """
    rows = to_host(Table.of(X).values)
    centers = getattr(labels, "cluster_centers_", None) if centers is None else centers
    labels = checked_labels(getattr(labels, "labels_", labels), len(rows))
    if not (is_finite := np.isfinite(rows).all(axis=1)).all():
        if not is_finite.any():
            raise ValueError("Every row of X holds NaN or infinity, so there is nothing to draw.")
        rows, labels = rows[is_finite], labels[is_finite]
    if centers is not None:
        centers = to_host(Table.of(centers, "centers").values)
        if centers.shape[1] != rows.shape[1]:
            raise ValueError(f"centers has {centers.shape[1]} columns, but X has {rows.shape[1]}.")
    names, numbers = numbered(labels)
    sizes = np.bincount(numbers + 1, minlength=len(names) + 1)  # noise first

    ax, view = axes_for(ax), _View(rows, getattr(X, "columns", None))
    points = view.project(rows, spread=1)
    (_draw_dots if len(rows) <= _MOST_DOTS else _draw_pixels)(ax, points, numbers)
    if centers is None:
        marks = np.column_stack([np.bincount(numbers + 1, along)[1:] / sizes[1:] for along in points.T])
    else:
        marks = view.project(centers, spread=0)
    if len(marks) <= _MOST_CENTERS:
        size, (x, y) = 90 if len(marks) <= _MOST_NAMED else 25, marks.T
        ax.scatter(x, y, s=size, marker="X", c="black", edgecolors="white", linewidths=0.8, zorder=3)
    if len(names) <= _MOST_NAMED:
        _add_legend(ax, ["noise", *names], sizes)
    noise = f", {sizes[0] / len(rows):.1%} noise" if sizes[0] else ""
    title = f"{cluster_count(len(names))}{noise}"
    ax.set(xlabel=view.titles[0], ylabel=view.titles[1], title=title)
    if rows.shape[1] == 1:
        ax.set_yticks([])
    return ax


class _View:
    """From rows to the plane."""

    def __init__(self, rows: np.ndarray, columns: Any) -> None:
        self._pca = None
        if rows.shape[1] <= 2:
            self.titles = [*map(literal, ["column 0", "column 1"] if columns is None else columns), ""]
            self.titles[1] *= rows.shape[1] == 2
            return
        sample = rows[np.random.default_rng(0).choice(len(rows), min(len(rows), _MOST_DOTS), replace=False)]
        if (sample == sample[0]).all():  # no direction is better than another
            self.titles = ["column 0", "column 1"]
            return
        self._pca = PCA(2, random_state=0).fit(sample - sample[0].astype(np.float64))
        self._origin = sample[0] + self._pca.mean_
        shares = enumerate(self._pca.explained_variance_ratio_, 1)
        self.titles = [f"principal component {place} ({share:.0%} of variance)" for place, share in shares]

    def project(self, rows: np.ndarray, spread: float) -> np.ndarray:
        """A single column becomes a strip, `spread` high."""
        if rows.shape[1] == 1:
            return np.column_stack([rows, spread * np.random.default_rng(0).uniform(-1, 1, len(rows))])
        if self._pca is None:
            return rows[:, :2].astype(np.float64)
        blocks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        return np.concatenate([(block - self._origin) @ self._pca.components_.T for block in blocks])


def _draw_dots(ax: Axes, points: np.ndarray, numbers: np.ndarray) -> None:
    # Shuffled, so that no cluster covers another for coming later; noise lies below.
    order = np.random.default_rng(0).permutation(len(points))
    order = order[np.argsort(numbers[order] >= 0, kind="stable")]
    size, (x, y) = np.clip(20_000 / len(points), 3, 30), points[order].T
    ax.scatter(x, y, s=size, c=colors_of(numbers[order]), alpha=0.8, linewidths=0, rasterized=True)


def _draw_pixels(ax: Axes, points: np.ndarray, numbers: np.ndarray) -> None:
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.02 * (high - low), np.maximum(abs(low), 1))
    low, high = low - margin, high + margin
    across, up = np.minimum((points - low) / (high - low) * _PIXELS, _PIXELS - 1).astype(np.intp).T
    pixels = up * _PIXELS + across
    counts = np.bincount(pixels, minlength=_PIXELS**2)
    palette = colors_of(np.arange(-1, numbers.max() + 1))
    image = [np.bincount(pixels, tint[numbers + 1], _PIXELS**2) / np.maximum(counts, 1) for tint in palette.T]
    opacity = np.where(counts > 0, 0.35 + 0.65 * np.log1p(counts) / np.log1p(counts.max()), 0)
    ax.imshow(
        np.column_stack([*image, opacity]).clip(0, 1).reshape(_PIXELS, _PIXELS, 4),
        origin="lower",
        extent=(low[0], high[0], low[1], high[1]),
        aspect="auto",
        interpolation="nearest",
    )


def _add_legend(ax: Axes, names: list[Any], sizes: np.ndarray) -> None:
    colors = colors_of(np.arange(-1, len(names) - 1))
    shown = [place for place in [*range(1, len(names)), 0] if sizes[place]]
    dots = [Line2D([], [], marker="o", linestyle="", color=colors[place]) for place in shown]
    # The space keeps a name that starts with an underscore from being dropped.
    texts = [f" {literal(names[place])} ({sizes[place]:,})" for place in shown]
    ax.legend(dots, texts, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handletextpad=0)
