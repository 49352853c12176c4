"""stint export and stint predict replace only what they wrote themselves, and a result that cannot
be written is a failure."""

import json
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from faulting import FAULTS
from harness import command, environment, refusal, stint
from tables import copy_old_runs

FILE = "model.safetensors"


def test_export_keeps_weights_that_others_wrote(unbroken):
    stint("export", unbroken, "-o", FILE)
    stint("export", unbroken, "-o", FILE, "--last")
    save_file(load_file(FILE), "published.safetensors", {"format": "pt"})
    with safe_open(FILE, "numpy") as file:
        copied = json.dumps({"__metadata__": dict(sorted(file.metadata().items()))}).encode()
    Path("tuned.safetensors").write_bytes(len(copied).to_bytes(8, "little") + copied)
    Path("pointer.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path("link.safetensors").symlink_to("published.safetensors")

    for name in ("published", "tuned", "pointer", "link"):
        path = Path(f"{name}.safetensors")
        before = path.read_bytes()
        assert "stint export did not write it" in refusal("export", unbroken, "-o", path)
        assert path.read_bytes() == before


def test_an_export_of_version_1_is_read_and_replaced_by_one_with_its_preprocessing():
    copy_old_runs()
    said = stint("check", "uneven.yaml", "model.weights=export.safetensors").stderr
    assert "do not say how to standardise" not in said

    stint("export", "uneven", "-o", "export.safetensors")
    with safe_open("export.safetensors", "numpy") as file:
        about = [file.metadata()[key] for key in ("size", "resize", "crop", "interpolation")]
    assert about == ["[4, 4]", "5", "center", "bilinear"]


def test_an_export_that_cannot_be_written_fails_and_keeps_the_earlier_one(unbroken):
    stint("export", unbroken, "-o", FILE)
    before = Path(FILE).read_bytes()
    full = {"LD_PRELOAD": FAULTS, "FAULTS": "enospc:any:1:1000", "FAULTS_NAMED": FILE}

    assert "No space" in stint("export", unbroken, "-o", FILE, env=full, status=1).stderr
    assert Path(FILE).read_bytes() == before and len(list(Path().iterdir())) == 1


@pytest.mark.parametrize(
    "text",
    [
        "name,predicted,actual\na,1,0\n",
        "name,predicted,probability,p_0,p_1,checked\n0,1,0.9,0.1,0.9,1\n",
        "name,predicted_by_hand,notes\na,1,2\n",
        "name,predicted\nalice,cat\n",
        "name,predicted\nann,3.5\nbob,4\n",
        "name,predicted,p_value\nann,3.5,0.04\n",
        "name,predicted,probability\nann,cat,0.9\n",
        "name,predicted_2023,predicted_2024\nann,1,2\n",
        "name,predicted\r\n0,1.5\r\n",
    ],
)
def test_predict_keeps_a_table_that_only_begins_like_its_own(toy, unbroken, text):
    Path("mine.csv").write_bytes(text.encode())

    assert "holds no predictions" in refusal("predict", unbroken, "--set", "val", "-o", "mine.csv")
    assert Path("mine.csv").read_bytes() == text.encode()


def test_predict_replaces_the_table_of_another_classifier(unbroken):
    Path("out.csv").write_text("name,predicted,probability,p_cat,p_dog\n0,dog,0.75,0.25,0.75\n")
    stint("predict", unbroken, "--set", "val", "-o", "out.csv")
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 75


@pytest.mark.parametrize(
    "words, name",
    [
        (["predict", "--set", "val"], "out.csv"),
        (["predict", "--set", "val"], "out.h5"),
        (["export"], FILE),
        (["report"], "out.html"),
    ],
)
def test_a_users_partial_file_stays_and_a_killed_commands_draft_goes(unbroken, words, name):
    Path(f"{name}.partial").write_text("mine")
    Path(f"stint-draft-{name}.partial").write_text("torn")
    stint(*words, unbroken, "-o", name)

    assert sorted(path.name for path in Path().iterdir()) == [name, f"{name}.partial"]
    assert Path(f"{name}.partial").read_text() == "mine"


def test_predict_keeps_predictions_that_were_added_to_or_are_its_input(unbroken):
    for _ in range(2):
        stint("predict", unbroken, "--set", "val", "-o", "out.h5")
    shutil.copy("out.h5", "input.h5")
    with h5py.File("out.h5", "r+") as file:
        file["checked"] = np.ones(3)

    assert "holds no predictions" in refusal("predict", unbroken, "--set", "val", "-o", "out.h5")
    assert "is the input" in refusal("predict", unbroken, "input.h5", "-o", "./input.h5")


def test_scores_that_several_ranks_cannot_print_are_a_failure(unbroken):
    arguments = ["eval", unbroken, "--json", "--ranks", 2]
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            command(*arguments), env=environment(), stdout=full, stderr=subprocess.PIPE, text=True
        )

    assert done.returncode == 1 and "standard output: No space" in done.stderr
    assert json.loads(stint(*arguments).stdout)["val"]["samples"] == 75
