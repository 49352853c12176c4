"""A rank that dies, freezes or hangs is named and ends the stint. Honest work never does."""

import os
import signal
import socket
import time
from pathlib import Path

import pytest

from faulting import AILMENTS, ENDLESS, FAULTS, Trainer, freeze, state_of
from harness import assert_same_bits, status_of, stint

pytestmark = pytest.mark.slow

HOST = socket.gethostname()

# Long enough that a busy machine does not trip it.
TIMEOUT = 4
WATCHED = [f"watchdog.timeout_seconds={TIMEOUT}", "run.threads=1"]


def last_words(trainer):
    assert trainer.status() not in (0, 2, 75), trainer.log
    return trainer.log


@pytest.mark.parametrize("rank", [0, 2])
def test_a_frozen_rank_is_named(toy, rank):
    reason = f"rank {rank} on {HOST} has been silent"
    with Trainer(toy, *ENDLESS, *WATCHED, ranks=3) as trainer:
        freeze(trainer.stepping()[rank])
        assert reason in last_words(trainer)
    stint("train", toy, *ENDLESS, "--stop-after", 1, status=75)
    assert reason in status_of("run")["stints"][0]["ended"]


@pytest.mark.parametrize("rank", [0, 1])
def test_a_dead_rank_ends_the_others_at_once_without_the_launchers_help(toy, rank):
    with Trainer(toy, *ENDLESS, "watchdog.timeout_seconds=0", ranks=2) as trainer:
        pids = trainer.stepping()
        freeze(trainer.process.pid)
        os.kill(pids[rank], signal.SIGKILL)
        trainer.wait_until(lambda: state_of(pids[1 - rank]) == "Z")


@pytest.mark.parametrize(("ranks", "rank"), [(1, 0), (3, 1)])
def test_a_rank_whose_disk_hangs_is_named(toy, ranks, rank):
    env = {"LD_PRELOAD": AILMENTS, "AILING_READS": 1000, "AILING_WHILE": "ailing"}
    env |= {"AILING_RANK": rank} if ranks > 1 else {}
    with Trainer(toy, *ENDLESS, *WATCHED, "data.cache=0", ranks=ranks, env=env) as trainer:
        trainer.stepping()
        Path("ailing").touch()
        assert f"rank {rank} on {HOST} has made no progress for {TIMEOUT} s" in last_words(trainer)


def test_a_write_that_hangs_ends_the_stint_and_costs_no_bit(toy, unbroken):
    env = {"LD_PRELOAD": FAULTS, "FAULTS": "hold:sync:2", "FAULTS_NAMED": "step-"}
    run = [toy, *WATCHED, "checkpoint.every_steps=4"]
    with Trainer(*run, env=env | {"FAULTS_LOG": "held"}) as trainer:
        assert f"rank 0 on {HOST} has made no progress" in last_words(trainer)
    assert f"rank 0 on {HOST} has made no progress" in stint("status", "run").stdout
    stint("train", toy)
    assert_same_bits("run", unbroken)


def test_staging_may_take_longer_than_the_timeout_while_the_others_wait(toy, unbroken):
    """The shards take twice the timeout to copy, and each rank has a disk of its own."""
    pieces = (toy.parent / "train/shard-00000.h5").stat().st_size / 1000
    env = {"LD_PRELOAD": AILMENTS, "AILING_RANK": 1, "AILING_COPIES": 1.7 * TIMEOUT / pieces}
    stint("train", toy, *WATCHED, "data.stage=$PMIX_RANK/stage", ranks=3, env=env)
    assert list(Path("1/stage").iterdir())
    assert_same_bits("run", unbroken)


def test_a_job_that_is_suspended_as_a_whole_goes_on(toy):
    with Trainer(toy, *ENDLESS, *WATCHED, ranks=2) as trainer:
        pids = trainer.stepping().values()
        assert all(map(freeze, pids))
        time.sleep(1.5 * TIMEOUT)
        for number in (signal.SIGCONT, signal.SIGUSR1):
            for pid in pids:
                os.kill(pid, number)
        assert trainer.status() == 75, trainer.log


def test_a_slow_rank_is_named(toy):
    env = {"LD_PRELOAD": AILMENTS, "AILING_RANK": 1, "AILING_READS": 0.01}
    run = [toy, *ENDLESS, "data.cache=0", "data.val=null", "train.batch=16", "run.threads=1"]
    with Trainer(*run, ranks=2, env=env) as trainer:
        trainer.wait_until(lambda: f"warning: rank 1 on {HOST} takes " in trainer.log)
