"""One column across the clusters: its statistics, how each cluster differs, and how much it explains."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from gpuclust.analysis.columns import MISSING_LABEL, Column
from gpuclust.analysis.result import short_number
from gpuclust.analysis.spellings import SECONDS_A_DAY
from gpuclust.analysis.treatments import OTHER_LABEL, Treatment, as_timestamp

_SAMPLE_ROWS = 4000
_MOST_LEVELS_TO_EXPLAIN = 200
_SHARE_DEVIATION = 0.5  # of an even yes or no; a rare category's own would make a few rows look like a trait


class Groups(NamedTuple):
    """Rows numbered by cluster. Noise, if there is any, is the last group and no cluster."""

    numbers: np.ndarray
    keys: pd.Categorical  # the same, for pandas to group by
    sizes: np.ndarray
    n_clusters: int
    sample: np.ndarray  # rows of every cluster, in equal numbers as far as their sizes allow

    @classmethod
    def of(cls, numbers: np.ndarray, n_clusters: int) -> "Groups":
        sizes = np.bincount(numbers)
        chances = max(_SAMPLE_ROWS / max(n_clusters, 1), 20) / sizes
        chances[n_clusters:] = 0
        is_drawn = np.random.default_rng(0).random(len(numbers)) < chances[numbers]
        keys = pd.Categorical.from_codes(numbers, np.arange(len(sizes)))
        return cls(numbers, keys, sizes, n_clusters, np.flatnonzero(is_drawn))

    def elsewhere(self, totals: np.ndarray) -> np.ndarray:
        """From each group's totals, in the last axis, to those of all clusters but that group."""
        own = np.where(np.arange(len(self.sizes)) < self.n_clusters, totals, 0)
        return own.sum(axis=-1, keepdims=True) - own


class Contrast(NamedTuple):
    """A measure or one category. The arrays have a value for each group."""

    column: Column
    category: str | None
    here: np.ndarray  # the mean or the share
    elsewhere: np.ndarray  # the same in the other clusters
    effects: np.ndarray  # their difference, in standard deviations

    @property
    def subject(self) -> list[str]:
        return [self.column.name] if self.category is None else [self.column.name, self.category]

    def show(self, value: float) -> str:
        if math.isnan(value):
            return ""
        if self.category is not None:
            return f"{value:.0%}"
        return str(as_timestamp(value).date()) if self.column.kind == "date" else short_number(value)

    def evidence(self, group: int) -> str:
        return f"{self.show(self.here[group])} against {self.show(self.elsewhere[group])} elsewhere"

    def trait(self, group: int) -> str:
        title, is_more = " = ".join(self.subject), self.effects[group] > 0
        if self.category is not None and is_more:
            return title if self.here[group] > 0.5 else f"often {title}"
        words = ("early", "late") if self.column.kind == "date" else ("low", "high")
        return f"{words[int(is_more)] if self.category is None else 'seldom'} {title}"


class Summary(NamedTuple):
    statistics: dict[str, Any]  # by name: a value for each group, then one for all rows
    contrasts: list[Contrast]
    explained: (
        float  # the share of a cluster's rows that the column alone places in it, averaged over clusters
    )


def summarise_measure(column: Column, groups: Groups) -> Summary:
    # In a unit near the largest value, squares neither overflow nor vanish.
    unit = math.ldexp(1.0, math.frexp(np.fmax.reduce(abs(column.values)))[1] - 1)
    values, names = pd.Series(column.values / unit), ["mean", "median", "std", "count"]
    grouped = values.groupby(groups.keys, observed=False)
    figures = np.array([[*getattr(grouped, name)().to_numpy(), getattr(values, name)()] for name in names])
    (means, medians, deviations), counts = figures[:3] * unit, figures[3]
    with np.errstate(invalid="ignore", divide="ignore"):
        offsets = (means[:-1] - means[-1]) / deviations[-1]
        others = groups.elsewhere(np.nan_to_num(offsets) * counts[:-1]) / groups.elsewhere(counts[:-1])
    contrast = Contrast(column, None, means[:-1], means[-1] + others * deviations[-1], offsets - others)
    statistics = {"mean": means, "median": medians, "std": deviations}
    if column.kind == "date":
        statistics = {name: np.array([*map(as_timestamp, statistics[name])], object) for name in names[:2]}
        statistics["std in days"] = deviations / SECONDS_A_DAY
    contrasts = [contrast]
    if column.n_missing:
        absent = groups.sizes - counts[:-1]
        statistics[MISSING_LABEL] = _shares(absent, groups)
        contrasts.append(_category_contrast(column, MISSING_LABEL, absent, groups))
    return Summary(statistics, contrasts, _explained_by_thresholds(column.values, groups))


def summarise_categories(column: Column, groups: Groups, most: int, repeated: Collection[int]) -> Summary:
    """The `repeated` codes are listed, but set no cluster apart: an earlier column has done that."""
    labels, counts = _counts(column, groups, most)
    said = {OTHER_LABEL, *((*column.labels, MISSING_LABEL)[code] for code in repeated)}
    statistics = {label: _shares(row, groups) for label, row in zip(labels, counts, strict=True)}
    contrasts = [
        _category_contrast(column, label, row, groups)
        for label, row in zip(labels, counts, strict=True)
        if label not in said
    ]
    if len(labels) < len(column.keys) and most < _MOST_LEVELS_TO_EXPLAIN:
        counts = _counts(column, groups, _MOST_LEVELS_TO_EXPLAIN)[1]
    return Summary(statistics, contrasts, _explained_by_categories(counts[:, : groups.n_clusters]))


def _counts(column: Column, groups: Groups, most: int) -> tuple[list[str], np.ndarray]:
    treatment, n_groups = Treatment.of(column), len(groups.sizes)
    treatment.learn_categories(column, most, {})
    cells = treatment.levels_of(column).astype(np.int64) * n_groups + groups.numbers
    return treatment.labels, np.bincount(cells, minlength=len(treatment.labels) * n_groups).reshape(
        -1, n_groups
    )


def _shares(counts: np.ndarray, groups: Groups) -> np.ndarray:
    return np.append(counts / groups.sizes, counts.sum() / len(groups.numbers))


def _category_contrast(column: Column, label: str, counts: np.ndarray, groups: Groups) -> Contrast:
    with np.errstate(invalid="ignore"):
        here, others = counts / groups.sizes, groups.elsewhere(counts) / groups.elsewhere(groups.sizes)
    return Contrast(column, label, here, others, (here - others) / _SHARE_DEVIATION)


def _explained_by_thresholds(values: np.ndarray, groups: Groups) -> float:
    """Cuts the column into as many stretches as there are clusters."""
    if not 2 <= groups.n_clusters <= _MOST_LEVELS_TO_EXPLAIN:
        return math.nan
    places = np.unique(values[groups.sample], return_inverse=True)[1]  # missing values come last
    ranks, clusters = places[:, None].astype(np.float32), groups.numbers[groups.sample]
    weights = 1 / np.bincount(clusters)[clusters]
    tree = DecisionTreeClassifier(max_leaf_nodes=groups.n_clusters, random_state=0)
    tree.fit(ranks, clusters, weights, check_input=False)
    return float(np.average(tree.predict(ranks, check_input=False) == clusters, weights=weights))


def _explained_by_categories(counts: np.ndarray) -> float:
    """A row goes to the cluster in which its category is commonest, itself left out of the count."""
    if counts.shape[1] < 2:
        return math.nan
    sizes = counts.sum(axis=0)
    shares = counts / sizes
    rival = np.sort(shares, axis=1)[:, -2:-1]
    is_placed = (counts - 1) / np.maximum(sizes - 1, 1) > rival
    return float((shares * is_placed).sum(axis=0).mean())
