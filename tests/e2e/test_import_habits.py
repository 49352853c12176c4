"""Models as tutorials write them: binary classifiers, autoencoders, and channels last."""

import json
import logging

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import datasets, refusal, stint, write_config, write_shard
from importing import CPU, EMULATOR, save

pytestmark = pytest.mark.slow

ROWS = torch.randn(8, 6, generator=torch.Generator().manual_seed(1))
CLASSES = torch.tensor([0, 1, 1, 0, 1, 0, 0, 1])


class Head(nn.Linear):
    def __init__(self, outputs, function):
        super().__init__(6, outputs)
        self.function = function

    def forward(self, x):
        return self.function(super().forward(x.flatten(1)))


class OwnLoss(Head):
    def forward(self, x, target):
        x = x.flatten(1)
        return self.function(F.linear(x, self.weight, self.bias), x, target)


def prepared(model, example, inputs=ROWS, targets=CLASSES, check=False):
    write_shard("data.h5", inputs.numpy(), targets.numpy())
    save(model, example, "model.pt2", check=check)
    return write_config(
        "model.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": {"path": "data.h5"}, "val": {"path": "data.h5"}},
        model={"file": "model.pt2"},
        train={"steps": 1, "batch": 8, "micro_batch": 4},
        optimizer={"name": "sgd", "lr": 0.5},
        schedule={"name": "constant"},
    )


def binary_loss(logits, _, target):
    return F.binary_cross_entropy_with_logits(logits[:, 0], target), logits


@pytest.mark.parametrize("platform", [CPU, EMULATOR], ids=["cpu", "emulator"])
@pytest.mark.parametrize("own", [False, True], ids=["stints_loss", "own_loss"])
def test_one_logit_serves_two_classes(own, platform):
    options = dict(platform)
    overrides = options.pop("overrides", [])
    model = OwnLoss(1, binary_loss) if own else Head(1, torch.squeeze)
    config = prepared(model, (ROWS, CLASSES.float()) if own else ROWS, check=True)
    stint("train", config, "data.standardize_inputs=false", *overrides, **options)
    stint("predict", "run", "data.h5", "-o", "out.h5", "run.device=cpu")
    scores = json.loads(stint("eval", "run", "--json", "run.device=cpu").stdout)["val"]["metrics"]

    def loss_and_logits():
        return binary_loss(F.linear(ROWS, model.weight, model.bias), None, CLASSES.float())

    loss_and_logits()[0].backward()
    torch.optim.SGD(model.parameters(), lr=0.5).step()
    loss, logits = (value.detach() for value in loss_and_logits())
    expected = torch.cat([-logits, logits], 1).sigmoid()
    np.testing.assert_allclose(datasets("out.h5")["probabilities"], expected, atol=1e-5)
    assert scores["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert scores["accuracy"] == (expected.argmax(1) == CLASSES).float().mean()


def test_probabilities_in_place_of_logits_get_a_note():
    config = prepared(Head(1, lambda z: z.sigmoid().view(-1)), ROWS)
    assert "ends in a softmax or a sigmoid" in stint("check", config).stdout

    model = OwnLoss(1, lambda z, x, y: (binary_loss(z, x, y)[0], z.sigmoid().squeeze(1)))
    config = prepared(model, (ROWS, CLASSES.float()))
    assert "a sigmoid beside its loss" in stint("check", config).stdout


def test_an_autoencoders_binary_cross_entropy_needs_pixels_from_0_to_1():
    pixels = (torch.arange(48) * 5).view(8, 2, 3, 1).to(torch.uint8)
    scaled = pixels.movedim(-1, 1) / 255
    model = OwnLoss(6, lambda z, x, _: F.binary_cross_entropy(z.sigmoid(), x))
    config = prepared(model, (scaled, CLASSES), pixels)

    assert "set data.mean=[0] and data.std=[1]" in refusal("train", config)
    assert "from 0 to 1" not in stint("train", config, "data.mean=[0]", "data.std=[1]").stderr
    loss = datasets("run/metrics.h5")["train/loss"][0]
    assert loss == pytest.approx(model(scaled, CLASSES).item(), rel=1e-5)


def test_a_binary_cross_entropy_needs_targets_from_0_to_1():
    shares = torch.linspace(0.1, 0.9, 8)
    config = prepared(OwnLoss(1, binary_loss), (ROWS, shares), targets=shares)
    assert "set data.standardize_targets=false" in refusal("check", config)
    assert "from 0 to 1" not in stint("check", config, "data.standardize_targets=false").stdout


def test_outputs_of_another_width_beside_a_loss_get_a_note():
    config = prepared(OwnLoss(5, lambda z, _, y: (F.cross_entropy(z, y), z)), (ROWS, CLASSES))
    assert "the targets need 2 outputs for each sample" in stint("train", config).stderr
    assert "the 2 outputs for each sample" in refusal("predict", "run", "data.h5", "-o", "out.h5")


def test_a_loss_without_a_target_is_refused():
    config = prepared(Head(6, lambda z: z.square().mean()), ROWS)
    assert "have forward() take the target too" in refusal("check", config, "loss.name=model")


def test_a_second_input_is_refused_as_that():
    config = prepared(torch.nn.Bilinear(ROWS.shape[1], 2, 3), (ROWS, ROWS[:, :2].clone()))
    assert "if both tensors are inputs, join them into one" in refusal("check", config)


def test_an_example_without_a_batch_is_refused():
    config = prepared(nn.Sequential(nn.Tanh(), nn.PReLU()), ROWS[0])
    assert "a batch of samples of shape [6]" in refusal("check", config)


def test_a_model_that_takes_channels_last_is_told_how_to_get_them():
    class Moved(Head):
        def forward(self, x):
            return super().forward(x.movedim(1, -1))

    signals = ROWS.view(8, 1, 3, 2)
    keys = ["data.train.channels=last", "data.standardize_inputs=false"]
    config = prepared(Head(2, torch.tanh), signals[:, 0], signals)
    message = refusal("check", config, *keys)
    assert "channels first, as [2, 3]; begin forward() with x = x.movedim(1, -1)" in message

    model = Moved(2, torch.tanh)
    stint("train", prepared(model, signals[:, 0].mT, signals), *keys)
    loss = F.cross_entropy(F.linear(ROWS, model.weight, model.bias).tanh(), CLASSES)
    assert datasets("run/metrics.h5")["train/loss"][0] == pytest.approx(loss.item(), rel=1e-5)


def test_an_example_that_does_not_fit_gives_one_error(caplog, monkeypatch):
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    with pytest.raises(RuntimeError, match=r"\[8, 6\]"):
        save(nn.Linear(4, 2), ROWS, "model.pt2")
    assert "Traceback" not in caplog.text and not logger.disabled
