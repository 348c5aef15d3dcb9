"""Contracts of `pairwise` and `silhouettes`, against float64 brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.backends.protocol import Metric, Partition, Rows
from tests.oracles import as_rows, brute_distances, brute_silhouettes

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-10}
EUCLIDEAN, SQEUCLIDEAN, COSINE = Metric("euclidean"), Metric("sqeuclidean"), Metric("cosine")
MANHATTAN, CHEBYSHEV, HAVERSINE = Metric("manhattan"), Metric("chebyshev"), Metric("haversine")
CUBIC = Metric("minkowski", 3.0)
NORMS = [EUCLIDEAN, SQEUCLIDEAN, MANHATTAN, CHEBYSHEV, CUBIC]

both_dtypes = pytest.mark.parametrize("dtype", list(TOLERANCE))


def for_metrics(*metrics):
    return pytest.mark.parametrize("metric", metrics, ids=lambda metric: metric.name)


every_metric = for_metrics(*NORMS, COSINE, HAVERSINE)


def cloud(count, width, dtype, metric=EUCLIDEAN, seed=0):
    shape = count, 2 if metric == HAVERSINE else width
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def rows_for(backend, X, metric):
    rows = as_rows(backend, X)
    if metric not in (COSINE, HAVERSINE):
        return rows
    values = (backend.unit_rows if metric == COSINE else backend.sphere_points)(rows.values)
    return Rows(backend, values, backend.extent(values))


def check_pairwise(backend, X, Y, metric, dtype=None):
    dtype = dtype or X.dtype.type
    x, y = rows_for(backend, X, metric), None if Y is None else rows_for(backend, Y, metric)
    got = backend.download(backend.pairwise(x, y, metric, np.dtype(dtype)))
    want = brute_distances(X, Y, *metric)
    # A denormal result has no relative accuracy, but is still the nearest one.
    floor = 1e-14 if metric in (COSINE, HAVERSINE) else float(np.finfo(dtype).smallest_subnormal)
    assert (got.dtype, got.shape) == (dtype, want.shape)
    assert_allclose(got, want, rtol=TOLERANCE[dtype], atol=floor, equal_nan=False)
    equal = (X[:, None] == (X if Y is None else Y)).all(axis=2)
    assert not got[equal].any()
    if Y is None:
        assert_array_equal(got, got.T)


def silhouettes(backend, rows, labels, metric, dtype):
    sizes = np.unique(labels, return_counts=True)[1]
    partition = Partition(np.argsort(labels, kind="stable"), np.concatenate([[0], np.cumsum(sizes)]))
    return backend.download(backend.silhouettes(rows, partition, metric, np.dtype(dtype)))


def check_silhouettes(backend, X, labels, metric):
    """With no metric, X holds the distances."""
    got = silhouettes(backend, rows_for(backend, X, metric), labels, metric, X.dtype)
    D = X.astype(np.float64) if metric is None else brute_distances(X, None, *metric)
    want = brute_silhouettes(D, labels)
    assert_allclose(got, want, rtol=0, atol=TOLERANCE[X.dtype.type], equal_nan=False, strict=True)


def labels_of_sizes(sizes):
    return np.random.default_rng(len(sizes)).permutation(np.repeat(np.arange(len(sizes)), sizes))


def lopsided_distances(count, dtype):
    D = np.random.default_rng(count).uniform(1, 2, (count, count)) * np.arange(1, count + 1)
    np.fill_diagonal(D, 0)
    return D.astype(dtype)


def hard_table(kind, dtype):
    """90 rows, of which each third is a cluster."""
    X = cloud(90, 5, np.float64) + np.repeat([0, 2, 5], 30)[:, None]
    single = dtype == np.float32
    match kind:
        case "offset":
            X += 1e6 if single else 1e14
        case "tight groups":
            X += np.repeat([1, -1, 0], 30)[:, None] * (1e6 if single else 1e14)
        case "outlier":
            X[7, 2] = 1e18 if single else 1e130
        case "huge":
            X *= 1e17 if single else 1e130
        case "tiny":
            X *= 1e-10 if single else 1e-59
        case "tinier":
            X *= 1e-25 if single else 1e-150
            X[:, 0] = 1e-25 if single else 1e-59
        case "tiny beside huge":
            X *= 1e-17 if single else 1e-140
            X[:, 0] = 1e17 if single else 1e100
        case "denormal":
            X *= 1e-42 if single else 1e-170
            X[:, 0] = 0 if single else 1e-59
        case "ties":
            X = np.round(X / 2)
        case "duplicates":
            X = X[::10].repeat(10, axis=0)
        case "zeros":
            X *= 0
    return X.astype(dtype)


hard_kinds = pytest.mark.parametrize(
    "kind",
    ["offset", "tight groups", "outlier", "huge", "tiny", "tinier", "tiny beside huge", "denormal", "ties",
     "duplicates", "zeros"],
)  # fmt: skip


def rounding_trap(width, metric, dtype=np.float32):
    """Zero, and a row whose first term makes a plain float32 sum drop each later one."""
    X = np.zeros((2, width), dtype)
    X[1] = (0.99 * 2.0**-24) ** (1 / {MANHATTAN: 1, CUBIC: 3}.get(metric, 2))
    X[1, 0] = 1
    return X


@pytest.mark.sanitize
@both_dtypes
@every_metric
def test_pairwise_of_every_metric(backend, metric, dtype):
    X = cloud(70, 20, dtype, metric)
    check_pairwise(backend, X[:68], None, metric)
    check_pairwise(backend, X, None, metric)
    check_pairwise(backend, X, X[:5], metric)


@both_dtypes
@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 32, 33, 63, 64, 65, 127, 128, 129, 132, 257])
def test_pairwise_round_tile_edges(backend, count, dtype):
    for width in (3, 16):
        X, Y = cloud(count, width, dtype), cloud(131, width, dtype, seed=1)
        check_pairwise(backend, X, None, EUCLIDEAN)
        check_pairwise(backend, X, Y[:68], EUCLIDEAN)
        check_pairwise(backend, Y, X, EUCLIDEAN)


@both_dtypes
@for_metrics(*NORMS, COSINE)
def test_pairwise_at_any_width(backend, metric, dtype):
    for width in (1, 2, 3, 4, 7, 8, 9, 12, 15, 16, 17, 24, 33, 129, 340):
        check_pairwise(backend, cloud(9, width, dtype), cloud(36, width, dtype, seed=1), metric)


@pytest.mark.sanitize
def test_pairwise_of_wide_float32_rows(backend):
    X = cloud(36, 400, np.float32)
    check_pairwise(backend, X, None, EUCLIDEAN)
    check_pairwise(backend, X, X[:3], EUCLIDEAN)


@pytest.mark.parametrize("width", [160, 330, 999, 1000, 5000, 40_000])
@for_metrics(EUCLIDEAN, SQEUCLIDEAN, MANHATTAN)
def test_long_float32_sums_keep_their_small_terms(backend, metric, width):
    check_pairwise(backend, rounding_trap(width, metric), None, metric)


@both_dtypes
@for_metrics(*NORMS, COSINE)
def test_pairwise_at_a_thousand_columns(backend, metric, dtype):
    X = np.vstack([rounding_trap(1000, metric, dtype), cloud(33, 1000, dtype), np.eye(1, 1000, dtype=dtype)])
    check_pairwise(backend, X, None, metric)


@both_dtypes
@hard_kinds
def test_pairwise_of_hard_tables(backend, kind, dtype):
    X = hard_table(kind, dtype)[1::2]
    for metric in (*NORMS, COSINE):
        check_pairwise(backend, X, None, metric)


@both_dtypes
def test_pairwise_takes_its_range_from_both_tables(backend, dtype):
    zeros = np.zeros((3, 5), dtype)
    for unit in (1e-30, 1e30):
        check_pairwise(backend, zeros, cloud(4, 5, dtype) * dtype(unit), EUCLIDEAN)
        check_pairwise(backend, cloud(4, 5, dtype) * dtype(unit), zeros, EUCLIDEAN)


@every_metric
def test_float64_rows_give_float32_distances(backend, metric):
    X = cloud(67, 17, np.float64, metric) * 1e-9 + 1
    check_pairwise(backend, X, None, metric, np.float32)
    check_pairwise(backend, X, X[:8], metric, np.float32)


@both_dtypes
@pytest.mark.parametrize("p", [0.1, 0.5, 1.01, 1.5, 7.0, 300.0, 1e5, 1e7, 1e9, 1e14, 1e300])
def test_minkowski_at_any_power(backend, p, dtype):
    for unit in (1e-12, 1, 1e12):
        X = np.vstack([cloud(20, 6, dtype), np.eye(6, dtype=dtype), np.ones((2, 6), dtype)]) * dtype(unit)
        check_pairwise(backend, X, None, Metric("minkowski", p))


@both_dtypes
def test_cosine_of_zero_parallel_and_opposite_rows(backend, dtype):
    row = cloud(1, 9, np.float64)
    nudged = row + cloud(12, 9, np.float64) * np.logspace(-12, -1, 12)[:, None]
    X = np.vstack([0 * row, 0 * row, row, row * 1e-30, row * 1e30, -row, nudged])
    check_pairwise(backend, X.astype(dtype), None, COSINE)


@both_dtypes
def test_haversine_of_near_and_nearly_opposite_points(backend, dtype):
    nudges = cloud(15, 2, np.float64) * np.logspace(-15, -1, 15)[:, None]
    places = [
        (0.7, -2.1),
        (-0.7, np.pi - 2.1),
        (np.pi / 2, 0),
        (-np.pi / 2, 1),
        (0, np.pi),
        (0, -np.pi),
        (0, 0),
    ]
    X = np.vstack([places, *(place + nudges for place in np.array(places))])
    check_pairwise(backend, X.astype(dtype), None, HAVERSINE)


@both_dtypes
def test_pairwise_of_a_view_that_starts_anywhere(backend, dtype):
    X = cloud(40, 8, dtype)
    values = backend.upload(np.append(dtype(0), X))[1:].reshape(X.shape)
    got = backend.pairwise(Rows(backend, values, backend.extent(values)), None, EUCLIDEAN, np.dtype(dtype))
    assert_allclose(backend.download(got), brute_distances(X), rtol=TOLERANCE[dtype])


@pytest.mark.sanitize
@both_dtypes
@every_metric
def test_silhouettes_of_every_metric(backend, metric, dtype):
    labels = labels_of_sizes([70, 1, 5, 2, 60])
    check_silhouettes(
        backend, cloud(len(labels), 11, dtype, metric) + labels[:, None].astype(dtype), labels, metric
    )


CLUSTER_SIZES = {
    "three rows": [2, 1],
    "one short of a tile": [30, 33],
    "one tile": [1, 63],
    "one past a tile": [64, 1],
    "ends on edges": [64, 128, 64],
    "ends beside edges": [63, 2, 62, 1, 1, 64],
    "long clusters": [300, 3, 330],
    "pairs": [2] * 70,
    "all but two alone": [1] * 63 + [2] + [1] * 70,
    "mixed": np.random.default_rng(0).geometric(0.15, 45).tolist(),
}


@both_dtypes
@pytest.mark.parametrize("sizes", CLUSTER_SIZES.values(), ids=CLUSTER_SIZES)
def test_silhouettes_of_any_cluster_sizes(backend, sizes, dtype):
    labels = labels_of_sizes(sizes)
    check_silhouettes(backend, cloud(len(labels), 2, dtype), labels, EUCLIDEAN)
    check_silhouettes(backend, lopsided_distances(len(labels), dtype), labels, None)


@pytest.mark.sanitize
@both_dtypes
def test_silhouettes_of_tiny_precomputed_distances(backend, dtype):
    labels = labels_of_sizes([30, 1, 40])
    check_silhouettes(backend, lopsided_distances(len(labels), dtype) * dtype(1e-42), labels, None)


@both_dtypes
@pytest.mark.parametrize("width", [1, 4, 8, 65, pytest.param(130, marks=pytest.mark.sanitize), 1000])
def test_silhouettes_at_any_width(backend, width, dtype):
    labels = labels_of_sizes([20, 12, 9])
    for metric in (EUCLIDEAN, MANHATTAN):
        check_silhouettes(backend, cloud(len(labels), width, dtype), labels, metric)


@for_metrics(EUCLIDEAN, SQEUCLIDEAN, MANHATTAN)
def test_silhouettes_keep_the_small_terms_of_long_sums(backend, metric):
    X = np.vstack([rounding_trap(1000, metric), -np.eye(1, 1000, dtype=np.float32)])
    check_silhouettes(backend, X, np.array([0, 0, 1]), metric)


@both_dtypes
@hard_kinds
def test_silhouettes_of_hard_tables(backend, kind, dtype):
    X, labels = hard_table(kind, dtype)[1::2], np.repeat([0, 1, 2], 15)
    for metric in (EUCLIDEAN, MANHATTAN, CUBIC):
        check_silhouettes(backend, X, labels, metric)


@both_dtypes
@for_metrics(COSINE, HAVERSINE)
def test_silhouettes_of_nearly_equal_directions(backend, metric, dtype):
    labels = labels_of_sizes([20, 30, 25])
    X = 1 + 1e-5 * (
        cloud(len(labels), 4, np.float64, metric) + 2 * np.eye(3, 2 if metric == HAVERSINE else 4)[labels]
    )
    check_silhouettes(backend, X.astype(dtype), labels, metric)


@both_dtypes
def test_rows_at_zero_from_two_clusters_score_zero(backend, dtype):
    X, labels = np.array([[1], [1], [1], [1], [5], [5]], dtype), np.array([0, 0, 1, 1, 2, 2])
    assert_array_equal(
        silhouettes(backend, as_rows(backend, X), labels, EUCLIDEAN, dtype), [0, 0, 0, 0, 1, 1]
    )


def test_silhouettes_repeat_their_bits(backend):
    labels = labels_of_sizes([100, 7, 150])
    rows = as_rows(backend, cloud(len(labels), 6, np.float32))
    first, second = (silhouettes(backend, rows, labels, EUCLIDEAN, np.float32) for _ in range(2))
    assert_array_equal(first, second)


@pytest.mark.sanitize
@pytest.mark.parametrize("cost", [1, 2**20, 2**21])
def test_gpu_jobs_cut_into_panels_give_the_same_bits(gpu_backend, launches, monkeypatch, cost):
    labels = labels_of_sizes([150, 1, 41, 2, 2, 2, 120, 6])
    rows = as_rows(gpu_backend, cloud(len(labels), 16, np.float32))
    matrix = as_rows(gpu_backend, lopsided_distances(len(labels), np.float32))
    few = rows.take(np.arange(20))

    def run_jobs():
        for other in (None, rows, few):
            yield gpu_backend.download(gpu_backend.pairwise(rows, other, EUCLIDEAN, np.dtype(np.float32)))
        yield silhouettes(gpu_backend, rows, labels, EUCLIDEAN, np.float32)
        yield silhouettes(gpu_backend, matrix, labels, None, np.float32)

    launches.clear()
    whole = list(run_jobs())
    whole_launches = len(launches.kernels)
    monkeypatch.setattr("gpuclust.backends.cuda.panels.LAUNCH_COST", cost)
    launches.clear()
    for got, want in zip(run_jobs(), whole, strict=True):
        assert_array_equal(got, want)
    assert len(launches.kernels) > 2 * whole_launches
    assert launches.synchronisations is None or launches.synchronisations > len(whole)


@every_metric
@pytest.mark.parametrize("unit", [1e-12, 1, 1e16])
def test_gpu_keeps_ordinary_float32_tables_out_of_float64(gpu_backend, launches, metric, unit):
    rows = rows_for(gpu_backend, cloud(4, 784, np.float32, metric) * np.float32(unit**0.5), metric)
    launches.clear()
    gpu_backend.pairwise(rows, None, metric, np.dtype(np.float32))
    silhouettes(gpu_backend, rows, np.array([0, 0, 1, 1]), metric, np.float32)
    tiled = [name for name in launches.instances if name.startswith(("pairwise_tile", "summarise"))]
    assert len(tiled) == 2
    assert not any("double" in name for name in tiled)


def test_gpu_silhouette_memory_has_a_ceiling(gpu_backend, launches, monkeypatch):
    if launches.peak_bytes is None:
        pytest.skip("only the emulator counts memory")
    count, ceiling = 1500, 2**14
    monkeypatch.setattr("gpuclust.backends.cuda.silhouette.SUMMARY_BYTES", ceiling)
    check_silhouettes(gpu_backend, cloud(count, 2, np.float32), np.arange(count) // 2, SQEUCLIDEAN)
    assert launches.peak_bytes < 2 * ceiling + 64 * count
