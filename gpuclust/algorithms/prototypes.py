"""k-prototypes (Huang 1997) is k-means with another distance and another mean.

So `PrototypeBackend` replaces just those two in a backend, and the k-means loop, its restarts and its rule
for empty clusters run on it unchanged, with prototypes for centres.
"""

import math
from typing import Any, cast

import numpy as np

from gpuclust.algorithms.weights import Weights
from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.mixed_protocol import Ballot
from gpuclust.backends.protocol import Array, Backend, ClusterSums, Lloyd, Outcome, Rows, Status

_FEW_TALLIES = 2**18
_DIRECTIONS = 8  # the most columns that stand for one column of categories while seeding


class PrototypeBackend:
    def __init__(self, backend: Backend, codes: np.ndarray, gamma: float) -> None:
        self._backend, self._gamma = backend, gamma
        self._codes = backend.upload(codes)
        self._starts = np.append(0, np.maximum(codes.max(axis=0), 0).astype(np.int64) + 1).cumsum()
        self._votes: Array | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def holding(self, x: Rows, weights: Weights) -> Rows:
        """The rows on this backend. A row's vote is its weight, rounded up to what int64 can add up."""
        if weights.host is not None:
            self._votes = self.upload(
                np.ceil(np.ldexp(weights.host, 61 - x.count.bit_length())).astype(np.int64)
            )
        return Rows(cast(Backend, self), x.values, x.extent)

    def nearest_center(self, x: Rows, centers: np.ndarray) -> Array:
        return self._backend.prototype_costs(x, self._codes, centers, self._gamma, None)[0]

    def center_distances(self, x: Rows, centers: np.ndarray, labels: Array) -> Array:
        return self._backend.prototype_costs(x, self._codes, centers, self._gamma, labels)[1]

    def lloyd(
        self, x: Rows, weights: Array | None, centers: np.ndarray, grids: SumGrids, _: float
    ) -> "_Lloyd":
        return _Lloyd(self, x, weights, centers, grids)

    def batches(self, n_clusters: int) -> list[range]:
        """Clusters whose tallies together take no more room than the codes, however many categories exist."""
        size = max(1, max(_FEW_TALLIES, math.prod(self._codes.shape)) // int(self._starts[-1]))
        return [range(first, min(first + size, n_clusters)) for first in range(0, n_clusters, size)]

    def ballot_for(self, clusters: range) -> Ballot:
        return self._backend.ballot(self._codes, self._starts, self._votes, clusters)


class _Lloyd(Lloyd):
    """Rests when an update leaves every prototype as it was. Its `ClusterSums` hold only the weights."""

    iterations_per_status = 1

    def __init__(
        self, backend: PrototypeBackend, x: Rows, weights: Array | None, centers: np.ndarray, grids: SumGrids
    ) -> None:
        self._backend, self._x, self._weights, self._grids = backend, x, weights, grids
        self._prototypes, self._status = centers, Status(Outcome.RUNNING, 0, 0.0)
        self._batches = backend.batches(len(centers))
        self._ballot = backend.ballot_for(self._batches[0]) if len(self._batches) == 1 else None

    def assign(self) -> ClusterSums:
        self.labels = self._backend.nearest_center(self._x, self._prototypes)
        self._average(self.labels)
        return ClusterSums(None, self._backend.upload(self._means.weights[:, None]), None)

    def update(self, _: ClusterSums) -> None:
        if self._means.weights.all():
            self._move(self.labels)
        else:
            self._status = self._status._replace(outcome=Outcome.EMPTY_CLUSTER)

    def update_relocating(self, _: ClusterSums, rows: np.ndarray, clusters: np.ndarray) -> None:
        labels = self._backend.download(self.labels).copy()
        labels[rows] = clusters
        relocated = self._backend.upload(labels)
        self._average(relocated)
        self._move(relocated)

    def move_to(self, centers: np.ndarray) -> None:
        self._prototypes, self._status = centers, self._status._replace(outcome=Outcome.RUNNING)

    def status(self) -> Status:
        return self._status

    def centers(self) -> np.ndarray:
        return self._prototypes

    def _average(self, labels: Array) -> None:
        self._means = self._backend.cluster_means(
            self._x, self._weights, labels, len(self._prototypes), self._grids
        )

    def _move(self, labels: Array) -> None:
        """A cluster without weight keeps its prototype."""
        modes = [(self._ballot or self._backend.ballot_for(batch)).modes(labels) for batch in self._batches]
        moved = np.hstack([self._means.centers, np.vstack(modes)])
        moved = np.where(self._means.weights[:, None] > 0, moved, self._prototypes)
        outcome = Outcome.SAME_LABELS if np.array_equal(moved, self._prototypes) else Outcome.RUNNING
        self._prototypes, self._status = moved, Status(outcome, self._status.n_updates + 1, 0.0)


def embedded(numbers: np.ndarray, codes: np.ndarray, gamma: float) -> np.ndarray:
    """Float32 points for k-means++ to draw from, with squared distances in proportion to the costs.

    A few categories are the corners of a simplex. More are random directions, at that distance on average.
    """
    centred = numbers - np.median(numbers[:: 1 + len(numbers) // 1000], axis=0)
    unit = max(centred.max(), -centred.min(), math.sqrt(gamma)) or 1.0
    parts, rng = [(centred / unit).astype(np.float32)], np.random.RandomState(0)
    for column in codes.T:
        count = max(int(column.max()) + 1, 1)
        corners = np.eye(count) if count <= _DIRECTIONS else rng.uniform(-1, 1, (count, _DIRECTIONS))
        corners *= math.sqrt(gamma / 2) / unit / np.linalg.norm(corners, axis=1, keepdims=True)
        parts.append(np.vstack([corners, corners.mean(axis=0)]).astype(np.float32)[column])  # -1 is the last
    return np.hstack(parts)
