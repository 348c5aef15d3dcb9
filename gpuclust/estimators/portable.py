"""The base of estimators whose fitted attributes may be on a GPU."""

from typing import Any

from sklearn.base import BaseEstimator

from gpuclust.backends.device_arrays import cuda_ordinal, to_host


class PortableEstimator(BaseEstimator):
    def __getstate__(self) -> dict[str, Any]:
        """Device arrays are saved as NumPy arrays, so that the model opens on any machine."""
        state = super().__getstate__()
        return {
            name: value if cuda_ordinal(value) is None else to_host(value) for name, value in state.items()
        }
