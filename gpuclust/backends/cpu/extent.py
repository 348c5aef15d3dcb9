"""A table's largest and smallest magnitudes."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.jit import kernel
from gpuclust.backends.cpu.pointers import at, frozen, pointers
from gpuclust.backends.cpu.team import FIRST_TASK, Team, next_task, workers_for
from gpuclust.backends.protocol import Extent

_TASK_VALUES = 2**16
_WORK_PER_VALUE = 8


class _Scan(NamedTuple):
    bits: Any  # the values as unsigned integers, which order magnitudes, infinity and NaN alike
    size: int
    magnitude_mask: Any
    extremes: Any  # for each task, the largest magnitude and the smallest above zero, less one


@kernel
def _scan(board: np.ndarray, worker: int, arguments: _Scan) -> None:
    job, word = pointers(arguments), arguments.bits.dtype.type
    task = next_task(pointers(board), worker, FIRST_TASK)
    while task >= 0:
        bits, largest, smallest = at(job.bits, task * _TASK_VALUES), word(0), job.magnitude_mask
        for i in range(min(_TASK_VALUES, job.size - task * _TASK_VALUES)):
            magnitude = word(bits[i] & job.magnitude_mask)
            largest, smallest = max(largest, magnitude), min(smallest, word(magnitude - word(1)))
        job.extremes[2 * task], job.extremes[2 * task + 1] = largest, smallest
        task = next_task(pointers(board), worker, task)


def extent(values: np.ndarray) -> Extent:
    word = np.uint32 if values.dtype == np.float32 else np.uint64
    n_tasks = -(-values.size // _TASK_VALUES)
    mask = word(2 ** (8 * values.itemsize - 1) - 1)
    job = _Scan(frozen(values.reshape(-1).view(word)), values.size, mask, np.empty((n_tasks, 2), word))
    Team(_scan, job, workers_for(values.size * _WORK_PER_VALUE)).run(n_tasks, _TASK_VALUES * _WORK_PER_VALUE)
    largests, smallests = job.extremes.T.tolist()
    largest, smallest = np.array([max(largests), min(smallests) + 1], word).view(values.dtype).tolist()
    return Extent(largest, smallest if largest else math.inf)
