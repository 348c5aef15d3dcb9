"""Cuts a job over all pairs of rows into launches short enough for Ctrl-C and a display's watchdog."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cupy

# In float32 instructions: milliseconds on a large card, and a few tenths of a second on a small one.
LAUNCH_COST = 2**38
_MOST_GRID_ROWS = 65535


class Panel(NamedTuple):
    """A rectangle of tiles."""

    x: range
    y: range

    @property
    def grid(self) -> tuple[int, int]:
        return len(self.y), len(self.x)


class Panels:
    """Panels of equal shape, apart from the edges, row by row.

    Iterating waits for the device whenever a launch's worth of work has been handed out. Python handles
    signals only between calls, so a deep queue followed by one long wait could not be interrupted.
    """

    def __init__(
        self,
        x_tiles: int,
        y_tiles: int,
        tile_cost: int,
        most_tiles: int = 2**30,
        upper: bool = False,
        whole_rows: bool = False,
    ) -> None:
        """With `upper` the panels are squares, on and above the diagonal. With `whole_rows` each spans y."""
        tiles = max(1, min(LAUNCH_COST // tile_cost, most_tiles))
        side = math.isqrt(tiles)
        self.y_step = y_tiles if whole_rows else min(y_tiles, tiles // min(side, x_tiles))
        self.x_step = max(1, min(x_tiles, tiles // self.y_step, _MOST_GRID_ROWS))
        if upper:
            self.x_step = self.y_step = min(side, x_tiles)
        self._x_tiles, self._y_tiles, self._tile_cost, self._upper = x_tiles, y_tiles, tile_cost, upper

    def __iter__(self) -> Iterator[Panel]:
        queued = 0
        for x in _ranges(0, self._x_tiles, self.x_step):
            for y in _ranges(x.start if self._upper else 0, self._y_tiles, self.y_step):
                if queued >= LAUNCH_COST:
                    cupy.cuda.get_current_stream().synchronize()
                    queued = 0
                yield Panel(x, y)
                queued += len(x) * len(y) * self._tile_cost


def _ranges(start: int, stop: int, step: int) -> Iterator[range]:
    return (range(first, min(first + step, stop)) for first in range(start, stop, step))
