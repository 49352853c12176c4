"""Runs with several validation and test sets."""

import resource
import shutil

import h5py
import numpy as np
import pytest

from harness import assert_same_bits, datasets, refusal, stint, toy_images, write_shard
from loading import batches, complaint, save

NAMED = ["data.val_sets.hard.path=a.h5", "data.test.path=b.h5", "data.test_sets.2019.path=a.h5"]


@pytest.fixture
def files():
    write_shard("a.h5", *toy_images(21, seed=5))
    write_shard("b.h5", *toy_images(50, seed=6))


def test_each_set_follows_the_training_set_unless_it_says_otherwise():
    x, y = toy_images(24)
    flat = x.reshape(24, -1)
    save("train.h5", pixels=flat, digit=y, other=flat)
    save("alike.h5", pixels=flat[:5], digit=y[:5], other=flat[5:10])
    save("own.h5", pictures=x[5:9, ..., 0], labels=y[5:9])
    keys = ["data.train={input: pixels, target: digit, shape: [12, 12]}"]
    keys += ["data.val_sets.a.path=alike.h5", "data.test_sets={b: {path: own.h5}}"]

    for name, rows in (("val_a", slice(5)), ("test_b", slice(5, 9))):
        found = batches("train.h5", *keys, split=name, end=1)
        assert np.array_equal(found.x[0, : found.samples[0]], x[rows])
        assert np.array_equal(found.y[0, : found.samples[0]], y[rows])


@pytest.mark.parametrize(
    "key, message",
    [
        ("data.test_sets.x.path=wide.h5", "; check data.test_sets.x"),
        ("data.val_sets.x.path=more.h5", "classes 0 to 3; check data.val_sets.x.target"),
        ("data.test.target=/y", "data.test.path is not set"),
        ("data.val_sets.x={target: /y}", "data.val_sets.x.path is missing"),
        ("data.test.source=mine", "this program has registered none"),
    ],
)
def test_every_set_is_checked_before_training(files, key, message):
    write_shard("wide.h5", *toy_images(8, shape=(12, 13, 1)))
    write_shard("more.h5", *toy_images(8, classes=5))

    assert message in complaint("a.h5", key)


def test_a_tables_columns_are_matched_by_name(tmp_path):
    tables = {"train": "a,b,y\n1,20,0\n3,40,1\n", "test": "b,a,y\n20,1,0\n40,3,1\n"}
    for name, text in (tables | {"other": "c,a,y\n20,1,0\n40,3,1\n"}).items():
        (tmp_path / f"{name}.csv").write_text(text)
        stint("pack", f"{name}.csv", "--target", "y", "-o", name)

    found = batches("train", "data.test.path=test", split="test", end=1)
    assert found.x[0, :2].reshape(2, 2).tolist() == [[1, 20], [3, 40]]
    assert "'b'" in complaint("train", "data.test.path=other")


def test_a_run_is_not_put_in_the_folder_of_any_set(toy):
    write_shard("run/a.h5", *toy_images(8))

    assert "data.test_sets.x.path are both" in refusal("train", toy, "data.test_sets.x.path=run")


def test_many_sets_of_many_files_need_few_descriptors(toy):
    for i in range(12):
        write_shard(f"many/{i}.h5", *toy_images(2, seed=i))
    keys = [f"data.val_sets.v{i}.path=many" for i in range(20)]

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (96, 96))

    stint("train", toy, "train.steps=1", "data.cache=0", *keys, preexec_fn=limit)
    metrics = datasets("run/metrics.h5")
    assert len({metrics[f"val_v{i}/loss"].tobytes() for i in range(20)}) == 1


@pytest.mark.slow
def test_sets_may_move_between_stints_but_not_change(toy, files):
    keys = [toy, *NAMED, "data.train_eval.samples=30"]
    stint("train", *keys, "run.dir=unbroken")
    stint("train", *keys, "--stop-after", 10, "data.cache=10k", ranks=2, status=75)

    shutil.copy("a.h5", "moved.h5")
    with h5py.File("a.h5", "r+") as file:
        file["x"][3, 0, 0] += 1
    assert "point data.val.path and data.val_sets.hard.path and" in refusal("train", *keys)

    keys = [str(key).replace("a.h5", "moved.h5") for key in keys]
    stint("train", *keys, ranks=3)
    assert_same_bits("unbroken", "run")
    streams = {name.split("/")[0] for name in datasets("run/metrics.h5")}
    assert streams >= {"val", "val_hard", "train_eval", "test", "test_2019"}
