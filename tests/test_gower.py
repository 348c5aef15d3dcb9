"""`gower_distances` against its definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import gower_distances


def definition(table, weights):
    gaps = shared = 0
    for (_, column), weight in zip(table.items(), weights, strict=True):
        cells, is_there = column.to_numpy(), column.notna().to_numpy()
        if cells.dtype.kind in "fM":
            gap = abs(cells[:, None] - cells) / (np.ptp(cells[is_there]) or 1)
        else:
            gap = cells[:, None] != cells
        counts = is_there[:, None] & is_there
        gaps, shared = gaps + weight * np.where(counts, gap, 0), shared + weight * counts
    with np.errstate(invalid="ignore"):
        return gaps / shared


def mixed(n, n_towns, holes):
    rng = np.random.RandomState(n_towns)
    table = pd.DataFrame(
        {
            "income": 1e9 + rng.rand(n),
            "town": rng.randint(n_towns, size=n).astype(str).astype(object) + "x",
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.randint(900, size=n), "D"),
            "plan": rng.choice(["a", "b"], n),
            "same": 7.0,
        }
    )
    return table.mask(rng.rand(*table.shape) < holes)


@pytest.mark.parametrize(("n_towns", "holes"), [(4, 0), (60, 0), (4, 0.4)])
def test_equals_the_definition(device, launches, n_towns, holes):
    table, weights = mixed(270, n_towns, holes), [1, 2, 0.5, 0, 1]
    expected = definition(table, weights)
    square = gower_distances(table, weights=weights, device=device)
    assert_allclose(square, expected, rtol=0, atol=1e-14)
    assert_array_equal(square, square.T)
    assert np.isnan(square).any() == bool(holes)
    assert not np.nan_to_num(square.diagonal()).any()
    part = gower_distances(
        table[:33], table[33:], weights={"town": 2, "joined": 0.5, "plan": 0}, device=device
    )
    assert_allclose(part, expected[:33, 33:], rtol=0, atol=1e-14)
    if device != "cpu":
        assert ("gower" in launches.kernels) == (n_towns > 4 or holes > 0)


def test_numbers_may_be_categories_and_ranges_may_be_huge():
    X = [[-1e308, 1], [0, 2], [1e308, 9]]
    assert gower_distances(X[:1], X, categorical_features=[1]).tolist() == [[0, 0.75, 1]]
    x, y = (pd.DataFrame({"shop": pd.Categorical(shops)}) for shops in ([1], [1, 2, 9]))
    assert gower_distances(x, y).tolist() == [[0, 1, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "weights has the shape"),
        ({"weights": {"towns": 1}}, "'towns'"),
        ({"weights": [0] * 5}, "above zero"),
        ({"weights": [1, 1, np.nan, 1, 1]}, "finite"),
        ({"Y": [[1, 2]]}, "Y has 2"),
        ({"Y": mixed(3, 2, 0).iloc[:, ::-1]}, "same order"),
        ({"Y": mixed(3, 2, 0).assign(same=np.inf)}, "'same' contains infinity"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        gower_distances(mixed(5, 2, 0), **options)


def test_a_matrix_beyond_memory_is_refused():
    with pytest.raises(MemoryError, match="block of rows"):
        gower_distances(np.zeros((3_000_000, 1)))
