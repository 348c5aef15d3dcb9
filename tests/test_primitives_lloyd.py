"""Contracts of exact cluster means, Lloyd's iteration and mini-batch steps."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.algorithms.weights import Weights
from gpuclust.backends.exact_sums import SumGrids
from gpuclust.backends.protocol import ClusterSums, Outcome
from tests.kmeans_cases import REALS, STRAINS, brute_labels, mixture, strained, weights_with_zeros
from tests.oracles import as_rows, exact_means, reference_distances, tree_sum


def means_of(backend, X, labels, k, weights=None):
    """The backend's means, and the weights as it saw them."""
    rows = as_rows(backend, X)
    scaled = Weights.of(rows, weights)
    on_backend = None if labels is None else backend.upload(labels.astype(np.int32))
    return backend.cluster_means(rows, scaled.values, on_backend, k, scaled.grids(rows)), scaled.host


def start_lloyd(backend, X, C, weights=None, tolerance=0.0):
    rows = as_rows(backend, X)
    scaled = Weights.of(rows, weights)
    return backend.lloyd(rows, scaled.values, C, scaled.grids(rows), tolerance), scaled.host


def shift_between(old, new):
    return float(np.cumsum(reference_distances(old - new, np.zeros((1, old.shape[1]))))[-1])


def assert_follows_brute_force(backend, X, C, weights=None, n_iterations=5):
    """Clusters that end up empty take the heaviest one's centre, so that every table can go on."""
    lloyd, weights = start_lloyd(backend, X, C, weights)
    k, previous, nothing = len(C), np.full(len(X), -1), np.empty(0, np.int64)
    for iteration in range(1, n_iterations + 1):
        sums, labels = lloyd.assign(), brute_labels(X, C)
        assert_array_equal(backend.download(lloyd.labels), labels)
        assert backend.download(sums.changed)[0] == (labels != previous).sum()

        lloyd.update(sums)
        means, totals = exact_means(X, labels, k, weights), np.bincount(labels, weights, k)
        assert (lloyd.status().outcome == Outcome.EMPTY_CLUSTER) == (totals == 0).any()
        if (totals == 0).any():
            lloyd.update_relocating(sums, nothing, nothing)
            means[totals == 0] = means[totals.argmax()]
        assert_array_equal(lloyd.centers(), means)

        shift, same = shift_between(C, means), (labels == previous).all()
        outcome = Outcome.SAME_LABELS if same else Outcome.SMALL_SHIFT if shift == 0 else Outcome.RUNNING
        assert lloyd.status() == (outcome, iteration, shift)
        if outcome != Outcome.RUNNING:
            return
        C, previous = means, labels


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    ("n", "width", "k"),
    [(1, 1, 1), (33, 3, 40), (129, 32, 2), (70, 33, 3), (20, 257, 2), (9, 1000, 2), (2500, 2, 1100)],
)
def test_means_are_correctly_rounded(backend, dtype, n, width, k):
    X, labels = mixture(n, width, 3)[0].astype(dtype), np.random.default_rng(n).integers(k, size=n)
    means, _ = means_of(backend, X, labels, k)
    assert_array_equal(means.centers, exact_means(X, labels, k))
    assert_array_equal(means.weights, np.bincount(labels, minlength=k))


def test_means_of_many_rows(backend):
    rng = np.random.default_rng(0)
    X, labels = rng.integers(-1000, 1000, (40_001, 1)).astype(np.float32), rng.integers(3, size=40_001)
    means, _ = means_of(backend, X, labels, 3)
    assert_array_equal(means.centers[:, 0], np.bincount(labels, X[:, 0]) / np.bincount(labels))


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("strain", ["offset", "huge", "denormal", "outlier", "zeros"])
def test_weighted_means_on_hard_tables(backend, dtype, strain):
    X, labels = strained(strain, 90, 3, 4, dtype)[0], np.arange(90) % 4
    weights = weights_with_zeros(90) * (labels != 2)
    means, weights = means_of(backend, X, labels, 4, weights)
    assert_array_equal(means.centers, exact_means(X, labels, 4, weights))
    assert means.weights.tolist() == [float(sum(map(Fraction, weights[labels == j]))) for j in range(4)]


def test_means_across_the_whole_range_of_float64(backend):
    exponents = np.repeat(np.arange(-1000, 440, 60), 5)
    X = np.ldexp(np.random.default_rng(0).uniform(0.5, 1, (len(exponents), 2)), exponents[:, None])
    X[0, 0] = 5e-324
    labels = np.arange(len(X)) // 5
    means, _ = means_of(backend, X, labels, labels[-1] + 1)
    assert_array_equal(means.centers[1:], exact_means(X, labels, labels[-1] + 1)[1:])
    assert means.centers[0] == pytest.approx(X[:5].mean(axis=0), rel=1e-15, abs=0)


def test_residuals_double_the_precision_of_the_mean(backend):
    X = strained("offset", 101, 4, 2, np.float64)[0]
    means, _ = means_of(backend, X, None, 1)
    for column in range(4):
        exact = sum(map(Fraction, X[:, column])) / len(X)
        got = Fraction(means.centers[0, column]) + Fraction(means.residuals[0, column])
        assert abs(got - exact) <= exact / 2**100


@pytest.mark.sanitize
def test_is_relabelling(backend):
    def check(labels, others):
        return backend.is_relabelling(*(backend.upload(a.astype(np.int32)) for a in (labels, others)), 7)

    labels = np.random.default_rng(0).integers(7, size=5000)
    assert check(labels, (labels + 3) % 7)
    assert check(labels, labels // 2)
    assert not check(labels // 2, labels)
    for row in (0, 2500, 4999):
        assert not check(labels, np.where(np.arange(5000) == row, (labels + 1) % 7, labels))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    ("n", "width", "k"),
    [(1, 1, 1), (300, 1, 4), (513, 2, 70), (300, 8, 1), (300, 9, 5), (200, 33, 66), (60, 140, 3)],
)
def test_lloyd_follows_brute_force(backend, dtype, n, width, k):
    X, C = mixture(n, width, k)
    assert_follows_brute_force(backend, X.astype(dtype), C)


@pytest.mark.parametrize("width", [2, 10])
def test_bounds_stay_true_over_many_small_steps(backend, width):
    X = np.random.default_rng(0).random((700, width)).astype(np.float32)
    assert_follows_brute_force(backend, X, X[:6].astype(np.float64), n_iterations=40)


def test_lloyd_when_thousands_of_rows_move_at_once(backend):
    X = np.random.default_rng(0).random((17_000, 1)).astype(np.float32)
    assert_follows_brute_force(backend, X, np.array([[0.0], [0.01], [0.02]]), n_iterations=2)


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 11), (np.float64, 3)])
@pytest.mark.parametrize("strain", STRAINS)
def test_lloyd_on_hard_tables(backend, dtype, width, strain):
    assert_follows_brute_force(backend, *strained(strain, 140, width, 6, dtype), n_iterations=4)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [3, 12])
def test_weighted_lloyd(backend, dtype, width):
    X, C = mixture(200, width, 7)
    assert_follows_brute_force(backend, X.astype(dtype), C, weights_with_zeros(200), n_iterations=3)


@pytest.mark.parametrize("width", [2, 10])
def test_iterations_queued_after_the_end_change_nothing(backend, width):
    X, C = mixture(200, width, 4)
    labels = brute_labels(X, C)
    means = exact_means(X, labels, 4)
    shift = shift_between(C, means)
    lloyd, _ = start_lloyd(backend, X, C, tolerance=shift)
    for _ in range(3):
        sums = lloyd.assign()
        lloyd.update(sums)
    assert lloyd.status() == (Outcome.SMALL_SHIFT, 1, shift)
    assert_array_equal(lloyd.centers(), means)
    assert_array_equal(backend.download(lloyd.labels), labels)
    assert backend.download(sums.changed)[0] == 200

    # The bounds must still remember the update that no assignment has seen.
    lloyd.move_to(means)
    lloyd.assign()
    assert (brute_labels(X, means) != labels).any()
    assert_array_equal(backend.download(lloyd.labels), brute_labels(X, means))

    just_above, _ = start_lloyd(backend, X, C, tolerance=np.nextafter(shift, 0))
    just_above.update(just_above.assign())
    assert just_above.status().outcome == Outcome.RUNNING


@pytest.mark.sanitize
@pytest.mark.parametrize("width", [2, 10])
def test_centers_may_be_moved_anywhere(backend, width):
    X, C = mixture(150, width, 5)
    lloyd, _ = start_lloyd(backend, X, C)
    lloyd.assign()
    for moves in ([C[::-1]], [C * 0.999], [C / 2, C / 2], [C, np.vstack([C[:4], C[0]])]):
        for centers in moves:
            lloyd.move_to(centers)
        lloyd.assign()
        assert_array_equal(backend.download(lloyd.labels), brute_labels(X, centers))
    assert backend.download(lloyd.assign().changed)[0] == 0


@pytest.mark.sanitize
@pytest.mark.parametrize("weighted", [False, True])
def test_relocation_moves_centers_but_not_labels_or_sums(backend, weighted):
    X, C = mixture(120, 10, 6)
    C[[1, 3, 4]] = C[0]
    lloyd, weights = start_lloyd(backend, X, C, weights_with_zeros(120) + 0.1 if weighted else None)
    for _ in range(2):
        sums = lloyd.assign()
        lloyd.update(sums)
    assert lloyd.status()[:2] == (Outcome.EMPTY_CLUSTER, 0)
    assert_array_equal(lloyd.centers(), C)

    before, labels = [backend.download(part).copy() for part in sums], brute_labels(X, C)
    lloyd.update_relocating(sums, np.array([17, 5]), np.array([1, 4]))
    assert_array_equal(backend.download(lloyd.labels), labels)
    for part, earlier in zip(sums, before, strict=True):
        assert_array_equal(backend.download(part), earlier)
    labels[[17, 5]] = 1, 4
    means = exact_means(X, labels, 6, weights)
    means[3] = means[np.bincount(labels, weights).argmax()]
    assert_array_equal(lloyd.centers(), means)
    assert lloyd.status() == (Outcome.RUNNING, 1, shift_between(C, means))

    lloyd.assign()
    assert_array_equal(backend.download(lloyd.labels), brute_labels(X, means))


def test_sums_of_blocks_add_up_to_the_whole(backend):
    X, C = mixture(300, 5, 4)
    grids: SumGrids = Weights.of(as_rows(backend, X), None).grids(as_rows(backend, X))
    blocks = [backend.lloyd(as_rows(backend, part), None, C, grids, 0.0) for part in (X[:3], X[3:])]
    for _ in range(2):
        parts = zip(*(block.assign() for block in blocks), strict=True)
        sums = ClusterSums(*(backend.upload(sum(map(backend.download, part))) for part in parts))
        C = exact_means(X, brute_labels(X, C), 4)
        for block in blocks:
            block.update(sums)
            assert_array_equal(block.centers(), C)


def brute_minibatch_step(X, weights, C, counts):
    """Moves `C` and `counts` in place."""
    distances = reference_distances(X, C)
    labels = distances.argmin(axis=1)
    for cluster in np.unique(labels[weights > 0]):
        members = labels == cluster
        terms = np.vstack([C[cluster] * counts[cluster], weights[members, None] * X[members]])
        counts[cluster] += np.cumsum(weights[members])[-1]
        C[cluster] = np.cumsum(terms, axis=0)[-1] * (1 / counts[cluster])
    return tree_sum(weights * distances.min(axis=1))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    ("n", "width", "k"),
    [(5, 1, 1), (2100, 3, 4), pytest.param(90, 12, 20, marks=pytest.mark.sanitize), (40, 130, 3)],
)
def test_minibatch_follows_brute_force(backend, dtype, n, width, k):
    X, C = mixture(n, width, k)
    X, counts, rng = X.astype(dtype), np.arange(k) / 3, np.random.default_rng(0)
    rows = as_rows(backend, X)
    weights = Weights.of(rows, weights_with_zeros(n))
    model = backend.minibatch(rows, weights.values, C.copy(), counts.copy())
    for batch in (rng.integers(n, size=33), None, rng.integers(n, size=1)):
        inertia, new_counts = model.step(batch)
        seen = (X, weights.host) if batch is None else (X[batch], np.ones(len(batch)))
        assert inertia == brute_minibatch_step(*seen, C, counts)
        assert_array_equal(new_counts, counts)
        assert_array_equal(model.centers(), C)

        clusters = np.arange(k)[::3].copy()
        picked = rng.choice(n, len(clusters), replace=False)
        model.reassign(clusters, picked, 2.5)
        C[clusters], counts[clusters] = X[picked], 2.5


def test_minibatch_reads_float32_denormals(backend):
    X, C = strained("denormal", 50, 3, 4, np.float32)
    counts = np.zeros(4)
    model = backend.minibatch(as_rows(backend, X), None, C.copy(), counts.copy())
    assert model.step(None)[0] == brute_minibatch_step(X, np.ones(50), C, counts)
    model.reassign(np.array([2]), np.array([7]), 1.0)
    C[2] = X[7]
    assert_array_equal(model.centers(), C)
