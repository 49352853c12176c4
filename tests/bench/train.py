"""Trains with stint and with PyTorch in turns, on the same cores, model, batch and data.

Both are timed after warm-up steps, and without saving. stint has its loader, and PyTorch is
favoured: it is channels-last, with fused attention and AdamW, and the data in memory on the device.
It is tried eager and compiled, on the CPU with threads or with DDP on a process for each core. The
fastest of those is "the best peer". workloads.py has the models and their usual sizes.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from workloads import PICTURE_CLASSES, WORKLOADS, make_data

ROOT = Path(__file__).resolve().parents[2]
CORES = len(os.sched_getaffinity(0))
RANKS = ["--ranks", CORES]
# Other ways to run stint, with what each adds to its command.
OURS = {
    "stint": [],
    "named": ["model.file=null", "model.name={model}"],
    "before": [],
    "one-thread": ["run.threads=1"],
    "inexact": ["train.exact=false"],
    "pinned": ["run.pin_threads=true"],
    "ranks": RANKS,
    "mpirun": [],
    "messages": [*RANKS, "run.share_memory=false"],
    "all-reduce": [*RANKS, "train.exact=false"],
    "one-slot": ["train.micro_batch={batch}"],
    "small-slots": ["train.micro_batch={quarter}"],
    "autotune": ["train.micro_batch={batch}", "train.autotune=true"],
}
# A GPU runs its first two steps plainly, and records the next two as graphs.
WARM_UP_STEPS = {"cpu": 2, "cuda": 6}
PEERS = ["eager", "eager-heap", "eager-ddp", "compiled", "compiled-ddp"]
CONTENDERS = [*list(OURS)[1:], *PEERS]
# PyTorch is faster, in more memory, if glibc never hands a freed tensor back to the system.
KEEP_HEAP = ["env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**40}"]
LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
}


@dataclass
class Timing:
    rate: float  # samples per second
    first_step: float  # seconds from launch
    peak_bytes: int


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stint", type=Path, default=ROOT / "build/stint")
    parser.add_argument("--model", default="cnn", choices=WORKLOADS)
    parser.add_argument("--imported", action="store_true", help="through stint.save; see named")
    parser.add_argument("--before", type=Path, help="another build of stint, to compare with")
    parser.add_argument("--size", type=int, help="the side of a picture or volume, or the context")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peer-device", choices=["cpu", "cuda"], help="default: the same")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16", "fp16"], default="fp32")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--micro-batch", help="default: the model's on the CPU, auto on a GPU")
    parser.add_argument("--steps", type=int, help="default: the model's on the CPU, 5000 on a GPU")
    parser.add_argument(
        "--to-exit",
        action="store_true",
        help="time stint from its first step to its exit, with its last checkpoint",
    )
    parser.add_argument("--operations", action="store_true", help="time each kind of them too")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--only", type=lambda text: text.split(","), help=f"some of {','.join(CONTENDERS)}"
    )
    parser.add_argument("overrides", nargs="*", help="key=value, for stint")
    parser.set_defaults(pytorch="not run")
    options = parser.parse_args()
    on_cpu = options.device == "cpu"
    workload = WORKLOADS[options.model]
    options.only = options.only or ["eager", "compiled"]
    options.imported |= workload.imported
    options.size = options.size or workload.size
    options.batch = options.batch or workload.batch
    options.micro_batch = options.micro_batch or (workload.micro_batch if on_cpu else "auto")
    options.peer_device = options.peer_device or options.device
    options.warm_up = 1 if options.to_exit else WARM_UP_STEPS[options.device]
    if not set(options.only) <= set(CONTENDERS):
        parser.error(f"--only takes some of {','.join(CONTENDERS)}")
    if options.imported and workload.kind != "pictures":
        parser.error("--imported is for the models of pictures")
    options.steps = options.steps or (workload.steps if on_cpu else 5000)
    return options


def watch(command, first_step_mark, launcher=()):
    """Runs a command. Gives its output, when its first step and it ended, and the sum of its ranks'
    peak memory."""
    with tempfile.NamedTemporaryFile("r") as memory:
        # A child of this process would start out with this process's peak.
        measured = (
            ["/usr/bin/time", "-f", "%M", "-a", "-o", memory.name]
            if os.path.exists("/usr/bin/time")
            else []
        )
        launched = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, [*launcher, *measured, *command])),
            env=os.environ | LOOPBACK,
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
        return lines, first_step, ended, 1024 * sum(map(int, memory))


def save_model(options, folder):
    sys.path[:0] = [str(ROOT / "tests/support"), str(ROOT / "src/python")]
    import torch

    import stint
    from peer import MODELS

    shape = np.load(folder / "x.npy", mmap_mode="r").shape[1:]
    example = torch.zeros(2, *shape).permute(0, 3, 1, 2)
    stint.save(
        MODELS[options.model](*shape, PICTURE_CLASSES), example, folder / "model.pt2", check=False
    )
    return {"file": str(folder / "model.pt2")}


def write_config(options, folder, sections):
    named = WORKLOADS[options.model].keys or {"name": options.model}
    config = sections | {
        "run": {"device": options.device},
        "model": save_model(options, folder) if options.imported else named,
        "train": {
            "steps": options.warm_up + options.steps,
            "batch": options.batch,
            "micro_batch": options.micro_batch,
            "precision": options.precision,
        },
    }
    (folder / "bench.yaml").write_text(json.dumps(config))


def time_stint(options, folder, name):
    with tempfile.TemporaryDirectory(dir=folder) as run:
        command = [
            options.before if name == "before" else options.stint,
            "train",
            folder / "bench.yaml",
            f"run.dir={run}",
            *options.overrides,
            *(
                str(word).format(
                    model=options.model, batch=options.batch, quarter=options.batch // 4
                )
                for word in OURS[name]
            ),
        ]
        launcher = (
            ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", CORES]
            if name == "mpirun"
            else []
        )
        _, first_step, ended, peak = watch(command, "stint: step 1/", launcher)
        with h5py.File(Path(run) / "metrics.h5") as metrics:
            ends = metrics["time/wall_time"][()]

    seconds = ended - first_step if options.to_exit else ends[-1] - ends[options.warm_up - 1]

    # Of the ranks that stint starts itself, only the largest can be seen.
    peak = 0 if "--ranks" in command else peak
    return Timing(options.steps * options.batch / seconds, first_step, peak)


def time_pytorch(options, folder, name):
    keys = ("model", "precision", "size", "batch", "steps")
    settings = {key: getattr(options, key) for key in keys}
    settings["device"] = options.peer_device
    settings["compiled"] = name.startswith("compiled")
    command = [
        sys.executable,
        Path(__file__).with_name("train_peer.py"),
        folder,
        json.dumps(settings),
    ]
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={CORES}"]
    torchrun += [
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        "--no-python",
    ]

    launcher = torchrun if "ddp" in name else KEEP_HEAP if "heap" in name else []
    lines, first_step, _, peak = watch(command, "first step", launcher)
    result = json.loads(next(line for line in lines if line.startswith("{")))
    options.pytorch = result["version"]
    return Timing(result["rate"], first_step, peak)


def median_of(rounds, field):
    return statistics.median(getattr(timing, field) for timing in rounds)


def report(timings):
    own_peak = max(timing.peak_bytes for timing in timings["stint"])
    print(f"{'':22}{'samples/s':>10}{'first step':>13}{'peak memory':>14}   stint's speed over it")
    for name, rounds in timings.items():
        ratios = [ours.rate / theirs.rate for ours, theirs in zip(timings["stint"], rounds)]
        spread = f"{statistics.median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f})"
        peak = max(timing.peak_bytes for timing in rounds)
        title = name if name == "stint" else f"{'stint' if name in OURS else 'PyTorch'}, {name}"
        print(
            f"{title:22}{median_of(rounds, 'rate'):10,.1f}{median_of(rounds, 'first_step'):11.2f} s"
            + (f"{peak / 1e6:11,.0f} MB" if peak else f"{'unknown':>14}")
            + ("" if name == "stint" else f"   {spread}")
            + (f", in {own_peak / peak:.2f} of the memory" if name in PEERS and peak else "")
        )

    peers = [name for name in timings if name in PEERS]
    if peers:
        print("the best peer:", max(peers, key=lambda name: median_of(timings[name], "rate")))


def measure_peak(folder):
    source, program = Path(__file__).with_name("peak_flops.c"), folder / "peak_flops"
    flags = ["-O2", "-fopenmp", "-ffp-contract=fast"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", program], check=True)
    return float(subprocess.check_output(program))


def report_share_of_peak(options, folder, rate):
    """Counts a step as three forward passes of direct convolutions, whatever stint really does."""
    check = [options.stint, "check", folder / "bench.yaml", *options.overrides]
    shown = subprocess.run(check, check=True, capture_output=True, text=True).stdout
    reached = (
        3 * int(re.search(r"^FLOPs +([\d,]+)", shown, re.MULTILINE)[1].replace(",", "")) * rate
    )
    peak = measure_peak(folder)
    share = f"{reached / peak:.0%} of the measured fp32 peak, {peak / 1e9:.0f}"
    print(f"stint: {reached / 1e9:.0f} GFLOP/s, {share}")


def report_operations(options, folder):
    bench = [options.stint, "bench", folder / "bench.yaml", *options.overrides, "--seconds", "0.5"]
    shown = subprocess.run(bench, check=True, stdout=subprocess.PIPE, text=True).stdout
    print("\n" + shown[shown.index("operation, for one slot") :], end="")


def main():
    options = parse_arguments()
    timings = {name: [] for name in ["stint", *options.only]}

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data, sections = make_data(options, folder)
        write_config(options, folder, sections)
        for number in range(1, options.rounds + 1):
            for name, rounds in timings.items():
                rounds.append((time_stint if name in OURS else time_pytorch)(options, folder, name))
                print(f"round {number}, {name}: {rounds[-1].rate:,.1f} samples/s", file=sys.stderr)

        print(
            f"{options.model} on {data}, batch {options.batch}, {options.precision}, "
            f"{options.device}, {CORES} cores, PyTorch {options.pytorch}; "
            f"medians of {options.rounds} rounds of {options.steps} steps"
        )
        report(timings)
        if options.device == "cpu":
            report_share_of_peak(options, folder, median_of(timings["stint"], "rate"))
        if options.operations:
            report_operations(options, folder)


if __name__ == "__main__":
    main()
