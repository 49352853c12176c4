"""`stint requeue` where no scheduler answers."""

import json
import subprocess
from pathlib import Path

import pytest

from harness import refusal, stint
from private_slurm import wait_for, write_script

# PATH holds only the test's own scontrol, so no real one is reached.
IN_A_JOB = {"SLURM_JOB_ID": "12", "PATH": "bin"}


@pytest.mark.parametrize("arguments", [[], ["x"], ["-1"], ["256"], ["75", "75"], [""]])
def test_it_needs_one_status(arguments):
    assert "exit status" in refusal("requeue", *arguments)


@pytest.mark.parametrize("status", [0, 2, 3, 4, 5, 130])
def test_a_final_status_passes_through_without_a_question(status):
    write_script("bin/scontrol", ": >asked")
    assert not stint("requeue", status, status=status, env=IN_A_JOB).stderr
    assert not Path("asked").exists()


def test_outside_slurm_it_says_so():
    assert "outside a Slurm job" in stint("requeue", 75, status=75).stderr


@pytest.mark.parametrize(
    ("scontrol", "message"),
    [
        (None, "scontrol is not on PATH"),
        ("echo Unable to contact slurm controller >&2; exit 1", "Unable to contact"),
        ("echo JobState=RUNNING", "cannot understand"),
    ],
)
@pytest.mark.slow
def test_a_broken_scontrol_gets_one_message(scontrol, message):
    if scontrol:
        write_script("bin/scontrol", scontrol)
    (line,) = stint("requeue", 75, status=75, env=IN_A_JOB).stderr.splitlines()
    assert "cannot requeue job 12" in line and message in line


@pytest.mark.parametrize(("recorded_step", "status"), [(0, 0), (2, 137)])
def test_a_checkpoint_that_a_kill_kept_from_the_jobs_record_is_progress(toy, recorded_step, status):
    """In the job's third stint, after two that got nowhere."""
    job = "JobId=12 JobName=x\\n   JobState=RUNNING\\n   Requeue=1 Restarts=2 BatchFlag=1"
    write_script("bin/scontrol", f"printf '{job}\\n   Partition=p\\n'")
    env = IN_A_JOB | {"SLURM_RESTART_COUNT": "2"}
    stint("train", toy, "--stop-after", 2, status=75, env=env)

    (path,) = Path(".stint/jobs").glob("*/*.json")
    killed = {"step": recorded_step, "fruitful_stint": -1, "status": -1}
    path.write_text(json.dumps(json.loads(path.read_text()) | killed))

    said = stint("requeue", 137, status=status, env=env).stderr
    assert ("three stints in a row" if status else "another stint may get further") in said


@pytest.mark.parametrize(
    ("sacctmgr", "sites_mode", "left_to_slurm"),
    [
        ("echo requeue", "CANCEL", True),
        ("echo cancel", "REQUEUE", False),
        ("echo cluster", "GANG,REQUEUE", True),
        ("echo cluster", "CANCEL", False),
        ("exit 1", "REQUEUE", False),
    ],
)
def test_where_a_qos_has_the_mode_it_decides_who_requeues(sacctmgr, sites_mode, left_to_slurm):
    job = "JobId=12 JobName=x\\n   Account=a QOS=low\\n   JobState=RUNNING\\n"
    job += "   Requeue=1 Restarts=0 BatchFlag=1 PreemptTime=5\\n   Partition=p\\n"
    settings = f"\\nMaxBatchRequeue  = 5\\nPreemptMode  = {sites_mode}\\n"
    settings += "PreemptType  = preempt/qos\\nSLURM_VERSION  = 25.05.1\\n"
    write_script(
        "bin/scontrol",
        f"case $2 in job) printf '{job}';; config) printf '{settings}';; *) : >requeued;; esac",
    )
    write_script("bin/sacctmgr", '[[ $* == *" qos low "* ]] || exit 1', sacctmgr)

    stint("requeue", 75, status=75 if left_to_slurm else 0, env=IN_A_JOB)
    assert Path("requeued").exists() != left_to_slurm


@pytest.mark.slow
def test_a_hanging_scontrol_is_given_up_on_and_ended():
    write_script("bin/scontrol", "/bin/sleep 1000 &", "echo $! >child", "wait")
    assert "did not answer" in stint("requeue", 137, status=137, env=IN_A_JOB).stderr

    look = ["grep", "-qs", "sleep", f"/proc/{Path('child').read_text().strip()}/cmdline"]
    wait_for(lambda: subprocess.run(look).returncode != 0)
