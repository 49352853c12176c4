"""Layers, losses, metrics and data sources that a user's program registers."""

import csv
from pathlib import Path

import numpy as np
import pytest

from harness import (
    assert_same_bits,
    datasets,
    refusal,
    status_of,
    stint,
    toy_images,
    write_config,
    write_shard,
)
from own_program import LAYERS, assert_resumes, own, own_refusal, varied

EVERYTHING = {
    "model": {"layers": LAYERS},
    "loss": {"name": "focal", "gamma": 1.5},
    "metrics": {"top_k": 2, "extra": ["among", {"among": {"name": "among_two", "k": 2}}]},
}


def write_records(path, images, labels):
    np.column_stack([images.reshape(len(labels), -1), labels]).astype(np.uint8).tofile(path)
    return {"source": {"records": {"file": Path(path).resolve()}}}


def toy_as_records():
    return {
        "train": write_records("train.bin", *toy_images(270, seed=1)),
        "val": write_records("val.bin", *toy_images(75, seed=2)),
    }


def assert_close_runs(first, second):
    for name in ("last.h5", "metrics.h5"):
        ours, theirs = datasets(f"{first}/{name}"), datasets(f"{second}/{name}")
        keys = [key for key in theirs if key.startswith("model/") or key.endswith("/loss")]
        assert keys
        for key in keys:
            np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-3, atol=2e-5, err_msg=key)


@pytest.mark.slow
def test_all_parts_resume_on_other_ranks_and_serve_every_command(toy):
    from sklearn.metrics import accuracy_score

    config = varied(toy, **EVERYTHING, data=toy_as_records(), eval={"metric": "among_two"})
    assert_resumes(config)

    metrics = datasets("run/metrics.h5")
    np.testing.assert_array_equal(metrics["val/among"], metrics["val/accuracy"])
    np.testing.assert_array_equal(metrics["val/among_two"], metrics["val/top2_accuracy"])
    best = np.argmax(metrics["val/among_two"])
    assert metrics["val/accuracy"][best] > 0.8
    assert f"among_two {metrics['val/among_two'][best]:.4f}" in own("train", config).stdout

    assert "affine" in own("check", config).stdout
    assert "among_two" in own("eval", "run", ranks=2).stdout
    images, labels = toy_images(75, seed=2)
    write_shard("new.h5", images, labels)
    own("predict", "run", "new.h5", "-o", "said.csv")
    with open("said.csv", newline="") as file:
        said = [row["predicted"] for row in csv.DictReader(file)]
    names = np.array(["north", "east", "south", "west"])
    assert accuracy_score(names[labels], said) == metrics["val/accuracy"][best]

    # The plain program reads the run's files, but cannot compute its model.
    stint("status", "run")
    stint("export", "run", "-o", "run.safetensors")
    stint("compare", "run", "whole")
    assert "unknown kind" in refusal("eval", "run")


def test_a_source_trains_as_the_same_samples_in_shards_do(toy, unbroken):
    own("train", varied(toy, data=toy_as_records()))
    ours, theirs = datasets("run/last.h5"), datasets(unbroken / "last.h5")
    assert all(np.array_equal(ours[key], theirs[key]) for key in theirs if "model/" in key)


def test_a_stage_needs_a_set_of_files(toy):
    config = varied(toy, data=toy_as_records())
    assert "data.stage copies files" in own_refusal("check", config, "data.stage=local")
    own("check", config, "data.stage=local", f"data.test.path={toy.parent}/val")


@pytest.mark.parametrize("more", [[], ["augment.mixup=0.4"], ["model.freeze=[1,3.bias]"]])
def test_a_layer_and_a_loss_train_as_their_built_in_twins(toy, more):
    def layers(kind):
        return {"layers": ["flatten", {"linear": 16}, "relu", {kind: 8}, "gelu", kind]}

    stint("train", varied(toy, model=layers("linear")), "run.dir=twin", *more)
    own("train", varied(toy, model=layers("affine"), loss={"name": "focal", "gamma": 0}), *more)
    assert_close_runs("run", "twin")


def test_a_loss_and_a_metric_for_real_values():
    random = np.random.default_rng(1)
    x = random.normal(size=(200, 5)).astype(np.float32)
    write_shard("set.h5", x, (100 + 30 * x @ random.normal(size=(5, 2))).astype(np.float32))
    config = write_config(
        "values.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "set.h5"}, "val": {"path": "set.h5"}},
        model={"name": "mlp"},
        train={"epochs": 2, "batch": 32},
    )
    stint("train", config, "run.dir=twin", "loss.name=mse")
    own("train", config, "loss={name: power, factor: 1}", "metrics.extra=[miss]")

    assert_close_runs("run", "twin")
    metrics = datasets("run/metrics.h5")
    np.testing.assert_allclose(metrics["val/miss"], metrics["val/mae"], rtol=1e-5)
    assert "loss.name=power needs loss.factor" in own_refusal("check", config, "loss.name=power")


@pytest.mark.slow
def test_eight_parameters_and_a_focal_loss_agree_with_pytorch(toy):
    import torch

    from oracle import assert_close_states, backward_by_slots, batches_of, state_of

    starts = [0.1, 0.9, -0.1, 0.05, 0, 0.01, 0, 0]

    class Series(torch.nn.Module):
        def __init__(self):
            super().__init__()
            for power in range(8):
                self.register_parameter(f"c{power}", torch.nn.Parameter(torch.zeros(1)))

        def forward(self, x):
            return torch.tanh(sum(c * x**power for power, c in enumerate(self.parameters())))

    def focal(outputs, targets):
        each = torch.nn.functional.cross_entropy(outputs, targets, reduction="none")
        return ((1 - torch.exp(-each)) ** 1.5 * each).mean()

    config = varied(
        toy,
        model={"layers": ["flatten", {"linear": 8}, {"series": starts}, "affine"]},
        loss={"name": "focal", "gamma": 1.5},
        optimizer={"name": "sgd", "lr": 0.01, "momentum": 0},
        schedule={"name": "constant"},
    )
    nn = torch.nn
    model = nn.Sequential(nn.Flatten(), nn.Linear(144, 8), Series(), nn.Linear(8, 4)).double()
    own("train", config, "--stop-after", 0, status=75)
    model.load_state_dict(state_of("run/last.h5"), strict=True)
    np.testing.assert_allclose([c.item() for c in model[2].parameters()], starts, rtol=1e-7)
    own("train", config, "--stop-after", 8, status=75)

    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    losses = []
    for inputs, targets in zip(*batches_of(toy, "train", 32, 8)):
        losses.append(backward_by_slots(model, focal, inputs, targets, slots=8))
        optimizer.step()
    np.testing.assert_allclose(datasets("run/metrics.h5")["train/loss"], losses, rtol=1e-5)
    assert_close_states(state_of("run/last.h5"), model.state_dict(), 1e-4)


def test_a_layers_noise_follows_the_step_and_the_sample_but_not_the_slots(toy):
    def losses(name, width, *more):
        layers = {"layers": ["flatten", {"shake": width}, "linear"]}
        own("train", varied(toy, model=layers), f"run.dir={name}", *more)
        return datasets(f"{name}/metrics.h5")["train/loss"]

    noisy = losses("noisy", 2)
    assert (noisy != losses("calm", 0)).all()
    np.testing.assert_allclose(losses("wide", 2, "train.micro_batch=16"), noisy, rtol=1e-3)


def test_each_task_has_its_own_loss_and_metrics(toy):
    data = toy_as_records()
    tasks = {
        "one": {"data": data, "loss": {"name": "focal", "gamma": 1}},
        "two": {"data": data, "metrics": {"extra": ["among"]}},
    }
    layers = {"layers": [*LAYERS[:-1], "linear"]}
    own("train", varied(toy, data={}, tasks=tasks, model=layers), "train.epochs=1")

    metrics = datasets("run/metrics.h5")
    np.testing.assert_array_equal(metrics["two.val/among"], metrics["two.val/accuracy"])
    assert "one.val/among" not in metrics
    assert metrics["one.val/loss"][0] < 0.9 * metrics["two.val/loss"][0]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.layers=[afine]", "unknown kind 'afine' in model.layers; did you mean 'affine'?"),
        ("model.layers=[shake: {widht: 1}]", "unknown key 'widht'; did you mean 'width'?"),
        ("model.layers=[shake: 3]", "width must be at most 2"),
        ("model.layers=[series]", "series needs 'starts'"),
        ("model.layers=[series: [1,2,3,4,5,6,7,8,9]]", "(series): it has more than the limit of 8"),
        ("model.layers=[affine: -1]", "layer 0 (affine): give its parameter weight 1 to 4 extents"),
        ("model.layers=[affine]", "layer 0 (affine): it is the last and gives 12x12x4"),
        ("loss.name=focl", "did you mean 'focal'?"),
        ("loss.gama=1", "did you mean 'loss.gamma'?"),
        ("loss.gamma=6", "loss.gamma must be at most 5"),
        ("loss.name=cross_entropy", "loss.gamma has an effect only with loss.name=focal|power"),
        ("loss.label_smoothing=0.1", "has an effect only with loss.name=cross_entropy"),
        ("metrics.extra=[amung]", "did you mean 'among'?"),
        ("metrics.extra=[miss]", "miss is not for classes"),
        ("metrics.extra=[among, among: 2]", "the name among is taken"),
        ("metrics.extra=[among: {name: loss}]", "the name loss is taken"),
        ("metrics.extra=[among: {name: a/b}]", "'a/b' is no name"),
        ("eval.metric=among_too", "f1, among, among_two; choose one"),
        ("data.val={source: record}", "did you mean 'records'?"),
        ("data.val={path: null, source: {records: no.bin}}", "cannot open no.bin for data.val"),
    ],
)
def test_configs_are_as_strict_about_them(toy, override, message):
    assert message in own_refusal("check", varied(toy, **EVERYTHING), override)


def test_a_score_of_nan_does_not_block_a_later_best(toy):
    own("train", toy, "metrics.extra=[lead]", "eval={metric: lead, at_start: true}")

    metrics = datasets("run/metrics.h5")
    assert np.isnan(metrics["val/lead"][0])
    assert (
        status_of("run")["best"]["step"] == metrics["val/step"][np.nanargmax(metrics["val/lead"])]
    )


def test_help_lists_them_and_a_changed_option_does_not_resume(toy):
    keys = own("help", "config").stdout
    assert "| `loss.gamma` | number | 2 | The power." in keys
    assert all(name in keys for name in ("affine", "focal", "among", "records"))

    config = varied(toy, **EVERYTHING)
    own("train", config, "--stop-after", 1, status=75)
    assert "loss.gamma was 1.5 and is now 1" in own_refusal("train", config, "loss.gamma=1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "rank", "message"),
    [
        ("setup", 1, "layer 1 (affine): "),
        ("forward", 1, "layer 1 (affine), forward: "),
        ("evaluation", 1, "layer 1 (affine), forward: "),
        ("backward", 0, "layer 5 (affine), backward: "),
        ("loss", 1, "loss focal: "),
        ("metric", 0, "metric among: "),
        ("read", None, "records"),
    ],
)
def test_a_failure_on_one_rank_ends_all_with_its_words(toy, place, rank, message):
    config = varied(toy, **EVERYTHING, data=toy_as_records())
    fault = {"FAULT": place} | ({} if rank is None else {"FAULT_RANK": rank})
    said = own("train", config, ranks=2, env=fault, status=2).stderr
    lines = [line for line in said.splitlines() if f"a fault in {place}, 100% sure" in line]
    assert len(lines) == 1 and message in lines[0], said


def test_asking_for_an_option_that_was_not_registered_fails_the_run(toy):
    config = varied(toy, model={"layers": [{"shake": {"careless": True}}, "flatten", "linear"]})
    assert "stint_option_real() for 'widht'" in own("train", config, status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "drift"), [("fp32", 1e-4), ("bf16", 0.03), ("fp16", 0.01)])
def test_on_a_gpu_they_are_host_nodes_of_the_graph(toy, precision, drift):
    from emulated import EMULATED, train

    config = varied(toy, **EVERYTHING, train={"steps": 10, "batch": 16, "micro_batch": 4})
    settings = ["run.device=cuda", f"train.precision={precision}"]
    options = {"program": EMULATED.with_name("with_parts-emulated"), "env": {"KEEP": "5.weight"}}

    own("train", config, "run.dir=cpu", env=options["env"])
    assert train(config, *settings, "run.dir=whole", **options).counts[0]["graph launches"] > 0
    train(config, *settings, "--stop-after", 6, ranks=2, status=75, **options)
    train(config, *settings, **options)

    assert_same_bits("whole", "run")
    ours, exact = datasets("run/metrics.h5"), datasets("cpu/metrics.h5")
    for key in ("train/loss", "val/loss", "user/weight"):
        np.testing.assert_allclose(ours[key], exact[key], atol=drift, err_msg=key)

    options["env"] = {"FAULT": "backward", "FAULT_RANK": 1}
    failed = train(config, *settings, "run.dir=failed", ranks=2, status=2, **options)
    assert "layer 5 (affine), backward: a fault in backward" in failed.stderr
