"""Who races in hierarchical clustering on the CPU."""

from functools import partial
from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn import cluster

import gpuclust
from bench.data import Input
from bench.density_checks import compare
from bench.linkage_checks import check_spanning_tree, check_tree
from bench.race import OURS, Contestant, Field, Verdict, installed

_MOST_ROWS_TO_STORE = 25_000  # beyond, a peer that holds every distance cannot win


def our_linkage(X: Any, method: str, metric: str = "euclidean", **options: float) -> Contestant:
    return Contestant(
        partial(gpuclust.linkage, X, method, metric, device="cpu", **options),
        partial(check_tree, np.asarray(X), method, metric=metric, **options),
    )


def linkage(method: str, given: Input, seed: int) -> Field:
    """Precomputed distances come as a condensed vector."""
    X, metric = given.table(seed), given.metric.replace("precomputed", "euclidean")
    ours, fastcluster, calls = our_linkage(X, method, metric, **given.options), installed("fastcluster"), {}
    peer, scipys_name = fastcluster or hierarchy, metric.replace("manhattan", "cityblock")
    reuse = {"preserve_input": False} if fastcluster else {}
    if given.metric == "precomputed":
        condensed = pdist(X)
        ours = ours._replace(call=partial(gpuclust.linkage, condensed, method, device="cpu"))
        calls[peer.__name__] = partial(peer.linkage, condensed, method)
    elif len(X) <= _MOST_ROWS_TO_STORE:
        calls[peer.__name__] = lambda: peer.linkage(pdist(X, scipys_name, **given.options), method, **reuse)
    if fastcluster and given.metric == "euclidean" and method in ("ward", "centroid", "median"):
        calls["fastcluster vector"] = partial(fastcluster.linkage_vector, X, method)
    found = {OURS: ours} | {name: Contestant(call, ours.check) for name, call in calls.items()}
    is_spanned = method == "single" and given.metric == "euclidean" and given.shape.columns > 1
    if is_spanned and (package := installed("quitefastmst")):
        rows = np.ascontiguousarray(X, np.float64)  # it stops at the spanning tree
        tree = Contestant(
            partial(package.mst_euclid, rows), lambda edges: check_spanning_tree(rows, edges[0])
        )
        return {OURS: ours, "quitefastmst": tree}
    return found


def estimator(method: str, given: Input, seed: int) -> Field:
    X, options = given.table(seed), {"n_clusters": given.shape.k, "linkage": method, "metric": given.metric}
    ours = partial(gpuclust.AgglomerativeClustering(device="cpu", **options).fit_predict, X)
    check = partial(compare, ours=ours())
    theirs = partial(cluster.AgglomerativeClustering(**options).fit_predict, X)
    return {OURS: Contestant(ours, check), "scikit-learn": Contestant(theirs, check)}


def cut(given: Input, seed: int) -> Field:
    """SciPy's own `cut_tree` is far slower than its `fcluster`."""
    Z = gpuclust.linkage(given.table(seed), "ward", device="cpu")
    height = Z[-given.shape.k : -given.shape.k + 2 or None, 2].mean() + 1e-9
    theirs = partial(hierarchy.fcluster, Z, height, "distance")

    def check(labels: np.ndarray) -> Verdict:
        return compare(labels.ravel(), theirs())

    return {
        OURS: Contestant(partial(gpuclust.cut_tree, Z, height=height), check),
        "SciPy": Contestant(theirs, check),
    }
