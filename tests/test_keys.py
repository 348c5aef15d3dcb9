"""Between distances and the keys of a search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpuclust.algorithms.progress import Progress
from gpuclust.algorithms.spanning_tree import spanning_tree
from gpuclust.backends.protocol import Metric
from gpuclust.estimators.keys import searchable
from tests.oracles import as_rows


@pytest.mark.parametrize("short_by", [0, 1e-9, 1e-7, 1e-4, 1e-2])
def test_haversine_heights_stay_accurate_near_the_antipode(backend, short_by):
    X = np.array([[0, 0.25], [0, 0.25 + np.pi - short_by], [0, 0.25]])
    (x,), scale = searchable(Metric("haversine"), as_rows(backend, X))
    edges = spanning_tree(x, scale.metric, None, None, Progress(""))
    assert_allclose(scale.heights(x, edges), [0, np.pi - short_by], rtol=1e-12)
