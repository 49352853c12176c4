"""Standardising keeps every column's signal, and applies only to values in the same units."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from harness import assert_same_bits, datasets, refusal, stint
from loading import assert_same_batches, batches, complaint, linear_run, predicted, read, save

RANDOM = np.random.default_rng(3)
X = RANDOM.normal(size=(200, 3))
Y = (X[:, 0] > 0).astype(int)
OFFSETS = np.array([1.7e9, 0, -4e12])


def rare_columns():
    """More rows than a survey takes, and than a block of the pass has."""
    random = np.random.default_rng(4)
    x = random.normal(0, 1e-4, (300_000, 8)).astype("f4")
    y = random.normal(0, 1e-4, (300_000, 2)).astype("f4")
    for array in x, y:
        array[random.integers(len(x), size=array.shape[1]), np.arange(array.shape[1])] = 500
    return x, y


def test_statistics_take_in_every_sample():
    x, y = rare_columns()
    x[:, :2] = y[:, :1] = np.random.default_rng(5).normal(3, 2, (len(x), 1))
    found = batches(save("a.h5", x=x, y=y))
    for side, values in {"input": x.astype("f8"), "target": y.astype("f8")}.items():
        farthest = abs(values - values.mean(0)).max(0)
        expected = np.maximum(values.std(0), farthest / 32)
        assert_allclose(getattr(found, f"{side}_deviation"), expected, rtol=1e-6)
        assert_allclose(getattr(found, f"{side}_mean"), values.mean(0), rtol=1e-6)


def test_one_sample_in_very_many_does_not_upset_training():
    x, _ = rare_columns()
    x[:, 0] = np.random.default_rng(5).normal(size=len(x))
    save("a.h5", x=x, y=x[:, :2])
    stint(*linear_run("a.h5", "model.hidden=[32]", "train.epochs=1", "train.batch=256"))
    losses = datasets("run/metrics.h5")["train/loss"]
    assert losses.max() < 20 and np.median(losses[-100:]) < 0.01


@pytest.mark.parametrize("shape", [(190, 180, 1), (9, 8, 3), (70,)], ids=str)
def test_statistics_of_bytes(shape):
    x = RANDOM.choice([0, 3, 255], (130, *shape), p=[0.1, 0.1, 0.8]).astype("u1")
    found = batches(save("a.h5", x=x, y=np.arange(130) % 2))
    columns = x.reshape(-1, shape[-1])
    assert_allclose(found.input_mean, columns.mean(0), rtol=1e-6)
    assert_allclose(found.input_deviation, columns.std(0), rtol=1e-6)


@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_statistics_do_not_depend_on_ranks_threads_or_shards(ranks):
    x, y = rare_columns()
    x = x + np.arange(8) * 1e9
    expected = batches(save("a.h5", x=x, y=y), "data.threads=1", "data.split.val=0.1")
    for index, part in enumerate([slice(0, 1001), slice(1001, None)]):
        save(f"set/{index}.h5", x=x[part], y=y[part])
    keys = ["data.threads=3", "data.cache=0", "data.split.val=0.1"]
    assert_same_batches(expected, batches("set", *keys, ranks=ranks))


@pytest.mark.parametrize("kind", ["f8", ">f8", "i8"])
def test_a_large_offset_leaves_the_signal(kind):
    x = (10 * X + OFFSETS).astype(kind)
    found = read(save("a.h5", x=x, y=Y), val=save("b.h5", x=x[::-1], y=Y[::-1]))
    standardised = (found.x[::-1, 0, 0] - found.input_mean) / found.input_deviation
    exact = x - OFFSETS
    assert_allclose(standardised, (exact - exact.mean(0)) / exact.std(0), atol=1e-4)


def test_values_stay_as_stored_unless_they_are_standardised():
    found = read(save("a.h5", x=X + OFFSETS, y=Y), "data.standardize_inputs=false")
    assert_array_equal(found.x[:, 0, 0], (X + OFFSETS).astype("f4"))


def test_a_given_mean_centres_too():
    keys = [f"data.mean={OFFSETS.tolist()}", "data.std=[1]"]
    found = read(save("a.h5", x=X + OFFSETS, y=Y), *keys)
    assert_allclose(found.x[:, 0, 0] - found.input_mean, X, atol=1e-3)


def test_a_run_on_large_offsets_resumes_evaluates_and_predicts():
    y = 2.5e10 + X[:, 0] - X[:, 2]
    save("a.h5", x=X + OFFSETS, y=y)
    train = linear_run("a.h5", "data.test.path=a.h5", "optimizer.lr=0.05", "train.epochs=15")
    stint(*train, "run.dir=unbroken")
    stint(*train, "--stop-after", 7, status=75)
    stint(*train)
    assert_same_bits("unbroken", "run")

    stored = datasets("run/last.h5")
    assert_allclose(stored["data/input_mean"] - OFFSETS, X.mean(0), atol=2e-3)
    assert_allclose(stored["data/target_mean"] - 2.5e10, y.mean() - 2.5e10, atol=1e-4)
    assert_allclose(np.array(predicted("a.h5"), float), y, rtol=0, atol=0.02)
    assert json.loads(stint("eval", "run", "--json").stdout)["test"]["metrics"]["loss"] < 1e-3

    stint("export", "run", "-o", "weights.safetensors")
    stint(*train, "run.dir=tuned", "model.weights=weights.safetensors", "train.steps=1")
    assert datasets("tuned/metrics.h5")["train/loss"][0] < 1e-3


@pytest.mark.parametrize("name", ["x.csv", "x.npy"])
def test_large_offsets_through_packing_and_predicting(name):
    y = 2.5e10 + X[:, 0] - X[:, 2]
    np.save("x.npy", X + OFFSETS)
    np.savetxt("x.csv", X + OFFSETS, delimiter=",")
    np.save("y.npy", y)
    stint("pack", name, "--labels", "y.npy", "-o", "packed")
    stint(*linear_run("packed", "optimizer.lr=0.05", "train.epochs=15"))
    assert predicted(name) == predicted("packed")
    assert_allclose(np.array(predicted(name), float), y, rtol=0, atol=0.02)


IMAGES = RANDOM.random((200, 6, 6, 3)) * (RANDOM.random((200, 6, 6, 1)) < 0.2)
TABLE = RANDOM.normal([15, 4000, 0], [8, 600, 1], (200, 3))
WIDE = np.random.default_rng(6).uniform(0, 5, (200, 300))
PIXELS = (255 * IMAGES).round().reshape(200, -1)


@pytest.mark.parametrize(
    ("x", "other"),
    [
        (IMAGES, 255 * IMAGES),
        (255 * IMAGES, IMAGES),
        (IMAGES, 2 * IMAGES - 1),
        (IMAGES.round().astype("u1"), 255 * IMAGES.round().astype("u1")),
        (TABLE, TABLE + [273.15, 0, 0]),
        (TABLE, TABLE / [1, 1000, 1]),
        (X + OFFSETS, X),
        (TABLE + [273.15, 0, 0], TABLE),
        (WIDE, WIDE * np.where(np.arange(300) == 7, 1000, 1)),
        (WIDE, WIDE / np.where(np.arange(300) == 7, 1000, 1)),
        (WIDE, (WIDE - WIDE.mean(0)) / WIDE.std(0)),
        (PIXELS, PIXELS / 255),
    ],
    ids=[
        *["255 for 1", "1 for 255", "from -1", "bytes", "kelvins", "kilograms", "centred"],
        *["Celsius", "one of many larger", "one of many smaller", "standardised", "flat images"],
    ],
)
def test_a_set_on_another_scale(x, other):
    save("a.h5", x=x, y=Y)
    save("b.h5", x=other, y=Y)
    for key in "data.val.path", "data.test_sets.far.path":
        assert "b.h5 is on another scale than the training set" in complaint("a.h5", f"{key}=b.h5")
    assert len(read("a.h5", "data.check_scale=false", val="b.h5").y) == 200


def test_targets_on_another_scale():
    save("a.h5", x=X, y=TABLE[:, 1])
    save("b.h5", x=X, y=TABLE[:, 1] / 1000)
    assert "its target goes from" in complaint("a.h5", "data.val.path=b.h5")


def test_sets_that_have_only_drifted_pass():
    def columns(rows, start):
        time = start + np.arange(rows)
        site = np.arange(rows) < (2 if start == 0 else rows)
        spikes = np.where(time == 7, 500, RANDOM.normal(0, 1e-4, rows))
        return np.stack([time, site, spikes, RANDOM.lognormal(0, 2, rows), 0 * time + start], 1)

    save("a.h5", x=columns(200, 0) * [2, 1, 1, 1, 1], y=Y)
    later = columns(200, 300) * [2, 1, 1, 1, 1]
    later[5] = 1e6
    for x in later, later[:1]:
        assert len(read("a.h5", val=save("b.h5", x=x, y=Y[: len(x)])).y) == len(x)

    save("a.h5", x=IMAGES, y=Y)
    assert len(read("a.h5", val=save("b.h5", x=IMAGES / 5, y=Y)).y) == 200


def sound_pairs():
    random = np.random.default_rng(7)
    sizes = np.sort(random.lognormal(12, 2.3, (2000, 1)), 0) * random.lognormal(0, 0.3, (2000, 6))
    hours = np.arange(40_000)[:, None]
    sun = np.where(
        hours % 24 < 17, 100 + 800 * random.random(hours.shape), random.random(hours.shape)
    )
    bright = random.integers(100, 256, (50, 8, 8, 3), "u1")
    return {
        "smallest row": (sizes, sizes[:1]),
        "smallest rows": (sizes, sizes[:40]),
        "January": (hours // 24 % 365 + 1, hours[:48] // 24 + 1),
        "first hours": (hours / 24, hours[:48] / 24),
        "nights": (sun, sun[hours[:, 0] % 24 >= 17][:400]),
        "dark": (bright, bright // 100),
        "years": (2018 + hours[:200] % 2, 2023 + 0 * hours[:50]),
        "months on": (1.7e9 + 3600 * hours[:400], 1.7e9 + 3600 * hours[2160:2200]),
        "winter": (random.uniform(1, 25, (400, 1)), random.uniform(-10, 3, (100, 1))),
    }


@pytest.mark.parametrize("case", sound_pairs())
def test_parts_of_the_range_and_drift_are_in_the_same_units(case):
    for name, x in zip(["a.h5", "b.h5"], sound_pairs()[case], strict=True):
        save(name, x=x, y=np.arange(len(x)) % 2)
    assert len(read("a.h5", val="b.h5").y) == len(x)


@pytest.mark.parametrize("factor", [255, 1 / 255])
def test_a_few_images_on_another_scale(factor):
    images = np.random.default_rng(8).random((200, 8, 8)) / min(factor, 1)
    save("a.h5", x=images, y=Y)
    save("b.h5", x=images[:5] * factor, y=Y[:5])
    assert "another scale" in complaint("a.h5", "data.val.path=b.h5")


def test_a_column_that_is_constant_in_training_is_ignored_elsewhere():
    save("a.h5", x=np.c_[X, np.full(200, 3)], y=X[:, 0])
    save("b.h5", x=np.c_[X, 1000 * X[::-1, 1]], y=X[::-1, 1])
    train = linear_run("a.h5")
    stint(*train)
    assert predicted("b.h5") == predicted("a.h5")

    stint("export", "run", "-o", "weights.safetensors")
    stint(*train, "run.dir=tuned", "model.weights=weights.safetensors", "data.train.path=b.h5")
    deviations = datasets("tuned/last.h5")["data/input_deviation"]
    assert_allclose(deviations, [*X.std(0), 1000 * X[:, 1].std()], rtol=1e-5)


def test_weights_from_floats_with_a_constant_column_go_on_with_bytes():
    x = np.c_[PIXELS, np.zeros(200)].astype("u1")
    save("a.h5", x=np.float32(x / 255), y=Y)
    save("b.h5", x=x, y=Y)
    train = linear_run("a.h5")
    stint(*train)
    stint(*train, "run.dir=tuned", "model.weights=run", "data.train.path=b.h5")

    deviations = datasets("tuned/last.h5")["data/input_deviation"]
    assert_allclose(deviations, [*x[:, :-1].std(0), 255], rtol=1e-4)


def test_a_border_that_is_blank_in_training_stays_small_elsewhere():
    x = np.c_[PIXELS, np.zeros(200)].astype("u1")
    save("a.h5", x=x, y=Y)
    x[::9, -1] = 255
    found = read("a.h5", val=save("b.h5", x=x, y=Y))
    assert ((found.x - found.input_mean) / found.input_deviation)[..., -1].max() == 1


@pytest.mark.parametrize("name", ["new.h5", "new.npy", "new.csv"])
def test_predicting_on_another_scale(name):
    def write(x):
        save("new.h5", x=x)
        np.save("new.npy", x)
        np.savetxt("new.csv", x, delimiter=",")

    stint(*linear_run(save("a.h5", x=TABLE, y=Y)))
    write(TABLE[:5] * [1, 1000, 1])
    message = refusal("predict", "run", name, "-o", "p.csv")
    assert f"{name} is on another scale than the training set: its column 1 goes" in message
    assert len(predicted(name, "data.check_scale=false")) == 5

    write(TABLE[:40])
    assert predicted(name) == predicted("a.h5")[:40]
