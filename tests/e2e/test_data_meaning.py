"""An array is not taken for what it only looks like, and a refusal names its cause."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import yaml
from numpy.testing import assert_allclose, assert_array_equal

from harness import assert_same_bits, refusal, stint
from loading import batches, complaint, linear_run, predicted, read, save, save_matlab

RANDOM = np.random.default_rng(8)
TABLE = RANDOM.normal(size=(48, 5)).astype("f4")
Y = np.arange(48) % 3


def noise(*shape):
    return RANDOM.normal(size=(48, *shape)).astype("f4")


@pytest.mark.parametrize("channels", ["first", "last"])
def test_signals(channels):
    signals = noise(50, 3) * np.float32([1, 10, 100])
    stored = signals.transpose(0, 2, 1) if channels == "first" else signals
    message = complaint(save("a.h5", x=stored, y=Y))
    assert f"for 50 readings of 3 channels set data.train.channels={channels}" in message

    found = read("a.h5", f"data.train.channels={channels}", val=shutil.copy("a.h5", "b.h5"))
    assert_array_equal(found.x, signals[:, None])
    assert_allclose(found.input_deviation, signals.std((0, 1)), rtol=1e-5)

    shape = message.split("for images set ")[1]
    assert_array_equal(read("a.h5", shape).x, stored[..., None])


def test_packed_signals_and_their_predictions():
    np.save("x.npy", noise(50, 3) + Y[:, None, None] * np.float32([5, -5, 0]))
    np.save("y.npy", Y)
    stint("pack", "x.npy", "--labels", "y.npy", "-o", "packed", "--channels", "last")
    stint(*linear_run("packed", "train.epochs=40"))
    assert predicted("x.npy") == predicted("packed") == [str(y) for y in Y]


def test_packed_narrow_images():
    np.save("x.npy", noise(16, 64, 1))
    np.save("y.npy", Y)
    stint("pack", "x.npy", "--labels", "y.npy", "-o", "packed", "--channels", "last")
    assert_array_equal(read("packed").x, np.load("x.npy"))
    assert "16 x 64 x 1 float32" in stint("inspect", "packed").stdout


@pytest.mark.parametrize(
    "shape", [(28, 28), (32, 128), (40, 101), (8, 8, 3), (4, 9, 9), (50, 3, 1)]
)
def test_ordinary_images_need_no_key(shape):
    assert read(save("a.h5", x=noise(*shape), y=Y)).x[0].size == np.prod(shape)


@pytest.mark.parametrize(
    ("shape", "channels"),
    [((8, 8, 8), "last"), ((6, 9, 9), "first"), ((9, 9, 6), "last"), ((1, 6, 9, 9), "first")],
)
def test_volumes(shape, channels):
    message = complaint(save("a.h5", x=noise(*shape), y=Y))
    assert "may be volumes" in message and f"set data.train.channels={channels}" in message
    assert read("a.h5", f"data.train.channels={channels}").x.shape[-1] == min(shape[-3:])


@pytest.mark.parametrize(
    ("shape", "channels"),
    [((8, 8, 8), 1), ((6, 7, 8), 1), ((1, 8, 8, 8), 1), ((2, 8, 8, 8), 2), ((8, 8, 8, 3), 3)],
)
def test_the_advice_for_volumes_works(shape, channels):
    path = save("a.h5", x=noise(*shape), y=Y)
    advice = re.search(r"data.train.axes=\w+", complaint(path))[0]
    volumes = read(path, advice).x
    assert volumes.shape[-1] == channels and volumes[0].size == np.prod(shape)


def test_real_targets_under_a_loss_for_classes():
    path = save("a.h5", x=TABLE, y=Y + 0.25)
    assert "set loss.name=mse" in complaint(path, "loss.name=cross_entropy")


def test_a_file_for_each_slice():
    for index in range(3):
        save(f"set/slice{index}.h5", image=noise(40), label=(noise(40) > 1).astype("u1"))
    message = complaint("set")
    assert "like one image and its mask" in message and "data.train.shape=[40]" in message
    assert read("set", "data.train.shape=[40]").x.shape == (144, 1, 1, 40)

    assert read(save("a.h5", x=noise(8), y=noise(8))).target == "real"


def add_frame(name, *blocks):
    """As DataFrame.to_hdf() lays it out, or Series.to_hdf() for one axis."""
    with h5py.File("a.h5", "a") as file:
        group = file.create_group(name)
        group.attrs["pandas_type"] = np.bytes_("series" if blocks[0].ndim == 1 else "frame")
        if blocks[0].ndim == 1:
            group.update(index=np.arange(48), values=blocks[0])
            return
        group.update(axis0=np.arange(sum(block.shape[1] for block in blocks)), axis1=np.arange(48))
        for index, block in enumerate(blocks):
            group[f"block{index}_items"] = np.arange(block.shape[1])
            group[f"block{index}_values"] = block


def test_a_data_frames_index_is_no_target():
    add_frame("X", TABLE)
    for message in complaint("a.h5"), refusal("inspect", "a.h5"):
        assert "is a pandas data frame" in message and "stint pack" in message
        assert "axis1" not in message

    add_frame("y", Y)
    assert_array_equal(read("a.h5").y, Y)
    assert "target    /y/values: 3 classes" in stint("inspect", "a.h5").stdout


def test_a_data_frames_blocks_are_read_only_by_name():
    add_frame("df", TABLE, Y[:, None])
    assert "some of the columns of a pandas data frame" in complaint("a.h5")

    keys = ["data.train.input=df/block0_values", "data.train.target=df/block1_values"]
    assert_array_equal(read("a.h5", *keys).y, Y)


@pytest.mark.parametrize(("start", "rows"), [(0, 48), (1, 480)])
def test_row_numbers_are_no_input(start, rows):
    x, y = np.resize(TABLE, (rows, 5)), np.resize(Y, rows)
    x[:, 2] = start + np.arange(rows)
    message = complaint(save("a.h5", x=x, y=y))
    assert "/x only numbers the rows in its column 2" in message and "data.strict=false" in message
    assert_array_equal(read("a.h5", "data.strict=false").x[:, 0, 0], x)
    assert "only numbers the rows" in complaint(save_matlab("a.mat", x=x, y=y[:, None]))

    for column in x[:, 2] + 1950, x[:, 2] / 2, x[:, 2] % 24:
        assert len(read(save("a.h5", x=np.c_[x[:, 0], column], y=y)).y) == rows
    assert len(read(save("a.h5", x=x[:, 2:3], y=y)).y) == rows


def test_row_numbers_are_no_target():
    save("a.h5", features=TABLE, index=np.arange(48))
    assert "/index only numbers the samples" in complaint("a.h5")
    assert read("a.h5", "data.train.target=index").outputs == 48


@pytest.mark.parametrize(
    ("kind", "cause"), [("categorical", "MATLAB object"), ("char", "MATLAB text")]
)
def test_matlab_objects_are_no_numbers(kind, cause):
    save_matlab("a.mat", A=TABLE, labels=Y[:, None].astype("u4"), weight=TABLE[:, :1])
    with h5py.File("a.mat", "a") as file:
        file["labels"].attrs["MATLAB_class"] = np.bytes_(kind)
    assert cause in complaint("a.mat")
    assert cause in complaint("a.mat", "data.train.target=labels")
    assert read("a.mat", "data.train.input=A", "data.train.target=weight").target == "real"


def test_a_comment_in_a_matlab_file_does_no_harm():
    save_matlab("a.mat", A=TABLE, b=Y[:, None], note=np.ones((1, 48), "u2"))
    with h5py.File("a.mat", "a") as file:
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    assert_array_equal(read("a.mat").y, Y)


@pytest.mark.parametrize("writer", ["scipy", "matlab"])
def test_sparse_matrices(writer):
    # As many values as samples, so that they could pass for a column.
    matrix = scipy.sparse.csr_matrix(np.eye(3)[Y])
    names = ("indices", "indptr") if writer == "scipy" else ("ir", "jc")
    with h5py.File(save("a.h5", y=Y), "a") as file:
        group = file.create_group("X")
        group.update({"data": matrix.data, names[0]: matrix.indices, names[1]: matrix.indptr})
        if writer == "matlab":
            group.attrs["MATLAB_sparse"] = 48
    for keys in [], ["data.train.input=X"], ["data.train.input=X/data"]:
        assert "sparse matrix" in complaint("a.h5", *keys)


def test_records():
    table = np.zeros(48, [("size", "f4"), ("label", "i4")])
    assert "/table is a table of records" in complaint(save("a.h5", table=table))
    assert "with the fields size, label" in complaint(save("a.h5", x=table, y=Y))
    assert_array_equal(read(save("a.h5", x=TABLE, y=Y, notes=table)).y, Y)


def test_formats_that_are_not_hdf5():
    scipy.io.savemat("old.mat", {"x": TABLE})
    assert "save -v7.3" in complaint("old.mat")
    for kind in "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA":
        netCDF4.Dataset("old.nc", "w", format=kind).close()
        assert "is a netCDF-3 file, which is not HDF5; convert it with 'nccopy" in complaint(
            "old.nc"
        )


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_a_file_that_its_writer_has_not_closed(libver):
    script = (
        f"import h5py, os; file = h5py.File('a.h5', 'w', libver=('{libver}', 'v110')); "
        "file['x'] = [[1.0, 2.0]] * 1000; file['y'] = [0, 1] * 500; os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "writer has not closed" in complaint("a.h5") or "still open in" in complaint("a.h5")


def test_a_variable_in_a_path():
    assert "does not expand $SCRATCH;" in complaint("$SCRATCH/a.h5", env={"SCRATCH": "."})
    assert len(read(save("$1/a.h5", x=TABLE, y=Y)).y) == 48


@pytest.mark.parametrize(
    "names",
    [
        ("train.h5", "test.h5"),
        ("mnist_train_0.h5", "mnist_val_0.h5"),
        ("data_batch_1.h5", "test_batch.h5"),
        ("catsTrain.h5", "catsTest.h5"),
        ("trainset.h5", "validset.h5"),
        ("Xtrain.h5", "Xtest.h5"),
        ("mnisttrain.h5", "mnistval.h5"),
        ("traindataset.h5", "testdataset.h5"),
        ("trn.h5", "tst.h5"),
        ("val.h5", "test.h5"),
    ],
    ids=str,
)
def test_files_of_different_sets(names):
    for name in names:
        save(f"set/{name}", x=TABLE, y=Y)
    for path in "set", "set/*.h5":
        assert "seem to be different sets" in complaint(path)
    assert len(read(f"set/{{{','.join(names)}}}").y) == 96


@pytest.mark.parametrize(
    "names",
    [
        ("test1.h5", "test2.h5"),
        ("latest.h5", "interval.h5"),
        ("train.h5", "extra.h5"),
        ("run1_test.h5", "run2_retest.h5"),
        ("subj_Ann.h5", "subj_Dev.h5"),
        ("ala.h5", "val.h5"),
        ("train.h5", "latest.h5"),
        ("strain_test.h5", "stress_test.h5"),
    ],
    ids=str,
)
def test_files_of_one_set(names):
    for name in names:
        save(f"test/{name}", x=TABLE, y=Y)
    assert len(read("test").y) == 96


def test_inspect_takes_the_advice_that_it_gives():
    save("a.h5", x=noise(50, 3), y=Y)
    assert "set --channels=last, and for images set --shape=[50,3]" in refusal("inspect", "a.h5")
    assert "1 x 50 x 3 float32" in stint("inspect", "a.h5", "--channels=last").stdout
    assert "50 x 3 x 1 float32" in stint("inspect", "a.h5", "--shape=[50,3]").stdout
    assert "50 x 3 x 1 float32" in stint("inspect", "a.h5", "--as-is").stdout


def test_keys_that_would_do_nothing_for_the_targets():
    save("a.h5", x=TABLE, y=Y)
    assert "is for classes" in complaint("a.h5", "data.classes=by_name", "loss.name=mse")
    assert batches("a.h5", "data.standardize_targets=true", "loss.name=mse").target_mean == 1


def test_the_stored_config_has_the_data_keys_resolved():
    save("a.h5", x=noise(3, 6, 7), y=Y)
    stint(*linear_run("a.h5", "data.split.val=0.25", "data.shuffle=blocks"))
    data = yaml.safe_load(Path("run/config.yaml").read_text())["data"]
    assert (data["train"]["channels"], data["split"]["stratify"]) == ("first", True)
    assert (data["block"], data["classes"], data["conventions"]) == (1, "by_name", "all")
    assert data["strict"] is data["verify"] is data["check_scale"] is True

    stint("train", "run/config.yaml", "run.dir=again")
    assert_same_bits("run", "again")
