"""`MiniBatchKMeans` against scikit-learn and arithmetic."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster

from gpuclust import MiniBatchKMeans
from tests.kmeans_cases import mixture, weights_with_zeros
from tests.parity import assert_same_fit, assert_same_lines, random_rows, recorded

X, START = mixture(400, 5, 6)
WEIGHTS = weights_with_zeros(400)
CASES = {
    "defaults": {"max_iter": 100, "batch_size": 1024},
    "restarts": {"init": "random"},
    "callable": {"init": random_rows, "init_size": 50},
    "given": {"init": START, "tol": 0.01},
    "starved": {"n_clusters": 30, "batch_size": 16, "init_size": 200, "reassignment_ratio": 0.4},
    "unlabelled": {"compute_labels": False, "max_no_improvement": None, "reassignment_ratio": 0},
}


def pair(case, device, **more):
    options = {"n_clusters": 6, "batch_size": 64, "max_iter": 3, "random_state": 2, **CASES[case], **more}
    return MiniBatchKMeans(**options, device=device), cluster.MiniBatchKMeans(**options)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("case", CASES)
def test_a_fit_is_scikit_learns(device, case, weights, capsys):
    ours, theirs = pair(case, device, verbose=1)
    ours.fit(X, sample_weight=weights)
    our_lines = capsys.readouterr().out
    assert_same_fit(ours, theirs.fit(X, sample_weight=weights))
    assert_same_lines(our_lines, capsys.readouterr().out)
    assert ours.device_ == device
    assert_same_fit(ours.set_params(verbose=0, device="cpu").fit(X, sample_weight=weights), theirs)
    assert not capsys.readouterr().out


@pytest.mark.parametrize("weights", [None, 40 * WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("case", ["defaults", "starved", "unlabelled"])
def test_partial_fit_is_scikit_learns_also_across_a_pickle(device, case, weights):
    ours, theirs = pair(case, device)
    for rows in np.split(np.arange(400), [100, 103, 220, 300]):
        chunk = X[rows], None, None if weights is None else weights[rows]
        assert_same_fit(ours.partial_fit(*chunk), theirs.partial_fit(*chunk))
        ours = pickle.loads(pickle.dumps(ours))


def test_partial_fit_goes_on_from_a_fit(device):
    ours, theirs = pair("restarts", device)
    assert_same_fit(ours.fit(X).partial_fit(X[:70]), theirs.fit(X).partial_fit(X[:70]))


def test_a_small_init_size_warns_as_in_scikit_learn():
    ours, theirs = pair("restarts", "cpu", init_size=2)
    (our_warning,), (their_warning,) = recorded(lambda: ours.fit(X)), recorded(lambda: theirs.fit(X))
    assert str(our_warning.message) == str(their_warning.message)
    assert (our_warning.category, our_warning.filename) == (their_warning.category, __file__)
    assert_same_fit(ours, theirs)


@pytest.mark.parametrize("unit", [1.0, 1e60, 1e200])
def test_a_float64_chunk_widens_float32_centres(device, unit):
    model = MiniBatchKMeans(1, device=device).partial_fit(np.zeros((1, 1), np.float32))
    assert model.partial_fit(np.zeros((1, 1), np.float32)).cluster_centers_.dtype == np.float32
    model.partial_fit(np.full((2, 1), 0.2 * unit))
    assert_array_equal(model.cluster_centers_, np.array([[0.2 * unit / 2]]), strict=True)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("chunk", "weight", "cause"), [(X * np.nan, None, "NaN"), (X, 1e-310, "scale of earlier batches")]
)
def test_a_refused_chunk_leaves_the_centres_as_they_were(chunk, weight, cause):
    model = MiniBatchKMeans(6, random_state=0).partial_fit(X)
    before = model.cluster_centers_.copy()
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(chunk, sample_weight=weight)
    assert_array_equal(model.cluster_centers_, before)
    assert model.n_steps_ == 1


def test_rows_are_drawn_by_weight(device):
    """Four rows at 20 hold 80% of the weight, so the mean is 16."""
    table, weights = np.repeat([[0.0], [20.0]], [2000, 4], axis=0), np.repeat([1, 2000], [2000, 4])
    model = MiniBatchKMeans(1, batch_size=200, random_state=0, device=device).fit(table, None, weights)
    assert_allclose(model.cluster_centers_, [[16]], rtol=0.05)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_start_is_found_when_the_sample_misses_the_rows_with_weight(init):
    weights = np.isin(np.arange(400), [7, 8]).astype(float)
    for seed in range(12):
        model = MiniBatchKMeans(2, init=init, init_size=60, batch_size=20, random_state=seed)
        model.fit(X, sample_weight=weights)
        assert model.score(X[7:9]) > -0.01 * np.sum((X[7] - X[8]) ** 2)
