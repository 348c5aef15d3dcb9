"""The plots of `compare` and `stability`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gpuclust.plot.canvas import INK, MARK, NOISE, axes_for, colors_of, literal

_MOST_NAMED = 30


def comparison_bars(table: Any, ax: Axes | None) -> Axes:
    ax, places = axes_for(ax), np.arange(len(table))
    bars = [
        ("overall_silhouette", "silhouette over all rows", INK),
        ("silhouette", "without the noise", NOISE),
        *([("ari", "ARI with the known classes", "#e69f00")] if "ari" in table else []),
    ]
    thickness = 0.8 / len(bars)
    for place, (column, title, color) in enumerate(bars):
        drawn = ax.barh(places - 0.4 + (place + 0.5) * thickness, table[column], thickness, color=color)
        drawn.set_label(title)
        ax.bar_label(drawn, fmt="%.2f", padding=2, fontsize="small")
    details = zip(table.index, table["n_clusters"], table["noise_share"], strict=True)
    ax.set_yticks(places, [f"{literal(name)}\nk={k:,}, {noise:.0%} noise" for name, k, noise in details])
    ax.axvline(0, color="black", linewidth=0.6)
    ax.margins(x=0.1)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    return ax


def stability_bars(table: Any, agreements: np.ndarray, stable_from: float, ax: Axes | None) -> Axes:
    ax, places = axes_for(ax), np.arange(len(table))
    ax.bar(places, table["agreement"], color=colors_of(places), alpha=0.8)
    if len(table) <= _MOST_NAMED:
        ax.set_xticks(places, [literal(name) for name in table.index])
        spread = np.linspace(-0.3, 0.3, len(agreements) + 2)[1:-1, None]
        ax.plot((places + spread).ravel(), agreements.ravel(), ".", color="black", markersize=4)
    ax.axhline(stable_from, color=MARK, linestyle="--", linewidth=1)
    ax.set(ylim=(0, 1.03), xlabel="cluster", ylabel="agreement with a refit (Jaccard index)")
    ax.set_title(f"{table['is_stable'].sum():,} of {len(table):,} clusters are stable")
    return ax
