"""DBSCAN, HDBSCAN and neighbours among scikit-learn's tools, with device arrays, and on large input."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import DBSCAN, HDBSCAN, nearest_neighbors
from tests.datasets import boxes
from tests.density_cases import THREE, assert_same_partition, uneven
from tests.oracles import brute_distances


@pytest.fixture(params=[DBSCAN(eps=0.08), HDBSCAN(store_centers="both")], ids=["DBSCAN", "HDBSCAN"])
def model(request):
    return clone(request.param)


def fitted_arrays(model):
    return {
        name: value for name, value in vars(model).items() if name.endswith("_") and hasattr(value, "shape")
    }


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("estimator", [DBSCAN, HDBSCAN])
def test_scikit_learns_checks_and_defaults(estimator):
    assert estimator().get_params() == {
        **getattr(cluster, estimator.__name__)().get_params(),
        "device": "auto",
    }
    check_estimator(estimator(device="cpu"), on_skip=None)


def test_in_a_pipeline_with_named_columns(device, model):
    X, groups = boxes(THREE, 40, 0.3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    steps = make_pipeline(StandardScaler().set_output(transform="pandas"), model.set_params(device=device))
    assert_same_partition(steps.fit_predict(frame), groups)
    assert_array_equal(steps.predict(frame), model.labels_)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[["c", "b", "a"]])


def test_a_model_shares_no_memory_with_its_input(device, model):
    X = uneven(100)
    given = X.copy()
    model.set_params(device=device).fit(given)
    assert_array_equal(given, X)
    given[:] = 0
    assert_array_equal(model.predict(X), model.labels_)


def test_a_failed_fit_leaves_no_model(model):
    model.fit(uneven(50))
    with pytest.raises(ValueError, match="2 dimensions"):
        model.set_params(metric="haversine").fit(np.eye(9))
    with pytest.raises(NotFittedError):
        model.predict(np.eye(9))


def test_device_arrays_in_and_out_and_through_pickle(gpu, cupy, model):
    X, Q = np.split(uneven(260).astype(np.float32), [200])
    on_cpu = clone(model).set_params(device="cpu").fit(X)
    model.fit(cupy.asarray(X))
    assert model.device_ == gpu
    blob = pickle.dumps(model)
    assert b"cupy" not in blob
    assert b"emulator" not in blob
    loaded = pickle.loads(blob).set_params(device="cpu")
    for name, want in fitted_arrays(on_cpu).items():
        assert_array_equal(getattr(model, name).get(), want, strict=True, err_msg=name)
        assert_array_equal(getattr(loaded, name), want, strict=True, err_msg=name)
    for labels in (model.predict(cupy.asarray(Q)).get(), model.predict(Q), loaded.predict(Q)):
        assert_array_equal(labels, on_cpu.predict(Q), strict=True)


def test_rarer_device_input(gpu, cupy):
    X, weights = uneven(90), np.linspace(0, 2, 90)
    got = DBSCAN(0.1).fit_predict(cupy.asarray(X), sample_weight=cupy.asarray(weights))
    assert_array_equal(got.get(), DBSCAN(0.1).fit_predict(X, sample_weight=weights))
    got = DBSCAN(0.1, metric="canberra").fit(cupy.asarray(X)).predict(cupy.asarray(X))
    assert_array_equal(got.get(), DBSCAN(0.1, metric="canberra").fit_predict(X))
    got = HDBSCAN(metric="precomputed").fit(cupy.asarray(brute_distances(X))).dbscan_clustering(0.1)
    assert_same_partition(got.get(), HDBSCAN().fit(X).dbscan_clustering(0.1))
    assert_array_equal(nearest_neighbors(X, 3, cupy.asarray(X))[1].get(), nearest_neighbors(X, 3)[1])
    X[3, 0] = np.nan
    assert_array_equal(HDBSCAN().fit_predict(cupy.asarray(X)).get(), HDBSCAN().fit_predict(X))


def test_rows_on_a_gpu_stay_there(gpu, cupy, launches):
    X = cupy.asarray(uneven(600, 64).astype(np.float32))
    for call in (DBSCAN(0.8).fit, HDBSCAN().fit, lambda X: nearest_neighbors(X, 5)):
        launches.clear()
        call(X)
        assert launches.kernels
        assert launches.bytes_to_host is None or launches.bytes_to_host < X.nbytes / 3


@pytest.mark.no_launch
def test_rare_options_are_refused_on_a_gpu(gpu, model):
    with pytest.raises(ValueError, match="only on the CPU"):
        model.set_params(metric="canberra", device=gpu).fit(uneven(30))


def test_the_thread_count_changes_no_bit(model):
    X = uneven(20_000, 3)
    model.set_params(
        device="cpu", **({"eps": 0.01} if isinstance(model, DBSCAN) else {"store_centers": None})
    )
    alone, together = (fitted_arrays(clone(model).set_params(n_jobs=n).fit(X)) for n in (1, None))
    for name, want in alone.items():
        assert_array_equal(together[name], want, err_msg=name)


def test_two_million_crowded_points():
    X = np.random.default_rng(0).random((2_000_000, 2))
    DBSCAN(0.3, device="cpu").fit(X[:5000])  # compiles
    labels, peak = peak_bytes(lambda: DBSCAN(0.3, device="cpu").fit_predict(X))
    assert not labels.any()
    assert peak < 500e6


@pytest.mark.parametrize(
    "estimator", [DBSCAN(), HDBSCAN(allow_single_cluster=True)], ids=["DBSCAN", "HDBSCAN"]
)
def test_a_million_equal_rows(estimator):
    X, model = np.full((1_000_000, 3), 7.0), clone(estimator).set_params(device="cpu")
    model.fit(X[:5000])
    labels, peak = peak_bytes(lambda: model.fit_predict(X))
    assert not labels.any()
    assert peak < 500e6


def test_a_far_outlier_and_a_tiny_eps():
    X = np.random.default_rng(0).random((200_000, 3))
    X[0], X[1:6] = 1e15, X[6]
    DBSCAN(device="cpu").fit(X[:5000])
    labels, peak = peak_bytes(lambda: DBSCAN(1e-12, device="cpu").fit_predict(X))
    assert np.flatnonzero(labels == 0).tolist() == [1, 2, 3, 4, 5, 6]
    assert (labels.max(), peak < 100e6) == (0, True)


def test_medoids_take_linear_memory():
    X, _ = boxes([[0, 0], [9, 0]], 6000, 1)
    model = HDBSCAN(3000, 5, store_centers="medoid", device="cpu")
    model.fit(X[::3])
    _, peak = peak_bytes(lambda: model.fit(X))
    assert abs(model.medoids_ - [[0, 0], [9, 0]]).max() < 0.1
    assert peak < 60e6  # one cluster's distances are 288 MB
