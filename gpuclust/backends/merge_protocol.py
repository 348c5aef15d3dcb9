"""Hierarchical merging, stated so that every backend builds the same tree, bit for bit.

A cluster is *named* by its lowest row. When `low` and `high` merge, the union is a new cluster named `low`.
All arithmetic is float64, with each operation rounded on its own. Sizes are float64 too.

Costs between centroids: Ward
    A cluster's centroid is its name's row plus a *shift*, at first zero, so an offset in the data costs no
    accuracy. In each column, `gap = (row[b] - row[a]) + (shift[b] - shift[a])`. The cost is the sum of
    gap * gap, one column after another from zero, times `(2 * size[a] * size[b]) / (size[a] + size[b])`.
    It has the same bits both ways round. A union's shift is `shift[low] + gap * share`, with the gap from
    a = low to b = high and `share = size[high] / (size[low] + size[high])`.

Stored costs: average, complete, weighted
    Between rows, the cost comes from the key of `search_protocol`: its root for euclidean, half of it for
    cosine, and the key itself for sqeuclidean, manhattan and chebyshev. For minkowski and haversine it is a
    symmetric distance as accurate as that of `Backend.pairwise`, whose last bits may differ between backends.
    With no metric it is the given entry above the diagonal.

    Let the *heavy* part of a union be the larger one (`low` if they are equal), and x and y be the costs from
    another cluster to the heavy and the light part. Its cost to the union is `max(x, y)` for complete, and
    else `x + (y - x) * share`, where share is `size[light] / (size[low] + size[high])`, or 0.5 for weighted.
    The merges of a round apply one after another, in rising order of `low`.

Rounds
    Rounding can make the tree depend on the order of work, so that order is fixed. A cluster may have a
    *partner*; a new one has none, has never searched, and has never been *chosen*. In a round:

    1. Each cluster without a partner searches, if it has searched fewer than `FREE_SEARCHES` times or was
       chosen in any earlier round. It finds the other cluster with the least (cost, name) and notes the
       cost. That one becomes its partner, and has now been chosen.
    2. All clusters that are each other's partners merge.
    3. Clusters whose partner has merged lose it. All others keep theirs, unchecked: no union is nearer than
       the nearer of its parts.

    So a round costs only what the last one changed, and the many clusters that may follow one growing
    cluster soon stop searching until somebody chooses them.

    Rounding can close a ring of partners. After a round with no search and no merge, each cluster Y loses its
    partner if some X, whose partner is Y, has (X's noted cost, X) < (Y's noted cost, Y's partner).

One pair at a time: centroid, median
    Only the CPU backend has these. Each step merges the pair with the least (cost, low, high). The cost is
    Ward's without the factor of sizes, and for median the share is 0.5.

Ward, centroid and median with no metric
    Only the CPU backend has these too. Costs are stored, start as the squares of the given entries, and
    follow Lance and Williams's formulas.
"""

from typing import Literal, NamedTuple, Protocol

import numpy as np

Method = Literal["ward", "average", "complete", "weighted", "centroid", "median"]

STORED_METHODS = ("average", "complete", "weighted")
CAN_INVERT = ("centroid", "median")
FREE_SEARCHES = 4


class Merges(NamedTuple):
    """On the host, in any order in which a cluster is made before it merges again."""

    costs: np.ndarray
    lows: np.ndarray  # int32 names, each below its high
    highs: np.ndarray


class Merging(Protocol):
    def advance(self) -> int:
        """Work on, for any number of rounds but well under a second where one round allows it.

        Returns how many clusters are left, perhaps no fewer than before. Call it while that is above 1.
        """

    def merges(self) -> Merges:
        """All of the finished tree."""
