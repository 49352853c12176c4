"""What a file marks as missing, or never had written, does not train as a number."""

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import stint
from loading import complaint, linear_run, predicted, read, save

X = np.random.default_rng(0).integers(1, 100, (60, 5))
Y = np.arange(60) % 3
MISSING = "/x[17] has NaN or a missing value as its value 2"


def netcdf(kind, value=None, fill_value=None, **attributes):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("sample", 60)
        file.createDimension("column", 5)
        file.createVariable("y", "i4", ("sample",))[:] = Y
        x = file.createVariable("x", kind, ("sample", "column"), fill_value=fill_value)
        x.set_auto_maskandscale(False)
        x.setncatts(attributes)
        x[:] = X
        if value is not None:
            x[17, 2] = value
    return "a.nc"


def as_netcdf4_reads_it():
    with netCDF4.Dataset("a.nc") as file:
        return file["x"][:]


@pytest.mark.parametrize(
    ("kind", "value", "attributes"),
    [
        *[(kind, netCDF4.default_fillvals[kind], {}) for kind in "i2 u2 i4 u4 i8 u8 f4 f8".split()],
        ("i2", -32767, {"scale_factor": 0.5}),
        ("f4", netCDF4.default_fillvals["f4"], {"scale_factor": 0.5}),
        ("u1", 255, {"fill_value": 255}),
        ("i1", -1, {"fill_value": -1, "_Unsigned": "true"}),
        ("i2", -8, {"missing_value": np.array([-9, -8, -7], "i2")}),
        ("f4", 101, {"valid_range": np.array([0, 100], "f4")}),
        ("i2", -1, {"valid_min": np.int16(0)}),
        ("u1", 251, {"valid_max": np.uint8(250)}),
        ("i2", 101, {"valid_max": np.int16(100), "scale_factor": 0.25}),
        ("i1", -2, {"valid_range": np.array([0, -6], "i1"), "_Unsigned": "true", "fill_value": -1}),
    ],
    ids=str,
)
def test_what_netcdf4_masks_is_refused_and_the_rest_is_read(kind, value, attributes):
    assert MISSING in complaint(netcdf(kind, value, **attributes))
    assert np.ma.count_masked(as_netcdf4_reads_it()) == 1

    found = read(netcdf(kind, **attributes))
    assert_array_equal(found.x[:, 0, 0], as_netcdf4_reads_it())


def with_attributes(x, **attributes):
    with h5py.File(save("a.h5", x=x, y=Y), "a") as file:
        file["x"].attrs.update(attributes)
    return "a.h5"


@pytest.mark.parametrize(
    ("kind", "value", "attributes"),
    [
        ("f4", 1e20, {"missing_value": 1e20}),
        ("f4", -99.9, {"missing_value": "-99.9"}),
        ("f8", netCDF4.default_fillvals["f8"], {}),
        ("i2", 300, {"scale_factor": 0.5, "add_offset": 200.0, "valid_range": [200.0, 300.0]}),
    ],
    ids=["more digits", "text", "copied", "unpacked bounds"],
)
def test_attributes_as_they_are_really_written(kind, value, attributes):
    x = X.astype(kind)
    assert len(read(with_attributes(x, **attributes)).y) == 60

    x[17, 2] = value
    assert MISSING in complaint(with_attributes(x, **attributes))
    assert len(read("a.h5", "data.conventions=basic", "data.check_scale=false").y) == 60


def test_extreme_integers_are_data_where_nothing_says_otherwise():
    x = X.astype("u2")
    x[17, 2] = 65535
    assert_array_equal(read(with_attributes(x)).x[:, 0, 0], x)
    assert read(netcdf("u2", 65535, fill_value=0)).x[17, 0, 0, 2] == 65535
    assert read(netcdf("u1", 255)).x[17, 0, 0, 2] == 255


@pytest.mark.parametrize(
    ("stored", "meant", "word"),
    [("i1", "u1", "true"), (">i2", ">u2", "True"), ("u1", "i1", "false")],
)
def test_unsigned(stored, meant, word):
    x = (X - 50).astype(meant)
    assert_array_equal(read(with_attributes(x.view(stored), _Unsigned=word)).x[:, 0, 0], x)


def test_a_scale_for_each_column_is_not_passed_over():
    assert "scale_factor" in complaint(with_attributes(X, scale_factor=np.arange(1.0, 6)))


@pytest.mark.parametrize("kind", ["i4", "f4", "f8"])
def test_missing_targets_and_groups(kind):
    with netCDF4.Dataset(netcdf("f4"), "a") as file:
        file.createVariable("t", kind, ("sample",))[:50] = Y[:50]
    assert "/t[50] has nan or a missing" in complaint(
        "a.nc", "data.train.target=t", "loss.name=mse"
    )
    if kind == "i4":
        assert "/t[50] is nan or a missing value" in complaint("a.nc", "data.train.target=t")
    split = ["data.split.val=0.3", "data.split.group=t"]
    assert "t[50] is NaN or missing" in complaint("a.nc", *split)


def with_room(rows, written, **options):
    with h5py.File("a.h5", "w") as file:
        for name, array in {"x": X, "y": Y}.items():
            shape = (rows, *array.shape[1:])
            chunks = (options["chunk"], *shape[1:]) if "chunk" in options else None
            dataset = file.create_dataset(
                name, shape, "f4", chunks=chunks, fillvalue=options.get("fill")
            )
            for start in written:
                dataset[start : start + 60] = array
    return "a.h5"


@pytest.mark.parametrize("options", [{}, {"fill": -1}, {"chunk": 35}], ids=str)
def test_rows_at_the_end_that_were_never_written(options):
    message = complaint(with_room(70, [0], **options))
    assert "samples 60 to 69 of /x are blank, as if they were never written" in message


def test_chunks_in_the_middle_that_were_never_written():
    with_room(180, [0, 120], chunk=20)
    assert "samples 60 to 119 of /x were never written" in complaint("a.h5")
    assert "a.h5: samples 60" in complaint(save("b.h5", x=X, y=Y), "data.val.path=a.h5")


def test_inputs_that_were_half_written_beside_whole_targets():
    with h5py.File(save("a.h5", y=np.tile(Y, 2)), "a") as file:
        file.create_dataset("x", (120, 5), "f4")[:60] = X
    assert "samples 60 to 119 of /x are blank" in complaint("a.h5")

    stint(*linear_run(save("b.h5", x=X, y=Y)))
    assert predicted("a.h5")[:60] == predicted("b.h5")


def test_targets_without_storage():
    def write(rows, labels):
        with h5py.File(save("a.h5", x=np.tile(X, (8, 1))), "a") as file:
            file.create_dataset("y", (480,), "i4", chunks=(60,))[rows] = labels
        return "a.h5"

    assert "samples 240 to 479 of /y were never" in complaint(write(slice(240), np.tile(Y, 4)))
    for positives in np.arange(420, 480), np.arange(60), np.array([3, 17, 400]):
        assert_array_equal(np.flatnonzero(read(write(positives, 1)).y), positives)


def test_sorted_counts_and_a_short_pause_may_end_in_zeros():
    counts = np.random.default_rng(0).poisson(0.3, (500, 6))
    counts = counts[np.argsort(-counts.sum(1))]
    for x in counts, np.r_[X, np.zeros((5, 5))]:
        assert_array_equal(read(save("a.h5", x=x, y=x.any(1))).x[:, 0, 0], x)


def test_sound_data_may_end_in_zeros():
    night = np.tile(np.arange(60) >= 30, 4)
    x = np.tile(X, (4, 1)) * ~night[:, None]
    assert len(read(save("a.h5", x=x, y=(~night).astype(int))).y) == 240

    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (60, 10), "f4", chunks=(20, 5))[:, :5] = X
        file["y"] = Y
    assert not read("a.h5").x[..., 5:].any()
