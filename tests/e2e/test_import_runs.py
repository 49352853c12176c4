"""The life of a run of an imported model: stints, branches, evaluation, and weights out and in."""

import copy
import json
import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from harness import (
    HAS_BF16,
    assert_same_bits,
    datasets,
    parts_of,
    refusal,
    stint,
    toy_images,
    write_config,
    write_shard,
)
from importing import CPU, EMULATOR, save
from own_program import own
from private_slurm import Job, private_cluster

pytestmark = pytest.mark.slow

INPUTS = torch.randn(45, 2, 4, 4, generator=torch.Generator().manual_seed(1))
CLASSES = torch.arange(45) % 3


class Mixed(nn.Module):
    """Has every kind of tensor, and draws random numbers unless `rate` is 0."""

    def __init__(self, rate=0.25):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 6, 3), nn.BatchNorm2d(6)
        self.first, self.second, self.head = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 3)
        self.second.weight = self.first.weight
        self.gain, self.nothing = nn.Parameter(torch.tensor(1.5)), nn.Parameter(torch.zeros(0, 3))
        self.register_buffer("order", torch.tensor([5, 0, 3, 1, 4, 2], dtype=torch.int32))
        self.register_buffer("kept", torch.tensor([True, True, False, True, True, True]))
        self.register_buffer("floor", torch.tensor([-torch.inf, -0.5] * 3))
        self.register_buffer("shift", torch.randn(6), persistent=False)
        self.constant, self.rate = torch.randn(6), rate

    def forward(self, x):
        x = self.norm(self.conv(x)).relu().mean((2, 3))
        x = functional.dropout(self.first(x), self.rate, self.training) + self.shift
        x = x + torchvision.ops.stochastic_depth(self.second(x), self.rate, "row", self.training)
        x = torch.maximum(x.index_select(1, self.order), self.floor) * self.kept
        return self.head(x * self.gain + self.constant)


class OwnLoss(nn.Module):
    def __init__(self, returns):
        super().__init__()
        self.linear, self.returns = nn.Linear(32, 3), returns

    def forward(self, x, target):
        outputs = self.linear(x.flatten(1))
        if self.returns == "margins":
            outputs = outputs - 0.5 * (target[:, None] == torch.arange(3))
        loss = functional.cross_entropy(outputs, target, label_smoothing=0.2)
        return loss if self.returns == "loss" else (loss, outputs)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Saves each model once, and copies its file to model.pt2 or elsewhere."""
    folder, models = tmp_path_factory.mktemp("saved"), {}

    def place(name, path="model.pt2"):
        if name not in models:
            torch.manual_seed(len(name))
            if name in ("loss", "both", "margins"):
                models[name] = OwnLoss(name)
                save(models[name], (INPUTS[:4], CLASSES[:4]), folder / f"{name}.pt2")
            elif name == "plain":
                models[name] = Mixed(0)
                program = torch.export.export(copy.deepcopy(models[name]), (INPUTS[:4].clone(),))
                torch.export.save(program, folder / f"{name}.pt2")
            else:
                models[name] = Mixed()
                save(models[name], INPUTS[:4], folder / f"{name}.pt2")
        shutil.copy(folder / f"{name}.pt2", path)
        return copy.deepcopy(models[name])

    return place


@pytest.fixture
def config():
    write_shard("data.h5", INPUTS.movedim(1, -1).numpy(), CLASSES.numpy())
    data = {"path": "data.h5"}
    return write_config(
        "model.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": data, "val": data, "standardize_inputs": False},
        model={"file": "model.pt2"},
        train={"steps": 6, "batch": 24, "micro_batch": 4},
        optimizer={"name": "adamw", "lr": 0.01},
        schedule={"name": "constant"},
    )


def exported(*arguments):
    stint("export", *arguments, "-o", "out.safetensors")
    return {name: value.clone() for name, value in load_file("out.safetensors").items()}


def predicted(*arguments, **options):
    stint("predict", *arguments, "data.h5", "-o", "out.h5", **options)
    return torch.from_numpy(datasets("out.h5")["probabilities"]).float()


def on(platform):
    """The overrides, and the options of stint()."""
    options = dict(platform)
    return options.pop("overrides", []), options


@pytest.mark.parametrize("platform", [CPU, EMULATOR], ids=["cpu", "emulator"])
def test_every_kind_of_tensor_goes_into_parts(saved, config, platform):
    overrides, options = on(platform)
    if platform:
        options["env"] = {"STINT_EMULATED_GPUS": 2, "CUDA_VISIBLE_DEVICES": "0,1"}
    train = ["train", config, *overrides, "optimizer.ema_decay=0.5"]
    saved("mixed")
    stint(*train, "run.dir=whole", **options)

    train += ["checkpoint.parts_above=2K"]
    stint(*train, "--stop-after", 2, status=75, **options)
    stint(*train, "train.shard=all", ranks=2, **options)

    assert_same_bits("whole", "run")
    assert len(parts_of("run/last.h5")) > 8
    whole, split = exported("whole"), exported("run")
    assert whole.keys() == split.keys() and all(whole[key].equal(split[key]) for key in whole)


@pytest.mark.parametrize("platform", [CPU, EMULATOR], ids=["cpu", "emulator"])
def test_the_same_checkpoint_on_any_ranks_with_the_file_gone(saved, config, platform):
    overrides, options = on(platform)
    if platform:
        options["env"] = {"STINT_EMULATED_GPUS": 3, "CUDA_VISIBLE_DEVICES": "0,1,2"}
    train = ["train", config, *overrides, "optimizer.ema_decay=0.5"]
    saved("mixed", "elsewhere.pt2")
    said = stint(*train, "run.dir=whole", "model.file=elsewhere.pt2", **options).stderr
    assert "stint: elsewhere.pt2 with " in said

    saved("mixed")
    stint(*train, "--stop-after", 2, ranks=3, status=75, **options)
    Path("model.pt2").unlink()
    stint(*train, "--stop-after", 2, "run.threads=3", status=75, **options)
    stint(*train, "run.threads=2", ranks=2, **options)

    assert_same_bits("whole", "run")
    assert Path("whole/last.h5").read_bytes() == Path("run/last.h5").read_bytes()
    assert not Path("run/initial.pt2").exists()


def test_every_command_works_without_the_file_and_the_export_is_the_state_dict(saved, config):
    model = saved("mixed")
    stint("train", config, "optimizer.ema_decay=0.5")
    Path("model.pt2").write_text("no model")
    shutil.copy("run/last.h5", "alone.h5")

    with h5py.File("alone.h5") as file:
        assert file.attrs["version"] == 3 and len(file["constants"]) == 2
        assert set(file["model"]) == set(model.state_dict()) - {"second.weight", "nothing"}
    forms = {name: (value.dtype, value.shape) for name, value in model.state_dict().items()}
    for flags in ([], ["--no-ema"]):
        weights = exported("alone.h5", *flags)
        assert {name: (value.dtype, value.shape) for name, value in weights.items()} == forms
        assert weights["norm.num_batches_tracked"] == 6
        model.load_state_dict(weights, strict=True)
        expected = model.eval()(INPUTS).softmax(1).detach()
        torch.testing.assert_close(predicted("alone.h5", *flags, ranks=1 + len(flags)), expected)

    scores = json.loads(stint("eval", "run", "--last", "--json").stdout)["val"]["metrics"]
    assert scores["loss"] == pytest.approx(datasets("run/metrics.h5")["val/loss"][-1], rel=1e-9)
    stint("inspect", "alone.h5")
    stint("compare", "alone.h5", "run/last.h5")
    stint("check", "run/config.yaml")
    stint("sync", "run")


def test_another_model_is_refused_unless_the_request_names_the_run(saved, config):
    model = saved("mixed")
    stint("train", config, "run.dir=whole")
    stint("train", config, "--stop-after", 2, status=75)
    Path("model.pt2").rename("moved.pt2")
    stint("train", config, "model.file=moved.pt2", "--stop-after", 1, status=75)
    assert "mistyped.pt2" in refusal("train", config, "model.file=mistyped.pt2")
    named = ["model.file=null", "model.name=mlp"]
    assert "model.name was not set" in refusal("train", config, *named)

    saved("plain", "moved.pt2")
    with torch.no_grad():
        model.gain += 1
    save(model, INPUTS[:4], "model.pt2", check=False)
    assert "graph differs" in refusal("train", "run/config.yaml", "model.file=moved.pt2")
    assert "weights differ" in refusal("train", config)
    assert "weights differ" in refusal("train", config, "run.dir=whole")
    assert "moved.pt2 has changed" in stint("train", "run/config.yaml").stderr
    assert_same_bits("whole", "run")


def test_a_requeued_job_goes_on_with_its_own_model(saved, config):
    saved("mixed")
    stint("train", config, "run.dir=whole")
    stint("train", config, "--stop-after", 2, status=75, env={"SLURM_JOB_ID": 12})
    saved("plain")
    again = {"SLURM_JOB_ID": 12, "SLURM_RESTART_COUNT": 1}
    assert "has changed" in stint("train", config, "--stop-after", 2, status=75, env=again).stderr
    stint("train", "run/config.yaml")
    assert_same_bits("whole", "run")


def test_a_branch_has_its_parents_model(saved, config):
    saved("mixed")
    stint("train", config, "checkpoint.every_steps=3")
    parent = ["--from", "run/checkpoints/step-000000003.h5"]
    saved("plain")
    assert "another model" in refusal("train", config, "run.dir=refused", *parent)
    stint("train", "run/config.yaml", "run.dir=overwritten", *parent)
    Path("model.pt2").unlink()
    stint("train", config, "run.dir=deleted", *parent)

    for branch in ("overwritten", "deleted"):
        stint("compare", "run/last.h5", f"{branch}/last.h5")


def test_a_damaged_graph_is_taken_from_an_earlier_checkpoint(saved, config):
    saved("mixed")
    stint("train", config, "run.dir=whole")
    stint("train", config, "checkpoint.every_steps=2", "--stop-after", 4, status=75)
    Path("model.pt2").unlink()
    damaged = bytearray(Path("run/last.h5").read_bytes())
    damaged[damaged.index(b"STINTPT2") + 100] ^= 1
    Path("run/last.h5").write_bytes(damaged)

    assert "resuming from step 2" in stint("train", config).stderr
    assert_same_bits("whole", "run")


def test_adamw_on_a_plain_export_agrees_with_pytorch(saved, config):
    model = saved("plain").double()
    write_shard("four.h5", INPUTS[:4].movedim(1, -1).numpy(), CLASSES[:4].numpy())
    keys = ["data.train.path=four.h5", "train.batch=4", "train.micro_batch=auto"]
    stint("train", config, *keys, "optimizer.weight_decay=0", "model.freeze=[conv]")

    model.conv.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0)
    for _ in range(6):
        optimizer.zero_grad()
        functional.cross_entropy(model(INPUTS[:4].double()), CLASSES[:4]).backward()
        optimizer.step()
    expected = model.float().state_dict()
    torch.testing.assert_close(exported("run", "--last"), dict(expected), atol=2e-5, rtol=1e-4)
    outputs = model.eval()(INPUTS).softmax(1).detach()
    torch.testing.assert_close(predicted("run/last.h5"), outputs, atol=1e-4, rtol=0)


def test_a_fixed_batch_decides_the_slots(saved, config):
    saved("plain")
    assert "set train.batch=12" in refusal("check", config, "train.batch=10")
    assert "set train.micro_batch=auto" in refusal("check", config, "train.micro_batch=5")
    keys = ["train.batch=4", "train.micro_batch=auto"]
    assert "with train.batch=8 would" in stint("train", config, *keys, ranks=2).stderr
    said = stint("check", config, *keys, "run.dir=new", "run.threads=2").stdout
    assert "train.micro_batch=2" not in said and "in 1 slot of 4" in said


def test_tasks_are_refused(saved, config):
    saved("mixed")
    assert "cannot have tasks" in refusal("check", config, "tasks={a: {weight: 1}, b: {weight: 1}}")


def test_model_weights_start_it_and_may_move_too(saved, config):
    model = saved("mixed")
    stint("train", config, "run.dir=first")
    weights = exported("first", "--last")
    del weights["first.weight"], weights["nothing"]
    save_file(weights, "tied.safetensors")
    still = ["optimizer.lr=0", "train.steps=2", "model.freeze=[norm]"]

    for index, source in enumerate(["first/last.h5", "tied.safetensors"]):
        keys = [*still, f"run.dir=run{index}", f"model.weights={source}"]
        stint("train", config, *keys, "--stop-after", 1, status=75)
        found = exported(f"run{index}", "--last")
        assert all(torch.equal(found[n], v) for n, v in weights.items() if "tracked" not in n)
        assert torch.equal(
            torch.tensor(datasets(f"run{index}/last.h5")["constants/shift"]), model.shift
        )

    Path("model.pt2").unlink()
    shutil.copy("tied.safetensors", "moved.safetensors")
    stint("train", config, *still, "run.dir=run1", "model.weights=moved.safetensors")


def test_weights_go_from_a_named_resnet_to_an_imported_one_and_back(config):
    write_shard("data.h5", *toy_images(8, shape=(32, 32, 3)))
    save(
        torchvision.models.resnet18(num_classes=4),
        torch.randn(2, 3, 32, 32),
        "model.pt2",
        check=False,
    )
    small = ["train.steps=1", "train.batch=4", "optimizer.name=sgd", "optimizer.momentum=0"]
    named = ["model.file=null", "model.name=resnet18"]
    still = ["optimizer.lr=0", "model.freeze=[conv1, bn1, layer*]"]
    stint("train", config, *small, *named, "run.dir=named")
    first = exported("named")
    stint("train", config, *small, *still, "run.dir=imported", "model.weights=out.safetensors")
    stint("train", config, *small, *still, *named, "run.dir=back", "model.weights=imported")

    last = exported("back")
    assert all(torch.equal(last[name], value) for name, value in first.items())
    torch.testing.assert_close(predicted("imported"), predicted("named"), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("platform", "precision"), [(CPU, "bf16"), (EMULATOR, "bf16"), (EMULATOR, "fp16")]
)
def test_lower_precisions_follow_fp32(saved, config, platform, precision):
    if not platform and not HAS_BF16:
        pytest.skip("this processor lacks AVX-512 BF16")

    overrides, options = on(platform)
    saved("plain")
    losses = []
    for each in ("fp32", precision):
        keys = [*overrides, f"train.precision={each}", f"run.dir={each}", "optimizer.lr=0.001"]
        stint("train", config, *keys, **options)
        losses.append(datasets(f"{each}/metrics.h5")["train/loss"])
    assert not np.array_equal(*losses) and np.allclose(*losses, rtol=0.03)


@pytest.mark.parametrize("platform", [CPU, EMULATOR], ids=["cpu", "emulator"])
def test_groups_scale_the_step_of_what_they_match(saved, config, platform):
    overrides, options = on(platform)
    first = saved("mixed").state_dict()
    train = ["train", config, *overrides, "train.steps=1", "optimizer.weight_decay=0"]
    groups = "[{match: second, lr_scale: 0.5}, {match: 'conv.*', lr_scale: 0, weight_decay: 1}]"
    stint(*train, "run.dir=plain", **options)
    stint(*train, f"optimizer.groups={groups}", **options)

    plain, grouped = exported("plain"), exported("run")
    scales = {"first.weight": 0.5, "second.bias": 0.5, "conv.weight": 0, "first.bias": 1}
    for name, scale in scales.items():
        step = plain[name] - first[name]
        assert step.abs().max() > 0.005
        torch.testing.assert_close(grouped[name] - first[name], scale * step, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("[{match: haed}]", "did you mean 'head'"),
        ("[{match: '*'}, {match: head}]", "put it before them"),
        ("[{lr_scale: 2}]", "needs 'match'"),
        ("[head]", "write {match: ...}"),
        ("[{match: head, lr: 2}]", "lr_scale"),
    ],
)
def test_a_group_that_means_nothing_is_refused(saved, config, groups, message):
    saved("mixed")
    assert message in refusal("check", config, f"optimizer.groups={groups}")


def test_a_hook_finds_a_tied_weight_by_either_name(saved, config):
    saved("mixed")
    own("train", config, env={"KEEP": "second.weight"})
    last = datasets("run/last.h5")["model/first.weight"][0, 1]
    assert datasets("run/metrics.h5")["user/weight"][-1] == last


def test_bench_and_sweeps_take_it(saved, config):
    saved("mixed")
    saved("plain", "other.pt2")
    assert "samples" in stint("bench", config, "--seconds", 0.01, ranks=2).stdout
    for line in stint("sweep", config, "model.file=model.pt2,other.pt2").stdout.splitlines():
        stint(*shlex.split(line)[1:])
    hashes = {h5py.File(path).attrs["model_hash"] for path in Path().glob("run-sweep/*/last.h5")}
    assert len(hashes) == 2


class Draws(nn.Module):
    """Its buffers get what a slot drew, and so after a step the mean over the slots."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(32, 3)
        self.register_buffer("dropout", torch.zeros(4000))
        self.register_buffer("bernoulli", torch.zeros(4000))

    def forward(self, x):
        if self.training:
            ones = x.new_ones(x.shape[0], 4000)
            self.dropout.copy_(0.75 * functional.dropout(ones, 0.25)[0])
            self.bernoulli.copy_(torch.bernoulli(0.75 * ones)[0])
        return self.linear(x.flatten(1))


def test_each_step_and_slot_draws_anew_at_the_right_rate(config):
    save(Draws(), INPUTS[:4], "model.pt2", check=False)
    for index, platform in enumerate((CPU, EMULATOR)):
        overrides, options = on(platform)
        keys = ["train.steps=2", "train.batch=8", "checkpoint.every_steps=1", f"run.dir={index}"]
        stint("train", config, *keys, *overrides, **options)
        steps = [datasets(path) for path in sorted(Path(f"{index}/checkpoints").glob("*.h5"))]
        means = np.array([s[f"model/{name}"] for s in steps for name in ("dropout", "bernoulli")])

        for kept in (2 * means).round().astype(int):
            assert np.bincount(kept) / 4000 == pytest.approx([1 / 16, 6 / 16, 9 / 16], abs=0.03)
        assert np.abs(np.corrcoef(means) - np.eye(4)).max() < 0.07


@pytest.mark.parametrize(
    ("returns", "platform", "ranks"), [("both", CPU, 3), ("loss", CPU, 1), ("margins", EMULATOR, 1)]
)
def test_a_models_own_loss_is_the_mean_over_the_real_samples(
    saved, config, returns, platform, ranks
):
    overrides, options = on(platform)
    model = saved(returns)
    stint("train", config, *overrides, "train.micro_batch=8", ranks=ranks, **options)
    model.load_state_dict(exported("run", "--last"), strict=True)
    result = model.eval()(INPUTS, CLASSES)
    loss = (result if returns == "loss" else result[0]).item()

    metrics = datasets("run/metrics.h5")
    assert metrics["val/loss"][-1] == pytest.approx(loss, rel=1e-6)
    assert ("val/accuracy" in metrics) == Path("run/samples.h5").exists() == (returns != "loss")
    scores = stint("eval", "run/last.h5", "--json", "run.device=cpu", "train.micro_batch=4").stdout
    assert json.loads(scores)["val"]["metrics"]["loss"] == pytest.approx(loss, rel=1e-6)

    if returns == "both":
        torch.testing.assert_close(predicted("run/last.h5"), result[1].softmax(1).detach())
    else:
        said = refusal("predict", "run", "data.h5", "-o", "out.h5", "run.device=cpu")
        assert ("only its loss" if returns == "loss" else "depend on the target") in said


class OwnError(nn.Linear):
    def forward(self, x, target):
        return functional.l1_loss(super().forward(x.flatten(1))[:, 0], target)


def test_the_type_of_a_models_target_says_what_whole_numbers_mean(config):
    numbers = 50 * CLASSES
    write_shard("data.h5", INPUTS.movedim(1, -1).numpy(), numbers.numpy())
    assert "may be real values or classes" in refusal(
        "check", config, "model.file=null", "model.name=mlp"
    )
    classifier = OwnLoss("loss")
    classifier.linear = nn.Linear(32, 101)

    for name, model, targets in (
        ("a", classifier, numbers),
        ("b", OwnError(32, 1), numbers.float()),
    ):
        save(model, (INPUTS[:4], targets[:4]), "model.pt2", check=False)
        keys = [f"run.dir={name}", "data.standardize_targets=false"]
        stint("train", config, *keys, "--stop-after", 2, status=75)
        stint("train", f"{name}/config.yaml", ranks=2)
        model.load_state_dict(exported(name, "--last"))
        scores = json.loads(stint("eval", name, "--last", "--json").stdout)["val"]["metrics"]
        assert scores == {"loss": pytest.approx(model(INPUTS, targets).item(), rel=1e-5)}


def test_a_models_own_loss_resumes_and_is_stored_by_name(saved, config):
    saved("loss")
    stint("train", config, "run.dir=whole", "loss.name=model")
    stint("train", config, "--stop-after", 3, status=75)
    stint("train", config, ranks=2)
    assert_same_bits("whole", "run")
    assert "name: model" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("model", "override", "message"),
    [
        ("mixed", "loss.name=model", "needs a model.file whose forward()"),
        ("both", "loss.name=cross_entropy", "use loss.name=model"),
        ("both", "loss.label_smoothing=0.1", "returns its own loss"),
        ("both", "loss.class_weights=[1,2,3]", "returns its own loss"),
        ("loss", "metrics.auroc=true", "returns only its loss"),
        ("loss", "eval.metric=accuracy", "loss"),
    ],
)
def test_what_does_not_suit_the_loss_is_refused(saved, config, model, override, message):
    saved(model)
    assert message in refusal("check", config, override)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with private_cluster(tmp_path_factory.mktemp("cluster"), "--grace", "600") as started:
        yield started


def test_a_submitted_job_trains_the_file_as_it_was(cluster, saved, config):
    saved("mixed")
    stint("train", config, "run.dir=whole")
    cluster.stint("submit", "--hold", config)
    saved("plain")
    job = json.loads(Path("run/submission.json").read_text())["job"]
    cluster.run("scontrol", "release", job)

    Job(cluster, job).assert_ends("COMPLETED", restarts=0)
    assert_same_bits("whole", "run")
