"""jobs/private-slurm.sh: the cluster is its own, and leaves nothing behind."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import environment
from private_slurm import SCRIPT, private_cluster, processes, wait_for, write_script


def script(*arguments, **variables):
    words = [SCRIPT, *arguments]
    return subprocess.run(words, env=environment(**variables), capture_output=True, text=True)


def processes_of(folder):
    """Its daemons, which work in its folder, and whatever was started with its environment."""
    folder = Path(folder).resolve()
    return [
        pid
        for pid, env in processes()
        if env.get("SLURM_CONF") == str(folder / "slurm.conf")
        or Path(os.path.realpath(f"/proc/{pid}/cwd")) == folder
    ]


def listening_addresses(pids):
    links = [link for pid in pids for link in Path(f"/proc/{pid}/fd").glob("*")]
    sockets = {os.path.basename(os.path.realpath(link)) for link in links}
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    rows = [row.split() for t in tables if t.exists() for row in t.read_text().splitlines()[1:]]
    return [r[1].split(":")[0] for r in rows if r[3] == "0A" and f"socket:[{r[9]}]" in sockets]


def assert_gone(folder):
    assert not processes_of(folder)
    assert (Path(folder) / "alias").resolve() != Path(folder).resolve()


@pytest.mark.slow
def test_two_clusters_keep_to_themselves_and_to_loopback():
    awkward = Path("it's a folder", "long" * 30)
    site = {"SLURM_CONF": "/no/such.conf", "SBATCH_PARTITION": "sites", "SLURM_JOB_ID": "7"}
    with private_cluster("first") as first:
        with private_cluster(awkward, **site) as second:
            job = second.submit("--nodes=2", "--wrap=srun --mpi=pmix sleep 1000")
            job.wait_until(lambda: len(job.rank_pids()) == 2)

            assert not first.run("squeue", "--noheader")
            addresses = listening_addresses(processes_of(awkward))
            assert len(addresses) > 3 and set(addresses) == {"0100007F"}

        assert_gone(awkward)
        assert first.run("srun", "--nodes=2", "echo", "up").split() == ["up", "up"]
    assert_gone("first")


@pytest.mark.slow
def test_stop_ends_jobs_even_if_the_controller_has_died():
    with private_cluster("cluster") as cluster:
        job = cluster.submit("--nodes=2", "--wrap=srun --mpi=pmix sleep 1000")
        job.wait_until(lambda: len(job.rank_pids()) == 2)
        os.kill(int(Path("cluster/state/slurmctld.pid").read_text()), signal.SIGKILL)
    assert_gone("cluster")


@pytest.mark.slow
def test_a_folder_serves_again_but_not_twice_at_once():
    for _ in range(2):
        with private_cluster("cluster") as cluster:
            again = script("start", "cluster")
            assert again.returncode == 1 and "running cluster" in again.stderr
            assert cluster.run("srun", "echo", "up") == "up\n"

    assert script("stop", "cluster").returncode == 0
    assert "not running" in script("preempt", "cluster").stderr


@pytest.mark.slow
def test_a_failed_start_cleans_up():
    broken = write_script("bin/slurmd", "echo out of order", "exit 1")
    done = script("start", "cluster", PATH=f"{broken.parent}:{os.environ['PATH']}")
    assert done.returncode == 1 and "out of order" in done.stderr
    wait_for(lambda: not processes_of("cluster"))
    assert_gone("cluster")


@pytest.mark.slow
def test_an_ordinary_user_can_run_it():
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    session = """./private-slurm.sh start cluster || exit
        source cluster/env && srun --nodes=2 --mpi=pmix id -u
        ./private-slurm.sh stop cluster"""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, user.get("user", -1), -1)
        shutil.copy(SCRIPT, folder)
        shown = subprocess.check_output(
            ["bash", "-c", session], cwd=folder, env={"PATH": "/usr/bin:/bin"}, text=True, **user
        )
        assert shown.split() == [str(user.get("user", os.getuid()))] * 2


def test_other_peoples_folders_are_left_alone():
    Path("thesis").mkdir()
    Path("thesis/slurm.conf").write_text("a site's")
    assert "not empty" in script("start", "thesis").stderr
    assert "no private cluster" in script("stop", "thesis").stderr
    assert [path.read_text() for path in Path("thesis").iterdir()] == ["a site's"]


@pytest.mark.parametrize(
    "words", ["", "start", "go x", "start x --gpus", "start x --gpus two", "start x --nodes 10"]
)
def test_misuse_gets_the_usage(words):
    done = script(*words.split())
    assert done.returncode == 2 and done.stderr.startswith("usage:")
    assert not Path("x").exists()
