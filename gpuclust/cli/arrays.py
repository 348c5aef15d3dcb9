""".npy files, which are mapped and never loaded whole. A large one is encoded and described from a sample."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpuclust.analysis.sampling import sampled_rows
from gpuclust.analysis.table_encoder import TableEncoder
from gpuclust.backends.partitioned.sources import HostRows, spans
from gpuclust.cli.errors import CommandError

MOST_CELLS_IN_MEMORY = 2**25

_SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 2**23, 5000
_BLOCK_CELLS, _CACHED_CELLS = 2**22, 2**15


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
    """All rows of a large array as the encoder would give them; in memory only unless they `can_stream`."""
    columns = encoder.to_state()[0]["columns"]
    if not can_stream or any(column["kind"] not in ("number", "ignore", "id") for column in columns):
        return np.concatenate([encoder.transform(as_table(block)) for block in blocks(array)])
    has_gaps = array.dtype.kind == "f" and not all(np.isfinite(block).all() for block in blocks(array))
    is_used = np.array([column["kind"] == "number" for column in columns])
    if not (encoder.scale or has_gaps) and is_used.all():
        return array
    return _ScaledRows(array, [column for column in columns if column["kind"] == "number"], is_used, has_gaps)


class _ScaledRows(HostRows):
    """Fills and scales each block as it is read, with the bits that `TableEncoder.transform` gives."""

    def __init__(self, array: np.ndarray, columns: list[dict], is_used: np.ndarray, has_gaps: bool) -> None:
        super().__init__(array)
        self.shape, self.is_ready = (len(array), len(columns)), False
        self._used, self._has_gaps = slice(None) if is_used.all() else is_used, has_gaps
        self._fill, self._center, scale = (
            np.array([column[field] for column in columns]) for field in ("fill", "center", "scale")
        )
        self._factor = 1 / scale

    def stored(self, start: int, stop: int) -> np.ndarray:
        return self._scaled(super().stored(start, stop))

    def take(self, indices: np.ndarray) -> np.ndarray:
        return self._scaled(super().take(indices))

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        scaled = np.empty((len(rows), self.shape[1]), self.dtype)
        for start, stop in spans(0, len(rows), max(1, _CACHED_CELLS // rows.shape[1])):
            part = rows[start:stop, self._used]
            part = np.where(np.isfinite(part), part, self._fill) if self._has_gaps else part
            np.multiply(part - self._center, self._factor, out=scaled[start:stop])
        return scaled
