"""From JPEG to a flipped random crop of 224 pixels: stint against torchvision, on one core.

The two take turns, and each is charged the CPU time of its whole process once it has started.
torchvision gets its cheapest usual setup: no worker processes, and bytes in its tensors, as stint
delivers them too. Both read the files as they are: packing does not resize them.
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
from torchvision import datasets, transforms

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from harness import stint, write_config  # noqa: E402
from pictures import encode, photograph  # noqa: E402

BATCH = 32
TARGET = 2


def generate(folder):
    """Pictures of about 90 kB, in ImageNet's commonest size."""
    for index in range(4 * BATCH):
        path = folder / f"class-{index % 2}" / f"{index}.jpg"
        shape = (375, 500) if index % 4 else (500, 375)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(photograph(*shape, index), "JPEG", quality=90))
    return folder


def stint_rate(config, seconds):
    report = stint("bench", "data", config, "--seconds", seconds).stdout
    return float(re.search(r"per core +(\d+)", report)[1])


def torchvision_rate(loader, seconds):
    start, samples = time.process_time(), 0
    while True:
        for _, labels in loader:
            samples += len(labels)
            if (spent := time.process_time() - start) >= seconds:
                return samples / spent


def compare(folder, work, rounds, seconds):
    stint("pack", folder, "-o", work / "shards", timeout=None)
    config = write_config(
        work / "bench.yaml",
        run={"device": "cpu", "threads": 1},
        data={"train": {"path": work / "shards"}},
        augment={"size": 224, "crop": "random_resized", "flip": True},
        model={"name": "cnn"},
        train={"batch": BATCH},
    )
    steps = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.PILToTensor(),
    ]
    pictures = datasets.ImageFolder(folder, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(pictures, BATCH, shuffle=True, drop_last=True)
    torchvision_rate(loader, seconds / 4)  # to warm up

    ratios = []
    print("samples per CPU second:  stint  torchvision  ratio")
    for _ in range(rounds):
        ours, theirs = stint_rate(config, seconds), torchvision_rate(loader, seconds)
        ratios.append(ours / theirs)
        print(f"{ours:30.0f} {theirs:12.0f} {ratios[-1]:6.2f}", flush=True)
    return statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="with a folder for each class")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="of each turn")
    options = parser.parse_args()

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as work:
        folder = options.folder or generate(Path(work) / "pictures")
        ratio = compare(folder, Path(work), options.rounds, options.seconds)

    print(f"median ratio {ratio:.2f}; the target is {TARGET}")
    return 0 if ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
