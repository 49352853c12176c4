"""Sweeps and cross-validation: the runs that a command stands for, and which one a task takes."""

import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import BUILD, assert_same_bits, environment, refusal, status_of, stint


def listed(*arguments):
    """Each run's overrides, as a shell would pass them."""
    return [shlex.split(line)[3:] for line in stint("sweep", *arguments).stdout.splitlines()]


def folders(*arguments):
    return [run[-1].removeprefix("run.dir=") for run in listed(*arguments)]


def task(index, count, last=None):
    last = count - 1 if last is None else last
    names = {"JOB_ID": 70, "TASK_ID": index, "TASK_COUNT": count, "TASK_MAX": last}
    return {f"SLURM_ARRAY_{name}": value for name, value in names.items()}


def test_a_grid_is_every_combination_with_the_last_key_fastest(toy):
    assert listed(toy, "optimizer.lr=0.1,1e-2", "train.epochs=2", "run.seed=1,2") == [
        [
            f"optimizer.lr={lr}",
            "train.epochs=2",
            f"run.seed={seed}",
            f"run.dir=run-sweep/lr-{lr}_seed-{seed}",
        ]
        for lr in ("0.1", "1e-2")
        for seed in (1, 2)
    ]


@pytest.mark.parametrize(
    "values",
    [
        ["model.hidden=[8]", "model.hidden=[8, 16]"],
        ["loss={name: huber, delta: 2}", "loss={name: mse}"],
        ['data.train.path="a,b"', "data.train.path=it's", "data.train.path=$(x) *"],
        [
            "data.train.path=a/b",
            "data.train.path=a:b",
            "data.train.path=../..",
            "data.train.path=é",
        ],
        [f"data.train.path={letter}{'x' * 300}" for letter in "ab"],
    ],
)
def test_any_value_stays_whole_and_gets_a_plain_folder_of_its_own(toy, values):
    key = values[0].split("=")[0]
    grid = f"{key}=" + ",".join(value.split("=", 1)[1] for value in values)
    runs = listed(toy, "model.name=mlp", grid)
    names = [Path(run[-1]) for run in runs]

    assert [run[1] for run in runs] == values
    assert len(set(names)) == len(values)
    assert all(len(name.parts) == 2 and shlex.quote(name.name) == name.name for name in names)


@pytest.mark.parametrize(
    "arguments, expected",
    [
        (["--folds"], [f"run-folds/fold-{i}" for i in range(5)]),
        (["data.split.folds=2", "run.dir=a,b/"], ["a,b/fold-0", "a,b/fold-1"]),
        (
            ["--folds", "data.split.folds=2", "run.dir=null"],
            [f"runs/toy-folds/fold-{i}" for i in (0, 1)],
        ),
        (
            ["data.split.folds=2", "run.seed=1,2"],
            [f"run-sweep/seed-{seed}/fold-{fold}" for seed in (1, 2) for fold in (0, 1)],
        ),
        (["data.split.folds=9", "data.split.fold=0,1"], ["run-sweep/fold-0", "run-sweep/fold-1"]),
        (
            ["data.split.val=9", "run.seed=1,2", "data.split.seed=3,4"],
            [f"run-sweep/run.seed-{a}_data.split.seed-{b}" for a in (1, 2) for b in (3, 4)],
        ),
    ],
)
def test_runs_lie_under_one_parent(toy, arguments, expected):
    assert folders(toy, *arguments) == expected
    assert stint("sweep", toy, *arguments, "--count").stdout == f"{len(expected)}\n"


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "nothing to sweep over"),
        (["optimizer.lr=0.1,fast"], "optimizer.lr must be a number"),
        (["optimizer.lr=0.1,", "0.2"], "has an empty value"),
        (["model.name=mlp", "model.hidden=8,8"], "write a list as one value in [brackets]"),
        (["model.name=mlp", "model.hidden=[8,8],[8, 8]"], "would both be called hidden-8-8"),
        (["run.seed=1,2", "run.seed=3"], "sets run.seed twice"),
        (["--folds", "data.split.val=0.1"], "pass data.split.val=null"),
        (
            [f"{k}={','.join(map(str, range(1, 102)))}" for k in ("run.seed", "train.steps")],
            "limit of 10000",
        ),
    ],
)
def test_a_wrong_sweep_is_refused_before_anything_runs(toy, arguments, message):
    assert message in refusal("sweep", toy, *arguments)


@pytest.mark.parametrize(
    "variables, message",
    [
        ({}, "this is no job array"),
        (task(0, 3), "the job array has 3 tasks, up to number 2"),
        (task(1, 4, last=4), "the job array has 4 tasks, up to number 4"),
    ],
)
def test_an_array_that_does_not_fit_the_grid_trains_nothing(toy, variables, message):
    found = refusal("train", toy, "run.seed=1,2,3,4", "run.array=sweep", env=variables)

    assert message in found and "--array=0-3" in found
    assert not Path("run-sweep").exists()


def test_the_config_file_cannot_ask_for_an_array(toy):
    Path("a.yaml").write_text(toy.read_text() + "run.array: folds\n")

    assert "goes on the command line" in refusal("train", "a.yaml")


def test_a_smaller_array_takes_up_runs_of_a_sweep_that_has_begun(toy):
    keys = [toy, "train.steps=1", "run.seed=5,6,7", "run.array=sweep"]
    stint("train", *keys, env=task(0, 3))
    stint("train", *keys, env=task(2, 1, last=2))

    assert sorted(path.name for path in Path("run-sweep").iterdir()) == ["seed-5", "seed-7"]


def test_the_array_says_how_many_folds_and_names_a_parent(toy):
    stint("train", toy, "train.steps=1", "run.dir=null", "run.array=folds", env=task(6, 7))
    config = yaml.safe_load(Path("runs/toy-70/fold-6/config.yaml").read_text())

    assert (config["data"]["split"]["folds"], config["data"]["split"]["fold"]) == (7, 6)
    assert "array" not in config["run"]


@pytest.mark.slow
def test_a_task_that_is_stopped_has_the_bits_of_the_listed_command(toy):
    keys = [toy, "train.steps=6", "optimizer.lr=0.01,0.02"]
    commands = stint("sweep", *keys, "run.dir=in turn").stdout
    env = environment()
    subprocess.run(
        ["sh", "-e"],
        input=commands,
        text=True,
        check=True,
        env=env | {"PATH": f"{BUILD}:{env['PATH']}"},
    )
    stint("train", *keys, "run.array=sweep", "--stop-after", 2, env=task(1, 2), status=75)
    stint("train", *keys, "run.array=sweep", env=task(1, 2), ranks=2)

    assert_same_bits("in turn/lr-0.02", "run-sweep/lr-0.02")
    assert status_of("in turn/lr-0.01")["digest"] != status_of("in turn/lr-0.02")["digest"]
