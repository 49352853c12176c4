"""No sample changes under a run unnoticed, and no bad one waits for its end."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from harness import assert_same_bits, datasets, refusal, stint, training
from loading import linear_run, save

X = np.random.default_rng(0).normal(size=(64, 16)).astype("f4")
Y = np.arange(64) % 2


@pytest.fixture
def large():
    """A set of which the fingerprint covers only a part. Most of it is a hole in its file."""
    with h5py.File("large.h5", "w") as file:
        file.create_dataset("x", (16_000, 4096), "f4")[-64:] = np.tile(X, 256)
        file["y"] = np.arange(16_000) % 2
    return "large.h5"


def edit(path, row, value):
    """In place, and with the time of writing put back, as `rsync --inplace -t` leaves a file."""
    written = os.stat(path).st_mtime_ns
    with h5py.File(path, "a") as file:
        file["x"][row, 3] = value
    os.utime(path, ns=(written, written))


def bytes_read(*arguments, **options):
    """A process's count takes in that of the children that it has waited for."""

    def so_far():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = so_far()
    stint(*arguments, **options)
    return so_far() - before


@pytest.mark.slow
@pytest.mark.parametrize("role", ["train", "test"])
def test_one_value_of_a_large_set(large, role):
    small = save("small.h5", x=np.tile(X, 256), y=Y)
    keys = ["train.steps=9", "data.cache=0", "data.check_scale=false", f"data.{role}.path={large}"]
    train = linear_run(small, *keys, "--stop-after", 1)
    assert bytes_read(*train, status=75) > 262e6
    assert bytes_read(*train, status=75) < 200e6

    edit(large, 12_345, 1)
    message = refusal(*train)
    assert "the data at large.h5 has changed: the digest" in message
    assert f"point data.{role}.path at" in message

    edit(large, 12_345, 0)
    os.rename(large, "moved.h5")
    stint(*train, f"data.{role}.path=moved.h5", ranks=2, status=75)
    assert bytes_read(*train, f"data.{role}.path=moved.h5", status=75) < 200e6


@pytest.mark.slow
def test_a_large_set_behind_a_virtual_dataset(large):
    layout = h5py.VirtualLayout((16_000, 4096), "f4")
    layout[:] = h5py.VirtualSource(large, "x", layout.shape)
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = h5py.ExternalLink(large, "y")
    train = linear_run("all.h5", "data.cache=0", "--stop-after", 1)
    stint(*train, status=75)

    edit(large, 12_345, 1)
    assert "has changed: the digest" in refusal(*train)


def test_digits_that_a_float_lacks():
    train = linear_run(save("a.h5", x=X.astype("f8") + 1.7e9, y=Y), "--stop-after", 1)
    stint(*train, status=75)
    edit("a.h5", 9, 1.7e9 + 5)
    assert "has changed" in refusal(*train)


def test_a_branch_may_have_other_data():
    stint(*linear_run(save("a.h5", x=X, y=Y)))
    other = linear_run(save("b.h5", x=-X, y=Y), "run.dir=branch", "train.epochs=5")
    stint(*other, "--from", "run/last.h5")
    digests = [datasets(f"{run}/last.h5")["data/train_digest"] for run in ("run", "branch")]
    assert digests[0] != digests[1]


@pytest.mark.parametrize("behind_a_link", [False, True])
def test_a_file_that_is_written_during_a_stint(behind_a_link):
    path = save("a.h5", x=X, y=Y)
    if behind_a_link:
        with h5py.File(path := "link.h5", "w") as file:
            file.update({name: h5py.ExternalLink("a.h5", name) for name in "xy"})
    train = linear_run(path, "train.epochs=10000000", "data.cache=0")

    with training(*train[1:]) as process:
        with h5py.File("a.h5", "a", locking=False) as file:
            file["x"][9, 3] = 5
        assert "a.h5 changed while it was in use" in process.stderr.read()
        assert process.wait() == 1


def test_a_run_goes_on_after_its_files_were_touched():
    train = linear_run(save("a.h5", x=X, y=Y))
    stint(*train, "run.dir=unbroken")
    stint(*train, "--stop-after", 3, status=75)
    os.utime("a.h5", (1, 1))
    stint(*train)
    assert_same_bits("unbroken", "run")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["data.val.path", "data.test_sets.late.path"])
def test_a_bad_value_deep_in_a_large_set_is_found_before_training(large, key):
    edit(large, 12_370, np.nan)
    train = linear_run(save("small.h5", x=np.tile(X, 256), y=Y), f"{key}={large}")
    assert "large.h5: /x[12370] has NaN" in refusal(*train)
    assert not Path("run/last.h5").exists()


def test_a_damaged_picture_in_a_test_set_is_found_before_training():
    for index in range(32):
        Path(f"pictures/{index % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 5 * index).save(f"pictures/{index % 2}/{index}.png")
    stint("pack", "pictures", "-o", "train")
    with h5py.File(f"{shutil.copytree('train', 'test')}/shard-00000.h5", "a") as file:
        file["encoded"][file["offsets"][20] : file["offsets"][21]] = 0

    assert "test/shard-00000.h5: sample 20 (" in refusal(
        *linear_run("train", "data.test.path=test")
    )
    assert not Path("run/last.h5").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"y": Y, "class_names": [b"cat", b"dog"]}, {"y": Y, "class_names": [b"dog", b"cat"]}),
        ({"y": Y + 1}, {"y": 2 * Y - 1}),
        ({"y": Y}, {"y": Y + 1}),
    ],
    ids=["swapped", "signs", "from 1"],
)
def test_classes_that_have_other_names(before, after):
    train = linear_run(save("a.h5", x=X, **before))
    stint(*train, "--stop-after", 1, status=75)
    save("a.h5", x=X, **after)
    assert "the data at a.h5 has changed: its class 0 was" in refusal(*train)

    save("a.h5", x=X, **before)
    stint(*train)
