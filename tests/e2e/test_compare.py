"""stint compare, and compare.reference."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from harness import datasets, refusal, status_of, stint
from reports import write_metrics


@pytest.fixture(scope="module")
def runs(toy, tmp_path_factory):
    """Two runs whose learning rates part slightly at step 9, the first of their second epoch."""
    folder = tmp_path_factory.mktemp("compared")
    for name, gamma in (("first", 0.5), ("second", 0.500001)):
        schedule = f"schedule={{name: step, step_epochs: 1, gamma: {gamma}}}"
        stint("train", toy, f"run.dir={folder / name}", "train.epochs=2", schedule)
    return folder / "first", folder / "second"


@pytest.mark.slow
def test_a_run_resumed_on_other_ranks_agrees_with_its_reference(toy, unbroken):
    stint("train", toy, f"compare.reference={unbroken}", "--stop-after", 11, status=75)
    unfinished = stint("compare", "run", unbroken, status=1).stdout
    assert "differ from step 12" in unfinished and "are of steps 11 and 24" in unfinished

    finished = stint("train", toy, f"compare.reference={unbroken}", ranks=3)
    assert finished.stderr.count("agree bit for bit") == 1
    assert "agree bit for bit" in stint("compare", "run", unbroken).stdout


def test_the_first_step_and_the_tensors_are_named(runs):
    report = stint("compare", *runs, "--all", status=1).stdout
    assert report.splitlines()[0].endswith("differ from step 9")
    assert "step 9: train/lr is 0.01 and 0.01000002" in report

    first, second = (datasets(run / "last.h5") for run in runs)
    differing = {name for name in first if first[name].tobytes() != second[name].tobytes()}
    last = report.split("the last checkpoints")[1].split("\n  the")[0]
    named = re.findall(r"    (\S+): ([\d,]+) of [\d,]+ values?, by up to (\S+)", last)
    assert {name for name, _, _ in named} == differing
    for name, count, largest in named:
        assert int(count.replace(",", "")) == (first[name] != second[name]).sum()
        assert float(largest) == pytest.approx(np.abs(first[name] - second[name]).max(), rel=0.01)

    short = stint("compare", *runs, status=1).stdout
    assert named[0][0] in short and f"and {len(named) - 8} more" in short


def test_tolerances_are_those_of_numpy(runs):
    paths = [run / "last.h5" for run in runs]
    first, second = (datasets(path) for path in paths)
    numbers = [name for name in first if first[name].dtype.kind == "f"]
    for rtol in (0, 1e-4):
        needed = max(
            (np.abs(first[name].astype(float) - second[name]) - rtol * np.abs(second[name])).max()
            for name in numbers
        )
        stint("compare", *paths, "--rtol", rtol, "--atol", needed * 1.01)
        stint("compare", *paths, "--rtol", rtol, "--atol", needed * 0.99, status=1)
    assert (
        "with rtol 0.01 and atol 0.01" in stint("compare", *runs, "--rtol=.01", "--atol=.01").stdout
    )


def test_a_reference_may_keep_only_some_files(runs):
    Path("kept").mkdir()
    shutil.copy(runs[0] / "metrics.h5", "kept")
    assert "kept has no checkpoint to compare" in stint("compare", runs[0], "kept").stdout
    assert "from step 9" in stint("compare", runs[1], "kept", status=1).stdout
    stint("compare", "kept", runs[0], status=1)
    stint("compare", runs[0], runs[0] / "last.h5")
    stint("compare", runs[1], runs[0] / "last.h5", status=1)


def test_folders_of_runs_compare_as_one(runs):
    for group in ("a", "b"):
        for fold in (0, 1):
            shutil.copytree(runs[fold], f"{group}/fold-{fold}")
    assert stint("compare", "a", "b").stdout.startswith("a and b agree in all 2 runs")

    shutil.copytree(runs[0], "a/fold-2")
    assert "only a has the run fold-2" in stint("compare", "a", "b", status=1).stdout
    shutil.copytree(runs[1], "b/fold-2")
    report = stint("compare", "a", "b", status=1).stdout
    assert report.startswith("a and b differ in 1 of 3 runs")
    assert "a/fold-2 and b/fold-2 differ from step 9" in report
    assert "name one of its runs" in refusal("compare", "a", runs[0])


def test_what_cannot_be_compared_is_no_verdict(runs):
    Path("empty").mkdir()
    assert "No such file" in refusal("compare", runs[0], "absent")
    assert "holds no runs" in refusal("compare", "empty", "empty")
    assert "--rtol takes a number" in refusal("compare", *runs, "--rtol", "-1")

    damaged = bytearray((runs[0] / "last.h5").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    Path("damaged.h5").write_bytes(damaged)
    assert "damaged" in refusal("compare", "damaged.h5", "damaged.h5")


def test_a_mismatch_is_final_and_is_told_again(toy, unbroken):
    shutil.copytree(unbroken, "folds/fold-1")
    arguments = ("train", toy, "run.dir=new/fold-1", "compare.reference=folds", "run.seed=2")
    for _ in range(2):
        told = stint(*arguments, status=5).stderr
        assert "new/fold-1 and folds/fold-1 differ from step" in told
    assert status_of("new/fold-1")["state"] == "finished"

    requeued = stint("requeue", 5, env={"SLURM_JOB_ID": 7, "PATH": ""}, status=5)
    assert requeued.stderr == ""
    stint(*arguments, "compare.atol=100")


def test_a_wrong_reference_is_refused_before_training(toy, unbroken):
    assert "does not exist" in refusal("train", toy, "compare.reference=absent")
    assert "holds none that is named" in refusal("train", toy, "compare.reference=.")
    assert "without compare.reference" in refusal("train", toy, "compare.rtol=0.1")
    assert not Path("run").exists()

    shutil.copytree(unbroken, "run")
    assert "the run itself" in refusal("train", toy, "compare.reference=run")


def test_long_histories_are_compared_to_their_ends_and_each_metric_is_named_once():
    steps = np.arange(1, 100_001)
    for run, change in ("a", 0), ("b", 1):
        Path(run).mkdir()
        columns = {"loss": change * (steps >= 40_000), "lr": change * (steps == 99_999)}
        write_metrics(
            run,
            train={
                "step": steps[: len(steps) - change],
                **{name: values[: len(steps) - change] for name, values in columns.items()},
            },
        )

    assert "in 100,000 rows" in stint("compare", "a", "a").stdout
    lines = stint("compare", "a", "b", "--all", status=1).stdout.splitlines()
    assert [line.split(" is ")[0] for line in lines] == [
        "a and b differ from step 40000",
        "  step 40000: train/loss",
        "  step 99999: train/lr",
        "  step 100000: only a has a row of train",
    ]
