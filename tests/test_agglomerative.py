"""`AgglomerativeClustering` against scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import ClusterWarning
from sklearn import cluster
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpuclust import AgglomerativeClustering, cut_tree, linkage
from gpuclust.estimators import dendrograms
from tests.datasets import boxes, shoppers

X = np.random.default_rng(0).normal(size=(70, 4))


def assert_same_fit(table, device, **parameters):
    ours = AgglomerativeClustering(**parameters, device=device).fit(table)
    theirs = cluster.AgglomerativeClustering(**parameters).fit(table)
    assert set(vars(ours)) == {*vars(theirs), "device", "device_"}
    for name in ("labels_", "children_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    if hasattr(theirs, "distances_"):
        assert_allclose(ours.distances_, theirs.distances_, rtol=1e-10)
    return ours


@pytest.mark.parametrize("method", ["ward", "complete", "average", "single"])
def test_scikit_learns_labels_and_attributes(device, method):
    assert assert_same_fit(X, device, n_clusters=9, linkage=method, compute_distances=True).device_ == device
    assert_same_fit(X, device, n_clusters=None, linkage=method, distance_threshold=1.3)


@pytest.mark.parametrize("n_clusters", [1, 2, 33, 70])
def test_any_number_of_clusters(n_clusters):
    assert_same_fit(X, "cpu", n_clusters=n_clusters)


@pytest.mark.parametrize("method", ["average", "single"])
@pytest.mark.parametrize("metric", ["l1", "cosine", "sqeuclidean", "chebyshev", "precomputed"])
def test_metrics(method, metric):
    table = pairwise_distances(X) if metric == "precomputed" else X
    assert_same_fit(table, "cpu", n_clusters=11, linkage=method, metric=metric)


def test_a_threshold_splits_a_merge_at_its_height(device):
    model = AgglomerativeClustering(None, linkage="complete", distance_threshold=2, device=device)
    assert model.fit([[0], [1], [10], [12]]).n_clusters_ == 3


@pytest.mark.parametrize("method", ["weighted", "centroid", "median"])
def test_linkages_that_scikit_learn_lacks(method):
    labels = AgglomerativeClustering(6, linkage=method, device="cpu").fit_predict(X)
    want = cut_tree(linkage(X, method, device="cpu"), 6).ravel()
    assert_array_equal(labels[:, None] == labels, want[:, None] == want)


def test_a_threshold_stops_before_an_inversion():
    triangle = [[0, 0], [1, 0], [0.5, 0.9]]  # merges at 1, then at 0.9
    model = AgglomerativeClustering(None, linkage="centroid", distance_threshold=0.95, device="cpu")
    assert model.fit(triangle).n_clusters_ == 3


@pytest.mark.parametrize(
    "parameters",
    [
        {"connectivity": kneighbors_graph(X, 8)},
        {"linkage": "average", "metric": "canberra"},
        {"linkage": "complete", "metric": lambda table: pairwise_distances(table) ** 2},
    ],
)
def test_rare_options_go_to_scikit_learn(parameters):
    assert assert_same_fit(X, "auto", n_clusters=4, **parameters).device_ == "cpu"
    with pytest.raises(ValueError, match="only on the CPU"):
        AgglomerativeClustering(**parameters, device="cuda").fit(X)


def test_shoppers(device):
    labels = AgglomerativeClustering(3, device=device).fit_predict(shoppers())
    assert np.bincount(labels).tolist() == [1500, 1999, 1501]


def test_a_model_of_device_arrays_pickles_as_numpy(gpu, cupy):
    model = AgglomerativeClustering(5, compute_distances=True).fit(cupy.asarray(X))
    restored = pickle.loads(pickle.dumps(model))
    want = AgglomerativeClustering(5, compute_distances=True, device="cpu").fit(X)
    for name in ("labels_", "children_", "distances_"):
        assert isinstance(getattr(model, name), cupy.ndarray)
        assert type(getattr(restored, name)) is np.ndarray
        assert_array_equal(getattr(restored, name), getattr(want, name))


def test_any_memory_layout():
    table, _ = boxes([[0, 0, 0], [30, 0, 5], [0, 40, 9]], 20, 1)
    frozen = table.copy()
    frozen.flags.writeable = False
    for view in (np.asfortranarray(table), table.repeat(2, axis=1)[:, ::2], table.astype(">f8"), frozen):
        assert_same_fit(view, "cpu", n_clusters=3)


def test_memory_keeps_the_tree_for_another_cut(tmp_path, monkeypatch):
    model = AgglomerativeClustering(3, memory=str(tmp_path), device="cpu").fit(X)
    want = AgglomerativeClustering(8, device="cpu").fit_predict(X)
    monkeypatch.setattr(dendrograms, "agglomerate", None)
    assert_array_equal(model.set_params(n_clusters=8).fit_predict(X), want)


def test_a_refit_drops_the_old_heights():
    model = AgglomerativeClustering(compute_distances=True, device="cpu").fit(X)
    assert not hasattr(model.set_params(compute_distances=False).fit(X), "distances_")


def test_distances_passed_as_observations_bring_a_warning():
    with pytest.warns(ClusterWarning, match="precomputed"):
        AgglomerativeClustering(device="cpu").fit(pairwise_distances(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": None}, "Exactly one of n_clusters and distance_threshold"),
        ({"distance_threshold": 1}, "Exactly one of n_clusters and distance_threshold"),
        ({"n_clusters": None, "distance_threshold": 1, "compute_full_tree": False}, "must be True"),
        ({"metric": "manhattan"}, "Ward can only work with euclidean"),
        ({"n_clusters": 71}, "Cannot extract more clusters than samples"),
        ({"n_clusters": 0}, "'n_clusters' parameter"),
        ({"linkage": "nearest"}, "'linkage' parameter"),
        ({"linkage": "average", "metric": "nonsense"}, "'metric' parameter"),
        ({"linkage": "average", "metric": "precomputed"}, "should be square"),
    ],
)
def test_scikit_learns_errors(parameters, message):
    for make in (AgglomerativeClustering, cluster.AgglomerativeClustering):
        with pytest.raises(ValueError, match=message):
            make(**parameters).fit(X)


@parametrize_with_checks([AgglomerativeClustering(device="cpu")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
