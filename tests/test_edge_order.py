"""Sorting edges, against `np.lexsort`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.backends.search_protocol import Edges
from gpuclust.hierarchy.edge_order import in_order

KEYS = {
    "distinct": lambda random, count: random.random(count),
    "equal": lambda _, count: np.full(count, 3.0),
    "few values": lambda random, count: random.choice([-0.0, 0.0, 1.0, 1e300], count),
    "short runs": lambda random, count: random.integers(0, 1 + count // 60, count) * 1.0,
    "last bits": lambda random, count: (
        (1 + random.integers(0, 30, count) * 2.0**-52) * (random.random(count) < 0.9)
    ),
}


@pytest.mark.parametrize("count", [1, 2, 64, 65, 5000])
@pytest.mark.parametrize("kind", KEYS)
def test_edges_come_in_order(kind, count):
    random = np.random.default_rng(count)
    lows, highs = random.integers(0, 40, count), random.integers(40, 2**31, count)
    edges = Edges(KEYS[kind](random, count), lows.astype(np.int32), highs.astype(np.int32))
    order = np.lexsort(edges[::-1])
    for got, given in zip(in_order(edges), edges, strict=True):
        assert_array_equal(got, given[order], strict=True)
