"""Mini-batch steps over blocks. A batch's rows are fetched and learnt from at home."""

import numpy as np

from gpuclust.backends.partitioned.arrays import Block, Blocked
from gpuclust.backends.partitioned.steps import as_rows
from gpuclust.backends.protocol import Array, Rows

_VALUES_AT_ONCE = 2**18


class PartitionedMiniBatch:
    def __init__(self, x: Rows, weights: Blocked | None, centers: np.ndarray, counts: np.ndarray) -> None:
        self._x, self._weights = x, weights
        self._centers, self._counts = centers.copy(), counts.copy()

    def step(self, batch: np.ndarray | None) -> tuple[float, np.ndarray]:
        if batch is None:
            inertia = self._learn_from_all()
        else:
            rows = self._x.take(batch)
            state = rows.backend.minibatch(rows, None, self._centers, self._counts)
            inertia, self._counts = state.step(None)
            self._centers = state.centers()
        return inertia, self._counts.copy()

    def reassign(self, clusters: np.ndarray, rows: np.ndarray, count: float) -> None:
        self._centers[clusters], self._counts[clusters] = self._x.to_host(rows), count

    def centers(self) -> np.ndarray:
        return self._centers.copy()

    def _learn_from_all(self) -> float:
        """These sums round in row order, so they go from one block to the next."""
        x, backend, crew = self._x, self._x.backend, self._x.values.crew
        labels = backend.nearest_center(x, self.centers())
        inertia = backend.total(backend.center_distances(x, self._centers, labels), self._weights)
        sums, gains = self._centers * self._counts[:, None], np.zeros(len(self._counts))
        for index in range(len(crew.starts) - 1):
            ((sums, gains),) = crew.map(_carry, as_rows(x), self._weights, labels, sums, gains, only=[index])
        self._counts += gains
        moves = gains > 0
        self._centers[moves] = sums[moves] * (1 / self._counts[moves, None])
        return inertia


def _carry(
    block: Block, x: Rows, weights: Array | None, labels: Array, sums: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    download = block.backend.download
    values, owners = download(x.values), download(labels)
    shares = np.ones(x.count) if weights is None else download(weights)
    sums, gains, size = sums.copy(), gains.copy(), -(-_VALUES_AT_ONCE // x.width)
    np.add.at(gains, owners, shares)
    for rows in (slice(start, start + size) for start in range(0, x.count, size)):
        places = owners[rows, None].astype(np.intp) * x.width + np.arange(x.width)
        np.add.at(sums.reshape(-1), places.ravel(), (values[rows] * shares[rows, None]).ravel())
    return sums, gains
