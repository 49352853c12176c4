"""Trains GPT-2 124M with stint and with eager PyTorch in turns, on the same cores, in fp32.

Each is timed from the end of its first step to its exit, which for stint includes writing its last
checkpoint. The peers are transformers' model and a plain one in nanoGPT's manner, both with fused
attention, a fused AdamW and no dropout. Memory is the most that the process ever had resident.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

HERE = Path(__file__).resolve().parent
VOCABULARY = 50257
OURS = {
    "stint": [],
    "recompute": ["train.recompute=true"],
    "keep": ["train.recompute=false"],
}
PEERS = ["transformers", "plain"]


class Timing(NamedTuple):
    seconds: float  # of a step
    cpu_seconds: float
    peak_bytes: int


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stint", type=Path, default=HERE.parents[1] / "build/stint")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--context", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=3, help="that are timed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[*OURS, *PEERS], default=["stint", *PEERS])
    return parser.parse_args()


def cpu_seconds_of(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(command, steps):
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True)
    lines, began = [], None
    for line in process.stderr:
        lines.append(line)
        if not began and line.removeprefix("stint: ").startswith("step 1"):
            began = time.perf_counter(), cpu_seconds_of(process.pid)

    _, status, usage = os.wait4(process.pid, 0)
    if status != 0 or not began:
        sys.exit("".join(lines))
    spent = time.perf_counter() - began[0], usage.ru_utime + usage.ru_stime - began[1]
    return Timing(spent[0] / steps, spent[1] / steps, usage.ru_maxrss * 1024)


def time_stint(options, overrides):
    with tempfile.TemporaryDirectory() as folder:
        count = (options.steps + 2) * options.batch * options.context
        with h5py.File(f"{folder}/tokens.h5", "w") as file:
            file["x"] = np.random.default_rng(0).integers(VOCABULARY, size=count, dtype=np.uint16)
        config = Path(folder, "gpt.yaml")
        config.write_text(f"""
run: {{dir: {folder}/run, device: cpu}}
data: {{train: {{path: {folder}/tokens.h5}}, context: {options.context}, vocabulary: {VOCABULARY}}}
model: {{name: gpt, depth: 12, heads: 12, width: 768}}
train: {{batch: {options.batch}, steps: {options.steps + 1}}}
optimizer: {{name: adamw, lr: 1e-4}}
""")
        return measure([options.stint, "train", config, *overrides], options.steps)


def time_peer(options, kind):
    sizes = options.batch, options.context, options.steps + 1
    return measure([sys.executable, HERE / "language_peer.py", kind, *sizes], options.steps)


def report(timings):
    for ours in (name for name in timings if name in OURS):
        for peer in (name for name in timings if name in PEERS):
            pairs = list(zip(timings[ours], timings[peer]))
            ratios = [statistics.median(a[i] / b[i] for a, b in pairs) for i in range(3)]
            print(f"{ours} over {peer}: time {ratios[0]:.2f}, CPU time {ratios[1]:.2f}, ", end="")
            print(f"memory {ratios[2]:.2f}")


def main():
    options = parse_arguments()
    timings = {name: [] for name in options.only}
    for _ in range(options.rounds):
        for name, rounds in timings.items():
            found = time_stint(options, OURS[name]) if name in OURS else time_peer(options, name)
            rounds.append(found)
            print(
                f"{name:13}{found.seconds:7.2f} s a step,{found.cpu_seconds:7.2f} s of CPU,"
                f"{found.peak_bytes / 1e6:7.0f} MB",
                flush=True,
            )
    report(timings)


if __name__ == "__main__":
    main()
