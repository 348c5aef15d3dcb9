"""How many threads the CPU path takes."""

import os
import subprocess
import sys

import joblib
import pytest
import sklearn.cluster  # noqa: F401 (loads OpenMP)

from gpuclust.backends.threads import thread_count

pytestmark = pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")


@pytest.mark.parametrize("first_import", ["os", "sklearn.cluster"])
def test_a_program_started_with_one_thread_keeps_to_it(first_import):
    code = f"import {first_import}; from gpuclust.backends.threads import thread_count; print(thread_count())"
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"1"


def test_the_limit_that_dask_sets_for_its_workers_leaves_this_process_alone(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = thread_count()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == before
