"""Each config in jobs/configs trains, on data that is packed by the commands in its own comment."""

import shlex
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from dense import blobs
from harness import ROOT, datasets, status_of, stint, toy_images
from loading import save
from pictures import photograph

CONFIGS = ROOT / "jobs/configs"
SMALL = ["run.device=cpu", "train.precision=fp32", "train.batch=4", "train.micro_batch=2"]


def pack_as_commented(name, count=2):
    lines = (CONFIGS / name).read_text().splitlines()
    commands = [shlex.split(line[1:]) for line in lines if line.startswith("#   stint pack")]
    assert len(commands) == count
    for command in commands:
        stint(*command[1:])


def assert_trains(name, run, *overrides):
    recipe = [CONFIGS / name, *SMALL, "train.steps=2", f"run.dir={run}", *overrides]
    stint("check", *recipe)
    said = stint("train", *recipe).stderr
    assert status_of(run)["state"] == "finished"
    assert np.isfinite(datasets(f"{run}/metrics.h5")["val/loss"]).all()
    return said


def write_photographs(root, classes):
    for split in ("train", "val"):
        for seed in range(2 * classes):
            folder = Path(root, split, f"class{seed % classes}")
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(photograph(60, 80 + seed, seed)).save(folder / f"{seed}.jpg")


@pytest.mark.slow
def test_imagenet():
    write_photographs("imagenet", 2)
    pack_as_commented("imagenet.yaml")
    assert "resnet50" in assert_trains("imagenet.yaml", "run", "augment.size=64")


@pytest.mark.slow
def test_finetune():
    from huggingface_hub import hf_hub_download

    Path("weights/resnet18").mkdir(parents=True)
    published = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    Path("weights/resnet18/model.safetensors").symlink_to(published)
    write_photographs("photos", 3)
    pack_as_commented("finetune.yaml")

    said = assert_trains("finetune.yaml", "run", "augment.size=64")
    assert "has 1000 outputs and the data has 3" in said
    assert "warning" not in said


@pytest.mark.slow
def test_vit():
    for split in ("train", "val"):
        images, labels = toy_images(8, shape=(16, 16, 3))
        np.save(f"{split}.npy", images)
        np.save(f"{split}-labels.npy", labels)
    pack_as_commented("vit.yaml")

    paths = [f"data.{split}.path=data/mine/{split}" for split in ("train", "val")]
    assert_trains("vit.yaml", "run", *paths)
    assert "ema/pos_embed" in datasets("run/last.h5")


def test_shakespeare():
    Path("shakespeare.txt").write_text("ROMEO: But soft, what light is that?\n" * 30)
    pack_as_commented("shakespeare.yaml", count=1)

    assert "gpt with" in assert_trains("shakespeare.yaml", "run")
    assert stint("predict", "run", "--prompt", "ROMEO:").stdout.startswith("ROMEO:")


def test_hippocampus():
    for folder in ("images", "labels"):
        Path("hippocampus", folder).mkdir(parents=True)
    for index in range(5):
        for folder, values in zip(("images", "labels"), blobs((12, 34, 9 + index), index)):
            nibabel.save(
                nibabel.Nifti1Image(values, np.eye(4)), f"hippocampus/{folder}/{index}.nii"
            )
    pack_as_commented("hippocampus.yaml", count=1)

    assert "dice" in assert_trains("hippocampus.yaml", "run", "augment.patch=16")


def test_membrane():
    for folder in ("image", "label"):
        Path("membrane", folder).mkdir(parents=True)
    for index in range(5):
        image, mask = blobs((40, 50), index, labels=(255, 0))
        Image.fromarray(np.uint8(image * 30 + 100)).save(f"membrane/image/{index}.png")
        Image.fromarray(np.uint8(mask)).save(f"membrane/label/{index}.png")
    pack_as_commented("membrane.yaml", count=1)

    assert "dice" in assert_trains("membrane.yaml", "run", "augment.patch=32")


def test_darcy():
    x = np.random.default_rng(0).normal(size=(8, 16, 16))
    save("darcy.h5", train__x=x, train__y=x**2, test__x=x, test__y=x**2)

    assert "rmse" in assert_trains("darcy.yaml", "run")


def test_regression():
    rows = np.random.default_rng(0).normal(size=(12, 3))
    for split in ("train", "val"):
        np.savetxt(f"{split}.csv", rows, delimiter=",", header="area,price,age", comments="")
    pack_as_commented("regression.yaml")

    assert_trains("regression.yaml", "run")
    assert datasets("run/last.h5")["data/target_mean"] == pytest.approx([rows[:, 1].mean()])


@pytest.mark.parametrize("group", sorted(CONFIGS.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_each_group_can_be_chosen(toy, group):
    paths = [f"data.{split}.path={toy.parent}/{split}" for split in ("train", "val")]
    stint("check", CONFIGS / "fashion.yaml", *paths, f"{group.parent.name}={group.stem}")
