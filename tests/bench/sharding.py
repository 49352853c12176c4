"""What train.shard saves and costs: the peak memory of a rank and the time of a step.

usage: sharding.py [--ranks N] [--batch N] [--slots N] [--steps N] [--rounds N]
                   [--modes MODE,...] [--before PROGRAM]

The model is an MLP of 16 layers of 2,048 with AdamW, and the ranks trade messages. The contenders
run in turns. `--before` adds another build, such as one without train.shard, which the ratios are
then taken against. A step's CPU time is what a run takes more than one of a single step, over all
ranks. It includes what MPI spends polling.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from harness import STINT, datasets, stint, write_config, write_shard  # noqa: E402

WIDTH, LAYERS = 2048, 16


def train(program, keys, ranks, steps):
    """The largest peak of a rank in MB, the CPU seconds of all, and the seconds of each step."""
    shutil.rmtree("run", ignore_errors=True)
    Path("usage").unlink(missing_ok=True)
    timed = ["--format=%M %U %S", "--append", "--output=usage", program, "train", "mlp.yaml"]
    stint(
        *timed,
        *keys,
        f"train.steps={steps}",
        program="/usr/bin/time",
        ranks=ranks,
        env={"OMPI_MCA_btl": "self,vader"},
        timeout=None,
    )
    usage = np.loadtxt("usage", ndmin=2)
    ends = datasets("run/metrics.h5")["time/wall_time"]
    return usage[:, 0].max() * 1024 / 1e6, usage[:, 1:].sum(), np.diff(ends)


def measure(program, keys, options):
    peak, seconds, steps = train(program, keys, options.ranks, options.steps)
    _, once, _ = train(program, keys, options.ranks, 1)
    return peak, statistics.median(steps), (seconds - once) / (options.steps - 1)


def prepare(options):
    samples = options.batch * options.steps
    inputs = np.random.default_rng(0).normal(size=(samples, WIDTH)).astype(np.float32)
    write_shard("data.h5", inputs, np.arange(samples) % 10)
    write_config(
        "mlp.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1, "share_memory": False},
        data={"train": {"path": "data.h5"}},
        model={"name": "mlp", "hidden": [WIDTH] * LAYERS},
        train={"batch": options.batch, "micro_batch": options.batch // options.slots},
        optimizer={"name": "adamw", "lr": 1e-4},
        eval={"sample_predictions": 0},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, usual in {"ranks": 4, "batch": 128, "slots": 4, "steps": 8, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--before", type=lambda path: Path(path).resolve())
    parser.add_argument("--modes", default="none,optimizer,all")
    options = parser.parse_args()

    contenders = {"before": (options.before, [])} if options.before else {}
    contenders |= {mode: (STINT, [f"train.shard={mode}"]) for mode in options.modes.split(",")}
    results = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        prepare(options)
        for _ in range(options.rounds):
            for name, (program, keys) in contenders.items():
                results[name].append(measure(program, keys, options))

    medians = {name: np.median(rows, axis=0) for name, rows in results.items()}
    print("| | peak memory of a rank | ratio | a step | ratio | its CPU time | ratio |")
    for name, (peak, step, cpu) in medians.items():
        ratios = medians[name] / next(iter(medians.values()))
        print(
            f"| {name} | {peak:.0f} MB | {ratios[0]:.2f} | {step:.2f} s | {ratios[1]:.2f} "
            f"| {cpu:.2f} s | {ratios[2]:.2f} |"
        )


if __name__ == "__main__":
    main()
