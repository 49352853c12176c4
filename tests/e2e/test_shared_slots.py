"""Threads that share a slot give the bits of one. Each model is large enough to be cut up."""

import numpy as np
import pytest
import torch
from torch import nn

from dense import blobs, groups_of, save_groups, unet_run
from harness import HAS_BF16, assert_same_bits, stint, toy_images, write_config, write_shard
from importing import assert_agrees, config_for
from token_runs import random_ids, tiny_config, write_tokens


def pictures(size, batch, **model):
    write_shard("train.h5", *toy_images(2 * batch, shape=(size, size, 3)))
    return write_config(
        "run.yaml",
        run={"device": "cpu"},
        data={"train": {"path": "train.h5"}},
        model=model,
        train={"steps": 2, "batch": batch, "micro_batch": batch},
    )


def volumes():
    save_groups("train.h5", [blobs((24, 24, 24), seed) for seed in range(2)])
    return unet_run(
        {"train": groups_of("train.h5", "DHW")},
        model={"name": "unet", "widths": [8, 32]},
        train={"steps": 2, "batch": 1},
    )


def tokens(**model):
    write_tokens("train.h5", random_ids(4000))
    return tiny_config(
        data={"train": {"path": "train.h5"}, "context": 1100},
        model={"depth": 1, "heads": 4, "width": 64, **model},
        train={"steps": 2, "batch": 1},
    )


RUNS = {
    "cnn": lambda: pictures(28, 24, name="cnn"),
    "resnet18": lambda: pictures(64, 6, name="resnet18"),
    "vit": lambda: pictures(32, 6, name="vit_tiny", depth=2, patch_size=2, dropout=0.1),
    "unet": volumes,
    "gpt": lambda: tokens(name="gpt", dropout=0.1),
    "llama": lambda: tokens(name="llama", kv_heads=1),
}


def assert_same_on_any_threads(config, *overrides):
    for threads in (1, 2, 7):
        stint("train", config, f"run.dir=on-{threads}", f"run.threads={threads}", *overrides)
    assert_same_bits("on-1", "on-2")
    assert_same_bits("on-1", "on-7")


@pytest.mark.parametrize("precision", ["fp32", pytest.param("bf16", marks=pytest.mark.slow)])
@pytest.mark.parametrize("run", RUNS)
def test_one_slot_has_the_same_bits_on_any_threads(run, precision):
    if precision == "bf16" and not HAS_BF16:
        pytest.skip("this processor lacks AVX-512 BF16")
    assert_same_on_any_threads(RUNS[run](), f"train.precision={precision}")


class Mixture(nn.Module):
    """Chains that end in sums along each kind of axis, and each norm, window and product."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 40, 3, padding=1), nn.GroupNorm(5, 40), nn.SiLU())
        self.spread = nn.Sequential(nn.Conv2d(40, 40, 5, 2, 2, groups=40), nn.BatchNorm2d(40))
        self.deep = nn.Sequential(
            nn.Conv3d(4, 6, 3, (2, 1, 1), 1),
            nn.InstanceNorm3d(6, affine=True),
            nn.ConvTranspose3d(6, 4, (2, 1, 1), (2, 1, 1)),
        )
        self.scale = nn.Parameter(torch.randn(40, 1, 1))
        self.head = nn.Linear(40, 3)

    def forward(self, x):
        x = nn.functional.silu(self.spread(self.stem(x)))
        x = x * x.mean((2, 3), keepdim=True).sigmoid() * self.scale
        x = x + self.deep(x.unflatten(1, (4, 10))).flatten(1, 2)
        x = x / (x.square().sum(1, keepdim=True) + 1).sqrt() + (x * x).mean().log()
        rows = x.flatten(2).mT
        rows = (rows @ rows.mT).softmax(-1) @ rows
        return self.head((2 * rows.tanh()).amax(1) + (rows * rows).mean(1))


@pytest.mark.slow
def test_an_imported_model_agrees_with_pytorch_and_has_the_same_bits_on_any_threads():
    torch.manual_seed(0)
    inputs = torch.from_numpy(np.random.default_rng(0).standard_normal((3, 3, 44, 46), np.float32))

    assert_agrees(Mixture(), inputs, [{"overrides": ["run.threads=3"]}])
    assert_same_on_any_threads(config_for(len(inputs)), "optimizer.lr=0.01", "train.steps=2")
