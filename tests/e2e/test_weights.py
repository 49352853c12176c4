"""model.weights, data.mean and data.std, and stint export."""

import json
import pickle
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from harness import assert_same_bits, datasets, refusal, status_of, stint, write_config, write_shard

FILE = "model.safetensors"
FROM_FILE = f"model.weights={FILE}"


def group_of(checkpoint, group):
    found = datasets(checkpoint).items()
    return {name.split("/")[1]: values for name, values in found if name.startswith(group + "/")}


def metadata_of(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()


def assert_equal_states(first, second):
    assert first and first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name, strict=False)
        assert first[name].shape == second[name].shape


def start_of(config, *overrides):
    """The checkpoint of a new run before its first step, and what stint said."""
    shutil.rmtree("run", ignore_errors=True)
    said = stint("train", config, "--stop-after=0", *overrides, status=75).stderr
    return Path("run/last.h5"), said


def parameters(state):
    return {name: values for name, values in state.items() if values.dtype != np.int64}


@pytest.fixture
def weights(unbroken):
    return {name: np.asarray(v) for name, v in group_of(unbroken / "last.h5", "model").items()}


def test_an_export_has_the_weights_and_how_to_use_them(unbroken, weights):
    shutil.copy(unbroken / "last.h5", "alone.h5")
    stint("export", unbroken, "-o", FILE)
    stint("export", "alone.h5", "-o", "other.safetensors")
    assert Path(FILE).read_bytes() == Path("other.safetensors").read_bytes()
    assert_equal_states(load_file(FILE), weights)
    assert load_file(FILE)["bn1.num_batches_tracked"].dtype == np.int64

    metadata, data = metadata_of(FILE), group_of("alone.h5", "data")
    assert json.loads(metadata["input_shape"]) == [1, 12, 12]
    assert (metadata["input_scale"], metadata["step"], metadata["format"]) == ("255", "24", "pt")
    assert json.loads(metadata["mean"]) == pytest.approx(data["input_mean"] / 255)
    assert json.loads(metadata["std"]) == pytest.approx(data["input_deviation"] / 255)


def test_export_chooses_among_a_runs_weights(toy):
    stint("train", toy, "optimizer.ema_decay=0.5", "--stop-after=11", status=75)
    for flags, checkpoint, group in [
        (["--last"], "last.h5", "ema"),
        ([], "best.h5", "ema"),
        (["--ema"], "best.h5", "ema"),
        (["--no-ema"], "best.h5", "model"),
        (["--best"], "best.h5", "ema"),
    ]:
        stint("export", "run", "-o", FILE, *flags)
        assert_equal_states(load_file(FILE), group_of(f"run/{checkpoint}", group))
        assert metadata_of(FILE)["weights"] == group
    assert metadata_of(FILE)["step"] == "8"


def test_export_refuses_and_loses_nothing(unbroken):
    shutil.copytree(unbroken, "run")
    shutil.copy("run/last.h5", "renamed.safetensors")
    Path("cut.h5").write_bytes(Path("run/last.h5").read_bytes()[:5000])
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    for arguments, words in [
        (["run", "-o", "run/last.h5"], "does not end in .safetensors"),
        (["renamed.safetensors", "-o", "renamed.safetensors"], "is a checkpoint"),
        (["run", "-o", "run"], "is a folder"),
        (["run", "-o", f"nowhere/{FILE}"], "no folder nowhere"),
        (["run"], "with -o"),
        (["run", "-o", FILE, "--best", "--last"], "exclude each other"),
        (["run", "-o", FILE, "--ema"], "no moving average"),
        (["run/last.h5", "-o", FILE, "--best"], "name the run's folder"),
        (["run/metrics.h5", "-o", FILE], "not a stint-checkpoint"),
        (["cut.h5", "-o", FILE], "truncated"),
        ([".", "-o", FILE], "not a run's"),
        (["absent", "-o", FILE], "No such file"),
    ]:
        assert words in refusal("export", *arguments)
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def statistics_in(checkpoint):
    data = group_of(checkpoint, "data")
    return {name: data[name] for name in data if name.startswith(("input_", "target_"))}


def test_stints_own_weights_bring_their_statistics(toy, unbroken, weights):
    stint("export", unbroken, "-o", FILE)
    other_data = f"data.train.path={toy.parent}/val"
    theirs = statistics_in(unbroken / "last.h5")

    for source in (FILE, unbroken, unbroken / "last.h5"):
        start, said = start_of(toy, other_data, f"model.weights={source}")
        assert_equal_states(parameters(group_of(start, "model")), parameters(weights))
        assert_equal_states(statistics_in(start), theirs)
        assert "warning" not in said

    start, _ = start_of(toy, FROM_FILE, "data.mean=[0.2]", "data.std=[0.4]")
    data = group_of(start, "data")
    assert (data["input_mean"], data["input_deviation"]) == (51, 102)

    start, _ = start_of(toy, FROM_FILE, "data.standardize_inputs=false")
    assert group_of(start, "data")["input_mean"] == 0


def test_a_regression_keeps_the_scale_of_its_targets():
    x = np.random.default_rng(0).normal(size=(32, 3)).astype(np.float32)
    write_shard("first.h5", x, x[:, :1] * 10 + 100)
    write_shard("second.h5", x + 1, x[:, :1] * 3)
    sections = {"data": {"train": {"path": "first.h5"}}, "train": {"batch": 16, "steps": 1}}
    config = write_config("table.yaml", model={"name": "mlp"}, **sections)
    stint("train", config, "run.dir=first")

    start, _ = start_of(config, "run.dir=run", "model.weights=first", "data.train.path=second.h5")
    assert_equal_states(statistics_in(start), statistics_in("first/last.h5"))


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.module."])
def test_a_wrappers_prefix_is_ignored(toy, weights, prefix):
    save_file({prefix + name: values for name, values in weights.items()}, FILE)
    start, said = start_of(toy, FROM_FILE)
    assert_equal_states(parameters(group_of(start, "model")), parameters(weights))
    assert f"'{prefix}'" in said
    assert "set data.mean and data.std" in said


def test_a_head_of_another_size_starts_anew(toy, weights):
    fresh = group_of(start_of(toy)[0], "model")
    head = {"fc2.weight": np.ones((9, 128), np.float32), "fc2.bias": np.ones(9, np.float32)}
    save_file(weights | head, FILE)

    start, said = start_of(toy, FROM_FILE)
    expected = weights | {name: fresh[name] for name in head}
    assert_equal_states(parameters(group_of(start, "model")), parameters(expected))
    assert "has 9 outputs and the data has 4, so the head is initialised anew" in said


@pytest.mark.parametrize("command", ["check", "train"])
def test_other_differences_are_listed(toy, weights, command):
    weights["norm.bias"] = weights.pop("bn1.bias")
    weights["conv1.weight"] = np.zeros((32, 3, 3, 3), np.float32)
    weights["fc2.weight"] = np.zeros((9, 100), np.float32)
    weights["fc1.bias"] = np.zeros(128, np.int64)
    save_file(weights, FILE)

    message = refusal(command, toy, FROM_FILE)
    assert "missing: bn1.bias\n" in message
    assert "unexpected: norm.bias\n" in message
    assert "conv1.weight is [32, 3, 3, 3] but must be [32, 1, 3, 3]" in message
    assert "fc2.weight is [9, 100] but must be [4, 128]" in message
    assert "fc1.bias is integers [128]" in message
    assert not Path("run").exists()


@pytest.mark.parametrize("value", [np.float16("nan"), np.float32("inf"), np.float64(1e300)])
def test_weights_that_are_not_finite_are_refused(toy, weights, value):
    save_file(weights | {"bn2.bias": np.full(64, value)}, FILE)
    assert "bn2.bias has values that are not finite" in refusal("check", toy, FROM_FILE)


def framed(header, values=b""):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + values


def entry(shape, begin, end, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def test_other_files_are_named_for_what_they_are(toy, unbroken, weights):
    save_file(weights, FILE)
    whole = Path(FILE).read_bytes()
    with zipfile.ZipFile("model.pth", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))

    for contents, words in [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (Path("model.pth").read_bytes(), "holds no state dict"),
        (pickle.dumps({"fc.bias": [0.0]}, protocol=2), "is a pickle"),
        (b"<!doctype html><html></html>", "web page"),
        (b"", "is empty"),
        (whole[:5], "truncated"),
        (whole[:100], "truncated"),
        (whole[:-1], "truncated"),
        (whole + b"\0", "after its last tensor"),
        ((unbroken / "last.h5").read_bytes()[:9000], "not a whole stint checkpoint"),
        (struct.pack("<Q", 1 << 60) + b"{}", "limit of 10"),
        (framed('{"a":' + "[" * 100_000), "in its header"),
        (framed({}), "no tensors"),
        (framed({"a": entry([2], 0, 4)}, bytes(4)), "do not fit its shape"),
        (framed({"a": entry([1 << 62, 4], 0, 0)}), "has no shape"),
        (framed({"a": entry([1 << 40], 0, 4 << 40)}), "truncated"),
        (framed({"a": entry([1], 0, 4), "b": entry([1], 0, 4)}, bytes(4)), "does not begin"),
        (framed({"a": entry([4], 0, 4, "F8_E4M3")}, bytes(4)), "has the type F8_E4M3"),
    ]:
        Path(FILE).write_bytes(contents)
        assert words in refusal("check", toy, FROM_FILE)

    Path(FILE).unlink()
    assert "is a folder, but not a run's" in refusal("check", toy, "model.weights=.")
    assert "No such file" in refusal("check", toy, "model.weights=absent")


def test_every_finite_half_is_read_exactly():
    write_shard("wide.h5", np.zeros((2, 1 << 15), np.float32), np.arange(2))
    sections = {"data": {"train": {"path": "wide.h5"}}, "train": {"batch": 2}}
    config = write_config("wide.yaml", model={"name": "mlp", "hidden": []}, **sections)
    bits = np.arange(1 << 16, dtype=np.uint32).reshape(2, -1)
    bias = np.array([1 / 3, -1e-3])

    for dtype, values in [
        ("F16", bits.astype(np.uint16).view(np.float16).astype(np.float32)),
        ("BF16", (bits << 16).view(np.float32)),
    ]:
        finite = np.isfinite(values)
        header = {
            "fc1.bias": entry([2], 0, 16, "F64"),
            "fc1.weight": entry(bits.shape, 16, 16 + 2 * bits.size, dtype),
        }
        stored = np.where(finite, bits, 0).astype(np.uint16)
        Path(FILE).write_bytes(framed(header, bias.tobytes() + stored.tobytes()))

        state = group_of(start_of(config, "run.dir=run", FROM_FILE)[0], "model")
        assert state["fc1.weight"].tobytes() == np.where(finite, values, np.float32(0)).tobytes()
        assert state["fc1.bias"].tobytes() == bias.astype(np.float32).tobytes()


@pytest.mark.parametrize(
    "overrides, words",
    [
        (["data.mean=[0.5]"], "go together"),
        (["data.mean=[0.5,0.5,0.5]", "data.std=[1]"], "has 3 values, but a sample has 1 channel"),
        (["data.mean=[123.7]", "data.std=[58.4]"], "bytes count as 0 to 1"),
        (["data.mean=[0.5]", "data.std=[0]"], "above 0"),
        (["data.mean=[0.5]", "data.std=[1]", "data.standardize_inputs=false"], "only with"),
    ],
)
def test_statistics_that_cannot_be_meant(toy, overrides, words):
    assert words in refusal("check", toy, *overrides)


@pytest.mark.slow
def test_the_same_bits_on_three_ranks_and_once_the_file_is_gone(toy, unbroken):
    stint("export", unbroken, "-o", FILE)
    recipe = [toy, FROM_FILE, f"data.train.path={toy.parent}/val", "run.seed=5"]
    stint("train", *recipe, "run.dir=whole")
    stint("train", *recipe, "--stop-after=2", ranks=3, status=None)
    assert status_of("run")["step"] == 2

    Path(FILE).unlink()
    stint("check", *recipe)
    stint("train", "run/config.yaml")
    assert_same_bits("whole", "run")
