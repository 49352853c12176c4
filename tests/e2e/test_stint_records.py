"""What a run records of each stint, and of its own end."""

import json
import os
import socket
import time
from pathlib import Path

import pytest

from harness import BUILD, datasets, refusal, status_of, stint, training
from private_slurm import wait_for
from reports import data_of, report

ENDLESS = ("train.epochs=1000000", "schedule.name=constant", "run.threads=1")
PHASES = {"start", "compute", "data", "exchange", "evaluation", "checkpoint"}


def record():
    return json.loads(Path("run/stints.json").read_text())


def summary():
    return json.loads(Path("run/summary.json").read_text())


def in_steps(each):
    return sum(each["seconds"][phase] for phase in ("compute", "data", "exchange"))


@pytest.mark.slow
def test_a_stint_records_what_carried_it_out_and_where_its_time_went(toy):
    before = time.time()
    stint("train", toy, "run.seed=7", "--stop-after", 10, ranks=2, status=75)
    after = time.time()
    (only,) = record()["stints"]

    assert only["command"][1:] == ["train", str(toy), "run.seed=7", "--stop-after", "10"]
    assert (only["job"], only["nodes"], only["ranks"], only["seed"]) == (None, 1, 2, 7)
    assert (only["hosts"], only["device"], only["gpus"]) == ([socket.gethostname()], "cpu", [])
    assert (only["first_step"], only["last_step"], only["reached_step"]) == (1, 10, 10)
    assert (only["ended"], only["status"]) == ("--stop-after", 75)
    assert f"stint {only['versions']['stint']}\n" == stint("--version").stdout
    assert "oneDNN" in only["versions"]["backend"] and "MPI" in only["versions"]["mpi"]

    assert before <= only["started"] < only["updated"] <= after
    assert only["seconds"].keys() == PHASES and min(only["seconds"].values()) > 0
    assert sum(only["seconds"].values()) <= only["updated"] - only["started"] + 0.01


def test_credentials_on_the_command_line_are_not_recorded(toy):
    source = Path("https:/ann:hunter2@example.org")
    source.mkdir(parents=True)
    (source / "toy.yaml").write_text(toy.read_text())

    stint("train", "https://ann:hunter2@example.org/toy.yaml", "train.steps=1")

    assert record()["stints"][0]["command"][2] == "https://example.org/toy.yaml"


@pytest.mark.slow
def test_a_killed_stint_keeps_its_record_and_its_lost_steps_cost_goodput(toy):
    stint("train", toy, *ENDLESS, "--stop-after", 5, status=75)
    with training(toy, *ENDLESS, "checkpoint.every_steps=0") as process:
        wait_for(lambda: record()["stints"][1]["reached_step"] > 5)
        process.kill()
        process.wait()
    at_once = status_of("run")["stints"][1]
    stint("train", toy, *ENDLESS, "--stop-after", 5, status=75)
    status = status_of("run")
    first, killed, last = status["stints"]

    assert killed == at_once and (killed["ended"], killed["status"]) == ("killed", None)
    assert killed["reached_step"] > killed["last_step"] == 5 and in_steps(killed) > 0

    allocated = sum(each["updated"] - each["started"] for each in status["stints"])
    assert status["allocated_seconds"] == pytest.approx(allocated)
    assert status["goodput"] == pytest.approx((in_steps(first) + in_steps(last)) / allocated)


def test_steps_that_a_damaged_checkpoint_takes_back_do_not_count_as_kept(toy):
    stint("train", toy, "checkpoint.every_steps=4", "--stop-after", 6, status=75)
    for name in ("last.h5", "checkpoints/step-000000006.h5"):
        os.truncate(Path("run") / name, 100)
    stint("train", toy, "--stop-after", 1, status=75)

    spans = [(s["first_step"], s["last_step"], s["reached_step"]) for s in record()["stints"]]
    assert spans == [(1, 4, 6), (5, 5, 5)]


@pytest.mark.slow
def test_training_goes_on_while_the_record_cannot_be_written(toy):
    held = Path("held").resolve()
    env = {
        "LD_PRELOAD": BUILD / "tests/faults.so",
        "FAULTS": "hold:rename:2",
        "FAULTS_NAMED": "stints.json",
        "FAULTS_LOG": held,
    }

    with training(toy, *ENDLESS, "checkpoint.every_steps=5", env=env):
        wait_for(held.exists)
        try:
            step = status_of("run")["checkpoint_step"]
            wait_for(lambda: status_of("run")["checkpoint_step"] >= step + 15)
            assert record()["stints"][0]["reached_step"] == 0
        finally:
            held.unlink()

    assert record()["stints"][0]["ended"] == "SIGTERM"


@pytest.mark.slow
def test_host_memory_is_sampled_by_time(toy):
    def rows_so_far():
        curves = data_of(report("run"))["runs"][0]["curves"]
        return sum(len(curve["step"]) for curve in curves if curve["column"] == "host_memory")

    with training(toy, *ENDLESS, "checkpoint.every_steps=0"):
        wait_for(lambda: rows_so_far() >= 2)
    columns = datasets("run/metrics.h5")
    (only,) = record()["stints"]
    steps, memory = columns["system/step"], columns["system/host_memory"]

    assert steps[0] == 1 and 2 <= len(steps) <= 2 + only["updated"] - only["started"]
    assert all(5e6 < each < 5e9 for each in memory)
    assert "system/gpu_use" not in columns


def test_nvml_is_not_loaded_without_a_gpu(toy):
    loaded = stint("train", toy, "train.steps=1", env={"LD_DEBUG": "files"}).stderr

    assert "file=libc.so" in loaded and "libnvidia-ml" not in loaded


@pytest.mark.slow
def test_a_run_has_a_summary_just_while_it_is_over(toy):
    constant = "schedule.name=constant"
    stint("train", toy, constant, "train.steps=8", "--stop-after", 3, status=75)
    assert not Path("run/summary.json").exists()

    stint("train", toy, constant, "train.steps=8")
    written, status = summary(), status_of("run")
    assert (written["state"], written["stint_count"]) == ("finished", 2)
    for key in ("step", "digest", "best", "scores", "goodput"):
        assert written[key] == status[key]

    Path("run/summary.json").unlink()
    stint("train", toy, constant, "train.steps=8")
    assert summary() == written

    stint("train", toy, constant, "train.steps=16", "--stop-after", 1, status=75)
    assert not Path("run/summary.json").exists()


def test_a_diverged_run_has_a_summary_that_says_so(toy):
    stint("train", toy, "optimizer.lr=1e30", status=3)

    assert summary()["state"] == "failed" and "diverged" in summary()["ended"]


def test_a_new_run_does_not_replace_someones_summary(toy):
    Path("run").mkdir()
    Path("run/summary.json").write_text("mine")

    assert "summary.json" in refusal("train", toy)
    assert Path("run/summary.json").read_text() == "mine"
