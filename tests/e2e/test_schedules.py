"""Each schedule gives PyTorch's rates, and the same ones across a stop."""

import numpy as np
import pytest

from harness import assert_same_bits, datasets, refusal, stint, toy_images, write_shard

RATE, EPOCHS, EPOCH_STEPS = 0.02, 12, 8
STEPS = EPOCHS * EPOCH_STEPS
SMALL = ["model={name: mlp, hidden: [8]}", f"train.epochs={EPOCHS}", "schedule=null"]

# stint's keys; PyTorch's class, its arguments, and whether it steps once an epoch.
CASES = {
    "constant": ("{}", "ConstantLR", {"factor": 1.0}, False),
    "cosine": ("{final_lr: 0.001}", "CosineAnnealingLR", {"T_max": STEPS, "eta_min": 0.001}, False),
    "step": ("{step_epochs: 5, gamma: 0.5}", "StepLR", {"step_size": 5, "gamma": 0.5}, True),
    "multi_step": ("{milestones: [2, 7, 7]}", "MultiStepLR", {"milestones": [2, 7, 7]}, True),
    "polynomial": ("{power: 2}", "PolynomialLR", {"total_iters": STEPS, "power": 2}, False),
    "wsd": (
        f"{{decay_steps: {STEPS}, power: 2}}",
        "PolynomialLR",
        {"total_iters": STEPS, "power": 2},
        False,
    ),
    "one_cycle": (
        "{pct_start: 0.4, div_factor: 10, final_div_factor: 50}",
        "OneCycleLR",
        {
            "max_lr": RATE,
            "total_steps": STEPS,
            "pct_start": 0.4,
            "div_factor": 10,
            "final_div_factor": 50,
            "cycle_momentum": False,
        },
        False,
    ),
    "plateau": (
        "{patience: 1, gamma: 0.5, final_lr: 0.003}",
        "ReduceLROnPlateau",
        {"patience": 1, "factor": 0.5, "min_lr": 0.003},
        True,
    ),
}


def recipe(toy, name):
    return [
        toy,
        *SMALL,
        f"schedule.name={name}",
        f"schedule={CASES[name][0]}",
        "data.val.path=val.h5",
    ]


@pytest.fixture(autouse=True)
def misleading_validation():
    """Labels that training does not teach, so that the validation loss stops falling."""
    images, labels = toy_images(40, seed=3)
    write_shard("val.h5", images, (labels + 1) % 4)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_rates_are_pytorchs(toy, name):
    import torch

    stint("train", *recipe(toy, name))
    metrics = datasets("run/metrics.h5")

    _, kind, arguments, by_epoch = CASES[name]
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], RATE)
    schedule = getattr(torch.optim.lr_scheduler, kind)(optimizer, **arguments)
    rates = []
    for step in range(1, STEPS + 1):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        if step < STEPS and (not by_epoch or step % EPOCH_STEPS == 0):
            schedule.step(
                *([metrics["val/loss"][step // EPOCH_STEPS - 1]] if name == "plateau" else [])
            )

    np.testing.assert_allclose(metrics["train/lr"], rates, rtol=1e-9)
    assert len(set(rates)) > 2 or name == "constant"


def test_a_plateau_is_remembered_across_stops(toy):
    stint("train", *recipe(toy, "plateau"), "run.dir=unbroken")
    for ranks, steps in [(1, 19), (2, 13), (1, 17)]:
        stint("train", *recipe(toy, "plateau"), "--stop-after", steps, ranks=ranks, status=75)
    stint("train", *recipe(toy, "plateau"))

    assert_same_bits("run", "unbroken")
    assert datasets("run/metrics.h5")["train/lr"][-1] == 0.003


def test_the_warm_up_is_linear_over_its_steps_and_epochs(toy):
    stint("train", toy, *SMALL, "schedule={warmup_steps: 2, warmup_epochs: 1.5}")
    expected = RATE * np.minimum(np.arange(1, STEPS + 1) / 14, 1)
    np.testing.assert_allclose(datasets("run/metrics.h5")["train/lr"], expected, rtol=1e-12)


def test_a_schedule_says_what_it_lacks(toy):
    assert "set data.val.path" in refusal("train", toy, "schedule.name=plateau", "data.val=null")
    assert "schedule.milestones=" in refusal("train", toy, "schedule.name=multi_step")
