"""Weights get the mean and std that they were trained with, from the files that come with them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness import datasets, refusal, stint, toy_images, write_config, write_shard

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
IMAGES, LABELS = toy_images(8, shape=(2, 2, 3))
FILE = "published/model.safetensors"
TIMM = {"num_features": 12, "pretrained_cfg": {"mean": list(MEAN), "std": list(STD)}}
PREPROCESSOR = {"image_mean": list(MEAN), "image_std": list(STD), "rescale_factor": 1 / 255}


def publish(metadata=None, **files):
    Path("published").mkdir()
    weights = {"fc1.weight": np.ones((4, 12), np.float32), "fc1.bias": np.ones(4, np.float32)}
    save_file(weights, FILE, metadata)
    for name, contents in files.items():
        Path(f"published/{name}.json").write_text(json.dumps(contents))


def start(*keys, images=IMAGES, weights=FILE, run="run"):
    """The run's mean and std, in the units of its stored inputs."""
    write_shard("data.h5", images, LABELS)
    model = {"name": "mlp", "hidden": [], "weights": weights}
    data = {"train": {"path": "data.h5", "channels": "last"}}
    config = write_config("c.yaml", model=model, data=data, train={"batch": 4})
    stint("train", config, f"run.dir={run}", *keys, "--stop-after", 0, status=75)
    stored = datasets(f"{run}/last.h5")
    return np.array([stored["data/input_mean"], stored["data/input_deviation"]])


def assert_close(found, mean, std):
    np.testing.assert_allclose(found, [mean * np.ones(3), std * np.ones(3)], 1e-5)


def measured(images):
    return images.mean((0, 1, 2)), images.std((0, 1, 2))


@pytest.mark.parametrize(
    "files",
    [
        {"config": TIMM},
        {"config": TIMM["pretrained_cfg"]},
        {"config": {"model_type": "resnet"}, "preprocessor_config": PREPROCESSOR},
        {"metadata": {"mean": str(MEAN.tolist()), "std": str(tuple(STD.tolist()))}},
        {
            "preprocessor_config": {
                "do_rescale": False,
                "image_mean": list(255 * MEAN),
                "image_std": list(255 * STD),
            }
        },
    ],
)
def test_each_kind_of_file_gives_them(files):
    publish(**files)
    assert_close(start(), 255 * MEAN, 255 * STD)


def test_a_preprocessor_that_only_rescales():
    publish(preprocessor_config=PREPROCESSOR | {"do_normalize": False})
    assert_close(start(), 0, 255)


def test_a_folder_and_a_link_lead_to_them_and_the_config_comes_first():
    publish(config=TIMM)
    Path("link.safetensors").symlink_to(FILE)

    assert_close(start(weights="published", run="a"), 255 * MEAN, 255 * STD)
    assert_close(start(weights="link.safetensors", run="b"), 255 * MEAN, 255 * STD)
    assert_close(start("data.mean=[0.2]", "data.std=[0.4]"), 51, 102)


@pytest.mark.parametrize("scale", [1, 255])
def test_they_are_converted_between_bytes_and_floats(scale):
    publish(config=TIMM)
    floats = np.float32(IMAGES / 255 * scale)

    assert_close(start(images=floats, run="floats"), scale * MEAN, scale * STD)
    assert_close(start(weights="floats", run="bytes"), 255 * MEAN, 255 * STD)
    assert_close(start(images=floats, weights="bytes"), scale * MEAN, scale * STD)


def test_floats_that_are_no_pixels_keep_their_own():
    publish(config=TIMM)
    standardised = np.float32((IMAGES / 255 - MEAN) / STD)
    assert_close(start(images=standardised), *measured(standardised))


def test_another_models_config_is_ignored_and_a_broken_one_is_named():
    publish(config=TIMM | {"num_features": 2048})
    assert_close(start(), *measured(IMAGES))

    shutil.rmtree("run")
    Path("published/config.json").write_text("{")
    assert "published/config.json" in refusal("check", "c.yaml")


@pytest.mark.slow
def test_timms_resnet_in_hugging_faces_cache():
    from huggingface_hub import hf_hub_download

    hf_hub_download("timm/resnet18.a1_in1k", "config.json")
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    images = toy_images(8, shape=(32, 32, 3))[0]

    found = start("model={name: resnet18, hidden: null}", images=images, weights=weights)
    assert_close(found, 255 * MEAN, 255 * STD)
