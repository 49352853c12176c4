"""Targets are understood in the shapes that people save, and checked before training."""

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from loading import batches, complaint, read, save

RANDOM = np.random.default_rng(6)
X = RANDOM.normal(size=(40, 5)).astype("f4")
Y = np.arange(40) % 4
NAMES = np.array(["ant", "bee", "fly", "wasp"])
LABELS = RANDOM.integers(0, 2, (40, 3))
SOFT = RANDOM.dirichlet(np.ones(3), 40)
REAL = RANDOM.normal(500, 20, (40, 2))


def with_targets(y, path="a.h5", **attributes):
    with h5py.File(save(path, x=X, y=y), "a") as file:
        file.attrs.update(attributes)
    return path


@pytest.mark.parametrize(
    "y",
    [
        Y,
        Y[:, None],
        Y[None],
        Y[:, None, None],
        Y.astype("f8"),
        np.eye(4)[Y],
        np.eye(4, dtype="?")[Y],
    ],
    ids=lambda y: f"{y.dtype}{y.shape}",
)
@pytest.mark.parametrize("loss", ["auto", "cross_entropy"])
def test_classes(y, loss):
    found = read(with_targets(y), f"loss.name={loss}")
    assert (found.target, found.outputs, found.class_names) == ("class", 4, None)
    assert_array_equal(found.y, Y)


@pytest.mark.parametrize("kind", ["S9", h5py.string_dtype()], ids=["fixed", "varying"])
def test_classes_as_text(kind):
    with_targets(NAMES[Y[::-1]].astype(kind))
    found = read("a.h5", val=with_targets(NAMES[Y // 2 + 1].astype(kind), "b.h5"))
    assert found.class_names == list(NAMES)
    assert_array_equal(found.y, Y // 2 + 1)

    with_targets(np.where(np.arange(40) == 7, "moth", "ant").astype(kind), "b.h5")
    assert "b.h5: /y[7] is 'moth', but" in complaint("a.h5", "data.val.path=b.h5")


@pytest.mark.parametrize(
    ("y", "loss", "target"),
    [
        (LABELS, "auto", "multi_label"),
        (SOFT, "auto", "soft"),
        (SOFT, "cross_entropy", "soft"),
        (REAL, "auto", "real"),
        (REAL[:, 0], "auto", "real"),
        (Y, "mse", "real"),
        (SOFT, "mse", "real"),
        (Y % 2 == 1, "binary_cross_entropy", "multi_label"),
        (np.eye(4)[Y], "binary_cross_entropy", "multi_label"),
    ],
)
def test_other_targets(y, loss, target):
    found = read(with_targets(y), f"loss.name={loss}")
    assert found.target == target
    assert_array_equal(found.y, y.reshape(40, -1).astype("f4"))


def test_whole_numbers_that_may_be_values_need_a_loss():
    with_targets(25.0 + 8 * np.arange(40))
    assert "from 25 to 337, which may be real values or classes; set loss.name" in complaint("a.h5")
    assert read("a.h5", "loss.name=mse").outputs == 1
    assert read("a.h5", "loss.name=cross_entropy").outputs == 40
    assert read("a.h5", "loss.name=cross_entropy", "data.classes=by_index").outputs == 338


def test_shards_say_what_their_targets_are():
    assert read(with_targets(Y, target="real")).target == "real"
    assert read(with_targets(np.eye(4)[Y], target="multi_label")).target == "multi_label"
    assert read(with_targets(Y, target="class", classes=9)).outputs == 9
    assert read("a.h5", "loss.name=mse").target == "real"
    assert "/y[3] is 3, but" in complaint(with_targets(Y, target="class", classes=3))


def test_plain_classes_validate_soft_targets():
    found = read(with_targets(SOFT), val=with_targets(Y % 3, "b.h5"))
    assert_array_equal(found.y, np.eye(3)[Y % 3])


def changed(y, value):
    y = y.astype("f8")
    y[17] = value
    return y


def test_a_label_out_of_range_is_named():
    with_targets(changed(Y, 4), "val.h5")
    assert complaint(with_targets(Y), "data.val.path=val.h5") == (
        "stint: val.h5: /y[17] is 4, but the training set has classes 0 to 3; check data.val.target"
    )


@pytest.mark.parametrize(
    ("y", "loss", "message"),
    [
        (changed(Y, -1), "auto", "/y[17] is -1"),
        (changed(Y, 1.5), "cross_entropy", "/y[17] is 1.5"),
        (changed(Y, np.nan), "auto", "/y[17] is nan"),
        (changed(REAL, np.inf), "auto", "/y[17] has inf"),
        (changed(REAL, 1e300), "auto", "must be a finite number"),
        (changed(LABELS, 2), "binary_cross_entropy", "/y[17] has 2"),
        (changed(SOFT, 0.5), "cross_entropy", "/y[17] adds up to 1.5"),
        (Y * 0, "auto", "only one class"),
        (np.zeros((40, 3, 3)), "auto", "/y has 3 x 3 values for each sample"),
    ],
)
def test_bad_targets_are_named(y, loss, message):
    keys = [f"loss.name={loss}", "data.train.input=x", "data.train.target=y"]
    assert message in complaint(with_targets(y), *keys)


def test_classes_by_index_must_be_numbered_alike():
    save("a.h5", x=X, y=Y, class_names=NAMES.astype("S"))
    save("b.h5", x=X, y=Y % 3, class_names=NAMES[:3].astype("S"))
    assert read("a.h5", val="b.h5").class_names == list(NAMES)

    save("b.h5", x=X, y=Y % 3, class_names=NAMES[1:].astype("S"))
    message = complaint("a.h5", "data.val.path=b.h5", "data.classes=by_index")
    assert "give it the training set's classes, in their order" in message and "pack" not in message
    message = complaint("?.h5")
    assert "b.h5 names other classes than a.h5" in message
    assert "the same /class_names" in message and "pack" not in message


def test_columns_and_real_targets_are_standardised():
    x = X * [1, 1e-12, 0, 100, 1] + [0, 0, 0.1, 0, 1e4]
    x = x.astype("f4").astype("f8")
    found = batches(save("a.h5", x=x, y=REAL), batch=40, end=1)
    assert_allclose(found.input_mean, x.mean(0), rtol=1e-6)
    assert_allclose(found.input_deviation, np.where(np.ptp(x, axis=0), x.std(0), 1e30), rtol=1e-6)
    assert_allclose(found.target_mean, REAL.mean(0), rtol=1e-6)
    assert_allclose([found.y[0].mean(0), found.y[0].std(0)], [[0, 0], [1, 1]], atol=1e-5)

    plain = batches("a.h5", "data.standardize_inputs=false", "data.standardize_targets=false")
    assert set(plain.input_mean) == {0} and set(plain.input_deviation) == {1}
    assert plain.y.min() > 400


def test_statistics_from_part_of_a_large_sorted_set_are_fair():
    x = RANDOM.integers(0, 50, (20000, 12, 12, 3)) + np.arange(20000)[:, None, None, None] // 200
    x = (x + [0, 40, 80]).astype("u1")
    found = batches(save("a.h5", x=x, y=np.arange(20000) // 2000), "data.verify=false")
    assert_allclose(found.input_mean, x.mean((0, 1, 2)), rtol=0.01)
    assert_allclose(found.input_deviation, x.std((0, 1, 2)), rtol=0.01)
