"""Searches among the rows of one table, stated so that every backend takes the same decisions.

A search compares *keys*, which rise with the distance. Each is a float64 made from the stored values, with
every operation rounded on its own, one column after another, starting from zero:

    euclidean, sqeuclidean,   the reference distance of `protocol`, between the rows as it receives them
    cosine, haversine
    manhattan                 the sum of the gaps |x - y|
    chebyshev                 the widest gap
    minkowski, `is_small_power`   the sum of gap * gap * ... (p factors, multiplied from the left)
    minkowski, any other p    the distance, m (sum of (gap / m)**p)**(1/p) for the widest gap m, within 1e-13.
                              Its last bits may differ between backends, but it is symmetric.
    no metric                 the entry `x[i, j]` of a precomputed matrix, which is not negative

Beyond what `protocol` guarantees, callers scale the rows so that no key overflows, and give queries the dtype
of the rows. Whether a spatial index or tiles of all pairs answer a search never shows in its result. Memory
is linear in the rows and the result, and many equal rows cost no more time than distinct ones.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from gpuclust.backends.protocol import Rows

Array = Any

_LARGEST_SMALL_POWER = 16


def is_small_power(p: float) -> bool:
    return p <= _LARGEST_SMALL_POWER and p == int(p)


class Neighbors(NamedTuple):
    """For each query, in rising order of (key, row)."""

    distances: Array  # (queries, k), as accurate as those of `Backend.pairwise`
    rows: Array  # (queries, k), int64


class DenseComponents(NamedTuple):
    labels: Array  # int64; -1 is noise
    is_core: Array  # bool


class Edges(NamedTuple):
    """On the host, in any order. Edges compare by (key, low, high), so the lightest tree is unique."""

    keys: np.ndarray
    lows: np.ndarray  # int32 rows, each below its high
    highs: np.ndarray


class Forest(Protocol):
    """Part of the lightest spanning tree; at first, no edge."""

    def join_nearest(self) -> int:
        """Add at least one edge, and return how many trees are left. Call it while that is above 1."""

    def edges(self) -> Edges:
        """All of the finished tree."""


class Search(Protocol):
    """With no metric, the rows are a square matrix, and a query is its keys to each of the rows."""

    def k_nearest(self, queries: "Rows | None", k: int, dtype: np.dtype) -> Neighbors:
        """Distances come as `dtype`. With no queries each row is one, and finds itself too. k <= rows."""

    def kth_keys(self, k: int) -> Array:
        """Each row's k-th least key, counting the one to itself. A `forest` may reuse what this learns."""

    def radius_components(self, radius: float, weights: Array | None, needed: int) -> DenseComponents:
        """DBSCAN. Row j is *near* row i if `key(i, j) <= radius`; a row is always near itself.

        A row is core if the weights of those near it add up to `needed` or more. Weights are int64, perhaps
        negative, and their magnitudes add up to less than 2**62. Two core rows are linked if either is near
        the other. Components are numbered by their lowest core row. Any other row takes the lowest number
        among the core rows that it is near. The radius may be 0 or infinite.
        """

    def lowest_label_within(self, queries: "Rows", radius: float, labels: Array) -> Array:
        """For each query, the lowest label (int64, not negative) of a row within the radius, or else -1."""

    def forest(self, floors: Array | None) -> Forest:
        """Of 2 rows or more, over edges with the key `max(key(low, high), floors[low], floors[high])`."""
