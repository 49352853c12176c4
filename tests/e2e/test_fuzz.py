"""Every fuzz target builds, and runs clean for a moment."""

import re
import sys

import pytest

from harness import BUILD, ROOT, stint

NAMES = sorted(path.stem.removeprefix("fuzz_") for path in ROOT.glob("tests/fuzz/fuzz_*.c"))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_target_runs_clean(name):
    """Unoptimised, since the build takes far longer than these runs."""
    settings = {"STINT_FUZZ": BUILD / "fuzz", "PYTHON": sys.executable, "CFLAGS": "-O0"}
    done = stint(2, name, program=ROOT / "tests/fuzz/run.sh", env=settings, timeout=1200)
    assert re.fullmatch(rf"{name}: clean in [1-9]\d* executions\n", done.stdout)
