"""Checks of neighbours and density clusters, against float64 distances from a sample of rows to all rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics.cluster import contingency_matrix

from bench import checks
from bench.race import Verdict

NEIGHBOURS = 30

_OPERATIONS, _DISTANCES_AT_ONCE = 1e9, 2 * 10**7
_BETWEEN_TIES = 1 + 1e-5


class Sample:
    """Some rows, and an `eps` within which they have `NEIGHBOURS` rows on average."""

    def __init__(
        self, X: np.ndarray, metric: str, weights: np.ndarray | None = None, **options: float
    ) -> None:
        self._X, self._distances_of = X, partial(checks.distances, metric=metric, **options)
        self._weights = np.ones(len(X)) if weights is None else weights
        self.rows = checks.sample_of(
            len(X), count=int(np.clip(_OPERATIONS / len(X) / (X.shape[1] + 8), 30, 500))
        )
        # No row can have more of the closest pairs than there are.
        n_pairs = len(self.rows) * min(NEIGHBOURS, len(X) // 4)
        kept = min(n_pairs, len(X))
        self._nearest = np.empty((len(self.rows), kept), np.int64)
        self._distances = np.empty((len(self.rows), kept))
        for place, to_all in enumerate(self._to_all()):
            nearest = to_all.argpartition(kept - 1)[:kept]
            self._nearest[place] = nearest[to_all[nearest].argsort()]
            self._distances[place] = to_all[self._nearest[place]]
        least_gap = self._distances[self._distances > 0].min()
        self.eps = float(max(np.sort(self._distances, axis=None)[n_pairs - 1], least_gap) * _BETWEEN_TIES)

    def check_neighbours(self, rows: np.ndarray) -> Verdict:
        """`rows` lists the nearest of each sampled row. Equally near ones may stand in for each other."""
        n_wrong = 0
        for row, found, least in zip(self.rows, rows, self._distances, strict=True):
            distances = self._distances_of(self._X[[row]], self._X[found])[0]
            is_right = np.allclose(distances, least[: len(found)], 1e-12, 1e-14)
            n_wrong += not (is_right and len(set(found)) == len(found))
        return Verdict(n_wrong, f"of {len(rows)}")

    def check_clusters(
        self, labels: np.ndarray, is_core: np.ndarray, min_samples: int, has_borders: bool = True
    ) -> Verdict:
        """DBSCAN's rules around each sampled row. `is_core` is believed only where the sample cannot tell."""
        n_wrong = 0
        for row, nearest, distances in zip(self.rows, self._nearest, self._distances, strict=True):
            near = nearest[distances <= self.eps]
            around = set(labels[near[is_core[near]]].tolist())
            if self._weights[near].sum() >= min_samples:
                is_right = is_core[row] and around == {labels[row]} and labels[row] >= 0
            else:
                is_right = not is_core[row] and labels[row] in (around if around and has_borders else {-1})
            n_wrong += not is_right
        return Verdict(n_wrong, f"of {len(self.rows)} ({describe(labels)})")

    def _to_all(self) -> Iterator[np.ndarray]:
        step = max(1, _DISTANCES_AT_ONCE // len(self._X))
        for start in range(0, len(self.rows), step):
            yield from self._distances_of(self._X[self.rows[start : start + step]], self._X)


def check_new_rows(model: Any, X: np.ndarray, labels: np.ndarray) -> Verdict:
    """A row joins the lowest-numbered cluster with a core row within eps."""
    rows, of_cores = (
        checks.sample_of(len(X), len(model.components_)),
        model.labels_[model.core_sample_indices_],
    )
    is_near = checks.distances(X[rows], model.components_, "euclidean") <= model.eps
    expected = [min(of_cores[near], default=-1) for near in is_near]
    return Verdict(int(np.sum(labels[rows] != expected)), f"of {len(rows)}")


def describe(labels: np.ndarray) -> str:
    return f"{len(np.unique(labels[labels >= 0]))} clusters, {np.mean(labels < 0):.1%} noise"


def compare(labels: np.ndarray, ours: np.ndarray) -> Verdict:
    """Rows outside the best match of their cluster. An exact peer differs too, where equal weights decide."""
    table = contingency_matrix(labels, ours, sparse=True)
    n_different = len(ours) - min(table.max(axis=axis).sum() for axis in (0, 1))
    return Verdict(int(n_different), f"of all differ from ours, ties included ({describe(labels)})")
