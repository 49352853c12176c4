"""Files that hold tables or arrays under names: .npz, HDF5 records, pandas' frames and Parquet."""

import json
import os
import pickle
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import assert_same_bits, datasets, refusal, stint, write_config
from packing import packed, refused, saved
from tables import evaluated, predicted
from trackers import PYTHON, tool

X = np.random.default_rng(0).normal(size=(40, 3))
Y = np.int64(X[:, 0] > 0)

FRAMES = """
import numpy as np, pandas as pd, warnings
warnings.simplefilter("ignore")
random = np.random.default_rng(0)
moments = pd.Series(pd.to_datetime(random.integers(-10**8, 10**9, 60), unit="s"))
frame = pd.DataFrame({
    "größe €": np.where(np.arange(60) % 9, random.normal(size=60), np.nan),
    "kind": random.choice(["cat", "dog"], 60),
    "count": random.integers(-5, 5, 60).astype("i2"),
    "town": pd.Series(random.choice(["Zürich", "Oslo", None], 60), dtype=object),
    "street": pd.Series(random.choice(["High", "Low"], 60), dtype=object),
    "when": moments.mask(np.arange(60) == 4),
    "there": moments.dt.as_unit("ns").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "flag": random.random(60) > 0.5,
    "other": random.normal(size=60),
})
frame.to_csv("frame.csv", index=False)
frame.index = np.arange(60) * 3
frame.to_parquet("it's a frame.parquet")
frame.to_hdf("fixed.h5", key="a/frame")
frame.to_hdf("blosc.h5", key="frame", format="table", complib="blosc", complevel=5)
frame.to_hdf("table.h5", key="frame", format="table")
coded = frame.astype({"town": "category", "kind": "category"})
coded.to_hdf("coded.h5", key="frame", format="table", data_columns=["town", "count"], nan_rep="-?-")
frame.assign(p=1, q=frame.index).set_index(["p", "q"]).to_hdf("levels.h5", key="f", format="table")
frame.to_hdf("several.h5", key="first", format="table")
frame.drop(columns="kind").to_hdf("several.h5", key="second")
pd.DataFrame({"a": [[1], [2]], "y": [0, 1]}).to_hdf("lists.h5", key="frame")
"""


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    tool("-c", f"import os; os.chdir({str(folder)!r})\n{FRAMES}")
    stint("pack", folder / "frame.csv", "--target", "kind", "-o", folder / "set")
    return folder


def train(run, *overrides):
    sections = {"model": {"name": "mlp", "hidden": [4]}, "train": {"batch": 8, "steps": 3}}
    config = write_config("c.yaml", data={"train": {"path": "set"}}, **sections)
    stint("train", config, f"run.dir={run}", "run.device=cpu", *overrides)


def assert_same_shards(first, second):
    assert Path(first, "shard-00000.h5").read_bytes() == Path(second, "shard-00000.h5").read_bytes()


@pytest.mark.parametrize("name", ["fixed", "blosc", "table", "coded", "levels", "several"])
def test_a_data_frame_packs_as_its_csv_does(frames, name):
    packed(frames / f"{name}.h5", "--target", "kind")
    assert_same_shards("set", frames / "set")


def test_a_data_frame_is_trained_on_scored_and_predicted_in_place(frames):
    train("run", f"data.train.path={frames}/set")
    train("raw", f"data.train.path={frames}/table.h5", "data.train.target=kind")
    assert_same_bits("run", "raw")

    rows = predicted("run", frames / "frame.csv")
    assert rows == predicted("run", frames / "fixed.h5")
    assert "true" not in predicted("run", frames / "several.h5", "--input", "second")[0]
    message = refusal("predict", "run", frames / "several.h5", "-o", "out.csv")
    assert "name one with --input: '/first', '/second'" in message
    scores = evaluated("run", f"data.test.path={frames}/coded.h5")["test"]["metrics"]
    assert scores["accuracy"] == pytest.approx(np.mean([r["true"] == r["predicted"] for r in rows]))


def test_nothing_in_a_pickle_is_run(frames):
    class Maker:
        def __reduce__(self):
            return os.mkdir, ("made",)

    assert "column 'a' a Python object" in refused(frames / "lists.h5", "--target", "y")
    with h5py.File(shutil.copy(frames / "table.h5", "t.h5"), "r+") as file:
        file["frame"].attrs["values_cols"] = np.bytes_(pickle.dumps([Maker()], 0))
    assert "t.h5: /frame " in refused("t.h5", "--target", "kind") and not Path("made").exists()


def test_parquet_gets_a_line_that_converts_it(frames):
    name = shutil.copy(frames / "it's a frame.parquet", ".")
    line = refused(name, "--target", "kind").splitlines()[-1]
    path = f"{PYTHON.parent}:{os.environ['PATH']}"
    subprocess.run(line, shell=True, check=True, env={**os.environ, "PATH": path})
    packed(f"{name}.csv", "--target", "kind")
    assert_same_shards("set", frames / "set")


def test_records_are_read_by_their_fields():
    colour = h5py.enum_dtype({"red": 3, "blue": 7}, "i1")
    kind = [("big", ">u8"), ("at", [("x", "f2"), ("y", ">f8")]), ("v", "i1", 2), ("c", colour)]
    kind += [("fixed", "S4"), ("free", h5py.string_dtype()), ("z", "c8"), ("label", "?")]
    rows = [
        (2**60 + 1, (1.5, np.nan), (1, 2), 3, b"abcd", "été", 1j, True),
        (2**60 + 2, (2.5, 0.1), (3, 4), 7, b"ab", "", 2, False),
    ]
    with h5py.File("t.h5", "w") as file:
        file["group/events"] = np.array(rows, kind)
        file["unrelated"] = X
    found = packed("t.h5", "--target", "label", "--group", "big", "--drop", "z.r,z.i")
    assert found.columns == ["at.x", "at.y", "v_0", "v_1", "c", "fixed", "free"]
    expected = np.float32([[1.5, np.nan, 1, 2, 1, 1, 0], [2.5, 0.1, 3, 4, 0, 0, np.nan]])
    assert np.array_equal(found.x, expected, equal_nan=True) and list(found.y) == [1, 0]

    stored = datasets("set/shard-00000.h5")
    assert [int(group) for group in stored["group"]] == [2**60 + 1, 2**60 + 2]
    categories = [column["categories"] for column in json.loads(stored["table"][0])[4:]]
    assert categories == [["blue", "red"], ["ab", "abcd"], ["été"]]

    assert "its tables are '/group/events'" in refused("t.h5", "--input", "unrelated")
    with h5py.File("plain.h5", "w") as file:
        file["x"] = X
    assert "need no packing" in refused("plain.h5", "--target", "y")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "arrays, options",
    [
        ({"X": X, "y": Y, "notes": np.array([{}])}, []),
        ({"arr_0": np.asfortranarray(X), "arr_1": Y}, []),
        ({"x_test": -X, "y_test": 1 - Y, "x_train": X, "y_train": Y}, ["--input", "x_train"]),
        ({"a": Y, "b": X}, ["--input", "b", "--target", "a"]),
        ({"only": X}, ["--labels", "y.npy"]),
    ],
)
def test_a_npz_packs_as_its_arrays_do(save, arrays, options):
    packed(saved("x.npy", X), "--labels", saved("y.npy", Y), into="expected")
    save("t.npz", **arrays)
    packed("t.npz", *options)
    assert_same_shards("set", "expected")


def test_an_unclear_or_damaged_npz_is_refused():
    np.savez("t.npz", x_train=X, y_train=Y, x_test=X, y_test=Y)
    assert "inputs with --input; its arrays are 'x_train', 'y_train'" in refused("t.npz")
    np.savez("t.npz", x=X)
    assert "labels with --target" in refused("t.npz")
    np.savez("t.npz", x=X, y=Y.astype(object))
    assert "pickled Python objects" in refused("t.npz")

    np.savez("t.npz", x=X, y=Y)
    damaged = bytearray(Path("t.npz").read_bytes())
    damaged[400] ^= 1
    assert "CRC error" in refused(saved("t.npz", bytes(damaged)))


def test_a_npz_is_trained_on_and_predicted_in_place():
    np.savez("t.npz", X=X, y=Y)
    packed("t.npz")
    train("run")
    train("raw", "data.train.path=t.npz")
    assert_same_bits("run", "raw")

    rows = predicted("run", "t.npz")
    assert rows == predicted("run", "set") and [int(row["true"]) for row in rows] == list(Y)
