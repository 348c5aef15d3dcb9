"""`elbow`, `gap` and `k_distance`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpuclust.backends.device_arrays import to_host
from gpuclust.plot.canvas import INK, MARK, axes_for, cluster_count, literal, thinned

_SCORE_TITLES = {
    "silhouette": "silhouette (higher is better)",
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
    "groups": "separated groups",
}
_OUTLIER_SHARE = 0.005


def elbow(choice: Any, *, score: str = "inertia", ax: Axes | None = None) -> Axes:
    """Draw inertia, or another score, against k, with its own pick and the best k marked.

    Parameters
    ----------
    choice : the result of `choose_k`, or a DataFrame indexed by k
    score : str, default="inertia"
        The column to draw.
    ax : Axes, default=None

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import plot
    >>> plot.elbow(pd.DataFrame({"inertia": [90, 20, 15]}, index=[1, 2, 3])).get_ylabel()
    'inertia'
    """
    values, ax = _column(choice, score), axes_for(ax)
    ax.plot(values.index, values, "o-", color=INK)
    _mark_picks(ax, choice, values, "elbow" if score == "inertia" else score)
    ax.set_ylabel(_SCORE_TITLES.get(score) or literal(score))
    return ax


def gap(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the gap statistic against k, with bars of one standard error.

    Parameters
    ----------
    result : the result of `gap_statistic` or `choose_k`, or its table
    ax : Axes, default=None

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuclust import plot
    >>> plot.gap(pd.DataFrame({"gap": [0.1, 0.9], "gap_error": [0.05, 0.04]}, index=[1, 2])).get_ylabel()
    'gap statistic'
    """
    values, errors = (_column(result, name).replace(np.inf, np.nan) for name in ("gap", "gap_error"))
    ax = axes_for(ax)
    ax.errorbar(values.index, values, errors, fmt="o-", markersize=4, capsize=4, color=INK)
    _mark_picks(ax, result, values, "gap")
    ax.set_ylabel("gap statistic")
    return ax


def k_distance(suggestion: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each row's distance to its k-th neighbour, sorted, with the knee and the suggested eps.

    Parameters
    ----------
    suggestion : the result of `suggest_eps`, or an array of such distances in any order
    ax : Axes, default=None

    Examples
    --------
    >>> from gpuclust import plot
    >>> plot.k_distance([0.3, 0.1, 2.0, 0.2]).lines[0].get_ydata().tolist()
    [0.1, 0.2, 0.3, 2.0]
    """
    distances = to_host(getattr(suggestion, "distances", suggestion))
    if distances.ndim != 1 or not distances.size:
        raise ValueError(f"Expected one distance for each row, but got the shape {distances.shape}.")
    distances, places, ax = np.sort(distances), thinned(len(distances)), axes_for(ax)
    ax.plot(100 * (places + 1) / len(distances), distances[places], color=INK)
    ax.set(xlabel="rows, sorted (%)", ylabel="distance to the k-th neighbour")
    if not hasattr(suggestion, "knee"):
        return ax
    ax.set_ylabel(f"eps at which a row is core (min_samples={suggestion.min_samples})")
    for eps, row in suggestion.table.iterrows():
        is_chosen, count = eps == suggestion.eps, int(row["n_clusters"])
        text = f"eps={eps:g}: {cluster_count(count)}, {row['noise_share']:.1%} noise"
        color, style = (MARK, "--") if is_chosen else ("grey", ":")
        ax.axhline(eps, color=color, linestyle=style, linewidth=1, label=text)
    place = 100 * distances.searchsorted(suggestion.knee, "right") / len(distances)
    ax.plot(place, suggestion.knee, "o", color=INK, label=f"knee at {suggestion.knee:.3g}")
    # A few far rows would flatten the rest.
    top = 1.5 * max(np.quantile(distances, 1 - _OUTLIER_SHARE), suggestion.table.index.max())
    ax.set_ylim(0, top if top < distances[-1] else None)
    handles, texts = ax.get_legend_handles_labels()
    ax.legend(handles[::-1], texts[::-1], loc="upper left", fontsize="small", framealpha=0.95)
    return ax


def _column(result: Any, name: str) -> Any:
    table = getattr(result, "table", result)
    if name not in getattr(table, "columns", ()):
        raise ValueError(f"Expected the result of choose_k, or a table with a column named {name!r}.")
    return table[name]


def _mark_picks(ax: Axes, result: Any, values: Any, method: str) -> None:
    best_k = getattr(result, "best_k", None)
    pick = result.picks.get(method) if hasattr(result, "picks") else best_k
    if pick is not None and pick in values.index:
        text = f"{method.replace('_', '-')} picks k={pick}"
        ax.plot(pick, values[pick], "o", markersize=14, fillstyle="none", color=MARK, label=text)
    if hasattr(result, "picks"):
        text = f"the data supports k={best_k}" if best_k != 1 else "the data shows no clusters"
        ax.axvline(result.best_k, color="grey", linestyle="--", linewidth=1, label=text)
    if best_k is not None:
        ax.legend(frameon=False)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.set_xlabel("number of clusters, k")
