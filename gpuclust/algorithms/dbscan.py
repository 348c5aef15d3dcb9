"""DBSCAN, with sample weights as integers so that their sums do not depend on the order of a search."""

import math

import numpy as np

from gpuclust.backends.protocol import Metric, Rows
from gpuclust.backends.search_protocol import DenseComponents

# A unit is 2**-50 of `min_samples` at the finest. Weights round up to it, so three thirds make a whole.
_FINEST, _COARSEST = 50, 20
_TOTAL_BITS = 61  # the protocol's limit, less one for the rounding


def dense_components(
    x: Rows, metric: Metric | None, radius: float, min_samples: int, weights: np.ndarray | None
) -> DenseComponents:
    search = x.backend.search(x, metric)
    if weights is None:
        return search.radius_components(radius, None, min(min_samples, x.count + 1))
    units, needed = _in_units(weights, min_samples)
    return search.radius_components(radius, x.backend.upload(units), needed)


def _in_units(weights: np.ndarray, min_samples: int) -> tuple[np.ndarray, int]:
    with np.errstate(over="ignore"):
        # A weight that settles the matter whatever the others are can be cut back, which leaves a finer unit.
        weights = np.minimum(weights, 2 * (min_samples - weights.sum(where=weights < 0)))
        weights = np.maximum(weights, -2 * weights.sum(where=weights > 0))
        total = min(float(abs(weights).sum()), float(np.finfo(np.float64).max))
    bits = min_samples.bit_length()
    exponent = min(_FINEST - bits, _TOTAL_BITS - math.frexp(total)[1])
    scaled = np.ldexp(weights, exponent)
    units = np.ceil(scaled)
    if exponent + bits < _COARSEST and (exponent < 0 or (units != scaled).any()):
        raise ValueError(
            f"sample_weight holds positive and negative values too large to add up beside min_samples="
            f"{min_samples}: their magnitudes total {total:.3g}."
        )
    return units.astype(np.int64), math.ceil(math.ldexp(min_samples, exponent))
