"""Masks and fields: the U-Net, imported models and each dense loss, against PyTorch in fp64."""

import copy
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from harness import HAS_BF16, datasets, refusal, status_of, stint, write_config, write_shard
from importing import CPU, EMULATOR, first, misses, save
from own_program import own_refusal
from unets import UNet, field_loss, mask_loss

SAMPLES, CHANNELS, CLASSES = 4, 2, 3
STEPS, RATE, MOMENTUM = 3, 0.05, 0.5
SPACES = {1: "L", 2: "HW", 3: "DHW"}


def inputs_of(sides, channels=CHANNELS):
    return torch.randn(SAMPLES, channels, *sides)


def with_gaps(targets, filler):
    """The samples lack none, some, most and all of their targets."""
    shares = torch.tensor([0, 0.3, 0.8, 1]).view(-1, *[1] * (targets.dim() - 1))
    return targets.masked_fill(torch.rand(targets.shape) < shares, filler)


def masks_of(sides, ignore_index=None, classes=CLASSES):
    masks = torch.randint(classes, (SAMPLES, *sides))
    return masks if ignore_index is None else with_gaps(masks, ignore_index)


def fields_of(sides):
    return with_gaps(torch.randn(SAMPLES, 2, *sides), torch.nan)


def write_run(inputs, targets, model, loss=None, **data):
    """Each step takes all samples, one to a slot."""
    space = SPACES[inputs.dim() - 2]
    stored = {"path": "data.h5", "axes": f"NC{space}"}
    if targets.dim() >= inputs.dim() - 1 and targets.shape[-1] == inputs.shape[-1]:
        stored["target_axes"] = f"NC{space}" if targets.dim() == inputs.dim() else f"N{space}"
    write_shard("data.h5", inputs.numpy(), targets.numpy())
    return write_config(
        "run.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": stored, "val": stored, "standardize_inputs": False}
        | ({"standardize_targets": False} if targets.is_floating_point() else {})
        | data,
        model=model,
        loss=loss or {},
        train={"steps": STEPS, "batch": SAMPLES, "micro_batch": 1},
        optimizer={"name": "sgd", "lr": RATE, "momentum": MOMENTUM, "weight_decay": 0},
        schedule={"name": "constant"},
    )


def criterion_of(targets, loss):
    if targets.is_floating_point():
        return lambda outputs: field_loss(first(outputs), targets.to(first(outputs).dtype), **loss)
    return lambda outputs: mask_loss(first(outputs), targets, **loss)


def steps_of(model, inputs, criterion, dtype):
    """The momentum is a sum of all steps' gradients, so it stands for those."""
    model, inputs = copy.deepcopy(model).to(dtype).train(), inputs.to(dtype)
    optimizer = torch.optim.SGD(model.parameters(), RATE, MOMENTUM)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(criterion(model(inputs)))
        losses[-1].backward()
        optimizer.step()

    found = {"losses": torch.stack(losses).detach()}
    found |= {f"state/{name}": value.double() for name, value in model.state_dict().items()}
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            found[f"gradient/{name}"] = optimizer.state[parameter]["momentum_buffer"]
    with torch.no_grad():
        return found | {"validation": criterion(model.eval()(inputs))}


def steps_with_stint(*overrides, platform=CPU):
    options = dict(platform)
    shutil.rmtree("run", ignore_errors=True)
    stint("train", "run.yaml", *options.pop("overrides", ()), *overrides, **options)

    metrics, state = datasets("run/metrics.h5"), datasets("run/last.h5")
    found = {"losses": metrics["train/loss"], "validation": metrics["val/loss"][-1]}
    for prefix, kind in (("optimizer/momentum_buffer/", "gradient"), ("model/", "state")):
        found |= {f"{kind}/{n[len(prefix) :]}": v for n, v in state.items() if n.startswith(prefix)}
    return found


def assert_trains_alike(model, inputs, criterion, *overrides, platforms=(CPU, EMULATOR)):
    exact, rough = (steps_of(model, inputs, criterion, t) for t in (torch.float64, torch.float32))
    for platform in platforms:
        assert not misses(steps_with_stint(*overrides, platform=platform), exact, rough)


def write_unet(inputs, targets, outputs, loss=None, widths=(4, 6, 8), norm="group", **options):
    """Its norms' weights and biases are unlike each other, so that a mix-up shows."""
    model = UNet(
        inputs.dim() - 2, inputs.shape[1], outputs, widths, norm, options.pop("dense", True)
    )
    for name, parameter in model.named_parameters():
        parameter.data += 0.2 * torch.randn_like(parameter) * ("norm" in name)
    save_file(model.state_dict(), "first.safetensors")
    keys = {"name": "unet", "widths": widths, "norm": norm, "weights": "first.safetensors"}
    write_run(inputs, targets, keys, loss, **options)
    return model


DICE = {"name": "dice_cross_entropy"}
WEIGHTED = {"class_weights": [0.5, 1, 3], "label_smoothing": 0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sides", "norm", "loss"),
    [
        ((21,), "group", DICE | {"ignore_index": 255}),
        ((9, 12), "instance", DICE | WEIGHTED | {"ignore_index": -1}),
        ((5, 6, 7), "group", DICE | {"ignore_index": -7}),
        ((2, 8, 8), "none", {"name": "cross_entropy", "ignore_index": 255} | WEIGHTED),
        ((5, 4, 6), "batch", DICE),
    ],
    ids=["signal", "picture", "volume", "thin volume", "batch norm"],
)
def test_a_unet_learns_masks_as_in_pytorch(sides, norm, loss):
    inputs, masks = inputs_of(sides), masks_of(sides, loss.get("ignore_index"))
    model = write_unet(inputs, masks, CLASSES, loss, norm=norm)
    slot = f"train.micro_batch={SAMPLES if norm == 'batch' else 1}"
    assert_trains_alike(model, inputs, criterion_of(masks, loss), slot)


def test_without_a_background_dice_counts_every_class():
    inputs, masks = inputs_of((9, 8)), masks_of((9, 8), -1)
    model = write_unet(inputs, masks + 1, CLASSES, DICE | {"ignore_index": 0}, widths=[4])
    criterion = criterion_of(masks, DICE | {"ignore_index": -1, "background": False})
    assert_trains_alike(model, inputs, criterion, platforms=[CPU])

    recorded = datasets("run/metrics.h5")
    each = [recorded[f"val/dice_{index}"][-1] for index in range(CLASSES)]
    assert np.isclose(recorded["val/dice"][-1], np.mean(each))


def test_many_classes_have_the_same_loss():
    loss = DICE | {"ignore_index": 255, "label_smoothing": 0.2}
    inputs, masks = inputs_of((12, 12)), masks_of((12, 12), 255, classes=17)
    model = write_unet(inputs, masks, 17, loss, widths=[4])
    assert_trains_alike(model, inputs, criterion_of(masks, loss), "train.micro_batch=2")


@pytest.mark.parametrize(
    ("sides", "loss"),
    [
        ((8, 8), {"name": "mse"}),
        ((13,), {"name": "l1"}),
        ((3, 4, 5), {"name": "huber", "delta": 0.5}),
        ((6, 7), {"name": "relative_l2"}),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else len(value),
)
def test_a_unet_learns_fields_with_missing_values_as_in_pytorch(sides, loss):
    inputs, fields = inputs_of(sides), fields_of(sides)
    model = write_unet(inputs, fields, 2, loss, widths=[4, 8])
    assert_trains_alike(model, inputs, criterion_of(fields, loss), "train.micro_batch=2")


@pytest.mark.parametrize("sides", [(6, 6), ()], ids=["fields", "rows"])
def test_relative_l2_is_in_the_targets_own_units(sides):
    """The units are too small to square in fp32, and one sample is all zeros."""
    inputs, spread = inputs_of((6, 6)), (-1, *[1] * len(sides))
    targets = (torch.randn(SAMPLES, 2, *sides) + 2) * torch.tensor([1e-25, 3e-25]).view(spread)
    targets[1] = 0
    loss = {"name": "relative_l2"}
    model = write_unet(
        inputs, targets, 2, loss, [4, 8], dense=bool(sides), standardize_targets=True
    )

    values = targets.double().transpose(0, 1).flatten(1) * 1e25
    mean, std = values.mean(1).view(spread), values.std(1, correction=0).view(spread)
    scaled = targets.double() * 1e25
    assert_trains_alike(model, inputs, lambda y: field_loss(y * std + mean, scaled, **loss))


def test_a_unet_classifies_whole_volumes():
    inputs, classes = inputs_of((5, 6, 7)), torch.tensor([0, 1, 2, 1])
    model = write_unet(inputs, classes, CLASSES, dense=False)
    assert_trains_alike(model, inputs, lambda logits: F.cross_entropy(logits, classes))


def test_a_batch_in_which_nothing_counts_changes_nothing():
    inputs, masks = inputs_of((8, 8)), masks_of((8, 8), 255)
    write_unet(inputs, masks, CLASSES, {"ignore_index": 255})
    found = steps_with_stint("train.batch=1", f"train.steps={SAMPLES}")
    assert sorted(found["losses"] > 0) == [False, True, True, True]
    assert all(np.isfinite(values).all() for values in found.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "precision"), [(CPU, "bf16"), (EMULATOR, "bf16"), (EMULATOR, "fp16")]
)
@pytest.mark.parametrize("of_masks", [True, False], ids=["masks", "fields"])
def test_lower_precisions_follow_fp32(platform, precision, of_masks):
    if not platform and not HAS_BF16:
        pytest.skip("this processor lacks AVX-512 BF16")

    sides = (6, 8, 8)
    targets = masks_of(sides, 255) if of_masks else fields_of(sides)
    loss = {"ignore_index": 255} if of_masks else {"name": "relative_l2"}
    write_unet(inputs_of(sides), targets, CLASSES if of_masks else 2, loss, [4, 8])
    key = f"train.precision={precision}"

    exact, rough = steps_with_stint(), steps_with_stint(key, platform=platform)
    assert not np.array_equal(rough["losses"], exact["losses"])
    np.testing.assert_allclose(rough["losses"], exact["losses"], rtol=0.02)
    for name in ("gradient/head.weight", "gradient/encoder.0.conv1.weight"):
        assert np.linalg.norm(rough[name] - exact[name]) < 0.25 * np.linalg.norm(exact[name])


def test_pytorch_loads_an_export_and_counts_the_same_flops():
    inputs = inputs_of((5, 6, 7))
    model = write_unet(inputs, masks_of((5, 6, 7)), CLASSES)
    before = copy.deepcopy(model.state_dict())
    stint("train", "run.yaml", "model.freeze=[encoder]")
    stint("export", "run/last.h5", "-o", "last.safetensors")
    model.load_state_dict(load_file("last.safetensors"))
    for name, value in model.state_dict().items():
        assert torch.equal(value, before[name]) == name.startswith("encoder."), name

    with FlopCounterMode(display=False) as counter:
        model(inputs[:1])
    rows = [line.split() for line in stint("check", "run.yaml", "run.dir=new").stdout.splitlines()]
    rows = {row[0]: row for row in rows if len(row) == 5 and row[1].endswith("convolution")}
    assert rows["up.0"][1:3] == ["transposed_convolution", "5x6x7x4"]
    assert sum(int(row[4].replace(",", "")) for row in rows.values()) == counter.get_total_flops()


def test_large_samples_are_slots_by_themselves_with_the_same_bits_on_any_threads():
    sides = (16, 32, 32)
    write_run(inputs_of(sides, 1), masks_of(sides), {"name": "unet", "widths": [2]})
    digests = set()
    for threads in (1, 2):
        keys = [f"run.dir={threads}", f"run.threads={threads}", "train.micro_batch=auto"]
        assert f"in {SAMPLES} slots" in stint("train", "run.yaml", *keys, "train.steps=1").stderr
        digests.add(status_of(str(threads))["digest"])
    assert len(digests) == 1


def test_described_layers_learn_masks():
    inputs, masks = inputs_of((6, 7)), masks_of((6, 7))
    model = nn.Sequential(nn.Conv2d(CHANNELS, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, CLASSES, 1))
    save_file(model.state_dict(), "first.safetensors")
    layers = [
        {"convolution": {"outputs": 4, "kernel": 3, "padding": 1}},
        "relu",
        {"convolution": {"outputs": "auto", "kernel": 1}},
    ]
    write_run(inputs, masks, {"layers": layers, "weights": "first.safetensors"})
    assert_trains_alike(model, inputs, criterion_of(masks, DICE), platforms=[CPU])


class Residual(nn.Module):
    """MONAI's unit: strided convolutions, instance norm and PReLU."""

    def __init__(self, before, width, stride):
        super().__init__()
        self.path = nn.Sequential(
            nn.Conv3d(before, width, 3, stride, 1), nn.InstanceNorm3d(width), nn.PReLU()
        )
        self.shortcut = nn.Conv3d(before, width, 3, stride, 1)

    def forward(self, x):
        return self.path(x) + self.shortcut(x)


class Strided(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.bottom = Residual(CHANNELS, 4, 2), Residual(4, 6, 1)
        self.up = nn.ConvTranspose3d(10, CLASSES, 3, 2, padding=1, output_padding=1)

    def forward(self, x):
        x = self.down(x)
        return self.up(torch.cat([x, self.bottom(x)], 1))


class Interpolating(nn.Module):
    """It returns a dict, as torchvision's segmentation models do."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv3d(CHANNELS, 4, 3, padding=1), nn.Conv3d(8, CLASSES, 1)

    def forward(self, x):
        coarse = F.max_pool3d(self.first(x), 2)
        fine = [F.interpolate(coarse, x.shape[2:], mode=mode) for mode in ("trilinear", "nearest")]
        return {"out": self.last(torch.cat(fine, 1)), "aux": coarse}


def cosmoflow():
    def stage(before, width):
        return nn.Conv3d(before, width, 3, padding=1), nn.LeakyReLU(0.3), nn.MaxPool3d(2)

    return nn.Sequential(*stage(CHANNELS, 4), *stage(4, 6), nn.Flatten(), nn.Linear(12, 3))


def write_imported(model, inputs, targets, loss=None):
    save(model, inputs, "model.pt2")
    write_run(inputs, targets, {"file": "model.pt2"}, loss)


@pytest.mark.slow
@pytest.mark.parametrize("build", [Strided, Interpolating])
def test_an_imported_model_learns_masks_of_volumes(build):
    model, loss = build(), DICE | {"ignore_index": 255}
    inputs, masks = inputs_of((4, 6, 8)), masks_of((4, 6, 8), 255)
    write_imported(model, inputs, masks, loss)
    assert_trains_alike(model, inputs, criterion_of(masks, loss))


@pytest.mark.slow
def test_an_imported_model_regresses_whole_volumes():
    model, inputs, values = cosmoflow(), inputs_of((4, 4, 8)), torch.randn(SAMPLES, 3)
    write_imported(model, inputs, values)
    assert_trains_alike(model, inputs, criterion_of(values, {"name": "mse"}))


@pytest.mark.slow
def test_one_logit_without_an_axis_serves_a_mask_of_two_classes():
    model = nn.Sequential(nn.Conv1d(CHANNELS, 1, 3, padding=1), nn.Flatten())
    inputs, masks = inputs_of((11,)), masks_of((11,), classes=2)
    write_imported(model, inputs, masks, {"name": "cross_entropy"})
    assert_trains_alike(
        model, inputs, lambda z: F.binary_cross_entropy_with_logits(z, masks.to(z.dtype))
    )

    write_run(inputs, masks_of((11,)), {"file": "model.pt2"})
    assert "give its last layer 3 outputs, and the sides" in refusal("check", "run.yaml")


class WithLoss(nn.Module):
    def __init__(self, outputs, ignore_index):
        super().__init__()
        self.conv, self.ignore_index = nn.Conv2d(CHANNELS, outputs, 3, padding=1), ignore_index

    def forward(self, x, target=None):
        y = self.conv(x)
        return y if target is None else (self.cost(y, target), y)

    def cost(self, y, target):
        if target.is_floating_point():
            return (y - target.nan_to_num()).square().mul(~target.isnan()).mean()
        return F.cross_entropy(y, target, ignore_index=self.ignore_index, reduction="none").mean()


@pytest.mark.slow
@pytest.mark.parametrize("of_masks", [True, False], ids=["masks", "fields"])
def test_a_models_own_loss_gets_the_target_as_pytorch_has_it(of_masks):
    model, inputs = WithLoss(CLASSES if of_masks else 2, 255), inputs_of((5, 7))
    targets = masks_of((5, 7), 255) if of_masks else fields_of((5, 7))
    save(model, (inputs, targets), "model.pt2")
    write_run(inputs, targets, {"file": "model.pt2"}, {"ignore_index": 255} if of_masks else {})
    assert_trains_alike(model, inputs, lambda y: model.cost(y, targets), "train.micro_batch=2")


@pytest.mark.parametrize(
    ("sides", "dense", "keys", "message"),
    [
        ((8, 8), True, ["model.name=cnn"], "one for each place; use model.name=unet"),
        ((4, 5, 6), False, ["model.name=mlp"], "are volumes; use model.name=unet"),
        ((8, 8), True, ["model.widths=[]"], "give one for each of 1 to 12 levels"),
        ((8, 8), False, ["loss.ignore_index=2"], "loss.ignore_index is for masks"),
        ((8, 8), False, ["loss.name=dice_cross_entropy"], "use loss.name=cross_entropy"),
        ((8, 8), True, ["loss.class_weights=[1,2]"], "the data has 3 classes"),
    ],
)
def test_what_does_not_suit_the_data_is_refused(sides, dense, keys, message):
    targets = masks_of(sides) if dense else torch.tensor([0, 1, 2, 1])
    write_run(inputs_of(sides), targets, {"name": "unet"})
    assert message in refusal("check", "run.yaml", *keys)


@pytest.mark.parametrize("key", ["loss.name=focal", "metrics.extra=[among]"])
def test_registered_losses_and_metrics_refuse_masks(key):
    write_run(inputs_of((8, 8)), masks_of((8, 8)), {"name": "unet"})
    assert "these targets have one for each place" in own_refusal("check", "run.yaml", key)


def test_described_layers_that_shrink_a_mask_are_refused():
    layers = [{"convolution": {"outputs": "auto", "kernel": 3}}]
    write_run(inputs_of((8, 8)), masks_of((8, 8)), {"layers": layers})
    assert "gives 6x6x3, but the targets need 8x8x3" in refusal("check", "run.yaml")
