"""A Dask array or data frame as a table: on a cluster's workers, or else read by this process."""

import itertools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuclust.backends.device_arrays import to_host
from gpuclust.backends.host_memory import free_host_bytes
from gpuclust.backends.partitioned.arrays import blocks_of
from gpuclust.backends.partitioned.sources import Source, Span, readable, spans

_SHARE_FOR_PARTITIONS = 0.4  # of the free memory


def is_dask(array: Any) -> bool:
    return "dask" in sys.modules and type(array).__module__.startswith(("dask.", "dask_"))


def current_client() -> Any:
    """The client that `compute` would use, or None."""
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "submit") and hasattr(owner, "gather") else None


def as_floats(partition: Any, dtype: np.dtype) -> np.ndarray:
    if hasattr(partition, "to_numpy"):
        return readable(partition.to_numpy(dtype, na_value=np.nan), dtype)
    if np.ma.is_masked(partition):
        raise ValueError("Input X has masked values. Drop those rows, or fill them in.")
    if hasattr(partition, "todense"):
        raise TypeError("The blocks of a Dask array must be dense.")
    return readable(to_host(partition), dtype)


def in_row_blocks(table: Any) -> Any:
    return table if hasattr(table, "columns") or table.numblocks[1] == 1 else table.rechunk({1: -1})


def partitions_of(table: Any) -> list:
    """As delayed objects."""
    partitions = in_row_blocks(table).to_delayed()
    return list(partitions.ravel() if isinstance(partitions, np.ndarray) else partitions)


def aligned(vector: Any, sizes: tuple[int, ...] | None = None) -> Any:
    """A Dask array or series as an array whose chunks are known, and perhaps of these sizes."""
    if hasattr(vector, "to_dask_array"):
        vector = vector.to_dask_array()
    if np.isnan(vector.size):
        vector = vector.copy().compute_chunk_sizes()
    return vector if sizes is None or vector.chunks == (sizes,) else vector.rechunk((sizes,))


class DaskRows(Source):
    """A subclass sets `sizes`, the rows in each partition, of which some may have none."""

    sizes: tuple[int, ...]

    def __init__(self, table: Any, width: int, dtype: np.dtype) -> None:
        self._table, self._width, self.dtype = table, width, dtype

    def original(self) -> Any:
        return self._table

    def _count(self, sizes: Iterable[int]) -> None:
        self.sizes = tuple(sizes)
        self.starts = np.cumsum([0, *self.sizes])
        self.shape = sum(self.sizes), self._width

    def grouped(self, indices: np.ndarray) -> dict[int, np.ndarray]:
        """For each partition that holds some of these rows, their places among `indices`."""
        holders = blocks_of(self.starts, indices)
        order = np.argsort(holders, kind="stable")
        found, firsts = np.unique(holders[order], return_index=True)
        return dict(zip(found.tolist(), np.split(order, firsts[1:]), strict=True))


class LocalDaskRows(DaskRows):
    """Without a cluster. Partitions are kept while there is room, the rest computed again in each pass."""

    def __init__(self, table: Any, width: int, dtype: np.dtype) -> None:
        super().__init__(table, width, dtype)
        self._delayed = partitions_of(table)
        self._kept: dict[int, np.ndarray] = {}
        self._latest: dict[int, np.ndarray] = {}
        room, sizes = free_host_bytes() * _SHARE_FOR_PARTITIONS, []
        for index in range(len(self._delayed)):
            rows = self._partition(index)
            sizes.append(len(rows))
            if (room := room - rows.nbytes) >= 0:
                self._kept[index] = rows
        self._count(sizes)
        self.is_ready = room >= 0

    def spans(self, most_rows: int) -> list[Span]:
        return [span for ends in itertools.pairwise(self.starts.tolist()) for span in spans(*ends, most_rows)]

    def stored(self, start: int, stop: int) -> np.ndarray:
        index = int(blocks_of(self.starts, np.array(start)))
        return self._partition(index)[start - self.starts[index] : stop - self.starts[index]]

    def take(self, indices: np.ndarray) -> np.ndarray:
        rows = np.empty((len(indices), self._width), self.dtype)
        for index, places in self.grouped(indices).items():
            rows[places] = self._partition(index)[indices[places] - self.starts[index]]
        return rows

    def vector(self, parts: Iterable[np.ndarray], dtype: np.dtype) -> Any:
        import dask.array

        return dask.array.from_array(super().vector(parts, dtype), chunks=(self.sizes,), name=False)

    def _partition(self, index: int) -> np.ndarray:
        if index in self._kept:
            return self._kept[index]
        if index not in self._latest:
            self._latest = {index: as_floats(self._delayed[index].compute(), self.dtype)}
        return self._latest[index]
