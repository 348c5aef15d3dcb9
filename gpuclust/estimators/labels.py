"""Callers' cluster labels, of any type, as numbers from zero."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d

from gpuclust.backends.device_arrays import to_host
from gpuclust.backends.partitioned.arrays import Blocked
from gpuclust.backends.partitioned.backend import PartitionedBackend
from gpuclust.backends.partitioned.dask_rows import is_dask
from gpuclust.backends.protocol import Partition


def checked_labels(labels: Any, n_rows: int) -> np.ndarray:
    labels = to_host(labels.compute() if is_dask(labels) else labels)
    if labels.ndim != 1 or labels.dtype.kind not in "iu":
        labels = column_or_1d(labels, warn=True)
        with suppress(TypeError):  # pandas' NA, which `Numbering` explains
            assert_all_finite(labels, input_name="labels")
    if len(labels) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(labels)}]"
        )
    return labels


class Numbering(NamedTuple):
    numbers: np.ndarray  # int32, in the order of the sorted labels
    sizes: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> "Numbering":
        """Scores need from 2 to n - 1 clusters, so anything else is refused."""
        is_dense = labels.dtype.kind == "i" and int(labels.max()) - int(labels.min()) < len(labels)
        if is_dense:  # no need to sort
            shifted = labels.astype(np.intp) - labels.min()
            counts = np.bincount(shifted)
            numbers, sizes = (np.cumsum(counts > 0, dtype=np.int32) - 1)[shifted], counts[counts > 0]
        else:
            _, numbers, sizes = _distinct(labels, return_inverse=True, return_counts=True)
        _check_count(len(sizes), len(labels))
        return cls(numbers.astype(np.int32, copy=False), sizes)

    def partition(self) -> Partition:
        keys = self.numbers.astype(np.min_scalar_type(len(self.sizes)))  # short keys get a radix sort
        return Partition(np.argsort(keys, kind="stable"), np.concatenate([[0], np.cumsum(self.sizes)]))


def numbered_by_block(backend: PartitionedBackend, labels: Any) -> tuple[Blocked, int]:
    """`Numbering` with no array as long as the labels: the numbers as a recipe, and how many there are."""
    attached = backend.attach(labels)
    distinct = _distinct(np.concatenate(backend.each(_distinct_of_block, attached)))
    _check_count(len(distinct), len(attached))
    return backend.converted(_numbers_among, np.int32, attached, distinct), len(distinct)


def _distinct_of_block(labels: np.ndarray) -> np.ndarray:
    return _distinct(checked_labels(labels, len(labels)))


def _numbers_among(labels: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    is_numbered = distinct.dtype.kind in "iu" and distinct[0] == 0 and distinct[-1] == len(distinct) - 1
    return (labels if is_numbered else distinct.searchsorted(labels)).astype(np.int32)


def _distinct(labels: np.ndarray, **options: Any) -> Any:
    try:
        return np.unique(labels, **options)
    except TypeError as error:
        raise TypeError(f"labels must be all numbers or all text, with none missing: {error}") from error


def _check_count(n_labels: int, n_rows: int) -> None:
    if not 1 < n_labels < n_rows:
        raise ValueError(f"Number of labels is {n_labels}. Valid values are 2 to n_samples - 1 (inclusive)")
