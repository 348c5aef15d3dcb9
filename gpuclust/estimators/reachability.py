"""HDBSCAN's spanning tree of mutual reachability, max(core(a), core(b), distance(a, b) / alpha)."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.spanning_tree import spanning_tree
from gpuclust.backends.protocol import Backend
from gpuclust.backends.search_protocol import Edges
from gpuclust.estimators import handoff
from gpuclust.estimators.keys import searchable
from gpuclust.estimators.measure import Measure, on_host
from gpuclust.estimators.neighbors import find_neighbors
from gpuclust.estimators.precomputed import place_with_horizon
from gpuclust.estimators.tables import Table

_SEARCHES = 6  # about what the whole tree costs


class Reachability(NamedTuple):
    edges: Edges  # sorted, with heights for keys
    core_distances: np.ndarray | None  # a sparse graph has none that new rows could share
    device: str


def reachability_tree(
    table: Table, measure: Measure, min_samples: int, alpha: float, device: str
) -> Reachability:
    if measure.is_ours(table):
        return _searched(table, measure, min_samples, alpha, device)
    from sklearn.neighbors import BallTree

    values = on_host(table)
    if not measure.is_precomputed and (issparse(values) or measure.name not in BallTree.valid_metrics):
        # scikit-learn would make this matrix too, but then let alpha divide the core distances as well.
        matrix = measure.handed_off_distances(device, values)
        if np.isnan(matrix.min()):
            raise ValueError(f"The metric {measure.name!r} gives NaN for some rows of X.")
        return _searched(
            Table.of(np.maximum(matrix, 0, out=matrix)), Measure("precomputed", {}), min_samples, alpha, "cpu"
        )
    options = {
        "metric": measure.name,
        "metric_params": measure.options,
        "min_samples": min_samples,
        "alpha": alpha,
    }
    dendrogram = (
        handoff.call_function("HDBSCAN", device, copy=True, **options).fit(values)._single_linkage_tree_
    )
    if measure.is_precomputed:
        return Reachability(_as_edges(dendrogram), None, "cpu")
    cores = find_neighbors(table, None, min_samples, measure, device).distances[:, -1].astype(np.float64)
    return Reachability(_as_edges(dendrogram), cores, "cpu")


def _searched(table: Table, measure: Measure, min_samples: int, alpha: float, device: str) -> Reachability:
    """Alpha multiplies the core distances instead: the same tree, with heights alpha times as great."""

    def job(backend: Backend) -> tuple[Reachability, float]:
        x, horizon = place_with_horizon(table, measure, backend)
        (x,), scale = searchable(measure.metric, x, stretch=alpha)
        search = backend.search(x, scale.metric)
        floors = search.kth_keys(min_samples)
        core_keys = backend.download(floors)
        if alpha != 1:
            floors = backend.upload(scale.stretched(core_keys, alpha))
        with Progress("HDBSCAN") as progress:
            edges = spanning_tree(x, scale.metric, search, floors, progress)
        heights = scale.heights(x, edges)
        edges = edges._replace(keys=heights if alpha == 1 else heights / alpha)
        return Reachability(edges, scale.to_distances(core_keys), backend.name), horizon

    found, horizon = measure.compute(
        job, device, table, passes=_SEARCHES, result_bytes=_lists(table, min_samples)
    )
    if found.edges.keys[-1] > horizon:
        warnings.warn(
            "The minimum spanning tree contains edge weights with value infinity: the finite distances do "
            "not connect all rows, or leave some with fewer than min_samples neighbours.",
            stacklevel=6,
        )
        for distances in (found.edges.keys, np.asarray(found.core_distances)):
            distances[distances > horizon] = np.inf
    return found


def _lists(table: Table, min_samples: int) -> int:
    """The bytes of the neighbours that a search may keep for its forest."""
    return 12 * min(min_samples, 64) * table.values.shape[0]


def _as_edges(dendrogram: Any) -> Edges:
    """Any row on each side of a merge will do for an edge. The leftmost keep scikit-learn's numbering."""
    leftmost = list(range(len(dendrogram) + 1))
    for left in dendrogram["left_node"].tolist():
        leftmost.append(leftmost[left])
    rows = np.array(leftmost, np.int32)
    ends = rows[dendrogram["left_node"]], rows[dendrogram["right_node"]]
    return Edges(dendrogram["value"].copy(), np.minimum(*ends), np.maximum(*ends))
