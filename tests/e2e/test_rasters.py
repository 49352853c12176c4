"""Raster files are read as their own libraries read them, and results open beside their inputs."""

import gzip
import struct
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from harness import BUILD, refusal, stint
from rasters import AFFINE, blocks, numbers, packed, place, refused, save

COPY = BUILD / "tests/copy_raster"
PLANE, VOLUME = (19, 37), (5, 19, 37)
GEO_TAGS = [
    (33550, "d", 3, (10.0, 10.0, 0.0)),
    (33922, "d", 6, (0.0, 0.0, 0.0, 500000.0, 4100000.0, 0.0)),
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633)),
    (34737, "s", 0, "WGS 84 / UTM zone 33N|"),
]


def assert_read_as(expected, *options):
    """Of images/a.*, whose `expected` values have their channels last."""
    save("masks/a.npy", np.zeros((*expected.shape[:-1], 1), "u1"))
    (sample,) = packed(*options)
    assert sample.image.dtype == expected.dtype.newbyteorder("=")
    assert_array_equal(sample.image, expected, strict=expected.dtype.isnative)


def copy(kind, *hint):
    """Twice, since the same values must give the same bytes."""
    (path,) = stint(kind, "images", "out", *hint, program=COPY).stdout.split()
    first = Path(path).read_bytes()
    stint(kind, "images", "out", *hint, program=COPY)
    assert Path(path).read_bytes() == first and len(list(Path("out").iterdir())) == 1
    return path


@pytest.mark.parametrize(
    ("mode", "plain"),
    [("L", "L"), ("LA", "L"), ("1", "L"), ("RGB", "RGB"), ("RGBA", "RGB"), ("P", "RGB")],
)
def test_png(mode, plain):
    picture = Image.fromarray(numbers((*PLANE, 4))).convert("RGBA" if "A" in mode else "RGB")
    picture.convert(mode).save(place("images/a.png"))
    assert_read_as(np.atleast_3d(Image.open("images/a.png").convert(plain)))


def test_png_of_16_bits():
    save("images/a.png", numbers(PLANE, "u2"))
    assert_read_as(numbers(PLANE, "u2")[..., None])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(mode):
    Image.fromarray(numbers((*PLANE, 3))).convert(mode).save(place("images/a.jpg"))
    expected = np.atleast_3d(Image.open("images/a.jpg").convert("L" if mode == "L" else "RGB"))
    save("masks/a.png", blocks(PLANE))
    assert_allclose(packed()[0].image, expected, atol=2)


@pytest.mark.parametrize("kind", "u1 i1 u2 >u2 i2 u4 >i4 i8 f2 f4 >f4 f8".split())
@pytest.mark.parametrize("name", ["a.tif", "a.npy", "a.nii.gz"])
def test_volumes_keep_their_numbers(name, kind):
    volume = numbers(VOLUME, "f4" if (name, kind) == ("a.nii.gz", "f2") else kind)
    if ".nii" in name:
        header = nibabel.Nifti1Header(endianness=">" if ">" in kind else "<")
        image = nibabel.Nifti1Image(volume.T, AFFINE, header, dtype=volume.dtype)
        image.to_filename(place(f"images/{name}"))
    else:
        save(f"images/{name}", volume)
    assert_read_as(volume[..., None])


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(
    "storage",
    [
        {"rowsperstrip": 4},
        {"tile": (16, 16)},
        {"tile": (16, 32), "compression": "zlib", "predictor": True},
        {"compression": "lzma", "bigtiff": True},
    ],
    ids=str,
)
def test_tiff_storage(storage, planar):
    volume = numbers((*VOLUME, 6), "u2")
    stored = volume if planar == "contig" else np.moveaxis(volume, -1, 1)
    save("images/a.tif", stored, planarconfig=planar, **storage)
    assert_read_as(volume)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("RGB", "tiff_lzw"), ("RGBA", "packbits"), ("P", None), ("YCbCr", "jpeg"), ("1", "group4")],
)
def test_tiff_pictures(mode, compression):
    picture = Image.fromarray(numbers((*PLANE, 3))).convert(mode)
    picture.save(place("images/a.tif"), compression=compression)
    expected = np.asarray(Image.open("images/a.tif").convert("1" if mode == "1" else "RGB"))
    save("masks/a.png", blocks(PLANE))
    assert_allclose(packed()[0].image, np.atleast_3d(expected * 1), atol=2 * (mode == "YCbCr"))


@pytest.mark.parametrize(
    ("kind", "axes"), [("imagej", "ZCYX"), ("imagej", "TCYX"), ("ome", "ZCYX"), ("ome", "CZYX")]
)
def test_tiff_pages_that_are_channels(kind, axes):
    volume = numbers((*VOLUME, 2), "u2")
    stored = np.moveaxis(volume, -1, axes.index("C"))
    save("images/a.tif", stored, metadata={"axes": axes}, **{kind: True})
    assert_read_as(volume)


def test_a_tiffs_previews_are_passed_over():
    with tifffile.TiffWriter(place("images/a.tif")) as file:
        file.write(numbers(PLANE)[::4, ::4], subfiletype=1)
        file.write(numbers(PLANE))
        file.write(numbers(PLANE)[::2, ::2], subfiletype=1)
    assert_read_as(numbers(PLANE)[..., None])


def test_a_fourth_band_is_data_though_tifffile_calls_it_alpha():
    save("images/a.tif", numbers((*PLANE, 4), "u2"), photometric="rgb")
    assert_read_as(numbers((*PLANE, 4), "u2"))


@pytest.mark.parametrize("version", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_scaling_channels_and_extensions(version):
    image = version(numbers((37, 19, 5, 2), "f4"), AFFINE, dtype="i2")
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a remark"))
    image.to_filename(place("images/a.nii"))
    assert nibabel.load("images/a.nii").dataobj.slope != 1
    assert_read_as(nibabel.load("images/a.nii").get_fdata().transpose(2, 1, 0, 3).astype("f4"))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("sides", [(37,), PLANE, VOLUME], ids=str)
def test_the_mask_tells_the_channels_of_npy(sides, axis, order):
    values = numbers((*sides, 7), "f4")
    save("images/a.npy", np.array(np.moveaxis(values, -1, axis), order=order))
    assert_read_as(values)


def test_npy_that_the_mask_does_not_settle():
    save("images/a.npy", numbers((3, *PLANE), "f4"))
    save("masks/a.npy", numbers((2, *PLANE), "f4"))
    assert "a.npy has the shape (3, 19, 37)" in refused() and "--channels first" in refused()
    (sample,) = packed("--channels", "first")
    assert sample.image.shape == (*PLANE, 3) and sample.mask.shape == (*PLANE, 2)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.npy", "a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_is_named(name, kept):
    save(f"images/{name}", numbers((60, 70)))
    save("masks/a.png", blocks((60, 70)))
    whole = Path("images", name).read_bytes()
    Path("images", name).write_bytes(whole[: int(len(whole) * kept)])
    assert f"images/{name}" in refused()


def test_a_stack_that_lost_its_last_pages_is_refused():
    save("images/a.tif", numbers(VOLUME), compression="zlib")
    whole = Path("images/a.tif").read_bytes()
    with tifffile.TiffFile("images/a.tif") as file:
        Path("images/a.tif").write_bytes(whole[: file.pages[3].offset])
    assert "truncated" in refusal("labels", "images", "out", program=COPY)


def test_a_changed_bit_in_gzip_is_found():
    save("images/a.nii", numbers(VOLUME))
    damaged = bytearray(gzip.compress(Path("images/a.nii").read_bytes(), compresslevel=0))
    damaged[1000] ^= 1
    Path("images/a.nii").write_bytes(damaged)
    assert "damaged gzip" in refusal("labels", "images", "out", program=COPY)


@pytest.mark.parametrize(
    ("offset", "fields", "cause"),
    [
        (40, (3, 30000, 30000, 30000), "the limit is 2,000,000,000 values"),
        (40, (3, 1000, 1000, 1000), "shorter than its header says"),
        (40, (3, 0, 5, 5), "is empty"),
        (40, (9,), "damaged NIfTI header"),
        (40, (5, 5, 5, 5, 2, 2), "more than one axis beyond"),
        (70, (32,), "COMPLEX64"),
    ],
)
def test_a_bad_nifti_header_gets_one_message(offset, fields, cause):
    save("images/a.nii", numbers(VOLUME))
    damaged = bytearray(Path("images/a.nii").read_bytes())
    struct.pack_into(f"<{len(fields)}h", damaged, offset, *fields)
    Path("images/a.nii").write_bytes(damaged)
    (line,) = refusal("labels", "images", "out", program=COPY).splitlines()
    assert cause in line


@pytest.mark.parametrize("version", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(("kind", "name"), [("labels", "a.nii.gz"), ("floats", "a.nii")])
def test_a_nifti_result_has_its_inputs_geometry(version, kind, name):
    stored = numbers((37, 19, 5, 2)).astype("i2") // 2
    image = version(stored, AFFINE, version.header_class(endianness=">"), dtype="i2")
    image.set_qform(AFFINE * [1, 1, -1, 1], code=1)
    image.header.set_xyzt_units("micron", "sec")
    image.header.set_slope_inter(2, 1)
    image.to_filename(place(f"images/{name}"))

    assert copy(kind) == f"out/{name}"
    given, result = nibabel.load(f"images/{name}"), nibabel.load(f"out/{name}")
    expected = (stored * 2 + 1).astype("u1" if kind == "labels" else "f4")
    assert type(result) is version
    assert_array_equal(
        np.asarray(result.dataobj), expected[..., 0] if kind == "labels" else expected, strict=True
    )
    assert_array_equal(result.get_qform(), given.get_qform())
    assert_array_equal(result.get_sform(), given.get_sform())
    for field in ("pixdim", "xyzt_units", "qform_code", "sform_code"):
        assert_array_equal(result.header[field], given.header[field])


@pytest.mark.parametrize(
    ("labels", "kind"), [((0, 255), "u1"), ((0, 256), "u2"), ((0, 70000), "u4"), ((-1, 2), "i2")]
)
@pytest.mark.parametrize(("name", "load"), [("a.tif", tifffile.imread), ("a.npy", np.load)])
def test_labels_get_the_smallest_type(name, load, labels, kind):
    save(f"images/{name}", blocks(VOLUME, labels, "f4"))
    assert_array_equal(load(copy("labels")), blocks(VOLUME, labels, kind), strict=True)


@pytest.mark.parametrize("axis", [0, -1])
def test_npy_fields_keep_their_axis_of_channels(axis):
    values = np.asfortranarray(np.moveaxis(numbers((*PLANE, 8), "f4"), -1, axis))
    save("images/a.npy", values)
    assert_array_equal(np.load(copy("floats", 2, 8)), values, strict=True)


def test_a_geotiff_result_keeps_its_tags():
    values = numbers((*PLANE, 5), "f4")
    options = {"resolution": (300, 150), "resolutionunit": "centimeter", "planarconfig": "contig"}
    save("images/a.tif", values, extratags=GEO_TAGS, **options)
    with tifffile.TiffFile("images/a.tif") as given, tifffile.TiffFile(copy("floats")) as result:
        assert_array_equal(result.asarray(), values, strict=True)
        for tag in (282, 283, 296, 33550, 33922, 34735, 34737):
            assert result.pages[0].tags[tag].value == given.pages[0].tags[tag].value


def test_geotiffs_in_different_places_are_no_pair():
    shifted = (33922, "d", 6, (0.0, 0.0, 0.0, 500030.0, 4100000.0, 0.0))
    save("images/a.tif", numbers(PLANE), extratags=GEO_TAGS)
    save("masks/a.tif", blocks(PLANE), extratags=[GEO_TAGS[0], shifted])
    assert "3 voxels apart" in refused()


@pytest.mark.parametrize("kind", ["labels", "floats"])
def test_an_imagej_result_keeps_its_calibration(kind):
    values = numbers((5, 2, *PLANE))
    metadata = {"axes": "ZCYX", "spacing": 3.5, "unit": "um"}
    save("images/a.tif", values, imagej=True, metadata=metadata)
    with tifffile.TiffFile(copy(kind)) as result:
        assert_array_equal(result.asarray(), values[:, 0] if kind == "labels" else values)
        assert (result.imagej_metadata["spacing"], result.imagej_metadata["unit"]) == (3.5, "um")


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_labels_of_a_png_are_a_png_and_its_floats_a_tiff(kind):
    save("images/a.PNG", numbers(PLANE, kind))
    assert copy("labels") == "out/a.PNG"
    assert_array_equal(np.asarray(Image.open("out/a.PNG")), numbers(PLANE, kind), strict=True)
    Path("out/a.PNG").unlink()
    assert copy("floats") == "out/a.tif"
    assert_array_equal(tifffile.imread("out/a.tif"), numbers(PLANE, kind).astype("f4"), strict=True)


@pytest.mark.parametrize("tag", range(2, 9))
def test_a_turned_photograph_is_upright_and_its_result_lines_up(tag):
    exif = Image.Exif()
    exif[274] = tag
    save("images/a.jpg", numbers(PLANE), exif=exif)
    save("masks/a.png", blocks(PLANE), exif=exif)
    given = Image.open("images/a.jpg")

    (sample,) = packed()
    assert_allclose(sample.image[..., 0], ImageOps.exif_transpose(given), atol=1)
    assert_array_equal(sample.mask, ImageOps.exif_transpose(Image.open("masks/a.png")))

    assert copy("labels") == "out/a.png"
    assert_allclose(Image.open("out/a.png"), given, atol=1)
    assert Image.open("out/a.png").getexif()[274] == tag


def test_grey_and_colour_follow_what_is_expected():
    save("images/a.png", numbers(PLANE))
    colour = np.stack([numbers(PLANE)] * 3, -1)
    assert_array_equal(tifffile.imread(copy("floats", 2, 3)), colour)
    save("images/a.png", colour)
    assert_array_equal(tifffile.imread(copy("floats", 2, 1)), numbers(PLANE))
    save("images/a.png", numbers((*PLANE, 3)))
    assert "is in colour" in refusal("floats", "images", "out", 2, 1, program=COPY)


def test_numbered_files_are_channels_only_if_that_many_are_expected():
    for channel in range(2):
        save(f"images/case_000{channel}.nii", numbers(VOLUME, seed=channel))
    assert stint("floats", "images", "a", 3, 2, program=COPY).stdout.split() == ["a/case.nii"]
    assert len(stint("floats", "images", "b", 3, 1, program=COPY).stdout.split()) == 2
