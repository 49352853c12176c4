"""A short campaign of tests/chaos.py."""

import subprocess
import sys

import pytest

from harness import ROOT


@pytest.mark.slow
def test_random_faults_cost_no_bit():
    words = [sys.executable, ROOT / "tests/chaos.py", "--faults=40"]
    assert "\n40 faults in " in subprocess.check_output(words, text=True)
