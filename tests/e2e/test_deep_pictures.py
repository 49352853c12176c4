"""Runs on 16-bit PNGs, and what the keys under augment resolve to."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from harness import ROOT, assert_same_bits, datasets, refusal, stint, write_config, write_shard
from packing import saved
from pictures import encode

# Written by the first release: `stint pack` of eight 16-bit PNGs of 3 x 3 whose XMP turns them by
# 180 degrees, and `stint train` of config() with --stop-after 2. Unbroken, it had these losses.
OLD = ROOT / "tests/fixtures/version-1/deep-pictures"
OLD_LOSSES = [1.244385, 1.025318, 0.4133343, 0.8491336]


def config(**more):
    sections = {
        "data": {"train": {"path": "set"}},
        "model": {"name": "mlp", "hidden": []},
        "train": {"steps": 4, "batch": 4, "micro_batch": 4},
        "optimizer": {"name": "sgd", "lr": 0.1},
        "run": {"device": "cpu", "dir": "run"},
    }
    return write_config("c.yaml", **sections | more)


def stored(run="run"):
    return yaml.safe_load(Path(run, "config.yaml").read_text())["augment"]


def two_levels(folder, dtype):
    random = np.random.default_rng(0)
    for name, level in ("a", 40), ("b", 90):
        for index in range(20):
            pixels = random.integers(level, level + 30, (6, 6)).astype(dtype)
            saved(f"{folder}/{name}/{index}.png", encode(pixels, "PNG"))
    return folder


def test_dim_pictures_of_16_bits_are_learnt_and_predicted():
    stint("pack", two_levels("deep", "u2"), "-o", "set")
    stint("train", config(), "train.steps=40")
    stint("predict", "run", "deep", "-o", "p.h5")

    assert datasets("p.h5")["predicted"].tolist() == [0] * 20 + [1] * 20
    assert 65535 * datasets("run/last.h5")["data/input_mean"] == pytest.approx([79.5], abs=1)


def test_a_model_of_8_bits_is_not_shown_a_black_picture():
    stint("pack", two_levels("plain", "u1"), "-o", "set")
    stint("train", config())

    assert "it has 16 bits" in refusal("predict", "run", two_levels("deep", "u2"), "-o", "p.csv")
    saved("full.png", encode(np.full((6, 6), 100 * 257, "u2"), "PNG"))
    stint("predict", "run", "full.png", "-o", "p.csv")


def test_a_run_of_the_first_release_keeps_its_numbers_and_a_new_one_gains():
    for name, folder in ("shard-00000.h5", "set"), ("last.h5", "run"), ("metrics.h5", "run"):
        Path(folder).mkdir(exist_ok=True)
        shutil.copy(OLD / name, folder)

    branch = ["train", config(), "run.dir=branch", "--from", "run/last.h5"]
    assert "augment.bits was 8 and is now 16" in refusal(*branch)
    stint("train", config(), "--stop-after", 1, status=75)
    stint("train", config())
    stint("train", config(), "run.dir=new")

    assert datasets("run/metrics.h5")["train/loss"] == pytest.approx(OLD_LOSSES, rel=1e-5)
    with h5py.File("run/metrics.h5") as file:
        assert file.attrs["version"] == 2
    assert (str(stored()["bits"]), stored()["orientation"]) == ("8", "exif")
    assert (str(stored("new")["bits"]), stored("new")["orientation"]) == ("16", "all")


@pytest.mark.parametrize(
    "shape, keys, size, resize",
    [
        ((8, 12, 1), {}, [8, 12], [8, 12]),
        ((8, 12, 1), {"size": [7, 14], "crop": "random_resized"}, [7, 14], [8, 16]),
        ((8, 12, 1), {"size": 4, "resize": 6}, [4], [6]),
        ((8, 12, 1), {"crop": "stretch"}, [8, 12], None),
        ((2, 9000, 1), {}, [2, 9000], [2, 9000]),
    ],
)
def test_the_stored_config_has_size_and_resize_and_gives_the_same_run(shape, keys, size, resize):
    images = np.random.default_rng(0).integers(256, size=(8, *shape), dtype="u1")
    write_shard("set/a.h5", images, np.arange(8) % 2)
    stint("train", config(augment=keys), "data.train.channels=last")
    stint("train", "run/config.yaml", "run.dir=again")

    assert (stored()["size"], stored().get("resize")) == (size, resize)
    assert_same_bits("run", "again")


def test_resize_follows_a_size_or_crop_that_is_given_for_prediction():
    stint("pack", two_levels("plain", "u1"), "-o", "set")
    layers = [{"convolution": {"kernel": 3, "outputs": 2}}, "relu", "global_pool"]
    stint("train", config(model={"layers": [*layers, "linear"]}))

    def predicted(*keys):
        stint("predict", "run", "plain", "-o", "p.h5", *keys)
        return datasets("p.h5")["probabilities"].tolist()

    larger = predicted("augment.size=12", "augment.resize=12")
    assert (
        predicted("augment.size=12") == larger != predicted("augment.size=12", "augment.resize=6")
    )
    assert predicted("augment.size=12", "augment.crop=stretch") == larger


def test_the_stored_config_of_a_table_does_not_shrink_pictures_to_a_pixel():
    write_shard("set/a.h5", np.random.default_rng(0).random((8, 36), "f4"), np.arange(8) % 2)
    stint("train", config())
    stint("train", "run/config.yaml", "run.dir=again")
    assert_same_bits("run", "again")

    as_pictures = ["check", "run/config.yaml", "run.dir=new", "data.train.shape=[6,6]"]
    assert "pass augment.size=null augment.resize=null" in refusal(*as_pictures)
    stint(*as_pictures, "augment.size=null", "augment.resize=null")
