"""Trains one step of a PyTorch module with stint, and holds all of it against PyTorch in fp64."""

import copy
import shutil
import sys
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import torch

from harness import BUILD, ROOT, STINT, datasets, write_config, write_shard
from harness import stint as run

sys.path.insert(0, str(ROOT / "src/python"))
import stint  # noqa: E402

save, Widened = stint.save, stint._modes.Widened

CPU = {}
EMULATOR = {
    "program": BUILD / "stint-emulated",
    "env": {"STINT_EMULATED_GPUS": 1, "CUDA_VISIBLE_DEVICES": 0},
    "overrides": ["run.device=cuda", "train.precision=fp32"],
}


def write_data(inputs, targets, path="data.h5"):
    """Inputs in PyTorch's order, as stint reads them: N,F or N,H,W,C, and N,C,L as a grey image."""
    stored = inputs.movedim(1, -1) if inputs.dim() == 4 else inputs
    write_shard(path, stored.float().numpy(), targets.numpy())


def config_for(samples, file="model.pt2", **sections):
    """One step that leaves the weights as they are, and its gradient in the momentum."""
    data = {"path": "data.h5"}
    base = {
        "run": {"dir": "run", "device": "cpu", "threads": 1},
        "data": {
            "train": data,
            "val": data,
            "standardize_inputs": False,
            "standardize_targets": False,
        },
        "model": {"file": file},
        "train": {"steps": 1, "batch": samples, "micro_batch": samples},
        "optimizer": {"name": "sgd", "lr": 0, "momentum": 0.5, "weight_decay": 0},
        "schedule": {"name": "constant"},
    }
    return write_config(
        "model.yaml",
        **{name: base.get(name, {}) | sections.get(name, {}) for name in base | sections},
    )


def first(result):
    if isinstance(result, dict):
        result = list(result.values())
    return result if isinstance(result, torch.Tensor) else first(result[0])


def step_of(model, inputs, targets, dtype):
    """The loss, the gradients, the buffers afterwards, and then the outputs of evaluation."""
    model = copy.deepcopy(model).to(dtype).train()
    inputs = inputs.to(dtype) if inputs.is_floating_point() else inputs
    loss = torch.nn.functional.mse_loss(first(model(inputs.clone())), targets.to(dtype))
    loss.backward()
    found = {"loss": loss.detach()}
    found |= {f"gradient/{n}": p.grad for n, p in model.named_parameters() if p.grad is not None}
    kept = model.state_dict()
    found |= {f"buffer/{n}": b.clone() for n, b in model.named_buffers() if n in kept}
    with torch.no_grad():
        return found | {"outputs": first(model.eval()(inputs.clone()))}


def step_with_stint(samples, *overrides, program=STINT, env=None):
    config = config_for(samples)
    run("train", config, *overrides, program=program, env=env)
    run("predict", "run/last.h5", "data.h5", "-o", "outputs.h5", program=program, env=env)

    state = datasets("run/last.h5")
    found = {"loss": datasets("run/metrics.h5")["train/loss"][0]}
    for prefix, kind in (("optimizer/momentum_buffer/", "gradient"), ("model/", "buffer")):
        found |= {f"{kind}/{n[len(prefix) :]}": v for n, v in state.items() if n.startswith(prefix)}
    with h5py.File("outputs.h5") as file:
        return found | {"outputs": file["predicted"][()]}


def misses(ours, exact, rough, tolerance=1e-4):
    """What is further from PyTorch's fp64 than `tolerance` of its norm, plus ten times as far as
    PyTorch's own fp32 is. A gradient that is 0 in theory is measured by the others."""
    norms = [float(v.norm()) for n, v in exact.items() if n.startswith("gradient/")]
    floor = 1e-3 * float(np.median(norms))
    found = {n: "is not PyTorch's" for n in ours if n.startswith("gradient/") and n not in exact}
    for name, expected in exact.items():
        if name.startswith("gradient/") and name not in ours and not expected.any():
            continue  # what reaches it is multiplied by 0, or overwritten
        expected = expected.double()
        actual = torch.as_tensor(np.asarray(ours.get(name, np.nan))).double()
        miss = float((actual.flatten() - expected.flatten()).norm())
        scale = float(expected.norm()) + floor * name.startswith("gradient/")
        if not miss <= tolerance * scale + 10 * float((rough[name].double() - expected).norm()):
            found[name] = f"is off by {miss / (scale or 1):.2g}"
    return found


def assert_agrees(model, inputs, platforms=({},), tolerance=1e-4, saver=None):
    """Each platform is the keywords of step_with_stint(), with its `overrides`."""
    with torch.no_grad():
        targets = torch.randn(first(copy.deepcopy(model).eval()(inputs.clone())).shape)
    write_data(inputs, targets)
    (saver or partial(save, check=False))(model, inputs, "model.pt2")
    exact, rough = (step_of(model, inputs, targets, t) for t in (torch.float64, torch.float32))

    for platform in map(dict, platforms):
        shutil.rmtree("run", ignore_errors=True)
        Path("outputs.h5").unlink(missing_ok=True)
        ours = step_with_stint(len(inputs), *platform.pop("overrides", ()), **platform)
        found = misses(ours, exact, rough, tolerance)
        assert not found, (platform, found)
