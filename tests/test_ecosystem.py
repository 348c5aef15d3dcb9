"""The k-means estimators among scikit-learn's tools."""

import inspect
import pickle
import pickletools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gpuclust
from gpuclust import KMeans, MiniBatchKMeans
from tests.kmeans_cases import mixture, weights_with_zeros

X, _ = mixture(120, 3, 4)
WEIGHTS = weights_with_zeros(120)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"], index=np.arange(120) * 2)

both_models = pytest.mark.parametrize("make", [KMeans, MiniBatchKMeans])


def namesake(ours):
    return getattr(cluster, ours.__name__, None) or getattr(metrics, ours.__name__)


def failed_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    return {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@both_models
@pytest.mark.filterwarnings("ignore")
def test_check_estimator(make):
    """Repeating rows changes the random draws, so scikit-learn's own estimators fail two checks."""
    excused = {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}
    failed = failed_checks(make(n_clusters=2, n_init=2, max_iter=5))
    assert {name: error for name, error in failed.items() if name not in excused} == {}


@both_models
@pytest.mark.filterwarnings("ignore")
def test_check_estimator_on_a_gpu(gpu, make, monkeypatch):
    monkeypatch.setenv("GPUCLUST_DEVICE", gpu)  # unlike `device=`, this lets sparse input reach the CPU
    failed = failed_checks(make(n_clusters=2, n_init=1, max_iter=5))
    assert {name: error for name, error in failed.items() if "weight_equivalence" not in name} == {}


def test_whole_weights_act_as_repeated_rows_from_a_given_start(device):
    table, counts = X.astype(np.float32), np.arange(120) % 4
    model = KMeans(4, init=table[:4], tol=0, device=device)
    weighted = model.fit(table, sample_weight=counts).cluster_centers_
    assert_array_equal(weighted, model.fit(table.repeat(counts, axis=0)).cluster_centers_)


@pytest.mark.parametrize(
    "name",
    [
        *("KMeans", "MiniBatchKMeans", "kmeans_plusplus", "pairwise_distances", "silhouette_samples"),
        *("silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"),
    ],
)
def test_the_parameters_are_scikit_learns_and_device(name):
    def described(function):
        parameters = inspect.signature(function).parameters.values()
        return [
            (p.name, p.kind, p.default) for p in parameters if p.name not in ("device", "force_all_finite")
        ]

    ours = getattr(gpuclust, name)
    assert described(ours) == described(namesake(ours))
    assert inspect.signature(ours).parameters["device"].default == "auto"


@both_models
def test_a_cloned_pipeline_routes_weights(device, make):
    def fitted(model):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        return clone(pipeline).fit(X, sample_weight=WEIGHTS)

    with sklearn.config_context(enable_metadata_routing=True):
        ours = fitted(make(4, max_iter=5, random_state=0, device=device))
        theirs = fitted(namesake(make)(4, max_iter=5, random_state=0))
        assert_allclose(ours.score(X, sample_weight=WEIGHTS), theirs.score(X, sample_weight=WEIGHTS))
        assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours[-1].device_ == device


def test_a_grid_search_in_two_processes():
    grid = {"n_clusters": [2, 4]}
    ours = GridSearchCV(KMeans(random_state=0), grid, cv=2, n_jobs=2, error_score="raise").fit(X)
    theirs = GridSearchCV(cluster.KMeans(random_state=0), grid, cv=2).fit(X)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@both_models
def test_a_pickle_names_no_gpu_module(gpu, cupy, make):
    table = cupy.asarray(X)
    model = make(4, init=table[:4], max_iter=3).fit(table)
    saved = pickle.dumps(model)
    words = [word for _, word, _ in pickletools.genops(saved) if isinstance(word, str)]
    assert not [word for word in words if word.startswith(("cupy", "tests.", "gpuclust.backends"))]
    assert_array_equal(pickle.loads(saved).set_params(device="cpu").predict(X), model.labels_.get())
    assert isinstance(model.cluster_centers_, cupy.ndarray)


@both_models
def test_set_output_names_the_columns(make):
    model, names = make(2, random_state=0), [f"{make.__name__.lower()}{number}" for number in (0, 1)]
    plain = model.fit_transform(FRAME)
    assert model.get_feature_names_out().tolist() == names
    frame = model.set_output(transform="pandas").fit_transform(FRAME)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(plain, FRAME.index, names))
    assert model.set_output(transform="polars").transform(FRAME).equals(pl.DataFrame(plain, names))


def test_set_output_brings_device_results_to_the_host(gpu, cupy):
    model = KMeans(2, random_state=0).set_output(transform="pandas")
    pd.testing.assert_frame_equal(model.fit_transform(cupy.asarray(X)), model.transform(X), rtol=1e-10)


@both_models
def test_feature_names_are_recorded_compared_and_forgotten(make):
    model = make(2).fit(FRAME)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(FRAME[["c", "b", "a"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(FRAME)
