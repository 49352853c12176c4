"""Packing folders of pictures."""

import contextlib
import io
import os
import pty
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from harness import command, stint, write_config
from packing import data_limit, packed, refused, saved
from tables import predicted


def picture(kind="JPEG", mode="RGB", size=(40, 24), seed=0, **options):
    noise = np.random.default_rng(seed).integers(0, 256, (3, 3, 3), dtype="u1")
    file = io.BytesIO()
    Image.fromarray(noise).resize(size, Image.BILINEAR).convert(mode).save(file, kind, **options)
    return file.getvalue()


def folder(files, root="photos"):
    for name, contents in files.items():
        saved(f"{root}/{name}", contents)
    return root


def test_pictures_are_kept_as_they_are_in_order_of_their_names():
    files = {
        "Zebra/z.jpg": picture(progressive=True),
        "ant hill/10.png": picture("PNG", "P"),
        "ant hill/2 (copy).JPEG": picture("PNG", "RGBA"),
        "ant hill/more/é": picture(mode="CMYK"),
        "bée/grey.jpg": picture(mode="L", size=(9, 9)),
    }
    found = packed(folder(dict(reversed(files.items()))) + "/")
    assert (found.names, found.files) == (list(files), list(files.values()))
    assert (found.class_names, found.y.tolist()) == (["Zebra", "ant hill", "bée"], [0, 1, 1, 1, 2])
    assert found.channels == 3 and not hasattr(found, "height") and not found.stderr


def test_every_shard_says_whether_the_whole_set_is_grey():
    folder({f"a/{index}.png": picture("PNG", "L") for index in range(3)})
    found = packed("photos", "--shard-size", 0.00001)
    assert (found.shards, found.channels, found.height, found.width) == (3, 1, 24, 40)

    folder({"b/colour.png": picture("PNG")})
    assert packed("photos", "--shard-size", 0.00001, into="mixed").channels == 3


def huge_png():
    header = b"IHDR" + struct.pack(">2I5B", 30000, 30000, 8, 2, 0, 0, 0)
    whole = picture("PNG")
    return whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]


def test_skipped_files_are_counted_and_named():
    jpeg, png = picture(size=(200, 200)), picture("PNG")
    skipped = {
        "a/half.jpg": jpeg[: len(jpeg) // 2],
        "a/half.png": png[: len(png) // 2],
        "a/empty.jpg": b"",
        "a/moving.jpg": picture("GIF"),
        "a/huge.png": huge_png(),
        "annotations/a.xml": "<a/>",
        "README": "Photos",
    }
    litter = ["a/.DS_Store", "a/._good.jpg", "a/Thumbs.db", ".cache/a.jpg", "__MACOSX/a/b.jpg"]
    folder({**skipped, **dict.fromkeys(litter, jpeg), "a/good.jpg": jpeg, "b/good.png": png})
    os.mkfifo("photos/a/pipe.jpg")
    os.symlink("nowhere", "photos/a/link.jpg")

    found = packed("photos", "--threads", 2, **data_limit(200))
    assert (found.names, found.class_names) == (["a/good.jpg", "b/good.png"], ["a", "b"])
    assert "skipped 9 files" in found.stdout
    for name in [*skipped, "a/pipe.jpg", "a/link.jpg"]:
        assert found.stderr.count(f"skipped photos/{name}: ") == 1
    assert "GIF" in found.stderr


def test_resize_shrinks_upright_and_leaves_small_pictures_alone():
    exif = Image.Exif()
    exif[0x0112] = 6
    files = {
        "a/large.png": picture("PNG", size=(128, 64)),
        "a/small.jpg": picture(),
        "a/turned.jpg": picture(size=(128, 64), exif=exif),
    }
    found = packed(folder(files), "--resize", 32)
    assert found.files[1] == files["a/small.jpg"]

    for index, size in [(0, (64, 32)), (2, (32, 64))]:
        given = ImageOps.exif_transpose(Image.open(f"photos/{found.names[index]}"))
        kept = ImageOps.exif_transpose(Image.open(io.BytesIO(found.files[index])))
        assert kept.size == size
        assert np.abs(np.array(kept, int) - np.array(given.resize(size))).mean() < 4

    rough = packed("photos", "--resize", 32, "--quality", 10, into="rough")
    assert len(rough.files[2]) < len(found.files[2])


def test_the_shards_do_not_depend_on_the_number_of_threads():
    folder({f"{index % 3}/{index}.jpg": picture(seed=index) for index in range(150)})
    for threads in (1, 3):
        packed(
            "photos", "--resize", 16, "--shard-size", 0.03, "--threads", threads, into=str(threads)
        )
    first, second = ([path.read_bytes() for path in sorted(Path(name).iterdir())] for name in "13")
    assert len(first) > 1 and first == second


def test_a_terminal_gets_a_bar_which_is_wiped_at_the_end():
    folder({"a/1.jpg": picture(), "b/2.jpg": picture()})
    screen, terminal = pty.openpty()
    subprocess.run(command("pack", "photos", "-o", "set"), stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    # Once a closed terminal is drained, reading it fails or gives nothing.
    with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
        while piece := file.read(1000):
            shown += piece
    assert b"[############            ] packed 1 of 2" in shown and shown.endswith(b"\r\033[K")


def test_a_validation_folder_takes_the_training_sets_classes():
    packed(folder({f"{name}/a.jpg": picture() for name in ("ant", "bee")}), into="train")
    found = packed(folder({"bee/a.jpg": picture()}, "val"), "--classes-from", "train")
    assert (found.y.tolist(), found.class_names) == ([1], ["ant", "bee"])

    folder({"wasp/a.jpg": picture()}, "val")
    assert "the class 'wasp' is not among" in refused("val", "--classes-from", "train")


@pytest.mark.parametrize("names", [("1", "2", "10"), ("01", "002", "010"), range(11)])
def test_a_validation_folder_may_spell_a_classes_number_otherwise(names):
    packed(folder({f"{name}/a.jpg": picture() for name in names}), into="train")
    val = folder({"02/a.jpg": picture(), "10.0/a.jpg": picture()}, "val")
    places = [list(map(int, names)).index(number) for number in (2, 10)]
    assert packed(val, "--classes-from", "train").y.tolist() == places


@pytest.mark.parametrize(
    "names, cause",
    [
        (["a.jpg", "b.jpg"], "a folder of its name"),
        (["train/ant/a.jpg", "val/ant/a.jpg"], "beginning with photos/train"),
        (["shard-00000.h5"], "packed already"),
    ],
)
def test_a_folder_that_is_not_one_of_classes(names, cause):
    assert cause in refused(folder(dict.fromkeys(names, picture())))


def test_links_are_followed_but_not_in_circles():
    folder({"a/1.jpg": picture()})
    os.symlink(Path(folder({"2.jpg": picture()}, "elsewhere")).resolve(), "photos/b")
    assert packed("photos").names == ["a/1.jpg", "b/2.jpg"]

    os.symlink(".", "photos/a/again")
    assert "photos/a/again is a link to a folder above it" in refused("photos")


def test_folders_named_by_numbers_are_classes_in_that_order():
    for name in ("10", "2", "1"):
        saved(f"photos/{name}/a.png", picture("PNG"))
    found = packed("photos")
    assert found.class_names == ["1", "2", "10"]
    assert dict(zip(found.names, found.y)) == {"1/a.png": 0, "2/a.png": 1, "10/a.png": 2}


def test_a_folder_from_a_mac_is_the_class_of_the_same_name():
    for name in ("e\u0301te\u0301", "\u00e9t\u00e9", "hiver"):
        saved(f"photos/{name}/a.png", picture("PNG"))
    found = packed("photos")
    assert (found.class_names, found.y.tolist()) == (["hiver", "\u00e9t\u00e9"], [1, 0, 1])


def test_shrinking_keeps_16_bits():
    levels = np.random.default_rng(0).integers(40, 120, (24, 32)).astype("u2")
    file = io.BytesIO()
    Image.fromarray(levels).save(file, "PNG")
    saved("photos/a/deep.png", file.getvalue())

    (shrunk,) = packed("photos", "--resize", 12).files
    expected = Image.fromarray(levels.astype("f4")).resize((16, 12), Image.BILINEAR)
    assert np.abs(np.asarray(Image.open(io.BytesIO(shrunk))) - np.asarray(expected)).max() < 0.51


def test_a_class_of_pictures_in_another_format_is_not_skipped():
    saved("photos/a/1.png", picture("PNG"))
    saved("photos/b/1.TIF", picture("TIFF", "F"))
    assert "photos/b/1.TIF is not a JPEG, a PNG, or a TIFF of one grey" in refused("photos")


def test_tiff_pictures_keep_their_pixels():
    modes = {"RGB": "tiff_lzw", "L": "tiff_adobe_deflate", "RGBA": None, "P": None, "1": "group4"}
    for mode, compression in modes.items():
        saved(f"photos/a/{mode}.tif", picture("TIFF", mode, compression=compression))
    deep = np.arange(24 * 40, dtype="u2").reshape(24, 40) * 60
    tifffile.imwrite(saved("photos/b/deep.tiff", b""), deep, byteorder=">", tile=(16, 16))
    tifffile.imwrite("photos/b/white.tiff", np.uint8(deep >> 8), photometric="miniswhite")
    tifffile.imwrite("photos/b/stack.tiff", np.zeros((5, 8, 8), "u1"))

    found = packed("photos")
    assert "stack.tiff is not one grey or RGB picture" in found.stderr and len(found.files) == 7
    for name, file in zip(found.names, found.files):
        stored, original = Image.open(io.BytesIO(file)), Image.open(f"photos/{name}")
        expected = deep if "deep" in name else original.convert(stored.mode)
        assert stored.format == "PNG" and np.array_equal(stored, expected), name

    sections = {"data": {"train": {"path": "set"}}, "train": {"batch": 4, "steps": 1}}
    stint("train", write_config("c.yaml", model={"name": "mlp"}, **sections), "run.dir=run")
    rows = predicted("run", "photos")
    assert rows == predicted("run", "set") and [row["true"] for row in rows] == list("aaaaabb")
