"""What tracking costs: its share of cnn's training time, and the work for a very long run.

usage: tracking.py [--steps N] [--repeats N] [--long-steps N] [--long-mlflow-steps N]

A share of 1% drowns in the noise of wall times, so it is also measured directly: the CPU time of
the trackers' threads against the whole process's. The MLflow server runs on this machine, and takes
some of its cores while it works.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from harness import (  # noqa: E402
    FASHION,
    ROOT,
    command,
    environment,
    status_of,
    stint,
    toy_images,
    write_config,
    write_shard,
)
from trackers import Request, mlflow_server, proxy  # noqa: E402

KINDS = ("images-idx3", "labels-idx1")
OFF = ("track.tensorboard=false", "track.mlflow=false")


def tracker_seconds(pid, found):
    """Notes the CPU time that each of the trackers' threads has had so far."""
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            if (task / "comm").read_text().strip() == "stint-tracker":
                found[task.name] = int((task / "schedstat").read_text().split()[0]) / 1e9


def train(*arguments):
    """Seconds: of the stint, of the wait for its trackers after that, and CPU times."""
    shutil.rmtree("run", ignore_errors=True)
    process = subprocess.Popen(
        command("train", *arguments, "run.dir=run"),
        env=environment(no_proxy="*"),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    threads = {}
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        tracker_seconds(process.pid, threads)
        time.sleep(0.005 if Path("run/summary.json").exists() else 0.05)
    end = time.time()
    assert ended[1] == 0

    (record,) = status_of("run")["stints"]
    return {
        "training": record["updated"] - record["started"],
        "wait": end - record["updated"],
        "share": sum(threads.values()) / (ended[2].ru_utime + ended[2].ru_stime),
    }


def measure_share(mlflow, steps, repeats):
    for source, name in (("train", "train"), ("t10k", "test")):
        images, labels = (FASHION / f"{source}-{kind}-ubyte.gz" for kind in KINDS)
        stint("pack", images, "--labels", labels, "-o", f"data/fashion/{name}")
    recipe = (ROOT / "jobs/configs/fashion.yaml", f"train.steps={steps}")

    with proxy(None, Request.stall) as silent, proxy(None, lambda _: (500, b"")) as broken:
        cases = {
            "no tracker": OFF,
            "TensorBoard": (),
            "and MLflow": (f"mlflow.uri={mlflow.url}",),
            "and MLflow, stalling": (f"mlflow.uri={silent.url}",),
            "and MLflow, answering 500": (f"mlflow.uri={broken.url}",),
        }
        rounds = [
            {name: train(*recipe, *keys) for name, keys in cases.items()} for _ in range(repeats)
        ]

    print(f"cnn, {steps} steps, medians of {repeats}")
    print(f"{'':26} training  against none  trackers' CPU  wait at the end")
    for name in cases:
        median = {key: statistics.median(r[name][key] for r in rounds) for key in rounds[0][name]}
        ratio = statistics.median(r[name]["training"] / r["no tracker"]["training"] for r in rounds)
        print(
            f"{name:26} {median['training']:6.2f} s {ratio:13.3f} {median['share']:14.2%}"
            f" {median['wait']:14.2f} s"
        )


def timed(what, *arguments, **options):
    began, before = time.monotonic(), os.times()
    stint(*arguments, env={"no_proxy": "*"}, timeout=None, **options)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"  {what:44} {time.monotonic() - began:7.2f} s, {cpu:6.2f} s of CPU")


def measure_long_run(mlflow, steps, mlflow_steps):
    write_shard("tiny/shard-00000.h5", *toy_images(100000, shape=(2, 2, 1)))
    config = write_config(
        "tiny.yaml",
        run={"dir": "long", "device": "cpu", "threads": 1},
        data={"train": {"path": "tiny"}},
        model={"name": "mlp", "hidden": [4]},
        train={"steps": steps + 2, "batch": 1},
        optimizer={"lr": 1e-4},
    )
    every = f"track.every_steps={max(1, steps // mlflow_steps)}"
    sync = ("sync", "long", "track.tensorboard=false", f"mlflow.uri={mlflow.url}", every)
    stint("train", config, *OFF, "--stop-after", steps, status=75, timeout=None)

    print(f"a run of {steps:,} steps")
    timed("sync: all of TensorBoard", "sync", "long", "track.tensorboard=true")
    timed("sync: all of Polyaxon", "sync", "long", "track.polyaxon=true")
    timed(f"sync: MLflow, {every}", *sync, "track.mlflow=true")
    timed("the same again", *sync, "track.mlflow=true")
    timed("a further stint of 2 steps, with TensorBoard", "train", config)
    size = sum(path.stat().st_size for path in Path("long/tensorboard").iterdir())
    print(f"  TensorBoard's files: {size / 1e6:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1404)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--long-steps", type=int, default=1000000)
    parser.add_argument("--long-mlflow-steps", type=int, default=20000)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, mlflow_server(Path(folder)) as mlflow:
        os.chdir(folder)
        if options.repeats > 0:
            measure_share(mlflow, options.steps, options.repeats)
        if options.long_steps > 0:
            measure_long_run(mlflow, options.long_steps, options.long_mlflow_steps)


if __name__ == "__main__":
    main()
