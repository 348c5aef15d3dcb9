"""What k-means on a GPU owes to its design and no result shows: which tier works, and when the host waits."""

import importlib
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from tests.emulator import forget_devices
from tests.kmeans_cases import brute_labels, mixture, near_ties, strained
from tests.oracles import as_rows
from tests.test_primitives_lloyd import start_lloyd


def module(name):
    """Imported late, since these modules import CuPy or its stand-in."""
    return importlib.import_module(f"gpuclust.backends.cuda.{name}")


def list_lengths(assigner):
    return {tier.name: assigner.list_lengths.get()[tier, 0] for tier in module("assignment").Tier}


def rows_handed_on(backend, X, C):
    """How many rows each tier was given by the ones before it."""
    assignment, rows = module("assignment"), as_rows(backend, X)
    frame = module("frame").Frame.of(rows)
    assigner = assignment.Assigner(rows.values, frame, len(C))
    assert_array_equal(assigner.label_all(assignment.upload_centers(C, frame)).get(), brute_labels(X, C))
    return list_lengths(assigner)


@pytest.fixture
def tensor_backend(gpu_backend):
    if module("hardware").current_hardware().compute_capability < (8, 0):
        pytest.skip("the half tier needs sm_80")
    return gpu_backend


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("strain", ["offset", "huge", "outlier", "mixed_units"])
def test_tensor_cores_settle_most_rows_at_any_offset_or_unit(tensor_backend, launches, dtype, strain):
    handed = rows_handed_on(tensor_backend, *strained(strain, 400, 20, 13, dtype))
    assert "assign_half" in launches.kernels
    assert handed["FLOAT"] + handed["PAIR"] <= 20
    assert handed["REFERENCE"] <= 2


def test_float32_settles_what_is_too_fine_for_half_precision(tensor_backend):
    X, C = mixture(400, 20, 16)
    X[::2] += 1000
    C[::2] += 1000
    handed = rows_handed_on(tensor_backend, X, C)
    assert handed["FLOAT"] >= 150
    assert handed["REFERENCE"] + handed["PAIR"] <= 20


def test_float32_settles_most_narrow_rows(gpu_backend, launches):
    handed = rows_handed_on(gpu_backend, *mixture(1000, 3, 10))
    assert "assign_half" not in launches.kernels
    assert handed["REFERENCE"] + handed["PAIR"] <= 2


def test_most_near_ties_take_two_reference_distances(tensor_backend):
    handed = rows_handed_on(tensor_backend, *near_ties(400, 20, 64, np.float64))
    assert handed["PAIR"] >= 200
    assert handed["REFERENCE"] <= 80


@pytest.mark.sanitize
@pytest.mark.parametrize("width", [3, 20])
def test_ties_among_many_centers_reach_the_reference_tier(gpu_backend, width):
    X, C = mixture(100, width, 2)
    assert rows_handed_on(gpu_backend, X, np.repeat(C, 3, axis=0))["REFERENCE"] == 100


@pytest.mark.parametrize("width", [2, 10])
def test_bounds_spare_most_rows_once_the_centers_slow_down(gpu_backend, width):
    X = np.random.default_rng(0).random((1000, width)).astype(np.float32)
    lloyd, _ = start_lloyd(gpu_backend, X, X[:4].astype(np.float64))
    listed = []
    while lloyd.status().outcome == 0:
        lloyd.update(lloyd.assign())
        listed.append(list_lengths(lloyd._assigner)[lloyd._assigner.first_tier.name])
    assert listed[0] == 1000
    assert max(listed[-3:]) < 300


def assert_predicts_in_float32(emulator):
    X, C = near_ties(200, 20, 70, np.float32)
    model = gpuclust.KMeans(70, device="cuda")
    model.cluster_centers_ = C
    assert_array_equal(model.predict(X), brute_labels(X, C))
    assert "assign_tiles" in emulator.log.kernels
    assert not {"assign_half", "halve_rows"} & set(emulator.log.kernels)


@pytest.mark.filterwarnings("error")
def test_sm_75_starts_at_the_float32_tier(emulator):
    emulator.card.compute_capability = (7, 5)
    assert_predicts_in_float32(emulator)


@pytest.mark.parametrize(
    "spoil",
    [lambda sums: sums[:, ::-1], lambda sums: sums.astype(np.float16), lambda sums: sums * np.nan],
    ids=["layout", "precision", "nan"],
)
def test_tensor_cores_that_fail_the_known_answer_are_left_out_with_one_warning(emulator, monkeypatch, spoil):
    multiply = module("halves").MULTIPLY_ONE_TILE

    def faulty(*arguments):
        multiply(*arguments)
        arguments[-1].set(np.ascontiguousarray(spoil(arguments[-1].get()), np.float32))

    monkeypatch.setattr(module("halves"), "MULTIPLY_ONE_TILE", faulty)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_predicts_in_float32(emulator)
        assert_predicts_in_float32(emulator)
    assert ["known-answer" in str(warning.message) for warning in caught] == [True]


def test_waits_and_downloads_do_not_grow_with_rows_or_clusters(emulator, cupy):
    def log_of_fit(n, k):
        X = cupy.asarray(np.random.default_rng(0).random((n, 12), np.float32))
        forget_devices()
        emulator.log.clear()
        assert gpuclust.KMeans(k, max_iter=3, random_state=0, device="cuda").fit(X).n_iter_ == 3
        return emulator.log.synchronisations, len(emulator.log.kernels), emulator.log.bytes_to_host

    waits, launches, downloaded = log_of_fit(200, 4)
    assert log_of_fit(2000, 4) == (waits, launches, downloaded)
    assert log_of_fit(200, 30)[:2] == (waits, launches + 4 * (30 - 4))  # four launches a seed
