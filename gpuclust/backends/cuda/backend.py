"""The backend protocol on one CUDA device. Each primitive lives in a module of its own."""

from contextlib import AbstractContextManager

import cupy
import numpy as np

from gpuclust.backends.budget import memory_limit
from gpuclust.backends.cuda import assignment, pairwise, rows, silhouette, sums
from gpuclust.backends.cuda.coverage import CudaCoverage
from gpuclust.backends.cuda.gower import gower
from gpuclust.backends.cuda.lloyd import CudaLloyd
from gpuclust.backends.cuda.merging import first_equal_rows, open_merging, stored_bytes
from gpuclust.backends.cuda.minibatch import CudaMiniBatch
from gpuclust.backends.cuda.overlay_silhouette import overlay_silhouettes
from gpuclust.backends.cuda.prototypes import CudaBallot, prototype_costs
from gpuclust.backends.cuda.search import open_search
from gpuclust.backends.cuda.seeding import CudaSeeding
from gpuclust.backends.device_arrays import upload
from gpuclust.backends.gpus import using
from gpuclust.backends.protocol import Array
from gpuclust.backends.ranking import largest_on_host

# For kernels loaded later, and the driver's own bookkeeping.
_HEADROOM_BYTES = 64 * 2**20


class CudaBackend:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self.name = f"cuda:{ordinal}"

    @property
    def home(self) -> "CudaBackend":
        return self

    def activate(self) -> AbstractContextManager[object]:
        return using(self.ordinal)

    def free_bytes(self) -> int:
        pool = cupy.get_default_memory_pool()
        # Freed arrays stay in CuPy's pool, where the driver counts them as used.
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes() - _HEADROOM_BYTES
        if limit := pool.get_limit():
            free = min(free, limit - pool.used_bytes())
        return min(max(free, 0), memory_limit())

    def upload(self, array: np.ndarray) -> Array:
        return upload(array)

    def download(self, array: Array) -> np.ndarray:
        return array.get()

    def largest(self, values: Array, weights: Array | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        return largest_on_host(values.get(), None if weights is None else weights.get(), count)

    take = staticmethod(rows.take)
    extent = staticmethod(rows.extent)
    scaled = staticmethod(rows.scaled)
    unit_rows = staticmethod(rows.unit_rows)
    sphere_points = staticmethod(rows.sphere_points)
    pairwise = staticmethod(pairwise.pairwise)
    silhouettes = staticmethod(silhouette.silhouettes)
    overlay_silhouettes = staticmethod(overlay_silhouettes)
    nearest_center = staticmethod(assignment.nearest_center)
    center_distances = staticmethod(sums.center_distances)
    total = staticmethod(sums.total)
    cluster_means = staticmethod(sums.cluster_means)
    cluster_sums = staticmethod(sums.cluster_sums)
    means_of = staticmethod(sums.means_of)
    is_relabelling = staticmethod(sums.is_relabelling)
    lloyd = staticmethod(CudaLloyd)
    seeding = staticmethod(CudaSeeding)
    coverage = staticmethod(CudaCoverage)
    minibatch = staticmethod(CudaMiniBatch)
    prototype_costs = staticmethod(prototype_costs)
    ballot = staticmethod(CudaBallot)
    gower = staticmethod(gower)
    search = staticmethod(open_search)
    first_equal_rows = staticmethod(first_equal_rows)
    stored_bytes = staticmethod(stored_bytes)
    merging = staticmethod(open_merging)
