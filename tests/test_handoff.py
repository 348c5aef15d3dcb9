"""Sparse tables and rare metrics, which scikit-learn computes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import cluster, metrics

import gpuclust
from gpuclust import KMeans, MiniBatchKMeans, pairwise_distances
from tests.kmeans_cases import mixture, weights_with_zeros
from tests.parity import assert_same_fit

pytestmark = pytest.mark.no_launch

X = np.maximum(mixture(90, 6, 3)[0], 0)
SPARSE, LABELS, WEIGHTS = csr_array(X), np.arange(90) % 3, weights_with_zeros(90)


@pytest.mark.parametrize("make", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("table", [X, SPARSE], ids=["dense", "sparse"])
def test_a_model_serves_sparse_and_dense_tables_however_it_was_fitted(make, table):
    ours = make(3, random_state=0).fit(table, sample_weight=WEIGHTS)
    theirs = getattr(cluster, make.__name__)(3, random_state=0).fit(table, sample_weight=WEIGHTS)
    assert_same_fit(ours, theirs)
    assert ours.device_ == "cpu"
    for new in (X, SPARSE):
        assert_array_equal(ours.predict(new), theirs.predict(X))
        assert_allclose(ours.transform(new), theirs.transform(X))
        assert_allclose(ours.score(new, sample_weight=WEIGHTS), theirs.score(X, sample_weight=WEIGHTS))


def test_sparse_and_dense_chunks_alternate():
    ours, theirs = MiniBatchKMeans(3, random_state=0), cluster.MiniBatchKMeans(3, random_state=0)
    for chunk in (SPARSE[:30], X[30:50], SPARSE[50:70], X[70:]):
        assert_same_fit(ours.partial_fit(chunk), theirs.partial_fit(chunk))


def test_sparse_rows_are_not_rounded_to_the_centres_dtype():
    model = KMeans(2, init=[[0], [2]]).fit(np.array([[0], [2]], np.float32))
    assert_array_equal(model.predict(csr_array([[1 - 1e-9], [1 + 1e-9]])), [0, 1])


def test_sparse_tables_start_from_kmeans_plusplus_instead_of_its_parallel_form():
    model = KMeans(3, init="k-means||", random_state=0).fit(SPARSE)
    assert_same_fit(model, cluster.KMeans(3, random_state=0).fit(SPARSE))
    assert model.init == "k-means||"
    ours, theirs = (source.kmeans_plusplus(SPARSE, 3, random_state=0)[1] for source in (gpuclust, cluster))
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (SPARSE, {"metric": "manhattan"}),
        (X, {"metric": "canberra"}),
        (X, {"metric": "minkowski", "p": 3, "w": np.arange(6)}),
        (X, {"metric": lambda a, b: abs(a - b).sum()}),
    ],
    ids=["sparse", "exotic", "option", "callable"],
)
def test_rare_metrics_are_scikit_learns(table, options):
    assert_array_equal(pairwise_distances(table, **options), metrics.pairwise_distances(table, **options))
    for name in ("silhouette_samples", "silhouette_score"):
        ours, theirs = (getattr(source, name)(table, LABELS, **options) for source in (gpuclust, metrics))
        assert_array_equal(ours, theirs)


def test_sparse_float32_distances_keep_their_tolerance_for_the_diagonal():
    distances = pairwise_distances(X.astype(np.float32))
    want = gpuclust.silhouette_samples(distances, LABELS, metric="precomputed")
    np.fill_diagonal(distances, 1e-6)
    got = gpuclust.silhouette_samples(csr_array(distances), LABELS, metric="precomputed")
    assert_allclose(got, want, rtol=1e-7, strict=True)
    np.fill_diagonal(distances, 1e-4)
    with pytest.raises(ValueError, match="diagonal"):
        gpuclust.silhouette_score(csr_array(distances), LABELS, metric="precomputed")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("table", "metric", "options", "eps"),
    [(X, "mahalanobis", {"V": np.cov(X.T)}, 1.5), (X > 1, "jaccard", None, 0.1)],
    ids=["covariance", "booleans"],
)
def test_density_models_predict_under_the_metrics_of_scikit_learns_trees(table, metric, options, eps):
    for model in (gpuclust.DBSCAN(eps), gpuclust.HDBSCAN()):
        model.set_params(metric=metric, metric_params=options, algorithm="ball_tree").fit(table)
        assert len(np.unique(model.labels_)) > 1
        assert_array_equal(model.predict(table), model.labels_)


def test_nan_is_let_through_on_request():
    table = np.array([[0, 1], [np.nan, 2], [3, 5]])
    got = pairwise_distances(table, metric="sqeuclidean", ensure_all_finite=False)
    assert_array_equal(got[0], [0, np.nan, 25])


def test_device_arrays_make_a_round_trip(gpu, cupy):
    want = metrics.pairwise_distances(X, X[:4], "canberra")
    for x, y in [(cupy.asarray(X), X[:4]), (X, cupy.asarray(X[:4]))]:
        assert_array_equal(pairwise_distances(x, y, "canberra").get(), want)
    assert type(gpuclust.silhouette_samples(X, cupy.asarray(LABELS), metric="canberra")) is np.ndarray


def test_asking_for_a_gpu_never_gets_the_cpu():
    with pytest.raises(ValueError, match="only on the CPU"):
        KMeans(3, device="cuda").fit(SPARSE)
    with pytest.raises(ValueError, match="only on the CPU"):
        pairwise_distances(X, metric="canberra", device="cuda:0")
