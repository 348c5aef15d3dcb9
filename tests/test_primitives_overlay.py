"""Silhouettes under several clusterings at once, against float64 brute force."""

import importlib

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from gpuclust.backends.overlay import Overlay
from gpuclust.estimators.tables import Table

TOLERANCES = {"float32": 1e-5, "float64": 1e-10}


def clusterings_of(X, rng):
    """Long cells, cells of a row or two, and a singleton."""
    by_rank = X[:, 0].argsort().argsort()
    scattered = np.where(by_rank < 70, rng.randint(4, size=len(X)), 0)
    scattered[by_rank < 4] = np.arange(4)
    return [by_rank * 2 // len(X), by_rank * 5 // len(X), scattered, (by_rank == 9).astype(int)]


def check(backend, X, clusterings):
    found = backend.overlay_silhouettes(Table.of(X).place(backend), Overlay.of(clusterings), X.dtype)
    distances = cdist(X, X)
    wanted = [silhouette_samples(distances, labels, metric="precomputed") for labels in clusterings]
    np.testing.assert_allclose(backend.download(found), wanted, rtol=0, atol=TOLERANCES[X.dtype.name])


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("n_rows", "width", "dtype"),
    [(12, 1, "float64"), (128, 3, "float64"), (601, 5, "float32"), (150, 130, "float32")],
)
def test_each_clustering_gets_its_own_silhouettes(backend, n_rows, width, dtype):
    rng = np.random.RandomState(n_rows)
    X = (1000 + rng.randn(n_rows, width)).astype(dtype)
    check(backend, X, clusterings_of(X, rng))


def test_equal_rows_and_tight_far_groups(backend):
    groups = np.arange(90) % 3
    X = np.array([0.0, 1e-6, 1e9])[groups, None] + (groups == 1)[:, None] * np.linspace(0, 1e-7, 90)[:, None]
    check(backend, X, [groups, np.where(groups == 0, 3 * (np.arange(90) % 2), groups)])


def test_sums_for_one_segment_at_a_time(gpu_backend, launches, monkeypatch):
    module = importlib.import_module("gpuclust.backends.cuda.overlay_silhouette")
    monkeypatch.setattr(module, "SUMS_BYTES", 1)
    monkeypatch.setattr(module, "SLICES", 2)
    rng = np.random.RandomState(0)
    X = rng.randn(300, 2)
    check(gpu_backend, X, clusterings_of(X, rng))
    assert sum("sum_by_cluster" in name for name in launches.kernels) == 5
