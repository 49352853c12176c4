"""Trains with stint and with PyTorch in turns, on the same cores, model, batch and data.

stint is timed as a user runs it, from the end of its first step to its exit, with its loader and
its last checkpoint. PyTorch is timed in its favour: channels-last, with the data in memory on the
device, after warm-up steps, and without saving.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
FASHION = Path("/usr/share/datasets/fashion-mnist")


@dataclass
class Timing:
    rate: float  # samples per second
    first_step: float  # seconds from launch
    peak_bytes: int


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stint", type=Path, default=ROOT / "build/stint")
    parser.add_argument("--model", default="cnn")
    parser.add_argument("--size", type=int, help="random colour images, in place of Fashion-MNIST")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16", "fp16"], default="fp32")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--micro-batch", type=int, default=16)
    parser.add_argument("--steps", type=int, help="default: 300 on the CPU, 5000 on a GPU")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compile", action="store_true", help="time torch.compile as well")
    parser.add_argument("overrides", nargs="*", help="key=value, for stint")
    options = parser.parse_args()
    options.steps = options.steps or (300 if options.device == "cpu" else 5000)
    return options


def read_idx(name, header_bytes):
    return np.frombuffer(gzip.decompress((FASHION / name).read_bytes())[header_bytes:], np.uint8)


def make_data(options, folder):
    """Writes x.npy, y.npy and the same as shards, and says what they are."""
    if not options.size and FASHION.is_dir():
        images = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1)
        labels, name = read_idx("train-labels-idx1-ubyte.gz", 8), "Fashion-MNIST"
    else:
        shape = (options.size, options.size, 3) if options.size else (28, 28, 1)
        count = 8 * options.batch
        images = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
        labels, name = np.arange(count) % 10, "random images of {}x{}x{}".format(*shape)

    np.save(folder / "x.npy", images)
    np.save(folder / "y.npy", labels.astype(np.int64))
    pack = [options.stint, "pack", folder / "x.npy", "--labels", folder / "y.npy"]
    subprocess.run([*pack, "-o", folder / "shards"], check=True, capture_output=True)
    return name


def watch(command, first_step_mark):
    """Runs a command. Gives its output, when its first step and it ended, and its peak memory."""
    with tempfile.NamedTemporaryFile("r") as memory:
        # A child of this process would start out with this process's peak.
        measured = (
            ["/usr/bin/time", "-f", "%M", "-o", memory.name]
            if os.path.exists("/usr/bin/time")
            else []
        )
        launched = time.perf_counter()
        process = subprocess.Popen(
            [*measured, *map(str, command)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        lines, first_step = [], None
        for line in process.stdout:
            lines.append(line)
            if first_step is None and line.startswith(first_step_mark):
                first_step = time.perf_counter() - launched
        ended = time.perf_counter() - launched

        if process.wait() != 0:
            sys.exit("".join(lines))
        return lines, first_step, ended, 1024 * int(memory.read() or 0)


def time_stint(options, folder, number):
    config = {
        "run": {"dir": str(folder / f"run-{number}"), "device": options.device},
        "data": {"train": {"path": str(folder / "shards")}},
        "model": {"name": options.model},
        "train": {
            "steps": options.steps + 1,
            "batch": options.batch,
            "micro_batch": options.micro_batch,
            "precision": options.precision,
        },
        "optimizer": {"lr": 0.01, "momentum": 0.9, "nesterov": True, "weight_decay": 5e-4},
    }
    (folder / "bench.yaml").write_text(json.dumps(config))
    command = [options.stint, "train", folder / "bench.yaml", *options.overrides]
    _, first_step, ended, peak = watch(command, "stint: step 1/")
    return Timing(options.steps * options.batch / (ended - first_step), first_step, peak)


def time_pytorch(options, folder, compiled):
    settings = {
        name: getattr(options, name) for name in ("model", "device", "precision", "batch", "steps")
    }
    peer = Path(__file__).with_name("train_peer.py")
    command = [sys.executable, peer, folder, json.dumps({**settings, "compiled": compiled})]
    lines, first_step, _, peak = watch(command, "first step")
    result = json.loads(next(line for line in lines if line.startswith("{")))
    options.pytorch = result["version"]
    return Timing(result["rate"], first_step, peak)


def report(timings):
    print(f"{'':16}{'samples/s':>12}{'first step':>13}{'peak memory':>14}   stint's speed over it")
    for name, rounds in timings.items():
        ratios = [ours.rate / theirs.rate for ours, theirs in zip(timings["stint"], rounds)]
        peak = max(timing.peak_bytes for timing in rounds)
        print(
            f"{name:16}{statistics.median(timing.rate for timing in rounds):12,.1f}"
            f"{statistics.median(timing.first_step for timing in rounds):11.2f} s"
            + (f"{peak / 1e6:11,.0f} MB" if peak else f"{'unknown':>14}")
            + (
                f"   {statistics.median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f})"
                if name != "stint"
                else ""
            )
        )


def main():
    options = parse_arguments()
    peers = {"PyTorch eager": False, **({"torch.compile": True} if options.compile else {})}
    timings = {name: [] for name in ["stint", *peers]}

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data = make_data(options, folder)
        for number in range(options.rounds):
            timings["stint"].append(time_stint(options, folder, number))
            for name, compiled in peers.items():
                timings[name].append(time_pytorch(options, folder, compiled))

    print(
        f"{options.model} on {data}, batch {options.batch}, {options.precision}, {options.device}, "
        f"{len(os.sched_getaffinity(0))} cores, PyTorch {options.pytorch}; "
        f"medians of {options.rounds} rounds of {options.steps} steps"
    )
    report(timings)


if __name__ == "__main__":
    main()
