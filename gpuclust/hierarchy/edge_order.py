"""Sorts edges by (key, low, high).

NumPy sorts plain integers several times faster than it finds a sorting permutation. So each edge becomes one
integer, the leading bits of its key above its index, and only runs that agree in those bits are sorted again.
"""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.jit import inner, kernel
from gpuclust.backends.cpu.pointers import pointers, prefetch
from gpuclust.backends.search_protocol import Edges

_LONGEST_SHORT_RUN = 64
_AHEAD = 24
_MAGNITUDE = 2**63 - 1  # drops the sign of -0.0


def in_order(edges: Edges) -> Edges:
    """Keys are not negative, so their bits rise with them."""
    keys, lows, highs = (
        np.require(array, dtype, ("C", "W")) for array, dtype in zip(edges, ("f8", "i4", "i4"), strict=True)
    )
    records = np.empty((len(keys), 2), np.int64)
    _as_records(keys.view(np.int64), lows, highs, records)
    result = Edges(np.empty_like(keys), np.empty_like(lows), np.empty_like(highs))
    _from_records(_sorted(records), result.keys.view(np.int64), result.lows, result.highs)
    return result


def _sorted(records: np.ndarray) -> np.ndarray:
    """A record is the bits of a key, then both ends in one number: one cache miss fetches it."""
    index_bits, codes = len(records).bit_length(), np.empty(len(records), np.int64)
    if not _encode(records, index_bits, codes):  # all keys are equal
        records[:, 1].sort()
        return records
    codes.sort()
    result, long_runs = np.empty_like(records), np.empty(2 * (len(records) // _LONGEST_SHORT_RUN), np.int64)
    n_bounds = _gather(records, index_bits, codes, result, long_runs)
    for start, end in long_runs[:n_bounds].reshape(-1, 2).tolist():
        result[start:end] = _sorted(result[start:end])
    return result


@kernel
def _as_records(bits: np.ndarray, lows: np.ndarray, highs: np.ndarray, records: np.ndarray) -> None:
    for i in range(len(bits)):
        records[i, 0], records[i, 1] = bits[i] & _MAGNITUDE, np.int64(lows[i]) << 32 | highs[i]


@kernel
def _from_records(records: np.ndarray, bits: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> None:
    for i in range(len(bits)):
        bits[i], lows[i], highs[i] = records[i, 0], records[i, 1] >> 32, records[i, 1] & 0xFFFFFFFF


@kernel
def _encode(records: np.ndarray, index_bits: int, codes: np.ndarray) -> bool:
    least, most, dropped = _MAGNITUDE, 0, 0
    for i in range(len(codes)):
        least, most = min(least, records[i, 0]), max(most, records[i, 0])
    if least >= most:
        return False
    while (most - least) >> dropped > _MAGNITUDE >> index_bits:
        dropped += 1
    for i in range(len(codes)):
        codes[i] = (records[i, 0] - least) >> dropped << index_bits | i
    return True


@kernel
def _gather(records: np.ndarray, index_bits: int, codes: np.ndarray, out: np.ndarray, long_runs: Any) -> int:
    """Puts short runs in order, and lists where each long one starts and ends."""
    source, target, count = pointers(records), pointers(out), len(codes)
    mask, start, n_bounds = (1 << index_bits) - 1, 0, 0
    for i in range(count):
        prefetch(source, 2 * (codes[min(i + _AHEAD, count - 1)] & mask))
        index, first = codes[i] & mask, start if i - start < _LONGEST_SHORT_RUN else i
        _insert(target, first, i, source[2 * index], source[2 * index + 1])
        if i + 1 == count or codes[i] ^ codes[i + 1] > mask:
            if i - start >= _LONGEST_SHORT_RUN:
                long_runs[n_bounds], long_runs[n_bounds + 1] = start, i + 1
                n_bounds += 2
            start = i + 1
    return n_bounds


@inner
def _insert(records: Any, start: int, place: int, key: int, ends: int) -> None:
    while place > start:
        other_key, other_ends = records[2 * place - 2], records[2 * place - 1]
        if other_key < key or (other_key == key and other_ends < ends):
            break
        records[2 * place], records[2 * place + 1] = other_key, other_ends
        place -= 1
    records[2 * place], records[2 * place + 1] = key, ends
