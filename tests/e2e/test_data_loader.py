"""A batch depends on its number, the config and the samples, and on nothing else."""

import os
import re
import resource
import shutil
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from harness import (
    STINT,
    assert_same_bits,
    datasets,
    refusal,
    stint,
    toy_images,
    write_config,
)
from loading import DUMP, arguments, assert_same_batches, batches, complaint, read, save

X, Y = toy_images(207, shape=(12, 12, 3))
SHUFFLES = [["data.shuffle=full"], ["data.shuffle=blocks", "data.block=5"]]
EVERY_AUGMENTATION = [
    f"augment.{key}"
    for key in (
        "crop=random_resized size=[8] flip=true vertical_flip=true brightness=0.3 contrast=0.3 "
        "saturation=0.3 hue=0.1 erase=0.5 mixup=0.5 cutmix=1.0 mix_probability=0.8"
    ).split()
]


def save_shards(folder, sizes, options=None, x=X, y=Y):
    ends = np.cumsum(sizes)
    for index, (start, end) in enumerate(zip(ends - sizes, ends)):
        save(
            f"{folder}/{index}.h5", options if end > start else None, x=x[start:end], y=y[start:end]
        )
    return folder


def pack_pictures():
    for index, (picture, label) in enumerate(zip(X, Y)):
        Path(f"pictures/{label}").mkdir(parents=True, exist_ok=True)
        name = f"pictures/{label}/{index:03}.{'png' if index % 2 else 'jpg'}"
        Image.fromarray(picture).resize((20 + index % 7, 24)).save(name)
    stint("pack", "pictures", "-o", "packed")
    return "packed"


def numbered(count):
    """A set that is sorted by class, whose inputs are the samples' indices."""
    return save("a.h5", x=np.arange(count)[:, None], y=np.arange(count) * 10 // count)


@pytest.mark.parametrize("shuffle", [*SHUFFLES, ["data.shuffle=blocks"]], ids=str)
def test_each_sample_comes_once_an_epoch(shuffle):
    found = batches(numbered(1003), *shuffle, batch=10, end=200)
    first, second = found.x.reshape(2, -1)
    assert len(set(first)) == len(set(second)) == 1000
    assert set(first) != set(second) and (first == second).mean() < 0.05
    assert_array_equal(found.y.ravel(), found.x.ravel().astype(int) * 10 // 1003)

    other = batches("a.h5", *shuffle, "run.seed=2", batch=10, end=100)
    assert (other.x.ravel() == first).mean() < 0.05


@pytest.mark.parametrize("shuffle", [["data.shuffle=full"], ["data.block=100"]], ids=str)
def test_input_sorted_by_class_gives_mixed_slots(shuffle):
    slots = batches(numbered(200_000), *shuffle, batch=128, end=300).y.reshape(-1, 16)
    # Sixteen independent draws from ten classes have 8.15 different ones on average.
    assert np.mean([len(set(slot)) for slot in slots]) > 7.8


def test_validation_is_in_order_and_ends_with_zeros():
    found = batches(save("a.h5", x=X, y=Y), "data.val.path=a.h5", split="val", batch=32, end=7)
    assert list(found.samples) == [32] * 6 + [15]
    assert_array_equal(found.x.reshape(-1, 12, 12, 3)[:207], X)
    assert not found.x[6, 15:].any() and not found.y[6, 15:].any()


@pytest.mark.parametrize("shuffle", SHUFFLES, ids=str)
def test_shards_storage_and_cache_change_nothing(shuffle):
    expected = batches(save("a.h5", x=X, y=Y), *shuffle, end=60)
    first = X.transpose(0, 3, 1, 2)
    for path in (
        save_shards("uneven", [100, 100, 7, 0]),
        save_shards("packed", [0, 1, 150, 56], {"compression": "gzip"}),
        save("turned.h5", {"chunks": True, "compression": "lzf"}, x=first, y=np.eye(4)[Y]),
    ):
        for cache in ("1GB", "40kB", "0"):
            keys = [*shuffle, f"data.cache={cache}", "data.threads=3"]
            assert_same_batches(expected, batches(path, *keys, end=60))


@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shuffle", SHUFFLES, ids=str)
@pytest.mark.parametrize("encoded", [False, True], ids=["raw", "encoded"])
def test_augmented_batches_are_the_same_for_any_threads_ranks_and_start(encoded, shuffle, ranks):
    path = pack_pictures() if encoded else save("a.h5", x=X, y=Y)
    keys = [*shuffle, *EVERY_AUGMENTATION]
    expected = batches(path, *keys, "data.threads=1", batch=32, end=15)
    assert expected.target == "soft" and (expected.y.max(2) < 1).any()

    for threads, cache in ((2, "1GB"), (7, "0")):
        more = [f"data.threads={threads}", f"data.cache={cache}"]
        assert_same_batches(expected, batches(path, *keys, *more, batch=32, end=15, ranks=ranks))

    expected.x, expected.y = expected.x[5:], expected.y[5:]
    assert_same_batches(expected, batches(path, *keys, batch=32, first=5, end=15, ranks=ranks))


def small_run(path):
    return write_config(
        "run.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": path}, "val": {"path": path}},
        model={"name": "cnn"},
        train={"epochs": 2, "batch": 32, "micro_batch": 8},
    )


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", SHUFFLES, ids=str)
@pytest.mark.parametrize("encoded", [False, True], ids=["raw", "encoded"])
def test_augmented_training_has_the_same_bits_across_stops(encoded, shuffle):
    config = small_run(pack_pictures() if encoded else save("a.h5", x=X, y=Y))
    train = ["train", config, *shuffle, *EVERY_AUGMENTATION]
    stint(*train, "run.dir=unbroken", "data.threads=1")
    stint(*train, "--stop-after", 4, "data.threads=4", ranks=3, status=75)
    stint(*train, "--stop-after", 5, "data.cache=0", status=75)
    stint(*train, "data.stage=local", ranks=2)
    assert_same_bits("unbroken", "run")


@pytest.mark.slow
def test_a_run_refuses_changed_data_but_not_moved_data():
    config = small_run(save("a.h5", x=X, y=Y))
    stint("train", config, "run.dir=unbroken")
    stint("train", config, "--stop-after", 3, status=75)

    x = X.copy()
    x[100, 5, 5, 1] ^= 1
    save("a.h5", x=x, y=Y)
    assert "changed" in refusal("train", config)

    save_shards("moved", [100, 100, 7, 0], {"compression": "gzip"})
    stint("train", config, "data.train.path=moved", "data.val.path=moved")
    assert_same_bits("unbroken", "run")


def test_a_fingerprint_covers_every_sample_and_their_order():
    x, y = X.copy(), Y.copy()
    x[-1, -1, -1, -1] ^= 1
    y[-1] ^= 1
    sets = [(X, Y), (x, Y), (X, y), (X[::-1], Y[::-1]), (X[1:], Y[1:]), (X.reshape(207, -1), Y)]
    assert len({batches(save("a.h5", x=x, y=y)).fingerprint for x, y in sets}) == len(sets)


def test_a_damaged_picture_is_named():
    with h5py.File(f"{pack_pictures()}/shard-00000.h5", "a") as file:
        file["encoded"][file["offsets"][3] : file["offsets"][4]] = 0
        name = file["names"].asstr()[3]
    assert f"packed/shard-00000.h5: sample 3 ({name}): " in complaint("packed")

    with h5py.File("packed/shard-00000.h5", "a") as file:
        file["offsets"][9] = 1 << 40
    assert "/offsets[8] does not lead to an image" in complaint("packed")


def test_staged_copies_are_made_once_and_read():
    expected = batches(save_shards("set", [100, 107]))
    stage = {"env": {"SCRATCH": "local"}}
    assert_same_batches(expected, batches("set", "data.stage=$SCRATCH/a", **stage))
    copies = sorted(Path("local/a").iterdir())
    assert sorted(copy.name.split("-")[1] for copy in copies) == ["0.h5", "1.h5"]

    for copy in copies:
        written = copy.stat().st_mtime_ns
        with h5py.File(copy, "a") as file:
            file["x"][...] = 7
        os.utime(copy, ns=(written, written))
    assert (batches("set", "data.stage=$SCRATCH/a", "data.cache=0", **stage).x == 7).all()

    # A copy that shows that it has been written to is made again.
    for copy in copies:
        os.utime(copy, (2, 2))
    assert_same_batches(expected, batches("set", "data.stage=local/a", "data.cache=0"))

    # An original that has been written again is copied again.
    for original in Path("set").iterdir():
        os.utime(original, (1, 1))
    assert_same_batches(expected, batches("set", "data.stage=local/a", "data.cache=0"))


@pytest.mark.slow
def test_the_ranks_of_a_node_share_one_staged_copy():
    expected = batches(save_shards("set", [23] * 9))
    assert_same_batches(expected, batches("set", "data.stage=local", "data.cache=0", ranks=4))
    assert len(os.listdir("local")) == 9


@pytest.mark.parametrize("mode", [0o555, 0o1777], ids=["closed", "shared"])
def test_a_second_user_can_use_the_same_stage(mode, monkeypatch):
    """Only root can be two users. For anyone else, the folder is closed against its owner."""
    second = {"user": 65534} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o1777)
        monkeypatch.chdir(shared)
        program = shutil.copy(DUMP, shared)
        given = arguments(save("a.h5", x=X, y=Y), ["data.stage=local/a"], "train", 8, 0, 1)
        stint(*given, program=program)
        os.rename("batches.h5", "first.h5")
        os.chmod("local/a", mode)

        assert "warning" not in stint(*given, program=program, **second).stderr
        assert_array_equal(datasets("batches.h5")["x"], datasets("first.h5")["x"])
        copies = list(Path().glob("local*/a*/*-a.h5"))
        assert second.get("user", os.geteuid()) in {copy.stat().st_uid for copy in copies}
        assert len(copies) == (2 if second or mode == 0o555 else 1)
        assert all(copy.stat().st_mode & 0o77 == 0 for copy in copies)


@pytest.mark.parametrize("stage", ["a.h5/local", "$NO_SUCH_VARIABLE/local"])
def test_a_run_goes_on_without_its_stage(stage):
    found = batches(save("a.h5", x=X, y=Y), f"data.stage={stage}")
    assert "warning: data.stage: " in found.stderr
    assert_same_batches(found, batches("a.h5"))


def test_a_cache_too_small_for_compressed_data_is_pointed_out():
    save("a.h5", {"compression": "gzip"}, x=X, y=Y)
    assert "data.shuffle=blocks" in batches("a.h5", "data.cache=1kB").stderr
    assert "warning" not in read("a.h5").stderr


@pytest.mark.slow
@pytest.mark.parametrize(("count", "filters"), [(10_000, None), (1000, {"compression": "gzip"})])
def test_many_shards_need_few_open_files(count, filters):
    Path("set").mkdir()
    save("one.h5", filters, x=X[:4], y=Y[:4])
    for index in range(count):
        shutil.copy("one.h5", f"set/{index}.h5")

    found = batches(
        "set",
        *["data.val.path=set", "data.cache=0", "data.threads=64"],
        batch=200,
        end=10,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
    )
    whole = save("a.h5", x=np.tile(X[:4], (count, 1, 1, 1)), y=np.tile(Y[:4], count))
    assert_same_batches(found, batches(whole, batch=200, end=10))


def peak_megabytes(*arguments):
    """Through a small process, since a child's peak begins at its parent's size."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    printed = stint("-c", script, STINT, *arguments, program=sys.executable).stdout
    return int(printed.split()[-1]) / 1000


@pytest.mark.slow
@pytest.mark.parametrize("filters", [{}, {"compression": "lzf", "chunks": (16, 4000)}], ids=str)
@pytest.mark.parametrize("shuffle", ["full", "blocks"])
def test_ten_times_the_cache_trains_within_it(shuffle, filters):
    with h5py.File("large.h5", "w") as file:
        x = file.create_dataset("x", (50_000, 4000), "u1", **filters)
        file["y"] = np.arange(50_000) % 4
        for start in range(0, 50_000, 10_000):
            x[start : start + 10_000] = np.arange(4000) % 7
    save("small.h5", x=np.ones((500, 4000), "u1"), y=np.arange(500) % 4)

    model = {"name": "mlp", "hidden": [8]}
    write_config("run.yaml", run={"device": "cpu"}, model=model, train={"steps": 200})
    train = ["train", "run.yaml", "data.cache=20MB", "data.threads=4", f"data.shuffle={shuffle}"]
    small = peak_megabytes(*train, "run.dir=small", "data.train.path=small.h5")
    large = peak_megabytes(*train, "run.dir=large", "data.train.path=large.h5")
    os.remove("large.h5")
    assert large < small + 20 + 15


@pytest.mark.slow
def test_a_billion_samples_are_served_in_constant_memory():
    with h5py.File("large.h5", "w") as file:
        file.create_dataset("x", (10**9, 4), "u1", chunks=(1 << 20, 4), fillvalue=3)
        file.create_dataset("y", (10**9,), "u1", chunks=(1 << 20,))[5] = 1
        file.attrs.update(target="class", classes=2)
    bench = ["bench", "data", small_run("large.h5"), "data.val.path=null", "--seconds", 0.2]
    assert peak_megabytes(*bench, "data.cache=20MB", "data.strict=false") < 100


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_bench_data(ranks):
    config = small_run(save("a.h5", x=X, y=Y))
    printed = stint("bench", "data", config, "--seconds", 0.05, ranks=ranks).stdout
    assert "207 samples" in printed
    assert re.search(rf"loader +[1-9]\d* samples/s, .* to cpu on {ranks} rank", printed)
    assert not Path("run").exists()

    assert "fewer than a batch" in refusal("bench", "data", config, "train.batch=512", ranks=ranks)
    assert "usage: stint bench [data]" in refusal("bench", "data")
