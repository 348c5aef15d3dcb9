"""What a backend computes, stated so that every backend takes the same decisions.

Three definitions fix the bits of every value that a decision depends on:

reference distance
    The squared Euclidean distance in float64: subtract, multiply and add, each rounded on its own, one
    column after another, starting from zero. Ties go to the lowest index.
tree sum
    Add neighbours (0+1, 2+3, ...) in float64, then neighbours of those sums, and so on, padding with zeros.
exact sum
    Integer limbs on a `SumGrid`, in any order; see `exact_sums`.

Faster arithmetic may only rule out what these definitions would rule out too.

`Array` is a backend's own C-contiguous array; `np.ndarray` is always on the host. Labels are int32, row
indices int64, and centres and weights float64. `weights=None` means ones. No primitive changes its input.
Callers guarantee finite values, at least one row and column, fewer than 2**31 rows, weights in [0, 2), and
that the largest magnitude among the rows and centres of a call is 0 or within `SAFE_MAGNITUDES`.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.merge_protocol import Merging, Method
from gpuclust.backends.mixed_protocol import Ballot
from gpuclust.backends.overlay import Overlay
from gpuclust.backends.search_protocol import Search

Array = Any

# Squares of such values, summed over any table that fits in memory, stay normal float64 numbers.
SAFE_MAGNITUDES = (2.0**-200, 2.0**440)


class Extent(NamedTuple):
    """The range of the magnitudes in an array."""

    largest: float  # NaN if any value is NaN, else infinite if any is infinite
    smallest: float  # among those above zero; infinite if there is none

    @classmethod
    def of_all(cls, extents: Sequence["Extent"]) -> "Extent":
        largests, smallests = zip(*extents, strict=True)
        return cls(math.nan if any(map(math.isnan, largests)) else max(largests), min(smallests))


@dataclass(frozen=True)
class Rows:
    """A float32 or float64 table on a backend, with an extent that covers its values."""

    backend: "Backend"
    values: Array
    extent: Extent
    derived: dict = field(default_factory=dict, init=False, compare=False, repr=False)  # a backend's cache

    @property
    def count(self) -> int:
        return self.values.shape[0]

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def take(self, indices: np.ndarray) -> "Rows":
        return Rows(self.backend.home, self.backend.take(self.values, indices), self.extent)

    def to_host(self, indices: np.ndarray) -> np.ndarray:
        """A few rows as float64, to serve as centres."""
        return self.backend.home.download(self.take(indices).values).astype(np.float64)


class Metric(NamedTuple):
    """A distance between rows as a backend receives them.

    Cosine rows come from `unit_rows`, and their distance is half the squared Euclidean one. Haversine rows
    come from `sphere_points`, and their distance is the angle between them, also when nearly opposite.
    """

    name: Literal["euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine"]
    p: float = 2.0  # Minkowski's power: finite, above 0, and neither 1 nor 2


class Partition(NamedTuple):
    """Rows grouped by cluster, on the host: cluster j holds `order[starts[j]:starts[j + 1]]`, never empty."""

    order: np.ndarray
    starts: np.ndarray


class Means(NamedTuple):
    """Cluster means on the host. `centers + residuals` is the mean to about twice float64's precision."""

    centers: np.ndarray
    residuals: np.ndarray
    weights: np.ndarray


class ClusterSums(NamedTuple):
    """Exact int64 sums over a block of rows. Those of several blocks add up element by element."""

    values: Array  # (clusters, limbs, columns): of weight * value, the product rounded to float64
    weights: Array  # (clusters, limbs)
    changed: Array  # (1,): rows whose label the last assignment changed; all of them at first


class Outcome(IntEnum):
    RUNNING = 0
    SAME_LABELS = 1
    SMALL_SHIFT = 2
    EMPTY_CLUSTER = 3


class Status(NamedTuple):
    outcome: Outcome
    n_updates: int
    shift: float  # the last update's reference distances from old to new centre, added in cluster order


class Lloyd(Protocol):
    """Lloyd's iteration over one block of rows: centres, labels, bounds and sums.

    While the outcome is not RUNNING, `assign` and `update` do nothing. So a caller may queue
    `iterations_per_status` iterations before it waits for `status`.
    """

    iterations_per_status: int
    labels: Array

    def assign(self) -> ClusterSums:
        """Give each row its nearest centre. The sums stay valid until the next call."""

    def update(self, sums: ClusterSums) -> None:
        """Move the centres to their means, and count the update.

        The outcome becomes SAME_LABELS if no label changed, else SMALL_SHIFT if the shift is at most the
        tolerance. If a cluster has no weight, the outcome becomes EMPTY_CLUSTER and nothing else happens.
        """

    def iterate(self, count: int) -> ClusterSums:
        """`assign` and `update` so many times, at least once, and return the last sums."""
        for _ in range(count):
            self.update(sums := self.assign())
        return sums

    def update_relocating(self, sums: ClusterSums, rows: np.ndarray, clusters: np.ndarray) -> None:
        """Answer EMPTY_CLUSTER: `update` as if each of `rows` (perhaps none) were in its one of `clusters`.

        Labels and `sums` stay as they are. A cluster still without weight gets the new centre of the first
        heaviest cluster.
        """

    def move_to(self, centers: np.ndarray) -> None:
        """Replace the centres by ones no larger than the rows or the first centres, and become RUNNING."""

    def status(self) -> Status: ...

    def centers(self) -> np.ndarray: ...


class Seeding(Protocol):
    """Greedy k-means++. A row's mass is its weight times its reference distance to the nearest seed.

    A draw u in [0, 1) picks a row by descending the tree sum of the masses with the target t = u * total:
    go left if t <= left or right == 0, else go right with t - left.
    """

    def add_best_candidate(self, step: int) -> None:
        """Pick a row by each draw of `step`; add the first that leaves the least tree sum of masses."""

    def seeds(self) -> np.ndarray:
        """The rows added so far, the first seed included."""


class Coverage(Protocol):
    """Each row's nearest centre in a growing set, with masses and draws as in `Seeding`."""

    owners: Array  # labels, numbering the centres in the order added

    def add(self, centers: np.ndarray) -> float:
        """Add centres, and return the tree sum of the masses."""

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """The row that each draw picks."""


class MiniBatch(Protocol):
    """Centres that follow a running mean of the rows assigned to them."""

    def step(self, batch: np.ndarray | None) -> tuple[float, np.ndarray]:
        """Learn from the rows at `batch`, each with weight one, or from all rows with their weights.

        A cluster that gains weight takes centre * count, adds weight * row for its rows in batch order, and
        is multiplied by 1 / new count; the new count is count + (its weights, added in batch order). Each
        operation rounds to float64 on its own. Returns the tree sum of weight * reference distance before
        the move, and the counts after it.
        """

    def reassign(self, clusters: np.ndarray, rows: np.ndarray, count: float) -> None:
        """Put the centres of `clusters` on `rows` of the table, and set their counts."""

    def centers(self) -> np.ndarray: ...


class Backend(Protocol):
    name: str  # "cpu" or "cuda:N"

    @property
    def home(self) -> "Backend":
        """Where `take` leaves its rows, and small tables go: the backend itself, unless it is partitioned."""

    def activate(self) -> AbstractContextManager[object]:
        """The context in which every other method is called."""

    def free_bytes(self) -> int:
        """The most that a new array could take."""

    def upload(self, array: np.ndarray) -> Array: ...

    def download(self, array: Array) -> np.ndarray: ...

    def take(self, values: Array, indices: np.ndarray) -> Array:
        """Rows of a float32 or float64 table."""

    def extent(self, values: Array) -> Extent:
        """Of a float32 or float64 array of any shape. The one primitive that accepts NaN and infinity."""

    def scaled(self, values: Array, exponent: int) -> Array:
        """A float64 copy of `ldexp(values, exponent)`."""

    def unit_rows(self, values: Array) -> Array:
        """Float64 rows of length one, at any magnitude, with one more column: 1 in a zero row, else 0.

        A row is scaled by the power of two that puts its largest magnitude in [0.5, 1), then divided by the
        root of its reference distance from zero.
        """

    def sphere_points(self, values: Array) -> Array:
        """Float64 unit vectors in three columns, from latitude and longitude in radians."""

    def pairwise(self, x: Rows, y: Rows | None, metric: Metric, dtype: np.dtype) -> Array:
        """All distances from `x` to `y`, or to itself (then exactly symmetric), as `dtype`.

        `x` and `y` have one dtype, no narrower than `dtype`. Equal rows are at 0. The relative error is
        below 1e-5 for float32 and 1e-10 for float64 (for cosine and haversine: or 1e-14 absolute).
        """

    def silhouettes(self, x: Rows, partition: Partition, metric: Metric | None, dtype: np.dtype) -> Array:
        """Each row's silhouette in float64, in row order, in memory linear in the number of rows.

        The absolute error is below 1e-5 if `dtype` is float32, else 1e-10. With no metric, `x[i, j]` is the
        distance from row i to row j. A singleton scores 0, as does a row at 0 from two whole clusters.
        """

    def overlay_silhouettes(self, x: Rows, overlay: Overlay, dtype: np.dtype) -> Array:
        """Euclidean `silhouettes` as (clusterings, rows), from one pass over the distances."""

    def nearest_center(self, x: Rows, centers: np.ndarray) -> Array:
        """The label of each row's nearest centre by the reference distance."""

    def center_distances(
        self,
        x: Rows,
        centers: np.ndarray,
        labels: Array | None,
        residuals: np.ndarray | None = None,
        root: bool = False,
    ) -> Array:
        """The reference distance, or its root, from each row to its centre (the first, without labels).

        With `residuals`, each difference is `(value - centre) - residual`.
        """

    def total(self, values: Array, weights: Array | None) -> float:
        """The tree sum of `weights * values`, a float64 vector."""

    def cluster_means(
        self, x: Rows, weights: Array | None, labels: Array | None, n_clusters: int, grids: SumGrids
    ) -> Means:
        """Means from exact sums; zeros for a cluster with no weight. No labels means one cluster."""

    def cluster_sums(
        self,
        x: Rows,
        weights: Array | None,
        labels: Array | None,
        n_clusters: int,
        grids: SumGrids,
        onto: ClusterSums | None = None,
    ) -> ClusterSums:
        """The first half of `cluster_means`. Adds to `onto` in place, or to zeros. Ignore `changed`."""

    def means_of(self, x: Rows, sums: ClusterSums, grids: SumGrids) -> Means:
        """The second half. Of `x`, only the width matters."""

    def largest(self, values: Array, weights: Array | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` rows with a value and a weight above 0, and their values: falling, then by row."""

    def is_relabelling(self, labels: Array, others: Array, n_clusters: int) -> bool:
        """Whether rows that share a label in `labels` always share one in `others`."""

    def lloyd(
        self, x: Rows, weights: Array | None, centers: np.ndarray, grids: SumGrids, tolerance: float
    ) -> Lloyd: ...

    def seeding(self, x: Rows, weights: Array | None, first: int, uniforms: np.ndarray) -> Seeding:
        """Start from row `first`. `uniforms` holds a row of draws for each step; it may have no rows."""

    def coverage(self, x: Rows, weights: Array | None) -> Coverage: ...

    def minibatch(
        self, x: Rows, weights: Array | None, centers: np.ndarray, counts: np.ndarray
    ) -> MiniBatch: ...

    def prototype_costs(
        self, x: Rows, codes: Array, prototypes: np.ndarray, gamma: float, labels: Array | None
    ) -> tuple[Array, Array]:
        """Each row's cheapest prototype, or the one in `labels`, and its cost. Rows are float64."""

    def ballot(self, codes: Array, starts: np.ndarray, votes: Array | None, clusters: range) -> Ballot:
        """Column j has `starts[j + 1] - starts[j]` categories, at least one. Votes are int64, or ones."""

    def gower(self, x: Array, y: Array, weights: np.ndarray) -> Array:
        """For all pairs of rows, the weighted mean of min(|x - y|, 1) over the columns where it is not NaN.

        The tables are float64 and transposed: a row of the array is a column of the table.
        """

    def search(self, x: Rows, metric: Metric | None) -> Search:
        """With no metric, `x` holds precomputed distances."""

    def first_equal_rows(self, x: Rows) -> np.ndarray:
        """For each row, the lowest row with equal values (-0.0 equals 0.0), as int32 on the host."""

    def stored_bytes(self, n_rows: int) -> int:
        """The memory that `merging` needs for the stored costs among so many rows."""

    def merging(self, x: Rows, metric: Metric | None, method: Method, sizes: np.ndarray) -> Merging:
        """Start from 2 clusters or more: one for each row, with these sizes (whole numbers, as float64).

        Callers merge equal rows beforehand, for speed alone, and scale the rows so that no cost overflows.
        Ward, centroid and median take only the Euclidean metric. With no metric, `x` holds distances, none
        negative: a square matrix, or one row in SciPy's condensed order, which may be wider than 2**31.
        """
