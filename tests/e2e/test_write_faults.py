"""Checkpoints in the background, and writes that fail, tear or never end."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import h5py
import pytest

from faulting import ENDLESS, faults, wait_for
from harness import (
    BUILD,
    STINT,
    assert_same_bits,
    datasets,
    environment,
    parts_in,
    status_of,
    stint,
    training,
)

ALWAYS = 10**9


def checkpoints():
    return sorted(int(path.stem[5:]) for path in Path("run").glob("checkpoints/*.h5"))


def steps_in_metrics():
    return len(datasets("run/metrics.h5").get("train/step", []))


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec, statuses", [("tear:any:{}", {-signal.SIGKILL}), (f"eio:any:{{}}:{ALWAYS}", {1, 2, 75})]
)
@pytest.mark.parametrize("parts_above", ["1G", "4K"])
def test_a_fault_at_any_write_sync_or_rename_loses_nothing(toy, spec, statuses, parts_above):
    """Step 8 ends an epoch, so that stint writes best.h5 and a checkpoint, and prunes another."""
    train = ["train", toy, "model.name=mlp", "model.hidden=[]", "train.steps=9", "run.threads=1"]
    train += ["checkpoint.keep=1", "checkpoint.retry_seconds=0"]
    train += [f"checkpoint.parts_above={parts_above}"]
    stint(*train, "run.dir=unbroken")
    stint(*train, "run.dir=before", "--stop-after", 7, status=75)
    struck = set()

    for number in itertools.count(1):
        shutil.copytree("before", "run")
        done = stint(*train, "--stop-after", 1, status=None, env=faults(spec.format(number)))
        if not os.path.exists("faults.log"):
            break
        struck.add(Path("faults.log").read_text().split()[0])

        assert done.returncode in statuses, (number, done.stderr)
        assert checkpoints() in ([[8], [7, 8]] if done.returncode == 75 else [[7], [7, 8], [8]])
        assert steps_in_metrics() >= checkpoints()[-1]
        assert "damaged" not in stint(*train).stderr
        assert_same_bits("run", "unbroken")
        for name in ("last.h5", "best.h5"):
            assert Path("run", name).read_bytes() == Path("unbroken", name).read_bytes()
        assert not list(Path("run").rglob("*.partial"))
        assert parts_in("run") == parts_in("unbroken")

        shutil.rmtree("run")
        os.remove("faults.log")

    assert number > 40 and struck == {"write", "sync", "rename"}
    assert bool(parts_in("unbroken")) == (parts_above == "4K")


def test_no_file_is_renamed_from_one_folder_into_another(toy):
    """That takes a global lock on Lustre, and fails between project quotas."""
    trace = ["--follow-forks", "--trace=/^rename", "--string-limit=4096", "--output=calls"]
    stint(*trace, STINT, "train", toy, "checkpoint.every_steps=4", program="strace")

    renames = re.findall(r'"(.*?)", (?:AT_FDCWD, )?"(.*?)"', Path("calls").read_text())
    of_files = [(Path(old), Path(new)) for old, new in renames if "/.claim" not in old]
    assert {"last.h5", "best.h5", "step-000000024.h5"} <= {new.name for _, new in of_files}
    assert all(old.parent == new.parent for old, new in of_files)
    assert len(renames) - len(of_files) == 2 and checkpoints() == [20, 24]


@pytest.mark.parametrize("parts_above", ["1G", "64K"])
def test_checkpoints_may_lie_on_another_file_system(toy, unbroken, parts_above):
    train = ["train", toy, "checkpoint.every_steps=4", f"checkpoint.parts_above={parts_above}"]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        Path("run").mkdir()
        Path("run/checkpoints").symlink_to(elsewhere)
        stint(*train, "--stop-after", 9, status=75)
        stint(*train)
        assert checkpoints() == [20, 24]
        assert_same_bits("run", unbroken)


@pytest.mark.parametrize("calls", ["write", "sync", "rename"])
@pytest.mark.parametrize("parts_above", ["1G", "64K"])
def test_a_write_that_fails_for_a_while_is_tried_again(toy, unbroken, calls, parts_above):
    failing = faults(f"enospc:{calls}:1:3", named="step-")
    done = stint("train", toy, f"checkpoint.parts_above={parts_above}", env=failing)

    assert done.stderr.count("No space left on device; trying again") == 1
    assert len(Path("faults.log").read_text().splitlines()) == 3
    assert_same_bits("run", unbroken)


@pytest.mark.slow
def test_a_write_that_keeps_failing_ends_a_stint_on_all_ranks(toy):
    stint("train", toy, *ENDLESS, "--stop-after", 2, status=75)
    failed = stint(
        *["train", toy, *ENDLESS, "checkpoint.every_steps=4", "checkpoint.retry_seconds=0.1"],
        env=faults(f"eio:sync:1:{ALWAYS}", named="step-"),
        ranks=2,
        status=1,
    )

    assert (
        "step-000000004.h5: Input/output error; the earlier checkpoints are kept" in failed.stderr
    )
    assert (checkpoints(), status_of("run")["state"]) == ([2], "failed")


def test_a_full_file_system_keeps_the_checkpoint_before(toy, unbroken):
    stint("train", toy, "checkpoint.keep=1", "--stop-after", 3, status=75)
    room = Path("run/last.h5").stat().st_size * 3 // 2
    script = """mkdir small && mount -t tmpfs -o size=$1 none small && cp -a run small/ || exit 99
        shift; "$@"; status=$?; rm -r run && cp -a small/run . && exit $status"""
    train = [STINT, "train", toy, "run.dir=small/run", "checkpoint.retry_seconds=0.1"]
    train += ["checkpoint.keep=1", "--stop-after", 3]
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    failed = subprocess.run(
        [*unshare, "sh", "-c", script, "sh", *map(str, [room, *train])],
        env=environment(),
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert failed.returncode == 1, failed.stderr
    assert "No space left on device; the earlier checkpoints are kept" in failed.stderr
    assert checkpoints() == [3]
    stint("train", toy)
    assert_same_bits("run", unbroken)


@pytest.mark.parametrize("ranks", [1, 2])
def test_training_goes_on_while_a_checkpoint_is_written_but_nobody_exits(toy, ranks):
    """The only checkpoint that is due, at step 8, is best.h5. Its write is held up."""
    train = [toy, "train.steps=15", "run.threads=1"]
    stint("train", *train, "run.dir=unbroken")

    with training(*train, ranks=ranks, env=faults("hold:write:1", named="best.h5")) as process:
        assert any("step 15: val" in line for line in process.stderr)
        wait_for(Path("faults.log").exists)
        assert process.poll() is None and not checkpoints() and not Path("run/best.h5").exists()

        os.remove("faults.log")
        assert process.wait(timeout=120) == 0

    for name in ("last.h5", "best.h5"):
        assert Path("run", name).read_bytes() == Path("unbroken", name).read_bytes()


@pytest.mark.slow
def test_a_replica_that_differs_is_named_and_not_saved(toy, unbroken):
    stint("train", toy, "--stop-after", 2, status=75)
    bad_memory = {"LD_PRELOAD": BUILD / "tests/bad_memory.so", "BAD_MEMORY_RANK": 0}
    failed = stint("train", toy, "checkpoint.every_steps=4", ranks=3, env=bad_memory, status=1)

    host = os.uname().nodename
    assert f"weights of rank 0 on {host} differ from those of rank 1 on {host}" in failed.stderr
    assert checkpoints() == [2]
    stint("train", toy)
    assert_same_bits("run", unbroken)


def test_weights_that_overflow_in_the_last_step_are_not_saved(toy):
    overflow = ["optimizer.lr=1e30", "optimizer.weight_decay=1e30", "--stop-after", 1]
    failed = stint("train", toy, *overflow, status=3)

    assert "the weights are not finite after step 1" in failed.stderr
    assert not checkpoints()
    with h5py.File("run/metrics.h5") as file:
        assert list(file["train/step"]) == [1]
