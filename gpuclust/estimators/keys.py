"""Rows as a search takes them, and the way between its keys and the caller's distances."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.backends.protocol import SAFE_MAGNITUDES, Array, Metric, Rows
from gpuclust.backends.search_protocol import Edges, is_small_power
from gpuclust.estimators.metrics import prepared
from gpuclust.estimators.tables import rescaled

STRETCHES = 1e-20, 1e20

_NORMAL_EXPONENTS = -1020, 1020  # a little inside float64's
_NEARLY_OPPOSITE = 4 - 1e-6  # beyond this squared chord, its rounding shows in the angle


class KeyScale(NamedTuple):
    """How the keys of `backend.search(rows, scale.metric)` stand to distances."""

    metric: Metric | None
    exponent: int  # the rows were multiplied by 2**exponent

    @property
    def power(self) -> int:
        """Keys grow as this power of the rows' unit."""
        if self.metric is None or self.metric.name in ("manhattan", "chebyshev"):
            return 1
        if self.metric.name == "minkowski":
            return int(self.metric.p) if is_small_power(self.metric.p) else 1
        return 2

    @property
    def distance_exponent(self) -> int:
        """The power of two by which the distances between the searched rows exceed the caller's."""
        return 2 * self.exponent if self._name == "sqeuclidean" else self.exponent

    def to_keys(self, distances: np.ndarray | float) -> np.ndarray:
        """The keys of pairs so far apart; infinite where every pair is nearer."""
        with np.errstate(over="ignore", under="ignore"):
            scaled = np.ldexp(distances, self.distance_exponent, dtype=np.float64)
            if self._name == "cosine":
                return np.where(scaled < 2, 2 * scaled, np.inf)
            if self._name == "haversine":
                return np.where(scaled < np.pi, np.square(2 * np.sin(np.minimum(scaled, np.pi) / 2)), np.inf)
            keys = scaled
            for _ in range(0 if self._name == "sqeuclidean" else self.power - 1):
                keys = keys * scaled
            return keys

    def to_distances(self, keys: np.ndarray) -> np.ndarray:
        """In the caller's unit. The result may be `keys` itself."""
        if self._name == "cosine":
            return keys / 2
        if self._name == "haversine":
            return (
                2 * np.arcsin(np.minimum(np.sqrt(keys) / 2, 1)) * np.maximum(keys / 4, 1)
            )  # see `stretched`
        if self._name == "euclidean":
            keys = np.sqrt(keys)
        elif self._name == "minkowski" and self.power > 1:
            # Taking the exponent out first makes the root as accurate at any unit.
            fractions, exponents = np.frexp(keys)
            whole, rest = np.divmod(exponents - 1, self.power)
            keys = np.ldexp(np.ldexp(fractions, rest + 1) ** (1 / self.power), whole)
        with np.errstate(over="ignore", under="ignore"):
            return np.ldexp(keys, -self.distance_exponent) if self.exponent else keys

    def stretched(self, keys: np.ndarray, factor: float) -> np.ndarray:
        """The keys of distances `factor` times as long. Past half a turn, keys grow as the angle does."""
        if self._name == "haversine":
            angles = factor * self.to_distances(keys)
            return np.where(angles < np.pi, self.to_keys(angles), angles * (4 / np.pi))
        for _ in range(1 if self._name in ("cosine", "sqeuclidean") else self.power):
            keys = keys * factor  # the factor's own power may overflow
        return keys

    def heights(self, x: Rows, edges: Edges) -> np.ndarray:
        """The lengths of a spanning tree's sorted edges. They never fall, and are equal for equal keys."""
        heights = self.to_distances(edges.keys)
        if self._name == "haversine" and np.count_nonzero(edges.keys[-2:] > _NEARLY_OPPOSITE) == 1:
            # Without floors only the last edge can be so long: two such edges would close a short cycle.
            low, high = x.to_host(np.array([edges.lows[-1], edges.highs[-1]], np.int64))
            if sum(gap * gap for gap in low - high) == edges.keys[-1]:
                heights[-1] = 2 * math.atan2(math.hypot(*(low - high)), math.hypot(*(low + high)))
        if self._name in ("haversine", "minkowski"):  # library functions are not quite monotone
            return np.maximum.accumulate(heights)
        return heights

    @property
    def _name(self) -> str:
        return "precomputed" if self.metric is None else self.metric.name


def searchable(metric: Metric | None, *tables: Rows, stretch: float = 1) -> tuple[list[Rows], KeyScale]:
    """The tables in one dtype and a unit where no key overflows or vanishes. Search by the scale's metric.

    There is room for keys to be `stretched` by a factor within `STRETCHES`.
    """
    if metric is None:
        return _searchable_distances(*tables)
    rows, exponent = prepared(metric, *tables)
    scale = KeyScale(metric, exponent // 2 if metric.name == "sqeuclidean" else exponent)
    if metric.name != "minkowski":
        return rows, scale
    shift = _shift_for_power(metric.p, rows, stretch)
    if shift is not None:
        return [rescaled(x, shift) for x in rows], scale._replace(exponent=exponent + shift)
    if not is_small_power(metric.p):
        raise ValueError(f"Minkowski distances with p={metric.p} overflow float64. Use a larger p.")
    # No unit holds all these powers. The next p up takes the keys that are distances, and equal to 1e-15.
    return rows, scale._replace(metric=Metric("minkowski", math.nextafter(metric.p, math.inf)))


def check_distances(matrix: Array) -> None:
    if matrix.min().item() < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")


def _searchable_distances(*tables: Rows) -> tuple[list[Rows], KeyScale]:
    """Entries are only compared, so a huge one that stands for "unknown" does no harm."""
    for matrix in tables:
        check_distances(matrix.values)
    largest, exponent = max(x.extent.largest for x in tables), 0
    if largest and not SAFE_MAGNITUDES[0] <= largest <= SAFE_MAGNITUDES[1]:
        exponent = math.frexp(SAFE_MAGNITUDES[1])[1] - 1 - math.frexp(largest)[1]
    is_mixed = len({x.values.dtype for x in tables}) > 1
    return [rescaled(x, exponent, widen=is_mixed) for x in tables], KeyScale(None, exponent)


def _shift_for_power(p: float, tables: list[Rows], stretch: float) -> int | None:
    """A power of two for the rows that keeps every Minkowski key a normal number, if there is one."""
    largest, smallest = max(x.extent.largest for x in tables), min(x.extent.smallest for x in tables)
    if not largest:
        return 0
    widest_gap, columns = math.frexp(largest)[1] + 1 + math.log2(max(stretch, 1)), math.log2(tables[0].width)
    if not is_small_power(p):
        return 0 if widest_gap + columns / p < _NORMAL_EXPONENTS[1] else None
    narrowest_gap = math.frexp(smallest)[1] - 1 - np.finfo(tables[0].values.dtype).nmant
    least = math.ceil(_NORMAL_EXPONENTS[0] / p - narrowest_gap - math.log2(min(stretch, 1)))
    most = math.floor((_NORMAL_EXPONENTS[1] - columns) / p - widest_gap)
    if least > most:
        return None
    return 0 if least <= 0 <= most else most
