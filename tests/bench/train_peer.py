"""PyTorch's side of train.py: train_peer.py FOLDER SETTINGS_AS_JSON."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from peer import MODELS  # noqa: E402

WARM_UP_STEPS = 3


def train(folder, model, device, precision, batch, steps, compiled):
    torch.manual_seed(0)
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    torch.set_num_threads(len(os.sched_getaffinity(0)) // ranks)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision)
    scaler = torch.amp.GradScaler(device) if precision == "fp16" else None

    images = torch.from_numpy(np.load(folder / "x.npy")).to(device)
    labels = torch.from_numpy(np.load(folder / "y.npy")).to(device)
    network = MODELS[model](*images.shape[1:], 10).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(
        network.parameters(), lr=0.01, momentum=0.9, nesterov=True, weight_decay=5e-4
    )
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
        network = torch.nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
    forward = torch.compile(network) if compiled else network

    def step():
        chosen = torch.randint(len(images), (batch // ranks,), device=device)
        inputs = images[chosen].permute(0, 3, 1, 2).float().sub_(73).div_(90)
        with torch.autocast(device, half or torch.bfloat16, enabled=half is not None):
            loss = torch.nn.functional.cross_entropy(forward(inputs), labels[chosen])

        optimizer.zero_grad(set_to_none=True)
        if scaler:
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        else:
            loss.backward()
            optimizer.step()
        return loss

    step().item()
    print("first step\n", end="", flush=True)
    for _ in range(WARM_UP_STEPS):
        step().item()

    started = time.perf_counter()
    for _ in range(steps - 1):
        step()
    step().item()
    rate = steps * batch / (time.perf_counter() - started)
    if ranks > 1:
        torch.distributed.barrier()
    return rate


if __name__ == "__main__":
    rate = train(Path(sys.argv[1]), **json.loads(sys.argv[2]))
    print(json.dumps({"rate": rate, "version": torch.__version__}) + "\n", end="", flush=True)
    # Now and then a rank of DDP never comes back from an orderly exit.
    os._exit(0)
