"""The tests of scikit-learn's that must fail here. A version of it that lacks one just never looks it up."""

import pytest


def _private(attribute: str) -> pytest.MarkDecorator:
    return pytest.mark.xfail(strict=True, raises=AttributeError, reason=f"reads the private `{attribute}`")


def _contradicts(promise: str) -> pytest.MarkDecorator:
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=f"contradicts the promise: {promise}")


# By a pattern for a test's name, with or without its parameters.
EXCEPTIONS = {
    # It wants `copy=False` to overwrite the distances.
    r"test_hdbscan_precomputed_copy.*-False\]": _contradicts("the caller's data is never changed"),
    "test_kmeans_blas_limited_in_openmp_loop": pytest.mark.xfail(
        strict=True, raises=AssertionError, reason="spies on a private loop of scikit-learn's"
    ),
    r"test_kmeans_tol_scaled_by_mean_feature_variance.*-dense\]": _private("_tol"),
    "test_kmeans_init_auto_with_initial_centroids": _private("_n_init"),
    "test_n_init_auto": _private("_n_init"),
    "test_minibatch_kmeans_init_size": _private("_init_size"),
    "test_sample_weight_init": _private("_init_centroids"),
    "test_sample_weight_zero": _private("_init_centroids"),
    "test_labelling_distinct": _private("_single_linkage_tree_"),
}
