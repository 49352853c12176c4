"""Training agrees with PyTorch, which runs in fp64 so that the tolerances are stint's rounding."""

import math

import numpy as np
import pytest

from harness import ROOT, datasets, stint

pytestmark = pytest.mark.slow

STEPS = 20
WARM_UP = 5


def rate_factor(done):
    if done < WARM_UP:
        return (done + 1) / WARM_UP
    return (1 + math.cos(math.pi * (done - WARM_UP) / (STEPS - WARM_UP))) / 2


@pytest.mark.parametrize(
    "name, momentum, nesterov", [("cnn", 0.9, True), ("mlp", 0.9, False), ("mlp", 0, False)]
)
def test_twenty_steps_and_a_validation(fashion, name, momentum, nesterov):
    import torch

    from oracle import assert_close_states, backward_by_slots, batches_of, state_of
    from peer import MODELS

    config = ROOT / "jobs/configs/fashion.yaml"
    recipe = [
        "run.dir=run",
        "run.device=cpu",
        f"data.train.path={fashion}/train",
        f"data.val.path={fashion}/test",
        f"model.name={name}",
        f"train.steps={STEPS}",
        "train.micro_batch=16",
        f"schedule.warmup_steps={WARM_UP}",
        f"optimizer={{lr: 0.01, momentum: {momentum}, nesterov: {nesterov}}}",
    ]
    stint("train", config, *recipe, "--stop-after", 0, status=75)
    model = MODELS[name](28, 28, 1, 10).double()
    model.load_state_dict(state_of("run/last.h5"), strict=True)
    stint("train", config, *recipe)

    optimizer = torch.optim.SGD(
        model.parameters(), 0.01, momentum=momentum, nesterov=nesterov, weight_decay=5e-4
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_factor)
    criterion = torch.nn.CrossEntropyLoss()
    losses, rates = [], []
    for inputs, targets in zip(*batches_of(config, "train", 128, STEPS, *recipe)):
        losses.append(backward_by_slots(model, criterion, inputs, targets, slots=8))
        rates.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()

    metrics = datasets("run/metrics.h5")
    np.testing.assert_allclose(metrics["train/lr"], rates, rtol=1e-12)
    np.testing.assert_allclose(metrics["train/loss"], losses, rtol=1e-3)
    assert_close_states(state_of("run/last.h5"), model.state_dict(), tolerance=1e-2)

    # 10,000 samples: the last batch is partial.
    model.load_state_dict(state_of("run/last.h5"))
    inputs, targets = batches_of(config, "val", 500, 20, *recipe)
    with torch.no_grad():
        outputs = torch.cat([model.float().eval()(part.float()) for part in inputs])
    accuracy = (outputs.argmax(1) == targets.flatten()).double().mean().item()
    assert metrics["val/loss"] == pytest.approx(
        [criterion(outputs, targets.flatten()).item()], rel=1e-5
    )
    assert metrics["val/accuracy"] == pytest.approx([accuracy], abs=2.5e-4)
