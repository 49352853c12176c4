"""Writes HDF5 files as users would, and reads what the loader makes of them."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

from harness import BUILD, datasets, refusal, stint, write_config

DUMP = BUILD / "tests/dump_batches"


def save(path, options=None, **arrays):
    """`options` are h5py's for each dataset. Two underscores in a name stand for a slash."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name.replace("__", "/"), data=array, **(options or {}))
    return path


def save_matlab(path, options=None, **arrays):
    """As MATLAB's save -v7.3 does: after a header, with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file["#refs#/a"] = np.zeros((2, 2))
        for name, array in arrays.items():
            dataset = file.create_dataset(name, data=np.asarray(array).T, **(options or {}))
            dataset.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def arguments(path, keys, split, batch, first, end):
    Path("data.yaml").write_text("model: {name: mlp}\n")
    return ["data.yaml", "batches.h5", split, batch, first, end, f"data.train.path={path}", *keys]


def batches(path, *keys, split="train", batch=8, first=0, end=4, ranks=1, **options):
    """What the loader delivers, with all ranks' parts side by side."""
    given = arguments(path, keys, split, batch, first, end)
    done = stint(*given, program=DUMP, ranks=ranks, **options)
    parts = [datasets(f"batches.h5.{rank}" if rank else "batches.h5") for rank in range(ranks)]
    found = {**parts[0], "stderr": done.stderr, "class_names": "null"}
    found.update({name: np.concatenate([part[name] for part in parts], 1) for name in "xy"})
    with h5py.File("batches.h5", "r") as file:
        found.update(file.attrs)
    found["class_names"] = json.loads(found["class_names"])
    return SimpleNamespace(**found)


def read(path, *keys, val=None, most=512):
    """All samples in their order, with targets as they are stored: as a validation set."""
    same = [] if val else [k.replace(".train.", ".val.") for k in keys if ".train." in k]
    keys = [*keys, *same, f"data.val.path={val or path}", "data.standardize_targets=false"]
    found = batches(path, *keys, split="val", batch=most, end=1)
    found.x, found.y = found.x[0, : found.samples[0]], found.y[0, : found.samples[0]]
    return found


def complaint(path, *keys, **options):
    return refusal(*arguments(path, keys, "train", 2, 0, 1), program=DUMP, **options)


def linear_run(path, *keys):
    """The arguments that train a linear model on the set, in the folder `run`."""
    write_config(
        "run.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": path}},
        model={"name": "mlp", "hidden": []},
        train={"epochs": 4, "batch": 16},
    )
    return ["train", "run.yaml", *keys]


def predicted(*arguments):
    """The column `predicted` that the run in the folder `run` gives, as text."""
    stint("predict", "run", *arguments, "-o", "predicted.csv")
    with open("predicted.csv", newline="") as file:
        return [row["predicted"] for row in csv.DictReader(file)]


def assert_same_batches(first, second):
    assert first.x.size > 0
    for name in ("x", "y", "input_mean", "input_deviation", "target_mean", "target_deviation"):
        assert getattr(first, name).tobytes() == getattr(second, name).tobytes(), name
    assert first.fingerprint == second.fingerprint
