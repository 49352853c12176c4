"""Pictures and volumes as their usual libraries write them, and what packing makes of them."""

from pathlib import Path
from types import SimpleNamespace

import h5py
import nibabel
import numpy as np
import tifffile
from PIL import Image

from harness import stint

AFFINE = np.array([[0, -1.5, 0, 30], [0.8, 0, 0, -12], [0, 0, 2.5, 7], [0, 0, 0, 1]])
PACK = ("pack", "images", "--masks", "masks", "-o", "set")


def place(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return path


def save(path, array, **options):
    """By the name's ending. A NIfTI file gets the axes in reverse, as x, y, z."""
    place(path)
    if ".nii" in path:
        nibabel.Nifti1Image(array.T, options.get("affine", AFFINE), dtype=array.dtype).to_filename(
            path
        )
    elif path.endswith(".npy"):
        np.save(path, array)
    elif path.endswith(".tif"):
        tifffile.imwrite(path, array, **{"photometric": "minisblack", **options})
    else:
        Image.fromarray(array).save(path, **options)


def numbers(shape, kind="u1", seed=0):
    values = np.random.default_rng(seed).uniform(0, 1, shape)
    if np.dtype(kind).kind == "f":
        return (values * 200 - 100).astype(kind)
    limits = np.iinfo(kind)
    return (limits.min / 2 + values * (limits.max / 2 - limits.min / 2)).astype(kind)


def blocks(shape, labels=(0, 1, 2), kind="u1"):
    """A mask that no flip or turn leaves as it is."""
    mask = np.full(shape, labels[0], kind)
    mask[..., 1:4] = labels[1]
    mask[tuple(slice(0, (side + 1) // 2) for side in shape)] = labels[-1]
    return mask


def packed(*options):
    """Packs images/ with masks/, and returns the samples."""
    stint(*PACK, *options)
    samples = []
    for path in sorted(Path("set").glob("*.h5")):
        with h5py.File(path) as file:
            for key, group in file.items():
                assert key == f"{len(samples):09}"
                samples.append(
                    SimpleNamespace(
                        name=group.attrs["name"],
                        image=group["image"][()],
                        mask=group["mask"][()],
                        **file.attrs,
                    )
                )
    return samples


def refused(*options):
    message = stint(*PACK, *options, status=2).stderr
    assert not Path("set").exists()
    assert all(line.startswith(("stint: ", "  ")) for line in message.splitlines()), message
    return message
