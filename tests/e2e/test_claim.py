"""One writer for each run's folder, whatever became of the one before."""

import json
import os
import signal
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from faulting import AILMENTS, ENDLESS, FAULTS, Trainer, freeze, owner_of, state_of, wait_for
from harness import assert_same_bits, refusal, status_of, stint
from private_slurm import write_script

# Longer than any test waits, so a start that goes ahead has not waited it out.
LONG_LEASE = "run.lease_seconds=3600"
ELSEWHERE = {"host": "far-away", "space": "another boot"}
IN_JOB_7 = {"cluster": "c", "job": "7", "job_number": 7, "restarts": 1}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def leave_claim(toy, **changes):
    """A killed stint's claim, with some of its facts changed. Returns the record's path."""
    with Trainer(toy, *ENDLESS, LONG_LEASE) as killed:
        killed.wait_until(lambda: owner_of("run"))
    (record,) = Path("run").glob(".claim/*/owner.json")
    record.write_text(json.dumps(owner_of("run") | changes))
    return record


def take_one_step(toy, **options):
    return stint("train", toy, *ENDLESS, "--stop-after", 1, status=75, **options)


@contextmanager
def beating(record, clock_error=0):
    """Stands in for an owner on another host."""
    done = threading.Event()

    def beat():
        while not done.wait(0.05):
            os.utime(record, (time.time() + clock_error,) * 2)

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def in_job(number, restarts, scontrol, cluster="c"):
    """The environment of a job. PATH holds only the test's own scontrol."""
    write_script("bin/scontrol", scontrol)
    job = {"SLURM_JOB_ID": number, "SLURM_RESTART_COUNT": restarts, "SLURMD_NODENAME": "n9"}
    return job | {"SLURM_CLUSTER_NAME": cluster, "PATH": "bin"}


def shown(state, restarts=1):
    fields = f"JobState={state} Reason=None\\n   Requeue=1 Restarts={restarts}\\n   Partition=p"
    return f"printf 'JobId=7 JobName=x\\n   {fields}\\n'"


@pytest.mark.slow
@pytest.mark.parametrize("errno", [37, 38, 524, 0])
def test_without_locks_a_run_trains_and_still_has_one_writer(toy, errno):
    env = {"LD_PRELOAD": AILMENTS, "AILING_LOCKS": errno}
    with Trainer(toy, *ENDLESS, env=env) as first:
        pids = first.stepping()
        assert f"process {pids[0]} on " in refusal("train", toy, *ENDLESS, env=env)
    take_one_step(toy, env=env)


@pytest.mark.slow
def test_of_many_that_start_at_once_over_a_dead_claim_one_wins(toy):
    leave_claim(toy)
    with ExitStack() as stack:
        starters = [stack.enter_context(Trainer(toy, *ENDLESS, "run.threads=1")) for _ in range(6)]
        wait_for(lambda: sum(each.running for each in starters) <= 1)
        running = [each for each in starters if each.running]
        winner = running[0].stepping()[0]

        for loser in set(starters) - set(running):
            assert loser.status() == 2 and f"process {winner} on " in loser.log
        assert [path.name for path in Path("run").glob(".claim*")] == [".claim"]


def test_a_pid_that_is_now_another_process_is_dead_at_once(toy):
    leave_claim(toy, pid=os.getpid())
    assert status_of("run")["state"] != "running"
    take_one_step(toy)
    assert not owner_of("run")


@pytest.mark.parametrize("clock_error", [0, -3600 * 5, 3600 * 5])
def test_an_owner_elsewhere_counts_as_alive_whatever_its_pid_and_clock(toy, clock_error):
    """Its pid is free here. That says nothing of another boot or namespace, even on this host."""
    record = leave_claim(toy, **ELSEWHERE, job="12_3")
    with beating(record, clock_error):
        assert "on far-away, of job 12_3" in refusal("train", toy, *ENDLESS)


@pytest.mark.slow
def test_a_silent_owner_elsewhere_is_taken_over_after_its_lease(toy):
    record = leave_claim(toy, **ELSEWHERE, lease_seconds=4)
    os.utime(record, (0, 0))
    assert status_of("run")["state"] != "running"

    started = time.monotonic()
    take_one_step(toy)
    assert time.monotonic() - started >= 4


def test_a_claim_that_cannot_be_read_is_taken_over_after_a_lease(toy):
    leave_claim(toy).write_text("")
    Path("run/.claim-0123/0123").mkdir(parents=True)
    stint("train", toy, *ENDLESS, "run.lease_seconds=1", "--stop-after", 1, status=75)
    assert not [*Path("run").glob(".claim-*"), *Path("run/.claim").iterdir()]


@pytest.mark.parametrize(
    ("job", "restarts", "scontrol"),
    [
        (7, 2, "exit 1"),
        (8, 0, shown("NODE_FAIL")),
        (8, 0, shown("RUNNING", restarts=2)),
        (8, 0, "echo slurm_load_jobs error: Invalid job id specified; exit 1"),
    ],
)
def test_slurms_word_ends_a_claim_at_once(toy, job, restarts, scontrol):
    leave_claim(toy, **ELSEWHERE, **IN_JOB_7)
    take_one_step(toy, env=in_job(job, restarts, scontrol))


@pytest.mark.parametrize(
    ("job", "cluster", "scontrol"),
    [
        (7, "c", shown("RUNNING")),
        (8, "c", shown("COMPLETING")),
        (8, "c", "echo Unable to contact slurm controller; exit 1"),
        (8, "other", shown("COMPLETED")),
    ],
)
def test_less_than_slurms_word_does_not(toy, job, cluster, scontrol):
    with beating(leave_claim(toy, **ELSEWHERE, **IN_JOB_7)):
        assert "of job 7" in refusal("train", toy, *ENDLESS, env=in_job(job, 1, scontrol, cluster))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "name"), [("rename", "step-"), ("rename", "last.h5"), ("write", "step-")]
)
def test_an_owner_that_froze_at_a_write_does_no_harm_when_it_wakes(toy, unbroken, call, name):
    run = [toy, "checkpoint.every_steps=4", "run.lease_seconds=1"]
    env = {"LD_PRELOAD": FAULTS, "FAULTS": f"stop:{call}:2", "FAULTS_NAMED": name}
    with Trainer(*run, env=env) as frozen:
        frozen.wait_until(lambda: state_of(frozen.process.pid) == "T")
        stint("train", *run)
        before = contents("run")

        frozen.process.send_signal(signal.SIGCONT)
        assert frozen.status() == 1 and "another stint has taken the run over" in frozen.log

    assert contents("run") == before
    assert_same_bits("run", unbroken)


@pytest.mark.slow
def test_an_owner_that_froze_while_it_pruned_removes_nothing_when_it_wakes(toy):
    run = [toy, "checkpoint.every_steps=4", "run.lease_seconds=1"]
    env = {"LD_PRELOAD": FAULTS, "FAULTS": "stop:unlink:1", "FAULTS_NAMED": "/step-"}
    with Trainer(*run, env=env) as frozen:
        frozen.wait_until(lambda: state_of(frozen.process.pid) == "T")
        stint("train", *run, "checkpoint.keep=0")
        before = contents("run")

        frozen.process.send_signal(signal.SIGCONT)
        assert frozen.status() == 1
    assert contents("run") == before and Path("run/checkpoints/step-000000004.h5") in before


@pytest.mark.slow
def test_an_owner_that_wakes_between_checkpoints_ends_and_leaves_its_successor_alone(toy):
    with Trainer(toy, *ENDLESS, "data.val=null", "run.lease_seconds=1") as frozen:
        freeze(frozen.stepping()[0])
        with Trainer(toy, *ENDLESS, "data.val=null") as successor:
            pids = successor.stepping()
            frozen.process.send_signal(signal.SIGCONT)
            assert frozen.status() == 1
            assert successor.running and owner_of("run")["pid"] == pids[0]


@pytest.mark.slow
def test_a_signal_ends_the_wait_for_a_lease(toy):
    leave_claim(toy, **ELSEWHERE)
    with Trainer(toy, *ENDLESS) as waiting:
        waiting.wait_until(lambda: "on far-away, which shows no sign of life" in waiting.log)
        waiting.process.terminate()
        assert waiting.status() == 75


@pytest.mark.slow
def test_a_stint_that_wakes_after_its_jobs_next_one_leaves_the_jobs_record_alone(toy):
    with Trainer(toy, *ENDLESS, LONG_LEASE, env=in_job(7, 0, "exit 1")) as frozen:
        freeze(frozen.stepping()[0])
        env = in_job(7, 1, "exit 1")
        stint("train", toy, *ENDLESS, LONG_LEASE, "--stop-after", 1, status=75, env=env)
        before = contents(".stint")

        frozen.process.send_signal(signal.SIGCONT)
        assert frozen.status() == 1
    assert before and contents(".stint") == before


def test_a_fault_while_the_folder_is_made_is_not_taken_for_bad_input(toy):
    stint("train", toy, status=1, env={"LD_PRELOAD": FAULTS, "FAULTS": "eio:sync:1"})
    stint("train", toy, "--stop-after", 1, status=75)
