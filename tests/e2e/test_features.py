"""stint predict --features gives what a forward hook gets in PyTorch."""

import csv
from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn

from emulated import EMULATED
from harness import datasets, refusal, stint, write_config
from importing import EMULATOR, config_for, save, write_data
from oracle import state_of
from peer import MODELS

SAMPLES = 11


def trained(inputs, model):
    write_data(inputs, torch.arange(SAMPLES) % 3)
    config = write_config(
        "run.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": {"path": "data.h5"}, "standardize_inputs": False},
        model=model,
        train={"steps": 2, "batch": 8, "micro_batch": 4},
    )
    stint("train", config)


def hooked(model, name, inputs):
    """For pre_logits, the name is the head's with a < in front."""
    seen = []
    module = model.get_submodule(name.lstrip("<"))
    module.register_forward_hook(
        lambda _, given, made: seen.append((given[0] if name[0] == "<" else made).clone())
    )
    with torch.no_grad():
        model.eval()(inputs)
    return seen[-1].numpy()


def features(layer, *more, **options):
    stint("predict", "run", "data.h5", "--features", layer, "-o", "out.h5", *more, **options)
    return datasets("out.h5")["features"]


def assert_as_hooks(model, inputs, names):
    model.load_state_dict(state_of("run/last.h5"))
    for name in names:
        expected = hooked(model, name, inputs)
        found = features("pre_logits" if name[0] == "<" else name)

        assert found.shape == expected.shape, name
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    "name, options, layers",
    [
        ("cnn", {}, ["conv1", "bn2", "flatten", "<fc2"]),
        ("resnet18", {"stem": "small"}, ["layer2", "layer2.0.downsample", "<fc"]),
        ("vit_tiny", {"patch_size": 4, "depth": 1}, ["blocks.0", "blocks.0.attn", "<head"]),
    ],
)
def test_named_models(name, options, layers):
    inputs = torch.randn(SAMPLES, 3, 8, 12)
    trained(inputs, {"name": name, **options})
    assert_as_hooks(MODELS[name](8, 12, 3, 3, **options), inputs, layers)


def test_a_described_model_in_both_formats_and_on_both_back_ends():
    inputs = torch.randn(SAMPLES, 5)
    layers = [{"linear": {"outputs": 6, "name": "hidden"}}, "relu", {"linear": {"name": "out"}}]
    trained(inputs, {"layers": layers})
    model = nn.Sequential(OrderedDict(hidden=nn.Linear(5, 6), act=nn.ReLU(), out=nn.Linear(6, 3)))
    assert_as_hooks(model, inputs, ["<out", "hidden"])
    with_features = datasets("out.h5")
    hidden = with_features.pop("features")

    stint("predict", "run", "data.h5", "-o", "out.h5")
    np.testing.assert_equal(datasets("out.h5"), with_features)
    assert features("hidden", "train.shard=all", ranks=2).tobytes() == hidden.tobytes()
    on_gpu = features("hidden", *EMULATOR["overrides"], program=EMULATED, env=EMULATOR["env"])
    np.testing.assert_allclose(on_gpu, hidden, atol=1e-5)

    for _ in ("written", "replaced"):
        stint("predict", "run", "data.h5", "--features", "hidden", "-o", "out.csv")
    with open("out.csv") as file:
        rows = [[row[f"feature_{i}"] for i in range(6)] for row in csv.DictReader(file)]
    assert (np.array(rows, np.float32) == hidden).all()
    assert "did you mean 'hidden'" in refusal(
        "predict", "run", "data.h5", "--features", "hiden", "-o", "out.h5"
    )


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.recurrent = nn.GRU(4, 5, batch_first=True)
        self.rows = nn.Flatten(0, 1)
        self.head = nn.Linear(5, 3)

    def attended(self, inputs):
        tokens = self.stem(inputs).flatten(2).transpose(1, 2)
        return self.attention(tokens, tokens, tokens)[0]

    def forward(self, inputs):
        return self.head(self.rows(self.recurrent(self.attended(inputs))[1]))


def test_an_imported_model():
    inputs, model = torch.randn(SAMPLES, 3, 6, 5), Mixed()
    save(model, inputs[:4], "model.pt2", check=False)
    trained(inputs, {"file": "model.pt2"})
    assert_as_hooks(model, inputs, ["stem", "stem.1", "<head"])

    with torch.no_grad():
        attended = model.attended(inputs)
        state = model.recurrent(attended)[1].transpose(0, 1)
    np.testing.assert_allclose(features("attention"), attended, atol=1e-5)
    np.testing.assert_allclose(features("recurrent"), state, atol=1e-5)
    assert "did you mean 'stem.1'" in refusal(
        "predict", "run", "data.h5", "--features", "stam.1", "-o", "out.h5"
    )


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder, self.hint = nn.Linear(5, 2), nn.Linear(2, 5), nn.Linear(1, 5)
        self.values = nn.Flatten(0, 1)

    def forward(self, inputs, targets):
        rebuilt = self.decoder(self.encoder(inputs)) + self.hint(targets[:, None].float())
        return self.values(rebuilt - inputs).square().mean()


def test_a_model_that_returns_only_its_loss_has_features_alone():
    inputs, targets, model = torch.randn(SAMPLES, 5), torch.arange(SAMPLES) % 3, Autoencoder()
    write_data(inputs, targets)
    save(model, (inputs[:4], targets[:4]), "model.pt2", check=False)
    stint("train", config_for(4))

    np.testing.assert_allclose(features("encoder"), model.encoder(inputs).detach(), atol=1e-6)
    assert "predicted" not in datasets("out.h5")
    stint("predict", "run", "data.h5", "--features", "encoder", "-o", "out.csv")
    with open("out.csv") as file:
        assert next(csv.reader(file)) == ["name", "feature_0", "feature_1"]

    for layer, message in (("hint", "depend on the target"), ("values", "no axis for them")):
        assert message in refusal("predict", "run", "data.h5", "--features", layer, "-o", "out.h5")
