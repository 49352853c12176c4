"""Balanced class weights and average precision, against scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from sklearn.utils.class_weight import compute_class_weight

from harness import datasets, refusal, status_of, stint, write_config, write_shard


def uneven_run(shares, **sections):
    """Few distinct rows, so that outputs tie. Returns the config and the labels."""
    random = np.random.default_rng(0)
    labels = random.choice(len(shares), 203, p=shares)
    inputs = random.integers(0, 3, (203, 3)) + labels[:, None]
    write_shard("data.h5", inputs.astype(np.float32), labels)
    usual = {
        "run": {"dir": "run", "device": "cpu", "threads": 1},
        "data": {"train": {"path": "data.h5"}, "split": {"val": 0.3, "stratify": False}},
        "model": {"name": "mlp", "hidden": []},
        "loss": {"class_weights": "balanced"},
        "train": {"epochs": 2, "batch": 32, "micro_batch": 8},
    }
    return write_config("run.yaml", **usual | sections), labels


def predicted(run, part):
    stint("predict", run, "--set", part, "-o", "out.h5")
    found = datasets("out.h5")
    return found["name"].astype(int), found["probabilities"]


def test_balanced_weights_are_those_of_the_training_part():
    config, labels = uneven_run([0.7, 0.2, 0.1])
    stint("train", config, "--stop-after", 3, status=75)
    stint("train", config, ranks=2)

    kept, _ = predicted("run", "train")
    expected = compute_class_weight("balanced", classes=np.arange(3), y=labels[kept])
    state = datasets("run/last.h5")
    assert len(kept) < len(labels)
    assert state.pop("data/class_weights") == pytest.approx(expected, rel=1e-15)
    assert f"class weights {expected[0]:.3g}, " in stint("check", config).stdout

    stint("train", config, "run.dir=listed", f"loss.class_weights={expected.tolist()}")
    np.testing.assert_equal(datasets("listed/last.h5"), state)
    losses = [datasets(f"{run}/metrics.h5")["val/loss"][-1] for run in ("run", "listed")]
    assert losses[0] == losses[1]

    stint("train", config, "run.dir=branch", "loss=null", "train.epochs=3", "--from", "run/last.h5")
    assert "data/class_weights" not in datasets("branch/last.h5")

    Path("run/last.h5").rename("alone.h5")
    scored = [
        json.loads(stint("eval", path, "data.test.path=data.h5", "--set", "test", "--json").stdout)
        for path in ("alone.h5", "listed/last.h5")
    ]
    assert scored[0]["test"]["metrics"] == scored[1]["test"]["metrics"]


def test_folds_with_their_own_weights_are_one_experiment():
    config, _ = uneven_run([0.7, 0.2, 0.1])
    for fold in range(2):
        split = f"data.split={{val: null, folds: 2, fold: {fold}}}"
        stint("train", config, split, f"run.dir=folds/fold-{fold}")

    weights = [datasets(f"folds/fold-{fold}/last.h5")["data/class_weights"] for fold in range(2)]
    assert (weights[0] != weights[1]).any()
    assert [experiment["finished"] for experiment in status_of("folds")["folds"]] == [2]


def test_what_cannot_be_balanced():
    config, labels = uneven_run([0.5, 0.5])
    assert "did you mean 'balanced'" in refusal("check", config, "loss.class_weights=balance")
    assert "is for classes" in refusal(
        "check", config, "loss.name=auto", "data.train.target=/x", "data.train.input=/x"
    )
    write_shard(
        "data.h5", np.ones((203, 2), np.float32), np.eye(2, dtype=np.float32)[labels] * 0.8 + 0.1
    )
    assert "has probabilities" in refusal("check", config, "loss.name=cross_entropy")


def test_average_precision_of_two_classes_chooses_the_best_weights():
    config, labels = uneven_run([0.85, 0.15], eval={"metric": "average_precision", "patience": 5})
    assert "  average_precision 0." in stint("train", config).stderr

    held, probabilities = predicted("run", "val")
    best = status_of("run")["best"]
    assert best["metric"] == "average_precision"
    assert best["score"] == max(datasets("run/metrics.h5")["val/average_precision"])
    assert best["score"] == pytest.approx(
        average_precision_score(labels[held], probabilities[:, 1])
    )
