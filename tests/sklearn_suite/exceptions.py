"""The tests of scikit-learn's that must fail here. A version of it that lacks one just never looks it up."""

import pytest
import sklearn
from sklearn.utils.fixes import parse_version

_IS_BEFORE_1_9 = parse_version(sklearn.__version__).release < (1, 9)


def _private(attribute: str) -> pytest.MarkDecorator:
    return pytest.mark.xfail(strict=True, raises=AttributeError, reason=f"reads the private `{attribute}`")


def _contradicts(promise: str, raises: type[BaseException], when: bool = True) -> pytest.MarkDecorator:
    return pytest.mark.xfail(when, strict=True, raises=raises, reason=f"contradicts the promise: {promise}")


# By a test's name, which may go on to its first parameter.
EXCEPTIONS = {
    # It wants a warning that the default of `copy` will stop letting a fit overwrite X.
    "test_hdbscan_default_copy_warning": _contradicts(
        "the caller's data is never changed", pytest.fail.Exception
    ),
    # Dense batches are drawn as 1.9 draws them, whichever version is there to take the sparse fit.
    "test_dense_sparse[MiniBatchKMeans": _contradicts("repeatable", AssertionError, when=_IS_BEFORE_1_9),
    "test_kmeans_init_auto_with_initial_centroids": _private("_n_init"),
    "test_n_init_auto": _private("_n_init"),
    "test_minibatch_kmeans_init_size": _private("_init_size"),
    "test_sample_weight_init": _private("_init_centroids"),
    "test_sample_weight_zero": _private("_init_centroids"),
    "test_labelling_distinct": _private("_single_linkage_tree_"),
}
