"""What helps a user to make a run fast. No time is held against any figure here."""

import re
from pathlib import Path

import pytest

from harness import stint


@pytest.mark.parametrize("ranks", [1, 3])
def test_it_times_each_layer_and_phase_and_stores_nothing(toy, ranks):
    printed = stint("bench", toy, "--seconds", 0, ranks=ranks).stdout
    layers, kinds, phases, step = (part.splitlines() for part in printed.split("\n\n"))

    assert {"conv1", "conv2", "fc1", "fc2"} <= {line.split()[0] for line in layers}
    assert any(line.startswith("convolution weight gradient") for line in kinds)
    assert {"forward", "backward", "exchange", "update"} <= {line.split()[0] for line in phases}
    for table in (layers, kinds, phases):
        assert sum(float(line.split()[-1][:-1]) for line in table[1:]) == pytest.approx(100, abs=1)
    assert re.search(rf"samples/s, over 1 step on {ranks} rank", step[0])
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "given, advice",
    [
        (["--workers", 16], "50% of the time of 16 threads or GPUs: 8 would be as fast"),
        (["--workers", 16], "train.micro_batch=2, or train.batch=64 with train.micro_batch=4"),
        (["run.threads=7"], "43% of the time of 7 threads, as here: 4 would be as fast"),
        (["--workers", 64], "set train.batch=256 with"),
    ],
)
def test_check_says_what_would_idle_and_what_to_change(toy, given, advice):
    assert advice in stint("check", toy, *given).stdout
    assert "idle" not in stint("check", toy, "--workers", 16, "train.micro_batch=2").stdout


def test_check_counts_the_threads_that_share_a_large_slot(toy):
    large = [toy, "model.name=resnet18", "augment.size=224", "train.batch=8", "train.micro_batch=8"]
    printed = stint("check", *large, "run.threads=8").stdout

    assert "idle" not in printed and "--cpus-per-task=8" in printed
    assert (
        "75% of the time of 64 threads, as here: 16 would"
        in stint("check", *large, "run.threads=64").stdout
    )
    assert "of 8 GPUs: 1 would" in stint("check", *large, "run.device=auto", "--workers", 8).stdout


def test_many_threads_need_little_more_memory(toy):
    depthwise = "convolution: {kernel: 7, groups: 96}"
    layers = f"[convolution: {{kernel: 1, outputs: 96}}, {depthwise}, global_pool, linear]"
    keys = [
        toy,
        "model.name=null",
        f"model.layers={layers}",
        "augment.size=128",
        "train.micro_batch=32",
    ]

    def megabytes(threads):
        printed = stint("check", *keys, "--workers", threads).stdout
        return int(re.search(r"--mem=(\d+)M", printed)[1])

    # Each has a few megabytes of work space, and nothing that grows with the slot's 386 MB.
    assert megabytes(32) - megabytes(1) < 32 * 16


def test_recomputing_saves_a_large_model_memory_and_leaves_a_small_one_alone(toy):
    def megabytes(*keys):
        printed = stint("check", toy, *keys).stdout
        return float(re.search(r"^memory +([\d.]+) MB", printed, re.MULTILINE)[1])

    large = ["model.name=resnet50", "augment.size=224", "train.micro_batch=6", "train.batch=6"]
    assert megabytes(*large) + 128 < megabytes(*large, "train.recompute=false")
    assert megabytes() == megabytes("train.recompute=false")
