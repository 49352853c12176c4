"""PyTorch's side of language.py: language_peer.py transformers|plain BATCH CONTEXT STEPS."""

import os
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from plain_gpt import PlainGPT  # noqa: E402

VOCABULARY = 50257


def build(kind, context):
    """The model, and a function from inputs and targets to its loss."""
    if kind == "plain":
        model = PlainGPT(VOCABULARY, context, depth=12, width=768, heads=12)
        return model, lambda inputs, targets: model(inputs, targets)[1]

    from transformers import GPT2Config, GPT2LMHeadModel

    no_dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
    model = GPT2LMHeadModel(GPT2Config(n_positions=context, use_cache=False, **no_dropout))
    assert model.config._attn_implementation == "sdpa"
    return model, lambda inputs, targets: torch.nn.functional.cross_entropy(
        model(inputs).logits.flatten(0, 1), targets.flatten()
    )


def train(kind, batch, context, steps):
    torch.manual_seed(0)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    model, loss_of = build(kind, context)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-4, fused=True)
    for step in range(steps):
        ids = torch.randint(VOCABULARY, (batch, context + 1))
        loss_of(ids[:, :-1], ids[:, 1:]).backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        print(f"step {step + 1}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    train(sys.argv[1], *map(int, sys.argv[2:]))
    os._exit(0)
