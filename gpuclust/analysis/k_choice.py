"""`choose_k`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils._param_validation import validate_params

from gpuclust.algorithms.k_sweep import refined
from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.scores import calinski_harabasz, davies_bouldin
from gpuclust.analysis.gap import one_standard_error_pick
from gpuclust.analysis.k_verdict import judge
from gpuclust.analysis.knee import knee
from gpuclust.analysis.result import Result
from gpuclust.analysis.sweep import SWEEP_PARAMETERS, Sweep, Swept
from gpuclust.analysis.valleys import Landscape
from gpuclust.backends.overlay import Overlay
from gpuclust.backends.protocol import Array, Rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SCORES = ["inertia", "silhouette", "calinski_harabasz", "davies_bouldin"]


@dataclass(repr=False, eq=False)
class KChoice(Result):
    """What `choose_k` returns."""

    table: pd.DataFrame
    best_k: int
    verdict: str
    picks: dict[str, int | None]
    notes: list[str]
    labels: Array
    centers: dict[int, np.ndarray]
    sample_size: int
    device: str

    def sentences(self) -> list[str]:
        picks = ", ".join(f"{method} {k}" for method, k in self.picks.items() if k is not None)
        return [self.verdict, *self.notes, f"Each method's pick: {picks}."]

    def plot(self, ax: "Axes | None" = None, score: str = "inertia") -> "Axes":
        """Draw one column of the table against k."""
        from gpuclust import plot

        return plot.gap(self, ax=ax) if score == "gap" else plot.elbow(self, score=score, ax=ax)


@validate_params(SWEEP_PARAMETERS, prefer_skip_nested_validation=True)
def choose_k(
    X: Any,
    ks: Iterable[int] = range(1, 11),
    *,
    n_init: int = 10,
    n_refs: int = 10,
    reference: str = "box",
    sample_size: int | None = 20_000,
    random_state: Any = None,
    device: str = "auto",
) -> KChoice:
    """Run k-means for each k, score the results, and say how many clusters the data supports.

    The usual scores pick some k on any data. `best_k` instead counts the groups that have a valley of low
    density between them, so it is 1 for a single cloud of any shape.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
        Numbers on comparable scales, such as `TableEncoder` makes.
    ks : iterable of int, default=range(1, 11)
    n_init : int, default=10
        Starts of k-means++ for each k, on the data and on each reference.
    n_refs : int, default=10
        Uniform references for the gap statistic. They take most of the time.
    reference : {"box", "pca"}, default="box"
        Whether they fill the range of the columns, or that of the principal components.
    sample_size : int or None, default=20_000
        The most rows for the starts, silhouettes, gaps and valleys. The best start is then refined on all
        rows, which give the other scores. None means no limit, and time that grows as the rows squared.
    random_state : int, RandomState or None, default=None
        With an int and no sampling, each fit is that of `KMeans(k, n_init=n_init, random_state=...)`.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Returns
    -------
    KChoice
        `table` has a row for each k: `inertia`, `silhouette`, `calinski_harabasz`, `davies_bouldin`, `gap`,
        `gap_error`, and `groups`, the number of separated groups among the k clusters. `best_k` is the
        most groups found, there or along one column, even if `ks` lacks it. `verdict` says so in a sentence,
        `notes` qualify it, and `picks` holds each method's k. `labels` are those of k-means with `best_k`,
        `centers[k]` are the centres for each k, and `sample_size` counts the sampled rows.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from gpuclust import choose_k
    >>> X, _ = make_blobs(300, centers=3, random_state=42)
    >>> choice = choose_k(X, range(1, 6), n_refs=3, random_state=0)
    >>> choice.best_k, choice.picks["silhouette"]
    (3, 3)
    """
    sweep = Sweep(X, ks, n_init, n_refs, reference, sample_size, random_state)
    names = list(getattr(X, "columns", range(sweep.table.values.shape[1])))
    return sweep.run("choose_k", lambda swept, progress: _choose(sweep, swept, names, progress), device)


def _choose(sweep: Sweep, swept: Swept, names: Sequence[Any], progress: Progress) -> KChoice:
    whole, sample, backend = swept.whole, swept.sample, swept.whole.x.backend
    landscape = Landscape(swept.host_rows, sweep.seed)
    table = pd.DataFrame(np.nan, swept.gaps.index, _SCORES).join(swept.gaps).assign(groups=1)
    inertias, centers, sample_labels = [], {}, {}
    progress.begin("scoring", len(sweep.ks))
    for k, fit in swept.fits.items():
        labels = backend.download(fit.labels)
        table.loc[k, "groups"] = landscape.count_groups(labels)
        if sample is not whole:
            fit = refined(whole, fit.centers)
            labels = backend.download(backend.nearest_center(sample.x, fit.centers))
        inertias.append(fit.inertia)
        centers[k] = fit.centers
        if k > 1 and not fit.has_empty_cluster:
            table.loc[k, "calinski_harabasz"] = calinski_harabasz(whole.x, fit.labels, k)
            table.loc[k, "davies_bouldin"] = davies_bouldin(whole.x, fit.labels, k)
            if labels.min() < labels.max():
                sample_labels[k] = np.unique(labels, return_inverse=True)[1]
        progress.reach(len(centers))
    table["inertia"] = [whole.callers_inertia(inertia) for inertia in inertias]
    if sample_labels:
        table.loc[list(sample_labels), "silhouette"] = _mean_silhouettes(
            sample.x, list(sample_labels.values())
        )

    picks = _picks(table, np.array(inertias))
    favourite = picks["silhouette"]
    if favourite and landscape.separates_all(sample_labels[favourite]):
        table.loc[favourite, "groups"] = sample_labels[favourite].max() + 1
    best_k, verdict, notes = judge(table, picks, landscape, sample_labels, names)
    notes += sweep.notes
    if 0 in inertias:
        notes.append(f"No inertia is left at k={sweep.ks[inertias.index(0)]}: X has no more distinct rows.")
    if sample is not whole:
        notes.append(
            f"Starts, silhouettes, gaps and groups used a random sample of {sweep.n_sampled:,} of the "
            f"{sweep.n_rows:,} rows; the centres and the other scores used all."
        )
    if best_k not in centers:
        centers[best_k] = refined(whole, sweep.fit(sample, best_k).centers).centers
    labels = sweep.table.hand_back(backend.nearest_center(whole.x, centers[best_k]))
    centers = {k: whole.callers_centers(found, sweep.table.values.dtype) for k, found in centers.items()}
    return KChoice(table, best_k, verdict, picks, notes, labels, centers, sweep.n_sampled, backend.name)


def _mean_silhouettes(x: Rows, clusterings: list[np.ndarray]) -> list[float]:
    scores = x.backend.overlay_silhouettes(x, Overlay.of(clusterings), x.values.dtype)
    return [x.backend.total(scores[place], None) / x.count for place in range(len(clusterings))]


def _picks(table: pd.DataFrame, inertias: np.ndarray) -> dict[str, int | None]:
    def highest(scores: pd.Series) -> int | None:
        return int(scores.idxmax()) if scores.notna().any() else None

    elbow = knee(table.index.to_numpy(), inertias)
    return {
        "elbow": None if elbow is None else int(table.index[elbow]),
        "silhouette": highest(table["silhouette"]),
        "calinski_harabasz": highest(table["calinski_harabasz"]),
        "davies_bouldin": highest(-table["davies_bouldin"]),
        "gap": one_standard_error_pick(table),
    }
