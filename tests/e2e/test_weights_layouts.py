"""model.weights takes what people download: folders of transformers and timm, and the files of
torch.save. Those share one module, and so one import of torch."""

import argparse
import io
import json
import os
import pickle
import shutil
import struct
import tarfile
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from safetensors.torch import save_file
from torch import nn

from harness import BUILD, assert_same_bits, refusal, stint, toy_images, write_config, write_shard
from importing import save
from oracle import state_of
from token_runs import CONTEXT, random_ids, random_model, tiny_config, write_tokens

pytestmark = pytest.mark.slow

CLASSES = 4
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 24], "depths": [2, 1], "num_labels": CLASSES}
VIT = {"hidden_size": 24, "num_attention_heads": 3, "num_hidden_layers": 2, "num_labels": CLASSES}
VIT |= {"intermediate_size": 40, "image_size": 16, "patch_size": 4}


def configure(model, sides=(16, 16)):
    """A config on four pictures, and those as the model sees them."""
    images, labels = toy_images(CLASSES, shape=(*sides, 3))
    write_shard("data.h5", images, labels)
    write_config(
        "c.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": {"path": "data.h5"}, "val": {"path": "data.h5"}},
        model=model,
        train={"batch": CLASSES, "micro_batch": CLASSES, "steps": 2},
        optimizer={"lr": 0.001},
    )
    return torch.tensor((images / 255 - MEAN) / STD).float().permute(0, 3, 1, 2)


def shaken(model):
    """First weights leave attention almost even, and every bias and norm alike."""
    with torch.no_grad():
        for name, values in model.state_dict().items():
            if values.is_floating_point():
                noise = torch.rand_like if name.endswith("running_var") else torch.randn_like
                values += 0.2 * noise(values)
    return model.eval()


def resnet(**settings):
    config = transformers.ResNetConfig(**RESNET | settings)
    return shaken(transformers.ResNetForImageClassification(config))


def vit(**settings):
    return shaken(transformers.ViTForImageClassification(transformers.ViTConfig(**VIT | settings)))


def publish(model, **options):
    model.save_pretrained("model", **options)
    statistics = {"image_mean": MEAN, "image_std": STD, "rescale_factor": 1 / 255}
    Path("model/preprocessor_config.json").write_text(json.dumps(statistics))


def edit_config(**changes):
    path = Path("model/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_logits(expected, *keys):
    stint("c.yaml", "outputs", "run.dir=new", *keys, program=BUILD / "tests/dump_outputs")
    ours = np.fromfile("outputs", np.float32).reshape(CLASSES, -1)
    theirs = expected.detach().numpy()

    assert np.abs(theirs[0] - theirs[1]).max() > 1e-3 * np.abs(theirs).max()
    np.testing.assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


def start(*keys, config="c.yaml"):
    """A new run's first weights, and what stint said."""
    shutil.rmtree("run", ignore_errors=True)
    said = stint("train", config, "--stop-after=0", *keys, status=75).stderr
    return state_of("run/last.h5"), said


def assert_has(state, expected):
    assert expected
    for name, values in expected.items():
        assert not values.is_floating_point() or torch.equal(state[name], values.float()), name


STATISTICS = [f"data.mean={MEAN}", f"data.std={STD}"]


@pytest.mark.parametrize(
    "make, settings",
    [
        (resnet, {}),
        (resnet, {"layer_type": "basic", "embedding_size": 16, "downsample_in_bottleneck": True}),
        (resnet, {"downsample_in_first_stage": True, "downsample_in_bottleneck": True}),
        (vit, {"layer_norm_eps": 0.3}),
        (vit, {"qkv_bias": False, "num_attention_heads": 2, "patch_size": [8, 8]}),
    ],
)
def test_a_folder_gives_transformers_logits(make, settings):
    model = make(**settings)
    publish(model, max_shard_size="8KB")
    assert_logits(model(configure({"weights": "model"})).logits)


def test_a_run_keeps_what_its_folder_said_and_passes_it_on():
    model = vit(layer_norm_eps=0.3)
    publish(model)
    expected = model(configure({"weights": "model"})).logits
    stint("train", "c.yaml", "run.dir=whole")
    start()
    stint("export", "run", "-o", "tuned.safetensors")
    shutil.rmtree("model")

    assert_logits(expected, "model.weights=run")
    assert_logits(expected, "model.weights=tuned.safetensors")
    other = ["run/config.yaml", "model.weights=null", "model.norm_epsilon=1e-6", "run.dir=branch"]
    assert "norm_epsilon was 0.3" in refusal("train", *other, "--from", "run")
    stint("train", "c.yaml")
    assert_same_bits("whole", "run")


def test_a_resnets_sizes_come_from_a_run_too_and_serve_tasks():
    model = resnet(downsample_in_bottleneck=True)
    publish(model)
    expected = model(configure({"weights": "model"})).logits
    start()
    assert_logits(expected, "model.weights=run")
    stint("check", "run/config.yaml", "run.dir=again")

    said = start("tasks={a: {weight: 1}, b: {weight: 1}}")[1]
    assert "newly initialised for b: nothing" in said
    shutil.rmtree("model")
    stint("train", "c.yaml", "tasks={a: {weight: 1}, b: {weight: 1}}")


def test_a_name_must_fit_the_folder():
    publish(vit(hidden_size=192, intermediate_size=768, num_hidden_layers=1))
    configure({"weights": "model"})
    for keys in ([], ["model.name=vit_tiny"]):
        start(*keys)
        assert "name: vit_tiny" in Path("run/config.yaml").read_text()

    fresh = ["check", "c.yaml", "run.dir=new"]
    assert "model.patch_size is 16, but" in refusal(*fresh, "model.patch_size=16")
    assert "model.name is resnet18, but" in refusal(*fresh, "model.name=resnet18")
    edit_config(num_attention_heads=6)
    assert "whose model.heads is 3, but" in refusal(*fresh, "model.name=vit_tiny")


@pytest.mark.parametrize("name", ["resnet101", "resnet152", "vit_large_patch16_224"])
def test_timms_larger_models_have_a_name(name):
    configure({"name": name.partition("_patch")[0]}, (32, 32))
    with torch.device("meta"):
        sizes = {"img_size": 32} if "vit" in name else {}
        model = timm.create_model(name, num_classes=CLASSES, **sizes)
    count = sum(parameter.numel() for parameter in model.parameters())
    assert f"{count:,}" in stint("check", "c.yaml", status=None).stdout


def test_the_config_of_another_model_in_the_folder_is_ignored():
    configure({"name": "resnet18", "weights": "model/model.safetensors"})
    Path("model").mkdir()
    state = torchvision.models.resnet18(num_classes=CLASSES).state_dict()
    save_file(state, "model/model.safetensors")
    config = {"architecture": "resnet50", "num_features": 2048}
    Path("model/config.json").write_text(json.dumps(config))
    loaded, _ = start()
    assert torch.equal(loaded["fc.weight"], state["fc.weight"])
    assert "model.name is missing" in refusal("check", "c.yaml", "model.name=null", "run.dir=new")


def test_what_stint_would_compute_otherwise_is_refused_by_name():
    configure({"weights": "model"})
    Path("model").mkdir()
    timms = {"architecture": "vit_tiny_patch16_224"}
    for config, cause in [
        ({"model_type": "resnet", "hidden_act": "silu"}, 'hidden_act: "silu"'),
        ({"model_type": "resnet", "layer_type": "preactivation"}, "preactivation"),
        ({"model_type": "resnet", "depths": [1, 1]}, "a number for every stage"),
        ({"model_type": "vit", "hidden_act": "gelu_new"}, 'hidden_act: "gelu_new"'),
        ({"model_type": "vit", "patch_size": [4, 8]}, "patch_size"),
        ({"model_type": "vit", "head_dim": 32}, "head_dim"),
        ({"model_type": "dinov2"}, 'model_type: "dinov2"'),
        ({"architecture": "resnetblur50"}, "resnetblur50"),
        ({"architecture": "vit_base_patch16_clip_224"}, "vit_base_patch16_clip_224"),
        (timms | {"global_pool": "avg"}, 'global_pool: "avg"'),
        (timms | {"model_args": {"act_layer": "quick_gelu"}}, "act_layer"),
    ]:
        Path("model/config.json").write_text(json.dumps(config))
        assert cause in refusal("check", "c.yaml")


@pytest.mark.parametrize(
    "made_for, sides", [(16, (24, 24)), (32, (12, 20)), (16, (8, 32))], ids=str
)
def test_positions_are_resized_as_each_library_does(made_for, sides):
    inputs = configure({"weights": "model"}, sides)
    model = vit(image_size=made_for)
    publish(model)
    assert_logits(model(inputs, interpolate_pos_encoding=True).logits)

    shutil.rmtree("model")
    sizes = {"img_size": made_for, "patch_size": 4, "embed_dim": 24, "num_heads": 2, "depth": 1}
    model = shaken(timm.create_model("vit_tiny_patch16_224", num_classes=CLASSES, **sizes))
    timm.models._hub.save_for_hf(model, "model", model_args=sizes, safe_serialization=False)
    model.set_input_size(sides)
    grid = model.patch_embed.grid_size
    if sides == (8, 32):  # set_input_size() goes by the number of patches alone
        model.pos_embed.data = timm.layers.resample_abs_pos_embed(model.pos_embed, grid)
    assert_logits(model(inputs), *STATISTICS)


def test_positions_of_a_run_that_was_not_square_keep_their_grid():
    publish(vit())
    configure({"weights": "model"}, (8, 32))
    first, said = start()
    assert "resized from 4x4 patches to 2x8" in said
    Path("run").rename("first")
    assert_has(start("model.weights=first")[0], first)

    configure({"weights": "first"})
    assert "resized from 2x8 patches to 4x4" in start()[1]


def test_torchvisions_vit_and_one_of_transformers_without_its_folder():
    sizes = {"heads": 3, "width": 24, "depth": 2, "mlp_width": 40, "patch_size": 4}
    inputs = configure({"name": "vit", "weights": "vit.pth", **sizes})
    model = shaken(torchvision.models.VisionTransformer(16, 4, 2, 3, 24, 40, num_classes=CLASSES))
    torch.save(model.state_dict(), "vit.pth")
    assert_logits(model(inputs), *STATISTICS)

    model = vit()
    torch.save(model.state_dict(), "vit.pth")
    assert_logits(model(inputs).logits, *STATISTICS)
    start()
    assert "norm_epsilon: 1.0e-12" in Path("run/config.yaml").read_text()


def test_a_backbone_gets_a_new_head_and_all_is_listed():
    configure({"weights": "model"})
    model = shaken(transformers.ViTModel(transformers.ViTConfig(**VIT)))
    publish(model)
    state, said = start()
    assert torch.equal(state["norm.weight"], model.layernorm.weight)
    assert "loaded: patch_embed.proj.*, cls_token, pos_embed, blocks.0.*, blocks.1.*, norm." in said
    assert "left out: pooler.dense.bias, pooler.dense.weight (2 tensors)\n" in said
    assert "newly initialised: head.weight, head.bias (2 tensors)\n" in said

    publish(transformers.ViTForMaskedImageModeling(transformers.ViTConfig(**VIT)))
    assert "left out: decoder.0.bias, decoder.0.weight, mask_token" in start()[1]

    shutil.rmtree("model")
    model = shaken(timm.create_model("resnet18", num_classes=0))
    timm.models._hub.save_for_hf(model, "model", safe_serialization=True)
    state, said = start()
    assert_has(state, model.state_dict())
    assert "left out: nothing\n" in said and "mean and std in model/config.json" in said


class Classifier(nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.register_buffer("gain", torch.tensor(1.0))
        self.backbone = backbone
        self.top = nn.Sequential(nn.Linear(24, 8), nn.ReLU(), nn.Linear(8, CLASSES))

    def forward(self, x):
        return self.top(self.backbone(self.gain * x).last_hidden_state[:, 0])


def test_an_imported_model_takes_a_folder_as_its_backbone():
    inputs = configure({"file": "model.pt2", "weights": "model"}, (24, 24))
    published = vit()
    publish(published)
    config = transformers.ViTConfig(**VIT | {"image_size": 24})
    model = Classifier(transformers.ViTModel(config, add_pooling_layer=False))
    save(model, inputs, "model.pt2", check=False)

    features = published.vit(inputs, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    assert_logits(model.top(features))
    assert "top.0.weight, top.0.bias, top.2.weight, top.2.bias (5 tensors)" in start()[1]
    stint(
        "train", "run/config.yaml", "run.dir=branch", "model.file=gone/model.pt2", "--from", "run"
    )


def test_a_language_model_in_shards_of_bin():
    write_tokens("train.h5", random_ids(100))
    data = {"train": {"path": "train.h5"}, "context": CONTEXT}
    config = tiny_config(data=data, model={"weights": "model"})
    model = random_model("gpt").bfloat16()
    model.config.save_pretrained("model")
    state = model.state_dict()
    places = {name: f"pytorch_model-{index % 2}.bin" for index, name in enumerate(state)}
    for shard in set(places.values()):
        torch.save({name: state[name] for name in state if places[name] == shard}, f"model/{shard}")
    Path("model/pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": places}))

    del state["lm_head.weight"]
    assert_has(start(config=config)[0], state)

    shutil.rmtree("model")
    random_model("llama").model.save_pretrained("model")
    assert "newly initialised: lm_head.weight" in start(config=config)[1]


@pytest.fixture
def state():
    """Of an mlp: views of one storage, with offsets and strides, and several types."""
    configure({"name": "mlp", "hidden": [6, 5], "weights": "model.pth"}, (2, 2))
    flat = torch.randn(200)
    return OrderedDict(
        {
            "fc1.weight": flat[3:75].view(12, 6).t(),
            "fc1.bias": flat[100:112:2],
            "fc2.weight": nn.Parameter(torch.randn(5, 6).half()),
            "fc2.bias": torch.randn(1).bfloat16().expand(5),
            "fc3.weight": flat[150:170].view(4, 5),
            "fc3.bias": torch.randn(4).double(),
        }
    )


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def prefixed(prefix, state):
    return {prefix + name: values for name, values in state.items()}


@pytest.mark.parametrize("zipped, protocol", [(True, 2), (False, 2), (True, 5), (False, 4)])
def test_state_dicts_wherever_scripts_put_them(state, zipped, protocol):
    state["fc3.bias"].note = "a tensor with an attribute"
    others = {
        "epoch": 1 << 70,
        "args": argparse.Namespace(lr=0.1, names={"a"}, table=np.zeros(999), text="x" * 5000),
        "optimizer": {"state": {0: {"step": torch.tensor(1.0)}}},
        "generator": torch.zeros(3, dtype=torch.uint16),
        "trap": Trap(),
    }
    beside = {"loss.weight": torch.ones(4)}
    for contents, words in [
        (state, "left out: nothing"),
        (others | {"state_dict": prefixed("module._orig_mod.", state)}, "['state_dict']"),
        ({"state": {"model": state, "ema": beside}}, "['state']['model']"),
        (others | {"G": state}, "['G']"),
        (prefixed("net.", state) | beside, "left out: loss.weight"),
    ]:
        torch.save(contents, "model.pth", pickle, protocol, zipped)
        found, said = start()
        assert_has(found, state)
        assert words in said and not Path("sprung").exists()


def save_as_tar(state, path):
    """As PyTorch did until 0.1.10, which no release can still do."""
    count = pickle.dumps(len(state), 2)
    members = {"storages": count, "tensors": count}
    for key, values in enumerate(state.values()):
        stored = values.t().contiguous()
        members["storages"] += pickle.dumps((key, "cpu", torch.FloatStorage), 2)
        members["storages"] += struct.pack("<q", stored.numel()) + stored.numpy().tobytes()
        axes = [values.dim(), *values.shape, *stored.t().stride(), 0]
        members["tensors"] += pickle.dumps((key + 50, key or 99, None), 2)
        members["tensors"] += struct.pack(f"<{len(axes)}q", *axes)
    members["storages"] += pickle.dumps([(99, 0, 0, next(iter(state.values())).numel())], 2)

    def pair(key, name):
        """As Python 2 wrote them, with each tensor in a Parameter."""
        tensor = b"ctorch.nn.parameter\nParameter\nU\2%dQ\x85R" % (key + 50)
        return b"](U%c%s%se" % (len(name), name.encode(), tensor)

    pairs = b"".join(pair(key, name) for key, name in enumerate(state))
    members["pickle"] = b"\x80\2ccollections\nOrderedDict\n](%se\x85R." % pairs
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as tar:
        for name, contents in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(contents), 0.5
            tar.addfile(member, io.BytesIO(contents))


@pytest.mark.filterwarnings("ignore:Python 3.14")
def test_the_tar_archives_of_torchvisions_first_weights(state):
    state = {name: values.detach().float() for name, values in state.items()}
    save_as_tar(state, "model.pth")
    assert_has(torch.load("model.pth", weights_only=False), state)
    assert_has(start()[0], state)


def test_other_contents_are_named(state):
    for contents, words in [
        (nn.Linear(2, 2), "whole pickled torch.nn.modules.linear.Linear"),
        ({"G": state, "D": state}, "several state dicts: 'G', 'D'"),
        (prefixed("student.", state) | prefixed("teacher.", state), "'student.' and 'teacher.'"),
        (torch.ones(2), "holds no state dict"),
        (state | {"fc3.bias": torch.ones(4).to_sparse()}, "sparse"),
        (state | {"fc3.bias": torch.ones(4, dtype=torch.cfloat)}, "ComplexFloatStorage"),
        (state | {"fc3.bias": torch.ones(1).expand(1 << 40)}, "does not fit its storage"),
        (state | {"gamma": torch.ones(4)}, "unexpected: gamma"),
        (state | {"head.weight": torch.ones(4)}, "unexpected: head.weight"),
        ({k: v for k, v in state.items() if k != "fc3.bias"}, "missing: fc3.bias"),
    ]:
        torch.save(contents, "model.pth")
        assert words in refusal("check", "c.yaml")

    save_file({"a": torch.ones(1)}, "inner.safetensors")
    with zipfile.ZipFile("model.pth", "w") as archive:
        archive.write("inner.safetensors")
    assert "unzip it" in refusal("check", "c.yaml")


def test_damage_is_noticed(state):
    torch.save(state, "model.pth", _use_new_zipfile_serialization=False)
    old = Path("model.pth").read_bytes()
    torch.save(state, "model.pth")
    new = Path("model.pth").read_bytes()
    value = state["fc3.bias"].numpy().tobytes()

    for contents, words in [
        (old[:-1], "truncated"),
        (old[:300], "cut short"),
        (new[:-30], "truncated"),
        (new.replace(value, bytes(len(value))), "CRC error"),
    ]:
        Path("model.pth").write_bytes(contents)
        assert words in refusal("check", "c.yaml")
