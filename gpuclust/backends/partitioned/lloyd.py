"""Lloyd's iteration over blocks: each sends its exact sums, and a state at home moves the centres."""

import uuid

import numpy as np

from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.partitioned import steps
from gpuclust.backends.partitioned.arrays import Block, Blocked, added, blocks_of, downloaded
from gpuclust.backends.protocol import Array, ClusterSums, Lloyd, Outcome, Rows, Status

_NO_ROWS = np.empty(0, np.int64)


def blank_row(x: Rows) -> Rows:
    """One row at home, for primitives that need only a table's width, type and extent."""
    home = x.backend.home
    return Rows(home, home.upload(np.zeros((1, x.width), x.values.dtype)), x.extent)


class PartitionedLloyd(Lloyd):
    iterations_per_status = 1

    def __init__(
        self, x: Rows, weights: Blocked | None, centers: np.ndarray, grids: SumGrids, tolerance: float
    ) -> None:
        self._crew, self._token = x.values.crew, uuid.uuid4()
        self._rows, self._weights, self._grids = steps.as_rows(x), weights, grids
        self._leader = self._crew.home.lloyd(blank_row(x), None, centers, grids, tolerance)
        self._sums: ClusterSums | None = None
        self._label_by(centers)

    def assign(self) -> ClusterSums:
        if self._sums is not None and self.status().outcome != Outcome.RUNNING:
            return self._sums
        before = self.labels
        self._label_by(self.centers())
        sums = self._crew.add_up(_assign, self._token, self._rows, self._weights, self._assigned, self._grids)
        self._sums = sums._replace(changed=np.array([self._has_changed(sums, before)], np.int64))
        return self._sums

    def update(self, sums: ClusterSums) -> None:
        self._leader.update(self._at_home(sums))

    def update_relocating(self, sums: ClusterSums, rows: np.ndarray, clusters: np.ndarray) -> None:
        holders = np.unique(blocks_of(self._crew.starts, rows)).tolist()
        moves = self._rows, self._weights, self._assigned, self._grids, rows, clusters
        moved = added(sums, *self._crew.map(_relocation, *moves, only=holders))
        self._leader.update_relocating(self._at_home(moved), _NO_ROWS, _NO_ROWS)

    def move_to(self, centers: np.ndarray) -> None:
        self._leader.move_to(centers)

    def status(self) -> Status:
        return self._leader.status()

    def centers(self) -> np.ndarray:
        return self._leader.centers()

    def _label_by(self, centers: np.ndarray) -> None:
        self._assigned, call = centers, (self._token, self._rows, centers)
        self.labels = Blocked((len(self._rows),), np.dtype(np.int32), _labels, call, self._crew)

    def _has_changed(self, sums: ClusterSums, before: Blocked) -> bool:
        """A block need not remember its labels, so the sums tell.

        Equal sums leave the centres where they are, which ends the run whether or not a label changed. Only
        an empty cluster can still move one, and then the labels are compared.
        """
        if self._sums is None or not all(map(np.array_equal, sums[:2], self._sums[:2])):
            return True
        if sums.weights.any(axis=1).all():
            return False
        return any(self._crew.map(steps.count_differences, before, self.labels))

    def _at_home(self, sums: ClusterSums) -> ClusterSums:
        return ClusterSums(*map(self._crew.home.upload, sums))


def _assign(
    block: Block,
    onto: ClusterSums | None,
    token: object,
    x: Rows,
    weights: Array | None,
    centers: np.ndarray,
    grids: SumGrids,
) -> ClusterSums:
    backend, shelf = block.backend, block.shelf
    if shelf is None or not shelf.keeps_rows:
        return backend.cluster_sums(x, weights, backend.nearest_center(x, centers), len(centers), grids, onto)
    kept, shelf.state = shelf.claim(token), None  # a state that fails halfway is not kept
    if kept is None:
        state = backend.lloyd(x, weights, centers, grids, 0.0)
    else:
        state = kept[0]
        state.move_to(centers)
    sums = state.assign()
    shelf.state = state, centers
    return ClusterSums(*(array.copy() for array in sums)) if onto is None else added(onto, sums)


def _labels(block: Block, token: object, x: Rows, centers: np.ndarray) -> Array:
    kept = block.shelf.state if block.shelf is not None and block.shelf.owner == token else None
    if kept is not None and np.array_equal(kept[1], centers):
        return kept[0].labels
    return block.backend.nearest_center(x, centers)


def _relocation(
    block: Block,
    x: Rows,
    weights: Array | None,
    centers: np.ndarray,
    grids: SumGrids,
    rows: np.ndarray,
    clusters: np.ndarray,
) -> ClusterSums:
    """What the sums gain if the block's own among `rows` go to their `clusters`."""
    backend, is_own = block.backend, (block.start <= rows) & (rows < block.stop)
    own = rows[is_own] - block.start
    moved = x.take(own)
    moved_weights = None if weights is None else backend.upload(backend.download(weights)[own])
    gains, losses = (
        downloaded(backend, backend.cluster_sums(moved, moved_weights, labels, len(centers), grids))
        for labels in (
            backend.upload(clusters[is_own].astype(np.int32)),
            backend.nearest_center(moved, centers),
        )
    )
    return ClusterSums(gains.values - losses.values, gains.weights - losses.weights, np.zeros(1, np.int64))
