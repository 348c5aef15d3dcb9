"""`gap_statistic`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils._param_validation import validate_params

from gpuclust.analysis.result import Result
from gpuclust.analysis.sweep import SWEEP_PARAMETERS, Sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def one_standard_error_pick(table: pd.DataFrame) -> int:
    """The least k whose gap is within a standard error of the next one's, or above it; else the last."""
    gap, error = table["gap"].to_numpy(), table["gap_error"].to_numpy()
    still_rises = np.append(gap[:-1] < gap[1:] - error[1:], False)
    return int(table.index[still_rises.argmin()])


@dataclass(repr=False, eq=False)
class GapStatistic(Result):
    """What `gap_statistic` returns."""

    table: pd.DataFrame
    best_k: int
    notes: list[str]
    sample_size: int
    device: str

    def sentences(self) -> list[str]:
        return [f"The gap statistic picks k={self.best_k} by the one-standard-error rule.", *self.notes]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from gpuclust import plot

        return plot.gap(self, ax=ax)


@validate_params(SWEEP_PARAMETERS, prefer_skip_nested_validation=True)
def gap_statistic(
    X: Any,
    ks: Iterable[int] = range(1, 11),
    *,
    n_init: int = 10,
    n_refs: int = 10,
    reference: str = "box",
    sample_size: int | None = 20_000,
    random_state: Any = None,
    device: str = "auto",
) -> GapStatistic:
    """Compare the inertia of k-means with that on uniform noise (Tibshirani, Walther and Hastie 2001).

    Data that is skewed or categorical is not uniform either, and so can pass for clustered. `choose_k`
    reports this statistic too, but does not rest on it.

    Parameters
    ----------
    X, ks, n_init, n_refs, reference, sample_size, random_state, device
        As in `choose_k`.

    Returns
    -------
    GapStatistic
        `table` has a row for each k, with `gap`, the references' mean log inertia less the data's, and its
        standard error `gap_error`. `best_k` is the least k whose gap is at least the next one's less its
        error. `sample_size` counts the rows used, and `plot()` draws the curve.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from gpuclust import gap_statistic
    >>> X, _ = make_blobs(300, centers=3, random_state=42)
    >>> gap_statistic(X, range(1, 6), n_init=2, random_state=0).best_k
    3
    """
    sweep = Sweep(X, ks, n_init, n_refs, reference, sample_size, random_state)
    gaps, ran_on = sweep.run(
        "gap_statistic", lambda swept, _: (swept.gaps, swept.whole.x.backend.name), device
    )
    best_k, notes = one_standard_error_pick(gaps), sweep.notes
    if len(gaps) > 1 and best_k == sweep.ks[-1]:
        notes.append("The gap still rises at the largest k tried, so this is only a lower bound.")
    if sweep.n_sampled < sweep.n_rows:
        notes.append(f"It used a random sample of {sweep.n_sampled:,} of the {sweep.n_rows:,} rows.")
    return GapStatistic(gaps, best_k, notes, sweep.n_sampled, ran_on)
