"""stint pack --masks: pairs by name, checks them, and stores a group for each."""

import shutil
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw

from harness import refusal, stint
from rasters import AFFINE, PACK, blocks, numbers, packed, place, refused, save

PLANE, VOLUME = (24, 30), (6, 9, 12)


def test_the_format_and_packing_twice():
    shapes = [(6, 9, 12), (7, 8, 10), (1, 9, 9)]
    for index, shape in enumerate(shapes):
        save(f"images/site/{index}.nii.gz", numbers(shape, "i2", index))
        save(f"masks/site/{index}.nii.gz", blocks(shape, kind="f4"))
    for litter in ("images/.DS_Store", "images/site/._0.nii.gz", "masks/dataset.json"):
        Path(litter).write_text("litter")

    samples = packed("--shard-size", 0.003)
    for index, (sample, shape) in enumerate(zip(samples, shapes, strict=True)):
        assert sample.name == f"site/{index}.nii.gz"
        assert (sample.format, sample.version, sample.target) == ("stint-shard", 3, "class")
        assert (sample.axes, sample.target_axes, sample.shards) == ("DHWC", "DHW", 2)
        assert_array_equal(sample.image, numbers(shape, "i2", index)[..., None], strict=True)
        assert_array_equal(sample.mask, blocks(shape), strict=True)
    assert [sample.shard for sample in samples] == [0, 1, 1]

    said = stint(*PACK, "--shard-size", 0.003).stdout
    assert "packed already, 3 samples of 1-7 x 8-9 x 9-12 with 1 channel, masks of labels" in said
    save("masks/site/2.nii.gz", blocks(shapes[2], (0, 2, 1)))
    assert "a different data set" in refusal(*PACK, "--shard-size", 0.003)


@pytest.mark.parametrize(
    ("shape", "chunks"), [((70, 150, 210), (24, 50, 53, 1)), ((1500, 1450), (250, 242, 1))]
)
def test_large_samples_are_stored_in_chunks(shape, chunks):
    save("images/a.npy", numbers(shape))
    save("masks/a.npy", blocks(shape))
    (sample,) = packed()
    assert_array_equal(sample.image[..., 0], numbers(shape))
    with h5py.File("set/shard-00000.h5") as file:
        assert file["000000000/image"].chunks == chunks
        assert file["000000000/mask"].chunks == chunks[:-1]
    assert "packed already" in stint(*PACK).stdout


@pytest.mark.parametrize("dataset", ["image", "mask", "geometry"])
def test_verify_names_a_damaged_dataset(dataset):
    for name in "ab":
        save(f"images/{name}.png", numbers(PLANE))
        save(f"masks/{name}.png", blocks(PLANE))
    packed()
    with h5py.File("set/shard-00000.h5") as file:
        offset = file[f"000000001/{dataset}"].id.get_offset()
    damaged = bytearray(Path("set/shard-00000.h5").read_bytes())
    damaged[offset + 50] ^= 1
    Path("set/shard-00000.h5").write_bytes(damaged)
    assert f"/000000001/{dataset} does not match" in refusal("inspect", "set", "--verify")


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.jpg", "{}.png"),
        ("{}.png", "{}_mask.png"),
        ("scan{}.png", "scan{}-seg.tif"),
        ("{}.png", "gt_{}.png"),
        ("img{}.png", "mask{}.png"),
        ("{}_training.tif", "{}_manual1.png"),
        ("volume-{}.nii", "segmentation-{}.nii.gz"),
        ("case_{}_0000.nii.gz", "case_{}.nii.gz"),
        ("city/x_{}_leftImg8bit.png", "city/x_{}_gtFine_labelIds.png"),
        ("caf\u00e9{}.png", "cafe\u0301{}.png"),
    ],
)
@pytest.mark.parametrize("numbered", [[7], [1, 10, 11, 2]], ids=str)
def test_habits_of_naming(image, mask, numbered):
    for number in numbered:
        save(f"images/{image.format(number)}", numbers(PLANE))
        save(f"masks/{mask.format(number)}", blocks(PLANE, (0, number)))
    found = {sample.name: sample.mask.max() for sample in packed()}
    assert found == {image.format(number): number for number in numbered}


def test_nnunets_files_are_channels():
    kinds = ["i2", "f4", "u1"]
    for case in ("a_001", "a_002"):
        save(f"masks/{case}.nii.gz", blocks(VOLUME))
        for channel, kind in enumerate(kinds):
            save(f"images/{case}_000{channel}.nii.gz", numbers(VOLUME, kind))
    samples = packed()
    assert [sample.name for sample in samples] == ["a_001.nii.gz", "a_002.nii.gz"]
    assert_array_equal(samples[1].image, np.stack([numbers(VOLUME, k) for k in kinds], -1))

    shutil.rmtree("set")
    save("images/a_002_0002.nii.gz", numbers(VOLUME), affine=np.eye(4))
    assert "a_002_0000.nii.gz and images/a_002_0002.nii.gz differ in geometry" in refused()
    Path("images/a_002_0002.nii.gz").unlink()
    assert "but 2 from a_002_0000.nii.gz on" in refused()


@pytest.mark.parametrize(
    ("images", "masks", "lone_image", "lone_mask"),
    [
        (["1", "2", "3"], ["1_mask", "2_mask", "4_mask"], "3", "4_mask"),
        (["img_101", "img_102"], ["mask_201", "mask_202"], "img_101", "mask_201"),
        (["a_1", "b_1"], ["a_2", "b_2"], "a_1", "a_2"),
    ],
)
def test_files_without_a_partner_are_named(images, masks, lone_image, lone_mask):
    for image, mask in zip(images, masks, strict=True):
        save(f"images/{image}.png", numbers(PLANE))
        save(f"masks/{mask}.png", blocks(PLANE))
    message = refused()
    assert f"no mask for '{lone_image}.png'" in message
    assert f"no image for '{lone_mask}.png'" in message


def test_every_pair_that_differs_in_size_or_geometry_is_named():
    for name in "abcd":
        save(f"images/{name}.nii", numbers(VOLUME))
    save("masks/a.nii", blocks(VOLUME), affine=AFFINE * [[1.00001], [1], [1], [1]])
    save("masks/b.nii", blocks((6, 9, 11)))
    save("masks/c.nii", blocks(VOLUME), affine=AFFINE * [-1, 1, 1, 1])
    save("masks/d.nii", blocks(VOLUME), affine=AFFINE + np.eye(4, k=3) * 0.4)
    message = refused()
    assert "3 of 4 pairs" in message and "a.nii" not in message
    assert "images/b.nii is 6 x 9 x 12, but masks/b.nii is 6 x 9 x 11" in message
    assert "masks/c.nii differ in geometry" in message and "0.5 voxels apart" in message


def with_palette(mask, colours=(9, 9, 9, 200, 0, 0, 0, 200, 0)):
    picture = Image.fromarray(mask)
    picture.putpalette(colours)
    return picture


@pytest.mark.parametrize("ending", ["png", "tif"])
@pytest.mark.parametrize(
    ("labels", "draw"),
    [
        ((0, 255), Image.fromarray),
        ((0, 1, 2), with_palette),
        ((0, 1), lambda mask: Image.fromarray(mask > 0)),
        ((0, 7, 255), lambda mask: Image.fromarray(mask).convert("RGB")),
        ((0, 7, 255), lambda mask: Image.fromarray(mask).convert("RGBA")),
        ((0, 7, 255), lambda mask: Image.fromarray(mask).convert("LA")),
        ((0, 7, 255), lambda mask: Image.fromarray(mask.astype("u2"))),
    ],
)
def test_masks_give_their_labels(labels, draw, ending):
    save("images/a.png", numbers(PLANE))
    draw(blocks(PLANE, labels)).save(place(f"masks/a.{ending}"))
    assert_array_equal(packed()[0].mask, blocks(PLANE, labels), strict=True)


def test_labels_that_nibabel_has_scaled():
    save("images/a.nii", numbers(VOLUME))
    scaled = nibabel.Nifti1Image(blocks(VOLUME, kind="f8").T, AFFINE, dtype="u1")
    scaled.to_filename(place("masks/a.nii"))
    assert 1 not in nibabel.load("masks/a.nii").get_fdata()
    assert_array_equal(packed()[0].mask, blocks(VOLUME), strict=True)


def disc(resampling, factor=4):
    picture = Image.new("L", (30 * factor, 24 * factor))
    ImageDraw.Draw(picture).ellipse([5 * factor, 4 * factor, 22 * factor, 19 * factor], fill=255)
    return np.asarray(picture.resize((30, 24), resampling))


BAD_MASKS = {
    "colour": ("a.png", np.stack([blocks(PLANE) * k for k in (1, 9, 0)], -1), "without a palette"),
    "alpha": ("a.png", np.stack([blocks(PLANE) * k for k in (0, 0, 0, 99)], -1), "alpha channel"),
    "jpeg": ("a.jpg", blocks(PLANE, (0, 255)), "JPEG file, whose lossy"),
    "bilinear": ("a.png", disc(Image.Resampling.BILINEAR), "antialiased edges"),
    "lanczos": ("a.png", disc(Image.Resampling.LANCZOS), "antialiased edges"),
    "halved": ("a.png", disc(Image.Resampling.BOX, 2), "antialiased edges"),
    "fractions": ("a.npy", disc(Image.Resampling.BOX) / 255, "nearest neighbour"),
    "nan": ("a.npy", blocks(PLANE, (0, 1, np.nan), "f4"), "loss.ignore_index"),
    "one-hot": ("a.npy", np.eye(3, dtype="u1")[blocks(PLANE)], "argmax"),
}


@pytest.mark.parametrize("case", BAD_MASKS)
def test_a_mask_that_is_not_labels_gets_its_cause(case):
    name, mask, cause = BAD_MASKS[case]
    save("images/a.png", numbers(PLANE))
    save(f"masks/{name}", mask)
    message = refused()
    assert f"masks/{name}" in message and cause in message
    assert packed("--target-kind", "real")[0].target == "real"


def test_thin_classes_are_no_antialiasing():
    mask = np.zeros(PLANE, "u1")
    for label in range(1, 6):
        mask[4 * label, 2:-2] = label
    save("images/a.png", numbers(PLANE))
    save("masks/a.png", mask)
    assert_array_equal(packed()[0].mask, mask)


def test_masks_of_1_beside_masks_of_255():
    for name, label in (("a", 1), ("b", 255)):
        save(f"images/{name}.png", numbers(PLANE))
        save(f"masks/{name}.png", blocks(PLANE, (0, label)))
    assert "masks/a.png has the labels 0 and 1, but masks/b.png has 0 and 255" in refused()
    assert len(packed("--target-kind", "class")) == 2


def test_fractions_are_fields_with_their_gaps():
    fields = [np.zeros((*PLANE, 2), "f4"), numbers((*PLANE, 2), "f4")]
    fields[1][3, 4] = np.nan
    for name, field in zip("ab", fields, strict=True):
        save(f"images/{name}.png", numbers(PLANE))
        save(f"masks/{name}.npy", field)
    assert "not labels" in refused("--target-kind", "class")
    for sample, field in zip(packed(), fields, strict=True):
        assert (sample.target, sample.axes, sample.target_axes) == ("real", "HWC", "HWC")
        assert_array_equal(sample.mask, field, strict=True)


def test_grey_among_colour_becomes_colour_but_other_channels_must_agree():
    for name, shape in (("a", PLANE), ("b", (*PLANE, 3)), ("c", (*PLANE, 4))):
        save(f"images/{name}.png", numbers(shape))
        save(f"masks/{name}.png", blocks(PLANE))
    grey, _, with_alpha = packed()
    assert_array_equal(grey.image, np.stack([numbers(PLANE)] * 3, -1))
    assert_array_equal(with_alpha.image, numbers((*PLANE, 4))[..., :3])

    shutil.rmtree("set")
    save("images/d.npy", numbers((*PLANE, 5)))
    save("masks/d.png", blocks(PLANE))
    assert "d.npy is 2-D with 5 channels, but other images are 2-D with 3" in refused()


@pytest.mark.parametrize("drawn", ["upright", "as stored", "unknown"])
def test_a_mask_without_its_photographs_orientation(drawn):
    exif = Image.Exif()
    exif[274] = 3 if drawn == "unknown" else 6
    save("images/a.png", blocks(PLANE), exif=exif)
    save("masks/a.png", np.rot90(blocks(PLANE), -1) if drawn == "upright" else blocks(PLANE))
    if drawn == "unknown":
        assert "images/a.png has an orientation tag" in refused()
    else:
        (sample,) = packed()
        assert_array_equal(sample.mask, sample.image[..., 0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--resize", 64], "--resize has no effect with --masks"),
        (["--tokens", "bytes"], "--tokens has no effect with --masks"),
        (["--channels", "last"], "--channels is for .npy files"),
        (["--target-kind", "soft"], "must be class or real"),
        (["--masks", "images"], "both the images and the masks"),
        (["--masks", "masks/a.png"], "masks/a.png is a file"),
    ],
)
def test_options_that_cannot_apply(options, cause):
    save("images/a.png", numbers(PLANE))
    save("masks/a.png", blocks(PLANE))
    assert cause in refused(*options)
