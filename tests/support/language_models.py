"""Small random language models of transformers, and one step of them with stint and PyTorch."""

import copy
import shutil

import h5py
import numpy as np
import torch
import transformers

from harness import STINT, datasets, stint, write_config
from importing import misses

LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def scrambled(model):
    """With weights that are large enough to matter, and no norm or bias left as it starts."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return model


def gpt2(vocabulary=50, **changes):
    torch.manual_seed(0)
    sizes = {"n_embd": 24, "n_layer": 2, "n_head": 3, "n_positions": 200}
    rest = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    ids = {"vocab_size": vocabulary, "bos_token_id": 0, "eos_token_id": 0}
    return scrambled(
        transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes | rest | ids | changes))
    )


def llama(vocabulary=50, **changes):
    torch.manual_seed(0)
    sizes = {
        "vocab_size": vocabulary,
        "hidden_size": 24,
        "intermediate_size": 40,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 10,
        "max_position_embeddings": 256,
        "tie_word_embeddings": True,
        "rope_parameters": dict(LLAMA_3),
    }
    return scrambled(transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | changes)))


def keys_of(model):
    """The section `model` of a config with the same sizes."""
    config = model.config
    keys = {
        "depth": config.num_hidden_layers,
        "heads": config.num_attention_heads,
        "width": config.hidden_size,
        "tie_embeddings": config.tie_word_embeddings,
    }
    if config.model_type == "gpt2":
        return keys | {"name": "gpt", "positions": config.n_positions}
    rope = config.rope_parameters
    return keys | {
        "name": "llama",
        "kv_heads": config.num_key_value_heads,
        "head_size": config.head_dim,
        "mlp_width": config.intermediate_size,
        "attention_bias": config.attention_bias,
        "mlp_bias": config.mlp_bias,
        "rope_theta": rope["rope_theta"],
        "rope_factor": rope.get("factor", 1),
        "rope_original_positions": rope.get("original_max_position_embeddings", 8192),
    }


def write_tokens(vocabulary, samples, context, masked=False):
    """Just enough for one batch. Gives its inputs, and its targets with -100 where masked."""
    random = np.random.default_rng(0)
    ids = random.integers(vocabulary, size=samples * context + 1)
    counts = random.random(len(ids)) < np.linspace(0.1, 1, len(ids)) if masked else ids >= 0
    with h5py.File("tokens.h5", "w") as file:
        file["x"] = ids.astype(np.int32)
        if masked:
            file["mask"] = counts.astype(np.uint8)
    targets = np.where(counts, ids, -100)[1:]
    return (torch.as_tensor(part).view(samples, context) for part in (ids[:-1], targets))


def config_of(model, vocabulary, samples, context, masked=False):
    """One step that leaves the weights as they are, and its gradient in the momentum."""
    data = {"path": "tokens.h5", "input": "/x"} | ({"mask": "/mask"} if masked else {})
    return write_config(
        "model.yaml",
        run={"dir": "run", "device": "cpu", "threads": 1},
        data={"train": data, "val": data, "context": context, "vocabulary": vocabulary},
        model=model,
        train={"steps": 1, "batch": samples},
        optimizer={"name": "sgd", "lr": 0, "momentum": 0.5, "weight_decay": 0},
        schedule={"name": "constant"},
    )


def step_of(model, inputs, targets, dtype, smoothing=0.0):
    model = copy.deepcopy(model).to(dtype).train()
    logits = model(inputs)
    logits = logits if isinstance(logits, torch.Tensor) else logits[0]
    loss = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), label_smoothing=smoothing
    )
    loss.backward()
    gradients = {f"gradient/{name}": tensor.grad for name, tensor in model.named_parameters()}
    plain = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
    return gradients | {"loss": loss.detach(), "val": plain.detach()}


def step_with_stint(config, *more, overrides=(), program=STINT, env=None):
    shutil.rmtree("run", ignore_errors=True)
    stint("train", config, *overrides, *more, program=program, env=env)
    metrics, prefix = datasets("run/metrics.h5"), "optimizer/momentum_buffer/"
    return {"loss": metrics["train/loss"][0], "val": metrics["val/loss"][-1]} | {
        f"gradient/{name.removeprefix(prefix)}": values
        for name, values in datasets("run/last.h5").items()
        if name.startswith(prefix)
    }


def assert_agrees(ours, model, inputs, targets, tolerance=1e-4, smoothing=0.0):
    exact, rough = (
        step_of(model, inputs, targets, dtype, smoothing)
        for dtype in (torch.float64, torch.float32)
    )
    found = misses(ours, exact, rough, tolerance)
    assert not found, found
