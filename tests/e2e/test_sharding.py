"""No mode of train.shard changes a bit, on any ranks, and `stint check` says what each takes."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml
from safetensors.numpy import save_file

from dense import blobs, groups_of, save_groups, unet_run
from emulated import train as train_emulated
from emulated import write_tiny_run
from harness import (
    ROOT,
    assert_same_bits,
    datasets,
    refusal,
    stint,
    write_config,
    write_shard,
)
from importing import config_for, save, write_data
from own_program import own
from several_tasks import write_tasks
from token_runs import random_ids, tiny_config, write_tokens

pytestmark = pytest.mark.slow

MANUAL = (ROOT / "docs/sharding.md").read_text()


def changed(config, **sections):
    usual = yaml.safe_load(Path(config).read_text())
    return write_config("changed.yaml", **usual | sections)


def images(toy):
    """Seven slots; batch norms, a frozen layer, mixup, LAMB, groups, an average and a test set."""
    data = yaml.safe_load(toy.read_text())["data"]
    return changed(
        toy,
        data=data | {"test": data["val"]},
        model={"name": "cnn", "freeze": ["conv2"]},
        augment={"mixup": 0.4},
        train={"steps": 6, "batch": 28, "micro_batch": 4},
        eval={"every_steps": 3},
        optimizer={
            "name": "lamb",
            "lr": 0.01,
            "ema_decay": 0.8,
            "groups": [{"match": "conv1.*", "lr_scale": 0.5}],
        },
    )


def tasks(_):
    return changed(
        write_tasks(Path.cwd()),
        optimizer={"name": "lars", "clip_norm": 0.1, "ema_decay": 0.5},
    )


def tokens(_):
    """Tied weights, dropout, a loss that sums weights, and blocks that are computed again."""
    write_tokens("train.h5", random_ids(900))
    return tiny_config(
        data={"train": {"path": "train.h5"}, "val": {"path": "train.h5"}, "context": 8},
        model={"name": "gpt", "depth": 3, "heads": 2, "width": 48, "dropout": 0.1},
        train={"steps": 6, "batch": 10, "micro_batch": 2, "recompute": True},
        optimizer={"name": "adamw", "lr": 0.01, "clip_norm": 0.5},
    )


def masks(_):
    """Samples of various sizes, so that the ranks slide their windows for different times."""
    sides = [(14, 9), (5, 20), (8, 8), (27, 23), (9, 6)]
    files = groups_of(save_groups("set.h5", [blobs(each, 0) for each in sides]), "HW")
    return unet_run({"train": files, "val": files}, augment={"patch": 8})


def imported(_):
    """It has a graph of its own for evaluation, and a weight that nothing uses."""
    nn = torch.nn
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(9, 700), nn.BatchNorm1d(700), nn.ReLU(), nn.Linear(700, 3))
    model.spare = nn.Parameter(torch.ones(70))
    inputs = torch.randn(22, 9)
    save(model, inputs[:4], "model.pt2")
    write_data(inputs, torch.arange(22) % 3)
    return config_for(4, train={"steps": 6, "batch": 12}, optimizer={"lr": 0.1})


def assert_same_through(stints, config, *keys, train=lambda *a, **k: stint("train", *a, **k)):
    """Each stint is a mode, its ranks and their threads, and all but the last take two steps."""
    train(config, *keys, "run.dir=whole", "train.shard=none")
    for index, (mode, ranks, threads) in enumerate(stints, 1):
        stop = ["--stop-after", 2] if index < len(stints) else []
        more = [f"train.shard={mode}", f"run.threads={threads}", *stop]
        train(config, *keys, *more, ranks=ranks, status=75 if stop else 0)
    assert_same_bits("run", "whole")


@pytest.mark.parametrize(
    "recipe, stints",
    [
        (images, [("optimizer", 2, 2), ("none", 1, 1), ("all", 3, 1)]),
        (tasks, [("all", 6, 1), ("optimizer", 3, 2)]),
        (tokens, [("optimizer", 1, 2), ("all", 2, 2)]),
        (masks, [("all", 3, 1)]),
        (imported, [("all", 4, 1)]),
    ],
)
def test_the_mode_and_the_ranks_change_at_each_stop(toy, recipe, stints):
    assert_same_through(stints, recipe(toy))


def test_eval_and_predict_with_sharded_weights(toy, unbroken):
    val = toy.parent / "val"
    scores = stint("eval", unbroken, "--json").stdout
    sharded = stint("eval", unbroken, "--json", "train.shard=all", ranks=3).stdout
    stint("predict", unbroken, val, "-o", "whole.csv")
    stint("predict", unbroken, val, "-o", "sharded.csv", "train.shard=all", ranks=3)

    assert json.loads(sharded) == json.loads(scores)
    assert Path("sharded.csv").read_text() == Path("whole.csv").read_text()


def test_a_hook_reads_weights_unless_they_are_sharded(toy):
    keys = [toy, "train.steps=10", "optimizer.ema_decay=0.5"]
    keep = {"KEEP": "conv1.weight"}
    own("train", *keys, "run.dir=whole", env=keep)
    own("train", *keys, "train.shard=optimizer", ranks=2, env=keep)
    refused = own("train", *keys, "run.dir=all", "train.shard=all", env=keep, status=2)

    assert len(set(datasets("run/metrics.h5")["user/weight"])) == 10
    assert_same_bits("run", "whole")
    assert "or use train.shard=optimizer" in refused.stderr


def test_auto_takes_the_least_that_fits(toy):
    """The weights take 134 MB, and a rank that holds everything five times as much."""
    keys = [toy, "model={name: mlp, hidden: [2048,2048,2048,2048,2048,2048,2048,2048,2048]}"]
    keys += ["optimizer={name: adamw, momentum: null, nesterov: null}", "data.val=null"]
    keys += ["train={steps: 1, batch: 16}", "run.threads=1", "--stop-after", 0]
    keys += ["checkpoint.parts_above=64M"]

    def granted(mebibytes):
        return {"env": {"SLURMD_NODENAME": "n1", "SLURM_MEM_PER_NODE": 4 * mebibytes}, "ranks": 4}

    assert "training needs at least" in refusal("train", *keys, "train.shard=none", **granted(500))
    assert "train.shard=all" in stint("train", *keys, status=75, **granted(500)).stderr


def test_on_the_emulated_gpu_with_steps_that_overflow():
    """All ranks must skip a step, whichever of them sees the overflow in its slices."""
    # Only the first layer's gradient overflows, and it lies in the first rank's slice.
    write_shard("real.h5", np.eye(4, dtype=np.float32), np.full((4, 4096), -2, np.float32))
    values = {"fc1.weight": ((4, 4), 0.01), "fc1.bias": (4, 0), "fc2.weight": ((4096, 4), 2)}
    values |= {"fc2.bias": (4096, 0)}
    save_file({name: np.full(*value, "f4") for name, value in values.items()}, "first.safetensors")
    config = changed(
        write_tiny_run(Path.cwd()),
        data={"train": {"path": "real.h5"}, "standardize_targets": False},
        model={"name": "mlp", "hidden": [4], "weights": "first.safetensors"},
        train={"steps": 8, "batch": 2, "micro_batch": 1, "precision": "fp16"},
        optimizer={"name": "lamb", "lr": 0.01, "groups": [{"match": "fc2.bias", "lr_scale": 3}]},
    )
    launches = []

    def train(*arguments, **options):
        done = train_emulated(*arguments, **options)
        launches.append(min(counts.get("graph launches", 0) for counts in done.counts))

    assert_same_through([("optimizer", 2, 1), ("all", 3, 1)], config, train=train)
    assert launches[-1] > 0
    assert 0 < optimizer_steps("run") < 8


def optimizer_steps(run):
    with h5py.File(Path(run) / "last.h5") as file:
        return file.attrs["optimizer_steps"]


def test_check_plans_the_sharding_of_a_small_run_only_when_asked(toy):
    assert "train.shard" not in stint("check", toy).stdout
    assert "train.shard" in stint("check", toy, "--gpu-memory", 80).stdout


def test_the_manual_plans_llama_from_what_check_prints():
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    config["data"]["train"]["path"] = "tokens.h5"
    write_tokens("tokens.h5", np.zeros(513 * 8192, np.uint8))
    write_config("llama.yaml", **config)
    rows = re.findall(r"^\| (\d+) \| `(\w+)` \| (.*) \| ([\d.]+) s \|$", MANUAL, re.MULTILINE)
    printed = {
        gpus: stint("check", "llama.yaml", "--workers", gpus).stdout for gpus in ("8", "64", "512")
    }

    assert len(rows) == 9
    assert "parameters  8,030,261,248" in printed["8"]
    assert re.search(r"```\n(train.shard for .*?)```", MANUAL, re.DOTALL)[1] in printed["8"]
    assert "train.shard for each of 8 ranks" in stint("check", "llama.yaml").stdout
    for gpus, mode, cells, pause in rows:
        figures = re.split(r"  +", re.search(rf"^  {mode} +(.*)", printed[gpus], re.MULTILINE)[1])
        copied = re.search(r"rank copies up to ([\d.]+) GB", printed[gpus])[1]
        assert cells.split(" | ") == [*figures[:2], f"{copied} GB"]
        assert float(pause) == pytest.approx(float(copied) / 10)
