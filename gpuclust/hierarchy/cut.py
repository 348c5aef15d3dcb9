"""Flat clusters from a dendrogram. Step i joins the two int64 `children[i]` into node n + i."""

import heapq

import numpy as np

from gpuclust.backends.cpu.jit import kernel


@kernel
def _inherit(children: np.ndarray, is_applied: np.ndarray, nodes: np.ndarray) -> None:
    """Give each node the value of its highest ancestor among the applied steps."""
    n_rows = len(children) + 1
    for step in range(len(children) - 1, -1, -1):
        if is_applied[step]:
            nodes[children[step, 0]] = nodes[children[step, 1]] = nodes[n_rows + step]


@kernel
def _number_by_first_row(tops: np.ndarray, numbers: np.ndarray, labels: np.ndarray) -> None:
    count = 0
    for row in range(len(labels)):
        if numbers[tops[row]] < 0:
            numbers[tops[row]], count = count, count + 1
        labels[row] = numbers[tops[row]]


@kernel
def _raise_to_children(children: np.ndarray, peaks: np.ndarray) -> None:
    n_rows = len(children) + 1
    for step in range(len(children)):
        for side in range(2):
            if children[step, side] >= n_rows:
                peaks[step] = max(peaks[step], peaks[children[step, side] - n_rows])


def peak_heights(children: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The greatest height at or below each step."""
    peaks = heights.copy()
    _raise_to_children(children, peaks)
    return peaks


def label_by_first_row(children: np.ndarray, is_applied: np.ndarray, labels: np.ndarray) -> None:
    """Write SciPy's labels. Whatever lies below an applied step is applied too."""
    tops = np.arange(2 * len(children) + 1, dtype=np.int64)
    _inherit(children, is_applied, tops)
    _number_by_first_row(tops, np.full(len(tops), -1, np.int64), labels)


def labels_in_heap_order(children: np.ndarray, n_clusters: int) -> np.ndarray:
    """scikit-learn's labels: places in a heap of nodes, from which the latest is taken and split."""
    n_rows = len(children) + 1
    n_applied, heap = n_rows - n_clusters, [-2 * len(children)]
    for left, right in children[n_applied:][::-1].tolist():
        heapq.heappush(heap, -left)
        heapq.heappushpop(heap, -right)
    nodes = np.empty(2 * n_rows - 1, np.int64)
    nodes[np.negative(heap)] = np.arange(n_clusters)
    _inherit(children, np.arange(n_rows - 1) < n_applied, nodes)
    return nodes[:n_rows].copy()
