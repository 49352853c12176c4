"""gpt and llama, held against transformers."""

import shutil

import pytest
import torch
from safetensors.torch import save_file

from harness import assert_same_bits, datasets, refusal, stint
from importing import CPU, EMULATOR
from language_models import (
    assert_agrees,
    config_of,
    gpt2,
    keys_of,
    llama,
    step_with_stint,
    write_tokens,
)

PLATFORMS = pytest.mark.parametrize("platform", [CPU, EMULATOR], ids=["cpu", "emulator"])
AVX2 = {"env": {"ONEDNN_MAX_CPU_ISA": "AVX2"}}
SMALL = {"depth": 2, "heads": 2, "width": 16}


def prepare(model, samples, context, masked=False):
    vocabulary = model.config.vocab_size
    save_file({n: p.detach() for n, p in model.named_parameters()}, "weights.safetensors")
    keys = keys_of(model) | {"weights": "weights.safetensors"}
    config = config_of(keys, vocabulary, samples, context, masked)
    return config, *write_tokens(vocabulary, samples, context, masked)


@pytest.mark.slow
@PLATFORMS
@pytest.mark.parametrize(
    "build, context, masked, smoothing",
    [
        (gpt2, 70, True, 0),
        (lambda: gpt2(tie_word_embeddings=False), 1, False, 0.1),
        (llama, 131, True, 0),
        (lambda: llama(tie_word_embeddings=False, attention_bias=True, mlp_bias=True), 9, False, 0),
    ],
    ids=["gpt", "gpt untied", "llama", "llama untied"],
)
def test_a_step_has_transformers_loss_and_gradients(platform, build, context, masked, smoothing):
    model = build()
    config, inputs, targets = prepare(model, 4, context, masked)
    ours = step_with_stint(
        config, "train.micro_batch=2", f"loss.label_smoothing={smoothing}", **platform
    )
    assert_agrees(ours, model, inputs, targets, smoothing=smoothing)


@pytest.mark.slow
@pytest.mark.parametrize(
    "platform, precision, tolerance",
    [(CPU, "fp32", 1e-4), (AVX2, "fp32", 1e-4), (EMULATOR, "bf16", 0.05), (EMULATOR, "fp16", 0.01)],
    ids=["cpu", "avx2", "bf16", "fp16"],
)
def test_a_vocabulary_that_takes_several_pieces_of_logits(platform, precision, tolerance):
    """Its ids are past what bf16 and fp16 hold exactly, too."""
    model = gpt2(4099, n_layer=1, n_embd=8, n_head=1)
    config, inputs, targets = prepare(model, 5, 55, masked=True)
    ours = step_with_stint(
        config, "train.micro_batch=5", f"train.precision={precision}", **platform
    )
    assert_agrees(ours, model, inputs, targets, tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt", "llama"])
@pytest.mark.parametrize(
    "platform, precision", [(CPU, "fp32"), (EMULATOR, "bf16")], ids=["cpu", "bf16"]
)
def test_recomputing_blocks_changes_no_bit(name, platform, precision):
    write_tokens(50, 2, 20)
    config = config_of(SMALL | {"name": name, "dropout": 0.2}, 50, 2, 20)
    settings = [f"train.precision={precision}", "train.steps=2", "optimizer.lr=0.1"]
    kept = step_with_stint(config, *settings, "train.recompute=false", **platform)
    shutil.move("run", "kept")
    step_with_stint(config, *settings, "train.recompute=true", **platform)
    assert_same_bits("run", "kept")
    assert step_with_stint(config, *settings, "model.dropout=0", **platform)["loss"] != kept["loss"]


@pytest.mark.parametrize("name", ["gpt", "llama"])
def test_weights_start_as_in_transformers(name):
    write_tokens(50, 2, 8)
    step_with_stint(config_of({"name": name, "depth": 2, "heads": 2}, 50, 2, 8))
    for key, values in datasets("run/last.h5").items():
        if key.startswith("model/") and values.ndim == 2:
            assert values.std() == pytest.approx(0.01 if "c_proj" in key else 0.02, rel=0.1), key
        elif key.startswith("model/"):
            assert (values == key.endswith("weight")).all(), key


def test_weight_decay_spares_norms_and_biases():
    model = gpt2()
    config, _, _ = prepare(model, 2, 8)
    plain = step_with_stint(config)
    decayed = step_with_stint(config, "optimizer.weight_decay=1")
    for name, tensor in model.named_parameters():
        added = torch.as_tensor(decayed[f"gradient/{name}"] - plain[f"gradient/{name}"])
        assert torch.allclose(added, tensor * (tensor.dim() == 2), atol=1e-5), name


@pytest.mark.parametrize(
    "context, batch, size", [(64, 12, 2), (1024, 64, 1), (64, 1024, 16), (8, 4, 4)]
)
def test_the_default_slot_has_128_to_1024_tokens(context, batch, size):
    write_tokens(50, batch, context)
    shown = stint("check", config_of(SMALL | {"name": "gpt"}, 50, batch, context)).stdout
    assert f" of {size};" in shown


@pytest.mark.parametrize(
    "overrides, message",
    [
        ("model.heads=3", "model.heads is 3, which does not divide model.width, 16"),
        ("model.positions=7", "data.context is 8, but the model has only 7 positions"),
        ("model.kv_heads=1", "model.kv_heads"),
        ("model.name=llama model.heads=4 model.kv_heads=3", "does not divide model.heads, 4"),
        ("model.name=llama model.head_size=5", "set an even model.head_size"),
        ("model.name=llama model.rope_original_positions=64", "while model.rope_factor is 1"),
        ("loss.class_weights=[1,2]", "loss.class_weights cannot weigh tokens"),
        ("model.name=mlp model.depth=null model.heads=null model.width=null", "need a language"),
    ],
)
def test_sizes_that_do_not_fit_are_refused(overrides, message):
    write_tokens(50, 2, 8)
    config = config_of(SMALL | {"name": "gpt"}, 50, 2, 8)
    assert message in refusal("check", config, *overrides.split())
