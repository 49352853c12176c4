"""What the first release stored opens whole, and its runs go on with the numbers they began with.

tests/fixtures/version-1/make_released.py says what the files are. Another processor wrote them, so
numbers are compared closely, and not bit for bit."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

from emulated import EMULATED
from harness import ROOT, STINT, datasets, parts_of, refusal, status_of, stint

RUNS = ["images", "gpu", "pictures", "table", "tasks"]
WRITTEN_IN = "/srv/example"


@pytest.fixture(autouse=True)
def released(in_own_folder):
    shutil.copytree(ROOT / "tests/fixtures/version-1/released", ".", dirs_exist_ok=True)
    for config in Path().glob("*/*/config.yaml"):
        config.write_text(config.read_text().replace(WRITTEN_IN, str(Path.cwd())))


def program_for(name):
    return EMULATED if name == "gpu" else STINT


def assert_same_numbers(path, expected_path):
    found, expected = datasets(path), datasets(expected_path)
    names = [
        name
        for name, values in expected.items()
        if not name.startswith(("time/", "system/")) and np.asarray(values).dtype.kind in "fi"
    ]

    assert names
    for name in names:
        np.testing.assert_allclose(found[name], expected[name], 1e-3, 1e-5, err_msg=name)


@pytest.mark.parametrize("config", ["{}.yaml", "runs/{}/config.yaml"])
@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_goes_on_as_it_began(name, config):
    command = ["train", config.format(name)]
    said = stint(*command, "--stop-after", 0, program=program_for(name), status=75).stderr
    said += stint(*command, program=program_for(name)).stderr

    assert "resuming" in said and "choosing anew" not in said
    for file in ("last.h5", "best.h5", "metrics.h5"):
        assert_same_numbers(f"runs/{name}/{file}", f"whole/{name}/{file}")
    stint("compare", f"runs/{name}", f"whole/{name}", "--rtol", 1e-3, "--atol", 1e-5)
    assert status_of(f"runs/{name}")["best"]["step"] == status_of(f"whole/{name}")["best"]["step"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, mode", [("images", "all"), ("table", "optimizer"), ("tasks", "all"), ("table", "none")]
)
def test_a_stopped_run_goes_on_sharded_and_in_parts(name, mode):
    stint("train", f"{name}.yaml", f"train.shard={mode}", "checkpoint.parts_above=100", ranks=2)

    assert parts_of(f"runs/{name}/last.h5")
    for file in ("last.h5", "best.h5", "metrics.h5"):
        assert_same_numbers(f"runs/{name}/{file}", f"whole/{name}/{file}")


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_opens_and_can_be_made_longer(name):
    run, options = f"whole/{name}", {"program": program_for(name)}
    before = status_of(run)

    assert before["state"] == "finished"
    assert "finished already" in stint("train", f"{run}/config.yaml", **options).stderr
    stint("inspect", f"{run}/last.h5", "--verify")
    stint("compare", run, run)
    stint("report", run, "-o", "report.html")
    stint("eval", run, **options)
    stint("export", run, "-o", "new.safetensors")

    stint("train", f"{name}.yaml", f"run.dir={run}", "train.epochs=5", **options)
    assert status_of(run)["step"] == before["step"] * 5 // 4
    stint("eval", run, **options)


@pytest.mark.parametrize("name", ["images", "pictures", "table", "tasks"])
def test_its_stored_config_starts_a_new_run(name):
    stint("train", f"whole/{name}/config.yaml", "run.dir=new")
    assert status_of("new")["step"] == status_of(f"whole/{name}")["step"]


def test_its_runs_serve_as_references_for_new_ones():
    keys = ["run.dir=new", "compare.reference=whole/images", "compare.rtol=1e-3"]
    stint("train", "whole/images/config.yaml", *keys, "compare.atol=1e-4", "eval.keep=first_best")
    stint("train", "whole/images/config.yaml", *keys, "run.dir=other", "run.seed=2", status=5)


def test_an_old_run_still_refuses_a_changed_config():
    assert "was 16 and is now 32" in refusal("train", "images.yaml", "train.micro_batch=32")
    assert "data.shuffle" in refusal("train", "images.yaml", "data.shuffle=blocks")


def test_its_scores_and_predictions_are_what_they_were():
    scores = json.loads(stint("eval", "whole/images", "--last", "--json").stdout)["val"]["metrics"]
    assert scores["loss"] == pytest.approx(
        datasets("whole/images/metrics.h5")["val/loss"][-1], 1e-4
    )

    shutil.copy("predictions.h5", "old.h5")
    for output in ("predictions.h5", "predictions.csv"):
        stint("predict", "whole/images", "shards/val", "-o", output)
    assert_same_numbers("predictions.h5", "old.h5")


def test_its_export_and_its_checkpoints_start_new_runs():
    stint("train", "images.yaml", "run.dir=branch", "--from", "runs/images/last.h5")
    keys = ["run.dir=new", "model.weights=weights.safetensors", "optimizer.lr=0"]
    stint("train", "images.yaml", *keys)

    state = datasets("new/last.h5")
    weights = {name: a for name, a in load_file("weights.safetensors").items() if "weight" in name}
    assert weights and all((state[f"model/{name}"] == a).all() for name, a in weights.items())


@pytest.mark.parametrize("shards", ["train", "pictures", "table"])
def test_its_shards_are_whole(shards):
    assert "samples" in stint("inspect", f"shards/{shards}", "--verify").stdout


@pytest.mark.parametrize("name", ["images", "pictures", "table"])
def test_a_new_run_stores_every_value_resolved(name):
    def automatic(section, path):
        for key, value in section.items():
            if isinstance(value, dict):
                yield from automatic(value, f"{path}{key}.")
            elif value == "auto":
                yield path + key

    # Without a split, blocks, an axis of channels or classes, these have nothing to stand for.
    idle = {
        "images": ["data.split.stratify", "data.block"],
        "pictures": ["data.train.channels", "data.block"],
        "table": ["data.train.channels", "data.classes", "data.block"],
    }
    of_tokens = ["data.vocabulary", "data.shift"]
    of_axes = ["data.standardize_by", "eval.overlap"]
    of_axes += ["augment.patch", "augment.patches_per_sample", "augment.foreground"]
    stint("train", f"{name}.yaml", "run.dir=new")
    with h5py.File("new/last.h5") as checkpoint:
        found = set(automatic(yaml.safe_load(checkpoint.attrs["config"]), ""))
    assert found == {*idle[name], *of_tokens, *of_axes}
