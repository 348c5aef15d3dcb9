"""Hierarchical merging on the GPU; docs/kernels-merging.md explains it.

rounds       who searches and who merges, for any costs
stored       average, complete and weighted linkage
ward         Ward's centroids, and the choice between ward_tree and ward_tiles for each round
equal_rows   what callers merge beforehand
"""

import numpy as np

from gpuclust.backends.cuda.merging.equal_rows import first_equal_rows
from gpuclust.backends.cuda.merging.stored import StoredRounds, stored_bytes
from gpuclust.backends.cuda.merging.ward import WardRounds
from gpuclust.backends.merge_protocol import STORED_METHODS, Merging, Method
from gpuclust.backends.protocol import Metric, Rows

__all__ = ["first_equal_rows", "open_merging", "stored_bytes"]


def open_merging(x: Rows, metric: Metric | None, method: Method, sizes: np.ndarray) -> Merging:
    if method in STORED_METHODS:
        return StoredRounds(x, metric, method, sizes)
    if method == "ward" and metric is not None:
        return WardRounds(x, sizes)
    given = " on given distances" if metric is None else ""
    raise ValueError(f"{method} linkage{given} merges one pair at a time, which only the CPU backend does")
