"""The fixtures refuse a test that only seems to have exercised the GPU path."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

def test_idle(gpu): pass

@pytest.mark.no_launch
def test_idle_on_purpose(gpu): pass
"""


@pytest.mark.usefixtures("emulator")
@pytest.mark.parametrize(
    ("changes", "summary", "reason"),
    [
        ({}, "2 passed, 2 deselected, 1 error", "launched no kernel"),
        ({"PATH": "", "CI": ""}, "2 skipped", "needs g++"),
        ({"PATH": "", "CI": "1"}, "2 errors", "needs g++"),
    ],
    ids=["no launch", "no compiler", "no compiler in CI"],
)
def test_fixtures_object(tmp_path, changes, summary, reason):
    (tmp_path / "test_inner.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-m", "emulated", "-rs"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | changes
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert summary in output
    assert reason in output
