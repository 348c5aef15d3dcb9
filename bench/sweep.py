"""Races on tiny, medium and large tables, of kinds, types and layouts that change with the seed.

No call should be slower than its peer by more than a millisecond. From `_MEDIUM` rows on, a job's own target
applies too.
"""

import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.data import GENERATED, Input, Shape
from bench.race import NOTICEABLE_SECONDS, Race

_MEDIUM = 4000
_DTYPES = "float32", "float64", "float32", "float64", "int64"
_LAYOUTS = "C", "C", "Fortran", "DataFrame"


class Job(NamedTuple):
    name: str
    build: Callable[[Input, int], Any]
    sizes: Sequence[tuple[int, int, int]]  # rows, columns, k
    target: Any = 1  # or a function of the input
    metrics: Sequence[str] = ("euclidean",)  # each size is raced with each
    takes_weights: bool = False


def sweep(jobs: list[Job], seed: int, most_rows: int) -> Iterator[Race]:
    for job in jobs:
        for given in _inputs(job, seed):
            given = given._replace(shape=given.shape.shrunk(most_rows))
            target = job.target(given) if callable(job.target) else job.target
            target = target if given.shape.rows >= _MEDIUM else min(target, 1)
            build = partial(job.build, given, seed)
            yield Race(f"sweep: {job.name}", str(given), target, build, grace_seconds=NOTICEABLE_SECONDS)


def _inputs(job: Job, seed: int) -> Iterator[Input]:
    """Each trait goes round its values in an order of its own, so a job meets them all."""
    random = np.random.default_rng([seed, zlib.crc32(f"{job.name} {job.metrics}".encode())])
    traits = GENERATED, _DTYPES, _LAYOUTS, (False, False, job.takes_weights)
    rounds = (itertools.cycle(random.permutation(values).tolist()) for values in traits)
    cases = itertools.product(job.metrics, job.sizes)
    for (metric, (rows, columns, k)), kind, dtype, layout, is_weighted in zip(cases, *rounds, strict=False):
        shape = Shape(kind, int(rows * random.uniform(1, 1.1)), columns, k)
        yield Input(shape, "float64" if metric == "haversine" else dtype, metric, layout, is_weighted)
