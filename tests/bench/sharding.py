"""What train.shard saves and costs: the peak memory of a rank and the time of a step.

usage: sharding.py [--ranks N] [--batch N] [--slots N] [--steps N] [--rounds N]
                   [--modes MODE,...] [--before PROGRAM]

The model is an MLP of 16 layers of 2,048 with AdamW, and the ranks trade messages. The contenders
run in turns. `--before` adds another build, such as one without train.shard, which the ratios are
then taken against. A step's CPU time is that of all ranks, from the end of the first step to the
end of the last, with what MPI spends polling. The batch and its slots are the default ones.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from harness import STINT, command, datasets, environment, write_config, write_shard  # noqa: E402

WIDTH, LAYERS = 2048, 16


def cpu_seconds(pid):
    """Of a process and all that it has started."""
    seconds = 0.0
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            seconds += cpu_seconds(child)
    return seconds


def measure(program, keys, ranks):
    """The largest peak of a rank in MB, and a step's seconds and CPU seconds."""
    shutil.rmtree("run", ignore_errors=True)
    Path("peaks").unlink(missing_ok=True)
    timed = ["--format=%M", "--append", "--output=peaks", program, "train", "mlp.yaml", *keys]
    samples = []
    with subprocess.Popen(
        command(*timed, ranks=ranks, program="/usr/bin/time"),
        env=environment(OMPI_MCA_btl="self,vader"),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        while process.poll() is None:
            samples.append((time.time(), cpu_seconds(process.pid)))
            time.sleep(0.05)
    assert process.returncode == 0, f"{program} {keys} failed"

    ends = datasets("run/metrics.h5")["time/wall_time"]
    cpu = np.interp(ends, *zip(*samples, strict=True))
    peak = np.loadtxt("peaks").max() * 1024 / 1e6
    return peak, np.median(np.diff(ends)), np.diff(cpu).mean()


def prepare(options):
    samples = options.batch * options.steps
    inputs = np.random.default_rng(0).normal(size=(samples, WIDTH)).astype(np.float32)
    write_shard("data.h5", inputs, np.arange(samples) % 10)
    write_config(
        "mlp.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1, "share_memory": False},
        data={"train": {"path": "data.h5"}},
        model={"name": "mlp", "hidden": [WIDTH] * LAYERS},
        train={
            "steps": options.steps,
            "batch": options.batch,
            "micro_batch": options.batch // options.slots,
        },
        optimizer={"name": "adamw", "lr": 1e-4},
        eval={"sample_predictions": 0},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, usual in {"ranks": 4, "batch": 128, "slots": 8, "steps": 8, "rounds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--before", type=lambda path: Path(path).resolve())
    parser.add_argument("--modes", default="none,optimizer,all")
    options = parser.parse_args()

    contenders = {"before": (options.before, [])} if options.before else {}
    for mode in options.modes.split(","):
        contenders[mode] = (STINT, [f"train.shard={mode}", "checkpoint.parts_above=512MiB"])
    results = {name: [] for name in contenders}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        prepare(options)
        for _ in range(options.rounds):
            for name, (program, keys) in contenders.items():
                results[name].append(measure(program, keys, options.ranks))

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
