"""Every kind of JPEG and PNG gives Pillow's pixels, and a bad one gives its cause."""

import io
import resource
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from pictures import (
    augment_refusal,
    augmented,
    distance,
    encode,
    photograph,
    plain_png,
    png_chunk,
    png_of,
)

PIXELS = photograph(45, 70)
PICTURE = Image.fromarray(PIXELS)
ALPHA = photograph(45, 70, seed=1)[..., :1]
DEEP = PIXELS.astype(np.uint16) * 256 + ALPHA
JPEG = encode(PICTURE, "JPEG")
PROGRESSIVE = encode(PICTURE, "JPEG", progressive=True)
PNG = encode(PICTURE, "PNG")
CMYK = encode(Image.frombytes("CMYK", PICTURE.size, np.dstack([PIXELS, ALPHA]).tobytes()), "JPEG")


def patched(file, marker, offset, replacement):
    start = file.index(marker) + offset
    return file[:start] + replacement + file[start + len(replacement) :]


def pillow(file, mode="RGB"):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert(mode)


def decoded(file, like, channels=3):
    return augmented(file, size=[like.height, like.width], channels=channels)


def exif(orientation, endian="<"):
    data = Image.Exif()
    data.endian = endian
    data[ExifTags.Base.Orientation] = orientation
    return data.tobytes()


KINDS = {
    "jpeg 4:2:0": JPEG,
    "jpeg 4:2:2": encode(PICTURE, "JPEG", subsampling="4:2:2"),
    "jpeg 4:4:4": encode(PICTURE, "JPEG", subsampling="4:4:4"),
    "jpeg rgb": encode(PICTURE, "JPEG", keep_rgb=True),
    "jpeg grey": encode(PICTURE.convert("L"), "JPEG"),
    "jpeg progressive": PROGRESSIVE,
    "jpeg restarts": encode(PICTURE, "JPEG", restart_marker_blocks=3),
    "jpeg cmyk": CMYK,
    "jpeg ycck": patched(CMYK, b"Adobe", 11, b"\x02"),
    "jpeg with bytes after its end": JPEG + b"a phone's video",
    "jpeg with stray bytes": JPEG[:-2] + bytes(40) + JPEG[-2:],
    "jpeg with damaged exif": encode(PICTURE, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\0\0"),
    "jpeg with orientation 0": encode(PICTURE, "JPEG", exif=exif(0)),
    "jpeg with orientation 9": encode(PICTURE, "JPEG", exif=exif(9)),
    "png": PNG,
    "png alpha": encode(np.dstack([PIXELS, ALPHA]), "PNG"),
    "png grey": encode(PICTURE.convert("L"), "PNG"),
    "png grey alpha": encode(np.dstack([PIXELS[..., 0], ALPHA]), "PNG"),
    "png 1 bit": encode(PICTURE.convert("1"), "PNG"),
    "png palette": encode(PICTURE.quantize(200), "PNG"),
    "png palette 4 bits": encode(PICTURE.quantize(16), "PNG", bits=4, transparency=3),
    "png 16 bits": plain_png(DEEP),
    "png interlaced": plain_png(PIXELS, interlaced=True),
    "png interlaced 16 bits alpha": plain_png(np.dstack([DEEP, DEEP[..., 0]]), interlaced=True),
    "png gamma": plain_png(PIXELS, extra=png_chunk(b"gAMA", struct.pack(">I", 100000))),
    "png of one pixel": plain_png(PIXELS[:1, :1], interlaced=True),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_pillows_pixels(kind):
    file = KINDS[kind]
    colour, grey = pillow(file), pillow(file).convert("L")

    assert distance(decoded(file, colour), colour).max() == 0
    assert distance(decoded(file, grey, channels=1), grey).max() == 0


def test_deep_grey_is_scaled_where_pillow_would_clip():
    assert distance(decoded(plain_png(DEEP[..., :1]), PICTURE, 1), PIXELS[..., 0]).max() == 0


@pytest.mark.parametrize("interlaced", [False, True])
def test_with_16_bits_every_level_is_kept(interlaced):
    colour, grey = plain_png(DEEP, interlaced), plain_png(DEEP[..., :1], interlaced)
    whole = {"size": [45, 70], "bits": 16}

    assert distance(65535 * augmented(colour, **whole), DEEP).max() < 0.01
    assert distance(65535 * augmented(grey, **whole), DEEP[..., [0, 0, 0]]).max() < 0.01
    luma = DEEP @ [0.299, 0.587, 0.114]
    assert distance(65535 * augmented(colour, channels=1, **whole), luma).max() < 0.02
    assert distance(255 * augmented(PNG, **whole), PIXELS).max() < 0.001


def test_deep_pictures_are_cropped_as_floats_are():
    keys = {"epochs": 10, "crop": "random_resized", "size": [21, 30], "flip": True}
    expected = augmented((DEEP / 65535).astype("f4"), **keys)

    assert np.abs(augmented(plain_png(DEEP), bits=16, **keys) - expected).max() < 1e-6


XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
XMP_KEY = b"XML:com.adobe.xmp\0"
XMP_CHUNK = png_chunk(b"iTXt", XMP_KEY + b"\0\0\0\0" + XMP)
PROFILE = b"\nexif\n  32\n" + exif(6).hex("\n", 16).encode()


def after_pixels(chunk):
    return PNG[:-12] + chunk + PNG[-12:]


TURNED = {
    "png xmp": plain_png(PIXELS, extra=XMP_CHUNK),
    "png xmp after the pixels": after_pixels(XMP_CHUNK),
    "png xmp compressed": after_pixels(
        png_chunk(b"iTXt", XMP_KEY + b"\1\0en\0\0" + zlib.compress(XMP))
    ),
    "png xmp element": after_pixels(
        png_chunk(b"tEXt", XMP_KEY + b"<tiff:Orientation>6</tiff:Orientation>")
    ),
    "png exif after the pixels": after_pixels(png_chunk(b"eXIf", exif(6)[6:])),
    "png exif as text": after_pixels(
        png_chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(PROFILE))
    ),
    "jpeg xmp": encode(PICTURE, "JPEG", xmp=XMP),
}


@pytest.mark.parametrize("kind", TURNED)
def test_an_orientation_counts_wherever_pillow_finds_it(kind):
    file = TURNED[kind]
    upright, stored = pillow(file), Image.open(io.BytesIO(file))

    assert upright.size == (45, 70) and distance(decoded(file, upright), upright).max() == 0
    assert distance(augmented(file, size=[45, 70], orientation="exif"), stored).max() == 0


def test_exif_wins_over_xmp():
    for file in (
        encode(PICTURE, "JPEG", xmp=XMP, exif=exif(1)),
        plain_png(PIXELS, extra=XMP_CHUNK + png_chunk(b"eXIf", exif(1)[6:])),
    ):
        assert distance(decoded(file, PICTURE), Image.open(io.BytesIO(file))).max() == 0


@pytest.mark.parametrize("kind, endian", [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright(kind, endian, orientation):
    file = encode(PICTURE, kind, exif=exif(orientation, endian))
    upright = pillow(file)

    assert distance(decoded(file, upright), upright).max() == 0


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("crop", ["random_resized", "padded"])
def test_crops_are_taken_from_the_upright_picture(orientation, crop):
    file = encode(PICTURE, "PNG", exif=exif(orientation))
    keys = {"epochs": 20, "crop": crop, "size": [21, 30], "flip": True, "vertical_flip": True}

    assert distance(augmented(file, **keys), augmented(np.array(pillow(file)), **keys)).max() <= 2


def with_scans(count):
    first = PROGRESSIVE.index(b"\xff\xda")
    scan = PROGRESSIVE[first : PROGRESSIVE.index(b"\xff\xc4", first)]
    # Sending the first scan again with nothing held back is a legal progression.
    whole = patched(scan, b"\xff\xda", 13, b"\0")
    return PROGRESSIVE[:first] + whole * count + b"\xff\xd9"


def claiming(file, marker, side):
    return patched(file, marker, 5, struct.pack(">HH", side, side))


FAULTS = {
    "empty": (b"", "the file is empty"),
    "text": (b"hello", "not a JPEG or PNG"),
    "gif": (encode(PICTURE, "GIF"), "is a GIF picture"),
    "webp": (encode(PICTURE, "WEBP"), "is a WebP picture"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "half a jpeg": (JPEG[: len(JPEG) * 3 // 4], "JPEG file is truncated"),
    "half of exif": (encode(PICTURE, "JPEG", exif=exif(6))[:30], "JPEG file is truncated"),
    "a jpeg's header": (JPEG[:100], "JPEG file is truncated"),
    "whole scans missing": (PROGRESSIVE[: PROGRESSIVE.rindex(b"\xff\xda")], "is truncated"),
    "a jpeg's middle missing": (JPEG[:700] + JPEG[-20:], "JPEG file is damaged"),
    "12 bits": (patched(JPEG, b"\xff\xc0", 4, b"\x0c"), "precision 12"),
    "half a png": (PNG[: len(PNG) // 2], "PNG file is truncated"),
    "a png's bit flipped": (patched(PNG, b"IDAT", 900, b"abc"), "PNG file is damaged"),
    "many scans": (with_scans(101), "more than 100 scans"),
    "huge jpeg": (claiming(PROGRESSIVE, b"\xff\xc2", 30000), "30,000 x 30,000 pixels"),
    "hollow jpeg": (claiming(PROGRESSIVE, b"\xff\xc2", 11000), "JPEG file is truncated"),
    "huge png": (png_of(2**31 - 1, 2**31 - 1, 8, 2, False, b"\0"), "too large"),
    "long png": (png_of(32769, 1, 8, 0, False, bytes(32770)), "32,768 a side"),
    "hollow png": (png_of(11000, 11000, 8, 2, False, b"\0"), "PNG file is truncated"),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (100 << 20, 100 << 20))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_file_is_refused_with_its_cause_in_little_memory(fault):
    file, cause = FAULTS[fault]

    assert cause in augment_refusal(file, crop="stretch", before=cap_memory)


def test_files_at_the_limits_are_read():
    longest = png_of(32768, 1, 8, 0, False, b"\0" + b"\x55" * 32768)

    assert (augmented(longest, crop="stretch") == 0x55).all()
    assert augmented(with_scans(100)).shape == (224, 224, 3)


def test_a_pngs_text_is_not_inflated():
    text = png_chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(7_000_000)))
    file = plain_png(PIXELS, extra=text * 50)

    assert distance(augmented(file, size=[45, 70], before=cap_memory), PIXELS).max() == 0


def test_exif_is_found_after_a_million_other_markers():
    file = encode(PICTURE, "JPEG", exif=exif(6))
    padded = file[:2] + b"\xff\xe1\0\x03x" * 1_000_000 + file[2:]

    assert distance(augmented(padded, size=[70, 45], before=cap_memory), pillow(file)).max() == 0
