"""Chunks that Blosc, Zstandard or LZ4 compressed are read without HDF5's plugins."""

import shutil
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import ROOT
from loading import complaint, read, save

X = np.random.default_rng(5).integers(0, 4, (20, 6, 7, 3)).repeat(2, 2).astype("f4")
NOISE = np.random.default_rng(1).integers(0, 256, X.shape, "u1")
Y = np.arange(20) % 4
BLOSCS = [f"blosc-{name}" for name in "blosclz lz4 lz4hc snappy zlib zstd bits".split()]
KEYS = ("data.train.input=x", "data.train.target=y")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filtered")
    save(folder / "plain.h5", x=X, noise=NOISE, y=Y)
    script = ROOT / "tests/support/write_filtered.py"
    subprocess.run([sys.executable, script], cwd=folder, check=True)
    return folder


@pytest.fixture
def files(written, name, monkeypatch):
    """a.h5, and a virtual dataset of it, which HDF5 reads itself."""
    monkeypatch.setenv("HDF5_PLUGIN_PATH", "nowhere")
    shutil.copy(written / f"{name}.h5", "a.h5")
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("a.h5", "x", X.shape)
    with h5py.File(save("virtual.h5", y=Y), "a") as file:
        file.create_virtual_dataset("x", layout)


@pytest.mark.parametrize("name", [*BLOSCS, "zstd", "zstd-shuffled", "lz4", "lz4-blocks"])
def test_what_hdf5plugin_writes(files):
    with h5py.File("a.h5") as file:
        assert file["x"].id.get_storage_size() < X.nbytes
    assert_array_equal(read("a.h5", *KEYS).x, X)
    assert_array_equal(read("virtual.h5").x, X)
    assert_array_equal(read("a.h5", "data.train.input=noise", KEYS[1]).x, NOISE)


@pytest.mark.parametrize("compression", ["zstd", "blosc_lz4", "blosc_zstd"])
def test_what_netcdf_writes(compression, monkeypatch):
    with netCDF4.Dataset("a.nc", "w") as file:
        for axis, extent in zip("nhwc", X.shape, strict=True):
            file.createDimension(axis, extent)
        file.createVariable("x", "f4", tuple("nhwc"), compression=compression)[:] = X
        file.createVariable("y", "i4", ("n",))[:] = Y
    with h5py.File("a.nc") as file:
        assert file["x"].id.get_storage_size() < X.nbytes
    monkeypatch.setenv("HDF5_PLUGIN_PATH", "nowhere")
    assert_array_equal(read("a.nc", *KEYS).x, X)


@pytest.mark.parametrize("name", ["blosc-lz4", "zstd", "lz4-blocks"])
@pytest.mark.parametrize("first", [0, 4, 16], ids="from byte {}".format)
def test_a_damaged_chunk_is_named(files, first):
    with h5py.File("a.h5") as file:
        chunk = file["x"].id.get_chunk_info(1)
    with open("a.h5", "r+b") as file:
        file.seek(chunk.byte_offset + first)
        file.write(b"\xff" * (chunk.size - first))
    assert "a.h5: /x is damaged in samples 7 to 13" in complaint("a.h5", *KEYS)
    assert "virtual.h5: /x is damaged" in complaint("virtual.h5")
