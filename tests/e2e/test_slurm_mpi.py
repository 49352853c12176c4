"""Sites with and without PMIx, and builds on Open MPI and on MPICH."""

# Fixtures are imported.
# ruff: noqa: F811

from pathlib import Path

import pytest

from harness import ROOT, STINT, assert_same_bits, refusal, status_of, stint, training
from private_slurm import SITES, TRAIN, plugins_of, private_cluster
from slurm_training import (  # noqa: F401
    assert_finished_like,
    cluster,
    config,
    freeze,
    parking,
    recipe,
    slurm,
    started,
)

pytestmark = pytest.mark.slow

MPICH = ROOT / "build-mpich/stint"
WITH_MPICH = {"STINT_PROGRAM": str(MPICH)}
HYDRA = {"PATH": f"{SITES}/mpich/usr/bin:/usr/bin:/bin", "UCX_NET_DEVICES": "lo"}

# That build is not optimised.
SMALL = ["model.name=mlp", "model.hidden=[8]"]


@pytest.fixture(scope="module")
def without_pmix(tmp_path_factory, slurm):
    plugins = tmp_path_factory.mktemp("plugins")
    for plugin in plugins_of(slurm).iterdir():
        if "pmix" not in plugin.name:
            (plugins / plugin.name).symlink_to(plugin)

    with private_cluster(tmp_path_factory.mktemp("cluster"), slurm=slurm, plugins=plugins) as site:
        yield site


@pytest.fixture
def alone(config):
    stint("train", config, *SMALL, "run.dir=alone", program=MPICH)
    return Path("alone")


def test_mpich_trains_under_pmi2_through_a_preemption(without_pmix, config, alone):
    env = WITH_MPICH | parking(without_pmix)
    job = without_pmix.submit("--nodes=2", "--ntasks=3", TRAIN, config, *SMALL, env=env)
    freeze(job)
    without_pmix.preempt()

    job.assert_ends("COMPLETED", restarts=1)
    assert [(s["ranks"], s["nodes"]) for s in assert_finished_like(alone)] == [(3, 2)] * 2


def test_open_mpi_without_pmix_fails_once_with_the_fix_but_trains_alone(without_pmix, config):
    job = without_pmix.submit("--nodes=2", TRAIN, config)
    job.assert_ends("FAILED", restarts=0, status=2)
    assert job.log.count("MPICH, which takes pmi2") == 1

    job = without_pmix.submit("--nodes=1", TRAIN, config, "train.steps=2")
    job.assert_ends("COMPLETED", restarts=0)


@pytest.mark.parametrize(
    "env",
    [WITH_MPICH, {"SLURM_MPI_TYPE": "pmi2", "SLURM_STEP_ID": "0"}],
    ids=["mpich", "inherited"],
)
def test_the_build_chooses_among_the_sites_plugins(cluster, config, env):
    job = cluster.submit("--nodes=2", TRAIN, config, *SMALL, "train.steps=2", env=env)
    job.assert_ends("COMPLETED", restarts=0)
    assert status_of("run")["stints"][0]["ranks"] == 2


@pytest.mark.parametrize(
    ("env", "fix"),
    [
        ({"SLURM_MPI_TYPE": "pmi2"}, "use 'srun --mpi=pmix'"),
        ({"SLURM_MPI_TYPE": "pmix"} | WITH_MPICH, "use 'srun --mpi=pmi2'"),
        ({"SLURM_MPI_TYPE": "pmi3"}, "which this Slurm lacks"),
    ],
)
def test_slurm_mpi_type_is_followed_and_a_wrong_one_fails_once(cluster, config, env, fix):
    job = cluster.submit("--nodes=2", TRAIN, config, env=env)
    job.assert_ends("FAILED", restarts=0, status=2)
    assert job.log.count(fix) == 1
    assert not Path("run").exists()


def test_mpich_starts_its_own_ranks(config, alone):
    train = ["train", config, *SMALL, "--ranks", 3]
    stint(*train, "--stop-after", 9, status=75, program=MPICH, env=HYDRA)
    stint(*train, program=MPICH, env=HYDRA)
    assert [s["ranks"] for s in status_of("run")["stints"]] == [3, 3]
    assert_same_bits("run", alone)


def test_term_ends_mpichs_ranks_with_a_checkpoint(config):
    endless = [config, *SMALL, "train.steps=10000000", "--ranks", 2]
    with training(*endless, program=MPICH, env=HYDRA) as process:
        process.terminate()
        process.stderr.read()
        assert process.wait() == 75


def test_each_refuses_the_others_mpirun(config):
    assert "the mpirun of MPICH 4" in refusal("train", config, ranks=2, program=MPICH)
    hydra = ["-launcher", "fork", "-n", 2, STINT, "train", config]
    assert "the mpirun of Open MPI" in refusal(*hydra, program="mpiexec.hydra", env=HYDRA)
