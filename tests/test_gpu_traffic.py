"""What each public job asks of a GPU: launches of our kernels, waits, and bytes copied either way.

The emulator counts them. Tables start on the device, apart from the data frames of the mixed jobs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

import gpuclust

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FEW_ROWS, MANY_ROWS = 150, 600
ON_GPU = {"device": "cuda"}


class Traffic(NamedTuple):
    launches: int
    waits: int
    to_device: int
    to_host: int


def centers_for(X, k):
    return np.random.default_rng(1).random((k, X.shape[1]), np.float32)


def kmeans(init=None):
    def fit(X, k=8, steps=4):
        start = centers_for(X, k) if init is None else init
        model = gpuclust.KMeans(k, init=start, max_iter=steps, tol=0, random_state=0, **ON_GPU).fit(X)
        assert model.n_iter_ == steps

    return fit


def minibatch(X, k=8, steps=4):
    limits = {"batch_size": len(X), "max_iter": steps, "max_no_improvement": None, "reassignment_ratio": 0}
    model = gpuclust.MiniBatchKMeans(k, init=centers_for(X, k), random_state=0, **limits, **ON_GPU).fit(X)
    assert model.n_steps_ == steps


def fitted(method):
    def call(X, k=8):
        model = gpuclust.KMeans(k, **ON_GPU)
        model.cluster_centers_ = centers_for(X, k)
        getattr(model, method)(X)

    return call


def score(function):
    return lambda X, k=8: function(X, np.arange(len(X)) % k, **ON_GPU)


def mixed(X, n_categories):
    """A data frame of as many numbers as X, and a column of categories."""
    numbers = np.random.default_rng(0).random(X.shape)
    return (
        pd.DataFrame(numbers)
        .rename(columns=str)
        .assign(kind=pd.Categorical(np.arange(len(X)) % n_categories))
    )


def prototypes(X, k=4, steps=2):
    model = gpuclust.KPrototypes(k, n_init=1, max_iter=steps, random_state=0, **ON_GPU).fit(mixed(X, 3))
    assert model.n_iter_ == steps


def gower(n_categories):
    return lambda X: gpuclust.gower_distances(mixed(X, n_categories), mixed(X, n_categories)[:1], **ON_GPU)


def pairwise(X):
    gpuclust.pairwise_distances(X, **ON_GPU)


def dbscan(X):
    gpuclust.DBSCAN(X.shape[1] / 20, **ON_GPU).fit(X)


def hdbscan(X):
    gpuclust.HDBSCAN(copy=True, **ON_GPU).fit(X)


def neighbors(X):
    gpuclust.nearest_neighbors(X, 5, **ON_GPU)


def linkage(method):
    return lambda X: gpuclust.linkage(X, method, **ON_GPU)


class Job(NamedTuple):
    run: Callable[..., Any]
    width: int
    kernel: str  # shows the route
    launches: int  # the most for MANY_ROWS, like `waits`
    waits: int
    to_device: int  # the most whole bytes for each further row, like `to_host`
    to_host: int
    has_rounds: bool = False  # or levels, whose number grows with the logarithm of the rows


JOBS = {
    "k-means, given start": Job(kmeans(), 12, "assign_half", 37, 6, 0, 0),
    "k-means++": Job(kmeans("k-means++"), 12, "try_candidates", 71, 8, 0, 0),
    "k-means||": Job(kmeans("k-means||"), 12, "keep_nearer", 191, 28, 1, 1),
    "mini-batch": Job(minibatch, 12, "learn_batch", 52, 7, 32, 0),
    "predict": Job(fitted("predict"), 12, "assign_half", 7, 1, 0, 0),
    "transform": Job(fitted("transform"), 12, "pairwise_tile", 3, 2, 0, 0),
    "distances": Job(pairwise, 12, "pairwise_tile", 2, 1, 0, 0),
    "silhouette": Job(score(gpuclust.silhouette_score), 12, "summarise_distances", 6, 2, 8, 0),
    "Calinski-Harabasz": Job(score(gpuclust.calinski_harabasz_score), 12, "move_rows", 6, 3, 4, 0),
    "Davies-Bouldin": Job(score(gpuclust.davies_bouldin_score), 12, "move_rows", 10, 6, 4, 0),
    "k-prototypes": Job(prototypes, 3, "prototype_costs", 35, 11, 52, 4),
    "Gower, few categories": Job(gower(3), 3, "pairwise_tile", 3, 3, 48, 8),
    "Gower, many categories": Job(gower(30), 3, "gower", 1, 1, 32, 8),
    "DBSCAN, tree": Job(dbscan, 3, "tree_links", 15, 4, 0, 0, True),
    "DBSCAN, sweep": Job(dbscan, 16, "filter_half", 30, 4, 0, 0, True),
    "HDBSCAN, tree": Job(hdbscan, 3, "tree_foreigners", 40, 10, 24, 24, True),
    "HDBSCAN, sweep": Job(hdbscan, 16, "filter_half", 40, 10, 24, 28, True),
    "neighbours, tree": Job(neighbors, 3, "tree_nearest", 9, 1, 0, 0, True),
    "neighbours, sweep": Job(neighbors, 16, "filter_half", 24, 2, 0, 0, True),
    "single": Job(linkage("single"), 3, "tree_foreigners", 42, 10, 32, 16, True),
    "Ward, tree": Job(linkage("ward"), 3, "walk_ward", 60, 24, 40, 20, True),
    "Ward, tiles": Job(linkage("ward"), 16, "filter_ward", 80, 24, 40, 20, True),
    "average": Job(linkage("average"), 3, "apply_stored", 80, 10, 40, 20, True),
    "complete": Job(linkage("complete"), 3, "apply_stored", 80, 10, 40, 20, True),
    "weighted": Job(linkage("weighted"), 3, "apply_stored", 80, 10, 40, 20, True),
}


@pytest.fixture
def traffic(emulator, cupy):
    def of(name, n_rows, **options):
        job, log = JOBS[name], emulator.log
        X = cupy.asarray(np.random.default_rng(0).random((n_rows, job.width), np.float32))
        log.clear()
        job.run(X, **options)
        return np.array([len(log.kernels), log.synchronisations, log.bytes_to_device, log.bytes_to_host])

    of("predict", 1)  # the probe and the known-answer tile run once a process
    return of


@pytest.mark.parametrize("name", JOBS)
def test_a_job_keeps_its_budget_as_rows_grow(emulator, traffic, name):
    job, few, many = JOBS[name], traffic(name, FEW_ROWS), traffic(name, MANY_ROWS)
    total, growth = Traffic(*many), Traffic(*(many - few))
    assert job.kernel in emulator.log.kernels
    assert total.launches <= job.launches
    assert total.waits <= job.waits
    assert job.has_rounds or growth.launches == growth.waits == 0
    assert growth.to_device // (MANY_ROWS - FEW_ROWS) <= job.to_device
    assert growth.to_host // (MANY_ROWS - FEW_ROWS) <= job.to_host


@pytest.mark.parametrize(
    ("name", "launches_each"),
    [
        ("k-means||", 4),
        ("k-prototypes", 4),
        ("mini-batch", 0),
        ("predict", 0),
        ("transform", 0),
        ("silhouette", 0),
        ("Calinski-Harabasz", 0),
        ("Davies-Bouldin", 0),
    ],
)
def test_more_clusters_take_no_more_waits(traffic, name, launches_each):
    growth = Traffic(*(traffic(name, MANY_ROWS, k=24) - traffic(name, MANY_ROWS, k=8)))
    assert growth.waits == 0
    assert growth.launches <= 16 * launches_each


@pytest.mark.parametrize(
    ("name", "launches", "waits"),
    [("k-means, given start", 48, 1), ("mini-batch", 80, 8), ("k-prototypes", 40, 16)],
)
def test_what_eight_more_iterations_take(traffic, name, launches, waits):
    growth = Traffic(*(traffic(name, MANY_ROWS, k=8, steps=10) - traffic(name, MANY_ROWS, k=8, steps=2)))
    assert growth.launches <= launches
    assert growth.waits <= waits
    assert growth.to_host < 8 * MANY_ROWS  # not even a byte a row each time
