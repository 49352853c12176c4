"""What train.py trains: for each model its usual sizes, its data, and stint's config."""

import gzip
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist")
SGD = {"lr": 0.01, "momentum": 0.9, "nesterov": True, "weight_decay": 5e-4}
ADAMW = {"name": "adamw", "lr": 1e-4}
PICTURE_CLASSES = 10
MASK_CLASSES = 3


@dataclass(frozen=True)
class Workload:
    kind: str  # pictures, tokens or volumes
    size: int | None  # the side of a picture or a volume, or the context; None for Fashion-MNIST
    batch: int
    steps: int  # on the CPU
    micro_batch: int | str = "auto"  # likewise
    keys: dict = field(default_factory=dict)  # of stint's model, if it has another name
    vocabulary: int = 0
    imported: bool = False


def gpt(depth, heads, width):
    return {"name": "gpt", "depth": depth, "heads": heads, "width": width}


def unet(*widths):
    return {"name": "unet", "widths": list(widths)}


WORKLOADS = {
    **{name: Workload("pictures", None, 128, 300, 16) for name in ("cnn", "mlp")},
    **{
        name: Workload("pictures", 224, 32, 4, 8)
        for name in ("resnet18", "resnet34", "vit_tiny", "vit_small")
    },
    **{name: Workload("pictures", 224, 16, 3, 8) for name in ("resnet50", "vit_base")},
    **{
        name: Workload("pictures", 224, 16, 3, 8, imported=True)
        for name in ("convnext_tiny", "efficientnet_b0", "swin_t")
    },
    # These two are the shipped configs of the same names.
    "shakespeare": Workload("tokens", 64, 12, 100, keys=gpt(4, 4, 128), vocabulary=65),
    "hippocampus": Workload("volumes", 32, 2, 50, keys=unet(8, 16, 32)),
    "gpt2": Workload("tokens", 1024, 4, 2, keys=gpt(12, 12, 768), vocabulary=50257),
    "unet3d": Workload("volumes", 64, 2, 3, keys=unet(32, 64, 128, 256)),
}


def read_idx(name, header_bytes):
    return np.frombuffer(gzip.decompress((FASHION / name).read_bytes())[header_bytes:], np.uint8)


def save_arrays(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)


def make_pictures(options, folder, random):
    if not options.size and FASHION.is_dir():
        images = read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1)
        labels, name = read_idx("train-labels-idx1-ubyte.gz", 8), "Fashion-MNIST"
    else:
        shape = (options.size, options.size, 3) if options.size else (28, 28, 1)
        count = max(8 * options.batch, PICTURE_CLASSES)
        images = random.integers(0, 256, (count, *shape), np.uint8)
        labels = np.arange(count) % PICTURE_CLASSES
        name = "random images of {}x{}x{}".format(*shape)

    save_arrays(folder, x=images, y=labels.astype(np.int64))
    pack = [options.stint, "pack", folder / "x.npy", "--labels", folder / "y.npy"]
    subprocess.run([*pack, "-o", folder / "shards"], check=True, capture_output=True)
    return name, {"data": {"train": {"path": str(folder / "shards")}}, "optimizer": SGD}


def make_tokens(options, folder, random):
    vocabulary = WORKLOADS[options.model].vocabulary
    ids = random.integers(vocabulary, size=64 * options.batch * options.size + 1, dtype=np.uint16)

    save_arrays(folder, x=ids.astype(np.int64))
    with h5py.File(folder / "tokens.h5", "w") as file:
        file["x"] = ids
    data = {"train": {"path": str(folder / "tokens.h5")}, "context": options.size}
    return f"random tokens, {options.size} at a time", {
        "data": data | {"vocabulary": vocabulary},
        "optimizer": ADAMW | {"clip_norm": 1},
    }


def make_volumes(options, folder, random):
    shape = (4 * options.batch, *3 * [options.size])
    volumes = random.standard_normal(shape, np.float32)
    masks = random.integers(MASK_CLASSES, size=shape, dtype=np.uint8)

    save_arrays(folder, x=volumes, y=masks)
    with h5py.File(folder / "volumes.h5", "w") as file:
        file["x"], file["y"] = volumes, masks
    return f"random volumes of {options.size}^3", {
        "data": {"train": {"path": str(folder / "volumes.h5"), "axes": "NDHW"}},
        "augment": {"patch": 3 * [options.size]},
        "loss": {"name": "dice_cross_entropy"},
        "optimizer": ADAMW,
    }


def make_data(options, folder):
    """Writes x.npy and y.npy for PyTorch, and the same for stint. Gives what they are, and the
    sections of stint's config that go with them."""
    make = {"pictures": make_pictures, "tokens": make_tokens, "volumes": make_volumes}
    return make[WORKLOADS[options.model].kind](options, folder, np.random.default_rng(0))
