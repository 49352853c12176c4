"""Several tasks on the emulated GPU, where each task's part of a step is a graph of its own."""

from pathlib import Path

import numpy as np
import pytest

from emulated import train
from harness import assert_same_bits, datasets, stint
from several_tasks import write_tasks

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("order, steps, precision", [("in_turn", 14, "fp32"), ("all", 5, "fp16")])
def test_the_gpu_agrees_with_the_cpu_and_keeps_its_bits(order, steps, precision):
    recipe = [write_tasks(Path.cwd()), f"train.task_order={order}", f"train.steps={steps}"]
    recipe += ["model.name=mlp", "model.hidden=[24]", "optimizer.ema_decay=0.9"]
    stint("train", *recipe, "run.dir=cpu")

    recipe += ["run.device=cuda", f"train.precision={precision}"]
    assert train(*recipe, "run.dir=unbroken").counts[0]["graph launches"] > 0
    train(*recipe, "--stop-after", 1, status=75)
    assert "choosing anew" not in train(*recipe, ranks=2).stderr
    assert_same_bits("run", "unbroken")

    ours, theirs = (datasets(f"{run}/metrics.h5")["train/loss"] for run in ("run", "cpu"))
    np.testing.assert_allclose(ours, theirs, rtol=1e-4 if precision == "fp32" else 0.1)
