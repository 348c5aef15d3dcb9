"""Runs a k-means job or a centroid score on the whole table if that fits, and else block by block."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gpuclust.backends.host_memory import free_host_bytes, row_state_limited_to
from gpuclust.backends.partitioned.backend import PartitionedBackend
from gpuclust.backends.partitioned.cluster import ClusterCrew, ClusterRows, Demand
from gpuclust.backends.partitioned.dask_rows import DaskRows
from gpuclust.backends.partitioned.local import local_crew
from gpuclust.backends.partitioned.sources import GPU_BUFFERS, HostRows, Source, placed_whole, rows_within
from gpuclust.backends.protocol import Backend
from gpuclust.backends.select import Streaming, resolve_device
from gpuclust.backends.threads import thread_count
from gpuclust.estimators.tables import Table, compute, safe_exponent

FEWEST_BLOCK_ROWS = 64
# Large enough to hide Python's time for a block, and small enough that filling the pipeline takes little.
GPU_BLOCK_BYTES = 2**27
CPU_BLOCK_BYTES = 2**26  # with the work on it; a block that is only a view counts for nothing
_CPU_WORK_BYTES_PER_ROW = 64
# Beside Lloyd's bounds, a fit of a whole table holds labels and distances, or at most this for its seeding.
_WHOLE_BYTES_PER_ROW, _SEEDING_BYTES_PER_ROW = 16, {"k-means||": 72}
_LEAST_BOUNDS_BYTES_PER_ROW = 12
_SCRATCH_BYTES = 2**17
_SHARE_FOR_STATE = 0.85


class Cost(NamedTuple):
    operations: float
    row_bytes: int  # of device memory, beside the row itself
    fixed_bytes: int
    seeding: str | None = None  # only for a fit, which is faster on a whole table; "" if the start is given


def compute_spread[T](job: Callable[[Any], T], device: str, table: Table, cost: Cost) -> T:
    """As `compute`, but the job's backend may be partitioned."""
    values = table.values
    extra_bytes = len(values) * cost.row_bytes + cost.fixed_bytes
    if table.ordinal is not None:
        return compute(job, device, table, operations=cost.operations, extra_bytes=extra_bytes)
    if isinstance(values, ClusterRows):
        resolve_device(device)
        demand = Demand(device, cost.operations, cost.row_bytes, cost.fixed_bytes)
        return job(PartitionedBackend(ClusterCrew(values, demand), values.shape[1], values.dtype))

    width, row_size = values.shape[1], values.shape[1] * values.dtype.itemsize
    streamed_row_bytes = GPU_BUFFERS * row_size + cost.row_bytes + 2 * 8 * width  # perhaps scaled, and sifted

    def stream(backend: Backend, budget: int) -> T:
        affordable = rows_within(budget - cost.fixed_bytes, streamed_row_bytes)
        return _in_blocks(job, backend, values, min(affordable, rows_within(GPU_BLOCK_BYTES, row_size)))

    def read(backend: Backend) -> T:
        if backend.name == "cpu":
            return _read_on_cpu(job, backend, values, cost)
        is_whole = cost.seeding is not None and not isinstance(values, DaskRows)
        return job(backend) if is_whole else stream(backend, backend.free_bytes())

    return compute(
        read if isinstance(values, Source) else job,
        device,
        table,
        operations=cost.operations,
        extra_bytes=extra_bytes,
        streaming=Streaming(stream, cost.fixed_bytes + FEWEST_BLOCK_ROWS * streamed_row_bytes),
    )


def _in_blocks[T](
    job: Callable[[Any], T], backend: Backend, values: Any, most_rows: int, shelf_bytes: int = 0
) -> T:
    source = values if isinstance(values, Source) else HostRows(values)
    with local_crew(backend, source, most_rows, shelf_bytes) as crew:
        return job(PartitionedBackend(crew, source.shape[1], source.dtype))


def _read_on_cpu[T](job: Callable[[Any], T], backend: Backend, source: Source, cost: Cost) -> T:
    if cost.seeding is not None and source.is_ready and isinstance(source, HostRows):
        room = int(free_host_bytes() * _SHARE_FOR_STATE) // len(source)
        needed = _SEEDING_BYTES_PER_ROW.get(cost.seeding, _WHOLE_BYTES_PER_ROW + _LEAST_BOUNDS_BYTES_PER_ROW)
        if room >= needed and _needs_no_scaling(backend, source):
            with row_state_limited_to(room - _WHOLE_BYTES_PER_ROW):
                return job(backend)
    # A view costs nothing, but seeding copies some of its rows, and odd magnitudes all of them.
    copied = source.shape[1] * (1 if source.is_ready else source.dtype.itemsize)
    most_rows = rows_within(CPU_BLOCK_BYTES, copied + _CPU_WORK_BYTES_PER_ROW)
    return _in_blocks(job, backend, source, most_rows, _shelf_bytes(cost))


def _shelf_bytes(cost: Cost) -> int:
    """Each thread has sums and scratch space of its own."""
    return (thread_count() + 2) * (cost.fixed_bytes // 4 + _SCRATCH_BYTES)


def _needs_no_scaling(backend: Backend, source: Source) -> bool:
    """Scaling a whole table would copy it. Float32's range never needs that."""
    if source.dtype.itemsize == 4:
        return True
    extent = backend.extent(placed_whole(backend, source))
    return math.isfinite(extent.largest) and not safe_exponent(extent)
