"""Sets with axes: how users' arrays, groups, files and series become samples."""

import itertools
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest

from dense import blobs, save_groups
from harness import stint
from loading import assert_same_batches, batches, complaint, read, save

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(3, 2, (6, 4, 5, 7, 2)).astype(np.float32)
MASKS = RANDOM.integers(0, 3, (6, 4, 5, 7)).astype(np.uint8)
GROUPS = ["data.train.input=/*/image", "data.train.target=/*/mask"]
SERIES = RANDOM.normal(size=(3, 12, 4, 5, 2)).astype(np.float32)
WINDOW = ["data.window.input=3", "data.window.target=2"]


def stored(array, own, axes):
    return array.transpose([own.index(letter) for letter in axes if letter in own])


@pytest.mark.parametrize("axes", ["NDHWC", "NCDHW", "WHDCN", "CHNWD"])
@pytest.mark.parametrize("options", [{}, {"chunks": True, "compression": "gzip"}])
def test_axes_may_be_stored_in_any_order(axes, options):
    save("set.h5", options, x=stored(X, "NDHWC", axes), y=stored(MASKS, "NDHW", axes))
    found = read("set.h5", f"data.train.axes={axes}")

    assert np.array_equal(found.x, X) and np.array_equal(found.y, MASKS)
    assert np.allclose(found.input_mean, X.mean((0, 1, 2, 3)))
    assert np.allclose(found.input_deviation, X.std((0, 1, 2, 3)))
    assert found.class_names == ["0", "1", "2"]


def test_signals_and_the_targets_own_axes():
    signals, fields = X[:, 0, 0], X[:, 1, 1]
    save("set.h5", x=signals, y=fields.transpose(0, 2, 1))
    found = read("set.h5", "data.train.axes=nlc", "data.train.target_axes=NCL")

    assert np.array_equal(found.x, signals) and np.array_equal(found.y, fields)
    assert found.target == "real"


def test_one_array_groups_and_files_give_the_same_batches():
    keys = ["augment.patch=[3,4,4]", "augment.flip=true", "augment.zoom=[0.7,1.4]"]
    save("one.h5", x=X, y=MASKS)
    save_groups("groups.h5", zip(X, MASKS, strict=True), chunks=True)
    for index in range(6):
        save(f"files/{index * 3}.h5", {"compression": "lzf"}, image=X[index], mask=MASKS[index])

    one = batches("one.h5", "data.train.axes=NDHWC", *keys, batch=4)
    assert_same_batches(one, batches("groups.h5", "data.train.axes=DHWC", *GROUPS, *keys, batch=4))
    assert_same_batches(one, batches("files", "data.train.axes=DHWC", *keys, batch=4))
    assert_same_batches(one, batches("one.h5", "data.train.axes=NDHWC", *keys, batch=4, ranks=3))


@pytest.mark.parametrize("by", ["set", "sample"])
def test_large_samples_have_the_same_statistics_in_any_chunks(by):
    samples = [blobs((70, 66, 61), seed) for seed in range(2)]
    samples = [(image * 3 + 1000, mask) for image, mask in samples]
    keys = ["data.train.axes=DHW", *GROUPS, "augment.patch=8", f"data.standardize_by={by}"]
    plain = batches(save_groups("plain.h5", samples), *keys)

    for chunks in [(1, 66, 61), (16, 9, 32)]:
        assert_same_batches(plain, batches(save_groups("c.h5", samples, chunks=chunks), *keys))
    images = np.array([image for image, _ in samples], np.float64)
    assert np.allclose(plain.input_deviation, images.std() if by == "set" else 1, rtol=1e-6)


@pytest.mark.parametrize("names", ["[/u, /v, /height, /speed]", "u,v,height,speed"])
def test_datasets_are_stacked_as_channels(names):
    u, v, height, speed = X[:, 0, :, :, 0], X[:, 1], X[0, 2, :, :, 0], X[:, 3, 0, 0, 0]
    save("set.h5", u=u, v=v, height=height, speed=speed, y=MASKS[:, 0])
    keys = [f"data.train.input={names}", "data.train.target=y", "data.train.axes=[NHW,NHWC,HW,N]"]
    found = read("set.h5", *keys)

    assert np.array_equal(found.x[..., 0], u) and np.array_equal(found.x[..., 1:3], v)
    assert (found.x[..., 3] == height).all() and (found.x[..., 4].T == speed).all()


def windows(series, lead=1, stride=1, first=0, end=None):
    """Inputs of 3 steps and targets of 2, as channels, step after step."""
    starts = range(first, (end or series.shape[1]) - 3 - lead, stride)

    def cut(offset, steps):
        parts = [one[t + offset : t + offset + steps] for one in series for t in starts]
        return np.array([np.concatenate(list(part), -1) for part in parts])

    return cut(0, 3), cut(2 + lead, 2)


@pytest.mark.parametrize("lead, stride", [(1, 1), (3, 2), (0, 1)])
def test_series_are_cut_into_windows(lead, stride):
    save("set.h5", {"chunks": (2, 2, 5, 3, 3)}, u=stored(SERIES, "NTHWC", "NCTHW"))
    keys = ["data.train.axes=NCTHW", f"data.window.lead={lead}", f"data.window.stride={stride}"]
    found = read("set.h5", "data.train.input=u", *keys, *WINDOW)
    x, y = windows(SERIES, lead, stride)

    assert np.array_equal(found.x, x) and np.array_equal(found.y, y)


def test_no_window_crosses_a_file():
    for index, series in enumerate(SERIES):
        with netCDF4.Dataset(f"year{index}.nc", "w") as file:
            for name, size in zip(["time", "lat", "lon", "level"], series.shape, strict=True):
                file.createDimension(name, size)
            file.createVariable("u", "f4", ("time", "lat", "lon", "level"), zlib=True)[:] = series
    found = read("year*.nc", "data.train.axes=THWC", "data.train.input=u", *WINDOW)

    assert np.array_equal(found.x, windows(SERIES)[0])


def steps_in(found):
    counts = found.samples
    return {
        int(step)
        for side in (found.x, found.y)
        for batch, count in zip(side, counts, strict=True)
        for step in np.unique(batch[:count])
    }


@pytest.mark.parametrize(
    "count, split, held",
    [
        (1, ["data.split.val=0.25"], set(range(30, 40))),
        (1, ["data.split.val=3"], set(range(33, 40))),
        (2, ["data.split.val=0.25"], {*range(30, 40), *range(70, 80)}),
        (1, ["data.split.folds=4", "data.split.fold=1"], set(range(10, 20))),
        (4, ["data.split.val=0.25"], None),
    ],
)
def test_no_window_crosses_a_split(count, split, held):
    steps = np.arange(40.0 * count).reshape(count, 40, 1) * np.ones(3)
    keys = ["data.train.axes=NTL", *WINDOW, *split, "data.standardize_targets=false"]
    save("set.h5", u=steps)
    val = steps_in(batches("set.h5", *keys, split="val", batch=64, end=1))
    train = batches("set.h5", *keys, batch=1, end=40 * count)

    assert val == (held or set(range(min(val), min(val) + 40)))
    assert steps_in(train) == set(range(40 * count)) - val
    assert train.input_mean.max() < 40 * count


def test_a_series_without_space_is_a_table():
    save("set.h5", u=SERIES[0, :, 0, 0])
    found = read("set.h5", "data.train.axes=TC", *WINDOW)
    x, y = windows(SERIES[:1, :, 0, 0])

    assert np.array_equal(found.x[:, 0, 0], x) and np.array_equal(found.y, y)


@pytest.mark.parametrize(
    "y, kind",
    [
        (np.array([0, 1, 2, 1, 0, 2]), "class"),
        (X[:, 0, 0, :4, 0], "real"),
        (np.eye(3)[[0, 1, 2, 1, 0, 2]], "soft"),
        (np.array([[0, 1], [1, 1], [0, 0]] * 2), "multi_label"),
    ],
)
def test_a_whole_volume_may_have_one_target(y, kind):
    save_groups("groups.h5", zip(X, y, strict=True))
    save("one.h5", x=X, y=y)
    for found in (
        read("one.h5", "data.train.axes=NDHWC"),
        read("groups.h5", "data.train.axes=DHWC", *GROUPS),
    ):
        assert found.target == kind and np.array_equal(found.y, y) and np.array_equal(found.x, X)


@pytest.mark.parametrize(
    "labels, dtype, keys, names, classes",
    [
        ([0, 255], np.uint8, [], [0, 255], [0, 1]),
        ([0, 1, 2, 4], np.float32, [], [0, 1, 2, 3, 4], [0, 1, 2, 4]),
        ([1, 2, 3], np.int64, [], [1, 2, 3], [0, 1, 2]),
        ([0, 1, 255], np.uint8, ["loss.ignore_index=255"], [0, 1], [0, 1, -1]),
        ([-100, 0, 1], np.int16, ["loss.ignore_index=-100"], [0, 1], [-1, 0, 1]),
        ([0, 1, 2], np.uint8, ["loss.ignore_index=0"], [1, 2], [-1, 0, 1]),
        ([0, 1, np.nan], np.float64, [], [0, 1], [0, 1, -1]),
        ([0, 1], bool, [], [0, 1], [0, 1]),
    ],
)
def test_labels_become_classes(labels, dtype, keys, names, classes):
    places = np.arange(MASKS.size).reshape(MASKS.shape) % len(labels)
    save("set.h5", x=X, y=np.array(labels, dtype)[places])
    found = read("set.h5", "data.train.axes=NDHWC", *keys)

    assert found.class_names == [str(name) for name in names]
    assert np.array_equal(found.y, np.array(classes)[places])


def test_missing_targets_are_masked_and_missing_inputs_may_be_filled():
    field = X[:, 0].copy()
    field[:, 0, :2, 1] = -999
    with h5py.File("set.h5", "w") as file:
        file["x"], file["y"] = field, field * 1
        for name in "xy":
            file[name].attrs["_FillValue"] = np.float32(-999)
    known = np.where(field == -999, np.nan, field)

    said = complaint("set.h5", "data.train.axes=NHWC")
    assert "set.h5: /x[0] has a NaN or missing value" in said and "missing_inputs=mean" in said
    keys = ["data.train.axes=NHWC", "data.missing_inputs=mean"]
    found = read("set.h5", *keys)
    assert np.array_equal(found.y, known, equal_nan=True)
    assert np.allclose(found.x, np.where(field == -999, np.nanmean(known, (0, 1, 2)), field))
    assert np.allclose(batches("set.h5", *keys, batch=2).target_mean, np.nanmean(known, (0, 1, 2)))


@pytest.mark.parametrize("factor, by_sample", [(1, False), (1000, True)])
def test_images_of_different_ranges_are_standardised_one_by_one(factor, by_sample):
    images = X * np.float32([1, 1, factor, 1, 1, 1]).reshape(6, 1, 1, 1, 1)
    found = read(save("set.h5", x=images, y=MASKS), "data.train.axes=NDHWC")
    mean, std = images.mean((1, 2, 3), keepdims=True), images.std((1, 2, 3), keepdims=True)

    assert np.allclose(found.x, (images - mean) / std if by_sample else images, atol=1e-5)
    assert ("standardised by itself" in found.stderr) == by_sample
    assert (found.input_deviation == 1).all() == by_sample


def test_groups_of_samples_stay_together():
    with h5py.File("set.h5", "w") as file:
        for index, side in itertools.product(range(6), "ab"):
            group = file.create_group(f"{index}{side}")
            group["image"], group["mask"] = X[0] * 0 + index, MASKS[0]
            group["patient"] = f"patient {index}"
    keys = ["data.train.axes=DHWC", *GROUPS, "data.split.val=4", "data.split.group=/*/patient"]
    found = batches("set.h5", *keys, "data.standardize_by=set", split="val", batch=4, end=1)

    assert sorted(np.unique(found.x[0, :, 0, 0, 0, 0], return_counts=True)[1]) == [2, 2]


def test_another_set_is_matched_to_the_training_set():
    save("train.h5", x=X, y=MASKS * 100)
    save("val.h5", x=X[:2, :, :3], y=(MASKS[:2, :, :3] > 0) * np.uint8(200))
    found = read("train.h5", "data.train.axes=NDHWC", val="val.h5")

    assert np.array_equal(found.y[:, :, 1:4], (MASKS[:2, :, :3] > 0) * 2)
    assert (found.y[:, :, [0, 4]] == -1).all()

    keys = ["data.train.axes=NDHWC", "data.val.path=val.h5"]
    save("val.h5", x=X, y=MASKS)
    assert "which the training set does not have" in complaint("train.h5", *keys)
    save("val.h5", x=X * 1000, y=MASKS * 100)
    assert "data.check_scale" in complaint("train.h5", *keys)
    save("val.h5", x=X[..., :1], y=MASKS * 100)
    assert "3 dimensions and 1 channel, but" in complaint("train.h5", *keys)


AXES = "data.train.axes=NDHWC"


@pytest.mark.parametrize(
    "arrays, keys, words",
    [
        ({"x": X[:, 0, ..., 0], "y": MASKS[:, 0]}, [], "data.train.axes, such as NHW"),
        ({}, ["data.train.axes=NXYZC"], "data.train.axes: 'NXYZC' is not made of"),
        ({}, ["data.train.axes=NHHWC"], "names an axis twice"),
        ({}, ["data.train.axes=NDWC"], "no usual axes of space"),
        ({}, ["data.train.axes=NHW"], "/x is 6 x 4 x 5 x 7 x 2, which does not fit the axes NHW"),
        ({"y": MASKS[:, :, :4]}, [AXES], "/y is 6 x 4 x 4 x 7 as NDHW, but /x is"),
        ({}, ["data.train.axes=NTHWC"], "set data.window"),
        ({}, [AXES, "data.window.input=2"], "data.train.axes lacks"),
        ({}, ["data.train.axes=NTHWC", "data.window.input=9"], "no series of the 10 steps"),
        ({}, [AXES, "data.window.target=2"], "needs data.window.input"),
        ({}, [AXES, "augment.patch=[2,2]"], "the samples have 3 dimensions"),
        ({}, [AXES, "augment.patch=2000"], "past the limit of 2^28"),
        ({}, [AXES, "augment.mixup=1"], "augment.mixup is not for samples with axes"),
        ({}, [AXES, "augment.foreground=0.5"], "augment.foreground needs an augment.patch"),
        ({}, [AXES, "data.train.channels=last"], "remove data.train.shape and"),
        ({}, [AXES, "data.train.input=/*/x", "data.train.target=/*/y"], "no dataset /*/x"),
        ({"y": MASKS - 1.0}, [AXES], "set loss.ignore_index=-1"),
        ({"y": MASKS * 0}, [AXES], "only one class"),
        ({"y": X[..., 0]}, [AXES, "loss.name=cross_entropy"], "set loss.name=mse"),
        ({"y": np.eye(3, dtype="u1")[MASKS]}, [AXES], "store their argmax"),
        ({"y": np.arange(840).reshape(MASKS.shape)}, [AXES], "840 different whole numbers"),
        ({"x": np.where(X > 8, np.inf, X)}, [AXES], "has an infinite value"),
        (
            {"x": X[:, 0], "y": MASKS[:, 0]},
            ["data.train.axes=NHWC", "augment.depth_flip=true"],
            "D",
        ),
        ({"x": X[:, 0], "y": np.arange(6) % 2}, ["augment.patch=3"], "name those in data.train"),
    ],
)
def test_what_cannot_be_meant_is_refused(arrays, keys, words):
    assert words in complaint(save("set.h5", **{"x": X, "y": MASKS, **arrays}), *keys)


def test_a_sample_without_its_other_half_is_named():
    for half, other in [("mask", "target"), ("image", "input")]:
        with h5py.File(save_groups("set.h5", zip(X, MASKS, strict=True)), "r+") as file:
            del file[f"case_4/{half}"]
            file["notes/author"] = 1
        said = complaint("set.h5", "data.train.axes=DHWC", *GROUPS)
        assert f"no dataset /case_4/{half}; check data.train.{other}" in said


def test_steps_that_were_never_written_are_refused():
    with h5py.File("set.h5", "w") as file:
        file.create_dataset("u", (20, 4, 5), "f4", chunks=(2, 4, 5))[:12] = SERIES[0, ..., 0]

    said = complaint("set.h5", "data.train.axes=THW", *WINDOW)
    assert "/u was never written from 12 to 19 along T" in said


def test_inspect_counts_the_places_of_masks():
    save("set.h5", x=X, y=MASKS)
    shown = stint("inspect", "set.h5", "--axes", "NDHWC", "--verify").stdout

    assert "4 x 5 x 7, 2 channels" in shown and "3 classes at each place" in shown
    assert f"{(MASKS == 2).sum()} {100 * (MASKS == 2).mean():5.1f}%" in shown


def test_staged_copies_give_the_same_batches():
    keys = ["data.train.axes=DHWC", *GROUPS, "augment.patch=3"]
    save_groups("set.h5", zip(X, MASKS, strict=True), chunks=True)

    assert_same_batches(batches("set.h5", *keys), batches("set.h5", *keys, "data.stage=local"))
    assert len(list(Path("local").iterdir())) == 1
