"""`KMeans` and `kmeans_plusplus` against scikit-learn, brute force and arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from gpuclust import KMeans, MiniBatchKMeans, kmeans_plusplus
from tests.datasets import boxes, faithful, shoppers
from tests.kmeans_cases import REALS, brute_labels, mixture, strained, weights_with_zeros
from tests.kmeans_oracle import brute_kmeans
from tests.oracles import reference_distances
from tests.parity import assert_same_fit, assert_same_lines, random_rows, recorded

X, START = mixture(400, 5, 6)
WEIGHTS = weights_with_zeros(400)
FAR_START = np.vstack([START[:3], 100 + START[3:]])

ignore_duplicates = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_init": 3, "tol": 0},
        {"init": "random", "n_init": 2},
        {"init": START, "tol": 0.02},
        {"init": random_rows, "n_init": 2, "max_iter": 3},
        {"algorithm": "elkan"},
    ],
    ids=["defaults", "restarts", "random", "given", "callable", "elkan"],
)
def test_a_fit_is_scikit_learns(device, options, weights, capsys):
    options = {"n_clusters": 6, "random_state": 3, **options}
    theirs = cluster.KMeans(**options, verbose=1).fit(X, sample_weight=weights)
    their_lines = capsys.readouterr().out
    for verbose in (0, 1):  # a quiet fit queues its iterations
        ours = KMeans(**options, verbose=verbose, device=device).fit(X, sample_weight=weights)
        assert_same_fit(ours, theirs)
        assert_same_lines(capsys.readouterr().out, their_lines * verbose)
    assert ours.device_ == device


def test_the_methods_are_scikit_learns(device):
    ours, theirs = KMeans(6, random_state=0, device=device), cluster.KMeans(6, random_state=0)
    assert_allclose(ours.fit_transform(X, sample_weight=WEIGHTS), theirs.fit_transform(X, None, WEIGHTS))
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X), strict=True)
    new = X[:50] + 0.5
    assert_array_equal(ours.predict(new), theirs.predict(new), strict=True)
    assert_allclose(ours.transform(new), theirs.transform(new), rtol=1e-10)
    for weights in (None, WEIGHTS[:50], 2.5):
        assert_allclose(ours.score(new, sample_weight=weights), theirs.score(new, None, weights), rtol=1e-12)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_random_state_advances_as_in_scikit_learn(init):
    ours, theirs = np.random.RandomState(1), np.random.RandomState(1)
    KMeans(6, init=init, random_state=ours).fit(X)
    cluster.KMeans(6, init=init, random_state=theirs).fit(X)
    assert ours.random_sample() == theirs.random_sample()


def test_empty_clusters_are_refilled_as_in_scikit_learn(device):
    assert_same_fit(KMeans(6, init=FAR_START, device=device).fit(X), cluster.KMeans(6, init=FAR_START).fit(X))


def test_a_row_without_weight_refills_no_cluster(device):
    model = KMeans(2, init=[[0.0], [-99.0]], device=device)
    model.fit([[0.0], [1.0], [5.0], [50.0]], sample_weight=[1, 1, 1, 0])
    assert_array_equal(model.cluster_centers_, [[0.5], [5.0]])


@pytest.mark.parametrize(
    ("options", "table"),
    [
        ({"n_clusters": 6, "init": START, "n_init": 4}, X),
        ({"n_clusters": 1, "algorithm": "elkan"}, X),
        ({"n_clusters": 4}, X[[0, 1] * 5]),
    ],
)
def test_warnings_are_scikit_learns_and_point_at_the_caller(options, table):
    (ours,) = recorded(lambda: KMeans(**options).fit(table))
    (theirs,) = recorded(lambda: cluster.KMeans(**options).fit(table))
    assert (ours.category, str(ours.message)) == (theirs.category, str(theirs.message))
    assert ours.filename == __file__


@pytest.mark.parametrize("options", [{}, {"sample_weight": WEIGHTS}, {"n_local_trials": 1}])
def test_kmeans_plusplus_is_scikit_learns(device, options):
    ours = kmeans_plusplus(X, 9, random_state=5, device=device, **options)
    for got, want in zip(ours, cluster.kmeans_plusplus(X, 9, random_state=5, **options), strict=True):
        assert_array_equal(got, want, strict=True)


def assert_is_brute_force(table, start, device, weights=None, max_iter=6):
    model = KMeans(len(start), init=start, max_iter=max_iter, tol=0, device=device)
    model.fit(table, sample_weight=weights)
    centers, labels, n_iter = brute_kmeans(table, start, max_iter, weights)
    assert_array_equal(model.cluster_centers_, centers, strict=True)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.predict(table), labels)
    assert model.n_iter_ == n_iter
    costs = reference_distances(table, centers).min(axis=1)
    assert_allclose(model.inertia_, np.sum(costs if weights is None else costs * weights), rtol=1e-12)


@ignore_duplicates
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("strain", ["small_integers", "duplicates", "offset", "outlier", "tiny", "zeros"])
def test_tied_and_strained_tables_follow_brute_force(device, strain, dtype):
    assert_is_brute_force(*strained(strain, 150, 5, 4, dtype), device)


@ignore_duplicates
@pytest.mark.parametrize("seed", range(8))
def test_random_shapes_follow_brute_force(device, seed):
    rng = np.random.default_rng(seed)
    n, width = rng.choice([31, 64, 129, 257]), (1, 2, 3, 7, 16, 33, 130, 1000)[seed]
    table, start = mixture(n if width < 1000 else 33, width, rng.integers(1, 18 if width < 100 else 4))
    weights = weights_with_zeros(len(table), seed) if seed % 3 == 0 else None
    assert_is_brute_force(np.round(table, 1).astype(REALS[seed % 2]), start, device, weights, max_iter=3)


def test_letter_follows_brute_force(device, real_data):
    table = np.load(real_data / "letter.npz")["X"][:1000].astype(np.float64)
    assert_is_brute_force(table, table[:26], device, max_iter=4)


@ignore_duplicates
def test_labels_name_the_nearest_returned_centre_after_any_relocation(device):
    rng = np.random.default_rng(0)
    for max_iter in [1, 2, 300] * (30 if device == "cpu" else 4):
        table = rng.choice(rng.integers(15, size=5), (10, 1)).astype(float)
        model = KMeans(4, init=rng.uniform(-30, 40, (4, 1)), max_iter=max_iter, tol=0, device=device)
        assert_array_equal(model.fit(table).labels_, brute_labels(table, model.cluster_centers_))


@pytest.mark.parametrize("make", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(("exponent", "inertia"), [(-900, 0.0), (-301, None), (451, None), (1000, np.inf)])
def test_a_change_of_unit_changes_no_digit(device, make, exponent, inertia):
    plain = make(6, random_state=0, max_iter=3, device="cpu").fit(X)
    table = np.ldexp(X, exponent)
    model = make(6, random_state=0, max_iter=3, device=device).fit(table)
    assert_array_equal(model.cluster_centers_, np.ldexp(plain.cluster_centers_, exponent))
    assert_array_equal(model.labels_, plain.labels_)
    assert_array_equal(model.predict(table), plain.labels_)
    assert model.inertia_ == (np.ldexp(plain.inertia_, 2 * exponent) if inertia is None else inertia)
    assert model.score(table) == -model.inertia_


@pytest.mark.parametrize("unit", [2.0**-1000, 1.0, 2.0**1000])
def test_weights_in_any_unit(device, unit):
    """The means are 2 and 21, and the cost is 2 * 4 + 16 + 3 * 1 + 9."""
    table, weights = [[0], [6], [20], [24]], unit * np.array([2, 1, 3, 1])
    model = KMeans(2, init=[[0], [20]], device=device).fit(table, sample_weight=weights)
    assert_array_equal(model.cluster_centers_, [[2], [21]])
    assert model.inertia_ == -model.score(table, sample_weight=weights) == 36 * unit


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
def test_fewer_distinct_rows_than_clusters(device, init):
    kinds = np.repeat([0, 1, 2], [5, 24, 11])
    table = np.array([[2.0, 9], [5, 1], [12, 6]])[kinds]
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(7, init=init, n_init=1, random_state=0, device=device).fit(table)
    assert_array_equal(model.cluster_centers_[model.labels_], table)
    assert (model.cluster_centers_[:, None] == table).all(axis=2).any(axis=1).all()
    assert model.inertia_ == 0
    assert model.n_iter_ < 10


def test_float32_groups_far_from_the_origin(device):
    table, groups = boxes([[0, 0], [3, 0], [0, 3]], 50, 0.5)
    table = (table + 60_000).astype(np.float32)
    model = KMeans(3, init=table[::50], device=device).fit(table)
    copies = 400 if device == "cpu" else 4
    assert_array_equal(model.labels_, groups)
    assert_array_equal(model.predict(np.tile(table, (copies, 1))), np.tile(groups, copies))


def test_a_million_float32_rows_add_up_without_loss():
    table, groups = boxes([[-900.7], [900.7]], 500_000, 1)
    table = table.astype(np.float32)
    model = KMeans(2, init=table[[0, -1]], device="cpu").fit(table)
    means = table.reshape(2, -1).mean(axis=1, dtype=np.float64).astype(np.float32)
    assert_array_equal(model.cluster_centers_[:, 0], means)
    assert_allclose(model.inertia_, np.sum((table[:, 0] - means[groups].astype(float)) ** 2), rtol=1e-12)


def bits(model):
    return model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.inertia_, model.n_iter_


@pytest.mark.parametrize("make", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
@pytest.mark.parametrize("dtype", REALS)
def test_a_gpu_gives_the_cpus_bits(gpu, make, init, dtype):
    table = np.round(X, 1).astype(dtype)
    on_cpu, on_gpu = (
        make(6, init=init, n_init=2, max_iter=5, random_state=0, device=name).fit(table, None, WEIGHTS)
        for name in ("cpu", gpu)
    )
    assert bits(on_gpu) == bits(on_cpu)


@pytest.mark.parametrize("make", [KMeans, MiniBatchKMeans])
def test_runs_and_thread_counts_give_the_same_bits(make):
    table, fits = mixture(30_000, 12, 40)[0].astype(np.float32), set()
    for limit in (1, None, None):
        with threadpool_limits(limit):
            fits.add(bits(make(40, max_iter=8, random_state=0, device="cpu").fit(table)))
    assert len(fits) == 1


def test_parallel_seeding_finds_every_group_beside_outliers(device):
    table, groups = boxes(100 * np.indices((4, 4)).reshape(2, -1).T, 20, 1)
    table = np.vstack([table, [[1e9, 0], [0, 1e15]]])
    labels = KMeans(18, init="k-means||", random_state=0, device=device).fit(table).labels_
    assert len(set(zip(labels[:-2], groups, strict=True))) == 16
    assert len(set(labels)) == 18


def test_a_callable_start_may_change_its_uncentred_copy(device):
    def vandal(table, n_clusters, random_state):
        assert_array_equal(table, X)
        table[:] = 0
        return START

    model = KMeans(6, init=vandal, n_init=1, copy_x=False, device=device).fit(X)
    assert bits(model) == bits(KMeans(6, init=START, device="cpu").fit(X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [KMeans, MiniBatchKMeans])
def test_narrow_numpy_numbers_serve_as_parameters(device, make):
    plain = {"n_clusters": 50, "max_iter": 2, "n_init": 2, "tol": 0.5}
    plain |= {"batch_size": 100, "init_size": 120} if make is MiniBatchKMeans else {}
    narrow = {name: (np.float16 if name == "tol" else np.int8)(value) for name, value in plain.items()}
    table = 1e6 * X
    model = make(**narrow, random_state=0, device=device).fit(table)
    assert bits(model) == bits(make(**plain, random_state=0, device="cpu").fit(table))
    assert len(kmeans_plusplus(X, np.int8(9), n_local_trials=np.int8(3), device=device)[1]) == 9


def test_reference_values_on_faithful(device, real_data):
    model = KMeans(2, random_state=0, device=device).fit(faithful(real_data))
    centers = sorted(model.cluster_centers_.tolist())
    assert_allclose(centers, [[2.09433, 54.75], [4.29793023, 80.28488372]], rtol=0, atol=1e-8)
    assert sorted(np.bincount(model.labels_)) == [100, 172]
    assert round(model.inertia_, 6) == 8901.768721


def test_reference_values_on_generated_tables(device):
    model = KMeans(3, n_init=10, random_state=42, device=device)
    assert round(model.fit(make_blobs(1500, centers=3, random_state=42)[0]).inertia_, 4) == 2925.3885
    assert round(model.fit(shoppers()).inertia_, 2) == 4542.34
    assert sorted(np.bincount(model.labels_)) == [1499, 1536, 1965]
