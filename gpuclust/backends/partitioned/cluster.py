"""Blocks on the workers of a dask.distributed cluster. A step is one task for each partition.

A task's result depends only on its arguments and its partition. If a worker dies, Dask computes its
partitions again elsewhere, their shelves start empty, and the steps give the same bits.
"""

import pickle
import threading
import uuid
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends import select
from gpuclust.backends.budget import memory_limit
from gpuclust.backends.partitioned.arrays import Block, Blocked, Shelf, Step, added, downloaded, host_part
from gpuclust.backends.partitioned.dask_rows import DaskRows, aligned, as_floats, is_dask, partitions_of
from gpuclust.backends.protocol import Array, Backend, ClusterSums

_GATHERED_BYTES = 2**24  # partial sums beyond this are first added up on the workers
_FAN_IN = 8
_SHARE_TO_STAY = 0.25  # a partition stays on a GPU if it needs at most this share of what is free


class Demand(NamedTuple):
    """What a job asks of each worker's device."""

    device: str
    operations: float
    row_bytes: int
    fixed_bytes: int


class Partition:
    """A partition on its worker, with what the worker's device keeps of it. A copy has only the rows."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.device_bytes = rows, 0
        self._lock, self._shelf = threading.Lock(), Shelf(keeps_rows=False)
        self._placed: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple:
        return Partition, (self.rows,)

    def __sizeof__(self) -> int:
        return self.rows.nbytes  # Dask sends a task to the worker that holds most of its input

    def run(self, demand: Demand, start: int, attached: list[np.ndarray], step: Step, args: tuple) -> Any:
        needed = self.rows.nbytes + len(self) * demand.row_bytes + demand.fixed_bytes

        def job(backend: Backend) -> Any:
            values = self._place(backend, needed)
            return Block(backend, start, values, attached, self._shelf).run(step, *args)

        with self._lock, select.first_gpu_only():
            unmet = 0 if self.device_bytes else needed
            return select.run_on_device(
                job, demand.device, operations=demand.operations, needed_bytes=unmet, resident=None
            )

    def _place(self, backend: Backend, needed: int) -> Array:
        if backend.name in self._placed:
            return self._placed[backend.name]
        if self._placed:  # the job has turned to another device
            self._placed, self._shelf, self.device_bytes = {}, Shelf(keeps_rows=False), 0
        if backend.name != "cpu":
            with _accounting:
                unclaimed = memory_limit() - sum(partition.device_bytes for partition in _on_devices)
                if needed > _SHARE_TO_STAY * min(backend.free_bytes(), unclaimed):
                    return backend.upload(self.rows)
                self.device_bytes = needed
                _on_devices.add(self)
        self._placed, self._shelf.keeps_rows = {backend.name: backend.upload(self.rows)}, True
        return self._placed[backend.name]


_on_devices: weakref.WeakSet[Partition] = weakref.WeakSet()
_accounting = threading.Lock()


class ClusterRows(DaskRows):
    """The partitions are computed once, and stay on the workers for as long as this object lives."""

    def __init__(self, table: Any, width: int, dtype: np.dtype, client: Any) -> None:
        import dask

        super().__init__(table, width, dtype)
        hold = dask.delayed(_hold, name="gpuclust-partition", pure=False)
        self.client = client
        self.partitions = client.compute([hold(part, dtype) for part in partitions_of(table)])
        self._count(client.gather(client.map(len, self.partitions, pure=False)))

    def take(self, indices: np.ndarray) -> np.ndarray:
        groups, rows = self.grouped(indices), np.empty((len(indices), self._width), self.dtype)
        own = [indices[places] - self.starts[index] for index, places in groups.items()]
        tasks = self.client.map(_take, [self.partitions[index] for index in groups], own, pure=False)
        for places, part in zip(groups.values(), self.client.gather(tasks), strict=True):
            rows[places] = part
        return rows


class ClusterCrew:
    def __init__(self, source: ClusterRows, demand: Demand) -> None:
        self.home = select.open_backend("cpu")
        self._source, self._client, self._demand = source, source.client, demand
        self._filled = [index for index, size in enumerate(source.sizes) if size]
        self.starts = np.append(source.starts[self._filled], len(source))
        self._attached: list[list] = []

    @property
    def name(self) -> str:
        return ", ".join(sorted(set(self.map(_device_name))))

    def attach(self, vector: Any) -> int:
        import dask.array

        if not is_dask(vector):  # in the graph rather than scattered, so that a lost part can be sent again
            vector = dask.array.from_array(vector, chunks=(self._source.sizes,), name=False)
        parts = aligned(vector, self._source.sizes).to_delayed()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._attached.append(self._client.compute([parts[index] for index in self._filled]))
        return len(self._attached) - 1

    def map(self, step: Step, *args: Any, only: Sequence[int] | None = None) -> list:
        return self._client.gather(self._submit(step, args, only))

    def add_up(self, step: Step, *args: Any) -> ClusterSums:
        tasks = self._submit(_sums_on_host, (step, *args), name=step.__name__)
        first = tasks.pop().result()
        while len(tasks) > 1 and len(tasks) * first.values.nbytes > _GATHERED_BYTES:
            groups = [tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN)]
            tasks = self._client.map(_add_group, groups, pure=False)
        return added(first, *self._client.gather(tasks))

    def rows(self, indices: np.ndarray) -> np.ndarray:
        return self._source.take(indices)

    def to_host(self, vector: Blocked) -> np.ndarray:
        return np.concatenate(self.map(host_part, vector))

    def hand_back(self, vector: Blocked) -> Any:
        import dask.array
        from distributed import wait

        tasks = self._submit(host_part, (vector,))
        wait(tasks)
        parts, name = dict(zip(self._filled, tasks, strict=True)), f"gpuclust-labels-{uuid.uuid4().hex}"
        empty, sizes = np.empty(0, vector.dtype), self._source.sizes
        graph = {(name, index): parts.get(index, empty) for index in range(len(sizes))}
        return dask.array.Array(graph, name, (sizes,), meta=empty)

    def _submit(self, step: Step, args: tuple, only: Sequence[int] | None = None, name: str = "") -> list:
        blocks = range(len(self._filled)) if only is None else only
        if not blocks:
            return []
        return self._client.map(
            _run,
            [self._source.partitions[self._filled[block]] for block in blocks],
            [int(self.starts[block]) for block in blocks],
            *([parts[block] for block in blocks] for parts in self._attached),
            key=f"gpuclust-{(name or step.__name__).strip('_')}",
            pure=False,
            call=pickle.dumps((self._demand, step, args)),  # or Dask would search the centres for futures
        )


def _hold(partition: Any, dtype: np.dtype) -> Partition:
    return Partition(as_floats(partition, dtype))


def _take(partition: Partition, indices: np.ndarray) -> np.ndarray:
    return partition.rows[indices]


def _run(partition: Partition, start: int, *attached: Any, call: bytes) -> Any:
    demand, step, args = pickle.loads(call)
    return partition.run(demand, start, [np.asarray(part) for part in attached], step, args)


def _sums_on_host(block: Block, step: Step, *args: Any) -> ClusterSums:
    return downloaded(block.backend, step(block, None, *args))


def _add_group(parts: list[ClusterSums]) -> ClusterSums:
    return added(*parts)


def _device_name(block: Block) -> str:
    return block.backend.name
