"""From the table of `choose_k` to its answer, in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.analysis.valleys import Landscape

_NAMED_COLUMNS = 3
_FOLLOWED = 0.5  # of a column's variance, explained by clusters that follow it
_RESTATED = 0.98  # of the rows on the smaller side of a split


def judge(
    table: pd.DataFrame,
    picks: dict[str, int | None],
    landscape: Landscape,
    clusterings: dict[int, np.ndarray],
    names: Sequence[Any],
) -> tuple[int, str, list[str]]:
    """The best k, the verdict, and notes."""
    groups, largest = table["groups"], int(table.index[-1])
    if largest == 1:
        return 1, "Only k=1 was tried, so nothing can be said about clusters.", []
    best_k, in_columns = int(groups.max()), landscape.column_groups()
    column, n_in_column = int(in_columns.argmax()), int(in_columns.max())
    notes = _category_notes(
        landscape, {k: clusterings[k] for k in (best_k, picks["silhouette"]) if k in clusterings}, names
    )
    # Groups that k-means finds in other columns come first.
    if best_k < n_in_column <= largest and (
        best_k not in clusterings
        or groups[best_k] < best_k
        or landscape.explained_share(column, clusterings[best_k]) >= _FOLLOWED
    ):
        verdict = f"The data supports {n_in_column} clusters, but only along column {names[column]!r}."
        advice = (
            f"The other columns outweigh it, so k-means with k={n_in_column} may cut elsewhere. "
            "Cluster on fewer columns, or scale this one up."
        )
        return n_in_column, verdict, [advice, *notes]
    if n_in_column > max(best_k, largest):
        notes.append(f"Column {names[column]!r} alone falls into {n_in_column} groups: try larger ks.")
    if best_k == 1:
        verdict = (
            f"The data shows no separate clusters: for no k up to {largest} does its density clearly fall "
            "between the pieces that k-means cuts, so any such pieces are a convenience, not a discovery."
        )
        return 1, verdict, notes
    made = [k for k in picks.values() if k is not None]
    verdict = (
        f"The data supports {best_k} clusters: its density clearly falls between them, and "
        f"{made.count(best_k)} of the {len(made)} usual methods pick{'s' * (made.count(best_k) == 1)} that k."
    )
    if best_k not in groups.index:
        notes.append(f"k={best_k} was not among those tried; the groups show at k={groups.idxmax()}.")
    elif groups[best_k] < best_k:
        notes.append(
            f"k-means needs k={groups.idxmax()} to tell these groups apart, and with k={best_k} it cuts "
            "elsewhere. They may be uneven or not round: try HDBSCAN."
        )
    if largest in (groups.idxmax(), picks["silhouette"]):
        notes.append(f"There may be more groups than k={largest} can show: try larger ks.")
    return best_k, verdict, notes


def _category_notes(
    landscape: Landscape, clusterings: dict[int, np.ndarray], names: Sequence[Any]
) -> list[str]:
    """A warning for each clustering in which a cluster is just one answer of a yes/no column."""
    notes = []
    for k, labels in clusterings.items():
        n_rows, n_yes = len(labels), landscape.answers.sum(axis=0)
        matches = []
        for cluster in range(labels.max() + 1):
            own = landscape.answers[labels == cluster]
            differing = len(own) + n_yes - 2 * own.sum(axis=0)
            allowed = (1 - _RESTATED) * min(len(own), n_rows - len(own))
            matches.append(landscape.yes_no_columns[np.minimum(differing, n_rows - differing) <= allowed])
        columns = max(matches, key=len)
        if not len(columns):
            continue
        listed = ", ".join(repr(names[column]) for column in columns[:_NAMED_COLUMNS])
        listed += ", ..." * (len(columns) > _NAMED_COLUMNS)
        source = f"column {listed}" if len(columns) == 1 else f"{len(columns)} columns ({listed})"
        subject = "the split" if k == 2 else "one cluster"
        notes.append(f"At k={k}, {subject} only restates one yes/no fact, which stands in {source}.")
    return notes
