"""Bad input is refused with an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

import gpuclust
from gpuclust import KMeans, MiniBatchKMeans, kmeans_plusplus, pairwise_distances, silhouette_score
from tests.kmeans_cases import REALS, mixture
from tests.oracles import brute_distances

pytestmark = pytest.mark.no_launch

X, _ = mixture(12, 3, 2)
LABELS = np.arange(12) % 2


def fitted(device):
    return KMeans(2, device="cpu").fit(X).set_params(device=device)


ENTRANCES = {
    "KMeans": lambda table, device: KMeans(2, device=device).fit(table),
    "MiniBatchKMeans": lambda table, device: MiniBatchKMeans(2, device=device).fit(table),
    "partial_fit": lambda table, device: MiniBatchKMeans(2, device=device).partial_fit(table),
    "predict": lambda table, device: fitted(device).predict(table),
    "transform": lambda table, device: fitted(device).transform(table),
    "score": lambda table, device: fitted(device).score(table),
    "kmeans_plusplus": lambda table, device: kmeans_plusplus(table, 2, device=device),
    "pairwise_distances": lambda table, device: pairwise_distances(table, metric="cosine", device=device),
    "Y": lambda table, device: pairwise_distances(X, table, device=device),
    **{
        name: lambda table, device, name=name: getattr(gpuclust, name)(table, LABELS, device=device)
        for name in (
            "silhouette_samples",
            "silhouette_score",
            "calinski_harabasz_score",
            "davies_bouldin_score",
        )
    },
}
every_entrance = pytest.mark.parametrize("enter", ENTRANCES.values(), ids=ENTRANCES)


def spoilt(table, value, dtype=np.float64, place=(7, 1)):
    table = table.astype(dtype)
    table[place] = value
    return table


@every_entrance
def test_nan_and_infinity_are_located(device, enter):
    for dtype in REALS:
        for value, cause in [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]:
            with pytest.raises(ValueError, match=f"contains {cause}.*row 7, column 1"):
                enter(spoilt(X, value, dtype), device)


@every_entrance
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_bad_host_tables(enter):
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    for table, cause in [
        (spoilt(X, "tall", object), "must hold numbers.*tall"),
        (frame.assign(city="Oslo"), "must hold numbers.*'city'"),
        (frame.assign(day=pd.Timestamp("2020-01-01")), "must hold numbers.*'day'"),
        (pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "city": ["Oslo"] * 12}), "must hold numbers.*'city'"),
        (frame.assign(c=pd.array([None, *range(11)], "Int64")), "NaN, first in row 0, column 2"),
        (X.astype(int).astype("M8[D]"), "must hold numbers.*dates"),
        (np.ma.masked_less(X, 0), "masked values"),
        (X[:0], r"0 sample\(s\)"),
        (X[:, :0], r"0 feature\(s\)"),
        (X[:, 0], "Expected 2D array"),
        (X[None], "dim 3"),
        (X * 1j, "Complex data"),
        (np.broadcast_to(0.0, (2**31, 1000)), "limit is 2,147,483,647"),
    ]:
        with pytest.raises(ValueError, match=cause):
            enter(table, "auto")


@every_entrance
def test_bad_device_tables(gpu, cupy, enter):
    for table, cause in [
        (spoilt(X, np.nan), "contains NaN"),
        (spoilt(X, np.inf), "contains infinity"),
        (X[:0], r"0 sample\(s\)"),
        (X[:, :0], r"0 feature\(s\)"),
        (X[:, 0], "Expected 2D array"),
    ]:
        with pytest.raises(ValueError, match=cause):
            enter(cupy.asarray(table), "auto")


@every_entrance
def test_a_misspelt_device(enter):
    with pytest.raises(ValueError, match="'auto', 'cpu', 'cuda' or 'cuda:N'"):
        enter(X, "gpu")


@pytest.mark.parametrize("name", [name for name in ENTRANCES if name != "pairwise_distances"])
def test_magnitudes_too_far_apart(device, name):
    with pytest.raises(ValueError, match="placeholder for a missing value"):
        ENTRANCES[name](spoilt(X, np.finfo(float).max), device)


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "partial_fit", "kmeans_plusplus"])
def test_more_clusters_than_rows(device, name):
    with pytest.raises(ValueError, match="n_samples=1 should be >= n_clusters=2"):
        ENTRANCES[name](X[:1], device)


@pytest.mark.parametrize("name", ["predict", "transform", "score", "Y"])
def test_the_wrong_number_of_columns(gpu, cupy, name):
    for table in (X[:, :2], cupy.asarray(X[:, :2])):
        with pytest.raises(ValueError, match=r"2 features, but KMeans is expecting 3|Y.shape\[1\] == 2"):
            ENTRANCES[name](table, "auto")


@pytest.mark.parametrize("make", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(
    ("options", "weights", "cause"),
    [
        ({"n_clusters": 0}, None, "'n_clusters' parameter"),
        ({"init": "best"}, None, "'init' parameter"),
        ({"init": X[:3]}, None, "does not match the number of clusters 2"),
        ({"init": X[:2, :2]}, None, "does not match the number of features of the data 3"),
        ({"init": X[:2] * np.nan}, None, "init contains NaN"),
        ({"init": X[:2] * 1e200}, None, "far from the scale of X"),
        ({"init": "random"}, np.arange(12) == 0, "only 1 have any"),
        ({}, np.ones(5), r"expected \(12,\)"),
        ({}, LABELS - 0.5, "Negative values"),
        ({}, np.zeros(12), "at least one non-zero"),
        ({}, np.full(12, np.nan), "sample_weight contains NaN"),
    ],
)
def test_bad_starts_and_weights(make, options, weights, cause):
    with pytest.raises(ValueError, match=cause):
        make(**{"n_clusters": 2, **options}).fit(X, sample_weight=weights)


def test_a_failed_fit_leaves_the_model_unfitted():
    model = KMeans(2)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan)
    for table in (X, csr_array(X)):
        with pytest.raises(NotFittedError):
            model.predict(table)


@pytest.mark.parametrize("name", ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"])
def test_bad_labels(name):
    for labels, cause in [
        (np.zeros(12, int), "Number of labels is 1"),
        (np.arange(12), "Number of labels is 12"),
        (LABELS[:5], r"inconsistent numbers of samples: \[12, 5\]"),
        (np.where(LABELS, np.nan, 1), "contains NaN"),
        (np.ones((12, 2), int), "1d array"),
        (["a", None] * 6, "none missing"),
        (pd.array(["a", None] * 6, "string"), "none missing"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            getattr(gpuclust, name)(X, labels)


def test_bad_precomputed_distances(device):
    distances = brute_distances(X)
    for matrix, cause in [
        (X, "square matrix"),
        (spoilt(distances, 1, place=(4, 4)), "diagonal"),
        (spoilt(distances, -1), "Negative values"),
        (spoilt(distances, np.nan), "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            silhouette_score(matrix, LABELS, metric="precomputed", device=device)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "haversine"}, "only valid in 2 dimensions"),
        ({"metric": "minkowski", "p": 0}, "p must be a number above 0"),
        ({"metric": "minkowski", "p": np.nan}, "p must be a number above 0"),
        ({"metric": "euclidian"}, "'metric' parameter"),
        ({"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_bad_metrics(options, cause):
    with pytest.raises(ValueError, match=cause):
        pairwise_distances(X, **options)
    with pytest.raises(ValueError, match=cause):
        silhouette_score(X, LABELS, **options)


def test_a_matrix_too_large_for_memory(device, launches):
    with pytest.raises(MemoryError, match=r"4,000,000 x 4,000,000 float32 .* needs 64,000.0 GB"):
        pairwise_distances(np.zeros((4_000_000, 1), np.float32), device=device)
    assert not launches.kernels


@pytest.mark.parametrize("where", ["auto", "cpu"])
def test_a_matrix_too_large_for_the_gpu_that_must_hold_it(emulator, cupy, where):
    emulator.card.free_bytes = 100 * 2**20
    with pytest.raises(MemoryError, match=r"distance matrix needs .* free on cuda:0"):
        pairwise_distances(cupy.zeros((5000, 1), np.float32), device=where)
