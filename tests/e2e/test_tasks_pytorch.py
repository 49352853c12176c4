"""A run with tasks agrees with PyTorch in fp64, where an idle head has no gradient."""

from pathlib import Path

import numpy as np
import pytest

from harness import datasets, stint
from several_tasks import (
    BATCH,
    CLASS_WEIGHTS,
    OUTPUTS,
    SHAPE,
    SLOTS,
    WEIGHTS,
    tasks_by_step,
    write_tasks,
)

pytestmark = pytest.mark.slow

DECAY = 0.7
CLIP_NORM = 0.5


class Peer:
    """A model for each task. They share the trunk's parameters, and nothing else."""

    def __init__(self, state, head):
        from peer import cnn

        self.models, self.tensors = {}, {}
        for task, outputs in OUTPUTS.items():
            model = self.models[task] = cnn(*SHAPE, outputs).double()
            for name, values in model.state_dict(keep_vars=True).items():
                layer, _, kind = name.partition(".")
                is_own = layer in head or kind not in ("weight", "bias")
                name = f"tasks.{task}.{name}" if is_own else name
                values.data.copy_(state[name])
                setattr(getattr(model, layer), kind, self.tensors.setdefault(name, values))

    def state(self):
        return {name: values.detach().clone() for name, values in self.tensors.items()}

    def parameters(self):
        return {name: values for name, values in self.tensors.items() if values.requires_grad}


def criterion_of(task):
    import torch
    from torch import nn

    return {
        "kinds": nn.CrossEntropyLoss(torch.tensor(CLASS_WEIGHTS).double()),
        "level": nn.HuberLoss(),
        "marks": nn.BCEWithLogitsLoss(),
    }[task]


def loss_of(model, task, inputs, targets):
    """Over the whole batch, although each slot has batch statistics of its own."""
    import torch

    before = {name: buffer.clone() for name, buffer in model.named_buffers()}
    copies = [{name: buffer.clone() for name, buffer in before.items()} for _ in range(SLOTS)]
    outputs = [
        torch.func.functional_call(model, buffers, slot)
        for buffers, slot in zip(copies, inputs.chunk(SLOTS))
    ]
    for name, buffer in model.named_buffers():
        buffer.copy_(sum(buffers[name] for buffers in copies) / SLOTS)
    return criterion_of(task)(torch.cat(outputs), targets)


def blend(average, peer, tasks):
    """A tensor's average moves only at its own steps, and at the first of them is a copy."""
    owners = tuple(f"tasks.{task}." for task in tasks)
    for name, values in peer.state().items():
        if name.startswith(owners) or not name.startswith("tasks."):
            averaged = name in average and values.is_floating_point()
            average[name] = DECAY * average[name] + (1 - DECAY) * values if averaged else values


@pytest.mark.parametrize(
    "order, optimizer, head",
    [
        ("in_turn", "adamw", ["fc2"]),
        ("by_weight", "adamw", ["bn2", "fc1", "fc2"]),
        ("in_turn", "sgd", ["fc1", "fc2"]),
        ("all", "sgd", ["fc2"]),
    ],
)
def test_the_update(order, optimizer, head):
    import torch

    from oracle import assert_close_states, batches_of, state_of

    settings = {"lr": 0.003, "eps": 1e-4} if optimizer == "adamw" else {"lr": 0.1, "momentum": 0.8}
    settings["weight_decay"] = 0.1
    ours = settings | {"name": optimizer, "clip_norm": CLIP_NORM, "ema_decay": DECAY}
    recipe = [write_tasks(Path.cwd()), f"train.task_order={order}", f"model.head={head[0]}"]
    recipe += [f"optimizer.{key}={value}" for key, value in ours.items()]

    stint("train", *recipe, "--stop-after", 0, status=75)
    peer = Peer(state_of("run/last.h5"), head)
    first = peer.state()
    stint("train", *recipe)
    metrics = datasets("run/metrics.h5")

    kind = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[optimizer]
    theirs = kind(peer.parameters().values(), **settings)
    batches = {task: zip(*batches_of(f"{task}.yaml", "train", BATCH, 7)) for task in OUTPUTS}
    weights = dict.fromkeys(OUTPUTS, 1) if order == "by_weight" else WEIGHTS
    average = {}
    for index, tasks in enumerate(tasks_by_step(metrics)):
        losses = {task: loss_of(peer.models[task], task, *next(batches[task])) for task in tasks}
        total = sum(weights[task] * loss for task, loss in losses.items())
        assert metrics["train/loss"][index] == pytest.approx(total.item(), rel=1e-4)
        for task, loss in losses.items():
            assert metrics[f"train/{task}.loss"][index] == pytest.approx(loss.item(), rel=1e-4)

        theirs.zero_grad(set_to_none=True)
        total.backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters().values(), CLIP_NORM)
        theirs.step()
        blend(average, peer, tasks)

    def moves(state):
        return {name: values - first[name] for name, values in state.items()}

    kept = {
        f"{moment}/{name}": values
        for name, parameter in peer.parameters().items()
        for moment, values in theirs.state[parameter].items()
        if moment != "step"
    }
    assert_close_states(moves(state_of("run/last.h5")), moves(peer.state()), 2e-3)
    assert_close_states(moves(state_of("run/last.h5", "ema")), moves(average), 2e-3)
    assert_close_states(state_of("run/last.h5", "optimizer"), kept, 2e-3)


def test_an_exported_task_is_a_plain_model_with_the_same_validation_loss():
    from safetensors.torch import load_file

    from oracle import batches_of
    from peer import cnn

    stint("train", write_tasks(Path.cwd()))
    metrics = datasets("run/metrics.h5")

    for task, outputs in OUTPUTS.items():
        stint("export", "run", "--task", task, "-o", "task.safetensors")
        model = cnn(*SHAPE, outputs).double().eval()
        model.load_state_dict(load_file("task.safetensors"), strict=True)

        inputs, targets = (part[0] for part in batches_of(f"{task}.yaml", "val", 21, 1))
        expected = criterion_of(task)(model(inputs), targets).item()
        np.testing.assert_allclose(metrics[f"{task}.val/loss"][-1], expected, rtol=1e-4)
