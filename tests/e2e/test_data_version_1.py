"""A run that version 1 began goes on reading its data as it did.

Each fixture is the checkpoint that commit 4b950cb left after `linear_run(..., "--stop-after", 2)`,
on the files and with the keys of the function of its name."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from harness import ROOT, datasets, refusal, stint
from loading import linear_run, predicted, save

FIXTURES = ROOT / "tests/fixtures/version-1/data"
ROWS = np.arange(48)


def doubtful():
    """Signals, in a folder with test.h5, with labels from 1, unheeded attributes and blank rows."""
    x = (np.arange(48 * 12).reshape(48, 6, 2) * 37 % 256 - 128).astype("i1")
    for name in "train", "test":
        with h5py.File(save(f"set/{name}.h5", y=ROWS % 3 + 1), "a") as file:
            file.create_dataset("x", x.shape, "i1", chunks=(8, 6, 2))[:40] = x[:40]
            file["x"].attrs.update(_Unsigned="true", valid_max=100)
    save("val.h5", x=1000 * x.astype("f4"), y=ROWS % 3 + 1)
    return linear_run("set", "data.val.path=val.h5", "data.split.val=16", "data.shuffle=blocks")


def numbered():
    """Images, whose validation labels are places among the names, which are numbers too."""
    x = (np.arange(48 * 12).reshape(48, 2, 2, 3) * 37 % 256).astype("u1")
    save("a.h5", x=x, y=ROWS % 3, class_names=np.array([b"1", b"10", b"2"]))
    return linear_run("a.h5", f"data.val.path={save('val.h5', x=x, y=ROWS % 3)}")


def offset():
    """Doubles that were rounded before they were centred."""
    x = 1e9 + np.stack([ROWS * 37 % 101, ROWS * 11 % 53], 1) * 7.3
    return linear_run(save("a.h5", x=x, y=x[:, 0] + 0.5), "data.val.path=a.h5")


def restore(case):
    Path("run").mkdir()
    shutil.copy(FIXTURES / f"{case.__name__}.h5", "run/last.h5")
    return case()


# The last validation loss of a run that version 1 trained to its end.
LOSSES = {doubtful: 1.100319, numbered: 1.115714, offset: 0.09959435}


@pytest.mark.parametrize("case", LOSSES)
def test_it_ends_as_it_would_have(case):
    stint(*restore(case))
    assert datasets("run/metrics.h5")["val/loss"][-1] == pytest.approx(LOSSES[case], rel=1e-4)
    scores = json.loads(stint("eval", "run", "--last", "--json").stdout)["val"]["metrics"]
    assert scores["loss"] == pytest.approx(LOSSES[case], rel=1e-4)
    assert len(predicted("val.h5" if case is doubtful else "a.h5")) == 48

    data = yaml.safe_load(Path("run/config.yaml").read_text())["data"]
    assert (data["classes"], data["conventions"], data["strict"]) == ("by_index", "basic", False)


def test_its_fingerprints_are_checked():
    train = restore(numbered)
    with h5py.File("a.h5", "a") as file:
        file["x"][40, 1, 1, 1] ^= 1
    assert "the data at a.h5 has changed: its fingerprint" in refusal(*train)
