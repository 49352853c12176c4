"""A run's result depends on neither its ranks, its threads nor its interruptions."""

import random
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from harness import assert_same_bits, datasets, status_of, stint, training

# So many epochs that no run ends before its signal.
ENDLESS = ["train.epochs=100000", "schedule.name=constant"]

# Ranks on one node share memory, unless told to trade messages as those on several do.
MESSAGES = "run.share_memory=false"
either_way = pytest.mark.parametrize("way", ["run.share_memory=true", MESSAGES])


@pytest.mark.parametrize(
    "ranks, threads",
    [(1, 2), (1, 3), (2, 1), (3, 2)]
    + [
        pytest.param(*pair, marks=pytest.mark.slow)
        for pair in [(2, 2), (3, 1), (4, 1), (4, 2), (8, 1), (8, 2)]
    ],
)
def test_ranks_and_threads(toy, unbroken, ranks, threads):
    stint("train", toy, f"run.threads={threads}", ranks=ranks)

    assert_same_bits("run", unbroken)
    assert Path("run/last.h5").read_bytes() == (unbroken / "last.h5").read_bytes()
    assert Path("run/best.h5").read_bytes() == (unbroken / "best.h5").read_bytes()
    (only,) = status_of("run")["stints"]
    assert (only["ranks"], only["threads"]) == (ranks, threads)


@pytest.mark.parametrize(
    "ranks, threads",
    [(3, 2), *(pytest.param(*pair, marks=pytest.mark.slow) for pair in [(2, 1), (2, 3), (8, 1)])],
)
def test_ranks_that_trade_messages(toy, unbroken, ranks, threads):
    stint("train", toy, MESSAGES, f"run.threads={threads}", ranks=ranks)

    assert Path("run/last.h5").read_bytes() == (unbroken / "last.h5").read_bytes()


@pytest.mark.slow
def test_so_many_ranks_that_the_exchange_goes_in_stages(toy):
    """64 ranks trade in two legs of eight. Of 37, two pair up first; or, in shared memory, each
    has more terms than one sum takes."""
    wide = [toy, "train={steps: 4, batch: 200, micro_batch: 2}", "schedule=null"]
    stint("train", *wide, "run.dir=alone")
    stint("train", *wide, MESSAGES, "--stop-after", 2, ranks=64, status=75)
    stint("train", *wide, MESSAGES, "--stop-after", 1, ranks=37, status=75)
    stint("train", *wide, "run.share_memory=true", ranks=37)
    assert_same_bits("run", "alone")


def test_each_stint_on_other_ranks(toy, unbroken):
    """The stops fall before the first step, in the warm-up, at an epoch's end and inside one."""
    for ranks, steps in [(1, 0), (2, 3), (3, 5), (1, 1), (8, 6)]:
        stint("train", toy, "--stop-after", steps, ranks=ranks, status=75)
    stint("train", toy, ranks=4)

    assert_same_bits("run", unbroken)
    assert subprocess.run(["h5diff", "run/last.h5", unbroken / "last.h5"]).returncode == 0
    assert list(datasets("run/metrics.h5")["train/step"]) == list(range(1, 25))
    spans = [(each["first_step"], each["last_step"]) for each in status_of("run")["stints"]]
    assert spans == [(1, 0), (1, 3), (4, 8), (9, 9), (10, 15), (16, 24)]


@pytest.mark.slow
@pytest.mark.parametrize("batch, ranks", [(28, 3), (20, 2), (12, 5), (4, 2)])
@either_way
def test_slots_that_are_no_power_of_two_or_fewer_than_the_ranks(toy, batch, ranks, way):
    recipe = [toy, f"train.batch={batch}", "train.steps=6"]
    stint("train", *recipe, "run.dir=alone", "run.threads=1")
    log = stint("train", *recipe, way, "run.threads=2", ranks=ranks).stderr

    assert_same_bits("run", "alone")
    assert log.count("ranks will idle") == (ranks > batch // 4)


@pytest.mark.slow
@either_way
def test_a_gradient_of_several_buckets(toy, way):
    """The first buckets are under way while the backward pass goes on."""
    recipe = [toy, "model.name=resnet18", "train.steps=3", "data.val=null"]
    stint("train", *recipe, "run.dir=alone", "run.threads=1")
    stint("train", *recipe, way, "run.threads=2", ranks=3)

    assert_same_bits("run", "alone")


@pytest.mark.slow
def test_batch_norms_that_are_computed_again(toy):
    recipe = [toy, "model.name=resnet50", "augment.size=224", "data.val=null"]
    recipe += ["train={steps: 1, batch: 6, micro_batch: 6}", "eval.sample_predictions=0"]
    stint("train", *recipe, "run.dir=kept", "train.recompute=false")
    stint("train", *recipe)

    assert_same_bits("run", "kept")


def test_ranks_that_stint_starts_itself(toy, unbroken):
    stint("train", toy, "--ranks", 3, "--stop-after", 9, status=75)
    stint("train", toy, "--ranks", "auto")

    assert_same_bits("run", unbroken)
    assert status_of("run")["stints"][0]["ranks"] == 3


@pytest.mark.parametrize("flags", [[], pytest.param(["--ranks", 2], marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name, status", [("SIGUSR1", 75), ("SIGUSR2", 75), ("SIGTERM", 75), ("SIGINT", 130)]
)
def test_a_signal_stops_with_a_checkpoint(toy, name, status, flags):
    with training(toy, *ENDLESS, *flags) as process:
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == status

    stopped = status_of("run")
    assert (stopped["state"], stopped["stints"][0]["ended"]) == ("stopped", name)
    assert stopped["step"] == datasets("run/metrics.h5")["train/step"][-1] > 0


@pytest.mark.parametrize("keys", [[], ["train.exact=false", "train.batch=4"]])
def test_no_thread_that_computes_takes_a_signal(toy, keys):
    """A handler's frame would corrupt the heap, where some of oneDNN's kernels put their stack."""
    with training(toy, *ENDLESS, "run.threads=3", "data.val=null", *keys) as process:
        masks = {
            int(thread.name): re.search(r"SigBlk:\s*(\w+)", (thread / "status").read_text())[1]
            for thread in Path(f"/proc/{process.pid}/task").iterdir()
        }

    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT):
        takers = [thread for thread, mask in masks.items() if not int(mask, 16) >> (number - 1) & 1]
        assert len(masks) > 3 and len(takers) == 1 and takers != [process.pid]


def test_a_signal_to_one_rank_stops_all(toy):
    with training(toy, *ENDLESS, ranks=3) as launcher:
        ranks = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
        subprocess.run(["kill", "-USR1", ranks[-1]], check=True)
        assert launcher.wait(60) == 75


@pytest.mark.slow
def test_fifty_signals_and_kills_at_random_times(toy):
    chance = random.Random(1)
    recipe = [toy, *ENDLESS, "checkpoint.every_steps=7"]
    for _ in range(50):
        with training(*recipe, f"run.threads={chance.randint(1, 2)}") as process:
            time.sleep(chance.uniform(0, 0.05))
            process.send_signal(chance.choice([signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL]))
            assert process.wait(60) in (75, -signal.SIGKILL)

    stint("train", *recipe, "--stop-after", 1, status=75)
    steps = status_of("run")["step"]
    stint("train", toy, *ENDLESS, "run.dir=unbroken", "--stop-after", steps, status=75)
    assert_same_bits("run", "unbroken")
    assert Path("run/best.h5").read_bytes() == Path("unbroken/best.h5").read_bytes()


@pytest.mark.parametrize(
    "ranks, batch", [(1, 4), (3, 32), pytest.param(3, 8, marks=pytest.mark.slow)]
)
def test_without_exact_mode_the_result_is_close(toy, ranks, batch):
    """Threads inside a slot; native all-reduce; and that with an idle rank."""
    recipe = [toy, "train.steps=5", f"train.batch={batch}", "run.threads=2"]
    stint("train", *recipe, "run.dir=exact")
    stint("train", *recipe, "train.exact=false", ranks=ranks)

    exact, loose = datasets("exact/last.h5"), datasets("run/last.h5")
    for name in exact:
        np.testing.assert_allclose(loose[name], exact[name], atol=1e-4, rtol=1e-3, err_msg=name)
