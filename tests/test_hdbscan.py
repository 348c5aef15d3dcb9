"""`HDBSCAN` against its definition, scikit-learn, the hdbscan package and known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix
from sklearn import cluster
from sklearn.metrics import pairwise_distances

from gpuclust import DBSCAN, HDBSCAN
from tests.datasets import boxes, shoppers
from tests.density_cases import THREE, assert_same_partition, every_metric, on_a_line, uneven
from tests.hdbscan_oracle import Definition, mutual_reachability
from tests.oracles import brute_distances
from tests.search_oracles import brute_spanning_tree, by_first_appearance


def assert_follows_definition(model, D):
    reach = mutual_reachability(D, model.min_samples or model.min_cluster_size, model.alpha)
    definition = Definition(reach, model.min_cluster_size)
    labels, probabilities = definition.flat(model.cluster_selection_method)
    assert_same_partition(model.labels_, labels)
    assert_allclose(model.probabilities_, probabilities, atol=1e-10, equal_nan=False)
    assert_allclose(model.outlier_scores_, definition.outlier_scores, atol=1e-10, equal_nan=False)


def fitted_without_ties(X, device="cpu", **parameters):
    """Ours and scikit-learn's. With `min_samples=1` no core distance is shared by two edges."""
    parameters = {"min_samples": 1, **parameters}
    return HDBSCAN(device=device, **parameters).fit(X), cluster.HDBSCAN(copy=True, **parameters).fit(X)


@every_metric
@pytest.mark.parametrize("alpha", [1.0, 1.7])
def test_tree_weights_equal_brute_force(device, metric, options, alpha):
    X = uneven(150)
    model = HDBSCAN(metric=metric, metric_params=options, alpha=alpha, device=device).fit(X)
    reach = mutual_reachability(brute_distances(X, None, metric, **options), 5, alpha)
    assert_allclose(model._edges.keys, brute_spanning_tree(reach).keys, rtol=1e-10, atol=1e-14)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.device_ == device


@pytest.mark.parametrize("metric", ["haversine", "cosine"])
def test_alpha_may_stretch_core_distances_past_the_greatest_distance(device, metric):
    X = np.random.default_rng(0).uniform(-1, 1, (30, 2)) * [1.5, 3]
    model = HDBSCAN(min_samples=12, metric=metric, alpha=4.0, device=device).fit(X)
    reach = mutual_reachability(brute_distances(X, None, metric), 12, 4.0)
    assert_allclose(model._edges.keys, brute_spanning_tree(reach).keys, rtol=1e-10)


@pytest.mark.parametrize("alpha", [1e-20, 1e20])
def test_extreme_alphas_with_a_high_power(device, alpha):
    X = uneven(40)
    model = HDBSCAN(metric="minkowski", metric_params={"p": 16}, alpha=alpha, device=device).fit(X)
    reach = mutual_reachability(brute_distances(X, None, "minkowski", 16), 5, alpha)
    assert_allclose(model._edges.keys, brute_spanning_tree(reach).keys, rtol=1e-10)


def test_a_root_that_epsilon_empties_is_no_cluster():
    model = HDBSCAN(2, cluster_selection_epsilon=1e-9, allow_single_cluster=True, store_centers="both")
    assert model.fit_predict([[0], [1], [3]]).tolist() == [-1] * 3
    assert len(model.cluster_persistence_) == len(model.medoids_) == 0


@pytest.mark.parametrize("seed", range(24))
def test_the_definition_on_ties_in_any_row_order(device, seed):
    random = np.random.default_rng(seed)
    X = random.integers(0, random.choice([4, 12, 30]), (random.integers(8, 60), 2)).astype(np.float64)
    method = "leaf" if seed % 3 == 0 else "eom"
    parameters = {"cluster_selection_method": method, "alpha": random.choice([0.5, 1.0, 1.0, 2.0])}
    model = HDBSCAN(random.integers(2, 7), random.integers(1, 6), device=device, **parameters).fit(X)
    assert_follows_definition(model, np.sqrt(brute_distances(X, None, "sqeuclidean")))
    assert_array_equal(model.predict(X), model.labels_)

    order, first = random.permutation(len(X)), vars(model).copy()
    model.fit(X[order])
    assert_same_partition(model.labels_, first["labels_"][order])
    assert_array_equal(model.probabilities_, first["probabilities_"][order])
    assert_array_equal(model.outlier_scores_, first["outlier_scores_"][order])
    assert_array_equal(np.sort(model.cluster_persistence_), np.sort(first["cluster_persistence_"]))


@pytest.mark.parametrize("width", [2, 40])
def test_the_definition_on_float32(device, width):
    X = (uneven(70, width) + 300).astype(np.float32)
    assert_follows_definition(HDBSCAN(4, device=device).fit(X), brute_distances(X))


@pytest.mark.parametrize("min_samples", [1, 3, 9])
def test_the_definition_on_wide_rows_with_many_copies(device, min_samples):
    random = np.random.default_rng(min_samples)
    X = random.integers(0, 4, (25, 7)).astype(np.float64)[random.integers(25, size=90)]
    model = HDBSCAN(6, min_samples, device=device).fit(X)
    assert_follows_definition(model, np.sqrt(brute_distances(X, None, "sqeuclidean")))
    assert_array_equal(model.labels_, HDBSCAN(6, min_samples, device="cpu").fit_predict(X))


def test_scikit_learns_numbers_and_centers_where_no_tie_decides(device):
    ours, theirs = fitted_without_ties(uneven(500), device, store_centers="both")
    assert theirs.labels_.max() > 5
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    for name in ("probabilities_", "centroids_", "medoids_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-10, strict=True, err_msg=name)
    for cut, least in [(0.0, 1), (0.01, 1), (0.02, 5), (0.1, 2), (9, 5), (9, 501)]:
        assert_array_equal(
            ours.dbscan_clustering(cut, least), theirs.dbscan_clustering(cut, least), strict=True
        )


@pytest.mark.parametrize("seed", range(60))
def test_every_way_of_selecting_equals_scikit_learns(seed):
    random = np.random.default_rng(seed)
    X = uneven(200, 3, seed) if seed % 3 else random.normal(size=(60, 2))
    ours, theirs = fitted_without_ties(
        X,
        min_cluster_size=int(random.choice([2, 4, 9, 25, 70])),
        cluster_selection_method=str(random.choice(["eom", "eom", "leaf"])),
        allow_single_cluster=bool(random.integers(2)),
        max_cluster_size=random.choice([None, None, 12, 50]),
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.probabilities_, theirs.probabilities_, rtol=1e-10)
    assert_array_equal(ours.predict(X), ours.labels_)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize(
    ("epsilon", "allow_root", "group_size"),
    [(1, False, 1), (10, False, 2), (10, True, 2), (200, False, 2), (200, True, 4)],
)
def test_clusters_that_part_below_epsilon_stay_together(method, epsilon, allow_root, group_size):
    X, knots = boxes([[0, 0], [3, 0], [100, 0], [103, 0]], 12, 0.05)
    parameters = {"cluster_selection_method": method, "allow_single_cluster": allow_root}
    model = HDBSCAN(8, cluster_selection_epsilon=epsilon, **parameters).fit(X)
    assert_same_partition(model.labels_, knots // group_size)
    assert model.predict([[0.01, 0], [-500, 0]]).tolist() == [model.labels_[0], -1]


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("seed", range(4))
def test_scores_and_tree_equal_the_hdbscan_packages(seed, method):
    package = pytest.importorskip("hdbscan")
    X, parameters = uneven(300, 2, seed), {"min_cluster_size": 6, "cluster_selection_method": method}
    parameters["cluster_selection_epsilon"] = [0.0, 0.03, 0.1, 0.3][seed]
    # With one neighbour beside itself, a row's core distance changes no edge of the tree.
    theirs = package.HDBSCAN(min_samples=1, algorithm="generic", **parameters).fit(X)
    ours = HDBSCAN(min_samples=2, **parameters).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)
    for name in ("probabilities_", "outlier_scores_", "cluster_persistence_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8, err_msg=name)
    got, want = (
        np.sort(tree, order="child") for tree in (ours.condensed_tree_, theirs.condensed_tree_.to_numpy())
    )
    assert got.dtype.names == want.dtype.names
    for name in want.dtype.names:
        assert_allclose(got[name], want[name], rtol=1e-8, err_msg=name)


def test_labels_differ_from_scikit_learns_only_in_rows_at_a_tie(device):
    X = uneven(600, 3)
    ours, theirs = HDBSCAN(15, device=device).fit(X), cluster.HDBSCAN(15, copy=True).fit(X)
    tree, is_member = ours.condensed_tree_, ours.labels_ >= 0
    assert_same_partition(ours.labels_[is_member], theirs.labels_[is_member])
    at_a_split = np.isin(tree["lambda_val"], tree["lambda_val"][tree["child_size"] > 1])
    assert set(np.flatnonzero(~is_member & (theirs.labels_ >= 0))) <= set(tree["child"][at_a_split])


def test_a_row_midway_between_two_clusters_is_noise(device):
    X = on_a_line([0, 1, 2, 3, 4, 20, 21, 22, 23, 24, 12])
    for seed in range(4):
        order = np.random.default_rng(seed).permutation(11)
        labels = HDBSCAN(4, 1, device=device).fit_predict(X[order])
        assert_same_partition(labels, np.array([0] * 5 + [1] * 5 + [-1])[order])


def test_min_samples_counts_the_row_itself(device):
    X = on_a_line([0, 1, 2.5, 4.5, 80, 81.25, 83, 85.5])
    assert HDBSCAN(4, 4, device=device).fit_predict(X).tolist() == [0] * 4 + [1] * 4
    assert set(HDBSCAN(4, 5, device=device).fit_predict(X)) == {-1}


def test_shoppers(device):
    labels = HDBSCAN(50, 9, device=device).fit_predict(shoppers())
    assert labels.max() + 1 == 3
    assert abs(np.sum(labels < 0) - 374) <= 1  # scikit-learn's count, which a tie may change


@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**900])
def test_the_unit_changes_nothing(device, unit):
    X = uneven(120)
    plain, scaled = (HDBSCAN(device=device).fit(X * factor) for factor in (1, unit))
    for name in ("labels_", "probabilities_", "outlier_scores_", "cluster_persistence_"):
        assert_array_equal(getattr(scaled, name), getattr(plain, name))
    assert_array_equal(scaled.predict(X * 1.01 * unit), plain.predict(X * 1.01))


def test_equal_rows(device):
    X = np.ones((40, 2))
    assert set(HDBSCAN(device=device).fit_predict(X)) == {-1}
    model = HDBSCAN(allow_single_cluster=True, device=device).fit(X)
    assert (set(model.labels_), set(model.probabilities_), set(model.outlier_scores_)) == ({0}, {1}, {0})
    assert model.cluster_persistence_.tolist() == [1]
    assert model.predict([[1, 1], [1, 2]]).tolist() == [0, -1]


def test_dbscan_clustering_is_dbscan_without_its_border_rows(device):
    X = uneven(300)
    dbscan = DBSCAN(0.05, min_samples=6, device=device).fit(X)
    want = np.where(np.isin(np.arange(300), dbscan.core_sample_indices_), dbscan.labels_, -1)
    want[np.bincount(want + 1)[want + 1] == 1] = -1
    assert_same_partition(HDBSCAN(min_samples=6, device=device).fit(X).dbscan_clustering(0.05, 2), want)


@pytest.mark.parametrize("alpha", [1.0, 6.0])
def test_predict_attaches_by_the_least_reachability_to_any_row(device, alpha):
    X, Q = uneven(250), np.random.default_rng(0).uniform(-1.3, 1.3, (300, 2))
    model = HDBSCAN(10, 3, alpha=alpha, device=device).fit(X)
    D, cores = brute_distances(Q, X), np.sort(brute_distances(X), axis=1)[:, 2]
    reach = np.maximum(np.maximum(D / alpha, cores), np.sort(D, axis=1)[:, 2, None])
    hosts, heights = np.lexsort((D, reach))[:, 0], reach.min(axis=1)
    # A cluster has parted from the rest if, just above that height, the host's group has no other label.
    want = np.full(len(Q), -1)
    for query, (host, height) in enumerate(zip(hosts, heights, strict=True)):
        groups = model.dbscan_clustering(height * (1 + 1e-12), 1)
        if set(model.labels_[groups == groups[host]]) == {model.labels_[host]}:
            want[query] = model.labels_[host]
    assert len(set(want)) > 3
    assert_array_equal(model.predict(Q), want, strict=True)


def test_rows_with_nan_or_infinity_are_set_aside(device):
    X = uneven(120)
    X[0, 0], X[7], X[50], X[119, 1] = np.inf, (np.nan, np.inf), (np.inf, -np.inf), np.nan
    aside, kept = [0, 7, 50, 119], np.isfinite(X).all(axis=1)
    model, clean = (HDBSCAN(store_centers="both", device=device).fit(rows) for rows in (X, X[kept]))
    for name, values in [
        ("labels_", [-2, -3, -2, -3]),
        ("probabilities_", [0, np.nan, 0, np.nan]),
        ("outlier_scores_", [1, np.nan, 1, np.nan]),
    ]:
        assert_array_equal(getattr(model, name)[aside], values)
        assert_array_equal(getattr(model, name)[kept], getattr(clean, name))
    assert_array_equal(model.medoids_, clean.medoids_)
    assert_array_equal(model.predict(X), model.labels_)
    assert (
        model.predict(X[aside]).tolist() == model.dbscan_clustering(0.1)[aside].tolist() == [-2, -3, -2, -3]
    )
    tree = model.condensed_tree_
    assert (tree["parent"].min(), set(tree["child"][tree["child_size"] == 1])) == (
        120,
        set(np.flatnonzero(kept)),
    )


def test_precomputed(device):
    X, Q = np.split(uneven(200), [150])
    D = brute_distances(X)
    model, plain = HDBSCAN(metric="precomputed", device=device).fit(D), HDBSCAN(device="cpu").fit(X)
    assert_array_equal(D, brute_distances(X))
    assert_array_equal(model.labels_, plain.labels_)
    assert_array_equal(model.predict(brute_distances(Q, X)), plain.predict(Q))


@pytest.mark.parametrize("alpha", [0.5, 1.0, 2.0])
def test_infinite_distances_connect_nothing(device, alpha):
    X, groups = boxes(THREE, 12, 1)
    D = brute_distances(np.vstack([X, [99, 99, 99]]))
    D[D > 10] = np.inf
    with pytest.warns(UserWarning, match="weights with value infinity") as caught:
        model = HDBSCAN(8, 3, metric="precomputed", alpha=alpha, device=device).fit(D)
    assert caught[0].filename == __file__
    assert_same_partition(model.labels_, [*groups, -1])
    assert_follows_definition(model, D)
    assert_array_equal(model.predict(D), model.labels_)
    assert_same_partition(model.dbscan_clustering(np.inf), model.labels_)


def test_a_large_clusters_medoid(device):
    X, _ = boxes([[0, 0], [90, 0]], 1100, 1)
    model = HDBSCAN(600, 2, metric="manhattan", store_centers="medoid", device=device).fit(X[:1700])
    rows, strengths = X[:1100], model.probabilities_[:1100]
    assert_array_equal(model.medoids_[0], rows[(pairwise_distances(rows, metric="l1") @ strengths).argmin()])
    assert not hasattr(model, "centroids_")
    assert not hasattr(model.set_params(min_cluster_size=5, store_centers=None).fit(X[:50]), "medoids_")


@pytest.mark.parametrize(
    ("convert", "parameters"),
    [
        (csr_matrix, {}),
        (np.asarray, {"metric": "canberra", "store_centers": "medoid"}),
        (np.asarray, {"metric": "correlation"}),
        (np.asarray, {"metric": "infinity"}),
        (np.asarray, {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 2.0, 3.0])}}),
        (np.asarray, {"metric": lambda a, b: abs(a - b).sum()}),
    ],
)
def test_rare_options(convert, parameters):
    X = convert(uneven(100, 3))
    ours, theirs = fitted_without_ties(X, "auto", **parameters)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.probabilities_, theirs.probabilities_, rtol=1e-6)
    assert_array_equal(getattr(ours, "medoids_", 0), getattr(theirs, "medoids_", 0))
    assert_array_equal(ours.predict(X), ours.labels_)


def test_sparse_input_gives_the_dense_answer():
    X = uneven(100, 3)
    X[4, 1], X[9, 0] = np.nan, np.inf
    sparse, dense = (HDBSCAN(alpha=1.5, store_centers="centroid").fit(rows) for rows in (csr_matrix(X), X))
    assert_array_equal(sparse.labels_, dense.labels_)
    assert_allclose(sparse.centroids_, dense.centroids_)


def test_a_sparse_graph():
    graph = csr_matrix(brute_distances(uneven(100)))
    ours, theirs = (
        HDBSCAN(10, metric="precomputed").fit(graph),
        cluster.HDBSCAN(10, metric="precomputed", copy=True),
    )
    is_member = ours.labels_ >= 0
    assert ours.labels_.max() > 0
    assert_array_equal(
        by_first_appearance(ours.labels_[is_member]),
        by_first_appearance(theirs.fit_predict(graph)[is_member]),
    )
    with pytest.raises(ValueError, match="not on a sparse graph"):
        ours.predict(graph)


def test_the_algorithm_changes_nothing():
    X = uneven(150)
    labels = [
        HDBSCAN(6, alpha=3.0, algorithm=name).fit_predict(X) for name in ("brute", "kd_tree", "ball_tree")
    ]
    assert_array_equal(labels, [labels[0]] * 3)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"min_cluster_size": 1}, np.eye(6), "'min_cluster_size' parameter"),
        ({"alpha": 0}, np.eye(6), "'alpha' parameter"),
        ({"metric": "nearness"}, np.eye(6), "'metric' parameter"),
        ({"metric": "cosine", "algorithm": "kd_tree"}, np.eye(6), "not a valid metric for a KDTree"),
        ({"algorithm": "ball_tree"}, csr_matrix(np.eye(6)), "only support algorithm `brute`"),
        ({"metric": "correlation"}, np.ones((6, 3)), "gives NaN"),
        ({}, [[0, 0]], "n_samples=1"),
        ({}, np.full((6, 2), np.nan), "n_samples=0"),
        ({}, np.eye(4), r"min_samples \(5\) must be at most"),
        ({"metric": "precomputed", "store_centers": "both"}, np.eye(6), "Cannot store centers"),
        ({"metric": "precomputed"}, np.ones((6, 7)), "must be square"),
        ({"metric": "precomputed"}, np.tri(6), "asymmetric"),
        ({"metric": "precomputed"}, np.full((6, 6), np.nan), "np.nan values found"),
        ({"metric": "precomputed"}, -np.eye(6), "Negative values"),
    ],
)
def test_bad_input_names_its_cause(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        HDBSCAN(**parameters).fit(X)


def test_a_model_without_clusters_predicts_noise_and_still_checks_distances():
    X = np.arange(6.0)[:, None]
    assert HDBSCAN(5).fit(X).predict([[1.0], [np.nan]]).tolist() == [-1, -3]
    model = HDBSCAN(5, metric="precomputed").fit(brute_distances(X))
    assert model.predict(brute_distances(X)).tolist() == [-1] * 6
    with pytest.raises(ValueError, match="Negative"):
        model.predict(-np.ones((1, 6)))
