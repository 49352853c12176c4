"""A dozen of the models of docs/zoo.md, each of another kind, train as they do in PyTorch."""

import sys

import pytest
from torch import nn

from harness import ROOT
from importing import save

sys.path.insert(0, str(ROOT / "tests/bench"))
import zoo  # noqa: E402

pytestmark = pytest.mark.slow

# Each with whether torch.export alone saves it, which is quicker than stint.save.
DOZEN = {
    "torchvision/resnet18": False,
    "torchvision/squeezenet1_1": False,
    "torchvision/shufflenet_v2_x0_5": True,
    "torchvision/mobilenet_v3_small": False,
    "torchvision/swin_t": True,
    "timm/vit_tiny_patch16_224": False,
    "timm/convnextv2_atto": False,
    "timm/gmlp_ti16_224": True,
    "timm/nf_regnet_b0": True,
    "timm/mobilevit_xxs": True,
    "timm/eva02_tiny_patch14_224": True,
    "timm/xcit_nano_12_p16_224": True,
}


@pytest.mark.parametrize("name", DOZEN)
def test_a_model_agrees(name, quick_export):
    row = zoo.examine(name, zoo.models()[name], plain=DOZEN[name])
    assert row["verdict"] == "agrees", row


def test_one_gradient_that_is_off_by_a_thousandth_is_wrong():
    inputs, targets = zoo.batch(8, 1)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 10)
    model = zoo.prepare(nn.Sequential(*layers), inputs)
    save(model, inputs, "model.pt2", check=False)
    assert zoo.step_with_stint("model.pt2", inputs, targets).returncode == 0
    assert zoo.compare(model, inputs, targets)["verdict"] == "agrees"

    model[1].bias.register_hook(lambda gradient: gradient * 1.001)
    row = zoo.compare(model, inputs, targets)
    assert (row["verdict"], row["in"]) == ("wrong", "gradient/1.bias")
