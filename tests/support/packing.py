"""Packs as a user would, and reads the shards back."""

import resource
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np

from harness import refusal, stint


def read_set(folder):
    """A packed set's datasets with all its shards joined, and its first shard's attributes."""
    joined = {"x": [], "y": [], "names": [], "files": []}
    paths = sorted(Path(folder).iterdir())
    for index, path in reversed(list(enumerate(paths))):
        assert path.name == f"shard-{index:05}.h5"
        with h5py.File(path, "r") as file:
            whole = dict(file.attrs)
            assert (whole["shard"], whole["shards"]) == (index, len(paths))
            for name in ("class_names", "columns"):
                whole[name] = list(file[name].asstr()) if name in file else None

            joined["y"].insert(0, file["y"][()])
            if "x" in file:
                joined["x"].insert(0, file["x"][()])
            else:
                encoded, offsets = file["encoded"][()].tobytes(), file["offsets"][()]
                joined["files"][:0] = [encoded[a:b] for a, b in zip(offsets, offsets[1:])]
                joined["names"][:0] = file["names"].asstr()

    joined.update({name: np.concatenate(joined[name]) for name in "xy" if joined[name]})
    return SimpleNamespace(**whole, **joined)


def packed(*arguments, into="set", **options):
    done = stint("pack", *arguments, "-o", into, **options)
    result = read_set(into)
    result.stdout, result.stderr = done.stdout, done.stderr
    return result


def refused(*arguments, **options):
    """The message with which packing refuses, having left nothing behind."""
    message = refusal("pack", *arguments, "-o", "refused", **options)
    assert not Path("refused").exists()
    return message


def saved(name, contents):
    """Writes text, bytes or an array to a file, and returns its name."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, np.ndarray):
        np.save(name, contents)
    else:
        Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def data_limit(megabytes):
    """Options for stint() that cap the memory it may allocate."""
    limit = (megabytes * 10**6,) * 2
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, limit)}
