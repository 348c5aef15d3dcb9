"""`profile`: what the clusters are, in the table's own words and units."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils._param_validation import validate_params

from gpuclust.analysis import repeats
from gpuclust.analysis.columns import CATEGORIES, MEASURES, Column
from gpuclust.analysis.contrasts import Contrast, Groups, Summary, summarise_categories, summarise_measure
from gpuclust.analysis.reading import READING_OPTIONS, read_table
from gpuclust.analysis.result import Result, counted, short_number
from gpuclust.backends.threads import map_over_table
from gpuclust.estimators.labels import checked_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOISE, ROWS = -1, "(rows)"

_EXPLAINS = 0.95
_TRAITS, _LEAST_EFFECT = 3, 0.3
_MOST_CLUSTERS_TOLD, _MOST_ROWS_DRAWN = 12, 20


@dataclass(repr=False, eq=False)
class Profile(Result):
    """What `profile` returns. Its docstring describes the fields."""

    table: pd.DataFrame
    sizes: pd.Series
    traits: pd.DataFrame
    explained: pd.Series
    left_out: dict[str, str]
    _cell_warnings: list[str]
    _contrasts: list[Contrast]

    @property
    def explained_by(self) -> str | None:
        return next(iter(self.explained.index[self.explained >= _EXPLAINS]), None)

    @property
    def names(self) -> dict[Hashable, str]:
        told = self.traits.groupby("cluster", sort=False)["trait"].agg(", ".join).to_dict()
        return {c: "noise" if c == NOISE else told.get(c, "typical") for c in self.sizes.index.tolist()}

    @property
    def warnings(self) -> list[str]:
        found, alone = [], self.explained[self.explained >= _EXPLAINS]
        if len(alone):
            others = ", ".join(alone.index[1:8]) + (" and more" if len(alone) > 8 else "")
            found.append(
                f"One column alone explains the clusters: splitting the rows by {alone.index[0]} "
                f"reproduces them to {alone.iloc[0]:.0%}."
                + (f" The same holds for {others}." if others else "")
            )
        if NOISE in self.sizes.index:
            n_noise = self.sizes.loc[NOISE]
            verb = "is" if n_noise == 1 else "are"
            found.append(
                f"{counted(n_noise, 'row')} ({n_noise / self.sizes.sum():.0%}) {verb} noise, in no cluster."
            )
        return found + self._cell_warnings

    def sentences(self) -> list[str]:
        sizes, n_rows = self.sizes.drop(NOISE, errors="ignore"), self.sizes.sum()
        lines = [f"{counted(len(sizes), 'cluster')} in {n_rows:,} rows.", *self.warnings]
        for cluster, size in sizes[self._largest(sizes)].items() if len(sizes) > 1 else ():
            traits = self.traits[self.traits["cluster"] == cluster]
            told = "; ".join(traits["trait"] + " (" + traits["evidence"] + ")") or "nothing sets it apart"
            lines.append(f"Cluster {cluster} ({size:,} rows, {size / n_rows:.0%}): {told}.")
        if len(sizes) > _MOST_CLUSTERS_TOLD:
            lines.append(f"These are the {_MOST_CLUSTERS_TOLD} largest. `table` and `traits` hold all.")
        if self.left_out:
            columns = ", ".join(f"{name} ({kind})" for name, kind in self.left_out.items())
            lines.append(f"Not profiled: {columns}.")
        return lines

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the heat map of what most sets the clusters apart."""
        from gpuclust.plot.canvas import literal
        from gpuclust.plot.heat_map import heat_map

        groups = np.flatnonzero(self._largest(self.sizes))
        contrasts = _most_telling(self._contrasts, groups[self.sizes.index[groups] != NOISE])
        shares = (self.sizes / self.sizes.sum()).iloc[groups]
        effects = pd.DataFrame(
            [contrast.effects[groups] for contrast in contrasts],
            [" = ".join(map(literal, contrast.subject)) for contrast in contrasts],
            [
                f"{'noise' if cluster == NOISE else literal(cluster)}\n{share:.0%}"
                for cluster, share in shares.items()
            ],
        )
        texts = [[contrast.show(mean) for mean in contrast.here[groups]] for contrast in contrasts]
        axes = heat_map(effects, texts, ax=ax)
        if len(groups) < len(self.sizes):
            axes.set_xlabel(
                f"the {len(groups)} largest of {len(self.sizes):,} groups, and their share of the rows"
            )
        return axes

    @staticmethod
    def _largest(sizes: pd.Series) -> pd.Series:
        return sizes.rank(method="first", ascending=False) <= _MOST_CLUSTERS_TOLD

    def _shown(self) -> pd.DataFrame:
        def show(cell: Any) -> str:
            return "" if pd.isna(cell) else str(cell.date()) if hasattr(cell, "date") else short_number(cell)

        return (
            self.table.loc[:, [*self._largest(self.sizes), True]].map(show).rename(columns={NOISE: "noise"})
        )


@validate_params(READING_OPTIONS, prefer_skip_nested_validation=True)
def profile(
    table: Any,
    labels: Any,
    *,
    kinds: Mapping[str, str] | None = None,
    max_categories: int = 30,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    missing: Iterable[str | float] | None = None,
) -> Profile:
    """Describe each cluster by the columns of a raw table, whether or not they were clustered on.

    Parameters
    ----------
    table : DataFrame or array
        Its columns are read as `TableEncoder` reads them. Missing values are not filled in.
    labels : array of shape (n_rows,)
        Each row's cluster, in the order of the rows: a number or a name. Negative numbers are noise.
    kinds, max_categories, decimal, dayfirst, missing
        As for `TableEncoder`.

    Returns
    -------
    Profile
        `table` has a column for each cluster and one for "all", and rows of sizes, of each number's or date's
        mean, median and standard deviation, and of each category's share. `sizes` counts the rows. `traits`
        lists what most sets each cluster apart, and `names` joins them into a name for each. `explained` is,
        for each column, the share of a cluster's rows that it alone places in that cluster; `explained_by` is
        the best column if that is 95% or more, else None. `warnings` says so in words. `left_out` has the
        kind of each column that is not profiled. `plot()` draws a heat map.

    Examples
    --------
    >>> from gpuclust import profile
    >>> table = {"spend": [10, 12, 11, 80, 95, 83], "plan": ["a", "b", "a", "b", "a", "b"]}
    >>> result = profile(table, [0, 0, 0, 1, 1, 1])
    >>> result.table.loc["spend", "mean"].tolist()
    [11.0, 86.0, 48.5]
    >>> result.names, result.explained_by
    ({0: 'low spend', 1: 'high spend'}, 'spend')
    """
    read = read_table(table, kinds=kinds, decimal=decimal, dayfirst=dayfirst, missing=missing)
    clusters, groups = _groups(checked_labels(labels, read.n_rows))
    columns = [column for column in read.columns if column.kind in (*MEASURES, *CATEGORIES)]
    duplicates, facts = repeats.find(columns, exempt=set())

    def summarise(column: Column) -> Summary:
        if column.kind in MEASURES:
            return summarise_measure(column, groups)
        return summarise_categories(column, groups, int(max_categories), facts.get(column.name, ()))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # the trees', at many clusters
        found = map_over_table(summarise, columns, read.n_rows)
    summaries = {column.name: summary for column, summary in zip(columns, found, strict=True)}
    sizes = np.append(groups.sizes, read.n_rows).astype(float)
    rows = {(ROWS, "size"): sizes, (ROWS, "share"): sizes / read.n_rows}
    rows |= {(name, row): cells for name in summaries for row, cells in summaries[name].statistics.items()}
    index = pd.MultiIndex.from_tuples(rows, names=["column", "statistic"])
    contrasts = [summary.contrasts for name, summary in summaries.items() if name not in duplicates]
    explained = pd.Series({name: summary.explained for name, summary in summaries.items()}, dtype=float)
    return Profile(
        pd.DataFrame(np.vstack(list(rows.values())), index, pd.Index([*clusters, "all"], name="cluster")),
        pd.Series(groups.sizes, pd.Index(clusters, name="cluster"), name="size"),
        _traits(contrasts, clusters, groups),
        explained.round(6).sort_values(ascending=False, kind="stable"),
        {column.name: column.kind for column in read.columns if column.name not in summaries},
        [column.warning for column in read.columns if column.warning],
        [contrast for of_column in contrasts for contrast in of_column],
    )


def _groups(labels: np.ndarray) -> tuple[list[Hashable], Groups]:
    if pd.isna(labels).any():
        raise ValueError("labels has missing values. Label rows that are in no cluster -1.")
    numbers, found = pd.factorize(labels, sort=True)
    is_noise = np.array([not isinstance(label, str) and label < 0 for label in found.tolist()])
    clusters = found[~is_noise].tolist()
    renumbered = np.where(is_noise, len(clusters), np.cumsum(~is_noise) - 1)
    return clusters + [NOISE] * bool(is_noise.any()), Groups.of(renumbered[numbers], len(clusters))


def _strengths(contrasts: list[Contrast]) -> np.ndarray:
    """Of two categories that differ as much, the one that a cluster has says more than the one it lacks."""
    effects = np.nan_to_num([contrast.effects for contrast in contrasts])
    is_category = np.array([contrast.category is not None for contrast in contrasts])
    return abs(effects) * np.where(is_category[:, None] & (effects < 0), 0.8, 1)


def _traits(by_column: list[list[Contrast]], clusters: list[Hashable], groups: Groups) -> pd.DataFrame:
    """For each cluster, the columns in which it differs most, and by more than twice the standard error."""
    by_column, rows = [contrasts for contrasts in by_column if contrasts], []
    strengths = [_strengths(contrasts) for contrasts in by_column]
    best, most = (np.array([reduce(s, axis=0) for s in strengths]) for reduce in (np.argmax, np.max))
    error = np.sqrt(1 / groups.sizes + 1 / np.maximum(groups.elsewhere(groups.sizes), 1))
    for group in range(groups.n_clusters if by_column else 0):
        for i in np.argsort(-most[:, group], kind="stable")[:_TRAITS]:
            if most[i, group] >= max(_LEAST_EFFECT, 2 * error[group]):
                contrast = by_column[i][best[i, group]]
                words = contrast.trait(group), contrast.evidence(group)
                rows.append((clusters[group], contrast.column.name, contrast.effects[group], *words))
    return pd.DataFrame(rows, columns=["cluster", "column", "effect", "trait", "evidence"])


def _most_telling(contrasts: list[Contrast], groups: np.ndarray) -> list[Contrast]:
    """Each group's strongest in turn, put in the table's order. One of two categories is enough."""
    distinct = [
        contrast
        for contrast in contrasts
        if not (len(contrast.column.keys) == 2 and contrast.category == contrast.column.labels[0])
    ]
    if not distinct or not len(groups):
        return distinct[:_MOST_ROWS_DRAWN]
    in_turn = pd.unique(np.argsort(-_strengths(distinct)[:, groups], axis=0, kind="stable").ravel())
    return [distinct[i] for i in np.sort(in_turn[:_MOST_ROWS_DRAWN])]
