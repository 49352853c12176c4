"""Optimizers, losses and the moving average: their settings, and the same-bits promise."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from harness import (
    ROOT,
    assert_same_bits,
    datasets,
    refusal,
    stint,
    toy_images,
    write_config,
    write_shard,
)

# Everything that takes a sum over the whole batch or the whole model, or that keeps state.
EVERYTHING = [
    "optimizer.clip_norm=0.5",
    "optimizer.ema_decay=0.9",
    "optimizer.weight_decay=0.01",
    "optimizer.decay_norms_and_biases=false",
    "loss.label_smoothing=0.1",
    "loss.class_weights=[0.3,1,2.5,0.7]",
]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A config that says nothing of the optimizer."""
    folder = tmp_path_factory.mktemp("plain")
    write_shard(folder / "train.h5", *toy_images(80, seed=1, shape=(8, 8, 1)))
    write_shard(folder / "val.h5", *toy_images(30, seed=2, shape=(8, 8, 1)))
    return write_config(
        folder / "plain.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": folder / "train.h5"}, "val": {"path": folder / "val.h5"}},
        model={"name": "cnn"},
        train={"epochs": 2, "batch": 20, "micro_batch": 4},
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sgd", "adam", "adamw", "lars", "lamb"])
def test_the_same_bits_across_ranks_threads_and_stops(plain, name):
    recipe = [plain, f"optimizer.name={name}", *EVERYTHING]
    stint("train", *recipe, "run.dir=alone", "run.threads=1")
    stint("train", *recipe, "run.threads=3", "--stop-after", 3, status=75)
    stint("train", *recipe, "run.threads=2", "--stop-after", 2, ranks=3, status=75)
    stint("train", *recipe, "run.threads=1", ranks=2)

    assert_same_bits("run", "alone")
    for file in ("last.h5", "best.h5"):
        assert Path("run", file).read_bytes() == Path("alone", file).read_bytes()


@pytest.mark.slow
def test_a_skipped_step_changes_nothing(plain):
    """With such weights the first scaled gradients overflow fp16, on the emulated GPU."""
    from emulated import train

    recipe = [
        *EVERYTHING,
        "optimizer.name=lamb",
        "loss.class_weights=[30,100,250,70]",
        "train.precision=fp16",
    ]
    recipe += [
        "model.name=mlp",
        "model.hidden=[8]",
        "train.micro_batch=10",
        "train.epochs=4",
        "run.device=cuda",
    ]
    train(plain, *recipe, "--stop-after", 0, status=75)
    first = datasets("run/last.h5")
    train(plain, *recipe, "--stop-after", 2, status=75)
    skipped = datasets("run/last.h5")
    train(plain, *recipe)
    train(plain, *recipe, "run.dir=unbroken")

    assert all(np.array_equal(values, skipped[name]) for name, values in first.items())
    assert_same_bits("run", "unbroken")
    with h5py.File("run/last.h5") as last:
        halvings = np.log2(65536 / last.attrs["loss_scale"])
        assert 0 < last.attrs["optimizer_steps"] == 16 - halvings


def test_the_average_is_a_whole_model_from_the_start(plain):
    stint("train", plain, "optimizer.ema_decay=0.9", "--stop-after", 0, status=75)

    found = datasets("run/last.h5")
    model = {name[6:]: values for name, values in found.items() if name.startswith("model/")}
    assert {name[4:] for name in found if name.startswith("ema/")} == model.keys()
    assert all(np.array_equal(found[f"ema/{name}"], values) for name, values in model.items())


def test_a_batch_without_weight_has_no_loss(plain):
    stint(
        "train",
        plain,
        "loss.class_weights=[1,0,0,0]",
        "train={batch: 2, micro_batch: 2, steps: 12}",
    )

    losses = datasets("run/metrics.h5")["train/loss"]
    assert losses.min() == 0 < losses.max() < np.inf


@pytest.mark.parametrize("name", ["adamw", "lars", "lamb"])
def test_a_group_replaces_the_optimizer(plain, name):
    data = [f"data.{split}.path={plain.parent}/{split}.h5" for split in ("train", "val")]
    small = ["run.dir=run", "run.device=cpu", "train.batch=16", "train.steps=2"]
    stint("train", ROOT / "jobs/configs/fashion.yaml", f"optimizer={name}", *data, *small)

    stored = yaml.safe_load(Path("run/config.yaml").read_text())["optimizer"]
    assert (stored["name"], stored["decay_norms_and_biases"]) == (name, False)
    assert "auto" not in stored.values()


@pytest.mark.parametrize(
    "overrides, words",
    [
        ("optimizer.name=adam optimizer.momentum=0.8", "optimizer.momentum"),
        ("optimizer.betas=[0.9,0.99]", "optimizer.name=adam"),
        ("optimizer.name=adam optimizer.betas=[0.9]", "two numbers below 1"),
        ("optimizer.name=lamb optimizer.betas=[0.9,1]", "two numbers below 1"),
        ("optimizer.ema_decay=1", "never move"),
        ("optimizer.max_grad_norm=1", "optimizer.clip_norm"),
        ("loss.class_weights=[1,2]", "has 2 weights, but the data has 4 classes"),
        ("loss.class_weights=[0,0,0,0]", "all 0"),
        ("loss.name=l1 loss.label_smoothing=0.1", "loss.label_smoothing"),
        ("loss.delta=2", "loss.name=huber"),
    ],
)
def test_settings_that_cannot_work_are_refused(plain, overrides, words):
    assert words in refusal("train", plain, *overrides.split())
    assert not Path("run").exists()


@pytest.mark.parametrize(
    "overrides, note",
    [
        ("optimizer.nesterov=true optimizer.momentum=0", "optimizer.nesterov changes nothing"),
        ("train.autotune=true", "train.autotune: the CPU has one plan"),
    ],
)
def test_settings_that_change_nothing_here_are_noted(plain, overrides, note):
    done = stint("train", plain, *overrides.split(), "--stop-after", 1, status=75)
    assert done.stderr.count(note) == 1


def test_real_targets_take_no_options_for_classes(plain):
    images, labels = toy_images(40, shape=(8, 8, 1))
    write_shard("real.h5", images, labels + 0.5)

    message = refusal(
        "train",
        plain,
        "data.train.path=real.h5",
        "data.val.path=real.h5",
        "loss.label_smoothing=0.1",
    )
    assert "loss.label_smoothing is for classes, but the targets are real values" in message


@pytest.mark.parametrize("name", ["l1", "huber"])
def test_a_loss_for_values_makes_whole_numbers_values(plain, name):
    stint("train", plain, f"loss.name={name}", "train.steps=1")

    assert "val/mae" in datasets("run/metrics.h5")
