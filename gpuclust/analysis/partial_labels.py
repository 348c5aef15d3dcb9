"""Labels of any type, of which some may be noise or unknown."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gpuclust.backends.device_arrays import cuda_ordinal, to_host


def partial_numbers(
    labels: Any, n_rows: int, subject: str, negatives_count: bool = False
) -> tuple[pd.Index, np.ndarray]:
    """The names in order, and each row's place among them: -1 if its label is missing or negative.

    If `negatives_count`, -1 is the only number that stands for no label.
    """
    if isinstance(labels, list | tuple):  # NumPy would turn a NaN among texts into text
        labels = np.array(labels, object)
    values = np.asarray(labels) if cuda_ordinal(labels) is None else to_host(labels)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{subject} must have a label for each of {n_rows:,} rows, not the shape {values.shape}."
        )
    numbers, found = pd.factorize(values.ravel(), sort=True)
    names = pd.Index(found).infer_objects()
    is_kept = np.array(
        [not (isinstance(name, Real) and (name == -1 if negatives_count else name < 0)) for name in names],
        bool,
    )
    return names[is_kept], np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1)[numbers]
