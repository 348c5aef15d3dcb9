"""The filters that rule out most pairs of a sweep, from the fastest to the most precise.

Each packs listed rows into a layout of its own, and then writes one bit for each pair of two such packs.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import cupy
import numpy as np

from gpuclust.backends.cuda.arithmetic import SIDE
from gpuclust.backends.cuda.frame import Frame
from gpuclust.backends.cuda.halves import CHUNK_COLUMNS, HalfRows, tensor_cores_usable
from gpuclust.backends.cuda.launch import Kernel
from gpuclust.backends.cuda.search.items import for_items
from gpuclust.backends.cuda.search.keys import KeyRule, Kind, words
from gpuclust.backends.cuda.shapes import REALS, WARP, pieces, round_up
from gpuclust.backends.protocol import Array, Extent, Rows


class TilePolicy(NamedTuple):
    real: type
    name: str
    threads: int
    cost: int  # of a pair's column, in float32 instructions


_SQUARES = TilePolicy(np.float32, "Squares<float>", 64, 2)
_MANHATTAN = TilePolicy(np.float32, "Manhattan<float>", 64, 2)
_CHEBYSHEV = TilePolicy(np.float32, "Chebyshev<float>", 64, 3)
_MINKOWSKI = TilePolicy(np.float32, "Minkowski<float>", 256, 20)
_EXACT = TilePolicy(np.float64, "KeySteps", 256, 16)

PACK_HALF_TILES = Kernel("filter_half.cu", "pack_half_tiles")
FILTER_HALF = Kernel("filter_half.cu", "filter_half")
PACK_ROWS = Kernel("filter_tiles.cu", "pack_rows", REALS)
FILTER_TILES = Kernel(
    "filter_tiles.cu",
    "filter_tiles",
    [policy[:2] for policy in (_SQUARES, _MANHATTAN, _CHEBYSHEV, _MINKOWSKI, _EXACT)],
)

TILE = 128  # a mask has room for whole tiles of this side
_HALF_THREADS, _STRIP = 128, 8
_HALF_SHARED_BYTES = 3 * TILE * (2 * 2 * CHUNK_COLUMNS + 8)
# Beyond these the relative errors are too large to be of use.
_WIDEST_FOR_HALVES, _WIDEST_FOR_FLOATS = 2**15, 2**20
_LARGEST_FLOAT_POWER = 1e4
_POWER_COST = 500


class Pack(NamedTuple):
    values: Array
    terms: Array
    groups: Array | None
    length: int


class Filter(Protocol):
    cost: float  # of a pair's column, in float32 instructions
    tolerated_waste: float  # the share of pairs that may pass in vain before the next filter is cheaper

    def pack(self, listed: Array, limits: Array | None, groups: Array | None) -> Pack:
        """Queries if there are limits, else rows. Limits and groups are by row."""

    def write_mask(self, queries: Pack, rows: Pack, mask: Array) -> None: ...


class HalfFilter:
    cost = 0.25
    tolerated_waste = 1 / 64

    def __init__(self, queries: Rows, x: Rows, frame: Frame) -> None:
        self._width, self._frame = x.width, frame.for_centers
        self._rows = HalfRows.of(x.values, frame)
        self._queries = self._rows if queries is x else HalfRows.of(queries.values, frame)

    def pack(self, listed: Array, limits: Array | None, groups: Array | None) -> Pack:
        count, padded = len(listed), round_up(len(listed), TILE)
        pack = Pack(
            cupy.empty((padded, round_up(self._width, CHUNK_COLUMNS)), np.uint16),
            cupy.empty((padded, 2), np.float32),
            None if groups is None else cupy.empty(padded, np.int32),
            count,
        )
        table = *(self._rows if limits is None else self._queries), self._width, self._frame
        PACK_HALF_TILES(padded // TILE, _HALF_THREADS, *table, listed, count, limits, groups, *pack[:3])
        return pack

    def write_mask(self, queries: Pack, rows: Pack, mask: Array) -> None:
        grid = pieces(rows.length, TILE * _STRIP), pieces(queries.length, TILE)
        halfwords = mask.view(np.uint16)
        arguments = *queries, *rows, self._width, halfwords, halfwords.shape[1]
        FILTER_HALF(grid, _HALF_THREADS, *arguments, shared_bytes=_HALF_SHARED_BYTES)


class TileFilter:
    def __init__(self, queries: Rows, x: Rows, frame: Frame, rule: KeyRule, policy: TilePolicy) -> None:
        self._queries, self._x, self._frame = queries, x, frame.for_centers
        self._rule, self._policy = rule, policy
        # The widest gap rules out few pairs, and each of the others takes a power a column.
        self.cost: float = _POWER_COST if policy is _EXACT and rule.kind == Kind.ROOTED else policy.cost
        self.tolerated_waste = np.inf if policy is _EXACT else 1 / 8

    def pack(self, listed: Array, limits: Array | None, groups: Array | None) -> Pack:
        count, real = len(listed), self._policy.real
        values = (self._x if limits is None else self._queries).values
        pack = Pack(
            cupy.empty((count, self._x.width), real),
            cupy.empty(count, real),
            None if groups is None else cupy.empty(count, np.int32),
            count,
        )
        table = words(values), self._x.width, values.dtype == np.float64, self._frame, *self._rule
        for_items(PACK_ROWS[real], count * WARP, *table, listed, count, limits, groups, *pack[:3])
        return pack

    def write_mask(self, queries: Pack, rows: Pack, mask: Array) -> None:
        grid = pieces(rows.length, SIDE), pieces(queries.length, SIDE)
        FILTER_TILES[self._policy[:2]](
            grid, self._policy.threads, *queries, *rows, self._x.width, *self._rule, mask, mask.shape[1]
        )


def uses_halves(rule: KeyRule, width: int) -> bool:
    return rule.kind == Kind.SQUARES and width <= _WIDEST_FOR_HALVES and tensor_cores_usable()


def first_tile_policy(rule: KeyRule, width: int) -> TilePolicy:
    """A power below one has no triangle inequality to bound the images' errors with."""
    if width > _WIDEST_FOR_FLOATS or rule.power < 1:
        return _EXACT
    if rule.kind == Kind.SQUARES:
        return _SQUARES
    if rule.kind == Kind.WIDEST or rule.power > _LARGEST_FLOAT_POWER:
        return _CHEBYSHEV  # which no Minkowski distance is below
    return _MANHATTAN if rule.power == 1 else _MINKOWSKI


def filters_for(queries: Rows, x: Rows, rule: KeyRule) -> Iterator[Filter]:
    """Each is made only when asked for. A precomputed matrix has none."""
    if rule.kind >= Kind.ENTRY:
        return
    both = Extent(max(x.extent.largest, queries.extent.largest), x.extent.smallest)
    frame = Frame.of(Rows(x.backend, x.values, both))
    if uses_halves(rule, x.width):
        yield HalfFilter(queries, x, frame)
    for policy in dict.fromkeys([first_tile_policy(rule, x.width), _EXACT]):
        yield TileFilter(queries, x, frame, rule, policy)
