"""Dask collections, on two worker processes and with no cluster, give the answers of arrays in memory."""

import gc
import os
import pickle
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import KMeans, MiniBatchKMeans
from gpuclust.algorithms.progress import Progress
from gpuclust.backends.partitioned import cluster
from tests.emulator import Card
from tests.scale_cases import FITS, LABELS, START, WEIGHTS, X, assert_same_fit, fitted

da, dd, distributed = map(pytest.importorskip, ("dask.array", "dask.dataframe", "distributed"))

UNEVEN = (0, 301, 1, 0, 255, 143, 0), (2, 3)
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def _workers():
    fitted("given start", X)  # so that the workers find the compiled code on disk
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as workers:
        yield workers


@pytest.fixture
def client(_workers):
    with distributed.Client(_workers) as client:
        yield client


@pytest.fixture(params=["cluster", "no cluster"])
def _anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


def uneven(table=X):
    return da.from_array(table, chunks=UNEVEN)


def shelves():
    held = (found for found in gc.get_objects() if type(found) is cluster.Partition)
    return {id(partition): id(partition._shelf.state and partition._shelf.state[0]) for partition in held}


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize("name", FITS)
def test_a_partitioned_fit_has_the_same_bits(name):
    model = fitted(name, uneven())
    assert (model.labels_.chunks, model.device_) == (UNEVEN[:1], "cpu")
    assert_same_fit(model, fitted(name, X, **{"init": "k-means||"} if name == "k-means++" else {}))


@pytest.mark.usefixtures("_anywhere")
def test_a_filtered_frame_with_unknown_sizes():
    frame = pd.DataFrame(X, columns=list("abcde")).assign(label=LABELS, weight=WEIGHTS, row=range(len(X)))
    whole, parts = (f[(f.row < 100) | (f.row > 400)] for f in (frame, dd.from_pandas(frame, npartitions=5)))
    columns = list("abcde")
    model, expected = (KMeans(6, init=START).fit(f[columns], sample_weight=f.weight) for f in (parts, whole))
    assert_same_fit(model, expected)
    assert model.feature_names_in_.tolist() == columns
    assert_array_equal(model.predict(parts[columns]).compute(), expected.labels_, strict=True)
    assert_allclose(model.transform(parts[columns]).compute(), expected.transform(whole[columns]), rtol=2e-5)
    assert model.score(parts[columns]) == expected.score(whole[columns])
    for score in (gpuclust.calinski_harabasz_score, gpuclust.davies_bouldin_score):
        assert score(parts[columns], parts.label) == score(whole[columns], whole.label)
        assert score(parts[columns], model.labels_) == score(whole[columns], expected.labels_)
    options = {"sample_size": 99, "random_state": 0}
    sampled = gpuclust.silhouette_score(parts[columns], parts.label, **options)
    assert sampled == pytest.approx(
        gpuclust.silhouette_score(whole[columns], whole.label, **options), abs=1e-5
    )
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(parts[columns[::-1]])


def test_partial_fits_scores_and_sums_added_on_the_workers(client, monkeypatch):
    monkeypatch.setattr(cluster, "_GATHERED_BYTES", 0)
    monkeypatch.setattr(cluster, "_FAN_IN", 2)
    model, expected = (MiniBatchKMeans(6, init=START).partial_fit(table) for table in (uneven(), X))
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    assert gpuclust.davies_bouldin_score(uneven(), LABELS) == gpuclust.davies_bouldin_score(X, LABELS)
    restored = pickle.loads(pickle.dumps(model))
    assert not hasattr(restored, "labels_")
    assert_array_equal(restored.predict(uneven()).compute(), expected.labels_)


def test_rows_and_bounds_stay_on_the_workers_until_the_fit_ends(client, monkeypatch):
    def watch(self, done):
        states.append(client.run(shelves))

    def gather(tasks, **options):
        results = distributed.Client.gather(client, tasks, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    states, sizes = [], []
    table = da.random.default_rng(0).normal(size=(400_000, 5), chunks=(100_000, 5)).astype(np.float32)
    monkeypatch.setattr(Progress, "reach", watch)
    monkeypatch.setattr(client, "gather", gather)
    model = KMeans(6, init=START, max_iter=4, tol=0).fit(table)
    kept = [{state for held in seen.values() for state in held.values()} - {id(None)} for seen in states]
    assert len(kept[-1]) >= 4
    assert kept[-1] & kept[0]
    assert max(sizes) < 10_000
    deadline = time.monotonic() + 20
    while any(client.run(shelves).values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert model.labels_.max().compute() == 5


@pytest.mark.usefixtures("_anywhere")
def test_bad_tables_are_refused():
    spoilt = X.copy()
    spoilt[650, 3] = np.nan
    text = dd.from_pandas(pd.DataFrame({"x": [1, 2], "town": ["a", "b"]}), npartitions=1)
    missing = dd.from_pandas(pd.DataFrame({"x": pd.array([1, None], "Int64")}), npartitions=2)
    for table, message in [
        (uneven(spoilt), "NaN, first in row 650, column 3"),
        (missing, "NaN, first in row 1"),
        (text, "must hold numbers.*'town'"),
        (uneven()[:, 0], "Expected 2D"),
        (uneven()[:0], "0 sample"),
        (uneven()[:1], "n_samples=1 should be"),
    ]:
        with pytest.raises(ValueError, match=message):
            KMeans(2).fit(table)
    with pytest.raises(ValueError, match=r"labels must have the shape \(700,\)"):
        gpuclust.davies_bouldin_score(uneven(), da.from_array(LABELS[1:]))


@pytest.mark.parametrize(
    "call",
    [
        lambda table: gpuclust.DBSCAN().fit(table),
        lambda table: gpuclust.HDBSCAN().fit(table),
        lambda table: gpuclust.AgglomerativeClustering().fit(table),
        lambda table: gpuclust.KPrototypes(2).fit(table),
        lambda table: gpuclust.gower_distances(table),
        lambda table: gpuclust.linkage(table),
        lambda table: gpuclust.pairwise_distances(table),
        lambda table: gpuclust.pairwise_distances(table, metric="canberra"),
        lambda table: gpuclust.nearest_neighbors(table, 2),
        lambda table: gpuclust.silhouette_score(table, LABELS),
        lambda table: gpuclust.stability(table, KMeans(2)),
        lambda table: gpuclust.choose_k(table),
        lambda table: gpuclust.suggest_eps(table),
        lambda table: gpuclust.compare(table, {"given": LABELS}),
        lambda table: gpuclust.profile(table, LABELS),
        lambda table: gpuclust.TableEncoder().fit(table),
    ],
)
def test_the_rest_need_the_data_on_one_machine(call):
    for table in (uneven(), dd.from_array(X)):
        with pytest.raises(TypeError, match="needs the data on one machine"):
            call(table)


@pytest.mark.parametrize(("budget", "stays"), [("1GB", True), ("60kB", False)])
def test_a_worker_uses_its_first_gpu_and_keeps_what_fits(emulator, monkeypatch, budget, stays):
    emulator.cards.append(Card(total_bytes=80 << 30))
    monkeypatch.setenv("GPUCLUST_MEMORY_LIMIT", budget)
    # A worker in this process, to share its emulator.
    with distributed.Client(processes=False, protocol="tcp", n_workers=1, threads_per_worker=1, **LOOPBACK):
        model = fitted("given start", uneven(), "cuda", max_iter=3)
        assert model.device_ == "cuda:0"
        assert_same_fit(model, fitted("given start", X, max_iter=3))
    assert (emulator.log.bytes_to_device < 2 * X.nbytes) == stays


def test_the_answer_survives_a_worker_killed_in_mid_fit(client, monkeypatch):
    def kill_one(self, done):
        if done == 2:
            holders = [address for address, held in client.run(shelves).items() if held]
            killed.append(psutil.Process(client.run(os.getpid)[holders[0]]))
            killed[0].kill()

    killed, expected = [], fitted("given start", X)
    monkeypatch.setattr(Progress, "reach", kill_one)
    model = fitted("given start", uneven())
    assert expected.n_iter_ > 3
    assert not killed[0].is_running()
    assert_same_fit(model, expected)
