"""In each module only the names under test are swapped, so the oracles remain scikit-learn's."""

from collections.abc import Iterator

import pytest
from sklearn import cluster, metrics

from tests.sklearn_suite.swap import load, replacement

_SCORES = "silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"


class Suite:
    """A subclass takes the tests of one of scikit-learn's modules as its own."""

    def __init_subclass__(cls, module: str, names: tuple[str, ...]) -> None:
        cls.module, cls.names, cls.reached = load(f"sklearn.{module}", names), names, set()
        cls.borrowed = {name for name in vars(cls.module) if name.startswith("test_")}
        for name in sorted(cls.borrowed):
            test = getattr(cls.module, name)
            test.pytestmark = [_with_lists(mark) for mark in getattr(test, "pytestmark", ())]
            setattr(cls, name, staticmethod(test))

    def test_the_swap_took_effect_here_and_nowhere_else(self):
        for name in self.names:
            theirs = getattr(cluster, name, None) or getattr(metrics, name)
            assert getattr(self.module, name) is replacement(name) is not theirs
            assert theirs.__module__.startswith("sklearn.")
        assert self.reached == set(self.names), "no case was collected for some name"


def _with_lists(mark: pytest.Mark) -> pytest.Mark:
    """pytest deprecates iterators of parameters."""
    arguments = [list(given) if isinstance(given, Iterator) else given for given in mark.args]
    return getattr(pytest.mark, mark.name).with_args(*arguments, **mark.kwargs).mark


class TestKMeans(
    Suite,
    module="cluster.tests.test_k_means",
    names=("KMeans", "MiniBatchKMeans", "k_means", "kmeans_plusplus"),
):
    pass


class TestDBSCAN(Suite, module="cluster.tests.test_dbscan", names=("DBSCAN", "dbscan")):
    pass


class TestHDBSCAN(Suite, module="cluster.tests.test_hdbscan", names=("HDBSCAN",)):
    pass


class TestHierarchical(Suite, module="cluster.tests.test_hierarchical", names=("AgglomerativeClustering",)):
    pass


class TestScores(
    Suite, module="metrics.cluster.tests.test_unsupervised", names=("silhouette_samples", *_SCORES)
):
    pass


class TestScoresInCommon(Suite, module="metrics.cluster.tests.test_common", names=_SCORES):
    pass


class TestPairwise(Suite, module="metrics.tests.test_pairwise", names=("pairwise_distances",)):
    pass
