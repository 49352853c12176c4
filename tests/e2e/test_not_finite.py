"""Outputs that are not finite are no class and no label."""

import numpy as np
import pytest

from harness import datasets, stint, write_shard
from tables import evaluated, noise, predicted, write_table_run

BAD = 3


def with_overflow(x):
    """Finite as it is stored, but not once it is standardised."""
    x = x.copy()
    x[BAD] = 3e38
    return x


def train_on(y, *keys):
    """The validation set is the first 8 rows, of which one overflows."""
    x = noise()[0] / 100
    write_shard("val.h5", with_overflow(x[:8]), y[:8])
    write_shard("rest.h5", np.delete(x[:8], BAD, 0), np.delete(y[:8], BAD, 0))
    data = {"train": {"path": "table.h5"}, "val": {"path": "val.h5"}}
    stint("train", write_table_run(x, y, data=data), "train.epochs=2", *keys)


def assert_wrong_everywhere():
    scores, rest = (evaluated("run", f"data.val.path={name}.h5")["val"] for name in ("val", "rest"))
    accuracy = scores["metrics"]["accuracy"]
    assert accuracy == pytest.approx(rest["metrics"]["accuracy"] * 7 / 8)
    assert accuracy == datasets("run/metrics.h5")["val/accuracy"][-1]
    assert scores.get("confusion") == rest.get("confusion")

    shown = datasets("run/samples.h5")
    row = list(shown["val/index"]).index(BAD)
    assert (shown["val/predicted"][row], shown["val/wrong"][row]) == (b"nan", 1)

    said = stint("predict", "run", "val.h5", "-o", "out.h5").stderr
    written = datasets("out.h5")
    assert f"sample {BAD} has no prediction" in said
    assert np.all(written["predicted"][BAD] == -1) and np.isnan(written["probabilities"][BAD]).all()
    assert np.delete(written["predicted"], BAD, 0).min() >= 0
    return predicted("run", "val.h5")[BAD]


def test_a_sample_without_finite_outputs_has_no_class():
    y = np.arange(120) % 3
    assert y[BAD] == 0
    train_on(y, "metrics.top_k=2")

    row = assert_wrong_everywhere()
    assert (row["predicted"], row["probability"], row["p_0"]) == ("", "nan", "nan")


def test_a_sample_without_finite_outputs_does_not_have_no_labels():
    y = np.float32(noise()[0][:, :3] > 0)
    y[BAD] = 0
    train_on(y)

    assert assert_wrong_everywhere()["predicted"] == "nan"
