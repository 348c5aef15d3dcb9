"""`silhouette`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from sklearn.utils import check_random_state

from gpuclust.backends.device_arrays import to_host
from gpuclust.estimators.labels import checked_labels
from gpuclust.estimators.silhouette import silhouette_samples
from gpuclust.estimators.tables import Table
from gpuclust.plot.canvas import MARK, axes_for, colors_of, literal, numbered, thinned

_MOST_NAMED = 30
_GAPS = 0.15  # of the height, in all


def silhouette(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = 20_000,
    random_state: Any = 0,
    device: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw a blade of sorted silhouettes for each cluster, and their mean.

    Parameters
    ----------
    X : array of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
    labels : array of shape (n_samples,), or a fitted model
        Negative labels are noise, which is left out. The title gives its share.
    metric, device
        As in `silhouette_samples`.
    sample_size : int or None, default=20_000
        Score at most so many random rows, among themselves. The title says if rows were sampled.
    random_state : int, RandomState or None, default=0
    ax : Axes, default=None

    Examples
    --------
    >>> from gpuclust import plot
    >>> plot.silhouette([[0], [2], [10], [12]], [0, 0, 1, 1]).get_title()
    'Mean silhouette 0.80'
    """
    values = to_host(Table.of(X).values)
    names, numbers = numbered(checked_labels(getattr(labels, "labels_", labels), len(values)))
    if len(names) < 2:
        raise ValueError(f"Silhouettes need two clusters or more besides noise, but there are {len(names)}.")
    rows, remarks = np.flatnonzero(numbers >= 0), []
    if len(rows) < len(values):
        remarks.append(f"{1 - len(rows) / len(values):.1%} noise left out")
    if sample_size is not None and len(rows) > sample_size:
        rows = check_random_state(random_state).choice(rows, sample_size, replace=False)
        remarks.append(f"{sample_size:,} sampled rows")
    values, numbers = values[np.ix_(rows, rows) if metric == "precomputed" else rows], numbers[rows]
    scores = silhouette_samples(values, numbers, metric=metric, device=device)

    present, sizes = np.unique(numbers, return_counts=True)
    tops = np.cumsum(sizes) - sizes + np.arange(len(sizes)) * _GAPS * len(rows) / len(sizes)
    blades = np.split(scores[np.lexsort((-scores, numbers))], np.cumsum(sizes)[:-1])
    ax = axes_for(ax)
    ax.add_collection(PolyCollection([*map(_outline, blades, tops)], facecolors=colors_of(present)))
    ax.axvline(float(scores.mean()), color=MARK, linestyle="--", linewidth=1)
    ax.axvline(0, color="black", linewidth=0.6)
    named = slice(None) if len(present) <= _MOST_NAMED else slice(0)
    ax.set_yticks((tops + sizes / 2)[named], [literal(name) for name in names[present][named]])
    ax.set(
        xlim=(min(-0.1, float(scores.min()) - 0.02), 1),
        ylim=(tops[-1] + sizes[-1] + 0.02 * len(rows), -0.02 * len(rows)),
        xlabel="silhouette",
        ylabel="cluster",
        title=f"Mean silhouette {scores.mean():.2f}" + (f" ({', '.join(remarks)})" if remarks else ""),
    )
    return ax


def _outline(scores: np.ndarray, top: float) -> np.ndarray:
    places = thinned(len(scores), 400)
    heights = top + np.append(places, len(scores)).repeat(2)
    return np.column_stack([np.concatenate([[0], scores[places].repeat(2), [0]]), heights])
