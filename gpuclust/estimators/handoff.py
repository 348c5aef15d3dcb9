"""The rare options that scikit-learn or SciPy computes: sparse input, exotic metrics, optimal ordering."""

from typing import Any

import numpy as np

from gpuclust.backends.device_arrays import cuda_ordinal, to_device, to_host
from gpuclust.backends.partitioned.dask_rows import is_dask
from gpuclust.backends.select import resolve_device
from gpuclust.backends.threads import thread_count
from gpuclust.estimators.dask_input import refusal

_OURS_ALONE = "device", "device_"


def call_function(function: str, device: str, *arrays: Any, **options: Any) -> Any:
    """Call a function of `sklearn.metrics` or `sklearn.cluster` on host copies of the arrays."""
    from sklearn import cluster, metrics

    _require_cpu(device)
    if any(map(is_dask, arrays[:1])):
        raise refusal("X")
    ordinals = [cuda_ordinal(array) for array in arrays]
    on_host = [
        array if ordinal is None else to_host(array) for array, ordinal in zip(arrays, ordinals, strict=True)
    ]
    if len(arrays) > 1 and arrays[1] is arrays[0]:
        on_host[1] = on_host[0]
    result = (getattr(metrics, function, None) or getattr(cluster, function))(*on_host, **options)
    # The result follows the tables, not the labels.
    homes = [at for at, array in zip(ordinals, on_host, strict=True) if at is not None and array.ndim == 2]
    return to_device(result, homes[0]) if homes and isinstance(result, np.ndarray) else result


def call_method(estimator: Any, namesake: str, method: str, X: Any, **options: Any) -> Any:
    """Call a method on scikit-learn's estimator of that name, with ours' state. Ours keeps what it learns."""
    from sklearn import cluster

    _require_cpu(estimator.device)
    twin = getattr(cluster, namesake)()
    state = {name: value for name, value in estimator.__getstate__().items() if name not in _OURS_ALONE}
    vars(twin).update(state, _n_threads=thread_count(), _sklearn_output_config={"transform": "default"})
    if isinstance(twin.init, str) and twin.init == "k-means||":
        twin.init = "k-means++"
    if method != "fit" and hasattr(twin, "cluster_centers_"):
        # scikit-learn needs one dtype throughout, and changes centres and counts in place.
        dtype = np.promote_types(X.dtype, twin.cluster_centers_.dtype)
        X, twin.cluster_centers_ = X.astype(dtype, copy=False), twin.cluster_centers_.astype(dtype)
        if hasattr(twin, "_counts"):
            twin._counts = twin._counts.astype(dtype)
    result = getattr(twin, method)(X, **options)
    if result is not twin:
        return result
    kept = {*estimator.get_params(deep=False), "_sklearn_output_config", "_sklearn_version"}
    vars(estimator).pop("feature_names_in_", None)
    vars(estimator).update(
        {name: value for name, value in vars(twin).items() if name not in kept}, device_="cpu"
    )
    return estimator


def condensed_distances(rows: Any, metric: Any, options: dict[str, Any]) -> np.ndarray:
    """SciPy's `pdist`. The tree over them is still built on any device."""
    from scipy.spatial.distance import pdist

    return pdist(to_host(rows).astype(np.float64, copy=False), metric, **options)


def optimally_ordered(tree: np.ndarray, distances: Any) -> np.ndarray:
    """A linkage matrix with its branches flipped by SciPy. `distances` is square, or one condensed row."""
    from scipy.cluster.hierarchy import optimal_leaf_ordering
    from scipy.spatial.distance import squareform

    given = to_host(distances)
    return optimal_leaf_ordering(tree, given[0] if len(given) == 1 else squareform(given, checks=False))


def _require_cpu(device: str) -> None:
    if resolve_device(device).startswith("cuda") and device != "auto":
        raise ValueError(
            f"Sparse input and this metric or option run only on the CPU, not on device={device!r}. "
            "Pass device='auto' or 'cpu'."
        )
