"""Tables and metrics that the tests of DBSCAN, HDBSCAN and neighbours share."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.search_oracles import by_first_appearance

THREE = [[0, 0, 0], [30, 0, 5], [0, 40, 9]]

every_metric = pytest.mark.parametrize(
    ("metric", "options"),
    [
        *(
            (name, {})
            for name in ("euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev", "haversine")
        ),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 1.5}),
    ],
)


def uneven(count, width=2, seed=0):
    """Groups of unequal size and spread, in a haze. Two columns can serve as latitude and longitude."""
    random = np.random.default_rng([seed, count, width])
    centers, spreads = random.uniform(-1, 1, (8, width)), np.r_[random.uniform(0.01, 0.08, 7), 0.4]
    groups = random.choice(8, count, p=random.dirichlet(np.full(8, 4)))
    return np.clip(centers[groups] + spreads[groups, None] * random.normal(size=(count, width)), -1.5, 1.5)


def on_a_line(values, width=2):
    return np.column_stack([np.asarray(values, np.float64), np.zeros((len(values), width - 1))])


def assert_same_partition(got, want):
    assert_array_equal(by_first_appearance(np.asarray(got)), by_first_appearance(np.asarray(want)))
