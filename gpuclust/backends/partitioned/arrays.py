"""Arrays with a row for each of the table's, as recipes, and the blocks of rows that work them out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gpuclust.backends.protocol import Array, Backend, ClusterSums

Step = Callable[..., Any]  # takes a `Block` first; defined at a module's top level, so that it can travel


@dataclass(eq=False)
class Blocked:
    """A block's part of it is `step(block, *args)`, with each `Blocked` argument replaced by its part."""

    shape: tuple[int, ...]
    dtype: np.dtype
    step: Step
    args: tuple
    crew: "Crew" = field(repr=False)

    def __len__(self) -> int:
        return self.shape[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "crew": None}

    def reshape(self, rows: int, columns: int) -> "Blocked":
        return Blocked((len(self), columns), self.dtype, _reshaped, (self, columns), self.crew)


@dataclass
class Shelf:
    """Room for what one algorithm at a time keeps of a block from pass to pass."""

    keeps_rows: bool  # the block's values stay where they are, so a state may refer to them
    owner: object = None
    state: Any = None

    def claim(self, owner: object) -> Any:
        """The state that `owner` left here, if it still is. Any other is dropped."""
        if self.owner != owner:
            self.owner, self.state = owner, None
        return self.state


class Block:
    """Consecutive rows of the table on a backend, for the length of one step."""

    def __init__(
        self,
        backend: Backend,
        start: int,
        values: Array,
        attached: Sequence[np.ndarray] = (),
        shelf: Shelf | None = None,
    ) -> None:
        self.backend, self.start, self.stop = backend, start, start + len(values)
        self.values, self.attached, self.shelf = values, attached, shelf
        self._parts: dict[Blocked, Any] = {}

    def run(self, step: Step, *args: Any) -> Any:
        return step(self, *map(self.part, args))

    def part(self, array: Any) -> Any:
        if not isinstance(array, Blocked):
            return array
        if array not in self._parts:
            self._parts[array] = self.run(array.step, *array.args)
        return self._parts[array]

    def clear(self) -> None:
        self._parts.clear()


class Crew(Protocol):
    """Runs steps on the blocks of one table. Block i has the rows from `starts[i]`, and is never empty."""

    home: Backend  # in this process, for samples and centres
    starts: np.ndarray  # ends with the number of rows

    @property
    def name(self) -> str: ...

    def attach(self, vector: Any) -> int:
        """Give each block its part of a vector. Returns the place in `Block.attached`."""

    def map(self, step: Step, *args: Any, only: Sequence[int] | None = None) -> list:
        """The results, on the host, for all blocks or `only` some."""

    def add_up(self, step: Step, *args: Any) -> ClusterSums:
        """The total on the host. `step(block, onto, *args)` adds to sums on its backend, or to None."""

    def rows(self, indices: np.ndarray) -> np.ndarray:
        """Of the table, on the host."""

    def to_host(self, vector: Blocked) -> np.ndarray: ...

    def hand_back(self, vector: Blocked) -> Any:
        """As the kind of array that suits the table."""


def blocks_of(starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return starts.searchsorted(rows, side="right") - 1


def added(*parts: ClusterSums) -> ClusterSums:
    """Of sums on the host."""
    return ClusterSums(*(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True)))


def downloaded(backend: Backend, sums: ClusterSums) -> ClusterSums:
    return ClusterSums(*map(backend.download, sums))


def host_part(block: Block, part: Array) -> np.ndarray:
    return np.array(block.backend.download(part))  # a copy, as the part may be a state's own


def _reshaped(_: Block, part: Array, columns: int) -> Array:
    return part.reshape(-1, columns)
