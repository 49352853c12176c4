"""The time and size of the report of a run of a million steps, 50 stints and 1,000 classes.

    python tests/bench/report.py

Exits with 1 if it takes 2 s or more, or has 5 MB or more.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import stint, toy_images, write_config, write_shard  # noqa: E402
from reports import lengthen  # noqa: E402

TURNS = 3
MOST_SECONDS = 2
MOST_BYTES = 5e6


def clocks():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), usage.ru_utime + usage.ru_stime


def main(folder):
    write_shard(folder / "data.h5", *toy_images(64))
    config = write_config(
        folder / "bench.yaml",
        run={"dir": folder / "short", "device": "cpu"},
        data={"train": {"path": folder / "data.h5"}, "val": {"path": folder / "data.h5"}},
        model={"name": "mlp"},
        train={"steps": 2, "batch": 32},
    )
    stint("train", config)
    lengthen(folder / "short", folder / "long")

    turns = []
    for _ in range(TURNS):
        before = clocks()
        stint("report", folder / "long", "-o", folder / "report.html")
        turns.append([end - start for start, end in zip(before, clocks())])

    seconds, cpu_seconds = max(turns)
    size = (folder / "report.html").stat().st_size
    print(f"slowest of {TURNS}: {seconds:.2f} s ({cpu_seconds:.2f} CPU s), {size / 1e6:.2f} MB")
    return seconds >= MOST_SECONDS or size >= MOST_BYTES


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(int(main(Path(scratch))))
