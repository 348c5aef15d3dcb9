"""The heat map of a profile."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpuclust.plot.canvas import axes_for

_STRONGEST = 2.0  # standard deviations at the ends of the colour scale


def heat_map(effects: pd.DataFrame, texts: Sequence[Sequence[str]], ax: Axes | None = None) -> Axes:
    """Colour each cell by its effect, and write its text in it. Labels must come from `literal`."""
    n_rows, n_columns = effects.shape
    if ax is None:
        ax = axes_for(None)
        ax.figure.figure.set_size_inches(5 + 0.85 * n_columns, max(3, 1.4 + 0.3 * n_rows))
    values = effects.to_numpy(float) if n_rows else np.full((1, n_columns), np.nan)
    image = ax.imshow(
        values, cmap="RdBu_r", vmin=-_STRONGEST, vmax=_STRONGEST, aspect="auto", interpolation="nearest"
    )
    for row, column in np.ndindex(n_rows, n_columns):
        colour = "white" if abs(values[row, column]) > 0.6 * _STRONGEST else "black"
        text = ax.text(column, row, texts[row][column], color=colour, ha="center", va="center", size="small")
        text.set_in_layout(False)  # it lies inside the axes, and measuring it is slow
    ax.set_xticks(range(n_columns), effects.columns)
    ax.set_yticks(range(n_rows), effects.index)
    ax.set(title="Means and shares by cluster", xlabel="cluster, and its share of the rows")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    bar = ax.figure.colorbar(image, ax=ax, extend="both", ticks=range(-2, 3), aspect=30)
    bar.set_label("standard deviations from\nthe other clusters")
    return ax
