"""A cross-validation reports scores that no choice has seen, of folds that belong together."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import assert_same_bits, datasets, refusal, status_of, stint, write_config, write_shard
from several_tasks import SAMPLES, write_tasks
from tables import (
    copy_old_runs,
    evaluated,
    noise,
    predicted,
    step_of,
    stored_config,
    write_table_run,
)

STEERING = ["eval.patience=2", "schedule={name: plateau, patience: 0}"]


@pytest.fixture
def config():
    return write_table_run(*noise(), data={"train": {"path": "table.h5"}, "split": {"folds": 3}})


def fold(number, parent="cv"):
    return [f"data.split.fold={number}", f"run.dir={parent}/fold-{number}"]


def places(run, name):
    return [int(row["name"]) for row in predicted(run, "--set", name)]


def test_the_pooled_score_is_that_of_the_last_weights_and_of_their_predictions(config):
    truth, hits, curves = noise()[1], [], []
    for number in range(3):
        run = f"cv/fold-{number}"
        stint("train", config, *fold(number))
        curves.append(datasets(f"{run}/metrics.h5")["val/accuracy"])
        rows = predicted(run, "--set", "val")
        hits += [int(row["predicted"]) == truth[int(row["name"])] for row in rows]
        assert evaluated(run)["val"]["step"] == status_of(run)["best"]["step"] == 40

    (pooled,) = status_of("cv")["folds"]
    assert list(pooled["results"]) == ["val accuracy"] and len(hits) == 120
    assert pooled["results"]["val accuracy"]["mean"] == pytest.approx(np.mean(hits))
    assert np.mean(hits) == pytest.approx(np.mean(curves, 0)[-1])
    assert np.mean(hits) < np.max(curves, 1).mean()


@pytest.mark.parametrize("keys", [[], *([key] for key in STEERING), ["data.split.inner=0.2"]])
def test_nothing_that_a_fold_holds_out_changes_its_weights(config, keys):
    stint("train", config, *keys, *fold(1))
    x, y = noise()
    held = places("cv/fold-1", "val")
    x[held] = noise(seed=5)[0][held]
    write_shard("table.h5", x, y)
    stint("train", config, *keys, *fold(1, "other"))

    for name in ("best.h5", "last.h5"):
        ours, theirs = datasets(f"cv/fold-1/{name}"), datasets(f"other/fold-1/{name}")
        np.testing.assert_array_equal(ours["model/fc1.weight"], theirs["model/fc1.weight"])
    scores = [status_of(f"{parent}/fold-1")["held_out"]["val"] for parent in ("cv", "other")]
    assert scores[0]["loss"] != scores[1]["loss"]


def test_early_stopping_decides_on_a_part_of_the_training_samples(config):
    with h5py.File("table.h5", "r+") as file:
        file["patient"] = np.arange(120) // 4
    recipe = ["train", config, "eval={patience: 2, metric: loss}", "data.split.group=/patient"]
    stint(*recipe, *fold(0, "whole"))
    stint(*recipe, *fold(0), "--stop-after", 4, status=75)
    stint("train", "cv/fold-0/config.yaml", ranks=2)
    assert_same_bits("cv/fold-0", "whole/fold-0")

    parts = [places("cv/fold-0", name) for name in ("train", "val_inner", "val")]
    assert sorted(sum(parts, [])) == list(range(120)) and len(parts[1]) == 8
    assert sum(len({place // 4 for place in part}) for part in parts) == 30

    metrics, status = datasets("cv/fold-0/metrics.h5"), status_of("cv/fold-0")
    row = metrics["val_inner/loss"].argmin()
    assert status["stopped_early"] and step_of("cv/fold-0/best.h5") == metrics["val/step"][row]
    assert status["results"] == {"val loss": metrics["val/loss"][row]}
    assert evaluated("cv/fold-0")["val"]["metrics"]["loss"] == metrics["val/loss"][row]


def test_another_validation_set_chooses_and_nothing_more_is_held_out(config):
    write_shard("given.h5", *noise(seed=2))
    stint("train", config, "data.val.path=given.h5", "eval.patience=2", *fold(0))

    assert status_of("cv/fold-0")["best"]["stream"] == "val_given"
    assert len(places("cv/fold-0", "train")) == 80


@pytest.mark.parametrize("key", STEERING)
def test_a_fold_may_not_be_told_to_steer_its_training(config, key):
    said = refusal("check", config, key, "eval.set=val", *fold(0))
    assert "the fold whose score is reported" in said
    stint("check", config, key, "eval.set=val", *fold(0), *said.split("pass ")[1].split())


def test_each_task_of_a_fold_reports_its_own():
    keys = ["data.split.folds=3", "eval={every_steps: 3, patience: 1}", "train.batch=8"]
    keys += [f"tasks.{task}.data.val.path=null" for task in SAMPLES]
    recipe = ["train", write_tasks(Path.cwd()), *keys, *fold(0)]
    stint(*recipe, "--stop-after", 4, status=75)
    stint(*recipe)

    status, scores = status_of("cv/fold-0"), evaluated("cv/fold-0")
    for task in SAMPLES:
        assert status["best_by_task"][task]["stream"] == f"{task}.val_inner"
        assert status["held_out"][f"{task}.val"]["loss"] == scores[f"{task}.val"]["metrics"]["loss"]


def test_a_fold_of_version_1_trains_as_it_began_and_says_what_it_saw():
    copy_old_runs()
    Path("cv").mkdir()
    Path("fold").rename("cv/fold-0")
    stint("train", "fold.yaml", *fold(0))

    config, metrics = stored_config("cv/fold-0"), datasets("cv/fold-0/metrics.h5")
    assert (config["eval"]["set"], config["eval"]["keep"]) == ("val", "first_best")
    assert len(places("cv/fold-0", "train")) == 40
    assert status_of("cv/fold-0")["results"] == {"val accuracy": metrics["val/accuracy"][-1]}
    assert "not independent" in stint("status", "cv").stdout


def test_a_fold_that_stored_auto_is_pooled_with_those_that_resolved_it(config):
    for number in range(2):
        stint("train", config, "train.steps=1", *fold(number))
    old = stored_config("cv/fold-0")
    old["eval"] |= {"metric": "auto", "mode": "auto"}
    del old["eval"]["keep"]
    write_config("cv/fold-0/config.yaml", **old)

    (pooled,) = status_of("cv")["folds"]
    assert (pooled["finished"], pooled["config"]["eval.metric"]) == (2, "accuracy")


@pytest.mark.parametrize(
    "key", ["data.split.folds=10", "data.split.seed=1", "data.split.stratify=false"]
)
def test_folds_of_another_split_stay_out_of_the_folder(config, key):
    stint("train", config, "train.steps=1", "data.split.stratify=true", *fold(0))

    for command in ("check", "train"):
        assert "must not mix" in refusal(command, config, key, *fold(2))
    assert not Path("cv/fold-2").exists()
    stint("train", config, "train.steps=1", key, "data.split.fold=2", "run.dir=cv/apart")


def test_folds_of_other_samples_stay_out_of_the_folder(config):
    stint("train", config, "train.steps=1", *fold(0))
    shutil.copy("table.h5", "copy.h5")
    stint("train", config, "train.steps=1", "data.train.path=copy.h5", *fold(1))
    write_shard("table.h5", *noise(121))

    assert "other training samples" in refusal("train", config, "train.steps=1", *fold(2))


def test_other_first_weights_and_repetitions_are_pooled_apart(config):
    def train(parent, *keys):
        for number in (0, 1):
            own = [key.format(number) for key in keys]
            stint("train", config, "train.steps=1", *own, *fold(number, f"all/{parent}"))

    train("plain")
    train("again")
    train("from-one", "model.weights=all/plain/fold-0/last.h5")
    train("from-own", "model.weights=all/again/fold-{}")

    groups = [group["runs"] for group in status_of("all")["folds"]]
    parents = ("again", "from-one", "from-own", "plain")
    assert groups == [[f"{parent}/fold-0", f"{parent}/fold-1"] for parent in parents]
