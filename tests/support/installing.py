"""Uses an installed stint as someone without the checkout would."""

import os
import re
import subprocess
from pathlib import Path

from harness import environment, toy_images, write_shard
from private_slurm import Job

# What `stint init` suggests, made small.
MAIN_JOB = "jobs/train.sbatch jobs/configs/fashion.yaml train.steps=4 run.device=cpu"


def shell(script, env=None, **options):
    done = subprocess.run(
        ["bash", "-ec", script],
        env=env or environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
        **options,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_main_data():
    for name, count in (("train", 256), ("test", 32)):
        write_shard(f"data/fashion/{name}/shard-00000.h5", *toy_images(count))


def assert_main_job_runs(cluster, setup, program):
    """From the empty working folder, in a shell that finds `program` once `setup` has run."""
    assert os.listdir() == []
    write_main_data()
    env = cluster.env | {"PATH": "/usr/bin:/bin"}
    script = f"{setup}\ncommand -v stint\nstint init . >&2\nsbatch --parsable --nodes=2 {MAIN_JOB}"
    found, job_id = shell(script, env).splitlines()
    assert Path(found) == program

    job = Job(cluster, job_id)
    job.assert_ends("COMPLETED", restarts=0)
    assert re.search(r"^finished 4 steps", job.log, re.M) and "2 ranks" in job.log, job.log


def needed_libraries(program):
    shown = shell(f"readelf -d '{program}'")
    return set(re.findall(r"NEEDED.*\[(lib[^.]+)\.so", shown))
