"""`KPrototypes` against brute force from the same start, and its manners as an estimator."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import KMeans, KPrototypes
from gpuclust.algorithms import prototypes


def brute_costs(numbers, codes, centers, modes, gamma):
    distances = np.zeros((len(numbers), len(centers)))
    for column in range(numbers.shape[1]):
        distances += (numbers[:, None, column] - centers[None, :, column]) ** 2
    return distances + gamma * ((codes[:, None] != modes[None]) & ~np.isnan(codes[:, None])).sum(axis=2)


def brute_force(numbers, codes, weights, start, gamma):
    """Ties go to the lowest cluster, category and row. Means are exact before they are rounded."""
    centers, modes = numbers[start], codes[start]
    while True:
        costs = brute_costs(numbers, codes, centers, modes, gamma)
        labels, least = costs.argmin(axis=1), costs.min(axis=1)
        members, before = labels.copy(), np.hstack([centers, modes])
        farthest = [row for row in np.argsort(-least, kind="stable") if least[row] > 0 and weights[row]]
        empty = np.flatnonzero(np.bincount(labels, weights, len(start)) == 0)
        for row, cluster in zip(farthest, empty, strict=False):
            members[row] = cluster
        for cluster in np.unique(members[weights > 0]):
            own, total = members == cluster, int(weights[members == cluster].sum())
            centers[cluster] = [sum(map(Fraction, weights[own] * part)) / total for part in numbers[own].T]
            for column, cells in enumerate(codes[own].T):
                votes = np.bincount(cells[cells >= 0].astype(int), weights[own][cells >= 0])
                modes[cluster, column] = votes.argmax() if votes.any() else np.nan
        if np.array_equal(before, np.hstack([centers, modes]), equal_nan=True):
            return labels, before, weights @ least


def customers(per=60, seed=0):
    rng, group = np.random.RandomState(seed), np.arange(3).repeat(per)
    return group, pd.DataFrame(
        {
            "plan": np.array(["basic", "family", "basic"])[group],
            "spend": np.array([0, 0, 4])[group] + rng.normal(0, 0.2, 3 * per),
            "online": group == 1,
        }
    )


@pytest.mark.parametrize("seed", range(8))
def test_equals_brute_force_on_tables_full_of_ties(device, seed, monkeypatch):
    rng = np.random.RandomState(seed)
    n, k, width = rng.randint(20, 300), rng.randint(2, 11), seed % 4
    numbers = rng.randint(0, 3, (n, width)) + (seed == 5) * (1e9 + rng.rand(n, width))
    codes = rng.randint(0, [2, 3, 70], (n, 3)).astype(float)
    codes[rng.rand(n, 3) < 0.1] = np.nan
    weights = rng.randint(0, 4, n).astype(float) if seed % 2 else np.ones(n)
    start, gamma, X = rng.randint(0, 12, k), rng.choice([0.1, 1, 2]), np.hstack([numbers, codes])
    if seed > 5:  # a few clusters' tallies at a time
        monkeypatch.setattr(prototypes.PrototypeBackend, "batches", lambda _, k: [range(1), range(1, k)])
    model = KPrototypes(k, categorical_features=[-3, -2, -1], gamma=gamma, init=X[start], device=device)
    model.fit(X, sample_weight=weights)
    labels, centers, inertia = brute_force(numbers, codes, weights, start, gamma)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.cluster_centers_, centers)
    assert_array_equal(model.predict(X), labels)
    assert_allclose([model.inertia_, -model.score(X, sample_weight=weights)], inertia, rtol=1e-12)
    assert model.device_ == device


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_seed_gives_the_same_bits_on_every_device(gpu, init):
    table = customers(40)[1].assign(town=np.arange(120) % 23).astype({"town": "category"})
    on_cpu, on_gpu = (
        KPrototypes(5, init=init, n_init=2, random_state=1, device=d).fit(table) for d in ("cpu", gpu)
    )
    assert_array_equal(on_gpu.labels_, on_cpu.labels_)
    assert_array_equal(on_gpu.cluster_centers_, on_cpu.cluster_centers_)
    assert on_gpu.inertia_ == on_cpu.inertia_


def test_device_arrays_give_device_labels_and_a_portable_pickle(gpu, cupy):
    X = np.array([[0, 1], [1, 1], [8, 2], [9, 2.0]])
    model = KPrototypes(2, categorical_features=[1], init=X[[0, 3]], device=gpu).fit(cupy.asarray(X))
    assert model.labels_.get().tolist() == model.predict(cupy.asarray(X)).get().tolist() == [0, 0, 1, 1]
    assert type(pickle.loads(pickle.dumps(model)).labels_) is np.ndarray


@pytest.mark.parametrize("features", [None, ["plan", "online"], [0, 2], [True, False, True]])
def test_finds_groups_that_differ_only_in_categories(features):
    group, table = customers()
    model = KPrototypes(3, categorical_features=features, random_state=0).fit(table)
    assert adjusted_rand_score(group, model.labels_) == 1
    assert model.gamma_ == pytest.approx(table["spend"].std(ddof=0) / 2)
    family = model.cluster_centers_[model.labels_[60]].tolist()
    assert family == ["family", pytest.approx(table["spend"][60:120].mean()), True]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.labels_)


def test_takes_polars_lists_and_object_arrays():
    polars, table = pytest.importorskip("polars"), customers()[1]
    expected = KPrototypes(3, random_state=0).fit_predict(table)
    for X in (polars.from_pandas(table), table.to_numpy(), table.to_numpy().tolist()):
        assert_array_equal(KPrototypes(3, random_state=0).fit_predict(X), expected)


def test_an_unseen_category_costs_gamma_and_a_missing_one_nothing():
    model = KPrototypes(2, gamma=3, init=[[0, "a"], [10, "b"]]).fit([[0, "a"], [10, "b"]])
    assert model.predict([[4, "z"], [6, "z"], [5, None], [5, "b"]]).tolist() == [0, 1, 0, 1]
    assert (model.score([[1, "z"]]), model.score([[1, None]])) == (-4, -1)


def test_with_no_categories_it_is_k_means():
    X = np.random.RandomState(0).rand(400, 3)
    ours, plain = KPrototypes(6, init=X[:6]).fit(X), KMeans(6, init=X[:6], tol=0).fit(X)
    assert_array_equal(ours.cluster_centers_, plain.cluster_centers_)


@pytest.mark.parametrize("unit", [2.0**-300, 2.0**480])
def test_the_unit_does_not_matter(unit):
    table = customers()[1]
    plain = KPrototypes(4, gamma=1, random_state=0).fit(table)
    scaled = KPrototypes(4, gamma=unit**2, random_state=0).fit(table.assign(spend=table["spend"] * unit))
    assert_array_equal(scaled.labels_, plain.labels_)
    assert scaled.inertia_ == plain.inertia_ * unit**2


def test_skewed_rows_fill_every_cluster_and_too_few_rows_warn():
    X = [[3.0**i, "ab"[i % 2]] for i in range(12)] * 4
    assert len(set(KPrototypes(10, n_init=1, random_state=0).fit_predict(X))) == 10
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(12\)"):
        assert KPrototypes(14, n_init=1, random_state=0).fit(X).inertia_ == 0


def test_memory_does_not_grow_with_clusters_times_categories():
    n, k = 20_000, 200  # a tally for each pair would take 32 MB
    X = np.column_stack([np.random.RandomState(0).rand(n), np.arange(n)])
    model = KPrototypes(k, categorical_features=[1], n_init=1, max_iter=2, random_state=0, device="cpu")
    model.fit(X[: 2 * k])
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"spend": lambda table: table["spend"].astype(str)}, {}, "'spend' holds numbers as text"),
        ({"spend": lambda table: table["spend"].shift()}, {}, "'spend' contains NaN, first in row 0"),
        ({}, {"categorical_features": ["online"]}, "'plan' must hold numbers"),
        ({}, {"categorical_features": ["plans"]}, "'plans', which is neither"),
        ({}, {"categorical_features": [3]}, "3, which is neither"),
        ({}, {"categorical_features": [True]}, "mask of 1"),
        ({}, {"init": [["basic", 1, True]]}, "init has the shape"),
        ({}, {"gamma": -1}, "gamma"),
        ({}, {"n_clusters": 500}, "n_samples=180"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        KPrototypes(**options).fit(customers()[1].assign(**change))


@pytest.mark.filterwarnings("ignore")
def test_passes_the_checks_of_scikit_learn():
    excused = {"check_sample_weight_equivalence_on_dense_data": "repeated rows change the random draws"}
    check_estimator(KPrototypes(3, n_init=2), expected_failed_checks=excused)
