"""`suggest_eps`."""

import itertools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils._param_validation import validate_params

from gpuclust.algorithms.progress import Progress
from gpuclust.analysis.knee import knee
from gpuclust.analysis.result import Result, counted
from gpuclust.analysis.sampling import POSITIVE
from gpuclust.backends.protocol import Backend
from gpuclust.estimators.keys import searchable
from gpuclust.estimators.measure import Measure
from gpuclust.estimators.tables import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORE_SHARES = 0.3, 0.5, 0.65, 0.8, 0.9, 0.97  # of the rows that each candidate makes core
_PAST_KNEE = 1, 1.4, 2
_STEADY = 1.15  # the factor in eps over which a count of clusters must hold
_OUTLIER_SHARE = 0.01
_SIZEABLE = 0.02  # of the rows
_CRUMB_ROWS = 10
_MOST_LEFT_OUT = 0.3  # of the rows, as noise or in crumbs


class _Trial(NamedTuple):
    n_clusters: int
    n_sizeable: int
    noise_share: float
    largest_share: float
    sizeable_share: float

    @classmethod
    def of(cls, labels: np.ndarray) -> "_Trial":
        shares = np.bincount(labels + 1) / len(labels)
        noise, clusters = shares[0], shares[1:]
        largest = clusters.max(initial=0)
        # Among clusters that are all small, none is a crumb.
        least = max(min(_SIZEABLE, largest / 10), min(_CRUMB_ROWS / len(labels), largest / 2))
        sizeable = clusters[clusters >= least]
        return cls(len(clusters), len(sizeable), noise, largest, sizeable.sum())


@dataclass(repr=False, eq=False)
class EpsSuggestion(Result):
    """What `suggest_eps` returns."""

    table: pd.DataFrame
    eps: float
    knee: float
    min_samples: int
    distances: np.ndarray
    verdict: str
    device: str

    def sentences(self) -> list[str]:
        return [self.verdict, f"The knee of the k-distance curve is at {self.knee:.3g}."]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from gpuclust import plot

        return plot.k_distance(self, ax=ax)


@validate_params({"min_samples": [POSITIVE, None], "metric": [str]}, prefer_skip_nested_validation=True)
def suggest_eps(
    X: Any, min_samples: int | None = None, *, metric: str = "euclidean", device: str = "auto", **kwds: Any
) -> EpsSuggestion:
    """Try DBSCAN at the knee of the k-distance curve and at a few values round it, on all rows.

    The knee alone can merge neighbouring groups or shatter thin ones. So `eps` is the largest candidate that
    gives the most sizeable clusters, among counts that hold while eps grows by 15% and that keep 70% of the
    rows. If there is no such count above one, it is the knee.

    Parameters
    ----------
    X : array of shape (n_samples, n_features), or (n_samples, n_samples) if precomputed
    min_samples : int, default=None
        As in `DBSCAN`, from 2 up. None means twice the number of columns, but at most half of the rows.
    metric : str, default="euclidean"
        One that `pairwise_distances` computes itself, or "precomputed".
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    **kwds
        The metric's options.

    Returns
    -------
    EpsSuggestion
        `table` has a row for each candidate eps: `n_clusters`, `n_sizeable` (all but those that are tiny
        beside the largest), `noise_share` and `largest_share`. `eps` is the one to try first, with
        `min_samples`, and `verdict` says what it finds. `distances` is the curve: the least eps at which each
        row is core, sorted. `knee` is where it bends.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gpuclust import DBSCAN, suggest_eps
    >>> X, _ = make_moons(400, noise=0.05, random_state=0)
    >>> found = suggest_eps(X)
    >>> int(DBSCAN(found.eps, min_samples=found.min_samples).fit(X).labels_.max()) + 1
    2
    """
    measure, table = Measure.of(metric, kwds), Table.of(X)
    if not measure.is_ours(table):
        raise ValueError(f"suggest_eps does not support metric={metric!r} with these options. Precompute it.")
    measure.check_shape(table)
    n_rows, width = table.values.shape
    if min_samples is None and measure.is_precomputed:
        raise ValueError("Give min_samples: precomputed distances have no columns to derive it from.")
    needed = usual_min_samples(n_rows, width) if min_samples is None else int(min_samples)
    if not 2 <= needed <= n_rows:
        raise ValueError(f"min_samples={needed} must be from 2 to the number of rows, which is {n_rows}.")

    def job(backend: Backend) -> EpsSuggestion:
        (x,), scale = searchable(measure.metric, table.place(backend))
        search, trials = backend.search(x, scale.metric), {}
        distances = np.sort(scale.to_distances(backend.download(search.kth_keys(needed))))
        if distances[-1] == 0:
            raise ValueError(
                f"Every row has {needed - 1} equal rows or more, so any eps makes all of them core. "
                "Drop the duplicates, or raise min_samples."
            )
        bend, candidates = _candidates(distances)
        with Progress("suggest_eps") as progress:
            progress.begin("trying", len(candidates))
            for eps in candidates:
                labels = search.radius_components(float(scale.to_keys(eps)), None, needed).labels
                trials[eps] = _Trial.of(backend.download(labels))
                progress.reach(len(trials))
        steady = _preferred(trials)
        eps = steady or _rounded_up(bend)
        found = pd.DataFrame(trials.values(), pd.Index(trials, name="eps")).drop(columns="sizeable_share")
        verdict = _verdict(eps, needed, trials[eps], steady is not None)
        return EpsSuggestion(found, eps, bend, needed, distances, verdict, backend.name)

    return measure.compute(job, device, table, passes=1 + len(_CORE_SHARES) + len(_PAST_KNEE))


def usual_min_samples(n_rows: int, width: int) -> int:
    return max(2, min(2 * width, n_rows // 2))


def _candidates(distances: np.ndarray) -> tuple[float, list[float]]:
    """The knee, and the values to try, with three digits."""
    apart = distances[distances > 0]
    body = apart[: math.ceil((1 - _OUTLIER_SHARE) * len(apart))]  # one far row would drag the knee along
    place = knee(np.arange(len(body)), body)
    bend = float(body[-1 if place is None else place])
    values = [*np.quantile(apart, _CORE_SHARES, method="lower"), *(bend * factor for factor in _PAST_KNEE)]
    return bend, sorted({_rounded_up(value) for value in values})


def _rounded_up(value: float) -> float:
    """Strictly up, since on a grid many rows lie at just this distance."""
    return float(f"{value + 0.51 * 10.0 ** (math.floor(math.log10(value)) - 2):.3g}")


def _preferred(trials: dict[float, _Trial]) -> float | None:
    def n_found(eps: float) -> int:
        trial = trials[eps]
        return trial.n_sizeable if trial.sizeable_share >= 1 - _MOST_LEFT_OUT else 0

    runs = [list(run) for count, run in itertools.groupby(trials, n_found) if count > 1]
    # Any cloud crumbles as eps shrinks, but into another number of pieces at each step.
    steady = [run[-1] for run in runs if run[-1] >= _STEADY * run[0]]
    return max(reversed(steady), key=n_found, default=None)


def _verdict(eps: float, min_samples: int, trial: _Trial, is_steady: bool) -> str:
    crumbs = trial.n_clusters - trial.n_sizeable
    found = counted(trial.n_sizeable, "cluster") + (f" and {counted(crumbs, 'tiny one')}" if crumbs else "")
    outcome = f"eps={eps:g} with min_samples={min_samples} finds {found}, with {trial.noise_share:.1%} noise."
    if is_steady:
        return outcome
    return f"No eps tried splits the data steadily while keeping most of its rows; at the knee, {outcome}"
