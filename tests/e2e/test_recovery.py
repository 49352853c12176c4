"""Checkpoints, resuming, and what a run's folder holds."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from faulting import ENDLESS, wait_for
from harness import assert_same_bits, datasets, refusal, status_of, stint, training


def checkpoints(run="run"):
    return sorted(int(path.stem[5:]) for path in Path(run).glob("checkpoints/*.h5"))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_files_are_as_documented(unbroken):
    with h5py.File(unbroken / "checkpoints/step-000000024.h5") as file:
        assert (file.attrs["format"], file.attrs["version"]) == ("stint-checkpoint", 2)
        assert file.attrs["step"] == 24
        assert file.attrs["digest"] == status_of(unbroken)["digest"]
        assert file["model/conv2.weight"].shape == (64, 32, 3, 3)
        assert file["optimizer/momentum_buffer/fc1.weight"].shape == (128, 64 * 3 * 3)

    metrics = datasets(unbroken / "metrics.h5")
    assert list(metrics["val/step"]) == [8, 16, 24]
    assert (
        len(metrics["train/loss"])
        == len(metrics["train/lr"])
        == len(metrics["time/data_wait"])
        == 24
    )
    assert metrics["val/accuracy"][-1] > 0.8

    best = metrics["val/step"][np.argmax(metrics["val/accuracy"])]
    with h5py.File(unbroken / "best.h5") as file:
        assert file.attrs["step"] == best == status_of(unbroken)["best"]["step"]


@pytest.mark.parametrize("keep, kept", [(2, [20, 24]), (1, [24]), (0, [5, 10, 15, 20, 24])])
def test_checkpoints_by_steps_are_pruned(toy, keep, kept):
    stint("train", toy, "checkpoint.every_steps=5", f"checkpoint.keep={keep}")
    assert checkpoints() == kept


def test_a_preempted_stint_leaves_the_pruning_to_the_next(toy):
    run = [toy, *ENDLESS, "checkpoint.keep=1"]
    stint("train", *run, "--stop-after", 1, status=75)
    with training(*run) as process:
        process.terminate()
        assert process.wait() == 75
    first, newest = checkpoints()
    assert first == 1

    stint("train", *run, "--stop-after", 0, status=75)
    assert checkpoints() == [newest]


def test_each_checkpoint_has_its_pause_at_its_own_step(toy, unbroken):
    stint("train", toy, "checkpoint.every_steps=5")

    times = datasets("run/metrics.h5")
    assert list(times["time/step"][times["time/checkpoint_pause"] > 0]) == [5, 10, 15, 20, 24]
    assert_same_bits("run", unbroken)


def test_checkpoints_by_time(toy, unbroken):
    stint("train", toy, "checkpoint.every_seconds=1e-9", "checkpoint.keep=0", ranks=2)
    assert checkpoints() == list(range(25))
    assert_same_bits("run", unbroken)


def test_a_finished_run_is_left_as_it_is(toy):
    first = stint("train", toy)
    before = contents("run")
    again = stint("train", toy)

    assert "finished already" in again.stderr
    assert again.stdout == first.stdout
    assert contents("run") == before


def test_the_stored_config_continues_a_moved_run_from_anywhere(toy, unbroken):
    shutil.copytree(toy.parent / "train", "relative")
    stint(
        "train",
        toy,
        "data.train.path=relative",
        "train.micro_batch=4",
        "--stop-after",
        5,
        status=75,
    )
    os.mkdir("elsewhere")
    os.rename("run", "elsewhere/moved")
    stint("train", "moved/config.yaml", cwd="elsewhere")

    assert_same_bits("elsewhere/moved", unbroken)
    stored = yaml.safe_load(Path("elsewhere/moved/config.yaml").read_text())
    assert stored["optimizer"]["weight_decay"] == 5e-4
    assert stored["loss"]["name"] == "cross_entropy"


def test_the_stored_config_finds_a_glob_below_a_folder_named_like_one(toy, unbroken):
    shutil.copytree(toy.parent / "train", "try[1]{a,b}/data")
    stint("train", toy, "data.train.path=d*/*.h5", "--stop-after", 5, status=75, cwd="try[1]{a,b}")
    stint("train", "try[1]{a,b}/run/config.yaml")

    assert_same_bits("try[1]{a,b}/run", unbroken)


def test_a_run_may_be_made_longer_if_no_past_rate_changes(toy):
    constant = [toy, "schedule.name=constant"]
    stint("train", *constant, "run.dir=direct")
    stint("train", *constant, "train.epochs=1")
    stint("train", *constant)
    assert_same_bits("run", "direct")


def test_a_cosine_run_may_be_made_longer_in_its_warm_up(toy, unbroken):
    stint("train", toy, "train.epochs=2", "--stop-after", 4, status=75)
    stint("train", toy)
    assert_same_bits("run", unbroken)


@pytest.mark.parametrize(
    "change, message",
    [
        ("optimizer.lr=0.5", "optimizer.lr was 0.02 and is now 0.5"),
        ("data.shuffle=blocks", "data.shuffle was full and is now blocks"),
        ("run.seed=2", "run.seed was 1 and is now 2"),
        ("model.name=mlp", "model.name was cnn and is now mlp"),
        ("train.micro_batch=8", "train.micro_batch was 4 and is now 8"),
        (
            "train.epochs=4",
            "train.epochs was 3 and is now 4, which would have given step 10 another",
        ),
        ("train.steps=12", "cannot be made shorter"),
    ],
)
def test_a_changed_config_is_refused_and_harms_nothing(toy, change, message):
    stint("train", toy, "--stop-after", 10, status=75)
    before = contents("run")

    assert message in refusal("train", toy, change)
    assert message in refusal("check", toy, change)
    assert contents("run") == before


def test_a_branch_takes_the_whole_state_under_another_config(toy, unbroken):
    stint("train", toy, "run.dir=trunk", "--stop-after", 10, status=75)
    assert "--from" in refusal("train", toy, "run.dir=trunk", "optimizer.lr=0.01")
    branch = ["--from", "trunk/last.h5"]

    stint("train", toy, *branch, "--stop-after", 0, ranks=2, status=75)
    stint("train", toy, *branch, "--stop-after", 5, status=75)
    stint("train", toy, *branch)
    assert status_of("run")["digest"] == status_of(unbroken)["digest"]
    assert status_of("run")["parent"] == str(Path("trunk/last.h5").resolve())
    assert list(datasets("run/metrics.h5")["train/step"]) == list(range(11, 25))

    stint("train", toy, *branch, "run.dir=slower", "optimizer.lr=0.01")
    assert status_of("slower")["digest"] != status_of(unbroken)["digest"]
    assert "needs the same model" in refusal("train", toy, *branch, "run.dir=no", "model.name=mlp")
    assert "raise train.epochs" in refusal("train", toy, *branch, "run.dir=no", "train.epochs=1")
    assert not Path("no").exists()


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_a_weight(path):
    with h5py.File(path) as file:
        offset = file["model/fc1.weight"].id.get_offset()
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


@pytest.mark.parametrize("damage", [truncate, flip_a_weight])
def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(toy, unbroken, damage):
    stint("train", toy, "checkpoint.every_steps=6", "--stop-after", 12, status=75)
    damage(Path("run/checkpoints/step-000000012.h5"))
    log = stint("train", toy).stderr

    assert "warning" in log and "going back to step 6" in log
    assert Path("run/checkpoints/step-000000012.h5.damaged").exists()
    assert_same_bits("run", unbroken)


def test_a_run_without_a_whole_checkpoint_does_not_start_over(toy):
    stint("train", toy, "--stop-after", 3, status=75)
    truncate(Path("run/last.h5"))
    before = contents("run")

    assert "no checkpoint that is whole" in refusal("train", toy)
    assert contents("run") == before


def test_a_checkpoint_that_was_set_aside_is_never_replaced(toy):
    stint("train", toy, "--stop-after", 2, status=75)
    for _ in range(3):
        stint("train", toy, "--stop-after", 2, status=75)
        truncate(Path("run/checkpoints/step-000000004.h5"))

    assert len(list(Path("run/checkpoints").glob("step-000000004.h5.damaged*"))) == 2


def test_a_run_whose_checkpoints_are_gone_does_not_start_over(toy):
    stint("train", toy, "--stop-after", 3, status=75)
    shutil.rmtree("run/checkpoints")
    os.remove("run/last.h5")

    assert "had a checkpoint at step 3, and now has none" in refusal("train", toy)


def test_a_change_before_the_first_checkpoint_does_not_pass_in_silence(toy, unbroken):
    stint("train", toy, "optimizer.lr=1e30", status=3)
    log = stint("train", toy).stderr

    assert "optimizer.lr was 1" in log and "is now 0.02" in log and "starts over" in log
    assert_same_bits("run", unbroken)


def test_starting_over_with_a_change_may_not_replace_the_best(toy):
    with training(toy, *ENDLESS) as process:
        wait_for(Path("run/best.h5").exists)
        process.kill()
        process.wait()

    assert "would replace its best.h5" in refusal("train", toy, *ENDLESS, "optimizer.lr=0.5")
    assert "changed" not in stint("train", toy, *ENDLESS, "--stop-after", 1, status=75).stderr


@pytest.mark.parametrize("storage", [["-f", "GZIP=1"], ["-u", "block", "-b", "512"]])
def test_a_repacked_checkpoint_is_as_good(toy, unbroken, storage):
    Path("block").write_bytes(bytes(512))
    stint("train", toy, "--stop-after", 10, status=75)
    subprocess.run(["h5repack", *storage, "run/last.h5", "packed.h5"], check=True)
    shutil.copy("packed.h5", "run/checkpoints/step-000000010.h5")

    assert "resuming from step 10" in stint("train", toy).stderr
    assert Path("run/last.h5").read_bytes() == (unbroken / "last.h5").read_bytes()


def test_an_edited_checkpoint_gives_weights_once_it_says_so(toy, unbroken):
    start = ["train", toy, "model.weights=edited.h5", "--stop-after", 0]
    shutil.copy(unbroken / "last.h5", "edited.h5")
    with h5py.File("edited.h5", "r+") as file:
        file["model/fc2.bias"][:] = 7
    assert 'file.attrs["edited"] = 1' in refusal(*start)

    with h5py.File("edited.h5", "r+") as file:
        file.attrs["edited"] = 1
        del file["model/fc1.bias"]
        file["model/fc1.bias"] = np.ones(128)
        file["notes"] = "two biases"
    stint(*start, status=75)

    weights = datasets("run/last.h5")
    assert (weights["model/fc2.bias"] == 7).all() and (weights["model/fc1.bias"] == 1).all()


def test_a_damaged_string_heap_hangs_no_command(toy):
    stint("train", toy, "--stop-after", 1, status=75)
    damaged = bytearray(Path("run/last.h5").read_bytes())
    damaged[damaged.index(b"GCOL") + 24] ^= 0xFF
    Path("run/last.h5").write_bytes(damaged)

    for command in (
        ["train", toy],
        ["train", toy, "run.dir=other", "--from", "run/last.h5"],
        ["train", toy, "run.dir=other", "model.weights=run/last.h5"],
        ["inspect", "run/last.h5"],
        ["export", "run", "-o", "weights.safetensors"],
    ):
        assert "is damaged" in refusal(*command)
    assert stint("status", "run", status=None).returncode in (0, 2)


def test_a_stop_in_warm_up_or_mid_epoch_changes_no_rate_and_no_sample(toy, unbroken):
    for steps in (2, 9):
        stint("train", toy, "--stop-after", steps, status=75)
    stint("train", toy)
    assert_same_bits("run", unbroken)


def test_a_newer_format_is_not_taken_for_damage(toy):
    stint("train", toy, "checkpoint.every_steps=2", "--stop-after", 4, status=75)
    with h5py.File("run/last.h5", "r+") as file:
        file.attrs["version"] = 99

    assert "use a newer stint" in refusal("train", toy)
    assert checkpoints() == [2, 4]


def test_last_h5_is_enough_to_go_on(toy, unbroken):
    stint("train", toy, "--stop-after", 10, status=75)
    shutil.rmtree("run/checkpoints")

    assert "resuming from step 10" in stint("train", toy).stderr
    assert_same_bits("run", unbroken)


def test_a_failed_write_keeps_the_checkpoint_before(toy, unbroken):
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    stint("train", toy, "checkpoint.keep=1", "--stop-after", 3, status=75)
    failed = stint(
        "train",
        toy,
        "checkpoint.keep=1",
        "checkpoint.retry_seconds=0",
        "--stop-after",
        3,
        status=1,
        preexec_fn=small_files,
    )

    assert "cannot write" in failed.stderr and "step-000000006.h5" in failed.stderr
    assert (checkpoints(), status_of("run")["state"]) == ([3], "failed")
    stint("train", toy)
    assert_same_bits("run", unbroken)


@pytest.mark.parametrize("ranks", [1, 2])
def test_divergence_is_status_3_and_saves_nothing_that_is_not_finite(toy, ranks):
    failed = stint(
        "train", toy, "optimizer.lr=1e30", "checkpoint.every_steps=1", ranks=ranks, status=3
    )

    assert failed.stderr.count("training diverged") == 1
    assert status_of("run")["state"] == "failed"
    assert all(np.isfinite(values).all() for values in datasets("run/last.h5").values())


def test_a_second_stint_is_refused_and_a_killed_one_blocks_nothing(toy):
    with training(toy, *ENDLESS) as process:
        assert status_of("run")["state"] == "running"
        assert f"process {process.pid}" in refusal("train", toy, *ENDLESS)
        process.kill()
        process.wait()

    assert status_of("run")["state"] == "failed"
    stint("train", toy, *ENDLESS, "--stop-after", 1, status=75)
    assert [each["ended"] for each in status_of("run")["stints"]] == ["killed", "--stop-after"]


@pytest.mark.slow
@pytest.mark.parametrize("flags, ranks", [(["--ranks", 2], 1), ([], 2)])
def test_the_ranks_of_a_killed_launcher_block_nothing(toy, flags, ranks):
    with training(toy, *ENDLESS, *flags, ranks=ranks) as launcher:
        launcher.kill()
        launcher.wait()
        stint("train", toy, *ENDLESS, "--stop-after", 1, status=75)


def test_a_run_that_was_not_made_longer_after_all_is_finished(toy):
    short = [toy, "schedule.name=constant", "train.epochs=1"]
    stint("train", *short)
    stint("train", toy, *ENDLESS, "--stop-after", 0, status=75)
    stint("train", *short)

    assert (status_of("run")["state"], status_of("run")["steps"]) == ("finished", 8)


def test_a_folder_of_other_files_is_not_overwritten(toy):
    shutil.copy(toy, "config.yaml")

    assert "would overwrite its config.yaml" in refusal("train", "config.yaml", "run.dir=.")
    assert "would overwrite its config.yaml" in refusal("check", "config.yaml", "run.dir=.")
    assert "is a file" in refusal("check", "config.yaml", "run.dir=config.yaml")
    assert os.listdir() == ["config.yaml"]


@pytest.mark.parametrize("name", ["samples.h5", "best-mine.h5"])
def test_someones_results_are_not_overwritten(toy, name):
    Path(name).write_text("mine")
    assert f"would overwrite its {name}" in refusal("train", toy, "run.dir=.")


def test_a_checkpoint_from_another_processor_resumes_with_a_warning(toy):
    stint("train", toy, "--stop-after", 2, status=75)
    with h5py.File("run/last.h5", "r+") as file:
        file.attrs["processor"] = "an abacus"

    assert "the checkpoint is from an abacus" in stint("train", toy).stderr
