"""Early stopping, the best checkpoints and the test pass of a run with several tasks."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import assert_same_bits, datasets, refusal, status_of, stint
from several_tasks import SAMPLES, WEIGHTS, write_tasks


@pytest.mark.slow
@pytest.mark.parametrize("leader", [None, "level"])
def test_tasks_stop_early_and_are_tested_as_in_an_unbroken_run(leader):
    recipe = [write_tasks(Path.cwd()), "train.steps=40", "optimizer.ema_decay=0.5"]
    recipe += ["eval={every_steps: 3, patience: 2, min_delta: 100, metric: loss}"]
    recipe += [f"tasks.{task}.data.test.path={task}-val.h5" for task in SAMPLES]
    recipe += ["tasks.marks.eval.mode=max", *([f"eval.task={leader}"] if leader else [])]
    assert "stopping early at step 9" in stint("train", *recipe, "run.dir=whole").stderr
    stint("train", *recipe, "--stop-after", 4, status=75)
    stint("train", *recipe, "--stop-after", 2, ranks=2, status=75)
    stint("train", *recipe, ranks=3)

    assert_same_bits("run", "whole")
    stint("compare", "run", "whole")
    for name in ["best.h5", *(f"best-{task}.h5" for task in SAMPLES)]:
        assert Path("run", name).read_bytes() == Path("whole", name).read_bytes()

    metrics, status = datasets("run/metrics.h5"), status_of("run")
    losses = {task: metrics[f"{task}.val/loss"] for task in SAMPLES}
    weighted = np.average(list(losses.values()), axis=0, weights=list(WEIGHTS.values()))
    assert (status["state"], status["step"], status["stopped_early"]) == ("finished", 9, True)
    assert status["best"]["score"] == pytest.approx(losses.get(leader, weighted).min())

    evaluated = json.loads(stint("eval", "run", "--json").stdout)
    for task, own in losses.items():
        best = own.max() if task == "marks" else own.min()
        assert list(metrics[f"{task}.test/loss"]) == [best]
        assert evaluated[f"{task}.test"]["metrics"]["loss"] == best

    shown = [line for line in stint("status", "run").stdout.splitlines() if line.startswith("best")]
    assert len(shown) == len(SAMPLES) + (leader is None)


def test_a_tasks_own_keys_that_could_do_nothing_are_refused():
    recipe = [write_tasks(Path.cwd()), "tasks.marks.data.val.path=null"]
    said = refusal("check", *recipe, "tasks.marks.eval.metric=f1")
    assert "tasks.marks.eval.metric has no effect" in said
    stint("train", *recipe, "eval.metric=loss")

    predict = ["predict", "run", "kinds-val.h5", "--task", "kinds", "-o", "out.csv"]
    for key in ("tasks.kinds.metrics.auroc=true", "tasks.kinds.data.val.path=marks-val.h5"):
        assert f"{key} has no effect" in refusal(*predict, key)
    assert "--task NAME" in refusal("eval", "run", "--set", "val")
