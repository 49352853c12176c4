"""A class is known by its label, however that is stored, and predictions give the label back."""

import unicodedata

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness import datasets, stint
from loading import complaint, linear_run, predicted, read, save

CLASS = np.arange(96) % 4
X = (4 * np.eye(4)[CLASS] + np.random.default_rng(0).normal(0, 0.1, (96, 4))).astype("f4")
NFC, NFD = (unicodedata.normalize(form, "été") for form in ("NFC", "NFD"))


def texts(names):
    return np.array(names, h5py.string_dtype())


def labelled(path, y, names=None, **attributes):
    named = {"class_names": texts(names)} if names else {}
    with h5py.File(save(path, x=X, y=y, **named), "a") as file:
        file.attrs.update(attributes)
    return path


def shard(path, y, names=None, classes=None):
    """As version 1 of the format has it."""
    outline = {"format": "stint-shard", "version": 1, "shard": 0, "shards": 1, "target": "class"}
    return labelled(path, y, names, classes=classes or len(names), **outline)


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], [1, 3, 5, 10], [-1, 1]], ids=str)
@pytest.mark.parametrize("kind", ["i1", "f8"])
def test_labels_that_do_not_begin_with_zero_are_the_classes(labels, kind):
    classes = CLASS % len(labels)
    found = read(labelled("a.h5", np.array(labels, kind)[classes]))
    assert (found.outputs, found.class_names) == (len(labels), [str(label) for label in labels])
    assert_array_equal(found.y, classes)


def test_labels_from_zero_are_their_classes_numbers():
    found = read(labelled("a.h5", CLASS * 2), val=labelled("b.h5", CLASS))
    assert (found.outputs, found.class_names) == (7, None)
    assert_array_equal(found.y, CLASS)


def test_minus_one_beside_other_labels_may_mean_no_label():
    labelled("a.h5", CLASS - 1)
    assert "if it is a class, set data.classes=by_name" in complaint("a.h5")
    assert_array_equal(read("a.h5", "data.classes=by_name").y, CLASS)


def test_a_shard_with_labels_from_one_has_no_empty_class():
    found = read(shard("a.h5", CLASS + 1, classes=5), val=labelled("b.h5", 4 - CLASS))
    assert found.class_names == ["1", "2", "3", "4"]
    assert_array_equal(found.y, 3 - CLASS)


def test_labels_from_one_count_through_the_files_names():
    names = ["ant", "bee", "fly", "wasp"]
    labelled("a.h5", CLASS + 1, names)
    for val in labelled("b.h5", CLASS + 1), labelled("c.h5", CLASS, names):
        found = read("a.h5", val=val)
        assert found.class_names == names
        assert_array_equal(found.y, CLASS)


def test_numbers_meet_the_classes_of_that_name():
    numbers = np.array([0, 1, 10, 2])
    shard("named.h5", CLASS, ["0", "01", "10", "2"])
    labelled("plain.h5", numbers[CLASS])
    assert_array_equal(read("named.h5", val="plain.h5").y, CLASS)
    assert_array_equal(read("plain.h5", val="named.h5").y, numbers[CLASS])

    labelled("indices.h5", CLASS)
    message = complaint("named.h5", "data.val.path=indices.h5")
    assert "/y[3] is 3, but the training set has no such class" in message
    assert "data.classes=by_index" in message
    assert_array_equal(read("named.h5", "data.classes=by_index", val="indices.h5").y, CLASS)


@pytest.mark.parametrize("labels", [(-1, 1), (1, 2)], ids=str)
def test_two_sets_that_label_their_classes_differently(labels):
    labelled("a.h5", np.array(labels)[CLASS % 2])
    labelled("b.h5", CLASS % 2)
    message = complaint("a.h5", "data.val.path=b.h5")
    assert "the same label in both sets" in message and "by_index" not in message


def test_numbers_as_text_are_in_the_order_of_their_values():
    found = read(labelled("a.h5", texts(["10", "2", "1", "-3"])[CLASS]))
    assert found.class_names == ["-3", "1", "2", "10"]
    assert_array_equal(found.y, 3 - CLASS)


def test_a_set_may_number_its_named_classes_otherwise():
    shard("a.h5", CLASS, ["ant", "bee", "fly", "wasp"])
    found = read("a.h5", val=shard("b.h5", CLASS % 2, ["wasp", "bee", "moth"]))
    assert_array_equal(found.y, 3 - 2 * (CLASS % 2))

    shard("b.h5", CLASS % 3, ["wasp", "bee", "moth"])
    assert "/y[2] is 'moth', but the training set" in complaint("a.h5", "data.val.path=b.h5")


@pytest.mark.parametrize("stored", ["text", "shard"])
def test_a_name_is_one_class_in_either_unicode_form(stored):
    names = [NFD, "hiver", NFC, "hiver"]
    if stored == "text":
        labelled("a.h5", texts(names)[CLASS])
    else:
        shard("a.h5", np.array([0, 1, 2, 1])[CLASS], names[:3])

    for val in "a.h5", shard("b.h5", CLASS % 2, names[:2]):
        found = read("a.h5", val=val)
        assert [found.class_names[y] for y in found.y] == [NFC, "hiver"] * 48
        assert found.outputs == 2


@pytest.mark.parametrize("labels", [[1, 2, 3, 4], [-1, 1]], ids=str)
def test_predictions_are_the_users_labels(labels):
    y = np.array(labels)[CLASS % len(labels)]
    stint(*linear_run(labelled("a.h5", y), "optimizer.lr=0.5"))
    assert predicted("a.h5") == [str(label) for label in y]

    stint("predict", "run", "a.h5", "-o", "p.h5")
    assert_array_equal(datasets("p.h5")["predicted"], y)

    stint(
        "predict",
        "run",
        save("overflowing.h5", x=X[:1] * 0 + 3.4e38),
        "-o",
        "p.h5",
        "data.check_scale=false",
        status=None,
    )
    assert datasets("p.h5")["predicted"][0] not in labels
