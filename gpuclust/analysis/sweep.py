"""The sweep over k that `choose_k` and `gap_statistic` share."""

import itertools
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils._param_validation import StrOptions

from gpuclust.algorithms.k_sweep import best_of, reference_inertias
from gpuclust.algorithms.kmeans import Clustering
from gpuclust.algorithms.problem import Problem
from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.weights import UNWEIGHTED
from gpuclust.analysis.sampling import POSITIVE, SAMPLE_SIZE, sampled_rows, seed_of
from gpuclust.backends.protocol import Backend
from gpuclust.estimators.tables import Table, compute, rescaled, safe_exponent

SWEEP_PARAMETERS = {
    "ks": [Iterable],
    "n_init": [POSITIVE],
    "n_refs": [POSITIVE],
    "reference": [StrOptions({"box", "pca"})],
    "sample_size": SAMPLE_SIZE,
    "random_state": ["random_state"],
}
_MOST_KS = 1000
_USUAL_ITERATIONS = 30
_BYTES_PER_ROW = 96


class Swept(NamedTuple):
    whole: Problem
    sample: Problem  # `whole` itself if all rows fit
    host_rows: np.ndarray  # of the sample
    fits: dict[int, Clustering]  # to the sample
    gaps: pd.DataFrame


class Sweep:
    """k-means for each k on a sample of a table, and on references of the sample's size."""

    def __init__(
        self,
        X: Any,
        ks: Iterable[int],
        n_init: int,
        n_refs: int,
        reference: str,
        sample_size: int | None,
        random_state: Any,
    ) -> None:
        self.table, self.seed = Table.of(X), seed_of(random_state)
        self._n_init, self._n_refs, self._is_rotated = int(n_init), int(n_refs), reference == "pca"
        self.n_rows = len(self.table.values)
        self._rows = sampled_rows(self.n_rows, sample_size, self.seed)
        self.n_sampled = self.n_rows if self._rows is None else len(self._rows)
        asked = list(itertools.islice(ks, _MOST_KS + 1))
        if len(asked) > _MOST_KS:
            raise ValueError(f"ks may hold at most {_MOST_KS:,} values. Try a coarser range first.")
        if not asked or not all(isinstance(k, Integral) and k >= 1 for k in asked):
            raise ValueError(f"ks must hold whole numbers from 1 up, as range(1, 11) does, not {ks!r}.")
        self.ks = sorted({int(k) for k in asked if k < self.n_sampled})
        if not self.ks:
            raise ValueError(f"Each k must be below the number of rows used, which is {self.n_sampled}.")
        self.notes = []
        if max(asked) >= self.n_sampled:
            self.notes.append(f"With {self.n_sampled} rows, no k above {self.n_sampled - 1} was tried.")

    def run[T](self, title: str, finish: Callable[[Swept, Progress], T], device: str) -> T:
        def job(backend: Backend) -> T:
            with Progress(title) as progress:
                return finish(self._sweep(backend, progress), progress)

        width = self.table.values.shape[1]
        rows_fitted = self.n_sampled * self._n_init * (1 + self._n_refs) + self.n_rows
        operations = _USUAL_ITERATIONS * rows_fitted * (width + 6) * sum(self.ks)
        extra_bytes = self.n_rows * (2 * width + _BYTES_PER_ROW)
        extra_bytes += self.n_sampled * (24 * width + 16 * len(self.ks))
        return compute(job, device, self.table, operations=operations, extra_bytes=extra_bytes)

    def fit(self, problem: Problem, k: int) -> Clustering:
        return best_of(problem, k, self._n_init, self.seed)

    def _sweep(self, backend: Backend, progress: Progress) -> Swept:
        x = self.table.place(backend)
        exponent = safe_exponent(x.extent)
        whole = Problem(rescaled(x, exponent), UNWEIGHTED, exponent)
        sample = whole if self._rows is None else whole.take(self._rows)
        fits = {}
        progress.begin("fitting", len(self.ks))
        for k in self.ks:
            fits[k] = self.fit(sample, k)
            progress.reach(len(fits))
        rows = backend.download(sample.x.values)
        expected = reference_inertias(
            backend, rows, self.ks, self._n_refs, self._is_rotated, self._n_init, self.seed, progress
        )
        with np.errstate(divide="ignore", invalid="ignore"):  # k distinct rows leave no inertia
            ratios = np.log(expected) - np.log([fit.inertia for fit in fits.values()])
            errors = np.log(expected).std(axis=0) * np.sqrt(1 + 1 / self._n_refs)
        gaps = pd.DataFrame({"gap": ratios.mean(axis=0), "gap_error": errors}, pd.Index(self.ks, name="k"))
        return Swept(whole, sample, rows, fits, gaps)
