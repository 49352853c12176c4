"""One step of a model at its real size, in each precision, against PyTorch.

The reference is PyTorch in fp64. A deep model's gradient has a large rounding error in any program,
so stint's error is held against that of PyTorch in the same precision, tensor by tensor.
"""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import torch
from safetensors.torch import save_file

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from peer import MODELS  # noqa: E402

CLASSES, MEAN, STD = 8, 0.5, 0.25

# An error may be so many times PyTorch's, or else this small. Even in fp32, a few ReLUs that
# rounding tips can bring about half as much. A wrong kernel's error is near 1.
TIMES_PYTORCHS = 3
SMALL_ERROR = {"fp32": 0.05, "tf32": 0.05, "bf16": 0.1}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stint", type=Path, required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--peer-device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--precisions", type=lambda text: text.split(","), default=[*SMALL_ERROR])
    return parser.parse_args()


def make_model(options):
    """A ResNet's branches start weak, as in most recipes, or rounding would swamp its gradient."""
    torch.manual_seed(0)
    model = MODELS[options.model](options.size, options.size, 3, CLASSES)
    for name, parameter in model.named_parameters():
        if name.endswith("bn3.weight"):
            torch.nn.init.constant_(parameter, 0.1)
    return model


def make_batch(options):
    """Each class has a colour, so that the samples' gradients do not cancel out."""
    random = np.random.default_rng(0)
    labels = np.arange(options.batch) % CLASSES
    noise = random.integers(0, 128, (options.batch, options.size, options.size, 3))
    colours = random.integers(0, 128, (CLASSES, 1, 1, 3))
    return (noise + colours[labels]).astype(np.uint8), labels


def pytorch_step(model, images, labels, precision, device):
    """The loss, each parameter's gradient, and the running statistics."""
    dtype = torch.float64 if precision == "fp64" else torch.float32
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    model = copy.deepcopy(model).to(device, dtype)
    inputs = (torch.from_numpy(images).to(device, dtype).permute(0, 3, 1, 2) / 255 - MEAN) / STD

    with torch.autocast(device, torch.bfloat16, enabled=precision == "bf16"):
        loss = torch.nn.functional.cross_entropy(model(inputs), torch.from_numpy(labels).to(device))
    loss.backward()

    found = {"loss": loss, **{name: tensor.grad for name, tensor in model.named_parameters()}}
    found |= {name: tensor for name, tensor in model.named_buffers() if "running" in name}
    return {name: tensor.detach().double().cpu().numpy() for name, tensor in found.items()}


def stint_step(options, folder, precision, names):
    """After SGD's first step, its momentum is the gradient."""
    run = folder / precision
    config = {
        "run": {"dir": str(run), "device": options.device},
        "data": {"train": {"path": str(folder / "batch.h5")}, "mean": [MEAN], "std": [STD]},
        "model": {"name": options.model, "weights": str(folder / "start.safetensors")},
        "train": {"steps": 1, "batch": options.batch, "micro_batch": options.batch},
        "eval": {"sample_predictions": 0},
    }
    (folder / "step.yaml").write_text(json.dumps(config))
    command = [options.stint, "train", folder / "step.yaml", f"train.precision={precision}"]
    subprocess.run([*command, "--ranks", "1"], check=True)

    with h5py.File(run / "last.h5") as checkpoint, h5py.File(run / "metrics.h5") as metrics:
        gradients, state = checkpoint["optimizer/momentum_buffer"], checkpoint["model"]
        found = {name: (state if "running" in name else gradients)[name][()] for name in names}
        return {"loss": metrics["train/loss"][0], **found}


def errors_of(found, reference):
    return {
        name: np.linalg.norm(found[name] - expected) / np.linalg.norm(expected)
        for name, expected in reference.items()
    }


def report(precision, ours, theirs):
    """Whether every tensor passes. A NaN does not."""
    allowed = {name: max(TIMES_PYTORCHS * theirs[name], SMALL_ERROR[precision]) for name in ours}
    wrong = [name for name in ours if not ours[name] <= allowed[name]]
    closest = max(ours, key=lambda name: ours[name] / allowed[name])

    print(f"{precision}: {len(ours) - len(wrong)} of {len(ours)} tensors agree. Relative errors:")
    medians = (np.median([*errors.values()]) for errors in (ours, theirs))
    print("  median: stint {:.1e}, PyTorch {:.1e}".format(*medians))
    for name in dict.fromkeys(["loss", closest, *wrong]):
        print(
            f"  {name}: stint {ours[name]:.1e}, PyTorch {theirs[name]:.1e}, "
            f"allowed {allowed[name]:.1e}"
        )
    return not wrong


def main():
    options = parse_arguments()
    model, (images, labels) = make_model(options), make_batch(options)
    reference = pytorch_step(model, images, labels, "fp64", options.peer_device)
    verdicts = []

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        save_file(model.state_dict(), folder / "start.safetensors")
        with h5py.File(folder / "batch.h5", "w") as file:
            file["x"], file["y"] = images, labels

        for precision in options.precisions:
            theirs = pytorch_step(model, images, labels, precision, options.peer_device)
            torch.cuda.empty_cache()
            ours = stint_step(options, folder, precision, reference.keys() - {"loss"})
            errors = (errors_of(found, reference) for found in (ours, theirs))
            verdicts.append(report(precision, *errors))
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
