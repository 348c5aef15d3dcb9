"""`choose_k` and `gap_statistic`: their numbers against scikit-learn's, and their answers on known tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, metrics
from sklearn.datasets import make_moons

from bench import choose_k_hits
from gpuclust import KMeans, TableEncoder, choose_k, gap_statistic
from gpuclust.algorithms import progress
from gpuclust.algorithms.k_sweep import reference_rows
from tests.datasets import boxes, faithful, shoppers, standardised

THREE = [[0, 0, 0], [30, 0, 5], [0, 40, 9]]
QUICK = {"n_init": 3, "n_refs": 1, "random_state": 0}


def test_the_table_is_that_of_scikit_learn_loops(device):
    X, ks = boxes(THREE, 30, 4)[0], [1, 2, 3, 4]
    choice = choose_k(X, ks, n_init=2, n_refs=2, random_state=5, device=device)

    def fit(rows, k):
        return cluster.KMeans(k, n_init=2, random_state=5).fit(rows)

    references = [reference_rows(X.min(axis=0), X.max(axis=0), len(X), 5, number) for number in range(2)]
    for k in ks:
        model, row = fit(X, k), choice.table.loc[k]
        logs = np.log([fit(rows, k).inertia_ for rows in references])
        wanted = {
            "inertia": model.inertia_,
            "gap": logs.mean() - np.log(model.inertia_),
            "gap_error": logs.std() * 1.5**0.5,
        }
        for score in ("silhouette", "calinski_harabasz", "davies_bouldin"):
            wanted[score] = getattr(metrics, f"{score}_score")(X, model.labels_) if k > 1 else np.nan
        assert row[list(wanted)].to_dict() == pytest.approx(wanted, rel=1e-8, nan_ok=True)
        np.testing.assert_allclose(choice.centers[k], model.cluster_centers_)
    assert choice.best_k == 3
    assert set(choice.picks.values()) <= {2, 3}
    assert (choice.device, choice.sample_size, choice.notes) == (device, 90, [])
    np.testing.assert_array_equal(choice.labels, fit(X, 3).labels_)


def test_a_sample_is_stated_and_the_centres_use_all_rows(device):
    X, groups = boxes(THREE, 100, 1)
    choice = choose_k(X, [2, 3, 4], sample_size=90, n_init=1, n_refs=1, random_state=0, device=device)
    assert (choice.best_k, choice.sample_size) == (3, 90)
    assert "90 of the 300 rows" in choice.notes[-1]
    assert metrics.adjusted_rand_score(groups, choice.labels) == 1
    inertia = sum(X[groups == group].var(axis=0).sum() * 100 for group in range(3))
    assert choice.table.loc[3, "inertia"] == pytest.approx(inertia)


def test_one_pass_scores_every_k_and_device_input_gives_device_labels(gpu, cupy, launches):
    X = boxes(THREE, 30, 4)[0]
    options = {"n_init": 1, "n_refs": 1, "random_state": 0}
    choice = choose_k(cupy.asarray(X), [2, 3, 4], device=gpu, **options)
    assert sum("sum_by_cluster" in name for name in launches.kernels) == 1
    on_cpu = choose_k(X, [2, 3, 4], device="cpu", **options)
    np.testing.assert_array_equal(choice.labels.get(), on_cpu.labels)
    pd.testing.assert_frame_equal(choice.table, on_cpu.table, rtol=1e-10)


def test_the_table_goes_to_the_device_once_and_stays(emulator):
    X = boxes(40 * np.eye(3, 48), 400, 1)[0]
    choose_k(X, [2, 3, 4], n_init=1, n_refs=1, sample_size=60, random_state=0, device="cuda")
    assert X.nbytes < emulator.log.bytes_to_device < 1.5 * X.nbytes
    assert emulator.log.bytes_to_host < X.nbytes / 2


def test_shoppers_have_three_groups():
    choice = choose_k(shoppers(), range(1, 7), **QUICK)
    assert {choice.best_k, *choice.picks.values()} == {3}
    wanted = {"inertia": 4542.34, "silhouette": 0.552, "calinski_harabasz": 8502.4, "davies_bouldin": 0.6723}
    assert choice.table.loc[3, list(wanted)].to_dict() == pytest.approx(wanted, rel=1e-4)
    gaps = gap_statistic(shoppers(), range(1, 5), n_init=1, n_refs=20, random_state=0)
    assert gaps.best_k == 3
    assert gaps.table.loc[3, "gap"] == pytest.approx(1.82, abs=0.01)


def test_faithful_has_two(real_data):
    for X in (faithful(real_data), standardised(faithful(real_data))):
        assert choose_k(X, **QUICK).best_k == 2


@pytest.mark.parametrize("family", choose_k_hits.FAMILIES[:-1], ids=lambda family: family.__name__)
def test_generated_tables_give_their_true_k(family):
    for seed in range(2):
        X, k = family(np.random.default_rng([seed, choose_k_hits.FAMILIES.index(family)]))
        assert choose_k(X, **QUICK).best_k == k


def test_a_wide_cloud_is_not_split_by_overfitting():
    choice = choose_k(np.random.RandomState(0).randn(150, 300), range(2, 5), **QUICK)
    assert choice.best_k == 1
    assert "no separate clusters" in choice.verdict
    assert not choice.labels.any()


def test_groups_that_k_means_cannot_cut_out_come_with_a_warning():
    choice = choose_k(make_moons(1000, noise=0.06, random_state=0)[0], **QUICK)
    assert choice.best_k == 2
    assert "HDBSCAN" in choice.notes[0]


def test_a_range_that_is_too_short_is_pointed_out():
    X = boxes(20 * np.eye(6), 40, 1)[0]
    assert "try larger ks" in choose_k(X, range(1, 5), **QUICK).notes[0]
    skipping = choose_k(X, [2, 8, 9], **QUICK)
    assert skipping.best_k == len(np.unique(skipping.labels)) == 6


def test_a_repeated_fact_is_named_and_not_counted():
    rng = np.random.RandomState(0)
    table = pd.DataFrame(rng.randn(500, 2), columns=["a", "b"])
    table[[f"<no {number}>" for number in range(7)]] = np.tile(rng.rand(500, 1) < 0.2, 7) * 2.5
    choice = choose_k(table, range(1, 6), **QUICK)
    assert (choice.best_k, choice.picks["silhouette"]) == (1, 2)
    assert "one yes/no fact, which stands in 7 columns ('<no 0>'" in choice.notes[0]
    assert "&lt;no 0&gt;" in choice._repr_html_()
    assert "<no" not in choice._repr_html_()
    assert repr(choice).startswith("The data shows no separate clusters")


def test_telco_is_not_split_by_its_categories(real_data):
    table = pd.read_csv(real_data / "Telco-Customer-Churn.csv").drop(columns="Churn")
    assert choose_k(TableEncoder().fit_transform(table), **QUICK).best_k == 1
    dummies = pd.get_dummies(table.drop(columns=["customerID", "TotalCharges"])).astype(float)
    choice = choose_k(standardised(dummies), range(1, 5), **QUICK)
    assert choice.best_k == 1
    assert "7 columns" in choice.notes[0]


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_unit_does_not_matter(scale):
    X = boxes(THREE, 30, 4)[0]
    plain, scaled = (choose_k(rows, range(1, 5), **QUICK) for rows in (X, X * scale))
    assert (scaled.best_k, scaled.picks) == (3, plain.picks)
    np.testing.assert_allclose(scaled.table["inertia"], plain.table["inertia"] * scale**2)
    np.testing.assert_allclose(scaled.table["gap"], plain.table["gap"])


@pytest.mark.filterwarnings("error")
def test_few_rows_and_few_distinct_rows():
    assert choose_k(np.ones((30, 2)), **QUICK).best_k == 1
    assert "no k above 3" in choose_k([[0], [1], [5], [6]], **QUICK).notes[-1]
    repeated = choose_k(np.repeat([[0.0, 0], [1, 9], [30, 1]], 20, axis=0), range(1, 6), **QUICK)
    assert repeated.picks["gap"] == repeated.picks["silhouette"] == 3
    assert "at k=3: X has no more distinct rows" in repeated.notes[-1]
    assert repeated.table["inertia"].loc[3:].eq(0).all()


def test_rotated_references_are_not_fooled_by_a_slanted_box():
    X = np.random.RandomState(0).rand(400, 2) @ [[10, 10], [0.5, -0.5]]
    options = {"n_init": 2, "n_refs": 5, "random_state": 0}
    assert gap_statistic(X, range(1, 4), reference="pca", **options).best_k == 1
    assert gap_statistic(X, range(1, 4), **options).best_k > 1


def test_a_fit_can_be_repeated_with_kmeans():
    X = shoppers()[::10]
    model = KMeans(5, n_init=3, random_state=0).fit(X)
    np.testing.assert_array_equal(choose_k(X, [5], **QUICK).centers[5], model.cluster_centers_)


def test_a_long_run_shows_one_bar_at_a_time(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    choose_k(boxes(THREE, 30, 4)[0], range(1, 4), **QUICK)
    shown = capsys.readouterr().err
    assert "choose_k: references" in shown
    assert "iterating" not in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ks": []}, "ks must hold"),
        ({"ks": [0, 1]}, "ks must hold"),
        ({"ks": [2.5]}, "ks must hold"),
        ({"ks": 5}, "'ks' parameter"),
        ({"ks": [9]}, "below the number of rows"),
        ({"ks": range(1, 10**12)}, "at most 1,000"),
        ({"n_refs": 0}, "'n_refs' parameter"),
        ({"X": [[0.0], [np.nan], [1.0]]}, "NaN"),
    ],
)
@pytest.mark.parametrize("function", [choose_k, gap_statistic])
def test_bad_input_is_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(**{"X": np.arange(12.0).reshape(6, 2)} | options)
