"""Random patches, and what augmentation does to an input and its mask."""

import h5py
import numpy as np
import pytest
import torch
from torch.nn import functional

from dense import save_groups
from loading import batches, save

KEYS = ["data.train.input=/*/image", "data.train.target=/*/mask", "data.standardize_by=set"]


def placed(sides):
    """An image whose channels say where each place is, and a mask that follows from that."""
    image = np.stack(np.meshgrid(*map(np.arange, sides), indexing="ij"), -1).astype(np.float32)
    return image, label_at(image)


def label_at(places):
    return (np.floor(places + 0.5) @ np.array([1, 2, 3])[: places.shape[-1]] % 5).astype(np.int32)


def patches(sides, *keys, end=25):
    save_groups("set.h5", [placed(own) for own in sides])
    axes = "data.train.axes=" + {1: "LC", 2: "HWC", 3: "DHWC"}[len(sides[0])]
    found = batches("set.h5", axes, *KEYS, *keys, end=end)
    return found.x.reshape(-1, *found.x.shape[2:]), found.y.reshape(-1, *found.y.shape[2:])


def test_patches_lie_anywhere_within_samples_of_any_size():
    x, y = patches([(6, 7, 8), (7, 5, 9)], "augment.patch=[4,4,6]", "augment.foreground=0")

    assert (x - x[:, :1, :1, :1] == placed((4, 4, 6))[0]).all() and (y == label_at(x)).all()
    assert [sorted(set(starts)) for starts in x[:, 0, 0, 0].T] == [[0, 1, 2, 3]] * 3


def test_a_patch_past_its_sample_is_padded_with_what_does_not_count():
    x, y = patches([(3, 20)], "augment.patch=[5,8]")

    assert ((y >= 0).sum((1, 2)) == 3 * 8).all() and (y[y >= 0] == label_at(x[y >= 0])).all()
    assert (x[y < 0] == [1, 9.5]).all()
    assert set((y[:, :, 0] >= 0).argmax(1)) == {0, 1, 2}


@pytest.mark.parametrize(
    "keys, count",
    [
        (["flip"], 2),
        (["flip", "vertical_flip", "depth_flip"], 8),
        (["rotate90"], 4),
        (["rotate90", "flip", "depth_flip"], 16),
    ],
)
def test_flips_and_turns_move_the_mask_with_the_input(keys, count):
    x, y = patches([(8, 9, 10)], "augment.patch=[3,4,6]", *[f"augment.{key}=true" for key in keys])
    frames = np.stack([x[:, 1, 0, 0], x[:, 0, 1, 0], x[:, 0, 0, 1]], 1) - x[:, :1, 0, 0]

    assert (y == label_at(x)).all() and (np.abs(frames).sum(2) == 1).all()
    assert len(np.unique(frames, axis=0)) == count
    if keys == ["rotate90"]:
        assert np.allclose(np.linalg.det(frames), 1)
    if keys == ["flip"]:
        assert (frames[:, :2] == np.eye(3)[:2]).all()


@pytest.mark.parametrize("sides, mode", [((40,), "linear"), ((30, 31), "bilinear")])
def test_zoom_interpolates_the_input_as_pytorch_does_and_takes_the_nearest_label(sides, mode):
    noise = np.random.default_rng(0).normal(size=(*sides, 1)).astype(np.float32)
    image, mask = placed(sides)
    save_groups("set.h5", [(np.concatenate([image, noise], -1), mask)])
    axes = "data.train.axes=" + ("LC" if len(sides) == 1 else "HWC")
    found = batches("set.h5", axes, *KEYS, "augment.patch=12", "augment.zoom=[1.1,2]", end=3)

    sizes = set()
    for x, y in zip(np.concatenate(found.x), np.concatenate(found.y), strict=True):
        places = x[..., :-1].reshape(-1, len(sides))
        box = tuple(slice(int(a), int(b) + 1) for a, b in zip(places[0], places[-1], strict=True))
        source = torch.tensor(noise[..., 0][box])[None, None]
        sizes.add(source.shape[-1])

        assert np.allclose(x[..., -1], functional.interpolate(source, 12, mode=mode), atol=1e-5)
        assert (y == label_at(x[..., :-1]))[(x[..., :-1] % 1 != 0.5).all(-1)].all()
    assert min(sizes) >= 6 and max(sizes) <= 11 and len(sizes) > 3


def test_intensity_changes_leave_the_target_alone():
    image = np.random.default_rng(0).normal(5, 2, (1, 32, 32)).astype(np.float32)
    save("set.h5", x=image, y=image * 1)

    def changed(key):
        keys = ["data.train.axes=NHW", "data.standardize_targets=false", key]
        found = batches("set.h5", *keys, batch=1, end=60)
        assert (found.y[..., 0] == image).all()
        return found.x[:, 0, ..., 0]

    factors = changed("augment.brightness=0.2") / image
    assert np.ptp(factors, axis=(1, 2)).max() < 1e-5
    assert 0.8 <= factors.min() < 0.85 and 1.15 < factors.max() <= 1.2
    x = changed("augment.contrast=0.5")
    assert np.allclose(x.mean((1, 2)), image.mean())
    assert 0.5 <= x.std((1, 2)).min() / image.std() < 0.6
    noise = (changed("augment.noise=0.5") - image).std((1, 2)) / image.std()
    assert noise.min() < 0.05 and 0.45 < noise.max() < 0.55


@pytest.mark.parametrize("share", [None, 0, 1])
def test_a_share_of_the_patches_is_centred_on_the_foreground(share):
    mask = np.zeros((200, 200), np.uint8)
    mask[20:28, 30:38], mask[150:153, 100:103] = 1, 2
    save_groups("set.h5", [(mask * np.float32(1), mask), (mask * np.float32(1), mask)])
    keys = ["data.train.axes=HW", *KEYS, "augment.patch=9"]
    found = batches("set.h5", *keys, *[f"augment.foreground={share}"] * (share is not None), end=60)
    middles = found.y[:, :, 4, 4]

    assert abs((middles > 0).mean() - (0.33 if share is None else share)) < 0.06
    assert share == 0 or 0.4 < (middles == 2).sum() / (middles > 0).sum() < 0.6


def test_patches_follow_the_seed_the_epoch_and_the_draw():
    keys = [[(50, 50)] * 2, "augment.patch=4", "augment.patches_per_sample=4"]
    x = patches(*keys, end=4)[0][:, 0, 0]

    assert len(np.unique(x, axis=0)) >= 29
    assert (patches(*keys, "data.threads=1", "data.cache=0", end=4)[0][:, 0, 0] == x).all()
    assert (patches(*keys, "run.seed=2", end=4)[0][:, 0, 0] != x).any()


def test_only_the_chunks_that_a_patch_touches_are_read():
    """All chunks but those in the middle are damaged, and nothing verifies them."""
    with h5py.File("set.h5", "w") as file:
        for name in ("x", "y"):
            values = np.random.default_rng(0).normal(size=(1, 64, 64)).astype(np.float32)
            dataset = file.create_dataset(name, data=values, chunks=(1, 8, 8), compression="gzip")
            for row, column in np.ndindex(8, 8):
                if not {row, column} <= {3, 4}:
                    dataset.id.write_direct_chunk((0, 8 * row, 8 * column), b"damaged")
    keys = ["data.train.axes=NHW", "augment.patch=12", "data.val.path=set.h5", "data.verify=false"]
    keys += ["data.standardize_inputs=false", "data.standardize_targets=false", "loss.name=mse"]
    keys += ["data.val.input=x", "data.val.target=y"]
    found = batches("set.h5", *keys, split="val", batch=1, end=1)

    assert (found.x[0, ..., 0] == values[:, 26:38, 26:38]).all()
