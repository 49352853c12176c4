"""Small tables, on which a run takes a moment, and what tests ask of such runs."""

import csv
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import yaml

from harness import ROOT, stint, write_config, write_shard


def noise(rows=120, seed=0, columns=12):
    """Two even classes that have nothing to do with the inputs, so training soon does harm."""
    random = np.random.default_rng(seed)
    return np.float32(random.normal(size=(rows, columns))), random.permutation(rows) % 2


def write_table_run(x, y, name="table.yaml", **sections):
    """Without other sections, 10 epochs that validate on a third of the rows."""
    write_shard("table.h5", x, y)
    usual = {
        "run": {"dir": "run", "device": "cpu", "threads": 1},
        "data": {"train": {"path": "table.h5"}, "split": {"val": len(x) // 3}},
        "model": {"name": "mlp", "hidden": [32]},
        "train": {"epochs": 10, "batch": 20},
        "optimizer": {"name": "adam", "lr": 0.02},
    }
    return write_config(name, **usual | sections)


def stored_config(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


def step_of(checkpoint):
    with h5py.File(checkpoint) as file:
        return file.attrs["step"]


def evaluated(*arguments):
    return json.loads(stint("eval", *arguments, "--json").stdout)


def predicted(*arguments):
    """The rows of the CSV that stint predict writes."""
    stint("predict", *arguments, "-o", "out.csv")
    with open("out.csv", newline="") as file:
        return list(csv.DictReader(file))


def copy_old_runs():
    """Commit 4b950cb made each folder with `stint train NAME.yaml run.dir=NAME --stop-after 10`,
    and export.safetensors from `uneven`. A tenth of the samples in data.h5 have class 1."""
    shutil.copytree(ROOT / "tests/fixtures/version-1/choosing", ".", dirs_exist_ok=True)
