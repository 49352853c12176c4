"""Two experiments never share a run's folder, and a run remembers what it started from."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, assert_same_bits, environment, refusal, stint
from tables import noise, stored_config, write_table_run

SHORT = {"epochs": 1, "batch": 20}


@pytest.fixture
def config():
    """Beside it lie two different exports, a.safetensors and b.safetensors."""
    path = write_table_run(*noise(), train=SHORT)
    for seed, name in enumerate("ab", 5):
        stint("train", path, f"run.seed={seed}", f"run.dir=start-{name}")
        stint("export", f"start-{name}", "-o", f"{name}.safetensors")
    return path


def namesakes(name, run):
    """They differ in a key that may change on resume."""
    for folder in "ab":
        Path(folder).mkdir()
        metrics = {"auroc": folder == "b"}
        write_table_run(*noise(), f"{folder}/{name}", run=run, train=SHORT, metrics=metrics)
    return f"a/{name}", f"b/{name}"


@pytest.mark.parametrize(
    "name, run", [("c.yaml", {}), ("config.yaml", {}), ("c.yaml", {"dir": "runs/c"})]
)
def test_another_config_of_the_same_name_is_refused(name, run):
    first, second = namesakes(name, run)
    folder = f"runs/{Path(name).stem}"
    stint("train", first, "--stop-after", 1, status=75)
    stint("train", f"{folder}/config.yaml", "--stop-after", 1, status=75)

    for command in ("check", "train"):
        assert f"is the run of {first}, and {second} is another" in refusal(command, second)
    stint("train", second, "run.dir=own")
    assert "resuming" in stint("train", Path(first).resolve()).stderr


def test_a_config_that_is_edited_or_moved_keeps_its_run():
    first, second = namesakes("c.yaml", {})
    stint("train", first, "--stop-after", 1, status=75)
    shutil.move(second, first)
    assert "resuming" in stint("train", first, "--stop-after", 1, status=75).stderr
    shutil.move(first, second)
    assert "resuming" in stint("train", second).stderr


def test_the_sweeps_of_two_configs_of_one_name_share_no_run():
    def sweep(config):
        env = environment()
        env["PATH"] = f"{BUILD}:{env['PATH']}"
        commands = stint("sweep", config, "run.seed=1,2").stdout
        return subprocess.run(["sh", "-e"], input=commands, env=env, text=True, capture_output=True)

    first, second = namesakes("c.yaml", {})
    assert sweep(first).returncode == 0
    assert "is another config" in sweep(second).stderr


@pytest.mark.parametrize(
    "was, now", [("a.safetensors", "b.safetensors"), ("start-a", "null"), ("null", "start-b")]
)
def test_other_first_weights_are_refused_with_advice_that_works(config, was, now):
    stint("train", config, f"model.weights={was}", "--stop-after", 1, status=75)

    said = refusal("train", config, f"model.weights={now}")
    assert "give a new run another run.dir" in said
    stint("train", config, said.split("continue this one with ")[1].split(",")[0])


def test_the_record_stays_when_the_weights_move_or_go(config):
    first = str(Path("a.safetensors").resolve())
    stint("train", config, "model.weights=a.safetensors", "run.dir=whole")
    stint("train", config, "model.weights=a.safetensors", "--stop-after", 1, status=75)

    Path("a.safetensors").rename("moved.safetensors")
    assert f"started from {first}" in refusal("train", config, "model.weights=b.safetensors")
    stint("train", config, "model.weights=moved.safetensors", "--stop-after", 1, status=75)
    Path("moved.safetensors").unlink()
    stint("train", config, "model.weights=moved.safetensors", "--stop-after", 1, status=75)
    stint("train", config)

    assert stored_config("run")["model"]["weights"] == first
    assert_same_bits("run", "whole")
