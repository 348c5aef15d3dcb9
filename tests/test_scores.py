"""The silhouette and the centroid scores against scikit-learn, brute force and reference values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from threadpoolctl import threadpool_limits

import gpuclust
from gpuclust import (
    KMeans,
    calinski_harabasz_score,
    davies_bouldin_score,
    silhouette_samples,
    silhouette_score,
)
from tests.datasets import faithful, shoppers
from tests.kmeans_cases import REALS, brute_labels, mixture, strained
from tests.oracles import brute_distances, brute_silhouettes

X, CENTERS = mixture(150, 4, 5)
LABELS = brute_labels(X, CENTERS)
NAMES = np.array(list("ebdac"))[LABELS]
SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


@pytest.mark.parametrize(
    "metric",
    ["euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev", "minkowski", "haversine", "precomputed"],
)
def test_silhouettes_are_scikit_learns(device, metric):
    table = {"haversine": X[:, :2] / 5, "precomputed": brute_distances(X)}.get(metric, X)
    options = {"metric": metric, "n_jobs": 1} | ({"p": 3} if metric == "minkowski" else {})
    got = silhouette_samples(table, LABELS, device=device, **options)
    assert_allclose(got, metrics.silhouette_samples(table, LABELS, **options), 0, 1e-10, strict=True)
    options |= {"sample_size": 60, "random_state": 4}
    got = silhouette_score(table, LABELS, device=device, **options)
    assert_allclose(got, metrics.silhouette_score(table, LABELS, **options), 0, 1e-10)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("exponent", [0, -1000, 1000])
def test_scores_are_scikit_learns_in_any_unit(device, name, exponent):
    got = getattr(gpuclust, name)(np.ldexp(X, exponent), LABELS, device=device)
    assert type(got) is float
    assert_allclose(got, getattr(metrics, name)(X, LABELS), rtol=1e-10)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2.0**15), (np.float64, 2.0**44)])
def test_an_offset_costs_no_accuracy(device, name, dtype, offset):
    table = np.round(X * 64) / 64  # so that the offset is added exactly
    got = getattr(gpuclust, name)((table + offset).astype(dtype), LABELS, device=device)
    tolerance = 1e-5 if (name, dtype) == ("silhouette_score", np.float32) else 1e-10
    assert_allclose(got, getattr(metrics, name)(table, LABELS), rtol=tolerance)


@pytest.mark.parametrize(
    "labels",
    [
        LABELS.tolist(),
        LABELS - 1,
        (LABELS * 60 - 120).astype(np.int8),
        LABELS.astype(np.uint64) << np.uint64(60),
        LABELS / 2,
        NAMES,
        pd.Series(NAMES, dtype="category"),
        pl.Series(NAMES),
    ],
    ids=["list", "negative", "int8", "uint64", "float", "text", "category", "polars"],
)
def test_labels_of_any_kind(labels):
    for score in (silhouette_score, calinski_harabasz_score, davies_bouldin_score):
        assert_allclose(score(X, labels), score(X, LABELS), rtol=1e-12)


def test_singletons_score_zero_and_minus_one_is_a_cluster(device):
    table, labels = np.array([[0.0], [2], [5], [11], [16], [33], [70]]), [9, 9, 9, -1, -1, 3, -1]
    got = silhouette_samples(table, labels, device=device)
    assert got[5] == 0
    assert_allclose(got, brute_silhouettes(brute_distances(table), labels), 0, 1e-10)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    ("strain", "n", "width", "k"),
    [
        ("small_integers", 129, 1, 2),
        ("duplicates", 65, 17, 64),
        ("far_groups", 257, 3, 40),
        ("tiny", 20, 1000, 3),
    ],
)
def test_strained_silhouettes_follow_brute_force(device, dtype, strain, n, width, k):
    table, labels = strained(strain, n, width, 3, dtype)[0], np.random.default_rng(n).permutation(n) % k
    got = silhouette_samples(table, labels, device=device)
    assert got.dtype == dtype
    want = brute_silhouettes(brute_distances(table), labels)
    assert_allclose(got, want, 0, 1e-5 if dtype == np.float32 else 1e-10)


@pytest.mark.parametrize("table", [[[1], [1], [4], [4]], [[-1], [1], [-2], [2]], [[0], [0], [0], [0]]])
@pytest.mark.parametrize("name", SCORES)
def test_clusters_with_no_spread_or_one_centroid(device, table, name):
    want = getattr(metrics, name)(np.array(table, float), [0, 0, 1, 1])
    assert_allclose(getattr(gpuclust, name)(table, [0, 0, 1, 1], device=device), want, 0, 1e-10)


def test_thread_counts_give_the_same_bits():
    table, centers = mixture(3000, 8, 7)
    labels = brute_labels(table, centers)
    for score in (silhouette_samples, calinski_harabasz_score, davies_bouldin_score):
        with threadpool_limits(1):
            serial = score(table, labels, device="cpu")
        assert_array_equal(score(table, labels, device="cpu"), serial)


def test_reference_values_on_shoppers(device):
    table = shoppers()
    labels = KMeans(3, n_init=10, random_state=42, device="cpu").fit_predict(table)
    assert round(silhouette_score(table, labels, device=device), 4) == 0.5520
    assert round(calinski_harabasz_score(table, labels, device=device), 1) == 8502.4
    assert round(davies_bouldin_score(table, labels, device=device), 4) == 0.6723


def test_reference_value_on_faithful(device, real_data):
    table = faithful(real_data)
    labels = KMeans(2, random_state=0, device="cpu").fit_predict(table)
    assert round(silhouette_score(table, labels, device=device), 4) == 0.7241
