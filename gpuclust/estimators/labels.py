"""Callers' cluster labels, of any type, as numbers from zero."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite, column_or_1d

from gpuclust.backends.device_arrays import to_host
from gpuclust.backends.protocol import Partition


def checked_labels(labels: Any, n_rows: int) -> np.ndarray:
    labels = to_host(labels)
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
            try:
                _, numbers, sizes = np.unique(labels, return_inverse=True, return_counts=True)
            except TypeError as error:
                raise TypeError(
                    f"labels must be all numbers or all text, with none missing: {error}"
                ) from error
        if not 1 < len(sizes) < len(labels):
            raise ValueError(
                f"Number of labels is {len(sizes)}. Valid values are 2 to n_samples - 1 (inclusive)"
            )
        return cls(numbers.astype(np.int32, copy=False), sizes)

    def partition(self) -> Partition:
        keys = self.numbers.astype(np.min_scalar_type(len(self.sizes)))  # short keys get a radix sort
        return Partition(np.argsort(keys, kind="stable"), np.concatenate([[0], np.cumsum(self.sizes)]))
