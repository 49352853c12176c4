"""Makes volumes, masks and fields, and holds stint's sliding window against one in NumPy."""

import itertools
import math

import h5py
import numpy as np

from harness import write_config


def blobs(sides, seed, labels=(0, 1, 2)):
    """A noisy image with a box for each label but the first, and its mask."""
    random = np.random.default_rng(seed)
    image = random.normal(0, 0.3, sides).astype(np.float32)
    mask = np.full(sides, labels[0], np.int32)
    for index, label in enumerate(labels[1:]):
        starts = [random.integers(0, side - side // 3) for side in sides]
        box = tuple(slice(a, a + max(side // 3, 1)) for a, side in zip(starts, sides, strict=True))
        mask[box] = label
        image[box] = random.normal((-1) ** index * (1.5 + index // 2), 0.3, image[box].shape)
    return image, mask


def save_groups(path, samples, **options):
    """A group `case_N` with `image` and `mask` for each sample."""
    with h5py.File(path, "w") as file:
        for index, (image, mask) in enumerate(samples):
            file.create_dataset(f"case_{index}/image", data=image, **options)
            file.create_dataset(f"case_{index}/mask", data=mask, **options)
    return path


def groups_of(path, axes):
    return {"path": path, "input": "/*/image", "target": "/*/mask", "axes": axes}


def unet_run(data, path="run.yaml", **sections):
    """The config of a short run of a small U-Net, in the folder `run`."""
    usual = {
        "run": {"dir": "run", "device": "cpu"},
        "model": {"name": "unet", "widths": [4, 8]},
        "train": {"steps": 6, "batch": 4, "micro_batch": 1},
        "optimizer": {"name": "adamw", "lr": 0.01},
    }
    return write_config(path, data=data, **{**usual, **sections})


def window_starts(side, size, overlap):
    if side <= size:
        return [-((size - side) // 2)]
    count = 1 + math.ceil((side - size) / max(int(size * (1 - overlap)), 1))
    return [(side - size) * index // (count - 1) for index in range(count)]


def slide(model, image, patch, overlap=0.5):
    """`image` is standardised, with its channels first, and so is what `model` takes and gives."""
    sides = image.shape[1:]
    padded = np.pad(image, [(0, 0), *[(size, size) for size in patch]])
    weight = np.ones(())
    for size in patch:
        weight = np.multiply.outer(
            weight, np.exp(-32 * ((np.arange(size) + 0.5) / size - 0.5) ** 2)
        )

    total, weights = None, np.zeros(padded.shape[1:])
    starts = [window_starts(side, size, overlap) for side, size in zip(sides, patch, strict=True)]
    for start in itertools.product(*starts):
        box = tuple(slice(a + size, a + 2 * size) for a, size in zip(start, patch, strict=True))
        outputs = model(padded[(slice(None), *box)])
        total = np.zeros((len(outputs), *weights.shape)) if total is None else total
        total[(slice(None), *box)] += weight * outputs
        weights[box] += weight

    box = tuple(slice(size, size + side) for side, size in zip(sides, patch, strict=True))
    return total[(slice(None), *box)] / weights[box]
