"""metrics.h5, while a long run writes it."""

import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from faulting import wait_for
from harness import assert_same_bits, datasets, refusal, status_of, stint, training

TINY = ["model.name=mlp", "model.hidden=[]", "train.batch=2", "train.micro_batch=2"]
TINY += ["schedule.name=constant", "optimizer.lr=1e-3", "run.threads=1", "data.val=null"]


def rows_in(file):
    """Checks that it has each step once, and says how many there are."""
    if "train" not in file:
        return 0
    steps, losses = file["train/step"][:], file["train/loss"][:]
    assert np.array_equal(steps, np.arange(1, len(steps) + 1))
    assert len(losses) == len(steps) and np.isfinite(losses).all()
    return len(steps)


def watch_until(rows):
    counts = []

    def has_enough():
        with h5py.File("run/metrics.h5") as file:
            counts.append(rows_in(file))
        return counts[-1] >= rows

    wait_for(has_enough, pause=0.1)
    assert counts == sorted(counts)
    return counts[-1]


def resident_bytes(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith("RssAnon")).split()[1])


def growth_over(steps, process):
    first = watch_until(0)
    before = resident_bytes(process)
    watch_until(first + steps)
    return resident_bytes(process) - before


@pytest.mark.slow
def test_it_is_whole_and_fresh_at_any_moment_and_memory_stays_flat(toy):
    """Kept in memory, the rows of 100,000 steps would take 4.8 MB. A leak shows in every stretch of
    steps, whereas buffers grow only in one where the writer falls further behind than before."""
    endless = [toy, *TINY, "train.steps=100000000", "checkpoint.every_steps=2000"]
    with training(*endless) as process:
        first = watch_until(20_000)
        shutil.copy("run/metrics.h5", "copy.h5")

        with h5py.File("copy.h5") as copy:
            assert rows_in(copy) >= first
        assert any(growth_over(100_000, process) < 1e6 for _ in range(6))

        early = h5py.File("run/metrics.h5")
        found = len(early["train/step"])
        process.kill()
        process.wait()

    Path("run").rename("moved")
    assert subprocess.run(["h5dump", "-H", "moved/metrics.h5"], capture_output=True).returncode == 0
    last = len(datasets(shutil.copy("moved/metrics.h5", "killed.h5"))["train/step"])
    stint("train", *endless, "run.dir=moved", "--stop-after", 4001, status=75)

    with early, h5py.File("moved/metrics.h5") as file, h5py.File("killed.h5") as killed:
        assert rows_in(early) == found and rows_in(file) > last
        assert np.array_equal(file["train/loss"][:last], killed["train/loss"][:])


@pytest.mark.slow
def test_rows_appear_without_a_checkpoint(toy):
    with training(toy, *TINY, "train.steps=100000000"):
        watch_until(1)
        assert not Path("run/last.h5").exists()


def test_a_repacked_file_is_continued(toy, unbroken):
    stint("train", toy, "--stop-after", 10, status=75)
    subprocess.run(
        ["h5repack", "-m", "1", "-f", "GZIP=1", "run/metrics.h5", "packed.h5"], check=True
    )
    Path("packed.h5").replace("run/metrics.h5")

    stint("train", toy)
    assert_same_bits("run", unbroken)


def test_a_damaged_file_is_refused_and_may_be_moved_away(toy):
    stint("train", toy, "--stop-after", 10, status=75)
    damaged = bytearray(Path("run/metrics.h5").read_bytes())
    damaged[damaged.index(b"GCOL") + 24] ^= 0xFF
    Path("run/metrics.h5").write_bytes(damaged)

    assert "metrics.h5 is damaged" in refusal("train", toy)
    assert Path("run/metrics.h5").read_bytes() == damaged
    Path("run/metrics.h5").unlink()
    assert "will begin after step 10" in stint("train", toy).stderr
    assert list(datasets("run/metrics.h5")["train/step"]) == list(range(11, 25))
    assert status_of("run")["metrics_gap"] == [1, 10]


@pytest.mark.parametrize("column", ["train/loss", "train/step", "val/accuracy", "confusion/val"])
@pytest.mark.parametrize("repacked", [False, True])
def test_a_changed_value_is_found_by_every_reader(toy, unbroken, column, repacked):
    stint("train", toy, "--stop-after", 10, status=75)
    if repacked:
        subprocess.run(["h5repack", "run/metrics.h5", "packed.h5"], check=True)
        Path("packed.h5").replace("run/metrics.h5")
    with h5py.File("run/metrics.h5") as file:
        last = file[column].id.get_offset() + file[column].nbytes - 8
    damaged = bytearray(Path("run/metrics.h5").read_bytes())
    damaged[last] ^= 1
    Path("run/metrics.h5").write_bytes(damaged)

    cause = f"metrics.h5 is damaged: /{column} does not match its checksum"
    for words in (["train", toy], ["compare", "run", unbroken], ["sync", "run"]):
        assert cause in refusal(*words)
    assert cause in stint("status", "run").stderr


def test_an_edit_that_is_declared_is_kept(toy):
    stint("train", toy, "--stop-after", 10, status=75)
    with h5py.File("run/metrics.h5", "r+") as file:
        file["train/loss"][3] = 7
        file.attrs["edited"] = 1

    stint("train", toy)
    assert datasets("run/metrics.h5")["train/loss"][3] == 7
    assert not stint("status", "run").stderr


def test_steps_that_an_older_copy_lacks_are_found(toy, unbroken):
    stint("train", toy, "--stop-after", 5, status=75)
    shutil.copy("run/metrics.h5", "older.h5")
    stint("train", toy, "--stop-after", 7, status=75)
    shutil.copy("older.h5", "run/metrics.h5")

    for words in (
        ["status", "run"],
        ["train", toy, "--stop-after", 1],
        ["report", "run"],
        ["sync", "run"],
    ):
        assert "lacks the steps from 6 to 12" in stint(*words, status=None).stderr
    assert status_of("run")["metrics_gap"] == [6, 12]

    stint("train", toy, "run.dir=branch", "train.epochs=4", "--from", unbroken / "last.h5")
    assert status_of("branch")["metrics_gap"] is status_of(unbroken)["metrics_gap"] is None
