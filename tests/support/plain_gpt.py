"""GPT-2 as people write it by hand: one product for queries, keys and values, PyTorch's fused
attention, and a forward() that gives the loss if it gets the targets."""

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.split, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        parts = self.split(self.norms[0](x)).unflatten(-1, (3, self.heads, -1))
        heads = functional.scaled_dot_product_attention(
            *(part.transpose(1, 2) for part in parts.unbind(2)), is_causal=True
        )
        x = x + self.join(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norms[1](x))


class PlainGPT(nn.Module):
    def __init__(self, vocabulary, context, depth, width, heads, head_bias=False):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocabulary, bias=head_bias)
        self.tokens.weight = self.head.weight

    def forward(self, ids, targets=None):
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        logits = self.head(self.norm(self.blocks(x)))
        if targets is None:
            return logits
        return logits, functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), ignore_index=-1
        )
