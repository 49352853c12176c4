"""What checkpoints and restarts cost, in stint and in PyTorch, for one model with AdamW.

The images are small and few, so that a step is short beside the costs that are measured. The state
has its full size. Both sides write to the same folder, and find their files in the page cache.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CLASSES = 1000


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stint", type=Path, default=ROOT / "build/stint")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--size", type=int, default=64, help="of the images")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--every-steps", type=int, default=12, help="more than a write takes")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="on the file system to measure")
    return parser.parse_args()


def write_inputs(options, folder):
    shape = (CLASSES, options.size, options.size, 3)
    with h5py.File(folder / "data.h5", "w") as file:
        file["x"] = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        file["y"] = np.arange(CLASSES)

    config = {
        "run": {"dir": str(folder / "run"), "device": "cpu"},
        "data": {"train": {"path": str(folder / "data.h5")}},
        "model": {"name": options.model},
        "train": {"steps": 10**6, "batch": options.batch, "micro_batch": options.batch // 2},
        "optimizer": {"name": "adamw", "lr": 1e-4},
        "schedule": {"name": "constant"},
    }
    (folder / "bench.yaml").write_text(json.dumps(config))


def launch(command, first_step_mark):
    """Gives the process, and the seconds until its first step had ended."""
    launched = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    lines = []
    for line in process.stdout:
        if line.startswith(first_step_mark):
            return process, time.perf_counter() - launched
        lines.append(line)
    sys.exit("".join(lines))


def preempt(process):
    """Gives the seconds from TERM to its exit."""
    signalled = time.perf_counter()
    process.send_signal(signal.SIGTERM)
    output = process.communicate()[0]
    if process.returncode != 75:
        sys.exit(output)
    return time.perf_counter() - signalled


def time_stint(options, folder, figures):
    train = [options.stint, "train", folder / "bench.yaml"]
    every = options.every_steps
    subprocess.run(
        list(map(str, [*train, f"checkpoint.every_steps={every}", "--stop-after", 2 * every])),
        capture_output=True,
    )
    with h5py.File(folder / "run/metrics.h5") as file:
        pauses = file["time/checkpoint_pause"][-2 * every : -1]
        figures["pause"] += list(pauses[np.isfinite(pauses)])
        times = file["time/wall_time"][:]

    # A step is timed while nothing is being written. The stint ends as a preempted one does, so
    # that the next has all the work of a real restart.
    process = launch(train, "stint: step ")[0]
    time.sleep(times[-1] - times[-every])
    preempt(process)
    with h5py.File(folder / "run/metrics.h5") as file:
        figures["step"].append(np.median(np.diff(file["time/wall_time"][len(times) :])))

    # The signal comes just after a step has begun, which is the worst moment.
    process, restart = launch(train, "stint: step ")
    time.sleep(figures["step"][-1] / 20)
    figures["term"].append(preempt(process))
    figures["restart"].append(restart)


def time_plain_write(folder, figures):
    contents = (folder / "run/last.h5").read_bytes()
    began = time.perf_counter()
    with open(folder / "plain", "wb") as file:
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())
    figures["write"].append(time.perf_counter() - began)
    (folder / "plain").unlink()


def time_pytorch(options, folder, figures):
    peer = [sys.executable, Path(__file__).with_name("recovery_peer.py")]
    peer += [folder, options.model, options.batch]
    resumes = (folder / "peer.pt").exists()

    process, restart = launch(peer, "first step")
    seconds = float(process.stdout.readline())
    process.wait()
    if resumes:
        figures["torch.save"].append(seconds)
        figures["torch restart"].append(restart)
    else:
        time_pytorch(options, folder, figures)


def report(figures, size):
    median = {name: statistics.median(values) for name, values in figures.items()}

    def show(title, name):
        values = figures[name]
        print(f"{title:48}{median[name]:7.3f} s  ({min(values):.3f} to {max(values):.3f})")

    print(f"a checkpoint of {size / 1e6:.0f} MB")
    show("stint: training pauses for", "pause")
    show("torch.save with a sync", "torch.save")
    print(f"  the pause is {median['pause'] / median['torch.save']:.2f} of it\n")
    show("stint: from TERM to exit", "term")
    show("one step", "step")
    show("a plain write and sync of as many bytes", "write")
    print(f"  it takes {median['term'] / (median['step'] + median['write']):.2f} of their sum\n")
    show("stint: from a restart to the end of a step", "restart")
    show("PyTorch", "torch restart")
    print(f"  stint is there {median['torch restart'] / median['restart']:.1f} times sooner")


def main():
    options = parse_arguments()
    figures = defaultdict(list)
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        write_inputs(options, folder)
        for _ in range(options.rounds):
            time_stint(options, folder, figures)
            time_plain_write(folder, figures)
            time_pytorch(options, folder, figures)
        report(figures, (folder / "run/last.h5").stat().st_size)


if __name__ == "__main__":
    main()
