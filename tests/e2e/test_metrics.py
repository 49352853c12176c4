"""Each metric in /val is scikit-learn's, for the outputs of the run's last weights."""

from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, assert_same_bits, datasets, refusal, stint, write_config, write_shard

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
OUTPUTS = 7


def rows(count):
    """Few distinct rows, so that outputs tie between samples."""
    return RANDOM.integers(0, 3, (count, 4)).astype(np.float32)


def signal(inputs):
    mixing = np.random.default_rng(1).normal(size=(4, OUTPUTS))
    return (inputs - 1) @ mixing + RANDOM.normal(size=(len(inputs), OUTPUTS))


def validated(train, val, *overrides):
    """Trains a linear model. Gives its last scores, and its outputs for the validation set."""
    write_shard("train.h5", *train)
    write_shard("val.h5", *val)
    config = write_config(
        "run.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "train.h5"}, "val": {"path": "val.h5"}},
        model={"name": "mlp", "hidden": []},
        train={"epochs": 2, "batch": 32, "micro_batch": 8},
    )
    stint("train", config, *overrides, "--stop-after", 9, status=75)
    stint("train", config, *overrides, ranks=2)

    state = {name: values.astype(np.float64) for name, values in datasets("run/last.h5").items()}
    inputs = (val[0] - state["data/input_mean"]) / state["data/input_deviation"]
    outputs = (inputs[:, None] * state["model/fc1.weight"]).sum(2) + state["model/fc1.bias"]
    scores = {name: values[-1] for name, values in datasets("run/metrics.h5").items()}
    return scores, outputs * state["data/target_deviation"] + state["data/target_mean"]


def assert_decisions(scores, actual, predicted):
    from sklearn import metrics

    expected = metrics.precision_recall_fscore_support(
        actual, predicted, average="macro", zero_division=0
    )
    assert [scores[f"val/{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(
        expected[:3]
    )


def test_classes_of_which_one_is_absent():
    from sklearn import metrics

    train, val = rows(256), rows(301)
    actual = signal(val)[:, :-1].argmax(1)
    scores, outputs = validated(
        (train, signal(train).argmax(1)),
        (val, actual),
        "metrics={auroc: true, average_precision: true, top_k: 3}",
    )
    probabilities = np.exp(outputs) / np.exp(outputs).sum(1, keepdims=True)
    classes = list(range(OUTPUTS))

    assert scores["val/loss"] == pytest.approx(
        metrics.log_loss(actual, probabilities, labels=classes), rel=1e-5
    )
    assert scores["val/accuracy"] == pytest.approx(
        metrics.accuracy_score(actual, outputs.argmax(1))
    )
    assert scores["val/top3_accuracy"] == pytest.approx(
        metrics.top_k_accuracy_score(actual, outputs, k=3, labels=classes)
    )
    assert_decisions(scores, actual, outputs.argmax(1))
    areas = [metrics.roc_auc_score(actual == each, probabilities[:, each]) for each in set(actual)]
    assert scores["val/auroc"] == pytest.approx(np.mean(areas), abs=1e-3)
    areas = [metrics.average_precision_score(actual == c, probabilities[:, c]) for c in set(actual)]
    assert scores["val/average_precision"] == pytest.approx(np.mean(areas), abs=1e-3)

    matrices = datasets("run/metrics.h5")["confusion/val"]
    assert matrices.shape == (2, OUTPUTS, OUTPUTS) and matrices[0].sum() == 301
    assert (
        matrices[1] == metrics.confusion_matrix(actual, outputs.argmax(1), labels=classes)
    ).all()


def test_labels():
    from sklearn import metrics

    train, val = rows(256), rows(150)
    labels = [(signal(inputs) > 0.5).astype(np.float32) for inputs in (train, val)]
    scores, outputs = validated(
        (train, labels[0]),
        (val, labels[1]),
        "loss.name=binary_cross_entropy",
        "metrics={auroc: true, average_precision: true}",
    )

    assert scores["val/accuracy"] == pytest.approx(1 - metrics.hamming_loss(labels[1], outputs > 0))
    assert scores["val/auroc"] == pytest.approx(metrics.roc_auc_score(labels[1], outputs), abs=1e-3)
    assert scores["val/average_precision"] == pytest.approx(
        metrics.average_precision_score(labels[1], outputs), abs=1e-3
    )
    assert_decisions(scores, labels[1], outputs > 0)


def test_values_in_their_own_units():
    from sklearn import metrics

    train, val = rows(256), rows(150)
    values = [
        (1000 + signal(inputs) * np.arange(1, OUTPUTS + 1)).astype(np.float32)
        for inputs in (train, val)
    ]
    scores, outputs = validated((train, values[0]), (val, values[1]), "loss.name=mse")

    assert scores["val/mae"] == pytest.approx(
        metrics.mean_absolute_error(values[1], outputs), rel=1e-4
    )
    assert scores["val/rmse"] ** 2 == pytest.approx(
        metrics.mean_squared_error(values[1], outputs), rel=1e-4
    )
    assert scores["val/r2"] == pytest.approx(metrics.r2_score(values[1], outputs), rel=1e-4)
    assert "needs classes or labels" in refusal(
        "check", "run.yaml", "loss.name=mse", "metrics.auroc=true"
    )


def linear_run(train, val):
    write_shard("train.h5", *train)
    write_shard("val.h5", *val)
    return write_config(
        "run.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "train.h5"}, "val": {"path": "val.h5"}},
        model={"name": "mlp", "hidden": []},
        train={"steps": 2, "batch": 32, "micro_batch": 8},
    )


@pytest.mark.parametrize("loss, ranks", [("mse", 3), ("binary_cross_entropy", 5)])
def test_sums_that_round_have_the_same_bits_on_any_ranks(loss, ranks):
    """The last batch leaves some ranks without a sample, and a fifth rank has no slot."""
    inputs = [RANDOM.normal(size=(count, 4)).astype(np.float32) for count in (64, 301)]
    targets = [signal(x) if loss == "mse" else signal(x) > 0 for x in inputs]
    config = linear_run(*((x, y.astype(np.float32)) for x, y in zip(inputs, targets, strict=True)))

    stint("train", config, f"loss.name={loss}")
    stint("train", config, f"loss.name={loss}", "run.dir=shared", ranks=ranks)
    assert_same_bits("run", "shared")


def test_outputs_stay_on_their_rank_unless_a_metric_needs_them_all():
    classes, few, many = 200, 200, 2200
    small, large = ((rows(count), np.arange(count) % classes) for count in (few, many))
    write_shard("large.h5", *large)
    stint("train", linear_run(small, small))

    def bytes_sent(*overrides):
        log = Path("traffic.txt")
        log.unlink(missing_ok=True)
        shim = {"LD_PRELOAD": BUILD / "tests/traffic.so", "TRAFFIC_LOG": log.resolve()}
        stint("eval", "run", *overrides, ranks=2, env=shim)
        return sum(map(int, log.read_text().split()))

    base = bytes_sent()
    second_ranks_outputs = (many - few) // 2 * classes * 4
    assert bytes_sent("data.val.path=large.h5") - base < 16 * (many - few)
    assert bytes_sent("data.val.path=large.h5", "metrics.auroc=true") - base > second_ranks_outputs
