"""The primitives that k-means and the centroid scores need. Results with a row for each row are recipes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.partitioned import steps
from gpuclust.backends.partitioned.arrays import Block, Blocked, Crew, Step
from gpuclust.backends.partitioned.lloyd import PartitionedLloyd, blank_row
from gpuclust.backends.partitioned.minibatch import PartitionedMiniBatch
from gpuclust.backends.partitioned.seeding import PartitionedCoverage, PartitionedSeeding
from gpuclust.backends.partitioned.steps import as_rows
from gpuclust.backends.partitioned.tree import Crown
from gpuclust.backends.protocol import Array, ClusterSums, Extent, Means, Rows
from gpuclust.backends.ranking import largest_on_host


class PartitionedBackend:
    """A backend for one table, `table`, and for vectors as long."""

    lloyd = staticmethod(PartitionedLloyd)
    seeding = staticmethod(PartitionedSeeding)
    coverage = staticmethod(PartitionedCoverage)
    minibatch = staticmethod(PartitionedMiniBatch)

    def __init__(self, crew: Crew, width: int, dtype: np.dtype) -> None:
        self.crew, self.home, self._count = crew, crew.home, int(crew.starts[-1])
        self.table = Blocked((self._count, width), dtype, steps.table, (), crew)

    @property
    def name(self) -> str:
        return self.crew.name

    def activate(self) -> AbstractContextManager[object]:
        return self.home.activate()

    def attach(self, vector: Any) -> Blocked:
        """A vector whose parts stay on their hosts, for `each` and `converted`."""
        return self._vector(vector.dtype, steps.attached, self.crew.attach(vector))

    def each(self, function: Callable[[np.ndarray], Any], attached: Blocked) -> list:
        return self.crew.map(steps.on_host, function, attached)

    def converted(self, function: Callable[..., np.ndarray], dtype: type, *args: Any) -> Blocked:
        """The upload of `function(*args)`, worked out for each block on its host."""
        return self._vector(
            dtype, steps.primitive, "upload", self._vector(dtype, steps.on_host, function, *args)
        )

    def first_flagged(self, test: Callable[[np.ndarray], np.ndarray]) -> int:
        return next(place for place in self.crew.map(steps.first_flagged, test) if place is not None)

    def upload(self, array: np.ndarray) -> Blocked:
        return self._vector(array.dtype, steps.primitive, "upload", self.attach(array))

    def download(self, array: Array) -> np.ndarray:
        return self.crew.to_host(array) if isinstance(array, Blocked) else array

    def take(self, values: Blocked, indices: np.ndarray) -> Array:
        return Block(self.home, 0, self.home.upload(self.crew.rows(indices))).part(values)

    def extent(self, values: Blocked) -> Extent:
        return Extent.of_all(self.crew.map(steps.primitive, "extent", values))

    def scaled(self, values: Blocked, exponent: int) -> Blocked:
        call = "scaled", values, exponent
        return Blocked(values.shape, np.dtype(np.float64), steps.primitive, call, self.crew)

    def nearest_center(self, x: Rows, centers: np.ndarray) -> Blocked:
        return self._vector(np.int32, steps.primitive, "nearest_center", as_rows(x), centers)

    def center_distances(
        self,
        x: Rows,
        centers: np.ndarray,
        labels: Blocked | None,
        residuals: np.ndarray | None = None,
        root: bool = False,
    ) -> Blocked:
        call = "center_distances", as_rows(x), centers, labels, residuals, root
        return self._vector(np.float64, steps.primitive, *call)

    def total(self, values: Blocked, weights: Blocked | None) -> float:
        return Crown(self.crew.map(steps.total, values, weights), self._count).total

    def largest(self, values: Blocked, weights: Blocked | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        parts = self.crew.map(steps.largest, values, weights, count)
        rows, found = map(np.concatenate, zip(*parts, strict=True))
        places, found = largest_on_host(found, None, count)
        return rows[places], found

    def cluster_means(
        self, x: Rows, weights: Blocked | None, labels: Blocked | None, n_clusters: int, grids: SumGrids
    ) -> Means:
        sums = self.crew.add_up(steps.cluster_sums, as_rows(x), weights, labels, n_clusters, grids)
        return self.home.means_of(blank_row(x), ClusterSums(*map(self.home.upload, sums)), grids)

    def is_relabelling(self, labels: Blocked, others: Blocked, n_clusters: int) -> bool:
        found = self.crew.map(steps.partners, labels, others, n_clusters)
        if any(partners is None for partners in found):
            return False
        partners = np.array(found)
        return bool(((partners == partners.max(axis=0)) | (partners < 0)).all())

    def _vector(self, dtype: Any, step: Step, *args: Any) -> Blocked:
        return Blocked((self._count,), np.dtype(dtype), step, args, self.crew)
