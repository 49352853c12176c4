"""`stint stop`, and stopping in time for the job's end. test_slurm.py has both on a real Slurm."""

import os
import time
from pathlib import Path

import pytest

from faulting import AILMENTS, ENDLESS, FAULTS, Trainer
from harness import assert_same_bits, refusal, status_of, stint
from private_slurm import write_script

REQUEUED = {"SLURM_JOB_ID": 5, "SLURM_RESTART_COUNT": 1}


def last_stint():
    return status_of("run")["stints"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_stop_ends_a_run_with_a_checkpoint_and_the_same_command_continues_it(toy, ranks):
    with Trainer(toy, *ENDLESS, ranks=ranks) as trainer:
        pids = trainer.stepping()
        assert f"process {pids[0]} " in stint("stop", "run", "--wait").stderr
        status = status_of("run")
        assert trainer.status() == 4

    assert (status["state"], last_stint()["ended"]) == ("stopped", "stint stop")
    assert status["checkpoint_step"] == last_stint()["last_step"] > 0
    stint("train", toy, *ENDLESS, "--stop-after", 2, status=75, env=REQUEUED)
    assert status_of("run")["step"] == status["step"] + 2


def test_a_stop_between_stints_binds_the_requeued_job_once(toy, unbroken):
    stint("train", toy, "--stop-after", 5, status=75)
    assert "waiting in the queue" in stint("stop", "run").stderr

    stint("train", toy, status=4, env=REQUEUED)
    assert status_of("run")["step"] == 5
    stint("train", toy, env=REQUEUED)
    assert_same_bits("run", unbroken)


def test_a_new_start_withdraws_an_earlier_stop(toy):
    stint("train", toy, "--stop-after", 5, status=75)
    stint("stop", "run")
    stint("train", toy, "--stop-after", 5, status=75)
    stint("train", toy, env=REQUEUED)


def test_a_stop_that_comes_while_a_stint_is_starting_is_heeded(toy):
    stint("train", toy, "--stop-after", 5, status=75)
    ailing = Path("ailing")
    ailing.touch()
    env = {"LD_PRELOAD": AILMENTS, "AILING_READS": 1000, "AILING_WHILE": ailing}
    with Trainer(toy, env=env) as reading_data:
        reading_data.wait_until(ailing.read_bytes)
        assert "not running" in stint("stop", "run").stderr
        ailing.unlink()
        assert reading_data.status() == 4


def test_stop_leaves_alone_what_is_no_run_or_has_finished(toy):
    stint("train", toy)
    before = sorted(os.listdir("run"))
    assert "finished already" in stint("stop", "run").stderr
    assert sorted(os.listdir("run")) == before

    Path("empty").mkdir()
    assert "holds no run" in refusal("stop", "empty")
    assert "does not exist" in refusal("stop", "absent")
    assert "usage: stint stop RUN" in refusal("stop")
    assert not os.listdir("empty")


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_job_that_is_about_to_end_makes_progress_and_stops(toy, unbroken, ranks):
    ending = {"SLURM_JOB_END_TIME": int(time.time())}
    for step in (1, 2):
        stint("train", toy, status=75, ranks=ranks, env=ending)
        assert (last_stint()["ended"], last_stint()["last_step"]) == ("time limit", step)

    stint("train", toy, env={"SLURM_JOB_END_TIME": int(time.time()) + 86400})
    assert_same_bits("run", unbroken)


def test_the_end_of_the_job_also_stops_an_evaluation(toy, unbroken):
    stint("train", toy, "--stop-after", 7, status=75)
    stint("train", toy, status=75, env={"SLURM_JOB_END_TIME": int(time.time())})
    assert status_of("run")["step"] == 8 and status_of("run")["best"] is None

    stint("train", toy)
    assert_same_bits("run", unbroken)


@pytest.mark.slow
def test_the_margin_grows_with_the_time_that_a_checkpoint_has_taken(toy):
    """The first takes 5 s of the 10 that are left before the margin, so no second one would fit."""
    env = {"LD_PRELOAD": FAULTS, "FAULTS": "hold:sync:1", "FAULTS_NAMED": "step-"}
    end = int(time.time()) + 10**6
    margin = f"time_limit.margin_seconds={10**6 - 10}"
    run = [toy, *ENDLESS, margin, "checkpoint.every_steps=1"]
    with Trainer(*run, env=env | {"FAULTS_LOG": "held", "SLURM_JOB_END_TIME": end}) as trainer:
        trainer.wait_until(lambda: Path("held").exists())
        time.sleep(5)
        os.remove("held")
        assert trainer.status() == 75
    assert last_stint()["ended"] == "time limit" and last_stint()["last_step"] <= 3


@pytest.mark.slow
def test_a_scontrol_that_hangs_holds_up_neither_training_nor_its_checkpoint(toy, unbroken):
    write_script("bin/scontrol", "while [[ -d /proc/$PPID ]]; do /bin/sleep 0.1; done")
    stint("train", toy, env={"SLURM_JOB_ID": 5, "SLURM_CLUSTER_NAME": "c", "PATH": "bin"})
    assert_same_bits("run", unbroken)
