"""Whatever holds the numbers, the answers are the same, and they come back where the table was."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import KMeans, MiniBatchKMeans
from gpuclust.estimators.host_tables import host_table
from tests.datasets import boxes
from tests.emulator import Card
from tests.kmeans_cases import REALS, mixture
from tests.test_device_arrays import Foreign

X, GROUPS = boxes([[10, 10, 10], [60, 10, 20], [10, 90, 30]], 12, 5)
X = np.round(X)


def read_only(table):
    table = table.copy()
    table.flags.writeable = False
    return table


def misaligned(table):
    return np.frombuffer(b"\0" + table.tobytes(), table.dtype, offset=1).reshape(table.shape)


HOLDERS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda table: table.repeat(2, axis=1)[:, ::2],
    "reversed": lambda table: table[::-1].copy()[::-1],
    "read-only": read_only,
    "misaligned": misaligned,
    **{kind: lambda table, kind=kind: table.astype(kind) for kind in (">f8", "u1", "i8", "f2", "g", "O")},
    "pandas": lambda table: pd.DataFrame(table, columns=["dtype", "shape", "columns"]),
    "nullable": lambda table: pd.DataFrame(table).astype({0: "Int64", 1: "Float32"}),
    "polars": lambda table: pl.DataFrame(table, ["a", "b", "c"]).cast({"a": pl.Int16}),
}


def answers(table, labels, device, weights=None):
    """Every kind of result that this table can give: the arrays, then the numbers."""
    arrays, numbers = [], []
    for make in (KMeans, MiniBatchKMeans):
        model = make(3, max_iter=3, random_state=0, device=device).fit(table, sample_weight=weights)
        if make is MiniBatchKMeans:
            model.partial_fit(table)
        arrays += [model.labels_, model.cluster_centers_, model.predict(table), model.transform(table)]
        numbers += [model.inertia_, model.score(table)]
    arrays += gpuclust.kmeans_plusplus(table, 3, random_state=0, device=device)
    arrays += [gpuclust.pairwise_distances(table, device=device)]
    arrays += [gpuclust.silhouette_samples(table, labels, device=device)]
    for score in (gpuclust.silhouette_score, gpuclust.calinski_harabasz_score, gpuclust.davies_bouldin_score):
        numbers.append(score(table, labels, device=device))
    return arrays, numbers


def assert_same_answers(got, want):
    for ours, expected in zip(got[0], want[0], strict=True):
        assert_array_equal(ours, expected, strict=True)
    assert got[1] == want[1]


@pytest.mark.parametrize("shape", [(70_001, 5), (300, 1_001), (300_000, 1)], ids=str)
@pytest.mark.parametrize("kind", ["f4", "f8", "i8"])
@pytest.mark.parametrize("hold", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame])
def test_a_table_converted_by_threads_keeps_every_value(shape, kind, hold):
    table = (1e6 * np.random.default_rng(0).standard_normal(shape)).astype(kind)
    converted = host_table(hold(table), "X", None)
    assert converted.flags.c_contiguous
    assert_array_equal(converted, table.astype("f4" if kind == "f4" else "f8"), strict=True)


@pytest.mark.parametrize("holder", HOLDERS)
def test_any_holder_gives_the_same_answers_and_is_left_unchanged(device, holder):
    table = HOLDERS[holder](X)
    assert_same_answers(answers(table, GROUPS, device), answers(X.copy(), GROUPS, device))
    assert_array_equal(np.asarray(table, float), X)


@pytest.mark.parametrize("hold", [lambda table: table.astype(">f4"), pd.DataFrame])
def test_float32_stays_float32(hold):
    table = X.astype(np.float32)
    assert KMeans(3).fit(hold(table)).cluster_centers_.dtype == np.float32
    assert gpuclust.pairwise_distances(hold(table)).dtype == np.float32


@pytest.mark.parametrize("dtype", [*REALS, np.int32])
@pytest.mark.parametrize("wrap", [lambda array: array, Foreign], ids=["cupy", "dlpack"])
def test_device_arrays_give_device_arrays(gpu, cupy, wrap, dtype):
    table, weights = cupy.asarray(X.astype(dtype)), 1.0 + GROUPS
    arrays, numbers = answers(wrap(table), wrap(cupy.asarray(GROUPS)), "auto", wrap(cupy.asarray(weights)))
    assert all(isinstance(array, cupy.ndarray) for array in arrays)
    on_host = [array.get() for array in arrays], numbers
    assert_same_answers(on_host, answers(X.astype(dtype), GROUPS, gpu, weights))
    assert_array_equal(table.get(), X)


def test_device_data_makes_no_trip_to_the_host(emulator, cupy, launches):
    """Only centres and other small reports may come back: less than one byte a row."""
    rows = mixture(4000, 4, 3)[0].astype(np.float32)
    table, labels = cupy.asarray(rows), np.arange(4000) % 3
    model = KMeans(3, n_init=2, max_iter=5, random_state=0)
    calls = [
        *(model.fit, model.predict, model.transform, model.score),
        KMeans(3, init="k-means||", max_iter=2, random_state=0).fit,
        MiniBatchKMeans(3, max_iter=1, random_state=0).fit,
        MiniBatchKMeans(3, random_state=0).partial_fit,
        lambda table: gpuclust.kmeans_plusplus(table, 3),
        lambda table: gpuclust.pairwise_distances(table, table[:3]),
        lambda table: gpuclust.silhouette_samples(table[:1000], labels[:1000]),
        lambda table: gpuclust.calinski_harabasz_score(table, labels),
        lambda table: gpuclust.davies_bouldin_score(table, labels),
    ]
    for call in calls:
        launches.clear()
        call(table)
        assert launches.kernels
        assert launches.bytes_to_host < len(rows)


@pytest.mark.no_launch
def test_the_cpu_hands_device_input_its_results_on_the_device(gpu, cupy, launches):
    arrays, numbers = answers(cupy.asarray(X), GROUPS, "cpu")
    assert_same_answers(([array.get() for array in arrays], numbers), answers(X, GROUPS, "cpu"))
    assert not launches.kernels


def test_results_return_to_the_tables_own_gpu(emulator, cupy):
    emulator.cards.append(Card())
    table = cupy.asarray(X)
    arrays, _ = answers(table, GROUPS, "cuda:1")
    assert {array.device.id for array in arrays} == {0}
    with cupy.cuda.Device(1):
        table = cupy.asarray(X)
    model = KMeans(3).fit(table)
    assert (model.device_, model.labels_.device.id) == ("cuda:1", 1)


def test_host_and_device_arrays_mix(gpu, cupy):
    model = KMeans(3, random_state=0).fit(cupy.asarray(X))
    assert_array_equal(model.predict(X), model.labels_.get())
    got = gpuclust.pairwise_distances(X, cupy.asarray(X[:2]))
    assert_allclose(got.get(), gpuclust.pairwise_distances(X, X[:2]), rtol=1e-10)


def test_a_callable_start_is_given_a_device_array(gpu, cupy):
    def start(table, n_clusters, random_state):
        assert isinstance(table, cupy.ndarray)
        return table[::12]

    assert_array_equal(KMeans(3, init=start, n_init=1).fit_predict(cupy.asarray(X)).get(), GROUPS)


def test_without_cupy_another_librarys_device_array_is_read_on_the_host(emulator, cupy, monkeypatch):
    class Readable(Foreign):
        def __array__(self, dtype=None, copy=None):
            return X

    table = Readable(cupy.asarray(X))
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_array_equal(KMeans(3, init=X[::12]).fit_predict(table), GROUPS)
    with pytest.raises(RuntimeError, match="CuPy is not installed"):
        KMeans(3, device="cuda").fit(table)


def test_a_fit_that_outgrows_the_gpu_starts_again_with_the_same_draws(emulator, cupy):
    def start(table, n_clusters, random_state):
        draws.append(random_state.random_sample())
        if len(draws) == 1:
            cupy.empty(emulator.card.total_bytes + 1, np.uint8)
        return X[::12]

    draws = []
    model = KMeans(3, init=start, n_init=1, random_state=np.random.RandomState(0))
    with pytest.warns(RuntimeWarning, match="ran out of memory"):
        model.fit(cupy.asarray(X))
    assert model.device_ == "cpu"
    assert draws == [np.random.RandomState(0).random_sample()] * 2
    assert_array_equal(model.labels_.get(), GROUPS)
