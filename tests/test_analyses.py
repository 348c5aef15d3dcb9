"""`suggest_eps`, `compare` and `stability`."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, metrics
from sklearn.datasets import make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuclust import DBSCAN, KMeans, compare, stability, suggest_eps
from tests.datasets import boxes, shoppers

THREE = [[0, 0], [30, 0], [0, 40]]


def test_the_curve_and_the_candidates_are_scikit_learns(device):
    X = np.random.RandomState(0).randn(120, 2) + np.repeat(THREE, 40, axis=0)
    found = suggest_eps(X, device=device)
    assert (found.min_samples, found.device) == (4, device)
    np.testing.assert_allclose(found.distances, np.sort(np.sort(cdist(X, X))[:, 3]))
    for eps, row in found.table.iterrows():
        labels = cluster.DBSCAN(eps, min_samples=4).fit_predict(X)
        assert (row["n_clusters"], row["noise_share"]) == (labels.max() + 1, (labels < 0).mean())
    assert found.table.loc[found.eps, "n_sizeable"] == 3


def test_the_suggestion_finds_the_shoppers_and_the_moons():
    groups = np.repeat([0, 1, 2], [1500, 2000, 1500])
    for X, truth in [(shoppers(), groups), make_moons(1000, noise=0.08, random_state=42)]:
        found = suggest_eps(X)
        labels = DBSCAN(found.eps, min_samples=found.min_samples).fit_predict(X)
        assert labels.max() == truth.max()
        assert (labels < 0).mean() < 0.1
        assert metrics.adjusted_rand_score(truth[labels >= 0], labels[labels >= 0]) > 0.98


def test_one_cloud_gets_no_recommendation():
    rng = np.random.RandomState(0)
    for X in (rng.randn(2000, 2), rng.rand(2000, 2)):
        assert suggest_eps(X).verdict.startswith("No eps")


def test_a_far_row_or_a_grid_does_not_mislead():
    grid = np.indices((10, 10)).reshape(2, -1).T * 0.1
    found = suggest_eps(np.vstack([grid, grid + 5, [[1e9, 0]]]))
    assert found.knee < 0.2
    assert found.table.loc[found.eps, ["n_clusters", "noise_share"]].tolist() == [2, 1 / 201]


def test_precomputed_distances_give_the_same_suggestion():
    X = boxes(THREE, 40, 3)[0]
    pd.testing.assert_frame_equal(
        suggest_eps(cdist(X, X), 4, metric="precomputed").table, suggest_eps(X).table
    )


def test_scores_leave_noise_out_but_the_ranking_does_not(device):
    X, groups = boxes(THREE, 40, 14)
    picky = np.where(abs(X - np.array(THREE)[groups]).max(axis=1) < 7, groups, -1)
    result = compare(X, {"picky": picky, "all": groups, "one": np.zeros(120)}, device=device)
    assert (result.table.index.tolist(), result.best, result.device) == (
        ["all", "picky", "one"],
        "all",
        device,
    )
    assert "'picky' has the highest silhouette only by leaving out" in result.notes[0]
    kept, row = picky >= 0, result.table.loc["picky"]
    for score in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        assert row[score] == pytest.approx(getattr(metrics, f"{score}_score")(X[kept], picky[kept]))
    assert row["noise_share"] == (~kept).mean()
    completed = picky[kept][cdist(X, X[kept]).argmin(axis=1)]
    overall = np.minimum(metrics.silhouette_samples(X, completed), np.where(kept, 1, 0)).mean()
    assert row["overall_silhouette"] == pytest.approx(overall)


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 0.77])
def test_dropping_the_worst_rows_never_wins(share):
    X = np.random.RandomState(1).randn(600, 3)
    labels = KMeans(4, random_state=0).fit_predict(X)
    scores = metrics.silhouette_samples(X, labels)
    dropped = np.where(scores <= np.quantile(scores, share), -1, labels)
    result = compare(X, {"dropped": dropped, "whole": labels})
    assert (result.best, result.table["silhouette"].idxmax()) == ("whole", "dropped")


@pytest.mark.parametrize(
    "partial",
    [
        lambda groups, known: np.where(known, groups, -1),
        lambda groups, known: np.where(known, groups, np.nan),
        lambda groups, known: pd.Series(groups).map("class {}".format).where(known).tolist(),
        lambda groups, known: pd.Series(groups, dtype="Int64").where(known),
        lambda groups, known: pd.Series(groups).astype("category").where(known),
    ],
)
def test_truth_may_be_partial(partial):
    (X, groups), known = boxes(THREE, 40, 1), np.arange(120) % 4 == 0
    merged, class_dropped = groups // 2, np.where(groups == 2, -1, groups)
    result = compare(X, {"merged": merged, "dropped": class_dropped}, partial(groups, known))
    assert result.table.loc["merged", ["ari", "nmi"]].tolist() == pytest.approx(
        [
            metrics.adjusted_rand_score(groups[known], merged[known]),
            metrics.normalized_mutual_info_score(groups[known], merged[known]),
        ]
    )
    assert result.table.loc["dropped", "ari"] < 0.8
    assert "the 30 rows" in result.notes[-1]


def test_compare_takes_models_and_text_and_states_its_sample():
    X, groups = boxes(THREE, 40, 1)
    clusterings = {"<b>model</b>": KMeans(3, random_state=0).fit(X), "text": np.array(list("abc"))[groups]}
    result = compare(X, clusterings, sample_size=50)
    assert result.table["silhouette"].iloc[0] == pytest.approx(result.table["silhouette"].iloc[1])
    assert "50 of the 120 rows" in result.notes[-1]
    assert "<b>" not in result._repr_html_()
    assert compare(X, {"noise": np.full(120, -1)}).best is None


def test_real_clusters_come_back(device):
    X, model = boxes(THREE, 30, 1)[0], KMeans(3, device="cpu")
    result = stability(X, model, n_resamples=2, random_state=0, device=device)
    assert result.table[["size", "agreement", "dissolved"]].to_numpy().tolist() == [[30, 1, 0]] * 3
    assert not hasattr(model, "labels_")


def test_stability_takes_device_arrays(gpu, cupy):
    X = cupy.asarray(boxes(THREE, 30, 1)[0])
    assert stability(X, KMeans(3), n_resamples=1, random_state=0).table["is_stable"].all()


def test_an_arbitrary_split_is_told_from_a_real_cluster():
    rng = np.random.RandomState(0)
    X = np.vstack([rng.randn(600, 6), 30 + 0.1 * rng.randn(100, 6)])
    model = KMeans(4, random_state=0).fit(X)
    result = stability(X, model, random_state=0)
    assert result.table.index[result.table["is_stable"]].tolist() == [model.labels_[-1]]
    assert "3 of 4 clusters" in result.verdict
    np.testing.assert_array_equal(result.agreements, stability(X, model, random_state=0).agreements)


def test_agreement_is_the_jaccard_index_and_noise_matches_nothing():
    class Fixed(cluster.KMeans):
        def fit_predict(self, X):
            return np.where(X[:, 0] < 20, 0, -1)

    model = Fixed()
    model.labels_ = np.repeat([0, 1, 2], [5, 15, 980])
    result = stability(np.arange(1000)[:, None], model, n_resamples=1, fraction=0.9999, random_state=0)
    assert result.table["agreement"].tolist() == [0.25, 0.75, 0]
    assert result.table["dissolved"].tolist() == [1, 0, 1]


def test_stability_of_a_pipeline_and_of_precomputed_distances():
    X = boxes(THREE, 30, 1)[0]
    pipeline = make_pipeline(StandardScaler(), KMeans(3))
    for rows, model in [(pd.DataFrame(X), pipeline), (cdist(X, X), DBSCAN(3, metric="precomputed"))]:
        assert stability(rows, model, n_resamples=2, random_state=0).table["agreement"].tolist() == [1] * 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: suggest_eps(X, 1), "from 2 to"),
        (lambda X: suggest_eps(X, 7), "from 2 to"),
        (lambda X: suggest_eps(X * 0), "equal rows"),
        (lambda X: suggest_eps(X, metric="canberra"), "does not support"),
        (lambda X: suggest_eps(cdist(X, X), metric="precomputed"), "Give min_samples"),
        (lambda X: compare(X, {}), "empty"),
        (lambda X: compare(X, {"short": [0, 1]}), "'short' must have a label for each of 6 rows"),
        (lambda X: compare(X, {"unfitted": KMeans()}), "'unfitted' must have a label"),
        (lambda X: compare(X, {"a": [0, 1] * 3}, [None] * 6), "two rows or more"),
        (lambda X: stability(X, DBSCAN(0.1)), "only noise"),
        (lambda X: stability(X, [0, 1] * 3), "'model' parameter"),
        (lambda X: stability(X, KMeans(2).fit(X[:4])), "fitted model must have a label"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.arange(12.0).reshape(6, 2))
