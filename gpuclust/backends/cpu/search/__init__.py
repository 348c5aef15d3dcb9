"""`search_protocol` on the CPU, by three routes that give the same answers.

tree, keys, walk, walk_*    a k-d tree, in the keys' own arithmetic, for every metric
sweep, sweep_*              all pairs through the float32 filter, for Euclidean keys of many dimensions
matrix                      precomputed distances
table                       chooses between the first two
components, forest          what the routes share
"""

from gpuclust.backends.protocol import Metric, Rows
from gpuclust.backends.search_protocol import Search


def open_search(x: Rows, metric: Metric | None) -> Search:
    # Imported here, so that k-means does not pay for them.
    from gpuclust.backends.cpu.search.matrix import MatrixSearch
    from gpuclust.backends.cpu.search.table import TableSearch

    return MatrixSearch(x) if metric is None else TableSearch(x, metric)
