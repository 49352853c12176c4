"""Cross-validation and sweeps as job arrays, on a real Slurm."""

# Fixtures are imported.
# ruff: noqa: F811

import csv
import shutil
from pathlib import Path

import pytest
import yaml

from harness import ROOT, assert_same_bits, datasets, status_of, stint, write_config
from private_slurm import Job
from slurm_training import cluster, freeze, parking, slurm, started  # noqa: F401

pytestmark = pytest.mark.slow

STEPS = 400


def validated_on(run):
    stint("predict", run, "--set", "val", "-o", f"{run.name}.csv")
    with open(f"{run.name}.csv", newline="") as file:
        return [int(row[0]) for row in list(csv.reader(file))[1:]]


def test_five_folds_with_one_preempted_partition_the_data(cluster, toy):
    recipe = yaml.safe_load(toy.read_text()) | {"checkpoint": {"every_steps": 10}}
    recipe["train"]["steps"] = STEPS
    recipe["eval"] = {"every_steps": 100}
    config = write_config("net.yaml", **recipe)
    runs = [Path(f"run-folds/fold-{fold}") for fold in range(5)]
    array = cluster.submit("--hold", ROOT / "jobs/folds.sbatch", config, env=parking(cluster))

    unlucky = array.task(2)
    cluster.run("scontrol", "release", unlucky.id)
    freeze(unlucky, runs[2])
    config.write_text("edited: while it waits")
    cluster.preempt()
    unlucky.assert_ends("COMPLETED", restarts=1)

    write_config("net.yaml", **recipe)
    for run in runs:
        Path(f"{run}.parked").touch()
    others = [array.task(fold) for fold in (0, 1, 3, 4)]
    cluster.run("scontrol", "release", ",".join(task.id for task in others))
    for task in others:
        task.assert_ends("COMPLETED", restarts=0)

    states = [status_of(run) for run in runs]
    assert [(state["state"], state["step"]) for state in states] == [("finished", STEPS)] * 5
    assert [len(state["stints"]) for state in states] == [1, 1, 2, 1, 1]
    assert 0 < states[2]["stints"][0]["last_step"] < STEPS

    parts = [validated_on(run) for run in runs]
    samples = len(datasets(toy.parent / "train/shard-00000.h5")["y"])
    assert sorted(sum(parts, [])) == list(range(samples))
    assert [len(part) for part in parts] == [samples // 5] * 5

    stint("train", config, "data.split={folds: 5, fold: 2}")
    assert_same_bits("run", runs[2])


def test_a_sweep_submits_itself_from_a_copy_of_the_scripts(cluster, toy):
    shutil.copytree(ROOT / "jobs", "my jobs")
    grid = ["model.name=mlp", "train.steps=2", "model.hidden=[4],[4, 6]"]
    job = cluster.run("my jobs/sweep.sbatch", "--parsable", "--ntasks=2", toy, *grid)

    for index, (name, hidden) in enumerate([("hidden-4", [4]), ("hidden-4-6", [4, 6])]):
        Job(cluster, job.strip()).task(index).assert_ends("COMPLETED", restarts=0)
        config = yaml.safe_load(Path(f"run-sweep/{name}/config.yaml").read_text())
        assert config["model"]["hidden"] == hidden
        assert status_of(f"run-sweep/{name}")["stints"][0]["ranks"] == 2


def test_a_sweep_without_its_array_fails_once_and_names_the_flag(cluster, toy):
    job = cluster.submit(ROOT / "jobs/sweep.sbatch", toy, "run.seed=1,2,3")

    job.assert_ends("FAILED", restarts=0, status=2)
    assert "submit it with --array=0-2" in job.log


def test_the_folds_of_a_grid_submit_themselves_as_one_array(cluster, toy):
    keys = ["train.steps=1", "data.split.folds=2", "optimizer.lr=0.1,0.01"]
    job = cluster.run(ROOT / "jobs/folds.sbatch", "--parsable", toy, *keys)

    for index in range(4):
        Job(cluster, job.strip()).task(index).assert_ends("COMPLETED", restarts=0)
    runs = sorted(str(path.parent) for path in Path("run-folds").glob("*/*/last.h5"))
    assert runs == [f"run-folds/lr-{lr}/fold-{fold}" for lr in (0.01, 0.1) for fold in (0, 1)]
