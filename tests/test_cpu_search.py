"""The CPU's two routes through a table, each forced on inputs that would take the other."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpuclust.backends import list_limits, threads
from gpuclust.backends.cpu import assignment, team
from gpuclust.backends.cpu.backend import CpuBackend
from gpuclust.backends.cpu.search import sweep, sweep_forest, table, walk, walk_nearest
from tests.oracles import as_rows
from tests.test_primitives_distances import EUCLIDEAN, cloud
from tests.test_primitives_search import Case, blobs, small_integers

pytestmark = pytest.mark.cpu
CPU = CpuBackend()


@pytest.fixture(params=["walk", "sweep"])
def _each_route(request, monkeypatch):
    monkeypatch.setattr(table._Question, "should_sweep", lambda *_, **__: request.param == "sweep")


def count_runs(monkeypatch, owner):
    runs, run = [], owner.run

    def counted(self, *arguments):
        runs.append(self)
        run(self, *arguments)

    monkeypatch.setattr(owner, "run", counted)
    return runs


TABLES = {
    "one column": lambda: cloud(700, 1, np.float64),
    "groups": lambda: blobs(1500, 12, np.float32, n_groups=30),
    "tight groups": lambda: blobs(600, 20, np.float64, 1e-9, n_groups=5),
    "ties": lambda: small_integers(900, 9, 1),
    "equal rows": lambda: np.repeat(cloud(6, 7, np.float32), 90, axis=0),
    "outliers": lambda: np.vstack([blobs(500, 9, np.float64), cloud(5, 9, np.float64) * 1e25]),
}


@pytest.mark.usefixtures("_each_route")
@pytest.mark.parametrize("name", TABLES)
def test_both_routes_agree_with_brute_force(name):
    case = Case(CPU, TABLES[name]())
    case.check_all()
    case.check_forest()
    case.check_nearest(130)


@pytest.mark.usefixtures("_each_route")
@pytest.mark.parametrize("lightest", [None, 0, -3])
def test_counts_too_large_to_note(lightest):
    case = Case(CPU, blobs(900, 6, np.float32, spread=0.5, n_groups=3))
    weights = None if lightest is None else np.random.default_rng(0).integers(lightest, 6, 900)
    case.check_components(case.radius_for(200), 200 if lightest is None else 350, weights)


@pytest.mark.parametrize("pairs_per_row", [0, 1000])
def test_sweeps_by_tree_and_by_pair_of_trees(monkeypatch, pairs_per_row):
    monkeypatch.setattr(table._Question, "should_sweep", lambda *_, **__: True)
    monkeypatch.setattr(sweep_forest, "_PAIRS_PER_ROW", pairs_per_row)
    case = Case(CPU, blobs(1600, 16, np.float32, spread=0.05, n_groups=40))
    floors, sweeps = case.check_kth_keys(3), count_runs(monkeypatch, sweep.Sweeper)
    case.check_forest(floors)
    assert len(sweeps) == 1 if pairs_per_row else len(sweeps) > 1


@pytest.mark.usefixtures("_each_route")
def test_threads_do_not_show():
    x, results = as_rows(CPU, small_integers(6000, 8, 4)), []
    for n_jobs in (1, None, None):
        with threads.limited_to(n_jobs):
            search = CPU.search(x, EUCLIDEAN)
            results.append(
                [*search.k_nearest(None, 7, np.dtype("f8")), *search.radius_components(3.0, None, 4)]
            )
    for other in results[1:]:
        for got, want in zip(other, results[0], strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("make", "is_swept"),
    [
        (lambda: cloud(8000, 50, np.float32), True),
        (lambda: cloud(30_000, 2, np.float32) @ cloud(2, 10, np.float32), False),
        (lambda: np.ones((8000, 50), np.float32), False),
        (lambda: blobs(4000, 50, np.float64, 1e-8), False),
    ],
    ids=["wide", "a plane in ten columns", "equal rows", "tight groups"],
)
def test_the_route_follows_the_data(monkeypatch, make, is_swept):
    sweeps = count_runs(monkeypatch, sweep.Sweeper)
    CPU.search(as_rows(CPU, make()), EUCLIDEAN).kth_keys(5)
    assert bool(sweeps) == is_swept


@pytest.mark.parametrize("kind", ["crowded", "sparse", "equal", "outlier"])
def test_walks_take_steps_in_proportion_to_the_rows(monkeypatch, kind):
    walkers = count_runs(monkeypatch, walk.Walker)

    def steps_per_row(count):
        X = np.random.default_rng(0).random((count, 2)) * (kind != "equal")
        X[0] = 1e15 if kind == "outlier" else X[0]
        search = CPU.search(as_rows(CPU, X), EUCLIDEAN)
        walkers.clear()
        search.radius_components(0.09 if kind == "crowded" else 4 / count, None, 5)
        forest = search.forest(search.kth_keys(5))
        while forest.join_nearest() > 1:
            pass
        return sum(walker.n_steps for walker in set(walkers)) / count

    assert steps_per_row(100_000) < 1.5 * steps_per_row(10_000)


def test_a_walk_that_turns_costly_returns_to_python_and_can_be_stopped(monkeypatch):
    """A crowd of equal rows comes first in the tree, so the stretches have grown when the others begin."""
    X = np.vstack([np.full((40_000, 40), -1e3, np.float32), cloud(6000, 40, np.float32)])
    search = CPU.search(as_rows(CPU, X), EUCLIDEAN)
    question, visitor = table._Question(search, None), walk_nearest.Nearest.of(len(X), 2, keeps_all=False)
    with threads.limited_to(1):
        walker = walk.Walker(question.walk, visitor, walk_nearest.Nearest.list_size_for(2))

    def interrupt(_seconds):
        raise KeyboardInterrupt

    visitor.keys.fill(-1)
    monkeypatch.setattr(team, "time", SimpleNamespace(sleep=interrupt))
    with pytest.raises(KeyboardInterrupt):
        walker.run()
    walker._team._kernel(walker._team._board, 0, walker._job)  # finds no task left
    assert 40_000 <= np.count_nonzero(visitor.keys >= 0) < 45_000


def test_long_lists_for_the_kth_keys_come_in_batches(monkeypatch):
    monkeypatch.setattr(table._Question, "should_sweep", lambda *_, **__: True)
    monkeypatch.setattr(list_limits, "_MOST_ENTRIES", 0)
    monkeypatch.setattr(list_limits, "_BATCH_ENTRIES", 130 * 140)
    case = Case(CPU, blobs(300, 9, np.float32))
    case.check_forest(case.check_kth_keys(140))
    assert case.search._lists[0].shape[1] < 20


def test_float32_zeros_beside_centres_too_small_for_float32():
    centers = np.array([[3e-55, 0], [1e-55, 0]])
    assert assignment.nearest_center(as_rows(CPU, np.zeros((3, 2), np.float32)), centers).tolist() == [1] * 3
