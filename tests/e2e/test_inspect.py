"""stint inspect, on shards, users' own files and checkpoints."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from harness import refusal, status_of, stint
from packing import packed, saved


def lines(*arguments):
    return [" ".join(line.split()) for line in stint("inspect", *arguments).stdout.splitlines()]


def flip(path, offset):
    contents = bytearray(Path(path).read_bytes())
    contents[offset] ^= 1
    Path(path).write_bytes(contents)


def offset_of(path, dataset):
    with h5py.File(path, "r") as file:
        return file[dataset].id.get_offset()


@pytest.fixture
def shards():
    saved("x.npy", np.zeros((8, 5, 6, 3), "u1"))
    saved("y.npy", np.array(["cat", "dog", "dog", "dog"] * 2))
    assert packed("x.npy", "--labels", "y.npy", "--shard-size", 0.0002).shards == 4
    return sorted(Path("set").iterdir())


def test_shards_are_described(shards):
    found = lines("set", "--verify")
    assert found[0] == "samples 8" and found[1].startswith("files 4, ")
    assert found[2:4] == ["input /x: 5 x 6 x 3 uint8", "target /y: 2 classes"]
    assert found[4] == "verified every checksum matches"
    assert found[-2:] == ["0 2 25.0% cat", "1 6 75.0% dog"]
    assert lines(shards[1], "--verify")[0] == "samples 2"


def test_pictures_and_real_values_are_described():
    Path("photos/a").mkdir(parents=True)
    for side in (8, 9):
        Image.new("L", (side, side)).save(f"photos/a/{side}.png")
    packed("photos")
    assert "input /encoded: JPEG or PNG of various sizes, grey" in lines("set", "--verify")

    packed(saved("t.csv", "a,b,y\n1,2,0.5\n"), "--target", "y", into="table")
    assert lines("table")[2:] == ["input /x: 2 float32", "target /y: 1 real value"]


def test_verify_names_every_damaged_shard_and_dataset(shards):
    flip(shards[0], offset_of(shards[0], "x") + 7)
    assert lines("set")[0] == "samples 8"
    flip(shards[1], shards[1].read_bytes().index(b"dog"))
    shards[3].write_bytes(shards[3].read_bytes()[:-1])

    assert refusal("inspect", "set", "--verify").splitlines() == [
        "stint: set: 3 of 4 files are damaged; copy them again, or pack anew:",
        "  set/shard-00000.h5: /x does not match its checksum",
        "  set/shard-00001.h5: /class_names does not match its checksum",
        "  set/shard-00003.h5 is a truncated or damaged HDF5 file, or its writer has not "
        "closed it; wait for that, or copy it again",
    ]


def test_a_missing_shard_is_named(shards):
    shards[2].unlink()
    assert "shard-00002.h5 is missing" in refusal("inspect", "set", "--verify")


def test_a_users_own_file():
    with h5py.File("own.h5", "w") as file:
        for name in ("left", "right"):
            file.create_dataset(name, data=np.arange(400.0).reshape(100, 4), compression="gzip")
        file["kind"] = np.arange(100).clip(0, 49)
        chunk = file["left"].id.get_chunk_info(0)

    message = refusal("inspect", "own.h5")
    assert "/right" in message and "--input" in message and "data.train" not in message

    chosen = "own.h5", "--input", "left", "--target", "kind"
    found = lines(*chosen, "--verify")
    assert found[4].startswith("verified every sample can be read")
    assert found[-3:-1] == ["49 51 51.0% (the commonest)", "0 1 1.0% (the rarest)"]
    assert "48 1 1.0%" in lines(*chosen, "--all")

    flip("own.h5", chunk.byte_offset + chunk.size // 2)
    assert "/left" in refusal("inspect", *chosen, "--verify")


def test_a_checkpoint(toy):
    stint("train", toy, "train.steps=2")
    found = lines("run/last.h5")
    assert "step 2" in found and f"digest {status_of('run')['digest']}" in found

    with h5py.File("run/last.h5", "r") as file:
        names = []
        file["model"].visit(names.append)
    flip("run/last.h5", offset_of("run/last.h5", f"model/{names[-1]}"))
    assert "fails its checksum" in refusal("inspect", "run/last.h5", "--verify")
