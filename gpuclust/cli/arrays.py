""".npy files, which are mapped and never loaded whole. A large one is encoded and described from a sample."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust.analysis.sampling import sampled_rows
from gpuclust.analysis.table_encoder import TableEncoder
from gpuclust.cli.errors import CommandError

MOST_CELLS_IN_MEMORY = 2**25

_SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 2**23, 5000
_BLOCK_CELLS = 2**22


def open_array(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # refuses pickled objects
    except (ValueError, EOFError) as error:
        raise CommandError(f"The file is not a whole .npy array of numbers ({error}).") from error
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise CommandError(
            f"The array has the type {array.dtype} and the shape {array.shape}. "
            "It must hold real numbers, in rows and columns."
        )
    return array[:, None] if array.ndim == 1 else array


def column_names(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def sample_of(array: np.ndarray) -> np.ndarray | None:
    """The rows that stand for a large array."""
    if array.size <= MOST_CELLS_IN_MEMORY:
        return None
    return sampled_rows(len(array), max(_SAMPLE_CELLS // array.shape[1], _LEAST_SAMPLE_ROWS), seed=0)


def as_table(rows: np.ndarray) -> pa.Table:
    dtype = {"f": np.float64, "b": np.uint8}.get(rows.dtype.kind, rows.dtype.newbyteorder("="))
    return pa.table(list(np.ascontiguousarray(rows.T, dtype)), names=column_names(rows.shape[1]))


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK_CELLS // array.shape[1])
    return (array[start : start + step] for start in range(0, len(array), step))


def encoded_rows(array: np.ndarray, encoder: TableEncoder, can_stream: bool) -> Any:
    return np.concatenate([encoder.transform(as_table(block)) for block in blocks(array)])
