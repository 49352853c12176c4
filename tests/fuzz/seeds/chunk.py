"""Chunks as h5py stores them, each after the byte that picks its filters."""

import io
from pathlib import Path

import h5py
import numpy as np

pipelines = [
    ("u1", {"compression": "lzf"}),
    ("f4", {"compression": "lzf", "shuffle": True}),
    ("f8", {"compression": "gzip", "shuffle": True, "fletcher32": True}),
]
with h5py.File(io.BytesIO(), "w") as file:
    for index, (kind, filters) in enumerate(pipelines):
        for period in (1, 7, 60):
            values = (np.arange(400) % period).astype(kind)
            name = f"{index}-{period}"
            dataset = file.create_dataset(name, data=values, chunks=values.shape, **filters)
            Path(name).write_bytes(bytes([index]) + dataset.id.read_direct_chunk((0,))[1])
