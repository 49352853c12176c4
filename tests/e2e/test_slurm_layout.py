"""The ranks, threads and GPUs that sbatch's flags lead to. The GPUs are make-believe, so a program
that prints what stint makes of its environment stands in for the training."""

from pathlib import Path

import pytest

from harness import BUILD
from private_slurm import SLURMS, TRAIN, private_cluster, write_script

pytestmark = pytest.mark.slow

SHOW = BUILD / "tests/show_launch"


@pytest.fixture(scope="module", params=SLURMS)
def cluster(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("cluster")
    with private_cluster(folder, "--gpus", "2", slurm=request.param) as started:
        started.env["PATH"] = f"{started.programs}:/usr/bin:/bin"
        yield started


@pytest.fixture
def built():
    """The working directory looks like a checkout that has been built."""
    write_script(
        "build/stint", '[[ $1 == train ]] || exit "$2"', 'printf "<%s>" "$@"; echo', str(SHOW)
    )


def layout(job):
    launches = job.launches()
    for rank, launch in enumerate(launches):
        neighbours = [other for other in launches if other["node"] == launch["node"]]
        assert (launch["rank"], launch["size"]) == (rank, len(launches))
        assert launch["local_rank"] == neighbours.index(launch)
    return " ".join("{node}:{cpus}:{gpus}".format(**launch).rstrip(":") for launch in launches)


ALL_GPUS = "n1:1:0,1 n1:1:0,1 n2:1:0,1 n2:1:0,1"


# Each rank as node:threads:visible GPUs.
@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        ("", "n1:1 n2:1"),
        ("--nodes=1 --cpus-per-task=3", "n1:3"),
        ("--ntasks=3 --cpus-per-task=2", "n1:2 n1:2 n2:2"),
        ("--ntasks-per-node=2", "n1:1 n1:1 n2:1 n2:1"),
        ("--nodes=2 --gpus-per-node=2", ALL_GPUS),
        ("--nodes=2 --gres=gpu:2", ALL_GPUS),
        ("--gpus=4", ALL_GPUS),
        ("--gpus=1", "n1:1:0"),
        ("--gpus=4 --cpus-per-gpu=2", "n1:2:0,1 n1:2:0,1 n2:2:0,1 n2:2:0,1"),
        ("--gpus=3", "n1:1:0,1 n1:1:0,1 n2:1:0"),
        ("--ntasks=3 --gpus-per-task=1", "n1:1:0,1 n1:1:0,1 n2:1:0"),
        ("--ntasks=2 --gpus-per-task=2", ALL_GPUS),
        ("--nodes=2 --ntasks-per-node=2 --gpus-per-task=1", ALL_GPUS),
        ("--gpus=3 --gpus-per-task=1", "n1:1:0,1 n1:1:0,1 n2:1:0"),
        ("--nodes=2 --ntasks-per-node=1 --gpus-per-node=2", ALL_GPUS),
        ("--gpus=4 --ntasks-per-gpu=1", ALL_GPUS),
        ("--ntasks=3 --ntasks-per-gpu=1", "n1:1:0,1 n1:1:0,1 n2:1:0"),
        ("--nodes=1 --gpus=1 --ntasks-per-gpu=2", "n1:1:0 n1:1:0"),
        ("--nodes=1-2 --gres=gpu:2 --ntasks-per-gpu=1", ALL_GPUS),
        ("--nodes=1-2 --gpus-per-node=2 --gpu-bind=single:1", ALL_GPUS),
        ("--nodes=2 --gpus=2 --exclusive", "n1:2:0,1 n1:2:0,1 n2:2:0,1 n2:2:0,1"),
        ("--nodes=1 --gpus-per-node=2 --cpus-per-task=4", "n1:2:0,1 n1:2:0,1"),
        ("--nodes=1 --exclusive", "n1:2:0,1 n1:2:0,1"),
        ("--nodes=1 --gpus-per-node=1 --ntasks-per-node=2", "n1:1:0 n1:1:0"),
    ],
)
def test_sbatch_flags_decide_the_ranks(cluster, built, flags, ranks):
    assert layout(cluster.submit(*flags.split(), TRAIN)) == ranks


@pytest.mark.parametrize("cluster", ["system"], indirect=True)
def test_a_job_needs_none_of_its_submitters_variables(cluster, built):
    """It then has the system's PATH, and so the system's Slurm."""
    assert layout(cluster.submit("--export=NONE", TRAIN)) == "n1:1 n2:1"


def test_without_scontrol_gpus_that_are_spread_evenly_are_all_used(cluster, built):
    broken = write_script("bin/scontrol", "exit 1")
    env = {"PATH": f"{broken.parent}:{cluster.env['PATH']}"}
    assert layout(cluster.submit("--ntasks=4", "--gpus-per-task=1", TRAIN, env=env)) == ALL_GPUS


def test_one_node_is_enough(cluster, built):
    cluster.run("scontrol", "create", "PartitionName=single", "Nodes=n2")
    assert layout(cluster.submit("--partition=single", TRAIN)) == "n2:1"


@pytest.mark.parametrize(
    ("arguments", "passed"),
    [
        ([], "<jobs/configs/fashion.yaml>"),
        (["run.dir=my runs/*"], "<jobs/configs/fashion.yaml><run.dir=my runs/*>"),
        (["+tasks.a-b.weight=2"], "<jobs/configs/fashion.yaml><+tasks.a-b.weight=2>"),
        (["my net.yaml", "model=mlp"], "<my net.yaml><model=mlp>"),
        (["lr=0.1.yaml"], "<lr=0.1.yaml>"),
    ],
)
def test_arguments_reach_stint(cluster, built, arguments, passed):
    Path("lr=0.1.yaml").touch()
    job = cluster.submit("--nodes=1", TRAIN, *arguments)
    job.assert_ends("COMPLETED", restarts=0)
    assert job.log.splitlines()[0] == f"<train>{passed}"


def test_stint_on_the_path_comes_first(cluster, built):
    installed = write_script("bin/stint", "echo installed")
    job = cluster.submit(TRAIN, env={"PATH": f"{cluster.env['PATH']}:{installed.parent}"})
    job.assert_ends("COMPLETED", restarts=0)
    assert set(job.log.split()) == {"installed"}


def test_a_program_of_ones_own_stands_in_for_stint(cluster, built):
    own = write_script("own", 'echo "own $1"')
    job = cluster.submit("--nodes=1", TRAIN, env={"STINT_PROGRAM": str(own)})
    job.assert_ends("COMPLETED", restarts=0)
    assert job.log.splitlines() == ["own train", "own requeue"]


def test_a_missing_stint_is_named(cluster):
    job = cluster.submit(TRAIN)
    job.assert_ends("FAILED", restarts=0, status=2)
    assert "neither on PATH nor in" in job.log


@pytest.mark.parametrize(
    ("flags", "launcher", "ranks"),
    [
        ("--nodes=2 --exclusive", "srun --ntasks=3", "n1:2 n1:2 n2:4"),
        ("--nodes=1 --cpus-per-task=4", "srun --ntasks=2 --overcommit", "n1:2 n1:2"),
        ("--nodes=1 --cpus-per-task=4", "OMP_NUM_THREADS=3 srun", "n1:3"),
        ("--nodes=1 --cpus-per-task=3", "", "n1:3"),
        ("--nodes=1 --ntasks=2 --cpus-per-task=2", "mpirun --bind-to none", "n1:2 n1:2"),
    ],
)
def test_threads_are_a_share_of_the_nodes_cpus(cluster, flags, launcher, ranks):
    job = cluster.submit(*flags.split(), f"--wrap={launcher} {SHOW}")
    assert layout(job) == ranks


@pytest.mark.parametrize("shell", ["", "srun --interactive --preserve-env"])
def test_sallocs_shell_is_not_a_rank(cluster, shell):
    shown = cluster.run("salloc", "--nodes=2", "--ntasks-per-node=2", *shell.split(), SHOW)
    assert '"launcher": "none"' in shown and '"job_tasks": 4' in shown
