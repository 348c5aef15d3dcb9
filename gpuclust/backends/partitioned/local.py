"""One process that works through a table's blocks: in turn on the CPU, or streaming them to a GPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuclust.backends.host_memory import LEAST_ROW_STATE, free_host_bytes, row_state_limited_to
from gpuclust.backends.partitioned.arrays import Block, Blocked, Shelf, Step, downloaded, host_part
from gpuclust.backends.partitioned.sources import Feed, Source, Span, joined, open_feed
from gpuclust.backends.protocol import Backend, ClusterSums

_SHARE_FOR_SHELVES = 0.7  # of the free memory; the rest is for a block's work


@contextmanager
def local_crew(backend: Backend, source: Source, most_rows: int, shelf_bytes: int) -> Iterator["LocalCrew"]:
    """A block's state takes `shelf_bytes`, and more for each row. The first blocks get the room there is."""
    room, spans = int(free_host_bytes() * _SHARE_FOR_SHELVES), source.spans(most_rows)
    overhead = -(-shelf_bytes * len(spans) // len(source))
    with open_feed(backend, source, most_rows) as feed, row_state_limited_to(room // len(source) - overhead):
        yield LocalCrew(backend, source, feed, spans, room // (LEAST_ROW_STATE + overhead))


class LocalCrew:
    def __init__(
        self, backend: Backend, source: Source, feed: Feed, spans: list[Span], n_shelved_rows: int
    ) -> None:
        self.home, self.name = backend, backend.name
        self.starts = np.array([0, *(stop for _, stop in spans)])
        self._source, self._feed, self._spans = source, feed, spans
        keeps_rows = source.is_ready and backend.name == "cpu"
        self._shelves = [Shelf(keeps_rows) if stop <= n_shelved_rows else None for _, stop in spans]
        self._attached: list[np.ndarray] = []

    def attach(self, vector: Any) -> int:
        self._attached.append(np.asarray(vector))
        return len(self._attached) - 1

    def map(self, step: Step, *args: Any, only: Sequence[int] | None = None) -> list:
        return [block.run(step, *args) for block in self._blocks(only)]

    def add_up(self, step: Step, *args: Any) -> ClusterSums:
        """The sums stay on the device, so the host waits for it only once a pass."""
        sums: Any = None
        for block in self._blocks():
            sums = block.run(step, sums, *args)
        return downloaded(self.home, sums)

    def rows(self, indices: np.ndarray) -> np.ndarray:
        return self._source.take(indices)

    def to_host(self, vector: Blocked) -> np.ndarray:
        return joined(self._parts(vector), len(vector), vector.dtype)

    def hand_back(self, vector: Blocked) -> Any:
        return self._source.vector(self._parts(vector), vector.dtype)

    def _parts(self, vector: Blocked) -> Iterator[np.ndarray]:
        return (block.run(host_part, vector) for block in self._blocks())

    def _blocks(self, only: Sequence[int] | None = None) -> Iterator[Block]:
        indices = range(len(self._spans)) if only is None else only
        for index, values in zip(indices, self._feed.blocks([self._spans[i] for i in indices]), strict=True):
            start, stop = self._spans[index]
            attached = [vector[start:stop] for vector in self._attached]
            block = Block(self.home, start, values, attached, self._shelves[index])
            yield block
            block.clear()  # before the next block's arrays are made
