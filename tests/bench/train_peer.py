"""PyTorch's side of train.py: train_peer.py FOLDER SETTINGS_AS_JSON."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from peer import MODELS  # noqa: E402
from plain_gpt import PlainGPT  # noqa: E402
from unets import UNet  # noqa: E402
from workloads import ADAMW, MASK_CLASSES, PICTURE_CLASSES, SGD, WORKLOADS  # noqa: E402

WARM_UP_STEPS = 2


class Pictures(nn.Module):
    """Each of these is a model with its data. draw() gives a batch, and forward() its loss."""

    def __init__(self, name, size, load):
        super().__init__()
        self.x, self.y = load("x"), load("y")
        self.network = MODELS[name](*self.x.shape[1:], PICTURE_CLASSES)
        self.network.to(memory_format=torch.channels_last)

    def draw(self, count):
        chosen = torch.randint(len(self.x), (count,), device=self.x.device)
        return self.x[chosen].permute(0, 3, 1, 2).float().sub_(73).div_(90), self.y[chosen]

    def forward(self, inputs, targets):
        return functional.cross_entropy(self.network(inputs), targets)


class Tokens(nn.Module):
    def __init__(self, name, size, load):
        super().__init__()
        keys = {key: WORKLOADS[name].keys[key] for key in ("depth", "width", "heads")}
        self.windows = load("x").unfold(0, size + 1, size)
        self.network = PlainGPT(WORKLOADS[name].vocabulary, size, **keys)
        for weight in self.network.parameters():
            if weight.dim() > 1:
                nn.init.normal_(weight, std=0.02)

    def draw(self, count):
        ids = self.windows[torch.randint(len(self.windows), (count,), device=self.windows.device)]
        return ids[:, :-1].contiguous(), ids[:, 1:].contiguous()

    def forward(self, inputs, targets):
        return self.network(inputs, targets)[1]


class Volumes(nn.Module):
    def __init__(self, name, size, load):
        super().__init__()
        self.x, self.y = load("x"), load("y").long()
        self.network = UNet(3, 1, MASK_CLASSES, WORKLOADS[name].keys["widths"])
        self.network.to(memory_format=torch.channels_last_3d)

    def draw(self, count):
        chosen = torch.randint(len(self.x), (count,), device=self.x.device)
        return self.x[chosen, ..., None].movedim(-1, 1), self.y[chosen]

    def forward(self, inputs, targets):
        logits = self.network(inputs).float()
        shares = logits.softmax(1).flatten(2)
        hot = (
            targets.flatten(1)[:, None]
            == torch.arange(MASK_CLASSES, device=targets.device)[:, None]
        )
        dice = (2 * (shares * hot).sum(2) + 1e-5) / (shares.sum(2) + hot.sum(2) + 1e-5)
        return functional.cross_entropy(logits, targets) + 1 - dice[:, 1:].mean()


def train(folder, model, device, precision, size, batch, steps, compiled):
    torch.manual_seed(0)
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    torch.set_num_threads(len(os.sched_getaffinity(0)) // ranks)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(precision)
    scaler = torch.amp.GradScaler(device, enabled=precision == "fp16")

    def load(name):
        return torch.from_numpy(np.load(folder / f"{name}.npy")).to(device)

    kind = {"pictures": Pictures, "tokens": Tokens, "volumes": Volumes}[WORKLOADS[model].kind]
    network = job = kind(model, size, load).to(device)
    if kind is Pictures:
        optimizer = torch.optim.SGD(job.parameters(), **SGD, fused=True)
    else:
        optimizer = torch.optim.AdamW(job.parameters(), lr=ADAMW["lr"], fused=True)
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
        network = torch.nn.parallel.DistributedDataParallel(job, gradient_as_bucket_view=True)
    forward = torch.compile(network) if compiled else network

    def step():
        with torch.autocast(device, half or torch.bfloat16, enabled=half is not None):
            loss = forward(*job.draw(batch // ranks))

        optimizer.zero_grad(set_to_none=True)
        scaler.scale(loss).backward()
        if kind is Tokens:
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(job.parameters(), 1, foreach=True)
        scaler.step(optimizer)
        scaler.update()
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
