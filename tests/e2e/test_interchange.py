"""Weights pass between stint and PyTorch, in both directions, and give the same outputs."""

import json

import numpy as np
import pytest

from harness import BUILD, stint, toy_images, write_config, write_shard
from pictures import photograph

pytestmark = pytest.mark.slow

SAMPLES = 2
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture(autouse=True)
def torch():
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


def config_for(images, labels, model, **data):
    write_shard("data.h5", images, labels)
    return write_config(
        "config.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": {"path": "data.h5"}, "val": {"path": "data.h5"}, **data},
        model=model,
        train={"batch": SAMPLES, "steps": 2},
    )


def our_outputs(config, *overrides):
    stint(config, "outputs", "run.dir=new", *overrides, program=BUILD / "tests/dump_outputs")
    return np.fromfile("outputs", np.float32).reshape(SAMPLES, -1)


def their_outputs(torch, model, images, mean, std, scale=255):
    inputs = (images[:SAMPLES] / scale - mean) / std
    return model.eval()(torch.tensor(inputs).float().permute(0, 3, 1, 2)).numpy()


def assert_matches_timm(torch, model, name, weights):
    images = np.stack([photograph(224, 224, seed) for seed in range(SAMPLES)])
    labels = np.full((SAMPLES, 1000), 0.5, np.float32)
    config = config_for(images, labels, {"name": name, "weights": weights}, mean=MEAN, std=STD)

    ours = our_outputs(config, "loss.name=binary_cross_entropy")
    theirs = their_outputs(torch, model, images, MEAN, STD)
    print(f"{name}: off by {np.abs(ours - theirs).max():.2g}")
    assert np.abs(theirs[0] - theirs[1]).max() > 0.1
    assert np.abs(ours - theirs).max() < 1e-3


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_published_weights_give_timms_logits(torch, name):
    import timm
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    weights = hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")
    model = timm.create_model(f"{name}.a1_in1k")
    model.load_state_dict(load_file(weights))
    assert_matches_timm(torch, model, name, weights)


def test_a_vit_gives_timms_logits(torch):
    import timm
    from safetensors.torch import save_file

    # timm's own first weights leave attention almost even, and every bias and norm alike.
    model = timm.create_model("vit_tiny_patch16_224")
    for parameter in model.parameters():
        parameter += torch.randn_like(parameter) * (0.08 if parameter.dim() == 2 else 0.05)
    save_file(model.state_dict(), "vit.safetensors")
    assert_matches_timm(torch, model, "vit_tiny", "vit.safetensors")


@pytest.mark.parametrize(
    "name, options",
    [("cnn", {}), ("mlp", {}), ("resnet18", {}), ("vit_tiny", {"patch_size": 4, "depth": 2})],
)
def test_an_export_loads_strictly_and_gives_the_same_outputs(torch, name, options):
    from safetensors import safe_open
    from safetensors.torch import load_file

    from peer import MODELS

    images, labels = toy_images(4, shape=(40, 36, 3))
    config = config_for(images, labels, {"name": name, **options})
    stint("train", config, "optimizer.lr=0.001")
    stint("export", "run", "-o", "model.safetensors")

    with safe_open("model.safetensors", "pt") as file:
        keys = ("input_shape", "mean", "std", "input_scale")
        (channels, *sides), *statistics = (json.loads(file.metadata()[key]) for key in keys)
    model = MODELS[name](*sides, channels, 4, **options)
    model.load_state_dict(load_file("model.safetensors"), strict=True)

    theirs = their_outputs(torch, model, images, *statistics)
    assert np.abs(our_outputs(config, "model.weights=run") - theirs).max() < 1e-4
    assert np.abs(theirs[0] - theirs[1]).max() > 1e-2
