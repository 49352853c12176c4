"""Fixtures and helpers for real training on the private Slurm.

To catch a run midway, a test submits it with `parking`, and freezes its ranks once it has parked.
Slurm thaws them itself: it sends CONT before each signal that warns or ends a job."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

import faulting
from harness import BUILD, assert_same_bits, status_of, stint, write_config
from private_slurm import SLURMS, private_cluster, write_script

STEPS = 60
SRUN = "srun --mpi=pmix --kill-on-bad-exit"
HEADER = ["#SBATCH --nodes=2 --requeue --open-mode=append", "trap : TERM"]


@pytest.fixture(scope="module", params=SLURMS)
def slurm(request):
    return request.param


@pytest.fixture(scope="module")
def started(tmp_path_factory, slurm):
    folder = tmp_path_factory.mktemp("cluster")
    hidden = "PartitionName=hidden PreemptMode=CANCEL Hidden=YES"
    with private_cluster(folder, "--grace", "600", "--conf", hidden, slurm=slurm) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    started.clear()


@pytest.fixture(scope="module")
def recipe(toy):
    recipe = yaml.safe_load(toy.read_text())
    recipe["train"] |= {"steps": STEPS}
    return recipe | {"checkpoint": {"every_steps": 5}}


@pytest.fixture(scope="module")
def unbroken(recipe, tmp_path_factory):
    """The run as one process does it, outside Slurm."""
    folder = tmp_path_factory.mktemp("unbroken")
    stint("train", write_config(folder / "net.yaml", **recipe), "run.threads=1", cwd=folder)
    return folder / "run"


@pytest.fixture
def config(recipe):
    return write_config("net.yaml", **recipe)


def parking(cluster):
    """The environment for tests/shims/park.c."""
    return {"LD_PRELOAD": f"{BUILD}/tests/park.so {cluster.env.get('LD_PRELOAD', '')}"}


def freeze(job, run="run"):
    """Returns the ranks' ids once the run has parked and they have been frozen."""
    job.wait_until(Path(f"{run}.parked").exists)
    pids = job.rank_pids()
    assert all(map(faulting.freeze, pids.values()))
    return pids


def thaw(*pids, run="run"):
    Path(f"{run}.parked").write_text("go")
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def assert_finished_like(unbroken, run="run"):
    """Returns the stints, having checked that they did each step once."""
    status = status_of(run)
    assert (status["state"], status["step"]) == ("finished", STEPS)
    subprocess.run(["h5diff", unbroken / "last.h5", f"{run}/last.h5", "/model"], check=True)
    assert_same_bits(unbroken, run)

    stints = status["stints"]
    assert [s["first_step"] for s in stints] == [1] + [s["last_step"] + 1 for s in stints[:-1]]
    return stints


def plain_script():
    """Without a warning before the time limit."""
    return write_script("plain.sbatch", *HEADER, f'{SRUN} stint train "$@" || stint requeue $?')
