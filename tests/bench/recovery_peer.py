"""PyTorch's side of recovery.py: recovery_peer.py FOLDER MODEL BATCH.

It resumes if it can, takes a step, saves, and prints how long the saving took."""

import os
import sys
import time
from pathlib import Path

import h5py
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from peer import MODELS  # noqa: E402


def main(folder, model, batch):
    with h5py.File(folder / "data.h5") as file:
        images, labels = torch.from_numpy(file["x"][:batch]), torch.from_numpy(file["y"][:batch])
        network = MODELS[model](*images.shape[1:], len(file["y"]))
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-4)
    if (folder / "peer.pt").exists():
        saved = torch.load(folder / "peer.pt")
        network.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])

    inputs = images.permute(0, 3, 1, 2).float() / 255
    torch.nn.functional.cross_entropy(network(inputs), labels).backward()
    optimizer.step()
    print("first step", flush=True)

    began = time.perf_counter()
    with open(folder / "peer.partial", "wb") as file:
        torch.save({"model": network.state_dict(), "optimizer": optimizer.state_dict()}, file)
        file.flush()
        os.fsync(file.fileno())
    print(time.perf_counter() - began)
    os.replace(folder / "peer.partial", folder / "peer.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
