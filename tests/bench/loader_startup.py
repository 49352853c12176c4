"""How start-up grows from 1,000 shards to 10,000, with 256 open files allowed.

    python tests/bench/loader_startup.py

Exits with 1 if it grows faster than the count, beyond a margin for noise.
"""

import re
import resource
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import stint, toy_images, write_config, write_shard  # noqa: E402

COUNTS = (1000, 10000)
TURNS = 3
MARGIN = 1.2


def few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))


def seconds_to_first_batch(config, path):
    keys = [f"data.train.path={path}", "--seconds", 0]
    printed = stint("bench", "data", config, *keys, preexec_fn=few_files).stdout
    return sum(map(float, re.findall(r"(?:opened in|first batch) ([\d.]+) s", printed)))


def main(folder):
    config = write_config(folder / "bench.yaml", run={"device": "cpu"}, model={"name": "cnn"})
    write_shard(folder / "one.h5", *toy_images(16))
    for count in COUNTS:
        (folder / str(count)).mkdir()
        for index in range(count):
            shutil.copy(folder / "one.h5", folder / f"{count}/shard-{index:05}.h5")

    turns = [
        [seconds_to_first_batch(config, folder / str(n)) for n in COUNTS] for _ in range(TURNS)
    ]
    few, many = map(min, zip(*turns))
    print(
        f"{COUNTS[0]:,} shards {few:.3f} s, {COUNTS[1]:,} shards {many:.3f} s: {many / few:.1f} x"
    )
    return many / few > MARGIN * COUNTS[1] / COUNTS[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(int(main(Path(scratch))))
