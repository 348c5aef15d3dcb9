"""How many groups a k-means clustering shows: its peaks of density, with valleys between them.

k-means cuts any data into k pieces, and the usual scores reward the cutting of a skewed or stretched cloud.
What one cloud lacks is a valley. So we walk from each centre to each other, counting the rows in a window
that slides along a tube round the path. A cluster *reaches* another unless the count clearly falls on the
way. Slopes and outliers reach the peak above them, and pieces of one plateau reach each other. A group is a
set of clusters that reach each other and nothing else.

The tube takes all rows, whatever their cluster, since the rows of two clusters alone thin out where a third
comes near. Three more things would fake a valley, and are removed first: the steps between the values of a
rounded column, the gap between the categories of a yes/no column, and a row's pull on its own centre.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.special import xlogy

_STEPS = 16  # from one centre to the other
_HALF_WINDOWS = 2, 4  # in steps
_MARGIN = max(_HALF_WINDOWS)
_TUBE_SHARE = 0.9  # of a cluster's rows
_DETOUR = 1.05  # a centre lies on a path that it makes no longer than this
_FEWEST_ROWS = 5
_PURE = 0.995
_COLUMN_BINS, _COLUMN_WINDOWS = 64, (3, 6)
_FEWEST_VALUES = 20  # a column with fewer holds categories or counts


class Bar(NamedTuple):
    """What counts as a clear fall from a peak to a valley."""

    share: float  # of the peak's count, at most
    evidence: float  # twice the log likelihood ratio against equal counts: about the square of a z-score

    def is_met(self, peaks: Any, valleys: Any) -> Any:
        both = peaks + valleys
        evidence = 2 * (xlogy(peaks, peaks) + xlogy(valleys, valleys) - xlogy(both, both / 2))
        return (valleys <= self.share * peaks) & (evidence >= self.evidence)


# The more places are searched for a valley, the higher the bar.
_ANY_CLUSTERING, _ANY_COLUMN = Bar(0.55, 10), Bar(0.1, 20)
_ONE_VALLEY, _SEVERAL_VALLEYS = Bar(0.75, 12), Bar(0.75, 5)  # chance seldom digs several at once


class Landscape:
    """Rows on the host, ready to judge any clustering of them."""

    def __init__(self, rows: np.ndarray, seed: int) -> None:
        steps, n_values = np.zeros(rows.shape[1]), np.zeros(rows.shape[1], int)
        for column, values in enumerate(rows.T):
            gaps = np.sort(np.diff(np.unique(values).astype(np.float64)))
            steps[column] = gaps[(len(gaps) - 1) // 2] if len(gaps) else 0
            n_values[column] = len(gaps) + 1
        self._is_yes_no, self._is_measured = n_values == 2, n_values >= _FEWEST_VALUES
        self.yes_no_columns = np.flatnonzero(self._is_yes_no)
        self.answers = rows[:, self._is_yes_no] > rows[:, self._is_yes_no].min(axis=0)
        self._rows = rows - rows.mean(axis=0, dtype=np.float64)
        self._blur = np.random.default_rng(seed).uniform(-0.5, 0.5, rows.shape) * steps

    def count_groups(self, labels: np.ndarray, bar: Bar = _ANY_CLUSTERING) -> int:
        sizes = np.bincount(labels)
        clusters = np.flatnonzero(sizes >= _FEWEST_ROWS)
        members = [np.flatnonzero(labels == cluster) for cluster in clusters]
        if len(members) < 2:
            return 1
        columns = self._telling_columns(members)
        if not columns.any():
            return 1
        rows = self._rows[:, columns]
        centers = np.array([rows[own].mean(axis=0) for own in members])
        rows += self._blur[:, columns]
        return _count_sinks(_reaches(rows, centers, members, bar))

    def separates_all(self, labels: np.ndarray) -> bool:
        """Whether each cluster is a group. The bar is lower, so ask this of one clustering only."""
        k = labels.max() + 1
        return self.count_groups(labels, _ONE_VALLEY if k == 2 else _SEVERAL_VALLEYS) == k

    def column_groups(self) -> np.ndarray:
        """For each column alone. Among many others, k-means can miss even its empty stretches."""
        counts = np.ones(self._rows.shape[1], int)
        for column in np.flatnonzero(self._is_measured):
            values = self._rows[:, column] + self._blur[:, column]
            low, high = np.quantile(values, [0.005, 0.995])
            bins = np.floor((values[(low <= values) & (values < high)] - low) / (high - low) * _COLUMN_BINS)
            windows = (
                np.convolve(np.bincount(bins.astype(np.intp), minlength=1), np.ones(width))
                for width in _COLUMN_WINDOWS
            )
            counts[column] = max(map(_count_peaks, windows))
        return counts

    def explained_share(self, column: int, labels: np.ndarray) -> float:
        """Of a column's variance, by the clusters."""
        values = self._rows[:, column]
        between = np.square(np.bincount(labels, values)) / np.maximum(np.bincount(labels), 1)
        return float(between.sum() / np.square(values).sum())

    def _telling_columns(self, members: list[np.ndarray]) -> np.ndarray:
        """All but the yes/no columns on which a cluster is unanimous: k-means cut along those."""
        shares = np.array([self.answers[own].mean(axis=0) for own in members])
        is_telling = np.ones(len(self._is_yes_no), bool)
        is_telling[self._is_yes_no] = (np.maximum(shares, 1 - shares) < _PURE).all(axis=0)
        return is_telling


def _reaches(rows: np.ndarray, centers: np.ndarray, members: list[np.ndarray], bar: Bar) -> np.ndarray:
    # Directions in which no centres differ would only widen the tubes.
    basis = np.linalg.qr((centers[1:] - centers[0]).T)[0]
    squares = cdist(centers @ basis, rows @ basis, "sqeuclidean")
    unpulled = squares.copy()  # as if each row had been left out of its centre
    for cluster, own in enumerate(members):
        growth = (len(own) / (len(own) - 1)) ** 2 - 1
        unpulled[cluster, own] += growth * np.square(rows[own] - centers[cluster]).sum(axis=1)

    reaches, apart = np.ones((len(centers), len(centers)), bool), cdist(centers, centers)
    for a, b in itertools.combinations(range(len(centers)), 2):
        length = apart[a, b] ** 2
        if length == 0:
            continue
        if _passes_another(apart, a, b):  # the windows could span whole groups: leave it to the two legs
            reaches[a, b] = reaches[b, a] = False
            continue
        along = (squares[a] - squares[b]) / (2 * length) + 0.5
        across = squares[a] / length - along * along
        steps = np.floor(((unpulled[a] - unpulled[b]) / (2 * length) + 0.5) * _STEPS) + _MARGIN
        is_beside = (steps >= 0) & (steps < _STEPS + 2 * _MARGIN)
        steps, offsets = steps[is_beside].astype(np.intp), across[is_beside]
        narrow, wide = (
            _falls(np.bincount(steps[offsets <= radius + 1e-9], minlength=_STEPS + 2 * _MARGIN), bar)
            for radius in sorted(_radius(across[members[end]]) for end in (a, b))
        )
        # The narrow tube says which end is denser; only the wide one holds enough of a diffuse cluster.
        reaches[a, b], reaches[b, a] = (False, False) if all(wide) else (not narrow[0], not narrow[1])
    return reaches


def _passes_another(apart: np.ndarray, a: int, b: int) -> bool:
    is_between = np.maximum(apart[a], apart[b]) < apart[a, b]
    return bool((apart[a] + apart[b] <= _DETOUR * apart[a, b])[is_between].any())


def _radius(offsets: np.ndarray) -> float:
    rank = int(_TUBE_SHARE * len(offsets))
    return np.partition(offsets, rank)[rank]


def _falls(counts: np.ndarray, bar: Bar) -> tuple[bool, bool]:
    """Whether the count clearly falls on the way from the first centre, and on the way from the second."""
    running, places = np.concatenate([[0], counts.cumsum()]), _MARGIN + np.arange(_STEPS + 1)
    halves = np.array(_HALF_WINDOWS)[:, None]
    windows = running[places + halves] - running[places - halves]
    first, second = bar.is_met(windows[:, [0, -1]], windows.min(axis=1, keepdims=True)).any(axis=0)
    return bool(first), bool(second)


def _count_peaks(counts: np.ndarray) -> int:
    is_clear = _ANY_COLUMN.is_met(counts[:, None], counts)
    n_peaks, peak, valley = 1, 0, 0
    for place in range(len(counts)):
        if is_clear[peak, valley] and is_clear[place, valley]:
            n_peaks, peak, valley = n_peaks + 1, place, place
        elif counts[place] > counts[peak]:
            peak = valley = place
        elif counts[place] < counts[valley]:
            valley = place
    return n_peaks


def _count_sinks(reaches: np.ndarray) -> int:
    n_sets, sets = connected_components(reaches, connection="strong")
    leads_out = (reaches & (sets[:, None] != sets)).any(axis=1)
    return n_sets - len(np.unique(sets[leads_out]))
