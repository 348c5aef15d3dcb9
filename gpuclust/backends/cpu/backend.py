"""The CPU backend: the protocol's primitives over NumPy arrays."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from gpuclust.backends.cpu import assignment, pairwise, reference, silhouette, sphere, sums, tree_sum
from gpuclust.backends.cpu.coverage import CpuCoverage
from gpuclust.backends.cpu.extent import extent
from gpuclust.backends.cpu.gower import gower
from gpuclust.backends.cpu.lloyd import CpuLloyd
from gpuclust.backends.cpu.merging import first_equal_rows, open_merging, stored_bytes
from gpuclust.backends.cpu.minibatch import CpuMiniBatch
from gpuclust.backends.cpu.overlay_silhouette import overlay_silhouettes
from gpuclust.backends.cpu.prototypes import CpuBallot, prototype_costs
from gpuclust.backends.cpu.search import open_search
from gpuclust.backends.cpu.seeding import CpuSeeding
from gpuclust.backends.cpu.unit_rows import unit_rows
from gpuclust.backends.host_memory import free_host_bytes
from gpuclust.backends.ranking import largest_on_host


class CpuBackend:
    name = "cpu"

    free_bytes = staticmethod(free_host_bytes)
    extent = staticmethod(extent)
    unit_rows = staticmethod(unit_rows)
    sphere_points = staticmethod(sphere.sphere_points)
    pairwise = staticmethod(pairwise.pairwise)
    silhouettes = staticmethod(silhouette.silhouettes)
    overlay_silhouettes = staticmethod(overlay_silhouettes)
    nearest_center = staticmethod(assignment.nearest_center)
    center_distances = staticmethod(reference.center_distances)
    total = staticmethod(tree_sum.total)
    cluster_means = staticmethod(sums.cluster_means)
    cluster_sums = staticmethod(sums.cluster_sums)
    means_of = staticmethod(sums.means_of)
    largest = staticmethod(largest_on_host)
    lloyd = staticmethod(CpuLloyd)
    seeding = staticmethod(CpuSeeding)
    coverage = staticmethod(CpuCoverage)
    minibatch = staticmethod(CpuMiniBatch)
    prototype_costs = staticmethod(prototype_costs)
    ballot = staticmethod(CpuBallot)
    gower = staticmethod(gower)
    search = staticmethod(open_search)
    first_equal_rows = staticmethod(first_equal_rows)
    stored_bytes = staticmethod(stored_bytes)
    merging = staticmethod(open_merging)

    @property
    def home(self) -> "CpuBackend":
        return self

    def activate(self) -> AbstractContextManager[object]:
        return nullcontext()

    def upload(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array) if array.flags.aligned else array.copy()

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def take(self, values: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return values.take(indices, axis=0)

    def scaled(self, values: np.ndarray, exponent: int) -> np.ndarray:
        return np.ldexp(values, exponent, dtype=np.float64)

    def is_relabelling(self, labels: np.ndarray, others: np.ndarray, n_clusters: int) -> bool:
        renamed = np.empty(n_clusters, np.int32)
        renamed[labels] = others
        return bool((renamed[labels] == others).all())
