"""What all plots share: axes, colours, and text that stays text."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

INK, MARK, NOISE = "#1f4e79", "#c0392b", "#b8b8b8"

_PAIRS = np.array([matplotlib.colormaps["tab20"](shade)[:3] for shade in range(20)]).reshape(10, 2, 3)
_PALETTE = np.delete(_PAIRS, 7, axis=0).transpose(1, 0, 2).reshape(-1, 3)  # dark, then light; grey is noise's
_LONGEST_TEXT = 40


def axes_for(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: Any) -> str:
    """A user's text on one short line, in which matplotlib finds no formula."""
    line = " ".join(str(text).split())
    line = line if len(line) <= _LONGEST_TEXT else line[: _LONGEST_TEXT - 3] + "..."
    return line.replace("$", r"\$") if matplotlib.rcParams["text.parse_math"] else line


def cluster_count(count: int) -> str:
    return "1 cluster" if count == 1 else f"{count:,} clusters"


def colors_of(clusters: np.ndarray) -> np.ndarray:
    """Red, green and blue for each number; grey for a negative one."""
    return np.where(clusters[:, None] < 0, to_rgb(NOISE), _PALETTE[clusters % len(_PALETTE)])


def numbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clusters' names in order, and each row's place among them: -1 for a negative label."""
    is_kept = labels >= 0 if labels.dtype.kind in "if" else np.ones(len(labels), bool)
    numbers = np.full(len(labels), -1)
    names, numbers[is_kept] = np.unique(labels[is_kept], return_inverse=True)
    return names, numbers


def thinned(count: int, most: int = 2000) -> np.ndarray:
    """Places that outline a sorted curve: evenly spread, and closer at its steep ends."""
    if count <= most:
        return np.arange(count)
    ends = np.geomspace(1, count, most // 4).astype(int) - 1
    return np.unique(
        np.concatenate([np.linspace(0, count - 1, most // 2).astype(int), ends, count - 1 - ends])
    )
