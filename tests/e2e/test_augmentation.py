"""Augmentation agrees with torchvision: in its arithmetic, and in how it draws."""

import io
import itertools
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from harness import BUILD, datasets, stint, write_config, write_shard
from pictures import augmented, distance, encode, photograph

pytestmark = pytest.mark.slow  # importing torch takes seconds

PIXELS = photograph(60, 83)
DRAWS = 3000
ERASED = [7, 17, 27]


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture
def v2(torch):
    from torchvision.transforms import v2

    torch.manual_seed(0)
    return v2


@pytest.fixture
def apply(torch):
    """Runs a transform of tensors on an H,W,C array."""

    def run(transform, pixels, *arguments, **options):
        tensor = torch.tensor(pixels).permute(2, 0, 1).contiguous()
        return transform(tensor, *arguments, **options).permute(1, 2, 0).numpy()

    return run


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test on each column, at a level of about 1 in 10,000."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    for first, second in zip(np.sort(ours, axis=0).T, np.sort(theirs, axis=0).T, strict=True):
        points = np.concatenate([first, second])
        below = [np.searchsorted(x, points, "right") / len(x) for x in (first, second)]
        assert np.abs(below[0] - below[1]).max() < 2.2 * np.sqrt(1 / len(first) + 1 / len(second))


def coordinates(height, width):
    """A picture whose pixels hold their own row and column."""
    return np.dstack(np.mgrid[:height, :width]).astype(np.float32)


def boxes_drawn(height, width, epochs, **keys):
    """Top, left, height and width. Enlarging keeps a box's corner pixels, which locate it."""
    crops = augmented(
        coordinates(height, width), epochs, crop="random_resized", size=[height, width], **keys
    )
    first, last = crops[:, 0, 0].round(), crops[:, -1, -1].round()
    return np.hstack([first, last - first + 1]).astype(int).tolist()


def box_of(mask):
    rows, columns = np.nonzero(mask)
    if not rows.size:
        return [-1] * 4
    return [rows.min(), columns.min(), np.ptp(rows) + 1, np.ptp(columns) + 1]


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "resize, size", [(32, 28), (33, 30), (7, 7), (60, 45), (131, 100), (20, 25)]
)
def test_resize_and_centre_crop(v2, apply, interpolation, resize, size):
    mode = v2.InterpolationMode(interpolation)
    theirs = v2.Compose([v2.Resize(resize, mode), v2.CenterCrop(size)])
    keys = {"resize": resize, "size": size, "interpolation": interpolation}

    for pixels in (PIXELS, PIXELS.transpose(1, 0, 2), PIXELS[..., :1]):
        error = distance(augmented(pixels, **keys), theirs(Image.fromarray(pixels.squeeze())))
        assert error.max() <= (1 if interpolation == "bilinear" else 4)
        assert error.mean() < 0.3

    floats = np.random.default_rng(0).normal(size=(60, 83, 5)).astype(np.float32)
    assert distance(augmented(floats, **keys), apply(theirs, floats)).max() < 1e-4


def test_stretch_keeps_the_whole_picture(v2):
    theirs = v2.Resize([40, 25])(Image.fromarray(PIXELS))

    assert distance(augmented(PIXELS, crop="stretch", size=[40, 25]), theirs).max() <= 1


@pytest.mark.parametrize("height, width", [(375, 500), (601, 803), (1499, 1101), (2403, 3201)])
def test_a_jpeg_for_validation_is_close_at_every_scale(v2, height, width):
    file = encode(photograph(height, width), "JPEG", quality=90)
    theirs = v2.Compose([v2.Resize(256), v2.CenterCrop(224)])(Image.open(io.BytesIO(file)))
    error = distance(augmented(file, crop="random_resized"), theirs)

    assert error.mean() < 0.7
    assert error.max() <= (1 if height < 1024 else 5)


@pytest.mark.parametrize("size, mean_error", [(160, 0.3), (64, 2), (16, 3)])
@pytest.mark.parametrize("options", [{}, {"subsampling": "4:4:4"}, {"progressive": True}])
def test_random_resized_crops_of_a_jpeg(v2, size, mean_error, options):
    file = encode(photograph(251, 333), "JPEG", quality=90, **options)
    picture = Image.open(io.BytesIO(file))
    crops = augmented(file, 30, crop="random_resized", size=size)

    for ours, box in zip(crops, boxes_drawn(251, 333, 30), strict=True):
        theirs = v2.functional.resized_crop(picture, *box, [size, size])
        assert distance(ours, theirs).mean() < mean_error


@pytest.mark.parametrize(
    "height, width, keys",
    [
        (30, 40, {}),
        (40, 30, {"scale": [0.5, 0.9], "ratio": [0.5, 1]}),
        (6, 90, {}),
        (90, 6, {"scale": [0.9, 1]}),
    ],
)
def test_random_resized_crop_draws_as_torchvision(v2, torch, height, width, keys):
    transform, picture = v2.RandomResizedCrop(8, **keys), torch.zeros(1, height, width)
    theirs = [list(transform.make_params([picture]).values()) for _ in range(DRAWS)]

    assert_same_distribution(boxes_drawn(height, width, DRAWS, **keys), theirs)


@pytest.mark.parametrize("keys", [{"padding": 2}, {"padding": 1, "size": 4, "resize": 6}])
def test_pad_crop_and_flips_give_torchvisions_pictures_evenly(v2, apply, keys):
    pixels = np.arange(1, 109, dtype=np.uint8).reshape(6, 6, 3)
    crop = v2.RandomCrop(keys.get("size", 6), keys["padding"])
    transform = v2.Compose([crop, v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()])
    theirs = [apply(transform, pixels).tobytes() for _ in range(DRAWS)]
    ours = [
        x.tobytes()
        for x in augmented(pixels, DRAWS, crop="padded", flip=True, vertical_flip=True, **keys)
    ]

    kinds = sorted(set(theirs))
    assert sorted(set(ours)) == kinds
    assert_same_distribution([[kinds.index(x)] for x in ours], [[kinds.index(x)] for x in theirs])


def amounts_drawn(name, epochs, strength):
    """Each epoch's factor or turn, read off what it does to one probe of floats."""
    probe = np.array([[[0, 1, 1], [0, 0, 0]]], np.float32)
    red, green, blue = augmented(probe, epochs, **{name: strength})[:, 0, 0].T
    if name != "hue":
        return green - red
    # The probe is cyan, half way round the circle.
    return np.sign(blue - green) * (2 - green - blue + red) / 6


@pytest.mark.parametrize(
    "name, strength", [("brightness", 0.4), ("contrast", 1.5), ("saturation", 0.4), ("hue", 0.5)]
)
def test_each_jitter(v2, torch, apply, name, strength):
    amounts = amounts_drawn(name, DRAWS, strength)
    transform = v2.ColorJitter(**{name: strength})
    theirs = [[transform.make_params([])[f"{name}_factor"]] for _ in range(DRAWS)]
    assert_same_distribution(amounts[:, None], theirs)

    adjust = getattr(v2.functional, f"adjust_{name}")
    vivid = np.random.default_rng(0).integers(0, 256, (20, 21, 3), np.uint8)
    for pixels in [vivid, PIXELS] + [PIXELS[..., :1]] * (name in ("brightness", "contrast")):
        for ours, amount in zip(augmented(pixels, 20, **{name: strength}), amounts):
            error = distance(ours, apply(adjust, pixels, float(amount)))
            assert error.max() <= 1
            assert error.mean() < 0.02


def test_jitters_come_in_every_order(v2, apply):
    strengths = {"brightness": 0.5, "contrast": 0.5, "saturation": 0.5, "hue": 0.5}
    amounts = {name: amounts_drawn(name, 200, strength) for name, strength in strengths.items()}
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    orders = set()

    def jittered(order, epoch):
        result = pixels
        for name in order:
            result = apply(
                getattr(v2.functional, f"adjust_{name}"), result, float(amounts[name][epoch])
            )
        return result

    for epoch, ours in enumerate(augmented(pixels, 200, **strengths)):
        error, order = min(
            (distance(ours, jittered(order, epoch)).mean(), order)
            for order in itertools.permutations(strengths)
        )
        assert error < 0.05
        orders.add(order)
    assert len(orders) == 24


def test_jitter_of_floats_follows_their_scale(v2, apply):
    keys = {"epochs": 10, "brightness": 0.2, "contrast": 0.2, "saturation": 0.2, "hue": 0.3}
    floats = PIXELS.astype(np.float32) / 1024 + 0.25

    assert distance(augmented(floats * 4096, **keys) / 4096, augmented(floats, **keys)).max() == 0
    for ours, turn in zip(augmented(floats, 10, hue=0.3), amounts_drawn("hue", 10, 0.3)):
        assert distance(ours, apply(v2.functional.adjust_hue, floats, float(turn))).max() < 1e-5


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("keys", [{}, {"scale": [0.4, 0.9], "ratio": [1, 4]}])
def test_erasing(v2, apply, dtype, keys):
    pixels = np.full((20, 28, 3), 200, dtype)
    transform = v2.RandomErasing(0.7, **keys)
    theirs = [box_of(apply(transform, pixels)[..., 0] == 0) for _ in range(DRAWS)]
    ours = augmented(pixels, DRAWS, erase=0.7, **{f"erase_{name}": keys[name] for name in keys})
    boxes = [box_of(picture[..., 0] != 200) for picture in ours]

    assert_same_distribution(boxes, theirs)
    for picture, (top, left, height, width) in zip(ours, boxes):
        assert (picture[top : top + height, left : left + width] == ERASED).all()


def batches(split, count, batch_size, ranks=1, **sections):
    """What the loader delivers from the folder `set`, on all ranks together."""
    data = {"train": {"path": "set"}, "val": {"path": "set"}}
    config = write_config("c.yaml", data=data, model={"name": "cnn"}, **sections)
    tool = BUILD / "tests/dump_batches"
    stint(config, "out", split, batch_size, 0, count, program=tool, ranks=ranks)
    parts = [datasets(f"out.{rank}" if rank else "out") for rank in range(ranks)]
    return [np.concatenate([part[name] for part in parts], axis=1) for name in "xy"]


@pytest.mark.parametrize("name, alpha", [("MixUp", 0.2), ("MixUp", 3.0), ("CutMix", 1.0)])
def test_mixing(v2, torch, name, alpha):
    labels = np.arange(3)
    write_shard(
        "set/shard-00000.h5",
        np.ones((3, 12, 17, 1), "f4") * np.float32(labels.reshape(3, 1, 1, 1)),
        labels,
    )
    _, orders = batches("train", DRAWS, 3)
    inputs, targets = batches("train", DRAWS, 3, augment={name.lower(): alpha})

    def summary(order, inputs, targets):
        """Of the middle sample: each sample's weight in its target, and any box."""
        own, partner = order[1], order[0]
        picture = (inputs[1].squeeze() - partner) / (own - partner)
        box = box_of(picture == 0) if name == "CutMix" else []
        assert picture.mean() == pytest.approx(targets[1, own], abs=1e-5)
        return np.round([*targets[1, order], *box], 4)

    transform, theirs = getattr(v2, name)(alpha=alpha, num_classes=3), []
    for order in orders:
        classes = torch.tensor(order).long()
        mixed = transform(torch.ones(3, 1, 12, 17) * classes.reshape(3, 1, 1, 1), classes)
        theirs.append(summary(order, *(tensor.numpy() for tensor in mixed)))
    assert_same_distribution(list(map(summary, orders, inputs, targets)), theirs)


def test_packed_pictures_of_every_mode_give_the_same_bits_on_any_ranks(v2):
    modes = [("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "PNG")] * 2
    upright = []
    for index, (mode, kind) in enumerate(modes):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 1 + index % 8
        picture = Image.fromarray(photograph(40 + 9 * index, 90, index)).convert(mode)
        path = Path(f"folder/class {index // 5}/{index}.JPEG")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(picture, kind, exif=exif))
        upright.append(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    stint("pack", "folder", "-o", "set")

    inputs, _ = batches("val", 1, 10)
    for ours, picture in zip(inputs[0], upright, strict=True):
        assert distance(ours, v2.CenterCrop(224)(v2.Resize(224)(picture))).max() <= 1

    keys = dict.fromkeys(
        ["brightness", "contrast", "saturation", "hue", "erase", "mixup", "cutmix"], 0.4
    )
    keys |= {"size": 24, "crop": "random_resized", "flip": True, "vertical_flip": True}
    alone, together = (batches("train", 12, 5, ranks, augment=keys) for ranks in (1, 3))
    assert [part.tobytes() for part in alone] == [part.tobytes() for part in together]
