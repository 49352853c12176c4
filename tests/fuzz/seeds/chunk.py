"""Chunks as h5py stores them, each after the byte that picks its filters."""

import io
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

pipelines = [
    (0, "u1", {"compression": "lzf"}),
    (1, "f4", {"compression": "lzf", "shuffle": True}),
    (2, "f8", {"compression": "gzip", "shuffle": True, "fletcher32": True}),
    *[(4, "f4", hdf5plugin.Blosc(name)) for name in ("blosclz", "lz4", "snappy", "zlib", "zstd")],
    (5, "f4", hdf5plugin.LZ4(nbytes=700)),
    (6, "f4", hdf5plugin.Zstd()),
    (7, "u2", {**hdf5plugin.Zstd(), "shuffle": True, "fletcher32": True}),
]
with h5py.File(io.BytesIO(), "w") as file:
    for index, (choice, kind, filters) in enumerate(pipelines):
        for period in (1, 7, 60):
            values = (np.arange(400) % period).astype(kind)
            name = f"{index}-{period}"
            dataset = file.create_dataset(name, data=values, chunks=values.shape, **filters)
            Path(name).write_bytes(bytes([choice]) + dataset.id.read_direct_chunk((0,))[1])
