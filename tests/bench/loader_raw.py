"""Shuffled raw samples per core: stint's loader against an h5py Dataset under PyTorch's DataLoader.

    python tests/bench/loader_raw.py

Both read one file of Fashion-MNIST's size in turns, and are timed by the CPU time that they take.
Exits with 1 if stint, with its default cache, is under 10 times as fast.
"""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import stint, write_config, write_shard  # noqa: E402

BATCH = 128
SECONDS = 1.5
TURNS = 3
GOAL = 10


class Shard(torch.utils.data.Dataset):
    """As a careful user writes it: the file stays open, and the labels are in memory."""

    def __init__(self, path):
        file = h5py.File(path, "r")
        self.x, self.y = file["x"], file["y"][()]

    def __len__(self):
        return len(self.y)

    def __getitem__(self, index):
        return torch.from_numpy(self.x[index]), self.y[index]


def h5py_rate(path):
    loader = torch.utils.data.DataLoader(Shard(path), BATCH, shuffle=True, drop_last=True)
    samples, start = 0, time.process_time()
    while time.process_time() - start < SECONDS:
        samples += BATCH * sum(1 for _ in loader)
    return samples / (time.process_time() - start)


def stint_rate(config, *keys):
    printed = stint("bench", "data", config, *keys, "--seconds", SECONDS).stdout
    return float(re.search(r"per core +(\d+)", printed)[1])


def main(folder):
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    shard = folder / "shard.h5"
    write_shard(shard, random.integers(0, 256, (60000, 28, 28, 1), "u1"), np.arange(60000) % 10)
    config = write_config(
        folder / "bench.yaml",
        run={"device": "cpu", "threads": 1},
        data={"train": {"path": shard}},
        model={"name": "cnn"},
        train={"batch": BATCH},
    )

    readers = {
        "h5py Dataset": lambda: h5py_rate(shard),
        "stint": lambda: stint_rate(config),
        "stint, cache of a tenth": lambda: stint_rate(config, "data.cache=5MB"),
        "the same, in blocks": lambda: stint_rate(config, "data.cache=5MB", "data.shuffle=blocks"),
    }
    turns = [{name: rate() for name, rate in readers.items()} for _ in range(TURNS)]
    rates = {name: statistics.median(turn[name] for turn in turns) for name in readers}
    for name, rate in rates.items():
        print(f"{name:24} {rate:12,.0f} samples/s a core {rate / rates['h5py Dataset']:6.1f} x")
    return rates["stint"] < GOAL * rates["h5py Dataset"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(int(main(Path(scratch))))
