"""Writes plain.h5's datasets again, through each of hdf5plugin's filters that stint reads.

It runs in a process of its own, since hdf5plugin changes the HDF5 that h5py and netCDF4 share."""

import h5py
import hdf5plugin

# In place of netCDF's plugins, which HDF5 finds too, and whose Blosc fails on noise.
hdf5plugin.register(force=True)

BLOSC = hdf5plugin.Blosc
FILTERS = {
    **{
        f"blosc-{name}": BLOSC(name)
        for name in ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd")
    },
    "blosc-bits": BLOSC(shuffle=BLOSC.BITSHUFFLE),
    "zstd": hdf5plugin.Zstd(),
    "zstd-shuffled": {**hdf5plugin.Zstd(), "shuffle": True, "fletcher32": True},
    "lz4": hdf5plugin.LZ4(),
    "lz4-blocks": hdf5plugin.LZ4(nbytes=1000),
}

with h5py.File("plain.h5") as plain:
    for name, filters in FILTERS.items():
        with h5py.File(f"{name}.h5", "w") as file:
            file["y"] = plain["y"][()]
            for key in ("x", "noise"):
                values = plain[key][()]
                file.create_dataset(key, data=values, chunks=(7, *values.shape[1:]), **filters)
