"""Inputs are read in place from HDF5 files as other tools write them."""

import os
import re
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import stint
from loading import DUMP, arguments, complaint, read, save, save_matlab

RANDOM = np.random.default_rng(5)
X = RANDOM.integers(0, 100, (45, 6, 7, 3)).astype("f4")
TABLE = RANDOM.normal(size=(45, 9)).astype("f4")
Y = np.arange(45) % 4


def assert_reads(path, *keys, x=X, y=Y):
    found = read(path, *keys)
    assert_array_equal(found.x, x if x.ndim == 4 else x[:, None, None])
    assert_array_equal(found.y, y)
    return found


@pytest.mark.parametrize("kind", "u1 i1 <u2 >u2 >i2 >u4 <i4 >u8 >i8 <f2 >f2 >f4 >f8 g ?".split())
def test_every_type_and_byte_order(kind):
    signed = np.dtype(kind).kind in "if"
    x = (X - 50 if signed else X % 2 if kind == "?" else X).astype(kind)
    found = assert_reads(save("a.h5", x=x, y=Y.astype("i2" if kind == "?" else kind)), x=x)
    assert found.x.dtype == (np.uint8 if kind == "u1" else np.float32)


def test_every_finite_half():
    x = np.arange(65536, dtype="u2").view("f2")
    x = x[np.isfinite(x)].reshape(4, -1)
    assert_reads(save("a.h5", x=x, y=Y[:4]), x=x, y=Y[:4])


FILTERS = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True, "fletcher32": True},
    {"compression": "lzf"},
    {"compression": "lzf", "shuffle": True},
    {"fletcher32": True},
    {"scaleoffset": 0},
]


@pytest.mark.parametrize("filters", FILTERS, ids=str)
@pytest.mark.parametrize("chunks", [(7, 6, 7, 3), (16, 5, 3, 1), (1, 1, 1, 1)], ids=str)
def test_chunks_and_filters(filters, chunks):
    with h5py.File("a.h5", "w", libver=("v110", "v110") if chunks[0] == 7 else None) as file:
        file.create_dataset("x", data=X[:20].astype(">i2"), chunks=chunks, **filters)
        file.create_dataset("y", data=Y[:20], chunks=(11,), maxshape=(None,), **filters)
    assert_reads("a.h5", x=X[:20], y=Y[:20])


def test_chunks_that_lzf_could_not_shrink():
    x = RANDOM.integers(0, 256, X.shape, dtype="u1")
    assert_reads(save("a.h5", {"compression": "lzf"}, x=x, y=Y), x=x)


@pytest.mark.parametrize("filters", FILTERS[:2], ids=str)
@pytest.mark.parametrize("chunks", [(4, 9), (1, 1), None], ids=str)
def test_what_was_never_written_is_refused_or_the_fill_value(filters, chunks):
    x = np.full((300, 9), 2.5, "f4")
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("x", x.shape, "f4", chunks=chunks, fillvalue=2.5, **filters)
        file["y"] = np.arange(300) % 2
        if chunks:
            dataset[10:55] = x[10:55] = TABLE
    assert re.search(r"a.h5: samples 0 to \d+ of /x were never written", complaint("a.h5"))
    assert_reads("a.h5", "data.strict=false", x=x, y=np.arange(300) % 2)


def test_compact_and_external_storage():
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=X, external="raw.bin")
        file.create_dataset("y", data=Y, dcpl=compact)
    assert_reads("a.h5")


@pytest.mark.parametrize("filters", [{}, {"compression": "lzf"}], ids=str)
def test_links(filters):
    save("set/other.hdf", filters, pictures=X)
    with h5py.File("set/a.h5", "w") as file:
        file["kept/here"] = Y
        file["x"] = h5py.ExternalLink("other.hdf", "/pictures")
        file["y"] = h5py.SoftLink("/kept/here")
    assert_reads("set/a.h5")

    os.remove("set/other.hdf")
    assert "/x is a link to something that is gone" in complaint("set/a.h5", "data.train.input=x")


def test_virtual_datasets():
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    for name, part in (("one.h5", slice(0, 20)), ("two.h5", slice(20, 45))):
        save(f"set/{name}", {"compression": "lzf"}, x=X[part])
        layout[part] = h5py.VirtualSource(name, "x", X[part].shape)
    with h5py.File("set/all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = Y
    assert_reads("set/all.h5")

    os.remove("set/two.h5")
    assert "its source x in two.h5 cannot be read" in complaint("set/all.h5")


def test_channels_first_and_flattened_samples():
    first = X.transpose(0, 3, 1, 2)
    assert_reads(save("a.h5", x=first, y=Y))
    assert_reads(save("a.h5", x=first.reshape(45, -1), y=Y), "data.train.shape=[3,6,7]")
    assert_reads(save("a.h5", x=X.reshape(45, -1), y=Y), "data.train.shape=[6,7,3]")
    assert "126 values in a sample, but" in complaint("a.h5", "data.train.shape=[16,16]")
    assert_reads(save("a.h5", x=X[..., 0], y=Y), x=X[..., :1])
    assert_reads(save("a.h5", x=first[:, None], y=Y))
    assert_reads(save("a.h5", x=TABLE[:, 0], y=Y), x=TABLE[:, :1])


def test_channels_that_may_be_first_or_last():
    x = RANDOM.normal(size=(45, 5, 6, 7)).astype("f4")
    assert "set data.train.channels" in complaint(save("a.h5", x=x, y=Y))
    assert_reads("a.h5", "data.train.channels=last", x=x)
    assert_reads("a.h5", "data.train.channels=first", x=x.transpose(0, 2, 3, 1))


def test_rows_take_no_word_on_channels():
    path = save("a.h5", x=TABLE, y=Y)
    assert "remove data.train.channels" in complaint(path, "data.train.channels=first")
    assert "remove data.val.channels" in complaint(
        path, "data.val.path=a.h5", "data.val.channels=last"
    )


def test_tables_that_were_packed_apart_must_have_the_same_columns():
    for name, header in {"a": "size,age", "b": "size,age", "c": "age,size"}.items():
        Path(f"{name}.csv").write_text(f"{header},kind\n" + "1.5,2,cat\n3,4,dog\n" * 10)
        stint("pack", f"{name}.csv", "--target", "kind", "-o", name)

    assert len(read("{a,b}/*.h5").y) == 40
    assert "has 'age' as column 1, where an earlier file has 'size'" in complaint("{a,c}/*.h5")
    assert "where an earlier file has 'size'" in complaint("a", "data.val.path={b,c}/*.h5")

    Path("d.csv").write_text("size,age,kind\n" + "1.5,,cat\n3,4,dog\n" * 10)
    stint("pack", "d.csv", "--target", "kind", "-o", "d")
    assert "join the tables, and pack them as one" in complaint("{a,d}/*.h5")


def test_validation_follows_the_training_set():
    save("a.h5", flat=X.reshape(45, -1), spare=TABLE, kind=Y, age=Y + 1)
    keys = ["data.train.input=flat", "data.train.target=kind", "data.train.shape=[6,7,3]"]
    found = read(
        "a.h5", *keys, val=save("b.h5", flat=X[:9].reshape(9, -1), kind=Y[:9], age=Y[1:10])
    )
    assert_array_equal(found.x, X[:9])
    assert_array_equal(found.y, Y[:9])


@pytest.mark.parametrize("filters", FILTERS[:2], ids=str)
def test_matlab(filters):
    column = (Y + 1.0)[:, None]
    found = assert_reads(save_matlab("a.mat", filters, A=X.transpose(1, 2, 3, 0), b=column))
    assert found.class_names == ["1", "2", "3", "4"]

    assert_reads(save_matlab("a.mat", filters, A=TABLE.astype("f8"), b=column), x=TABLE)
    assert_reads(save_matlab("a.mat", filters, A=TABLE.T, b=column.T), x=TABLE)
    assert_reads(save_matlab("a.mat", filters, X=TABLE, Y=np.eye(4)[Y]), x=TABLE)
    assert_reads(save_matlab("a.mat", filters, A=TABLE[:9], b=column[:9]), x=TABLE[:9], y=Y[:9])

    save_matlab("a.mat", filters, A=X.reshape(45, -1, order="F"), b=column)
    assert_reads("a.mat", "data.train.shape=[6,7,3]")


def test_netcdf_with_packed_and_missing_values():
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, size in (("time", None), ("lat", 6), ("lon", 7), ("band", 3)):
            file.createDimension(name, size)
        file.createVariable("time", "f8", ("time",))[:] = np.arange(45)
        field = file.createVariable("t2m", "i2", tuple(file.dimensions), zlib=True, fill_value=-999)
        field.scale_factor, field.add_offset = 0.5, 10.0
        field[:] = X
        file.createVariable("storm", "i1", ("time",))[:] = Y
    assert "inputs from /t2m, targets from /storm" in assert_reads("a.nc").stderr

    with netCDF4.Dataset("a.nc", "a") as file:
        file["t2m"][17, 0, 1, 2] = np.ma.masked
    assert "a.nc: /t2m[17] has NaN or a missing value as its value 5" in complaint("a.nc")


def test_the_only_sensible_datasets_are_found():
    assert_reads(save("a.h5", pictures=X, kinds=Y, version=3, mean=X[0, 0, 0]))
    assert_reads(save("a.h5", pictures=X, kinds=np.eye(4)[Y]))
    assert_reads(save("a.h5", g__images=X, g__labels=Y, g__ids=np.arange(45)))
    assert_reads(save("a.h5", a__m=X, a__k=Y, b__m=X + 1, b__k=Y[::-1]), "data.train.input=/a/m")
    assert_reads(save("a.h5", set_x=X, set_y=Y[None]))


def test_ambiguous_datasets_are_listed():
    save("a.h5", train__data=X, train__target=Y, test__data=X[:9], test__target=Y[:9])
    message = complaint("a.h5")
    assert "set data.train.input and data.train.target" in message
    assert "/train/data  45 x 6 x 7 x 3" in message and "/test/target  9" in message

    assert "/test/data" in complaint("a.h5", "data.train.input=/trian/data")
    assert "set data.val.input" in complaint(
        "a.h5", "data.train.input=/train/data", "data.val.path=a.h5"
    )
    assert "holds the targets" in complaint(save("a.h5", images=X, age=Y, sex=Y % 2))


def test_folders_and_globs_are_in_natural_order():
    for index, part in ((2, slice(0, 20)), (10, slice(20, 44)), (11, slice(44, 45))):
        save(f"set/part{index}.hdf5", x=X[part].astype("f8" if index == 10 else "f4"), y=Y[part])
    save("set/part1.hdf5", x=np.zeros(0), y=np.zeros(0))
    Path("set/._part2.hdf5").write_text("left by a Mac")
    Path("set/README.txt").write_text("notes")
    assert_reads("set")
    assert_reads("set/part*.hdf5")


def test_what_is_no_data_is_named():
    Path("empty").mkdir()
    Path("pointer.h5").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    Path("half.h5").write_bytes(Path(save("a.h5", x=X, y=Y)).read_bytes()[:9000])
    assert "no such file or folder; check data.train.path" in complaint("gone")
    assert "no file matches" in complaint("gone*.h5")
    assert "holds no HDF5 files" in complaint("empty")
    assert "Git LFS pointer" in complaint("pointer.h5")
    assert "truncated" in complaint("half.h5")
    Path("table.csv").write_text("x,y\n1,0\n")
    assert "stint pack" in complaint("table.csv")
    assert "has no samples" in complaint(save("a.h5", x=X[:0], y=Y[:0]))
    assert "45 samples, but /y has 44" in complaint(save("a.h5", x=X, y=Y[1:]))
    assert "holds records" in complaint(save("a.h5", x=X.astype("c8"), y=Y))
    assert "data.val.path is not set" in complaint(save("a.h5", x=X, y=Y), "data.val.input=x")

    Path("empty/shard-00001.h5.partial").touch()
    assert "interrupted" in complaint("empty")


def test_the_newest_format_is_read_or_named():
    with h5py.File("a.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=X, compression="gzip")
        file["y"], file["spare"] = Y, TABLE

    # Which of the two depends on whether h5py's HDF5 is newer than stint's.
    found = stint(*arguments("a.h5", [], "train", 2, 0, 1), program=DUMP, status=None)
    if found.returncode == 0:
        assert_reads("a.h5")
    else:
        assert "/x is damaged, or in a newer format" in complaint("a.h5")


def test_an_unknown_filter_is_named():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", X.shape, "f4", compression=32013, allow_unknown_filter=True)
        file["y"] = Y
    message = complaint("a.h5")
    assert "/x is compressed with filter 32013 (ZFP)" in message
    assert "set HDF5_PLUGIN_PATH" in message


@pytest.mark.parametrize("filters", [{"compression": "gzip"}, {"fletcher32": True}], ids=str)
def test_a_damaged_chunk_is_named(filters):
    with h5py.File("a.h5", "w") as file:
        file["y"] = Y
        chunk = file.create_dataset("x", data=TABLE, chunks=(10, 9), **filters).id.get_chunk_info(2)
    damaged = bytearray(Path("a.h5").read_bytes())
    damaged[chunk.byte_offset + 40] ^= 1
    Path("a.h5").write_bytes(damaged)
    assert "a.h5: /x is damaged in samples 20 to 29" in complaint("a.h5")


def test_an_infinite_input_is_named():
    x = TABLE.copy()
    x[33, 4] = np.inf
    save("set/a.h5", x=TABLE, y=Y)
    save("set/b.h5", x=x, y=Y)
    assert "set/b.h5: /x[33] has infinity as its value 4" in complaint("set")


def test_shards_and_splits_must_be_alike():
    save("set/a.h5", x=X, y=Y)
    save("set/b.h5", x=X[:, :5], y=Y)
    assert "set/b.h5: /x has samples of 5 x 7 x 3, but they are 6 x 7 x 3 in" in complaint("set")
    assert "5 x 7 x 3, but the training set" in complaint("set/a.h5", "data.val.path=set/b.h5")

    save("set/b.h5", x=X.astype("u1"), y=Y)
    assert "set/b.h5: /x is uint8, but it is not in set/a.h5" in complaint("set")
    assert "has uint8 samples" in complaint("set/a.h5", "data.val.path=set/b.h5")


def test_a_missing_shard_is_noticed():
    for index in (0, 2):
        with h5py.File(save(f"set/shard-{index:05}.h5", x=X, y=Y), "a") as file:
            file.attrs.update(format="stint-shard", version=1, shard=index, shards=3)
    assert "2 of its 3 shards: shard-00001.h5 is missing" in complaint("set")
    assert_reads("set/shard-00002.h5")
