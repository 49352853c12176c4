"""When a run validates, which weights it keeps, when it gives up, and its test pass. Each decision
must be the same in a run that is stopped on the way and continued on other ranks."""

import signal
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import (
    assert_same_bits,
    datasets,
    refusal,
    status_of,
    stint,
    toy_images,
    training,
    write_shard,
)


def attributes(path):
    with h5py.File(path) as file:
        return dict(file.attrs)


def train_twice(toy, *overrides, stops):
    """Trains `whole` at one go and `run` in stints, and returns the metrics that they share."""
    stint("train", toy, *overrides, "run.dir=whole")
    for number, steps in enumerate(stops):
        ranks = 2 if number == 1 else 1
        stint("train", toy, *overrides, "--stop-after", steps, ranks=ranks, status=75)
    stint("train", toy, *overrides, ranks=3)

    assert_same_bits("run", "whole")
    for name in ("best.h5", "last.h5"):
        assert Path("run", name).read_bytes() == Path("whole", name).read_bytes()
    return datasets("run/metrics.h5")


@pytest.fixture
def contrary():
    """A set with the wrong labels, whose loss rises as the model learns."""
    images, labels = toy_images(60, seed=3)
    write_shard("contrary/shard-00000.h5", images, (labels + 1) % 4)
    return "contrary"


@pytest.mark.parametrize(
    "overrides, steps",
    [
        (["eval.every_epochs=2"], [16, 24]),
        (["eval.every_epochs=0"], [24]),
        (["eval.every_steps=12"], [12, 24]),
    ],
)
def test_the_steps_at_which_it_validates(toy, unbroken, overrides, steps):
    stint("train", toy, *overrides)

    assert list(datasets("run/metrics.h5")["val/step"]) == steps
    assert status_of("run")["digest"] == status_of(unbroken)["digest"]


def test_every_set_before_the_first_step_every_few_steps_and_at_the_end(toy, contrary):
    sets = [f"data.val_sets.hard.path={contrary}", "data.train_eval.samples=50"]
    metrics = train_twice(toy, *sets, "eval={at_start: true, every_steps: 10}", stops=[0, 10])

    for stream in ("val", "val_hard", "train_eval"):
        assert list(metrics[f"{stream}/step"]) == [0, 10, 20, 24]
        assert metrics[f"confusion/{stream}"].shape == (4, 4, 4)
    assert metrics["val/accuracy"][0] < 0.5 < metrics["val/accuracy"][-1]
    assert metrics["val_hard/accuracy"][-1] < 0.2
    assert metrics["confusion/train_eval"][-1].sum() == 50


@pytest.mark.parametrize(
    "choice, column, pick",
    [
        ("{}", "val/accuracy", np.argmax),
        ("{metric: loss}", "val/loss", np.argmin),
        ("{metric: f1, mode: min}", "val/f1", np.argmin),
        ("{set: hard, metric: loss}", "val_hard/loss", np.argmin),
    ],
)
def test_the_best_goes_by_the_chosen_set_metric_and_direction(toy, contrary, choice, column, pick):
    stint(
        "train", toy, f"data.val_sets.hard.path={contrary}", f"eval={choice}", "eval.every_steps=3"
    )

    metrics, best = datasets("run/metrics.h5"), attributes("run/best.h5")
    row = pick(metrics[column])
    assert (best["step"], best["best_score"]) == (metrics["val/step"][row], metrics[column][row])


def stopping_row(losses, patience, least_gain):
    reference, waited = losses[0], 0
    for row, loss in enumerate(losses[1:], 1):
        reference, waited = (loss, 0) if reference - loss > least_gain else (reference, waited + 1)
        if waited == patience:
            return row
    return None


def test_patience_outlasts_a_stop_after_the_best(toy, contrary):
    choice = "eval={metric: loss, every_steps: 2, patience: 4}"
    metrics = train_twice(toy, f"data.val.path={contrary}", choice, stops=[3, 4])

    losses, steps = metrics["val/loss"], metrics["val/step"]
    assert stopping_row(losses, 4, 0) == len(steps) - 1
    assert attributes("run/best.h5")["step"] == steps[np.argmin(losses)] == steps[-5]
    status = status_of("run")
    assert (status["state"], status["step"]) == ("finished", steps[-1]) and steps[-1] < 24
    assert "finished already" in stint("train", toy, f"data.val.path={contrary}", choice).stderr


def test_small_gains_move_the_best_but_spend_patience(toy):
    choice = "eval={metric: loss, every_steps: 2, patience: 3, min_delta: 5}"
    assert "stopping early at step 8" in stint("train", toy, choice).stderr

    metrics = datasets("run/metrics.h5")
    assert list(metrics["val/step"]) == [2, 4, 6, 8]
    assert (
        attributes("run/best.h5")["best_score"]
        == metrics["val/loss"].min()
        < metrics["val/loss"][0]
    )


def test_the_test_pass_uses_the_best_weights_and_leaves_the_last(toy, unbroken, contrary):
    sets = [f"data.test.path={contrary}", f"data.test_sets.again.path={toy.parent / 'val'}"]
    metrics = train_twice(toy, *sets, "eval={metric: loss, mode: max}", stops=[9, 7])

    assert attributes("run/best.h5")["step"] == 8
    assert list(metrics["test/step"]) == list(metrics["test_again/step"]) == [24]
    assert metrics["test_again/loss"][0] == metrics["val/loss"][0] != metrics["val/loss"][-1]
    assert status_of("run")["digest"] == status_of(unbroken)["digest"]


def test_without_validation_the_test_pass_uses_the_last_weights(toy, unbroken):
    stint("train", toy, f"data.test.path={toy.parent / 'val'}", "data.val=null")

    last_loss = datasets(unbroken / "metrics.h5")["val/loss"][-1]
    assert list(datasets("run/metrics.h5")["test/loss"]) == [last_loss]


def test_a_run_made_longer_spends_no_patience_on_its_old_end(toy, contrary):
    common = [toy, f"data.val.path={contrary}", "schedule.name=constant"]
    common += ["eval={metric: loss, every_steps: 4, patience: 3}"]
    stint("train", *common, "run.dir=whole")
    stint("train", *common, "train.steps=10")
    stint("train", *common)

    assert [status_of("run")[key] for key in ("step", "digest")] == [
        status_of("whole")[key] for key in ("step", "digest")
    ]


def test_a_branch_can_validate_before_its_first_step(toy, unbroken):
    stint("train", toy, "train.epochs=4", "eval.at_start=true", "--from", unbroken / "last.h5")

    metrics = datasets("run/metrics.h5")
    assert list(metrics["val/step"]) == [24, 32]
    assert metrics["val/loss"][0] == datasets(unbroken / "metrics.h5")["val/loss"][-1]


def test_a_best_that_a_kill_left_ahead_of_an_inexact_run_still_counts(toy):
    inexact = [toy, "train.exact=false", "checkpoint.every_steps=4", "checkpoint.keep=0"]
    stint("train", *inexact, "--stop-after", 17, status=75)
    best = attributes("run/best.h5")
    for path in [*sorted(Path("run/checkpoints").iterdir())[1:], Path("run/last.h5")]:
        path.unlink()

    stint("train", *inexact, "--stop-after", 1, status=75)
    assert (
        attributes("run/last.h5")["best_step"] == best["step"] > attributes("run/last.h5")["step"]
    )


@pytest.mark.parametrize("role", ["val_sets.huge", "test"])
def test_a_signal_cuts_a_long_evaluation_short_and_leaves_it_due(toy, role):
    """The set is all zeros, which take no room, and would take minutes."""
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("x", (5_000_000, 12, 12, 1), np.uint8, chunks=(4096, 12, 12, 1))
        file.create_dataset("y", data=np.zeros(5_000_000, np.uint8), compression="gzip")

    unread = [f"data.{role}.path=huge.h5", "data.strict=false", "data.verify=false"]
    with training(toy, *unread, "train.steps=1", "schedule=null") as process:
        process.send_signal(signal.SIGUSR1)
        assert process.wait(timeout=60) == 75

    position = attributes("run/last.h5")
    assert (position["step"], position["concluded"]) == (1, 0)
    assert not any("huge" in key or "test" in key for key in datasets("run/metrics.h5"))


@pytest.mark.parametrize(
    "overrides, cause",
    [
        (["eval.metric=acc"], "'acc' is not among the run's metrics: loss, accuracy"),
        (["eval.set=hard"], "no validation set 'hard'; it has val"),
        (["eval.patience=3", "data.val=null"], "eval.patience has no effect without a validation"),
        (["eval.every_steps=3", "data.val=null"], "eval.every_steps has no effect without"),
        (["eval.metric=f1", "data.val=null"], "eval.metric has no effect without"),
        (["eval.mode=min", "data.val=null"], "eval.mode has no effect without"),
        (["eval.keep=last", "data.val=null"], "eval.keep has no effect without"),
        (["eval.min_delta=0.1"], "only with eval.patience"),
        (["eval={patience: 3, every_epochs: 0}"], "validates only at its end"),
        (["eval.task=a"], "only with tasks"),
        (["schedule={name: plateau}", "eval.every_epochs=0"], "regular validations"),
    ],
)
def test_what_could_not_work_is_refused(toy, overrides, cause):
    assert cause in refusal("check", toy, *overrides)
