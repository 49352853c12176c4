"""On a real Slurm: dead nodes, frozen ranks, a second job, `stint stop` and the job's end."""

# Fixtures are imported.
# ruff: noqa: F811

import json
import os
import signal
import time
from pathlib import Path

import pytest

from faulting import owner_of, state_of
from harness import assert_same_bits, status_of, stint
from private_slurm import ENDED, TRAIN, private_cluster, wait_for
from slurm_training import (  # noqa: F401
    assert_finished_like,
    cluster,
    config,
    freeze,
    parking,
    plain_script,
    recipe,
    slurm,
    started,
    thaw,
    unbroken,
)

pytestmark = pytest.mark.slow


def test_without_a_signal_a_job_stops_before_its_limit_even_a_changed_one(cluster, config):
    margin = ["time_limit.margin_seconds=3000", "time_limit.poll_seconds=1"]
    job = cluster.submit("--time=600", plain_script(), config, "train.steps=10000000", *margin)
    job.wait_until(Path("run/last.h5").exists)
    cluster.run("scontrol", "update", f"JobId={job.id}", "TimeLimit=50")

    job.wait_until(lambda: job["Restarts"] == "1")
    first = status_of("run")["stints"][0]
    assert (first["ended"], first["status"]) == ("time limit", 75)


def test_stint_stop_ends_a_job_that_runs_or_waits_and_a_new_job_continues(
    cluster, config, unbroken
):
    running = cluster.submit(TRAIN, config, "train.steps=10000000", "run.dir=endless")
    running.wait_until(lambda: owner_of("endless"))
    stint("stop", "endless")
    running.assert_ends("FAILED", restarts=0, status=4)

    waiting = cluster.submit(TRAIN, config, env=parking(cluster))
    freeze(waiting)
    cluster.run("scontrol", "requeuehold", waiting.id)
    waiting.wait_until(lambda: waiting["JobState"] == "PENDING")
    step = status_of("run")["step"]
    stint("stop", "run")
    cluster.run("scontrol", "release", waiting.id)
    waiting.assert_ends("FAILED", restarts=1, status=4)
    assert status_of("run")["step"] == step

    cluster.submit(TRAIN, config).assert_ends("COMPLETED", restarts=0)
    assert_same_bits(unbroken, "run")
    assert Path("run/job.sh").read_text().splitlines()[-9:] == TRAIN.read_text().splitlines()[-9:]
    assert Path("run/job.sh").stat().st_mode & 0o777 == 0o600


def test_stint_stop_binds_a_new_job_that_was_already_in_the_queue(cluster, config):
    stint("train", config, "--stop-after", 1, status=75)
    job = cluster.submit("--hold", TRAIN, config)
    submitted = int(time.time())
    wait_for(lambda: time.time() > submitted + 1.1)
    stint("stop", "run")
    cluster.run("scontrol", "release", job.id)
    job.assert_ends("FAILED", restarts=0, status=4)


def test_a_second_job_is_refused_until_slurm_says_that_the_first_has_ended(cluster, config):
    run = [TRAIN, config, "train.steps=10000000", "run.lease_seconds=3600"]
    first = cluster.submit("--nodes=1", "--no-requeue", *run)
    first.wait_until(lambda: owner_of("run"))
    second = cluster.submit("--nodes=1", *run)
    second.assert_ends("FAILED", restarts=0, status=2)
    assert f"of job {first.id};" in second.log

    os.kill(owner_of("run")["pid"], signal.SIGKILL)
    wait_for(lambda: first["JobState"] in ENDED)
    # All nodes are this machine, where the owner's death would be plain to see.
    (record,) = Path("run").glob(".claim/*/owner.json")
    record.write_text(json.dumps(owner_of("run") | {"space": "another machine"}))
    third = cluster.submit("--nodes=1", "--no-requeue", *run, "--stop-after", 1)
    third.assert_ends("FAILED", restarts=0, status=75)


def test_an_elastic_job_goes_on_with_the_nodes_that_it_gets(slurm, config, unbroken):
    with private_cluster("cluster", "--nodes", "4", slurm=slurm) as cluster:
        cluster.set_nodes("n4", "DRAIN")
        job = cluster.submit("--nodes=1-4", TRAIN, config, env=parking(cluster))
        freeze(job)
        os.remove("run.parked")
        cluster.set_nodes("n[2-3]", "DRAIN")
        cluster.run("scontrol", "requeue", job.id)

        freeze(job)
        cluster.set_nodes("n[2-4]", "RESUME")
        wait_for(
            lambda: cluster.run("sinfo", "-hp", "low", "-t", "idle", "-o", "%D %t") == "3 idle\n"
        )
        cluster.run("scontrol", "requeue", job.id)
        job.assert_ends("COMPLETED", restarts=2)
    assert [s["nodes"] for s in assert_finished_like(unbroken)] == [3, 1, 4]


@pytest.mark.parametrize("rank", [0, 1])
def test_a_job_outlives_a_node(slurm, config, unbroken, rank):
    """Rank 0's node also runs the batch script."""
    node = f"n{rank + 1}"
    with private_cluster("cluster", slurm=slurm) as cluster:
        job = cluster.submit(TRAIN, config, env=parking(cluster))
        survivor = freeze(job)[1 - rank]
        cluster.kill_node(node)
        thaw(survivor)
        wait_for(lambda: state_of(survivor) in "ZX")

        # As Slurm does by itself after SlurmdTimeout. Unless the node is drained too, an answer
        # that it gave just before its death can bring it back into service.
        cluster.set_nodes(node, "DRAIN")
        cluster.set_nodes(node, "DOWN")
        job.assert_ends("COMPLETED", restarts=1)

    assert rank == 0 or "rank 1 on n2 has died" in job.log
    assert [s["nodes"] for s in status_of("run")["stints"]] == [2, 1]
    assert_same_bits(unbroken, "run")


@pytest.mark.parametrize("rank", [0, 1])
def test_a_frozen_rank_is_named_and_the_job_requeued(cluster, config, unbroken, rank):
    job = cluster.submit(TRAIN, config, "watchdog.timeout_seconds=6", env=parking(cluster))
    thaw(freeze(job)[1 - rank])
    job.assert_ends("COMPLETED", restarts=1)

    assert f"rank {rank} on n{rank + 1} has been silent" in job.log
    assert "Killed" not in job.log, "a rank has waited for KillWait"
    assert_same_bits(unbroken, "run")
