"""The bits of a spread of runs are those that tests/fixtures/pinned_bits.json has for this
BACKEND_ARITHMETIC.

After a change that is meant to alter them, raise that number and write the file anew:

    PYTHONPATH=tests/support python tests/e2e/test_pinned_bits.py
"""

import hashlib
import json
import os
import re
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from harness import BUILD, ROOT, datasets, stint, toy_images, write_config, write_shard
from own_program import LAYERS as OWN_LAYERS
from several_tasks import write_tasks

PINS = ROOT / "tests/fixtures/pinned_bits.json"

BRANCHES = """
- convolution: {name: a, kernel: 3, outputs: 8, padding: 1}
- silu: {name: s}
- convolution: {name: b, kernel: 3, padding: 1}
- add: {name: sum, with: s}
- relu
- convolution: {name: c, from: s, kernel: 1, outputs: 4}
- batch_norm
- dropout: 0.2
- concatenate: [previous, input, sum, s, "4"]
- average_pool: 2
- layer_norm
- gelu
- max_pool: {kernel: 3, stride: 2, padding: 1}
- flatten
- batch_norm
- linear: {outputs: 16, bias: false}
- relu
- linear
"""
TOKENS = """
- convolution: {kernel: 2, stride: 2, outputs: 8}
- position_embedding: {name: start}
- attention: {heads: 2, bias: false}
- add: {name: first, with: start}
- dropout: 0.1
- linear: 8
- silu
- add: first
- add: start
- layer_norm
- dropout: 0.3
- class_token
- dropout: 0.1
- linear
"""
MLP = "model={name: mlp, hidden: [24, 16]}"
VIT = "model={name: vit_tiny, depth: 2, patch_size: 4, dropout: 0.1}"
RESNET = "model={name: resnet18, stem: small, dropout: 0.2}"
LABELS = ["data.train.path=labels.h5", "data.val.path=labels.h5", "loss.name=binary_cross_entropy"]
VALUES = ["data.train.path=values.h5", "data.val.path=values.h5"]


def layers(text):
    return f"model={json.dumps({'layers': yaml.safe_load(text)})}"


RUNS = {
    "cnn": ["model.name=cnn", "optimizer={name: sgd, nesterov: true, weight_decay: 0.01}"],
    "branches": [layers(BRANCHES), "optimizer={name: lars, clip_norm: 0.5}"],
    "tokens": [layers(TOKENS), "optimizer={name: lamb}", "loss.label_smoothing=0.1"],
    "weighted": [MLP, "optimizer={name: adam}", "loss.class_weights=[1, 2, 0.5, 3]"],
    "labels": [MLP, *LABELS, "optimizer={name: adamw, ema_decay: 0.9}"],
    "mse": [MLP, *VALUES],
    "l1": [MLP, *VALUES, "loss.name=l1"],
    "huber": [MLP, *VALUES, "loss={name: huber, delta: 0.5}"],
    "registered": [layers(json.dumps(OWN_LAYERS)), "loss={name: focal, gamma: 1}"],
    "tasks": ["optimizer={name: adamw, clip_norm: 1}"],
    "vit": [VIT, "optimizer={name: adamw}"],
    "resnet18": [RESNET],
    "frozen": [RESNET, "model.freeze=[conv1, bn1, 'layer[12]', layer3.0.bn1, '*.bias']"],
    "resnet50": ["model.name=resnet50"],
}
SMALL = [name for name in RUNS if name not in ("vit", "resnet18", "frozen", "resnet50")]
MIXED = ["cnn", "branches", "tokens", "registered"]

# Each has its variables, its overrides and its runs. In bf16, oneDNN cuts its sums to fit the
# processor's caches, so those bits are pinned for each model of processor.
PLATFORMS = {
    "avx2": ({"ONEDNN_MAX_CPU_ISA": "AVX2"}, [], list(RUNS)),
    "avx512": ({}, [], [*MIXED, "vit", "resnet18"]),
    "avx512-bf16": ({}, ["train.precision=bf16"], [*MIXED, "vit"]),
    **{
        f"emulated-{precision}": (
            {"STINT_EMULATED_GPUS": 1, "CUDA_VISIBLE_DEVICES": 0},
            ["run.device=cuda", f"train.precision={precision}"],
            runs,
        )
        for precision, runs in [("fp32", SMALL), ("bf16", MIXED), ("fp16", MIXED)]
    },
}
CASES = [(platform, run) for platform, (_, _, runs) in PLATFORMS.items() for run in runs]


CPU_INFO = dict(re.findall(r"^([\w ]+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))


def runs_here(platform):
    flag = {"avx512": "avx512f", "avx512-bf16": "avx512_bf16"}.get(platform)
    return not flag or flag in CPU_INFO["flags"].split()


def key_of(platform):
    processor = f"{CPU_INFO['vendor_id']}-{CPU_INFO['cpu family']}-{CPU_INFO['model']}"
    return f"{platform} on {processor}" if platform == "avx512-bf16" else platform


def write_run():
    images, classes = toy_images(40, seed=1, shape=(8, 8, 3))
    write_shard("classes.h5", images, classes)
    write_shard("labels.h5", images, np.float32(classes[:, None] > np.arange(3)))
    write_shard("values.h5", np.float32(images), np.float32(images[:, 0, :2, 0] / 7))
    return write_config(
        "pinned.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": {"path": "classes.h5"}, "val": {"path": "classes.h5"}},
        train={"steps": 3, "batch": 8, "micro_batch": 4},
        schedule={"name": "constant"},
    )


def train(platform, run):
    """The libraries that computed the run, and a digest of its state and metrics."""
    variables, overrides, _ = PLATFORMS[platform]
    programs = ("stint", "stint-emulated", "tests/with_parts", "with_parts-emulated")
    program = BUILD / programs[2 * (run == "registered") + platform.startswith("emulated")]
    config = write_tasks(Path.cwd()) if run == "tasks" else write_run()
    stint("train", config, *RUNS[run], *overrides, env=variables, program=program)

    digest = hashlib.sha256()
    arrays = datasets("run/last.h5") | datasets("run/metrics.h5")
    for name in sorted(arrays):
        if name.startswith(("model/", "ema/", "optimizer/", "train/", "val")):
            digest.update(name.encode() + arrays[name].tobytes())
    with h5py.File("run/last.h5") as file:
        libraries = np.asarray(file.attrs["libraries"]).astype(str).item()
    return libraries, digest.hexdigest()[:16]


@pytest.mark.parametrize(
    "platform, run",
    [case if case[0] == "avx2" else pytest.param(*case, marks=pytest.mark.slow) for case in CASES],
)
def test_the_bits_are_those_of_this_arithmetic(platform, run):
    pins = json.loads(PINS.read_text())
    if not runs_here(platform):
        pytest.skip("this processor lacks the instructions")
    if platform == "avx512-bf16" and key_of(platform) not in pins:
        pytest.skip("this model of processor has no pins for its bf16")

    libraries, digest = train(platform, run)
    pinned = pins[key_of(platform)]
    assert libraries == pinned["libraries"], "write the pins anew, as this file's first lines say"
    assert digest == pinned["digests"][run], "the bits have changed; raise BACKEND_ARITHMETIC"


def write_pins():
    """Bits that have changed under the same libraries and arithmetic are not written."""
    before = json.loads(PINS.read_text()) if PINS.exists() else {}
    pins = {}
    for platform, run in CASES:
        if not runs_here(platform):
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            libraries, digest = train(platform, run)
        key = key_of(platform)
        if before.get(key, {}).get("libraries") == libraries:
            assert before[key]["digests"].get(run, digest) == digest, "raise BACKEND_ARITHMETIC"
        pins.setdefault(key, {"libraries": libraries, "digests": {}})["digests"][run] = digest

    arithmetic = libraries.rpartition(", ")[2]
    kept = {key: pin for key, pin in before.items() if pin["libraries"].endswith(arithmetic)}
    PINS.write_text(json.dumps(kept | pins, indent=1) + "\n")


if __name__ == "__main__":
    write_pins()
