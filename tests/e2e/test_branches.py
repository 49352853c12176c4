"""What a run that is branched off another takes from it, and what it leaves."""

import json
from pathlib import Path

import pytest
import yaml
from safetensors import safe_open

from harness import datasets, refusal, status_of, stint, write_config
from several_tasks import write_tasks


def test_a_branch_leaves_behind_the_tasks_that_it_lacks():
    config = write_tasks(Path.cwd())
    stint("train", config, "run.dir=parent")
    fewer = yaml.safe_load(config.read_text())
    del fewer["tasks"]["level"]
    stint("train", write_config("fewer.yaml", **fewer), "train.steps=9", "--from", "parent/last.h5")

    assert [name for name in datasets("run/last.h5") if "level" in name] == []
    stint("export", "run", "-o", "all.safetensors")
    with safe_open("all.safetensors", "np") as file:
        assert json.loads(file.metadata()["tasks"]) == ["kinds", "marks"]


@pytest.mark.parametrize(
    "keys", [["data.mean=[0.1]", "data.std=[0.9]"], ["data.standardize_inputs=false"]]
)
def test_a_branch_cannot_standardise_otherwise(toy, unbroken, keys):
    said = refusal("train", toy, "train.epochs=4", *keys, "--from", unbroken / "last.h5")
    assert keys[0].split("=")[0] in said and "model.weights" in said
    assert not Path("run").exists()

    stint("train", toy, *keys, "run.dir=parent", "--stop-after", 1, status=75)
    stint("train", toy, *keys, "--from", "parent/last.h5", "--stop-after", 1, status=75)


def test_a_branch_does_not_count_its_first_validation_again_for_the_plateau(toy):
    recipe = [toy, "schedule=null", "schedule={name: plateau, patience: 0}", "eval.at_start=true"]
    stint("train", *recipe, "run.dir=parent", "checkpoint={every_steps: 8, keep: 0}")
    stint("train", *recipe, "--from", "parent/checkpoints/step-000000008.h5")

    assert status_of("run")["digest"] == status_of("parent")["digest"]


def test_a_branch_that_was_killed_before_its_first_checkpoint_still_needs_its_parent(toy, unbroken):
    branch = ["--from", unbroken / "last.h5"]
    stint("train", toy, "train.epochs=4", *branch, "--stop-after", 0, status=75)
    for path in [*Path("run/checkpoints").iterdir(), Path("run/last.h5"), Path("run/metrics.h5")]:
        path.unlink()

    assert f"--from {unbroken / 'last.h5'}" in refusal("train", "run/config.yaml")
    stint("train", "run/config.yaml", *branch)
    assert list(datasets("run/metrics.h5")["train/step"]) == list(range(25, 33))


def test_a_runs_folder_stands_for_its_newest_checkpoint(toy, unbroken):
    longer = [toy, "train.epochs=4", "--from"]
    stint("train", *longer, unbroken / "last.h5", "run.dir=named")
    stint("train", *longer, f"{unbroken}/")
    assert status_of("run")["digest"] == status_of("named")["digest"]
    assert status_of("run")["parent"].endswith("step-000000024.h5")
    assert "holds no run" in refusal("train", *longer, toy.parent, "run.dir=other")


def test_a_branch_may_change_layers_that_have_no_weights(toy):
    def layers(activation, dropout):
        block = f"{{block: [{{linear: 8}}, {activation}, {{dropout: {dropout}}}]}}"
        return ["model=null", f"model.layers=[flatten, {block}, linear]"]

    stint("train", toy, *layers("relu", 0.1), "--stop-after", 1, "run.dir=parent", status=75)
    branch = ["--from", "parent/last.h5", "--stop-after", 1]
    stint("train", toy, *layers("gelu", 0.3), *branch, status=75)
    assert list(datasets("run/metrics.h5")["train/step"]) == [2]
