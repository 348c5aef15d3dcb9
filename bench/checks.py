"""Checks of the answers against float64 arithmetic on a sample of rows. NaN passes none of them."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

_SAMPLE_ROWS = 2000
_SAMPLE_PAIRS = 2 * 10**6


def sample_of(n_rows: int, partners: int = 1, count: int | None = None) -> np.ndarray:
    count = count or max(8, min(_SAMPLE_ROWS, _SAMPLE_PAIRS // partners))
    return np.random.default_rng(0).choice(n_rows, min(n_rows, count), replace=False)


def distances(X: np.ndarray, Y: np.ndarray, metric: str, **options: float) -> np.ndarray:
    X, Y = X.astype(np.float64), Y.astype(np.float64)
    if metric == "haversine":
        gaps = np.sin((X[:, None] - Y) / 2) ** 2
        return 2 * np.arcsin(
            np.sqrt(gaps[..., 0] + np.outer(np.cos(X[:, 0]), np.cos(Y[:, 0])) * gaps[..., 1])
        )
    if metric == "cosine":
        return cdist(*(Z / np.linalg.norm(Z, axis=1)[:, None] for Z in (X, Y)), "sqeuclidean") / 2
    return cdist(X, Y, "cityblock" if metric == "manhattan" else metric, **options)


def wrong_labels(X: np.ndarray, centers: np.ndarray, labels: np.ndarray, count: int | None = None) -> int:
    """Sampled rows whose label is not a nearest centre's."""
    rows = sample_of(len(X), len(centers), count)
    squares = distances(X[rows], centers, "sqeuclidean")
    return int(np.sum(~(squares[np.arange(len(rows)), labels[rows]] <= squares.min(axis=1) * (1 + 1e-13))))


def sample_inertia(X: np.ndarray, centers: np.ndarray) -> float:
    return float(distances(X[sample_of(len(X), len(centers))], centers, "sqeuclidean").min(axis=1).mean())


def wrong_distances(X: np.ndarray, Y: np.ndarray, sampled: np.ndarray, metric: str, **options: float) -> int:
    """Entries outside the promised error, among the matrix's rows at `sample_of(len(X), len(Y))`."""
    expected = distances(X[sample_of(len(X), len(Y))], Y, metric, **options)
    allowed = np.maximum(_tolerance(X) * expected, 1e-14 if metric in ("cosine", "haversine") else 0)
    return int(np.sum(~(abs(sampled - expected) <= allowed)))


def wrong_silhouettes(
    X: np.ndarray, labels: np.ndarray, scores: np.ndarray, metric: str = "euclidean", **options: float
) -> int:
    rows, sizes = sample_of(len(X), len(X)), np.bincount(labels)
    n_wrong = 0
    for row, to_all in zip(rows, distances(X[rows], X, metric, **options), strict=True):
        sums, own = np.bincount(labels, to_all), labels[row]
        inside = sums[own] / max(sizes[own] - 1, 1)
        outside = min(sums[other] / sizes[other] for other in np.flatnonzero(sizes) if other != own)
        expected = (outside - inside) / max(inside, outside) if sizes[own] > 1 else 0
        n_wrong += not abs(scores[row] - expected) <= _tolerance(X)
    return n_wrong


def centroid_scores(X: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    X, (labels, sizes) = X.astype(np.float64), np.unique(labels, return_inverse=True, return_counts=True)[1:]
    means = csr_array((np.ones(len(X)), (labels, np.arange(len(X))))) @ X / sizes[:, None]
    squares, k = np.square(X - means[labels]).sum(axis=1), len(sizes)
    between = sizes @ np.square(means - X.mean(axis=0)).sum(axis=1)
    spreads, apart = np.bincount(labels, np.sqrt(squares)) / sizes, cdist(means, means)
    np.fill_diagonal(apart, np.inf)
    return {
        "calinski_harabasz_score": between * (len(X) - k) / (squares.sum() * (k - 1)),
        "davies_bouldin_score": ((spreads[:, None] + spreads) / apart).max(axis=1).mean(),
    }


def _tolerance(X: np.ndarray) -> float:
    return 1e-5 if X.dtype == np.float32 else 1e-10
