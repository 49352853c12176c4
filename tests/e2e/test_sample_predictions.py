"""samples.h5: the predictions that a run keeps for a few fixed samples."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from harness import assert_same_bits, datasets, stint, toy_images, write_config, write_shard


def sheet(run, name):
    with h5py.File(Path(run) / "samples.h5") as file:
        return {
            key: item.asstr()[()] if item.dtype == object else item[()]
            for key, item in file[name].items()
        }


def train_on(x, y, *overrides):
    """Returns the sheet of a run's validation set, and what stint predict says of its samples."""
    write_shard("set.h5", x, y)
    config = write_config(
        "config.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "set.h5"}, "val": {"path": "set.h5"}},
        model={"name": "mlp"},
        train={"epochs": 2, "batch": 8, "micro_batch": 4},
    )
    stint("train", config, *overrides)
    stint("predict", "run", "set.h5", "-o", "out.h5", "--last")
    shown, predicted = sheet("run", "val"), datasets("out.h5")
    rows = [key for key in ("predicted", "probabilities") if key in predicted]
    return shown, {key: predicted[key][shown["index"]] for key in rows}


@pytest.mark.parametrize("name", ["train", "val"])
def test_they_are_the_last_weights_predictions(toy, unbroken, name):
    shown, stored = sheet(unbroken, name), datasets(toy.parent / name / "shard-00000.h5")
    stint("predict", unbroken, toy.parent / name, "-o", "out.h5", "--last")
    index, expected = shown["index"], datasets("out.h5")

    assert len(set(index)) == 16 and set(shown["name"]) == {""}
    assert np.array_equal(shown["images"], stored["x"][index])
    assert np.array_equal(shown["true"].astype(int), stored["y"][index])
    assert np.array_equal(shown["predicted"].astype(int), expected["predicted"][index])
    assert shown["probability"] == pytest.approx(expected["probabilities"][index].max(1))


@pytest.mark.slow
def test_they_survive_a_stop_and_touch_no_number(toy, unbroken):
    stint("train", toy, "--stop-after", 11, status=75)
    assert np.array_equal(sheet("run", "val")["index"], sheet(unbroken, "val")["index"])
    stint("train", toy, ranks=3)
    assert Path("run/samples.h5").read_bytes() == (unbroken / "samples.h5").read_bytes()

    stint("train", toy, "run.dir=without", "eval.sample_predictions=0")
    assert not Path("without/samples.h5").exists()
    assert_same_bits("without", unbroken)


def test_real_values_are_in_their_own_units():
    x = np.random.default_rng(1).normal(size=(9, 3)).astype(np.float32)
    y = np.stack([1000 + 50 * x[:, 0], np.arange(9)], 1).astype(np.float32)
    shown, expected = train_on(x, y)

    def values(texts):
        return np.array([text.split(", ") for text in texts], float)

    assert "images" not in shown and sorted(shown["index"]) == list(range(9))
    assert values(shown["true"]) == pytest.approx(y[shown["index"]], rel=1e-4)
    assert values(shown["predicted"]) == pytest.approx(expected["predicted"], rel=1e-4)
    assert np.isnan(shown["probability"]).all() and not shown["wrong"].any()


def test_labels_of_large_float_pictures():
    ramp = np.linspace(-3, 5, 120 * 200, dtype=np.float32).reshape(120, 200, 1)
    y = np.random.default_rng(2).integers(0, 2, (12, 3)).astype(np.uint8)
    overrides = ("loss.name=binary_cross_entropy", "model.hidden=[4]", "optimizer.lr=1e-5")
    shown, expected = train_on(np.stack([ramp] * 12), y, *overrides, "eval.sample_predictions=10")
    truth, probabilities = y[shown["index"]], expected["probabilities"]

    assert list(shown["true"]) == [", ".join(map(str, np.flatnonzero(r))) or "none" for r in truth]
    assert list(shown["wrong"]) == list((truth != expected["predicted"]).any(1))
    assert shown["probability"] == pytest.approx(
        np.maximum(probabilities, 1 - probabilities).min(1)
    )

    spread = Image.fromarray(((ramp[..., 0] + 3) / 8 * 255).round().astype(np.uint8))
    small = np.asarray(spread.resize((96, 57), Image.BILINEAR), int)
    assert shown["images"].shape == (10, 57, 96, 1)
    assert np.abs(shown["images"][0, ..., 0] - small).max() <= 1


def test_mixed_classes_show_their_own_label():
    x, y = toy_images(20)
    shown, expected = train_on(x, y, "augment.mixup=0.4", "optimizer.lr=1e-6")
    assert np.array_equal(shown["true"].astype(int), y[shown["index"]])
    assert list(shown["wrong"]) == list(expected["predicted"] != y[shown["index"]])
    assert shown["wrong"].any()
