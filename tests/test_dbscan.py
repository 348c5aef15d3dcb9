"""`DBSCAN` against scikit-learn, brute force and known answers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_matrix
from sklearn import cluster
from sklearn.datasets import make_moons
from sklearn.neighbors import radius_neighbors_graph

from gpuclust import DBSCAN
from tests.datasets import faithful, shoppers, standardised
from tests.density_cases import assert_same_partition, every_metric, on_a_line, uneven
from tests.oracles import brute_distances, reference_distances
from tests.search_oracles import brute_dbscan, brute_lowest_labels


def fitted_like_scikit_learn(X, device, sample_weight=None, **parameters):
    ours = DBSCAN(device=device, **parameters).fit(X, sample_weight=sample_weight)
    theirs = cluster.DBSCAN(**parameters).fit(X, sample_weight=sample_weight)
    assert theirs.labels_.max() > 0
    for name in ("labels_", "core_sample_indices_", "n_features_in_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True, err_msg=name)
    assert abs(ours.components_ - theirs.components_).max() == 0
    assert ours.components_.dtype == theirs.components_.dtype
    return ours


def eps_for(D, k=6):
    """Between two distances, so that rounding decides nothing."""
    return np.median(np.sort(D, axis=1)[:, k]) * (1 + 1e-5)


@every_metric
def test_fit_and_predict_in_every_metric(device, metric, options):
    X, Q = np.split(uneven(360), [300])
    eps = eps_for(brute_distances(X, None, metric, **options))
    model = fitted_like_scikit_learn(X, device, eps=eps, metric=metric, **options)
    assert model.device_ == device
    is_near = brute_distances(Q, model.components_, metric, **options) <= eps
    want = brute_lowest_labels(is_near, model.labels_[model.core_sample_indices_])
    assert_array_equal(model.predict(Q), want, strict=True)
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("width", [3, 10, 50])
def test_float32_at_more_columns(device, width):
    X = uneven(400, width).astype(np.float32)
    model = fitted_like_scikit_learn(X, device, eps=eps_for(brute_distances(X)))
    assert_array_equal(model.predict(X.astype(np.float64)), model.labels_)


@pytest.mark.parametrize("seed", range(12))
def test_the_definition_on_ties_with_weights(device, seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 14, (random.integers(1, 120), 2)).astype(np.float32)
    eps, needed = random.choice([0.5, 1, 2]), int(random.integers(1, 7))
    weights = random.choice([-1, 0, 0.25, 1, 3], len(X)) if seed % 2 else None
    model = DBSCAN(eps, min_samples=needed, device=device).fit(X, sample_weight=weights)
    labels, is_core = brute_dbscan(reference_distances(X, X), eps * eps, needed, weights)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.core_sample_indices_, np.flatnonzero(is_core))


@pytest.mark.parametrize("lightest", [0, -0.7])
def test_weights(device, lightest):
    weights = np.random.default_rng(0).uniform(lightest, 2, 300)
    fitted_like_scikit_learn(uneven(300), device, weights, eps=0.05, min_samples=4)


@pytest.mark.parametrize(
    ("weights", "n_core"),
    [
        ([1 / 3] * 3, 3),
        ([0.1] * 10, 10),
        ([0.5, 0.5 - 1e-12], 0),
        ([1e-300] * 9, 0),
        ([1e308, 1e308, -5], 3),
        ([-1e308, -1e308, 5], 0),
        ([1e9, -1e9, 1], 3),
    ],
)
def test_weights_at_the_threshold_and_of_any_size(device, weights, n_core):
    X = on_a_line([0] * len(weights) + [9, 20])
    model = DBSCAN(min_samples=1, device=device).fit(X, sample_weight=[*weights, 0.999, 0.0])
    assert model.core_sample_indices_.tolist() == list(range(n_core))


@pytest.mark.parametrize("width", [2, 16])
def test_float32_far_from_the_origin(device, width):
    runs = np.arange(10).repeat(4)
    X = (on_a_line(10 * runs + np.tile(np.arange(4), 10), width) + 5_300_001).astype(np.float32)
    assert_array_equal(DBSCAN(1.5, min_samples=2, device=device).fit_predict(X), runs)


@pytest.mark.parametrize(
    ("parameters", "step"),
    [
        ({}, 13),
        ({"metric": "sqeuclidean"}, 169),
        ({"metric": "l1"}, 17),
        ({"metric": "minkowski", "p": np.inf}, 12),
    ],
)
@pytest.mark.parametrize("unit", [1, 2.0**-480, 2.0**480])
def test_a_distance_of_exactly_eps_counts(device, parameters, step, unit):
    X = np.arange(30)[:, None] * [5.0, 12.0] * unit
    eps = step * unit * (unit if step == 169 else 1)
    assert set(DBSCAN(eps, min_samples=2, device=device, **parameters).fit_predict(X)) == {0}
    assert set(DBSCAN(eps * (1 - 1e-15), min_samples=2, device=device, **parameters).fit_predict(X)) == {-1}


@pytest.mark.parametrize("p", [2, 3, 16])
@pytest.mark.parametrize(("unit", "outlier"), [(1e-250, 1e-245), (1e250, 1e255), (1e-30, 1e30)])
def test_powers_neither_overflow_nor_vanish(device, p, unit, outlier):
    X = on_a_line([*(np.array([1, 2, 3, 11, 12, 13, 30]) * unit), outlier])
    labels = DBSCAN(1.5 * unit, min_samples=2, metric="minkowski", p=p, device=device).fit_predict(X)
    assert labels.tolist() == [0, 0, 0, 1, 1, 1, -1, -1]


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 1e300), ("haversine", 4.0), ("cosine", 2.0)])
def test_an_eps_that_reaches_everything(device, metric, eps):
    X = np.array([[0.3, np.pi / 2], [-0.3, -np.pi / 2], [0, 1]])
    assert DBSCAN(eps, min_samples=3, metric=metric, device=device).fit(X).core_sample_indices_.size == 3


def test_no_core_rows(device):
    X = uneven(50)
    for parameters in ({"eps": 1e-300}, {"min_samples": 10**30}):
        model = DBSCAN(device=device, **parameters).fit(X)
        assert set(model.labels_) == set(model.predict(X)) == {-1}
        assert model.components_.shape == (0, 2)
    with pytest.raises(ValueError, match="NaN"):
        model.predict([[0, np.nan]])


def test_precomputed(device):
    X, Q = np.split(uneven(260), [200])
    D, eps = brute_distances(X), 0.06
    model = fitted_like_scikit_learn(D, device, eps=eps, metric="precomputed")
    assert_array_equal(model.predict(brute_distances(Q, X)), DBSCAN(eps, device="cpu").fit(X).predict(Q))
    for unknown in (np.inf, np.finfo(float).max):
        assert_array_equal(model.fit_predict(np.where(D > 0.1, unknown, D)), model.fit_predict(D))
    apart = np.where(np.eye(3), 0, np.inf)
    assert DBSCAN(1e308, min_samples=1, metric="precomputed", device=device).fit_predict(apart).tolist() == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("convert", "parameters"),
    [
        (csr_matrix, {}),
        (csr_matrix, {"metric": "minkowski", "p": 1}),
        (
            lambda X: radius_neighbors_graph(X, 0.1, mode="distance", include_self=True),
            {"metric": "precomputed"},
        ),
        (np.asarray, {"metric": "canberra"}),
        (np.asarray, {"metric": "minkowski", "p": 2, "metric_params": {"w": np.array([1.0, 0.5])}}),
        (np.asarray, {"metric": lambda a, b: abs(a - b).sum()}),
    ],
)
def test_rare_options_go_to_scikit_learn(convert, parameters):
    X = convert(uneven(120))
    model = fitted_like_scikit_learn(X, "auto", eps=0.08, **parameters)
    assert model.device_ == "cpu"
    assert_array_equal(model.predict(X), model.labels_)


def test_minkowski_parameters():
    X = uneven(200)
    assert_array_equal(DBSCAN(0.05, metric="minkowski").fit_predict(X), DBSCAN(0.05, p=1).fit_predict(X))
    with pytest.warns(SyntaxWarning, match="p is found in metric_params"):
        fitted_like_scikit_learn(X, "cpu", eps=0.05, metric="minkowski", p=7, metric_params={"p": 1})
    with pytest.warns(UserWarning, match="not distance metrics"):
        fitted_like_scikit_learn(X, "cpu", eps=0.1, metric="minkowski", p=0.5)


def test_known_answers(device):
    moons = DBSCAN(0.15, device=device).fit_predict(make_moons(1000, noise=0.08, random_state=42)[0])
    assert (moons.max() + 1, np.sum(moons < 0)) == (2, 1)
    labels = DBSCAN(0.35, min_samples=8, device=device).fit_predict(shoppers())
    assert (labels.max() + 1, np.sum(labels < 0)) == (3, 326)
    assert DBSCAN(1.0, min_samples=8, device=device).fit_predict(shoppers()).max() == 0


def test_old_faithful(device, real_data):
    model = DBSCAN(0.3, min_samples=10, device=device).fit(standardised(faithful(real_data)))
    assert np.bincount(model.labels_ + 1).tolist() == [15, 165, 92]
    assert len(model.core_sample_indices_) == 231


@pytest.mark.parametrize(
    ("name", "metric", "eps"),
    [("us_places_radians", "haversine", 0.004), ("letter", "euclidean", 4.1), ("shuttle", "euclidean", 4.1)],
)
def test_real_data(device, real_data, name, metric, eps):
    X = np.load(real_data / f"{name}.npz")["X"][:1500].astype(np.float64)
    fitted_like_scikit_learn(X, device, eps=eps, metric=metric)


def test_a_shared_border_row_joins_the_first_cluster(device):
    X = on_a_line([12, 0, 1, 2, 3, 20.5, 22, 23, 24])
    for order in (np.arange(9), np.r_[0, 8:0:-1]):
        model = DBSCAN(9.25, min_samples=4, device=device).fit(X[order])
        assert_same_partition(model.labels_, [0] * 5 + [1] * 4)
        assert model.predict(X[:1]).tolist() == [0]


@pytest.mark.parametrize(
    ("parameters", "X", "weights", "message"),
    [
        ({"eps": 0}, [[0]], None, "'eps' parameter"),
        ({"eps": np.nan}, [[0]], None, "'eps' parameter"),
        ({"min_samples": 0}, [[0]], None, "'min_samples' parameter"),
        ({"metric": "nearness"}, [[0]], None, "'metric' parameter"),
        ({"metric": "minkowski", "p": 0}, [[0]], None, "above 0"),
        ({"metric": "cosine", "algorithm": "kd_tree"}, [[0]], None, "Metric 'cosine' not valid"),
        ({"metric": "haversine"}, [[0, 0, 0]], None, "2 dimensions"),
        ({"metric": "precomputed"}, [[0, 1]], None, "must be square"),
        ({"metric": "precomputed"}, [[0, -1], [-1, 0]], None, "Negative values"),
        ({"metric": "precomputed"}, [[0, np.nan], [1, 0]], None, "NaN"),
        ({"n_jobs": 0}, [[0]], None, "n_jobs"),
        ({}, [[0], [np.nan]], None, "NaN, first in row 1"),
        ({}, [[0], [np.inf]], None, "infinity"),
        ({}, [[0], [1]], [1], "sample_weight.shape"),
        ({}, [[0], [1]], [1, np.nan], "NaN"),
        ({}, [[0], [1], [2]], [1e30, -1e30, 1], "too large to add up"),
    ],
)
def test_bad_input_names_its_cause(parameters, X, weights, message):
    with pytest.raises(ValueError, match=message):
        DBSCAN(**parameters).fit(X, sample_weight=weights)
