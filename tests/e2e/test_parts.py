"""Checkpoints in parts: what one file holds, whole or absent, and read by every command."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from faulting import faults, wait_for
from harness import (
    BUILD,
    STINT,
    assert_same_bits,
    datasets,
    parts_in,
    parts_named_in,
    parts_of,
    refusal,
    status_of,
    stint,
    training,
    write_config,
    write_shard,
)

IN_PARTS = "checkpoint.parts_above=64K"


def same_values(first, second):
    first, second = datasets(first), datasets(second)
    return first.keys() == second.keys() and all(
        first[name].tobytes() == second[name].tobytes() for name in first
    )


@pytest.fixture(scope="module")
def rich(toy, tmp_path_factory):
    """The toy run with two moments, a moving average and a test set."""
    folder = tmp_path_factory.mktemp("rich")
    return write_config(
        folder / "rich.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={
            "train": {"path": toy.parent / "train"},
            "val": {"path": toy.parent / "val"},
            "test": {"path": toy.parent / "val"},
        },
        model={"name": "cnn"},
        train={"epochs": 2, "batch": 32, "micro_batch": 4},
        optimizer={"name": "adamw", "ema_decay": 0.9},
        checkpoint={"every_steps": 5},
    )


@pytest.fixture(scope="module")
def single(rich):
    stint("train", rich, f"run.dir={rich.parent}/single")
    return rich.parent / "single"


@pytest.fixture(scope="module")
def split(rich):
    stint("train", rich, f"run.dir={rich.parent}/split", IN_PARTS)
    return rich.parent / "split"


def test_parts_hold_what_one_file_does(single, split):
    assert not (single / "parts").exists() and len(parts_of(split / "last.h5")) > 8
    assert_same_bits(single, split)
    for name in ("last.h5", "best.h5", "checkpoints/step-000000015.h5"):
        assert same_values(single / name, split / name)
        with h5py.File(single / name) as whole, h5py.File(split / name) as index:
            assert dict(index.attrs) == dict(whole.attrs) | {"version": 4}
    assert status_of(split)["digest"] == status_of(single)["digest"]
    assert parts_in(split) == parts_named_in(split)


def test_a_moved_run_opens_from_anywhere_and_with_hdf5s_tools(single, split, monkeypatch):
    shutil.copytree(split, "100% copy")
    moved = Path("100% copy").rename("moved").resolve()
    monkeypatch.chdir("/")

    for name in ("last.h5", "checkpoints/step-000000016.h5"):
        assert same_values(moved / name, single / name)
    joined = moved.parent / "joined.h5"
    subprocess.run(["h5repack", "--layout=CONTI", moved / "last.h5", joined], check=True)
    shutil.rmtree(moved)
    stint("compare", joined, single / "last.h5")


@pytest.mark.slow
def test_the_files_do_not_depend_on_the_ranks_or_the_mode(rich, split):
    stint("train", rich, IN_PARTS, "--stop-after", 3, ranks=3, status=75)
    stint("train", rich, "train.shard=optimizer", "--stop-after", 3, ranks=2, status=75)
    assert not parts_of("run/last.h5")
    stint("train", rich, IN_PARTS, "train.shard=optimizer", "--stop-after", 3, ranks=2, status=75)
    stint("train", rich, IN_PARTS, "train.shard=all", ranks=4)

    assert_same_bits("run", split)
    assert parts_in("run") == parts_in(split)
    for name in ["last.h5", "best.h5", *(f"parts/{part}" for part in parts_in(split))]:
        assert Path("run", name).read_bytes() == (split / name).read_bytes()


@pytest.mark.slow
def test_a_small_sharded_run_has_the_single_file(rich, single):
    stint("train", rich, "train.shard=all", ranks=3)

    for name in ("last.h5", "best.h5"):
        assert Path("run", name).read_bytes() == (single / name).read_bytes()


@pytest.mark.slow
def test_a_sharded_run_starts_from_parts(rich, single, split):
    short = ["train", rich, "train.epochs=3", "--stop-after", 1]

    for name, start in (("tuned", "model.weights={}"), ("branch", "--from={}/best.h5")):
        stint(*short, f"run.dir={name}-whole", start.format(single), status=75)
        stint(*short, f"run.dir={name}", start.format(split), "train.shard=all", ranks=3, status=75)
        assert Path(name, "last.h5").read_bytes() == Path(f"{name}-whole/last.h5").read_bytes()


def test_every_command_reads_them(rich, single, split):
    for run in (single, split):
        stint("export", run, "-o", f"{run.name}.safetensors")
        stint("predict", run, "--set", "val", "-o", f"{run.name}.csv")
        short = ["train", rich, "train.epochs=3", "--stop-after", 1]
        stint(*short, f"run.dir={run.name}-tuned", f"model.weights={run}", status=75)
        stint(*short, f"run.dir={run.name}-branch", "--from", run / "best.h5", status=75)

    for ending in (".safetensors", ".csv", "-tuned/last.h5", "-branch/last.h5"):
        assert Path(f"single{ending}").read_bytes() == Path(f"split{ending}").read_bytes()
    assert stint("eval", single).stdout.replace("single", "split") == stint("eval", split).stdout
    assert status_of(single)["digest"] in stint("inspect", split / "last.h5", "--verify").stdout
    stint("compare", single, split)
    earlier = split / "checkpoints/step-000000015.h5"
    differences = [stint("compare", run / "last.h5", earlier, status=1) for run in (single, split)]
    assert differences[0].stdout.splitlines()[1:] == differences[1].stdout.splitlines()[1:]


def test_an_index_without_its_parts_is_refused(rich, split):
    shutil.copy(split / "last.h5", "alone.h5")

    for words in (
        ["inspect", "alone.h5", "--verify"],
        ["eval", "alone.h5"],
        ["export", "alone.h5", "-o", "out.safetensors"],
        ["train", rich, "model.weights=alone.h5"],
        ["train", rich, "train.epochs=3", "--from", "alone.h5"],
    ):
        assert "alone.h5 lacks its part step-000000016-" in refusal(*words)
    assert np.isnan(datasets("alone.h5")["model/fc2.bias"]).all()

    Path("link.h5").symlink_to(split / "last.h5")
    stint("inspect", "link.h5", "--verify")


def flip_a_bit(path):
    contents = bytearray(path.read_bytes())
    contents[129] ^= 1
    path.write_bytes(contents)


@pytest.mark.parametrize("harm", [flip_a_bit, Path.unlink, lambda path: os.truncate(path, 200)])
def test_a_run_falls_back_past_a_part_that_is_damaged(rich, single, harm):
    stint("train", rich, IN_PARTS, "--stop-after", 7, status=75)
    victim = min(parts_of("run/last.h5"))
    harm(Path("run/parts", victim))
    said = stint("train", rich, IN_PARTS).stderr

    assert victim in said and "going back to step 5" in said
    assert_same_bits("run", single)
    assert len([part for part in parts_in("run") if part.startswith("step-000000007")]) > 8


def test_the_best_weights_outlive_the_numbered_checkpoints(single, split):
    shutil.copytree(split, "run")
    shutil.rmtree("run/checkpoints")
    assert all(same_values(f"run/{name}", single / name) for name in ("last.h5", "best.h5"))
    assert "index " in stint("inspect", "run/best.h5", "--verify").stdout


@pytest.mark.parametrize("linked_after", [0, 7])
def test_parts_work_where_the_numbered_checkpoints_are_linked(rich, single, linked_after):
    Path("scratch").mkdir()
    Path("run/checkpoints").mkdir(parents=True)
    if linked_after:
        stint("train", rich, IN_PARTS, "--stop-after", linked_after, status=75)
    Path("run/checkpoints").rename("scratch/numbered")
    Path("run/checkpoints").symlink_to("../scratch/numbered")

    assert "going back" not in stint("train", rich, IN_PARTS).stderr
    assert_same_bits("run", single)
    assert Path("scratch/numbered/parts").exists() == (not linked_after)
    stint("inspect", "run/checkpoints/step-000000015.h5", "--verify")


def test_earlier_weights_do_not_stand_in_for_a_best_that_is_damaged(rich):
    keys = [
        IN_PARTS,
        "eval.every_steps=2",
        "eval.metric=loss",
        "train.steps=6",
        "train.epochs=null",
    ]
    stint("train", rich, *keys)
    assert parts_of("run/best.h5") == parts_of("run/last.h5")
    flip_a_bit(Path("run/parts", min(parts_of("run/best.h5"))))

    assert (
        "make its best weights anew"
        in stint("export", "run", "-o", "w.safetensors", status=2).stderr
    )
    stint("train", rich, *keys)
    stint("export", "run", "-o", "w.safetensors")


def test_pruning_keeps_the_parts_that_are_named_and_no_others(rich):
    train = ["train", rich, IN_PARTS, "checkpoint.keep=1", "schedule.name=wsd"]
    stint(*train, "--stop-after", 2, status=75)
    shutil.copy("run/last.h5", "run/mine.h5")
    Path("run/parts/notes.h5").write_text("not a part")
    killed = faults("kill:rename:1", named="checkpoints/step-")
    stint(*train, env=killed, status=-signal.SIGKILL)
    assert any(part.startswith("step-000000005") for part in parts_in("run"))

    stint(*train, "checkpoint.every_steps=0")
    assert parts_in("run") == parts_named_in("run") | {"notes.h5"}
    assert not any(part.startswith("step-000000005") for part in parts_in("run"))
    for name in ("mine.h5", "before-decay.h5", "best.h5", "last.h5"):
        stint("inspect", f"run/{name}", "--verify")


def test_weights_that_are_not_finite_leave_no_part(toy):
    overflow = ["optimizer.lr=1e30", "optimizer.weight_decay=1e30", "--stop-after", 1]
    failed = stint("train", toy, IN_PARTS, *overflow, status=3)

    assert "the weights are not finite after step 1" in failed.stderr
    assert not [*Path("run").rglob("step-*")]


@pytest.mark.slow
def test_a_replica_that_differs_is_not_saved(rich):
    stint("train", rich, IN_PARTS, "--stop-after", 2, status=75)
    bad_memory = {"LD_PRELOAD": BUILD / "tests/bad_memory.so", "BAD_MEMORY_RANK": 0}
    failed = stint("train", rich, IN_PARTS, ranks=3, env=bad_memory, status=1)

    assert "weights of rank 0 on" in failed.stderr
    assert parts_in("run") == parts_of("run/checkpoints/step-000000002.h5")


def on_rank_1(env):
    """The words that run stint with these variables on that rank alone."""
    exports = " ".join(f"{name}='{value}'" for name, value in env.items())
    return ["-c", f'[ "$OMPI_COMM_WORLD_RANK" != 1 ] || export {exports}; exec "$@"', "sh", STINT]


@pytest.mark.slow
def test_a_write_that_keeps_failing_on_one_rank_ends_all(rich, single):
    stint("train", rich, IN_PARTS, "--stop-after", 2, status=75)
    words = on_rank_1(faults("enospc:sync:3:1000000", named="/parts"))
    words += ["train", rich, IN_PARTS, "checkpoint.retry_seconds=0.1"]
    failed = stint(*words, program="sh", ranks=3, status=1)

    assert "rank 1" in failed.stderr and "the earlier checkpoints are kept" in failed.stderr
    assert parts_in("run") == parts_named_in("run") == parts_of("run/checkpoints/step-000000002.h5")
    stint("train", rich, IN_PARTS)
    assert_same_bits("run", single)


@pytest.mark.slow
def test_training_goes_on_while_parts_are_written_and_a_successor_fences_every_rank(rich):
    """The parts of best.h5, at step 8, are held up just before their first rename."""
    train = [rich, IN_PARTS, "checkpoint.every_steps=0"]
    held = faults("hold:rename:1", named="/parts/")

    with training(*train, ranks=2, env=held) as process:
        assert any("step 16: val" in line for line in process.stderr)
        wait_for(lambda: len([*Path("run").glob("parts/.*.partial")]) == 2)
        wait_for(lambda: len(Path("faults.log").read_text().splitlines()) == 2)
        assert not Path("run/best.h5").exists()

        # What a successor does first.
        shutil.rmtree("run/.claim")
        for draft in Path("run").glob("parts/.*.partial"):
            draft.unlink()
        os.remove("faults.log")
        assert process.wait(timeout=120) == 1
    assert not parts_in("run") and not Path("run/best.h5").exists()


def peak_mebibytes(*words, status=0):
    stint("--format=%M", "--output=peak", STINT, *words, program="/usr/bin/time", status=status)
    return int(Path("peak").read_text().split()[-1]) / 1024


@pytest.mark.slow
def test_reading_takes_bounded_memory(split):
    """The weights have 64 MiB, most of it in one tensor, and the checkpoint 128 MiB."""
    write_shard("data.h5", np.random.default_rng(0).random((4, 8), "f4"), np.arange(4) % 2)
    config = write_config(
        "wide.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": {"path": Path("data.h5").resolve()}},
        model={"name": "mlp", "hidden": [4096, 4096]},
        train={"steps": 1, "batch": 4, "micro_batch": 4},
        checkpoint={"parts_above": "32M"},
    )
    stint("train", config)

    least = peak_mebibytes("inspect", split / "last.h5")
    for words in (
        ["inspect", "run/last.h5", "--verify"],
        ["export", "run", "-o", "out.safetensors"],
        ["compare", "run", "run"],
        ["check", config],
        ["check", config, "run.dir=new", "model.weights=out.safetensors"],
    ):
        assert peak_mebibytes(*words) < least + 40, words
    assert peak_mebibytes("eval", "run", "--set", "train") < least + 2 * 64 + 40


@pytest.mark.slow
def test_only_a_sharded_run_of_middling_size_has_parts_by_default():
    """The checkpoint has 0.6 GB."""
    write_shard("data.h5", np.random.default_rng(0).random((4, 8), "f4"), np.arange(4) % 2)
    config = write_config(
        "deep.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "data.h5"}},
        model={"name": "mlp", "hidden": [2048] * 13},
        train={"steps": 1, "batch": 4, "micro_batch": 4},
        optimizer={"name": "adamw"},
    )
    for mode, has_parts in [("none", False), ("all", True)]:
        stint("train", config, f"train.shard={mode}", f"run.dir={mode}", ranks=2)
        assert bool(parts_in(mode)) == has_parts
