"""Packing IDX and NumPy files, and what labels are taken to mean."""

import gzip
import io
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from harness import FASHION
from packing import data_limit, packed, read_set, refused, saved

IDX_TYPES = {">u1": 8, ">i1": 9, ">i2": 11, ">i4": 12, ">f4": 13, ">f8": 14}
LABELS = np.array([2, 0, 1, 1, 0, 2])


def idx(array, kind=">u1"):
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_TYPES[kind], array.ndim, *array.shape)
    return header + array.astype(kind).tobytes()


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version=version)
    return file.getvalue()


def numbers(kind, *shape):
    """Six samples that reach over most of the type's range."""
    kind, random = np.dtype(kind), np.random.default_rng(1)
    if kind.kind == "f":
        return (random.normal(size=(6, *shape)) * 10.0 ** random.integers(-7, 4, shape)).astype(
            kind
        )
    if kind.kind == "b":
        return random.random((6, *shape)) < 0.5
    return np.frombuffer(random.bytes(6 * np.prod(shape) * kind.itemsize), kind).reshape(6, *shape)


def stored(array):
    return array.astype("u1" if array.dtype in ("u1", "?") else "f4")


def with_labels(labels):
    inputs = np.zeros((len(labels), 2), "u1")
    return saved("x.npy", inputs), "--labels", saved("y.npy", np.array(labels))


@pytest.fixture
def labels():
    return "--labels", saved("labels.npy", LABELS)


def test_fashion_mnist_is_packed_exactly(fashion):
    found = read_set(fashion / "test")
    images = gzip.decompress((FASHION / "t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / "t10k-labels-idx1-ubyte.gz").read_bytes())
    assert (found.x.shape, found.target, found.classes) == ((10000, 28, 28, 1), "class", 10)
    assert found.x.tobytes() == images[16:]
    assert found.y.dtype == np.int64 and found.y.tolist() == list(labels[8:])


@pytest.mark.parametrize("kind", IDX_TYPES)
def test_every_idx_type_is_read_whatever_the_file_is_called(kind):
    images = numbers(kind, 5, 7)
    saved("images.csv", gzip.compress(idx(images, kind)))
    found = packed("images.csv", "--labels", saved("labels.gz", idx(LABELS, kind)))
    np.testing.assert_array_equal(found.x, stored(images)[..., None], strict=True)
    assert found.y.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    "images, labels",
    [
        ("a/train-images-idx3-ubyte.gz", "a/train-labels-idx1-ubyte.gz"),
        ("images/t10k-images.idx3-ubyte", "images/t10k-labels.idx1-ubyte"),
        ("emnist-images-idx3-ubyte", "emnist-labels-idx1-ubyte.gz"),
    ],
)
def test_labels_are_found_beside_idx_images(images, labels):
    saved(images, idx(numbers("u1", 5, 5)))
    assert "--labels" in refused(images)
    saved(labels, idx(LABELS))
    assert packed(images).y.tolist() == LABELS.tolist()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", "? u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8".split())
def test_every_numpy_type_in_both_byte_orders(kind, order, labels):
    rows = numbers(order + kind, 40)
    found = packed(saved("x.npy", rows), *labels)
    np.testing.assert_array_equal(found.x, stored(rows), strict=True)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("first", [False, True])
def test_images_end_channels_last(version, order, first, labels):
    images = numbers("f4", 5, 7, 3)
    given = np.array(images.transpose(0, 3, 1, 2) if first else images, order=order)
    found = packed(saved("x.npy", npy(given, (version, 0))), *labels, "--shard-size", 0.001)
    np.testing.assert_array_equal(found.x, images)
    assert found.shards == 3


@pytest.mark.parametrize("order", "CF")
def test_a_signal_is_not_taken_for_a_picture(labels, order):
    signals = np.random.default_rng(0).normal(size=(6, 50, 4)).astype("f4")
    assert "add --channels last" in refused(saved("x.npy", signals), *labels)

    stored = signals if order == "C" else np.asfortranarray(signals.transpose(0, 2, 1))
    found = packed(
        saved("x.npy", stored), *labels, "--channels", "last" if order == "C" else "first"
    )
    assert (found.x == signals[:, None]).all()


def test_an_unclear_axis_of_channels_is_asked_for(labels):
    images = numbers("u1", 8, 9, 10)
    assert "--channels first" in refused(saved("x.npy", images), *labels)
    found = packed("x.npy", *labels, "--channels", "first")
    np.testing.assert_array_equal(found.x, images.transpose(0, 2, 3, 1))


@pytest.mark.slow
@pytest.mark.parametrize("order", "CF")
def test_an_array_larger_than_memory_is_streamed(order):
    rows = np.random.default_rng(0).random((400_000, 50))
    saved("x.npy", np.array(rows, order=order))
    saved("y.npy", np.arange(len(rows)) % 7)
    found = packed("x.npy", "--labels", "y.npy", "--shard-size", 4, **data_limit(120))
    np.testing.assert_array_equal(found.x, rows.astype("f4"))


def zipped_arrays():
    file = io.BytesIO()
    np.savez(file, x=LABELS)
    return file.getvalue()


GOOD = idx(numbers("u1", 30, 30))
BAD_FILES = {
    "is empty": b"",
    "is truncated": GOOD[:-1],
    "shorter than its header": GOOD[:9],
    "truncated gzip": gzip.compress(GOOD)[:-3],
    "damaged gzip": gzip.compress(GOOD)[:-8] + bytes(8),
    "more bytes follow": GOOD + b"x",
    "at most 33,554,432 values": struct.pack(">HBB3I", 0, 8, 3, 6, 2**32 - 1, 2**32 - 1),
    "(6, 1, 1, 1, ...)": npy(np.zeros((6, 1, 1, 1, 1))),
    "and so is empty": npy(np.zeros((0, 3))),
    "sample 4: a value is NaN": npy(np.array([0, 0, 0, 0, np.nan, 0], "f4")),
    "sample 1: a value is infinite, or too large": npy(np.array([0, 1e300, 0, 0, 0, 0])),
    "pickled Python objects": npy(np.array([{}] * 6)),
    "named fields": npy(np.zeros(6, [("a", "f4")])),
    "the type 'c8'": npy(np.zeros(6, "c8")),
    "damaged header": npy(LABELS).replace(b"shape", b"shake"),
    "holds text": npy(LABELS.astype(str)),
    "damaged or unsupported zip archive": zipped_arrays()[:-30],
    "a Python pickle": pickle.dumps(LABELS),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "damaged HDF5 file": b"\x89HDF\r\n\x1a\n\0",
    "has 5 samples, but labels.npy has 6 labels": npy(np.zeros(5)),
    "has 9 samples, but labels.npy has 6 labels": npy(np.zeros(9)),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_for_what_it_is(cause, labels):
    message = refused(saved("given", BAD_FILES[cause]), *labels, **data_limit(200))
    assert message.startswith("stint: given") and cause in message


def test_swapped_files_are_noticed():
    assert "swapped" in refused(saved("y", idx(LABELS)), "--labels", saved("x", GOOD))


@pytest.mark.parametrize(
    "given, kind, names, expected",
    [
        ([0, 3, 3], "class", None, [0, 3, 3]),
        ([[1.0], [-0.0], [2.0]], "class", None, [1, 0, 2]),
        ([3, 1, 2], "class", ["1", "2", "3"], [2, 0, 1]),
        ([1, -1, 1], "class", ["-1", "1"], [1, 0, 1]),
        ([255, 0] * 10, "class", ["0", "255"], [1, 0] * 10),
        (["10", "2", "02.5"], "class", ["2", "02.5", "10"], [2, 0, 1]),
        (["10", "2", "b"], "class", ["10", "2", "b"], [0, 1, 2]),
        (["e\u0301", "\u00e9", "f"], "class", ["f", "\u00e9"], [1, 1, 0]),
        ([True, False], "class", None, [1, 0]),
        ([1, -1, 10, 2], "class", ["-1", "1", "2", "10"], [1, 0, 3, 2]),
        (["é", "b", "猫🐈", "b"], "class", ["b", "é", "猫🐈"], [1, 0, 2, 0]),
        ([[0, 1, 0], [1, 0, 0]], "class", None, [1, 0]),
        ([[0, 1, 1], [0, 0, 0]], "multi_label", None, [[0, 1, 1], [0, 0, 0]]),
        ([[0.25, 0.75], [1, 0]], "soft", None, [[0.25, 0.75], [1, 0]]),
        ([[0.25, 0.5], [1, 0]], "real", None, [[0.25, 0.5], [1, 0]]),
        ([1, 2.5], "real", None, [[1], [2.5]]),
    ],
)
def test_labels_decide_the_kind_of_target(given, kind, names, expected):
    found = packed(*with_labels(given))
    assert (found.target, found.class_names, found.y.tolist()) == (kind, names, expected)


def test_whole_numbers_that_may_be_quantities_are_asked_about():
    files = with_labels([250000, 90000, 90000])
    assert "--target-kind real" in refused(*files)
    assert packed(*files, "--target-kind", "real").y.tolist() == [[250000], [90000], [90000]]
    found = packed(*files, "--target-kind", "class", into="classes")
    assert (found.class_names, found.y.tolist()) == (["90000", "250000"], [1, 0, 0])
    assert "--target-kind real" in refused(*with_labels([18, 35, 70]))
    assert "--target-kind real" in refused(*with_labels(list(range(18, 90)) * 20))


@pytest.mark.parametrize("first", [0, 1])
def test_many_classes_of_few_samples_are_not_asked_about(first):
    found = packed(*with_labels(list(range(first, first + 102))))
    assert (found.classes, found.y.tolist()) == (102, list(range(102)))
    assert "warning" not in found.stderr


@pytest.mark.parametrize("dtype", ["f8", "i8", "u4"])
@pytest.mark.parametrize("shape", [(3,), (2, 5, 3)])
def test_values_far_from_zero_keep_their_digits(dtype, shape):
    inputs = np.random.default_rng(0).integers(100, size=(40, *shape)).astype(dtype)
    labels = saved("y.npy", np.arange(40) % 2)
    near = packed(saved("x.npy", inputs), "--labels", labels, into="near")
    inputs[..., 1] += 1_700_000_000
    far = packed(saved("x.npy", inputs), "--labels", labels, into="far")

    assert (near.x.dtype, near.version, far.x.dtype, far.version) == ("f4", 1, "f8", 2)
    assert np.array_equal(far.x, inputs) and "float64" in far.stdout


def test_targets_far_from_zero_keep_their_digits():
    times = [1.7e9 + 0.25, 1.7e9 + 3.5]
    assert packed(*with_labels(times), into="train").y.ravel().tolist() == times
    alone = packed(*with_labels(times[:1]), "--classes-from", "train", into="val")
    assert alone.y.ravel().tolist() == times[:1]
    assert packed(*with_labels([0.1, 1.7e9])).y.dtype == np.float32


def test_an_array_loses_the_column_that_numbers_its_rows():
    inputs = np.column_stack([np.arange(30), np.linspace(0, 1, 30)]).astype("f4")
    found = packed(saved("x.npy", inputs), "--labels", saved("y.npy", np.arange(30) // 15))
    assert np.array_equal(found.x, inputs[:, 1:])


@pytest.mark.parametrize(
    "given, kind, cause",
    [
        ([[0, 1], [1, 1]], "class", "sample 1: as a class"),
        ([[0, 1], [2, 1]], "multi_label", "sample 1: the label 2 is not from 0 to 1"),
        ([[0, 1], [1, 1]], "soft", "sample 1: the labels do not add up"),
        (["a", "b"], "real", "sample 0: the label 'a' is not a number"),
        ([0, 1], "regression", "must be class, real"),
    ],
)
def test_labels_must_suit_the_given_kind(given, kind, cause):
    assert cause in refused(*with_labels(given), "--target-kind", kind)


def test_classes_from_keeps_the_training_sets_numbers():
    packed(*with_labels(["ant", "bee", "cat"]), into="train")
    found = packed(*with_labels(["cat", "bee"]), "--classes-from", "train")
    assert (found.classes, found.class_names) == (3, ["ant", "bee", "cat"])
    assert found.y.tolist() == [2, 1]

    message = refused(*with_labels(["cat", "dog"]), "--classes-from", "train")
    assert "sample 1: the class 'dog' is not among those of train, which are 'ant'" in message
    assert "not a packed data set" in refused(*with_labels([0]), "--classes-from", Path.cwd())


def test_classes_from_carries_the_count_and_the_kind():
    packed(*with_labels([0, 4]), into="classes")
    assert packed(*with_labels([1, 0]), "--classes-from", "classes").classes == 5
    assert "which are 0 to 4" in refused(*with_labels([5]), "--classes-from", "classes")

    packed(*with_labels([0.5, 4]), into="values")
    assert packed(*with_labels([1, 0]), "--classes-from", "values", into="val").target == "real"
    assert "but values has 1" in refused(*with_labels([[1, 0]]), "--classes-from", "values")


@pytest.mark.parametrize(
    "option, value", [("--target", 1), ("--drop", 1), ("--resize", 8), ("--labels-header", "no")]
)
def test_an_option_without_effect_is_refused(option, value):
    assert option in refused(*with_labels([0, 1]), option, value)
