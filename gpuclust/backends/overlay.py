"""Several clusterings of the same rows, laid over each other so that one pass can score them all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Overlay(NamedTuple):
    """On the host. A *cell* is a set of rows that share a cluster in every clustering.

    Clusters are numbered across the clusterings: clustering c has those from `firsts[c]` to `firsts[c + 1]`.
    """

    order: np.ndarray  # int64 rows, cell after cell
    starts: np.ndarray  # int64: cell j holds `order[starts[j]:starts[j + 1]]`
    cells: np.ndarray  # int32, for each place in that order
    clusters: np.ndarray  # int32 (cells, clusterings)
    firsts: np.ndarray  # int32
    sizes: np.ndarray  # int32, for each cluster

    @classmethod
    def of(cls, clusterings: Sequence[np.ndarray]) -> "Overlay":
        """Each numbers two clusters or more from zero, and leaves none empty."""
        sizes = [np.bincount(labels) for labels in clusterings]
        firsts = np.cumsum([0, *map(len, sizes)], dtype=np.int32)
        order = np.lexsort(clusterings).astype(np.int64)
        in_order = np.column_stack(clusterings)[order]
        is_first = np.concatenate([[True], (in_order[1:] != in_order[:-1]).any(axis=1)])
        return cls(
            order,
            np.append(np.flatnonzero(is_first), len(order)).astype(np.int64),
            np.cumsum(is_first, dtype=np.int32) - np.int32(1),
            np.ascontiguousarray(in_order[is_first] + firsts[:-1], np.int32),
            firsts,
            np.concatenate(sizes).astype(np.int32),
        )

    @property
    def n_clusterings(self) -> int:
        return len(self.firsts) - 1
