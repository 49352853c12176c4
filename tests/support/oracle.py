"""Repeats a stint run in PyTorch: from the same weights, on the same batches, slot by slot."""

import torch

from harness import BUILD, datasets, stint


def state_of(checkpoint, group="model"):
    """A group of a checkpoint, as a state_dict."""
    found = datasets(checkpoint).items()
    return {
        name.split("/", 1)[1]: torch.as_tensor(values)
        for name, values in found
        if name.startswith(f"{group}/")
    }


def batches_of(config, split, batch, count, *overrides):
    """What the loader delivers, standardised and channels first: inputs, and targets."""
    program = BUILD / "tests/dump_batches"
    stint(config, "batches.h5", split, batch, 0, count, *overrides, program=program)
    dump = {name: torch.as_tensor(values) for name, values in datasets("batches.h5").items()}

    inputs = (dump["x"].double() - dump["input_mean"]) / dump["input_deviation"]
    targets = dump["y"].double() if dump["y"].is_floating_point() else dump["y"].long()
    return inputs.permute(0, 1, 4, 2, 3), targets


def backward_by_slots(model, criterion, inputs, targets, slots):
    """One step's gradients and loss. Each slot has batch statistics of its own, and the running
    statistics move towards their mean."""
    before = {name: buffer.clone() for name, buffer in model.named_buffers()}
    sums = {name: torch.zeros_like(buffer) for name, buffer in before.items()}
    total = 0.0

    model.zero_grad()
    for slot_inputs, slot_targets in zip(inputs.chunk(slots), targets.chunk(slots)):
        loss = criterion(model(slot_inputs), slot_targets) / slots
        loss.backward()
        total += loss.item()
        for name, buffer in model.named_buffers():
            sums[name] += buffer
            buffer.copy_(before[name])

    for name, buffer in model.named_buffers():
        buffer.copy_(sums[name] / slots)
    return total


def assert_close_states(ours, theirs, tolerance):
    """Each tensor is within `tolerance` of its largest value."""
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        miss = (ours[name].double() - expected.double()).abs().max()
        assert miss <= tolerance * expected.abs().max() + 1e-9, f"{name} is off by {miss}"
