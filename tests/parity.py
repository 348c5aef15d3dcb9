"""Comparisons of the k-means estimators with scikit-learn's."""

import re
import warnings

from numpy.testing import assert_allclose, assert_array_equal

_DECIMAL = re.compile(r"\d+\.\d+(?:e[-+]\d+)?")


def random_rows(X, n_clusters, random_state):
    """A callable `init`."""
    return X[random_state.permutation(len(X))[:n_clusters]]


def assert_same_fit(ours, theirs):
    fitted = {name for name in vars(theirs) if name.endswith("_")}
    assert {name for name in vars(ours) if name.endswith("_")} == fitted | {"device_"}
    for name in fitted:
        got, want = getattr(ours, name), getattr(theirs, name)
        if name in ("cluster_centers_", "inertia_"):
            assert_allclose(got, want, rtol=1e-11, atol=1e-13, strict=True, err_msg=name)
        else:
            assert_array_equal(got, want, strict=True, err_msg=name)


def assert_same_lines(ours, theirs):
    """The same words and counts, and the same decimals but for rounding."""
    assert _DECIMAL.sub("#", ours) == _DECIMAL.sub("#", theirs)
    assert_allclose(*([float(number) for number in _DECIMAL.findall(text)] for text in (ours, theirs)), 1e-9)


def recorded(call):
    """The warnings that a call gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return caught
