"""Small language models as transformers writes them, and runs of them on files of tokens."""

from pathlib import Path

import h5py
import numpy as np

from harness import write_config

VOCABULARY, CONTEXT = 50, 8
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 50.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 3.0,
    "original_max_position_embeddings": 16,
}


def random_ids(count, seed=0):
    return np.random.default_rng(seed).integers(0, VOCABULARY, count)


def write_tokens(path, ids, mask=None, name="tokens", **storage):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset(name, data=ids, **storage)
        if mask is not None:
            file["mask"] = mask


def tiny_config(**sections):
    """A run of a tiny gpt from random weights, on train.h5."""
    usual = {
        "run": {"dir": "run", "device": "cpu"},
        "data": {"train": {"path": "train.h5"}, "context": CONTEXT},
        "model": {"name": "gpt", "depth": 1, "heads": 2, "width": 16},
        "train": {"steps": 6, "batch": 6, "micro_batch": 2},
        "optimizer": {"name": "adamw", "lr": 0.01},
    }
    return write_config("run.yaml", **{**usual, **sections})


def random_model(kind, **settings):
    """Its weights are large enough for every setting to show in the loss."""
    import torch
    import transformers

    shared = {"vocab_size": VOCABULARY, "initializer_range": 0.3, "bos_token_id": 0}
    shared |= {"eos_token_id": 0, **settings}
    torch.manual_seed(0)
    if kind == "gpt":
        sizes = {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 32}
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes | shared)).eval()

    sizes = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes |= {"hidden_size": 32, "intermediate_size": 40, "max_position_embeddings": 64}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes | shared)).eval()


def token_losses(model, ids, context=CONTEXT):
    """Of each token but the first, from those before it in its window."""
    import torch

    ids = torch.as_tensor(np.asarray(ids, np.int64))
    losses = []
    for first in range(0, len(ids) - 1, context):
        window = ids[first : first + context + 1]
        logits = model(window[None, :-1]).logits[0]
        losses.append(torch.nn.functional.cross_entropy(logits, window[1:], reduction="none"))
    return torch.cat(losses).detach().numpy()
