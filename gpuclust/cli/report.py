"""`report.html`: one page with its pictures inside, and no script."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from gpuclust import plot
from gpuclust.analysis.profiles import NOISE, ROWS, Profile
from gpuclust.analysis.result import short_number
from gpuclust.cli.assessment import Assessment
from gpuclust.cli.clustering import Clustering, Encoded
from gpuclust.plot.canvas import colors_of

_MOST_CLUSTERS, _MOST_PROFILED, _MOST_ROWS = 30, 12, 300  # that the page's tables show
_DOTS_AN_INCH = 110
_HALF, _WHOLE = (6.0, 4.2), (12.0, 5.0)  # of the page's width, in inches


class Picture(NamedTuple):
    caption: str
    png: str  # in base 64
    is_wide: bool


def draw(
    encoded: Encoded,
    labels: np.ndarray,
    found: Clustering,
    choice: Any,
    assessment: Assessment,
    profile: Profile,
    is_scaled: bool,
) -> list[Picture]:
    rows: Any = encoded.in_memory
    if rows.shape[1] <= 2:
        rows = pd.DataFrame(rows, columns=[name + " (scaled)" * is_scaled for name in encoded.names])
    caption = "The rows as they were clustered. Crosses mark the clusters' means."
    if rows.shape[1] > 2:
        caption += " Clusters that overlap in this flat view may lie apart in other directions."
    pictures = [_picture(caption, partial(plot.clusters, rows, labels))]
    if assessment.sample is not None:
        caption = "A row's silhouette is near 1 deep inside its cluster, and below 0 if another is nearer."
        pictures.append(_picture(caption, partial(plot.silhouette, *assessment.sample, device="cpu")))
    if hasattr(choice, "best_k"):
        caption = "The spread within clusters always falls with k. A sharp bend suggests a natural number."
        pictures.append(_picture(caption, partial(plot.elbow, choice)))
        caption = "The gap statistic compares each k with the same cut through data that has no clusters."
        pictures.append(_picture(caption, partial(plot.gap, choice)))
    elif choice is not None:
        caption = "Rows below the chosen radius have enough neighbours to be the core of a cluster."
        pictures.append(_picture(caption, partial(plot.k_distance, choice)))
    if hasattr(found.fitted, "children_"):
        caption = "The last merges, and the cut that makes the clusters. Its colours follow the tree's order."
        tree = partial(plot.dendrogram, found.fitted, n_clusters=len(found.sizes))
        pictures.append(_picture(caption, tree, _WHOLE))
    if len(found.sizes) > 1:
        caption = "What sets each cluster apart: red is above the other clusters, and blue below."
        height = max(3, 1.6 + 0.3 * min(20, len(profile.table) // 3))
        pictures.append(_picture(caption, profile.plot, (_WHOLE[0], height)))
    return pictures


def page(record: dict[str, Any], profile: Profile, pictures: list[Picture]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = _shown
    template = environment.from_string(
        resources.files(__package__).joinpath("report.html").read_text("utf-8")
    )
    clusters = record["clusters"][:_MOST_CLUSTERS]
    groups = [c for c in profile.table.columns if c in ("all", NOISE) or c < _MOST_PROFILED]
    statistics = profile.table[groups if len(groups) > 2 else ["all"]].drop(ROWS, level=0)
    return template.render(
        run=record,
        clusters=clusters,
        colours=[to_hex(colour) for colour in colors_of(np.array([*range(len(clusters)), NOISE]))],
        traits={cluster: rows.to_dict("records") for cluster, rows in profile.traits.groupby("cluster")},
        pictures=pictures,
        groups=["noise" if group == NOISE else group for group in statistics.columns],
        statistics=[(*index, cells.tolist()) for index, cells in statistics.head(_MOST_ROWS).iterrows()],
        is_profile_cut=len(statistics) > _MOST_ROWS or len(groups) < profile.table.shape[1],
        columns=record["columns"][:_MOST_ROWS],
    )


def _picture(caption: str, paint: Callable[..., Any], size: tuple[float, float] = _HALF) -> Picture:
    """Whatever the user's own style says, so that no cell's text reaches TeX or mathtext."""
    style = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables have the same words
        figure, file = Figure(size, _DOTS_AN_INCH, layout="constrained"), io.BytesIO()
        paint(ax=figure.add_subplot())
        figure.savefig(file, format="png", pil_kwargs={"compress_level": 3})
    return Picture(caption, base64.b64encode(file.getvalue()).decode(), size[0] > _HALF[0])


def _shown(value: Any) -> str:
    if value is None or pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp | str):
        return str(value).partition(" ")[0]
    return f"{value:,}" if isinstance(value, int) else short_number(value)
