"""A result that cannot be written is a failure, and no file of the user's is written over."""

import os
import subprocess
from pathlib import Path

import pytest

from faulting import FAULTS
from harness import command, environment, refusal, stint

PRINTING = {
    "version": ["--version"],
    "help": ["help", "config"],
    "init": ["init", "start"],
    "check": ["check", "TOY"],
    "train": ["train", "TOY", "train.steps=1"],
    "status": ["status", "RUN"],
    "status as JSON": ["status", "RUN", "--json"],
    "eval": ["eval", "RUN", "--json"],
    "inspect": ["inspect", "RUN/last.h5"],
    "compare": ["compare", "RUN", "RUN"],
    "report": ["report", "RUN"],
}


@pytest.mark.parametrize("output", ["full", "closed"])
@pytest.mark.parametrize("case", PRINTING)
def test_output_that_is_lost_gives_a_failing_status(toy, unbroken, case, output):
    words = [w.replace("RUN", str(unbroken)).replace("TOY", str(toy)) for w in PRINTING[case]]
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            command(*words),
            env=environment(),
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=(lambda: os.close(1)) if output == "closed" else None,
            timeout=300,
        )

    assert done.returncode == 1 and done.stderr.count("cannot write to standard output") == 1


@pytest.mark.parametrize(
    "name, words",
    [
        ("page.html", ["report", "RUN", "-o", "page.html"]),
        ("train.sbatch", ["init", "."]),
        ("summary.json", ["train", "TOY", "train.steps=1"]),
    ],
)
def test_a_file_that_cannot_be_written_gives_a_failing_status(toy, unbroken, name, words):
    full_disk = {
        "LD_PRELOAD": FAULTS,
        "FAULTS": f"enospc:write:1:{10**9}",
        "FAULTS_UNDER": Path.cwd(),
        "FAULTS_NAMED": name,
        "FAULTS_LOG": Path("faults.log").resolve(),
    }
    done = stint(
        *[{"RUN": unbroken, "TOY": toy}.get(w, w) for w in words], env=full_disk, status=None
    )

    assert done.returncode in (1, 2) and f"{name}: No space left" in done.stderr
    assert not list(Path().rglob(name))
    stint(*[{"RUN": unbroken, "TOY": toy}.get(w, w) for w in words])
    assert list(Path().rglob(name))


def test_a_report_replaces_only_a_report(unbroken):
    mine = "<!DOCTYPE html>\n<title>My thesis</title>\n"
    Path("report.html").write_text(mine)
    assert "not a page that stint report made" in refusal("report", unbroken)
    assert Path("report.html").read_text() == mine

    os.mkfifo("pipe.html")
    assert "not a page" in refusal("report", unbroken, "-o", "pipe.html")

    Path("empty").touch()
    for _ in range(2):
        stint("report", unbroken, "-o", "empty")
    assert "stint report" in Path("empty").read_text()


def test_sync_leaves_a_users_mlflow_json_alone(toy):
    stint("train", toy, "train.steps=1")
    Path("run/mlflow.json").write_text('{"mine": true}')

    assert "not stint's" in stint("sync", "run", status=2).stderr
    assert Path("run/mlflow.json").read_text() == '{"mine": true}'
