"""`stint bench CONFIG`. What it measures is not held against any figure here."""

import re
from pathlib import Path

import pytest

from harness import stint


@pytest.mark.parametrize("ranks", [1, 3])
def test_it_times_each_layer_and_phase_and_stores_nothing(toy, ranks):
    printed = stint("bench", toy, "--seconds", 0, ranks=ranks).stdout
    layers, kinds, phases, step = (part.splitlines() for part in printed.split("\n\n"))

    assert {"conv1", "conv2", "fc1", "fc2"} <= {line.split()[0] for line in layers}
    assert any(line.startswith("convolution weight gradient") for line in kinds)
    assert {"forward", "backward", "exchange", "update"} <= {line.split()[0] for line in phases}
    for table in (layers, kinds, phases):
        assert sum(float(line.split()[-1][:-1]) for line in table[1:]) == pytest.approx(100, abs=1)
    assert re.search(rf"samples/s, over 1 step on {ranks} rank", step[0])
    assert not list(Path().iterdir())
