"""Runs tests/library/, a `stint` with parts and hooks of its own."""

from functools import partial
from pathlib import Path

import yaml

from harness import BUILD, assert_same_bits, refusal, stint, write_config

WITH_PARTS = BUILD / "tests/with_parts"

own = partial(stint, program=WITH_PARTS)
own_refusal = partial(refusal, program=WITH_PARTS)

# Each of its layers: on images and on vectors, in a block, beside a skip, and as the head.
LAYERS = [
    {"convolution": {"kernel": 3, "stride": 2, "outputs": 4}},
    {"affine": {"outputs": 3}},
    "flatten",
    {"linear": 8},
    {"block": {"layers": [{"series": [0.1, 0.9, -0.1]}, "shake", {"add": "input"}]}},
    "affine",
]


def varied(config, path="own.yaml", **sections):
    """The config with these sections in place of its own."""
    return write_config(path, **yaml.safe_load(Path(config).read_text()) | sections)


def assert_resumes(config, *overrides, **options):
    """Trains `whole` at once, and `run` in three stints on other numbers of ranks and threads."""
    own("train", config, *overrides, "run.dir=whole", "run.threads=1", **options)
    own("train", config, *overrides, "--stop-after", 5, ranks=3, status=75, **options)
    own("train", config, *overrides, "--stop-after", 11, "run.threads=3", status=75, **options)
    own("train", config, *overrides, "--ranks", 2, **options)
    assert_same_bits("whole", "run")
