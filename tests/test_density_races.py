"""Rehearsals of the density races. They show that the races run and that their checks can fail, not speed."""

import numpy as np
import pytest

import gpuclust
from bench.density_checks import Sample, compare
from bench.density_races import gpu_races
from bench.race import OURS
from tests.density_cases import uneven


def test_the_gpu_races_on_the_emulator(emulator):
    races = [race for race in gpu_races(0, 130) if "x3 " in race.input or "x2 " in race.input]
    assert len({race.job for race in races}) == 5
    for race in races:
        ours = race.contestants()[OURS]
        assert ours.check(ours.call()).wrong == 0, race


@pytest.mark.parametrize("spoil", [lambda labels: -1, lambda labels: labels.max() + 1])
def test_the_checks_notice_one_wrong_answer(spoil):
    X = uneven(300)
    sample = Sample(X, "euclidean")
    model = gpuclust.DBSCAN(sample.eps, device="cpu").fit(X)
    is_core, labels = np.isin(np.arange(300), model.core_sample_indices_), model.labels_.copy()
    assert sample.check_clusters(labels, is_core, 5).wrong == 0
    labels[is_core.argmax()] = spoil(labels)
    assert sample.check_clusters(labels, is_core, 5).wrong > 0
    assert compare(labels, model.labels_).wrong == 1

    rows = gpuclust.nearest_neighbors(X, 6, device="cpu")[1][sample.rows]
    rows[0, 4] = rows[0, 5]
    assert sample.check_neighbours(rows[:, :5]).wrong == 1
