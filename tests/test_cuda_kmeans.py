"""What k-means on a GPU owes to its design and no result shows: which tier works, and when the host waits."""

import importlib
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuclust
from tests.emulator import forget_devices
from tests.kmeans_cases import REALS, STRAINS, brute_labels, mixture, near_ties, strained
from tests.oracles import as_rows, reference_distances
from tests.test_primitives_lloyd import assert_follows_brute_force, start_lloyd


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


@pytest.mark.parametrize("dtype", REALS)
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


@pytest.fixture
def shortlisting_backend(tensor_backend, monkeypatch):
    monkeypatch.setattr(module("assignment"), "LEAST_VALUES_TO_SHORTLIST", 0)
    return tensor_backend


def test_many_centers_leave_almost_nothing_to_float32(tensor_backend):
    rng = np.random.default_rng(0)
    X, C = rng.normal(size=(600, 128)).astype(np.float32), 0.1 * rng.normal(size=(300, 128))
    handed = rows_handed_on(tensor_backend, X, C)
    assert handed["SHORTLIST"] >= 10
    assert handed["FLOAT"] <= 1


@pytest.mark.sanitize
@pytest.mark.parametrize(("copies", "n_tied", "n_left"), [(3, 38, 0), (8, 38, 0), (9, 38, 38), (3, 300, 262)])
def test_shortlists_hold_eight_centers_for_one_row_in_eight(shortlisting_backend, copies, n_tied, n_left):
    rng = np.random.default_rng(copies)
    C = rng.normal(size=(270, 40))
    C[rng.choice(np.arange(1, 269), copies - 1, replace=False)] = C[-1] + 1e-9 * C[: copies - 1]
    X = C[np.where(np.arange(300) < n_tied, -1, 0)] + 0.3 * rng.normal(size=(300, 40))
    handed = rows_handed_on(shortlisting_backend, X, C)
    assert (handed["SHORTLIST"], handed["FLOAT"]) == (n_tied, n_left)


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 11), (np.float64, 40)])
@pytest.mark.parametrize("strain", STRAINS)
def test_lloyd_with_shortlists_on_hard_tables(shortlisting_backend, dtype, width, strain):
    X, C = strained(strain, 100, width, 18, dtype)
    C[8:16] = C[:8] * (1 - 1e-5)  # rivals that share a lane, which no pair can name
    assert_follows_brute_force(shortlisting_backend, X, C, n_iterations=3)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("width", [3, 40])
def test_no_gap_exceeds_the_true_lead(shortlisting_backend, dtype, width):
    """A bound that is slightly wrong would seldom change a label."""
    tables = [strained(strain, 100, width, 20, dtype) for strain in STRAINS]
    for X, C in [*tables, near_ties(300, width, 70, dtype)]:
        lloyd, _ = start_lloyd(shortlisting_backend, X, C)
        lloyd.assign()
        nearest, second = np.sqrt(np.sort(reference_distances(X, C))[:, :2]).T
        scale = lloyd._centers.frame.get()[0]
        assert (lloyd._gaps.get() <= (second - nearest) * scale).all()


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
