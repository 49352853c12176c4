"""A step on patches from one volume, and from one ten times as large: its time and peak memory.

    python tests/bench/patches.py

The runs take turns. The model is tiny, so that reading counts. A step's time is the CPU time of a
long run less that of a short one. Exits with 1 if the large volume takes 15% more of either.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import STINT, environment, write_config  # noqa: E402

SIDES = [(128, 160, 160), (256, 320, 400)]
STORAGES = {
    "contiguous": {},
    "chunks of 32^3": {"chunks": (32, 32, 32)},
    "the same with gzip": {"chunks": (32, 32, 32), "compression": "gzip", "compression_opts": 1},
}
STEPS = (10, 510)
TURNS = 7
GOAL = 1.15


def write_volume(path, sides, storage):
    image = np.random.default_rng(0).standard_normal(sides, np.float32).round(1)
    with h5py.File(path, "w") as file:
        file.create_dataset("image", data=image, **storage)
        file.create_dataset("mask", data=(image > 2).astype(np.uint8), **storage)


def cost(path, steps):
    """CPU seconds and peak megabytes."""
    shutil.rmtree("run", ignore_errors=True)
    config = write_config(
        "run.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": path, "axes": "DHW"}, "standardize_by": "sample"},
        augment={"patch": 32},
        model={"name": "unet", "widths": [2]},
        train={"steps": steps, "batch": 2},
        eval={"sample_predictions": 0},
    )
    timed = ["/usr/bin/time", "-f", "%U %S %M", STINT, "train", config]
    done = subprocess.run(timed, env=environment(), capture_output=True, text=True, check=True)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return user + system, kilobytes / 1000


def step_of(path):
    (short, _), (long, megabytes) = (cost(path, steps) for steps in STEPS)
    return 1000 * (long - short) / (STEPS[1] - STEPS[0]), megabytes


def main():
    worst = 0
    for name, storage in STORAGES.items():
        for index, sides in enumerate(SIDES):
            write_volume(f"{index}.h5", sides, storage)
        turns = [[step_of(f"{index}.h5") for index in range(2)] for _ in range(TURNS)]
        for part, unit in enumerate(["ms a step", "MB"]):
            small, large = (statistics.median(turn[i][part] for turn in turns) for i in range(2))
            print(f"{name}: {small:.1f} and {large:.1f} {unit}, ratio {large / small:.2f}")
            worst = max(worst, large / small)
    return worst > GOAL


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main())
