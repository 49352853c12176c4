"""Real training on a real Slurm, through every way in which Slurm can end a job."""

# Fixtures are imported.
# ruff: noqa: F811

import os
import signal
from pathlib import Path

import pytest

from harness import assert_same_bits, status_of, write_config
from private_slurm import ENDED, TRAIN, private_cluster, wait_for, write_script
from slurm_training import (  # noqa: F401
    HEADER,
    SRUN,
    STEPS,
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


def assert_no_records():
    assert not list(Path(".stint/jobs").glob("*"))


def end_state(slurm, partition):
    """From 24.05 on, Slurm never forgets a grace time after which it did not requeue the job."""
    return "PREEMPTED" if (slurm, partition) == ("24.11", "cancel-grace") else "COMPLETED"


def gated_script(gate):
    """Like the shipped script, but slow to end: it waits for `gate` before `stint requeue`."""
    return write_script(
        "gated.sbatch",
        *HEADER,
        "trap 'touch terminated' TERM",
        f'{SRUN} stint train "$@" && exit',
        "status=$?; touch stopped",
        f"until [[ -e {gate} ]]; do sleep 0.05; done",
        "stint requeue $status",
    )


@pytest.mark.parametrize(
    ("partition", "message"),
    [
        ("low", "Slurm has requeued it already"),
        ("grace", "it was preempted"),
        ("cancel", "it was preempted"),
        ("cancel-grace", "it was preempted"),
    ],
)
def test_a_preempted_job_comes_back_and_ends_with_the_same_bits(
    slurm, cluster, config, unbroken, partition, message
):
    name = "x\n   JobState=CANCELLED Reason=None\n   Requeue=0 Restarts=7\n   Partition=x"
    job = cluster.submit(
        f"--partition={partition}", f"--job-name={name}", TRAIN, config, env=parking(cluster)
    )
    freeze(job)
    config.write_text("edited: while it waits")
    cluster.preempt()

    job.assert_ends(end_state(slurm, partition), restarts=1)
    first, second = assert_finished_like(unbroken)
    assert (first["ranks"], first["job"], second["job"]) == (2, job.id, job.id)
    before, after = job.log.split(message)
    assert f"stopped at step {first['last_step']} " in before
    assert f"resuming from step {first['last_step']}\n" in after
    assert_no_records()


def test_a_hidden_partition_in_mode_cancel_is_like_any_other(cluster, config):
    """Slurm hides nothing from its own user, so under root the job asks as someone else."""
    files = "+dac_override,+dac_read_search"
    nobody = f"setpriv --reuid=65534 --inh-caps={files} --ambient-caps={files}"
    asking = write_script(
        "bin/scontrol",
        f'[[ $1 != show || $UID != 0 ]] || PATH=${{PATH#*:}} exec {nobody} scontrol "$@"',
        'PATH=${PATH#*:} exec scontrol "$@"',
    )
    env = parking(cluster) | {"PATH": f"{asking.parent}:{cluster.env['PATH']}"}
    assert os.getuid() or "hidden" not in cluster.run(asking, "show", "partition", env=env)

    job = cluster.submit("--partition=hidden", TRAIN, config, env=env)
    freeze(job)
    cluster.preempt()
    job.assert_ends("COMPLETED", restarts=1)


def test_a_job_that_outlasts_its_grace_time_in_mode_cancel_comes_back(slurm, config, unbroken):
    with private_cluster("cluster", "--grace", "6", slurm=slurm) as cluster:
        job = cluster.submit(
            "--partition=cancel-grace", gated_script("terminated"), config, env=parking(cluster)
        )
        freeze(job)
        cluster.preempt()
        job.assert_ends(end_state(slurm, "cancel-grace"), restarts=1)
    assert_finished_like(unbroken)


def test_a_job_is_not_held_for_having_been_preempted_often(config, unbroken):
    """Slurm holds one that it has itself requeued MaxBatchRequeue times."""
    with private_cluster("cluster", "--conf", "MaxBatchRequeue=2", slurm="24.11") as cluster:
        job = cluster.submit("--partition=grace", TRAIN, config, env=parking(cluster))
        for _ in range(2):
            freeze(job)
            os.remove("run.parked")
            cluster.preempt()
        thaw(*freeze(job).values())
        job.assert_ends("PREEMPTED", restarts=2)
    assert len(assert_finished_like(unbroken)) == 3


def test_a_run_that_is_stopped_in_its_grace_time_stays_stopped(cluster, config):
    script = write_script("stopped.sbatch", *HEADER, f'{SRUN} stint train "$@"', "stint requeue 4")
    job = cluster.submit("--partition=grace", script, config, env=parking(cluster))
    freeze(job)
    cluster.preempt()
    wait_for(lambda: job["JobState"] in ENDED)
    assert job["Restarts"] == "0"


def test_the_time_limits_warning_and_the_limit_itself_both_requeue(cluster, config, unbroken):
    """Together, because Slurm looks at time limits only every 30 s."""
    blind = [config, "time_limit.poll_seconds=0"]
    warned = cluster.submit("--time=60", TRAIN, *blind, "run.dir=warned", env=parking(cluster))
    freeze(warned, "warned")
    unwarned = cluster.submit(
        "--time=60", plain_script(), *blind, "run.dir=unwarned", env=parking(cluster)
    )
    freeze(unwarned, "unwarned")

    cluster.run("scontrol", "update", f"JobId={warned.id}", "TimeLimit=2")
    cluster.run("scontrol", "update", f"JobId={unwarned.id}", "EndTime=now+2")
    for job in (warned, unwarned):
        job.wait_until(lambda job=job: job["Restarts"] == "1")
        cluster.run("scontrol", "update", f"JobId={job.id}", "TimeLimit=60")

    for job, run, reason in (
        (warned, "warned", "it stopped with a checkpoint"),
        (unwarned, "unwarned", "it reached its time limit"),
    ):
        job.assert_ends("COMPLETED", restarts=1)
        assert len(assert_finished_like(unbroken, run)) == 2
        assert reason in job.log


def test_scancel_stays_cancelled_and_the_log_says_how_to_go_on(cluster, config, unbroken):
    job = cluster.submit(TRAIN, config, env=parking(cluster))
    freeze(job)
    cluster.run("scancel", job.id)
    job.assert_ends("CANCELLED", restarts=0)
    assert "it was cancelled" in job.log
    assert status_of("run")["state"] == "stopped"
    assert_no_records()

    stored = Path("run/config.yaml").resolve()
    assert str(stored) in job.log
    cluster.submit("--ntasks=3", TRAIN, stored).assert_ends("COMPLETED", restarts=0)
    assert [s["ranks"] for s in assert_finished_like(unbroken)] == [2, 3]


@pytest.mark.parametrize("partition", ["grace", "cancel-grace"])
def test_scancel_during_the_grace_time_stays_cancelled(cluster, config, partition):
    job = cluster.submit(
        f"--partition={partition}", gated_script("terminated"), config, env=parking(cluster)
    )
    freeze(job)
    cluster.start_preempting()
    job.wait_until(Path("stopped").exists)
    cluster.run("scancel", job.id)
    job.assert_ends("CANCELLED", restarts=0)
    assert "cancelled in its grace time" in job.log


def test_scancel_between_the_look_and_the_requeue_stays_cancelled(cluster, config):
    racing = write_script(
        "bin/scontrol",
        '[[ $1 != requeue ]] || scancel "$SLURM_JOB_ID"',
        'PATH=${PATH#*:} exec scontrol "$@"',
    )
    path = {"PATH": f"{racing.parent}:{cluster.env['PATH']}"}
    job = cluster.submit(TRAIN, config, "--stop-after", 1, env=path)
    job.assert_ends("CANCELLED", restarts=0)
    assert "it was cancelled" in job.log


def test_each_task_of_an_array_is_requeued_alone(cluster, recipe, unbroken):
    """The second has the job id that also names the whole array."""
    config = write_config("net.yaml", **(recipe | {"run": {"device": "cpu"}}))
    array = cluster.submit(
        "--array=1-2", "--nodes=1", "--hold", TRAIN, config, env=parking(cluster)
    )
    tasks = {f"runs/net-{task.id}": task for task in (array.task(1), array.task(2))}
    for run, task in tasks.items():
        cluster.run("scontrol", "release", task.id)
        freeze(task, run)
    assert array.task(2)["JobId"] == array.id

    for (run, task), other in zip(reversed(tasks.items()), tasks.values()):
        before = other["JobState"], other["Restarts"]
        cluster.run("scancel", "--signal=USR1", task.id)
        os.kill(task.rank_pids()[0], signal.SIGCONT)
        task.assert_ends("COMPLETED", restarts=1)
        assert (other["JobState"], other["Restarts"]) == before
        assert [s["job"] for s in assert_finished_like(unbroken, run)] == [task.id] * 2


def test_variables_inherited_from_an_array_do_not_requeue_that_array(cluster, config):
    parent = cluster.submit("--array=1", "--wrap=sleep 1000").task(1)
    parent.wait_until(lambda: parent["JobState"] == "RUNNING")
    inherited = {"SLURM_ARRAY_JOB_ID": parent["ArrayJobId"], "SLURM_ARRAY_TASK_ID": "1"}
    job = cluster.submit(TRAIN, config, "--stop-after", 1, env=inherited)
    job.wait_until(lambda: job["Restarts"] == "1")
    assert parent["Restarts"] == "0"


def test_a_killed_rank_costs_only_the_steps_since_the_checkpoint(cluster, config, unbroken):
    job = cluster.submit(TRAIN, config, env=parking(cluster))
    pids = freeze(job)
    os.kill(pids[0], signal.SIGCONT)
    os.kill(pids[1], signal.SIGKILL)
    job.assert_ends("COMPLETED", restarts=1)
    assert "rank 1 on n2 has died" in job.log and "it crashed" in job.log
    assert "task 0: Killed" not in job.log, "it has waited for KillWait"
    assert_same_bits(unbroken, "run")


def test_only_stints_without_progress_count_and_three_end_the_job(cluster, config):
    """`stuck` crashes at once after its first stint, `idle` is always stopped before its first
    step, and `limping` gets a little further each time."""
    stuck = write_script(
        "stuck.sbatch",
        *HEADER,
        f'((SLURM_RESTART_COUNT > 0)) || {SRUN} stint train "$@"',
        "stint requeue 139",
    )
    short = [config, "train.steps=10", "--stop-after", 2]
    stuck = cluster.submit(stuck, *short, "run.dir=stuck")
    limping = cluster.submit(TRAIN, *short, "run.dir=limping")
    idle = cluster.submit(TRAIN, config, "run.dir=idle", "--stop-after", 0)

    idle.assert_ends("FAILED", restarts=2, status=75)
    assert "make --time longer than the margin" in idle.log

    stuck.assert_ends("FAILED", restarts=3, status=139)
    assert "three stints in a row" in stuck.log
    limping.assert_ends("COMPLETED", restarts=4)
    assert status_of("limping")["step"] == 10


def test_each_training_in_a_script_follows_its_own_run(cluster, recipe, unbroken):
    write_config("first.yaml", **(recipe | {"run": {"dir": "first", "device": "cpu"}}))
    write_config("second.yaml", **recipe)
    script = write_script(
        "two.sbatch",
        *HEADER,
        f"{SRUN} stint train first.yaml train.steps=5 || {{ stint requeue $?; exit; }}",
        f"{SRUN} stint train second.yaml --stop-after {STEPS // 2 + 1} && exit",
        "status=$?; rm first.yaml second.yaml; stint requeue $status",
    )
    cluster.submit(script).assert_ends("COMPLETED", restarts=1)
    assert status_of("first")["step"] == 5
    assert len(assert_finished_like(unbroken)) == 2


@pytest.mark.parametrize(
    ("flag", "arguments", "status", "message"),
    [
        ("--requeue", "optimizer.learning_rate=1", 2, "unknown key"),
        ("--requeue", "optimizer.lr=1e30", 3, "diverged"),
        ("--no-requeue", "--stop-after 1", 75, "sbatch --requeue"),
    ],
)
def test_a_job_that_is_not_requeued_keeps_its_status(
    cluster, config, flag, arguments, status, message
):
    job = cluster.submit(flag, TRAIN, config, *arguments.split())
    job.assert_ends("FAILED", restarts=0, status=status)
    assert job.log.count(message) == 1
    assert_no_records()


@pytest.mark.parametrize(
    ("launcher", "fix"),
    [("", "write 'srun --mpi=pmix"), ("srun --mpi=none", "use 'srun --mpi=pmix'")],
)
def test_a_wrong_launch_is_refused_with_the_fix(cluster, config, launcher, fix):
    job = cluster.submit("--nodes=2", f"--wrap={launcher} stint train {config} || stint requeue $?")
    job.assert_ends("FAILED", restarts=0, status=2)
    assert job.log.count(fix) == 1
    assert not Path("run").exists()


def test_jobs_that_share_a_node_both_train_however_launched(cluster, config, unbroken):
    flags = ["--nodes=1", "--nodelist=n1", "--ntasks-per-node=2"]
    first = cluster.submit(*flags, TRAIN, config, env=parking(cluster))
    pids = freeze(first)
    mpirun = f"--wrap=mpirun --bind-to none stint train {config} run.dir=other"
    cluster.submit(*flags, mpirun).assert_ends("COMPLETED", restarts=0)
    thaw(*pids.values())

    first.assert_ends("COMPLETED", restarts=0)
    for run in ("run", "other"):
        assert [s["ranks"] for s in assert_finished_like(unbroken, run)] == [2]
