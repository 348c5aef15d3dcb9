"""The races of hierarchical clustering, with their targets."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import gpuclust
from bench import gpu
from bench.data import Input, Shape, load, mixture
from bench.engine_races import FASHION, LETTER, PLACES, SHUTTLE
from bench.linkage_checks import check_tree
from bench.linkage_contestants import linkage, our_linkage
from bench.race import OURS, Contestant, Field, Race

_WARD = [
    *(mixture(20_000, 3, 10), PLACES._replace(rows=20_000), mixture(7_000, 48, 10)),
    *(LETTER._replace(rows=6_000), SHUTTLE._replace(rows=6_000), FASHION._replace(rows=2_000)),
    *(mixture(300, 8, 5), mixture(2_000, 16, 10)),
]
_OTHERS = [
    *(mixture(6_000, 3, 10), mixture(5_000, 48, 10), LETTER._replace(rows=5_000)),
    *(FASHION._replace(rows=1_500), mixture(500, 8, 5)),
]
_SINGLE = [mixture(235_000, 2, 10), PLACES, SHUTTLE, mixture(7_000, 48, 10), FASHION._replace(rows=3_000)]
_MILLION, _AWKWARD = mixture(1_000_000, 3, 10), mixture(200_000, 3, 10)
_GPU_SECONDS = [
    ("ward", _MILLION, 2),
    ("ward", mixture(200_000, 128, 100), 5),
    ("average", mixture(80_000, 32, 20), 5),
    ("complete", mixture(40_000, 32, 20), None),
    ("single", _MILLION, None),
]
_MOST_SLOWDOWN = 5  # on awkward rows, against Gaussian ones


def _chain(shape: Shape, seed: int) -> np.ndarray:
    """Gaps that grow steadily."""
    return np.cumsum(1 + np.arange(shape.rows) / shape.rows)[:, None] * np.ones(shape.columns)


def _duplicates(shape: Shape, seed: int) -> np.ndarray:
    return load(shape, "float64", seed)[
        np.random.default_rng(seed).integers(100, size=shape.rows) % shape.rows
    ]


def _lattice(shape: Shape, seed: int) -> np.ndarray:
    sides = [round(shape.rows ** (1 / shape.columns)) + 1] * shape.columns
    return np.column_stack(np.unravel_index(np.arange(shape.rows), sides)).astype(np.float64)


_AWKWARD_ROWS = {"chain": _chain, "duplicates": _duplicates, "lattice": _lattice}


def cpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    jobs = {"ward": _WARD, "average": _OTHERS, "complete": _OTHERS, "centroid": _OTHERS, "single": _SINGLE}
    for method, shapes in jobs.items():
        for given in (Input(shape.shrunk(most_rows), "float64") for shape in shapes if shape.is_available):
            yield Race(
                f"linkage {method}",
                str(given),
                linkage_target(method, given),
                partial(linkage, method, given, seed),
            )
    shape = _MILLION.shrunk(most_rows)
    yield Race(
        "linkage ward",
        f"{shape} float64",
        None,
        partial(_alone, our_linkage, "ward", shape, "float64", seed),
        60,
    )
    yield from _awkward_races(our_linkage, seed, most_rows)


def linkage_target(method: str, given: Input) -> float:
    if method == "ward" and given.shape.columns <= 4 and given.shape.rows >= 20_000:
        return 5
    return 1 if method == "single" else 2


def gpu_races(seed: int, most_rows: int) -> Iterator[Race]:
    for method, whole, seconds in _GPU_SECONDS:
        shape = whole.shrunk(most_rows)
        build = partial(_alone, _on_gpu, method, shape, "float32", seed)
        yield Race(f"linkage {method}", f"{shape} float32", None, build, seconds)
    yield from _awkward_races(_on_gpu, seed, most_rows)


def _awkward_races(ours: Callable, seed: int, most_rows: int) -> Iterator[Race]:
    shape = _AWKWARD.shrunk(most_rows)

    def contestants(make: Callable) -> Field:
        gaussian = np.random.default_rng(seed).standard_normal((shape.rows, shape.columns))
        return {OURS: ours(make(shape, seed), "ward"), "Gaussian rows": ours(gaussian, "ward")}

    for name, make in _AWKWARD_ROWS.items():
        table = f"{name} {shape.rows:,}x{shape.columns} float64"
        yield Race("linkage ward", table, 1 / _MOST_SLOWDOWN, partial(contestants, make))


def _on_gpu(X: np.ndarray, method: str) -> Contestant:
    call = partial(gpuclust.linkage, gpu.on_device(X), method, device=gpu.DEVICE)
    return gpu.contestant(call, lambda Z: check_tree(X, method, gpu.on_host(Z)))


def _alone(ours: Callable, method: str, shape: Shape, dtype: str, seed: int) -> Field:
    return {OURS: ours(load(shape, dtype, seed), method)}
