"""`stint submit`, on a real Slurm."""

# Fixtures are imported.
# ruff: noqa: F811

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from harness import BUILD, STINT, assert_same_bits, refusal, status_of, stint, write_config
from private_slurm import SLURMS, Job, private_cluster
from slurm_training import (  # noqa: F401
    STEPS,
    assert_finished_like,
    cluster,
    config,
    freeze,
    parking,
    recipe,
    slurm,
    unbroken,
)

pytestmark = pytest.mark.slow

HAS_CUDA = "STINT_CUDA:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()
on_one_slurm = pytest.mark.parametrize("slurm", SLURMS[-1:], indirect=True)


@pytest.fixture(scope="module")
def started(tmp_path_factory, slurm):
    """Its nodes have 4 CPUs, 2 GPUs and 16 GiB, and their memory is scheduled."""
    flags = ["--gpus", "2", "--grace", "600", "--conf", "SelectTypeParameters=CR_CPU_Memory"]
    with private_cluster(tmp_path_factory.mktemp("cluster"), *flags, slurm=slurm) as cluster:
        yield cluster


def submit(cluster, *words, **options):
    """The job, and the folder that was printed."""
    shown = cluster.stint("submit", *words, **options).stdout
    job, folder = re.fullmatch(
        r"submitted job (\d+) for (?:the run|.*? in) (.*)\n", shown, re.S
    ).groups()
    return Job(cluster, job), Path(folder)


def refused(cluster, *words):
    before = sorted(Path().rglob("*")), cluster.run("squeue", "--noheader", "--format=%i")
    message = refusal("submit", *words, env=cluster.env)
    assert before == (sorted(Path().rglob("*")), cluster.run("squeue", "--noheader", "--format=%i"))
    return message


def stored(run):
    return yaml.safe_load((Path(run) / "config.yaml").read_text())


def test_a_job_trains_what_was_submitted_through_an_edit_and_a_preemption(cluster, recipe):
    """By a lone copy of the program, which the job does not find on PATH."""
    train = {"steps": STEPS, "batch": 64}
    config = write_config("net.yaml", **(recipe | {"run": {}, "train": train}))
    stint("train", config, "run.dir=unbroken", "run.device=cpu")
    program = Path(shutil.copy(STINT, "stint")).resolve()
    env = parking(cluster) | {"PATH": f"{cluster.programs}:/usr/bin:/bin"}
    job, run = submit(cluster, "-Hp", "grace", "--nodes", 2, config, env=env, program=program)
    assert run.parent == Path("runs") and status_of(run)["state"] == "submitted"

    write_config(config, **(recipe | {"optimizer": {"lr": 0.5}}))
    cluster.run("scontrol", "release", job.id)
    freeze(job, run)
    cluster.preempt()

    job.assert_ends("COMPLETED", restarts=1)
    assert [s["ranks"] for s in assert_finished_like(Path("unbroken"), run)] == [2, 2]
    assert "warning" not in job.log and "shrinks" not in job.log


@on_one_slurm
def test_the_folder_is_the_jobs_until_that_leaves_the_queue(cluster, config):
    job, _ = submit(cluster, "--hold", config)
    other = [config, "optimizer.lr=0.5"]
    assert f"scancel {job.id}" in refused(cluster, *other)
    assert f"scancel {job.id}" in refusal("train", *other, env=cluster.env)
    assert stored("run")["optimizer"]["lr"] == 0.02

    shutil.copytree("run", "copy")
    cluster.stint("train", "copy/config.yaml", "--stop-after", 1, status=75)

    cluster.clear()
    submit(cluster, "--hold", *other)
    assert stored("run")["optimizer"]["lr"] == 0.5


@on_one_slurm
def test_it_continues_a_run_but_not_with_another_config_or_past_its_end(cluster, config, unbroken):
    stint("train", config, "--stop-after", 7, status=75)
    assert "optimizer.lr was 0.02" in refused(cluster, config, "optimizer.lr=0.5")

    before = stored("run")
    assert (
        "did not take"
        in cluster.stint("submit", "-p", "no", config, "data.cache=1MB", status=2).stderr
    )
    assert stored("run") == before

    submit(cluster, "--wait", "run/config.yaml")
    assert len(assert_finished_like(unbroken)) == 2
    done = cluster.stint("submit", config)
    assert not done.stdout and "finished already" in done.stderr


@on_one_slurm
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("optimizer.learning_rate=1", "unknown key"),
        ("data.train.path=missing", "missing"),
        ("train.batch=32,320", "fewer than one batch"),
        ("--mem=20M", "--mem=20M gives it"),
        ("--mem-per-cpu 5 -c2", "--mem-per-cpu=5 gives it"),
        ("model.name=mlp model.hidden=[40000,40000]", "the partition's nodes have at most"),
        ("--array=0-3", "--array needs several runs"),
        ("--array=0-3 run.seed=1,2", "there are 2 runs"),
        ("--array=1- run.seed=1,2", "--array takes"),
        ("--from missing.h5", "--from takes a checkpoint"),
        ("train.precision=tf32", "needs a GPU"),
        ("--wrap=true", "leave --wrap out"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(cluster, config, words, message):
    assert message in refused(cluster, config, *words.split())


@on_one_slurm
def test_a_trial_and_a_job_that_sbatch_refuses_leave_nothing(cluster, config):
    sweep = [config, "run.dir=a/b", "run.seed=1,2"]
    assert "to start at" in cluster.stint("submit", "--test-only", *sweep).stderr
    assert "--no-such" in cluster.stint("submit", "--no-such", *sweep, status=2).stderr
    assert list(Path().iterdir()) == [config]


@pytest.mark.parametrize(
    ("words", "env", "expected"),
    [
        ("", {}, r"CPUs/Task=4 .* MinMemoryNode=2\d\dM"),
        ("train.micro_batch=16", {}, r"CPUs/Task=2 "),
        ("run.threads=3", {}, r"CPUs/Task=3 "),
        ("--ntasks-per-node=2", {}, r"CPUs/Task=2 .* MinMemoryNode=4\d\dM"),
        ("-n8", {}, r"CPUs/Task=1 .* MinMemoryCPU=2\d\dM"),
        ("-c 3 --mem=1G", {}, r"CPUs/Task=3 .* MinMemoryNode=1G"),
        ("--cpus-per-t=3", {"SBATCH_MEM_PER_CPU": "700"}, r"CPUs/Task=3 .* MinMemoryCPU=700M"),
        ("--exclusive", {}, r"CPUs/Task=1 .* MinMemoryNode=0 "),
        ("--gres=gpu:2", {}, r"CpusPerTres=gres.gpu:2 MemPerTres=gres.gpu:2\d\d "),
    ],
)
def test_it_asks_for_the_cpus_and_memory_that_the_user_has_not(
    cluster, config, words, env, expected
):
    job, _ = submit(cluster, "--hold", config, *words.split(), env=env)
    assert re.search(
        expected, " ".join(cluster.run("scontrol", "show", "job", job.id).split()) + " "
    )


def test_a_job_takes_nothing_over_from_the_job_that_submits_it(cluster, config):
    inside = ["--nodelist=n2", "--mem-per-cpu=300", "--mpi=pmi2", STINT, "submit", "--parsable"]
    job = cluster.run("srun", *inside, "--nodes=2", "-c1", config, "train.steps=2")
    Job(cluster, job.strip()).assert_ends("COMPLETED", restarts=0)


def test_its_request_for_gpus_starts_a_rank_on_each(cluster, config, unbroken):
    submit(cluster, "--wait", "--ntasks=3", "--gpus-per-task=1", config)
    assert [s["ranks"] for s in assert_finished_like(unbroken)] == [3]


@on_one_slurm
def test_what_follows_from_the_device_is_left_to_the_first_stint(cluster, recipe):
    config = write_config("net.yaml", **(recipe | {"run": {"dir": "run"}, "train": {"batch": 32}}))
    if not HAS_CUDA:
        assert "built without CUDA" in refused(cluster, "--gpus=1", config)

    job, _ = submit(cluster, "--hold", *["--gpus=1"] * HAS_CUDA, config)
    assert (stored("run")["run"]["device"], stored("run")["train"]["micro_batch"]) == ("auto",) * 2
    assert stored("run")["train"]["precision"] == "auto"
    assert stored("run")["loss"]["name"] == "cross_entropy"
    assert not HAS_CUDA or re.fullmatch(r"gres.gpu:3\d\d\d", job["MemPerTres"])


@on_one_slurm
def test_a_job_whose_ranks_would_idle_is_told_as_it_is_submitted(cluster, config):
    flag, noun = ("--gpus=4", "GPUs") if HAS_CUDA else ("--ntasks=4", "ranks")
    keys = ["run.device=auto", "train.batch=16", "train.micro_batch=auto"]
    said = cluster.stint("submit", "--test-only", flag, config, *keys).stderr

    assert f"3 of the 4 {noun} will idle" in said and "train.micro_batch=4 would use" in said


def test_folds_are_one_array_whose_configs_are_fixed(cluster, config):
    keys = [config, "train.steps=4", "data.val=null"]
    stint("train", *keys, "data.split={folds: 3, fold: 2}")
    job, parent = submit(cluster, "--hold", "--array=0-2%2", "--folds", *keys)
    assert parent == Path("run-folds")

    config.write_text("edited: while it waits")
    cluster.run("scontrol", "release", job.id)
    for fold in range(3):
        job.task(fold).assert_ends("COMPLETED", restarts=0)
    assert_same_bits("run", parent / "fold-2")


@on_one_slurm
def test_a_sweep_with_more_values_adds_only_those_and_names_stay_text(cluster, config):
    parent = "it's $(touch bitten) `touch bitten`\n#SBATCH --hold"
    stint("train", config, "train.steps=1")
    Path("run/last.h5").rename("it's $HOME.h5")
    keys = [config, "train.steps=2", f"run.dir={json.dumps(parent)}", "--from", "it's $HOME.h5"]
    submit(cluster, "--wait", *keys, "optimizer.lr=0.1,0.2")

    shown = cluster.stint(
        "submit", "--wait", "--parsable", *keys, "optimizer.lr=0.1,0.3,0.2"
    ).stdout
    assert [path.name for path in Path().glob(f"slurm-{int(shown)}_*")] == [
        f"slurm-{int(shown)}_1.out"
    ]
    for lr in (0.1, 0.2, 0.3):
        (only,) = status_of(f"{parent}/lr-{lr}")["stints"]
        assert (only["first_step"], only["last_step"]) == (2, 2)
    assert not Path("bitten").exists()


def test_without_sbatch_it_says_so(config):
    assert "sbatch is not on PATH" in refusal(
        "submit", "-c1", "--mem=1G", config, env={"PATH": "bin"}
    )
    assert not Path("run").exists()
