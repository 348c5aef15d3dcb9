"""Fits that must come out the same however their rows are divided."""

import numpy as np
from numpy.testing import assert_array_equal

from gpuclust import KMeans, MiniBatchKMeans
from tests.kmeans_cases import mixture

X, START = mixture(700, 5, 6)
X = X.astype(np.float32)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X)) * 0.7
LABELS = np.random.default_rng(1).integers(-2, 9, len(X)) * 3
_STRANDED = np.vstack([START[:3], START[3:] + 100])

# The estimator, its options, and the sample weights.
FITS = {
    "given start": (KMeans, {"init": START, "tol": 0}, None),
    "empty clusters": (KMeans, {"init": _STRANDED, "max_iter": 4}, WEIGHTS),
    "k-means++": (KMeans, {"max_iter": 2}, WEIGHTS),
    "k-means||": (KMeans, {"init": "k-means||", "max_iter": 2}, WEIGHTS),
    "restarts": (KMeans, {"init": "random", "n_init": 3, "max_iter": 2}, None),
    "batches": (MiniBatchKMeans, {"batch_size": 70, "max_iter": 1, "reassignment_ratio": 0.5}, WEIGHTS),
}


def fitted(name, table, device="cpu", **changes):
    estimator, options, weights = FITS[name]
    return estimator(6, random_state=0, device=device, **options | changes).fit(table, sample_weight=weights)


def assert_same_fit(model, expected):
    assert_array_equal(np.asarray(model.labels_), expected.labels_, strict=True)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_, strict=True)
    assert (model.inertia_, model.n_iter_) == (expected.inertia_, expected.n_iter_)
