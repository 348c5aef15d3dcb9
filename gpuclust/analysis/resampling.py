"""`stability`."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, issparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils._param_validation import HasMethods, Interval, validate_params

from gpuclust.algorithms.progress import Progress
from gpuclust.analysis.partial_labels import partial_numbers
from gpuclust.analysis.result import Result, counted
from gpuclust.analysis.sampling import POSITIVE, seed_of
from gpuclust.backends.device_arrays import cuda_ordinal, to_device
from gpuclust.backends.partitioned.dask_rows import is_dask
from gpuclust.estimators.dask_input import refusal
from gpuclust.estimators.measure import beside
from gpuclust.estimators.tables import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STABLE, _DISSOLVED = 0.85, 0.5
_MOST_NAMED = 10


@dataclass(repr=False, eq=False)
class Stability(Result):
    """What `stability` returns."""

    table: pd.DataFrame
    labels: Any
    agreements: np.ndarray
    verdict: str

    def sentences(self) -> list[str]:
        return [self.verdict, "A stable cluster is repeatable; it may still be a slice of one cloud."]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from gpuclust.plot.bars import stability_bars

        return stability_bars(self.table, self.agreements, _STABLE, ax)


@validate_params(
    {
        "model": [HasMethods("fit_predict")],
        "n_resamples": [POSITIVE],
        "fraction": [Interval(Real, 0, 1, closed="neither")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=False,
)
def stability(
    X: Any,
    model: Any,
    *,
    n_resamples: int = 20,
    fraction: float = 0.8,
    random_state: Any = None,
    device: str | None = None,
) -> Stability:
    """Refit a model on random parts of the rows, and see how well each of its clusters comes back.

    A cluster's agreement with a refit is the largest Jaccard index between it and one of the new clusters,
    among the rows drawn (after Hennig 2007). Rows are drawn without replacement, since repeated rows would
    look dense.

    Parameters
    ----------
    X : whatever the model takes, except a Dask collection
    model : a clusterer, or a pipeline that ends in one
        It is not changed. If it has been fitted to `X`, its `labels_` are the clusters judged; otherwise a
        copy is fitted to all rows. Each refit gets a new `random_state`.
    n_resamples : int, default=20
    fraction : float, default=0.8
        The share of the rows in each refit.
    random_state : int, RandomState or None, default=None
    device : {"auto", "cpu", "cuda", "cuda:N"}, default=None
        None leaves the model's own.

    Returns
    -------
    Stability
        `table` has a row for each cluster: `size`, the mean `agreement`, the `lowest`, and the share of
        refits in which it `dissolved`, to 0.5 or less. It `is_stable` from a mean of 0.85. `agreements` holds
        all values, as (n_resamples, n_clusters), and `labels` are the ones judged.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from gpuclust import KMeans, stability
    >>> X, _ = make_blobs(300, centers=3, random_state=42)
    >>> stability(X, KMeans(3, n_init=3), n_resamples=5, random_state=0).table["agreement"].tolist()
    [1.0, 1.0, 1.0]
    """
    if is_dask(X):
        raise refusal("X")
    if cuda_ordinal(X) is not None:
        X = Table.of(X).values
    elif issparse(X):
        X = X.tocsr()
    elif not hasattr(X, "shape"):
        X = np.array(X, object)  # a list may mix numbers and text
    n_rows, random = X.shape[0], np.random.default_rng(seed_of(random_state))
    last = model[-1] if isinstance(model, Pipeline) else model
    if (labels := getattr(last, "labels_", None)) is None:
        labels = _copy(model, device, random, keeps_seed=True).fit_predict(X)
    names, numbers = partial_numbers(labels, n_rows, "The fitted model")
    if not len(names):
        raise ValueError("The model finds only noise, so there are no clusters to judge.")
    is_square = get_tags(model).input_tags.pairwise or getattr(model, "metric", None) == "precomputed"

    agreements = np.empty((n_resamples, len(names)))
    with Progress("stability") as progress:
        progress.begin("refitting", n_resamples)
        for done in range(n_resamples):
            rows = np.sort(random.choice(n_rows, max(1, int(fraction * n_rows)), replace=False))
            found = _copy(model, device, random).fit_predict(_part(X, rows, is_square))
            others = partial_numbers(found, len(rows), "A refit")[1]
            agreements[done] = _best_jaccards(numbers[rows], others, len(names))
            progress.reach(done + 1)
    drawn = pd.DataFrame(agreements, columns=names.rename("cluster"))
    table = pd.DataFrame(
        {
            "size": np.bincount(numbers[numbers >= 0]),
            "agreement": drawn.mean(),
            "lowest": drawn.min(),
            "dissolved": (drawn <= _DISSOLVED).sum() / drawn.count(),
            "is_stable": drawn.mean() >= _STABLE,
        }
    )
    return Stability(table, labels, agreements, _verdict(table, n_resamples, fraction))


def _copy(model: Any, device: str | None, random: np.random.Generator, keeps_seed: bool = False) -> Any:
    copy = clone(model)
    for name, value in copy.get_params().items():
        own_name = name.rpartition("__")[2]
        if own_name == "random_state" and (value is None or not keeps_seed):
            copy.set_params(**{name: int(random.integers(2**31 - 1))})
        elif own_name == "device" and device is not None:
            copy.set_params(**{name: device})
    return copy


def _part(X: Any, rows: np.ndarray, is_square: bool) -> Any:
    if (ordinal := cuda_ordinal(X)) is None:
        part = _safe_indexing(X, rows)
        return _safe_indexing(part, rows, axis=1) if is_square else part
    with beside(X):
        places = to_device(rows, ordinal)
        return X.take(places, axis=0).take(places, axis=1) if is_square else X.take(places, axis=0)


def _best_jaccards(numbers: np.ndarray, others: np.ndarray, n_clusters: int) -> np.ndarray:
    """NaN for a cluster with no row here. Noise matches nothing."""
    sizes, other_sizes = np.bincount(numbers + 1, minlength=n_clusters + 1)[1:], np.bincount(others + 1)[1:]
    best = np.where(sizes > 0, 0.0, np.nan)
    if (in_both := (numbers >= 0) & (others >= 0)).any():
        shared = coo_array((np.ones(in_both.sum()), (numbers[in_both], others[in_both]))).tocsr().tocoo()
        unions = sizes[shared.row] + other_sizes[shared.col] - shared.data
        np.maximum.at(best, shared.row, shared.data / unions)
    return best


def _verdict(table: pd.DataFrame, n_resamples: int, fraction: float) -> str:
    opening = f"In {counted(n_resamples, 'refit')} on {fraction:.0%} of the rows,"
    shaky = table.index[~table["is_stable"]].tolist()
    if not shaky:
        return f"{opening} every cluster came back, with a mean agreement of {_STABLE} or more."
    listed = ", ".join(map(repr, shaky[:_MOST_NAMED])) + ", ..." * (len(shaky) > _MOST_NAMED)
    return f"{opening} {len(shaky)} of {counted(len(table), 'cluster')} did not come back reliably: {listed}."
