"""Slow, obvious hierarchical merging, and tables that are hard to merge."""

import numpy as np

from gpuclust.backends.merge_protocol import FREE_SEARCHES


class Centroids:
    """The protocol's costs between centroids."""

    def __init__(self, X, sizes, method):
        self.rows, self.shifts = X.astype(np.float64), np.zeros(X.shape)
        self.sizes, self.method = sizes.copy(), method

    def gaps(self, a):
        return (self.rows - self.rows[a]) + (self.shifts - self.shifts[a])

    def costs(self, a):
        squares, sizes = np.cumsum(self.gaps(a) ** 2, axis=1)[:, -1], self.sizes
        return squares * (2 * sizes[a] * sizes / (sizes[a] + sizes)) if self.method == "ward" else squares

    def merge(self, low, high):
        size = self.sizes[low] + self.sizes[high]
        self.shifts[low] += self.gaps(low)[high] * (
            0.5 if self.method == "median" else self.sizes[high] / size
        )
        self.sizes[low] = size


class Stored:
    """The protocol's stored costs."""

    def __init__(self, D, sizes, method):
        self.matrix, self.sizes, self.method = D.astype(np.float64), sizes.copy(), method

    def costs(self, a):
        return self.matrix[a].copy()

    def merge(self, low, high):
        heavy, light = (high, low) if self.sizes[high] > self.sizes[low] else (low, high)
        x, y, size = self.matrix[heavy], self.matrix[light], self.sizes[low] + self.sizes[high]
        share = 0.5 if self.method == "weighted" else self.sizes[light] / size
        union = np.maximum(x, y) if self.method == "complete" else x + (y - x) * share
        self.matrix[low] = self.matrix[:, low] = union
        self.sizes[low] = size


def _nearest(clusters, live, name):
    others = sorted(live - {name})
    costs = clusters.costs(name)[others]
    return float(costs.min()), others[costs.argmin()]


def merge_in_rounds(clusters):
    """The (cost, low, high) of each merge, and how often a ring of partners had to be opened."""
    live, chosen, found, merges, n_rings = set(range(len(clusters.sizes))), set(), {}, [], 0
    searches = dict.fromkeys(live, 0)
    while len(live) > 1:
        seekers = [a for a in live if a not in found and (searches[a] < FREE_SEARCHES or a in chosen)]
        for a in seekers:
            found[a] = _nearest(clusters, live, a)
            searches[a] += 1
            chosen.add(found[a][1])
        pairs = sorted((a, b) for a, (_, b) in found.items() if a < b and b in found and found[b][1] == a)
        for low, high in pairs:
            merges.append((found[low][0], low, high))
            clusters.merge(low, high)
            live.remove(high)
            chosen.discard(low)
            searches[low] = 0
        gone = {name for pair in pairs for name in pair}
        found = {a: note for a, note in found.items() if note[1] not in gone}
        if not seekers and not pairs:
            beaten = {y for x, (cost, y) in found.items() if (cost, x) < found[y]}
            found = {a: note for a, note in found.items() if a not in beaten}
            n_rings += 1
    return merges, n_rings


def merge_greedily(clusters):
    """The (cost, low, high) of each merge, when each step takes the least such triple."""
    live, merges = set(range(len(clusters.sizes))), []
    while len(live) > 1:
        cost, low, high = min((cost, a, b) for a in live for cost, b in [_nearest(clusters, live, a)])
        merges.append((cost, low, high))
        clusters.merge(low, high)
        live.remove(high)
    return merges


def assert_merges_closest_pairs(Z, D, method):
    """Replay a linkage matrix on the distances `D` by the textbook's formulas, however it broke ties."""
    n, is_squared = len(D), method in ("ward", "centroid", "median")
    D = D.astype(np.float64) ** (2 if is_squared else 1)
    np.fill_diagonal(D, np.inf)
    slots, sizes = dict(enumerate(range(n))), np.ones(n)
    assert Z.shape == (n - 1, 4)
    for step, (left, right, height, size) in enumerate(Z):
        assert left < right
        a, b = slots.pop(int(left)), slots.pop(int(right))
        x, y, between, p, q = D[a], D[b], D[a, b], sizes[a], sizes[b]
        assert between <= D.min() * (1 + 1e-10), f"merge {step} is not of a closest pair"
        assert abs(height ** (2 if is_squared else 1) - between) <= 1e-10 * between, f"height of merge {step}"
        assert size == p + q
        D[a] = D[:, a] = {
            "single": np.minimum(x, y),
            "complete": np.maximum(x, y),
            "average": (p * x + q * y) / (p + q),
            "weighted": (x + y) / 2,
            "ward": ((p + sizes) * x + (q + sizes) * y - sizes * between) / (p + q + sizes),
            "centroid": (p * x + q * y) / (p + q) - p * q * between / (p + q) ** 2,
            "median": (x + y) / 2 - between / 4,
        }[method]
        D[a, a] = D[b] = D[:, b] = np.inf
        slots[n + step], sizes[a] = a, size


def chain(n, width=1):
    """Rows along a line with gaps that grow steadily, so that each one's nearest is the one before."""
    X = np.zeros((n, width))
    X[:, 0] = np.cumsum(1 + np.arange(n) / n)
    return X


def grid(*sides):
    return np.indices(sides).reshape(len(sides), -1).T.astype(np.float64)


def star(n):
    """Rows on axes of their own, so that all have the same nearest, again and again."""
    return np.diag(1 + np.arange(n) / n)
