"""`compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.utils._param_validation import validate_params

from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.scores import calinski_harabasz, davies_bouldin
from gpuclust.analysis.partial_labels import partial_numbers
from gpuclust.analysis.result import Result
from gpuclust.analysis.sampling import SAMPLE_SIZE, sampled_rows, seed_of
from gpuclust.backends.protocol import Backend, Metric, Rows
from gpuclust.estimators.labels import Numbering
from gpuclust.estimators.tables import Table, compute, rescaled, safe_exponent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MUCH_NOISE = 0.2
_EUCLIDEAN = Metric("euclidean")


@dataclass(repr=False, eq=False)
class Comparison(Result):
    """What `compare` returns."""

    table: pd.DataFrame
    best: Any
    verdict: str
    notes: list[str]
    device: str

    def sentences(self) -> list[str]:
        return [self.verdict, *self.notes]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from gpuclust.plot.bars import comparison_bars

        return comparison_bars(self.table, ax)


@validate_params(
    {"clusterings": [Mapping], "sample_size": SAMPLE_SIZE, "random_state": ["random_state"]},
    prefer_skip_nested_validation=True,
)
def compare(
    X: Any,
    clusterings: Mapping[Any, Any],
    truth: Any = None,
    *,
    sample_size: int | None = 20_000,
    random_state: Any = 0,
    device: str = "auto",
) -> Comparison:
    """Score several clusterings of the same rows, and rank them without rewarding dropped rows.

    Leaving the awkward rows out as noise raises any internal score. So the ranking goes by
    `overall_silhouette`, in which every row counts: a noise row joins the cluster of its nearest clustered
    row, and scores what it gets there, but never above 0.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    clusterings : dict
        From a name to labels of shape (n_samples,), or to a fitted model. Negative or missing means noise.
    truth : array of shape (n_samples,), default=None
        Known classes. Rows where it is missing, or -1, are left out of `ari` and `nmi`.
    sample_size : int or None, default=20_000
        The most rows for the silhouettes; the same rows for every clustering.
    random_state : int, RandomState or None, default=0
        Decides that sample.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"

    Returns
    -------
    Comparison
        `table` has a row for each clustering, best first: `n_clusters`, `noise_share`,
        `overall_silhouette`, and then `silhouette`, `calinski_harabasz` and `davies_bouldin` of the clustered
        rows alone. They are NaN with fewer than two clusters. With `truth`, `ari` and `nmi` follow, for which
        each noise row is a cluster of its own. `best` is the first name, or None if none can be scored.

    Examples
    --------
    >>> from gpuclust import compare
    >>> X = [[0], [1], [3], [10], [12], [13]]
    >>> result = compare(X, {"picky": [0, 0, -1, -1, 1, 1], "all": [0, 0, 0, 1, 1, 1]})
    >>> result.best, result.table["silhouette"].idxmax()
    ('all', 'picky')
    """
    if not clusterings:
        raise ValueError("clusterings is empty. Pass a dict from names to labels.")
    table = Table.of(X)
    n_rows, width = table.values.shape
    numbers = {
        name: partial_numbers(getattr(labels, "labels_", labels), n_rows, f"The clustering {name!r}")[1]
        for name, labels in clusterings.items()
    }
    classes = None if truth is None else partial_numbers(truth, n_rows, "truth", negatives_count=True)[1]
    if classes is not None and np.count_nonzero(classes >= 0) < 2:
        raise ValueError("truth must give the class of two rows or more.")
    sample = sampled_rows(n_rows, sample_size, seed_of(random_state))
    scored = np.arange(n_rows) if sample is None else sample

    def job(backend: Backend) -> tuple[list[dict[str, float]], str]:
        x, records = table.place(backend), []
        x = rescaled(x, safe_exponent(x.extent))
        some = x if sample is None else x.take(sample)
        with Progress("compare") as progress:
            progress.begin("scoring", len(numbers))
            for labels in numbers.values():
                counts = {"n_clusters": int(labels.max()) + 1, "noise_share": (labels < 0).mean()}
                records.append(counts | _silhouettes(some, labels[scored]) | _centroid_scores(x, labels))
                progress.reach(len(records))
        return records, backend.name

    operations = len(numbers) * len(scored) ** 2 * (width + 20)
    extra_bytes = 3 * table.values.nbytes + 64 * n_rows
    records, ran_on = compute(job, device, table, operations=operations, extra_bytes=extra_bytes)
    scores = pd.DataFrame(records, pd.Index(list(numbers), name="clustering", tupleize_cols=False))
    if classes is not None:
        scores[["ari", "nmi"]] = [_agreement(classes, labels) for labels in numbers.values()]
    scores = scores.iloc[np.lexsort((scores["noise_share"], -scores["overall_silhouette"]))]
    best, verdict, notes = _judge(scores)
    if classes is not None and (classes < 0).any():
        notes.append(f"ARI and NMI use the {np.count_nonzero(classes >= 0):,} rows whose class is known.")
    if sample is not None:
        notes.append(f"Silhouettes used a random sample of {len(sample):,} of the {n_rows:,} rows.")
    return Comparison(scores, best, verdict, notes, ran_on)


def _numbering(labels: np.ndarray) -> Numbering | None:
    return Numbering.of(labels) if 1 < len(np.unique(labels)) < len(labels) else None


def _silhouettes(x: Rows, labels: np.ndarray) -> dict[str, float]:
    backend, dtype, is_noise = x.backend, x.values.dtype, labels < 0

    def scores_of(rows: Rows, numbering: Numbering) -> np.ndarray:
        return backend.download(backend.silhouettes(rows, numbering.partition(), _EUCLIDEAN, dtype))

    if (numbering := _numbering(labels[~is_noise])) is None:
        return {"overall_silhouette": np.nan, "silhouette": np.nan}
    kept = x.take(np.flatnonzero(~is_noise))
    overall = own = scores_of(kept, numbering)
    if is_noise.any():
        nearest = backend.search(kept, _EUCLIDEAN).k_nearest(x.take(np.flatnonzero(is_noise)), 1, dtype).rows
        completed = labels.copy()
        completed[is_noise] = labels[~is_noise][backend.download(nearest)[:, 0]]
        overall = scores_of(x, Numbering.of(completed))
        overall[is_noise] = np.minimum(overall[is_noise], 0)
    return {"overall_silhouette": overall.mean(), "silhouette": own.mean()}


def _centroid_scores(x: Rows, labels: np.ndarray) -> dict[str, float]:
    rows = np.flatnonzero(labels >= 0)
    if (numbering := _numbering(labels[rows])) is None:
        return {"calinski_harabasz": np.nan, "davies_bouldin": np.nan}
    kept = x if len(rows) == x.count else x.take(rows)
    arguments = kept, x.backend.upload(numbering.numbers), len(numbering.sizes)
    return {"calinski_harabasz": calinski_harabasz(*arguments), "davies_bouldin": davies_bouldin(*arguments)}


def _agreement(classes: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """As one cluster, noise would earn credit for dropping a class; left out, for dropping the hard rows."""
    classes, labels = classes[classes >= 0], labels[classes >= 0]
    labels = np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels)
    return adjusted_rand_score(classes, labels), normalized_mutual_info_score(classes, labels)


def _judge(scores: pd.DataFrame) -> tuple[Any, str, list[str]]:
    """The best name, the verdict, and notes."""
    names, first, notes = scores.index.tolist(), scores.iloc[0], []
    has_scores = not np.isnan(first["overall_silhouette"])
    flattered = scores["silhouette"].fillna(-1).argmax()
    for place, (name, noise) in enumerate(zip(names, scores["noise_share"], strict=True)):
        if has_scores and place == flattered > 0 and noise > 0:
            notes.append(f"{name!r} has the highest silhouette only by leaving out {noise:.1%} of the rows.")
        elif noise >= _MUCH_NOISE:
            notes.append(f"{name!r} leaves out {noise:.1%} of the rows as noise.")
    if unscored := [repr(name) for name in scores.index[scores["silhouette"].isna()].tolist()]:
        notes.append(
            f"No silhouette for {', '.join(unscored)}: it needs two clusters, and a row with company."
        )
    if "ari" in scores:
        closest = names[scores["ari"].argmax()]
        notes.append(f"{closest!r} agrees best with the known classes (ARI {scores['ari'].max():.3f}).")
    if not has_scores:
        return None, "None of these clusterings can be scored.", notes
    verdict = (
        f"{names[0]!r} ranks first, with a silhouette of {first['overall_silhouette']:.3f} over all rows."
    )
    return names[0], verdict, notes
