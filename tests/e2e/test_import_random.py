"""Seeded random modules agree with PyTorch. STINT_RANDOM_MODULES=100:200 tries those seeds.

A module is a program of statements over a growing list of tensors. Each statement takes any earlier
tensors, so branches part and rejoin, views outlive writes to their bases, and layouts mix."""

# ruff: noqa: E501
import os
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from importing import CPU, EMULATOR, assert_agrees, save

pytestmark = pytest.mark.slow

SEEDS = range(*map(int, os.environ.get("STINT_RANDOM_MODULES", "0:4").split(":")))
STATEMENTS = 30
MAX_VALUES = 600  # of one sample

# In these, x and y are tensors, y often of x's shape, and m is the statement's module. Of x: d and e
# are axes but the batch's, n the extent along d, c the channels, w the last extent, and r the number
# of axes after the channels. k is 1 or 2, and i is below n.
FUNCTIONS = """
x + y; x * y; x - 0.5 * y; x / (y.abs() + 1); torch.where(y > 0.1, x, y); torch.maximum(x, y + 0.1)
x.relu(); F.gelu(x); F.silu(x); x.tanh(); x.sigmoid(); F.leaky_relu(x); x.clamp(-0.7, 0.9); x * y.detach()
x.softmax({d}); x.log_softmax({d}); x.cumsum({d}); x.mean({d}); x.sum({d}, keepdim=True); x.amax({d}, True)
x - x.mean(0); x.logsumexp({d}); F.normalize(x + 3, dim={d}); x * x.mean(({d}, {e}), True).sigmoid()
torch.cat([x, y], {d}); torch.cat([x, y, x], 1); torch.stack([x, y], {d}); x.flip({d}); x.roll({k}, {d})
x.clone(); x.contiguous(); x.repeat_interleave(2, {d}); F.pad(x, ({k}, 1)); F.pad(x, (1, 0, 0, 1), 'replicate')
x.index_select({d}, torch.tensor([{i}, 0, {i}])); x.gather({d}, (y > 0).long()); x.masked_fill(y < -0.1, 0.3)
x @ y.mT / {w}; x.mT @ y / {w}; torch.einsum('b...i,b...i->b...', x, y); F.scaled_dot_product_attention(x, y, x)
F.scaled_dot_product_attention(x, x, y, is_causal=True); F.interpolate(x, scale_factor=2); x.tril()
F.max_pool{r}d(x, 2); F.avg_pool{r}d(x, 3, {k}, 1); F.adaptive_avg_pool{r}d(x, {k}); F.pixel_shuffle(x, 2)
"""
VIEWS = """
x.transpose({d}, {e}); x.movedim(1, -1); x.movedim(-1, 1); x.flatten(2); x.flatten(1, 2); x.unsqueeze({d})
x.unflatten({d}, (2, -1)); x.select({d}, {i}); x.narrow({d}, {i}, {n} - {i}); x[:, ::2]; x[..., 1:]
x.chunk(2, {d})[{k} - 1]; x.diagonal(0, {d}, {e}); x.expand_as(y); x.reshape(y.shape); x.squeeze({d})
"""
WRITES = """
x.relu_(); x.add_(y.clone()); x.mul_(0.5); x.select({d}, {i}).zero_(); x[:, :{k}].add_(1); x.copy_(y.sin())
x.narrow({d}, 0, 1).sub_(y.mean({d}, True)); x.masked_fill_(y > 0.4, -0.2); F.hardtanh_(x)
"""
# The second of each pair applies the module.
MODULES = [
    ("nn.Linear({w}, 2 + 2 * {k})", "m(x)"),
    ("nn.Linear({w}, {w}, bias=False)", "F.gelu(m(x)) + x"),
    ("nn.Linear({w}, 4)", "m(x).relu() @ m.weight"),
    ("nn.Conv{r}d({c}, 4, 3, {k}, 1)", "m(x)"),
    ("nn.Conv{r}d({c}, {c}, 3, padding=1, groups={c})", "m(x) + y"),
    ("nn.Conv{r}d({c}, {c}, 1, bias=False)", "m(x).relu_()"),
    ("nn.ConvTranspose{r}d({c}, 2, 2, {k})", "m(x)"),
    ("nn.Sequential(nn.Conv{r}d({c}, {c}, 1), nn.BatchNorm{r}d({c}, 0.1))", "(m(x) + y).relu()"),
    ("nn.BatchNorm{r}d({c}, 0.1)", "m(x)"),
    ("nn.BatchNorm2d({c}, 0.1, 0.3)", "F.max_pool2d(m(x).relu(), 2)"),
    ("nn.LayerNorm({w}, 0.1)", "m(x)"),
    ("nn.GroupNorm({k}, {c}, 0.1)", "m(x)"),
    ("nn.PReLU({c})", "m(x)"),
    ("nn.GRU({w}, 3, batch_first=True)", "m(x)[0]"),
    ("nn.MultiheadAttention({w}, {k}, batch_first=True)", "m(x, x, x, need_weights=False)[0]"),
]


def cases(text):
    return [(None, case.strip()) for case in text.strip().replace("\n", ";").split(";")]


KINDS = [cases(FUNCTIONS), cases(VIEWS), cases(WRITES), MODULES]


class Program(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.scale = nn.Parameter(torch.rand(channels) + 0.5)
        self.parts = nn.ModuleDict()
        self.statements = []

    def tensors(self, x):
        tensors = [x, (x.movedim(1, -1) * self.scale).movedim(-1, 1)]
        for text, first, second, module in self.statements:
            names = {"x": tensors[first], "y": tensors[second], "m": module and self.parts[module]}
            tensors.append(eval(text, {"torch": torch, "F": F} | names))
        return tensors

    def forward(self, x):
        """A column for the last tensor, and for each that no statement has made another of."""
        tensors = self.tensors(x)
        taken = {first for text, first, _, _ in self.statements if "_(" not in text}
        rows = [t.flatten(1) for index, t in enumerate(tensors) if index not in taken]
        return torch.stack([(t * torch.arange(t.shape[1]).cos()).mean(1) for t in rows], 1)

    def __str__(self):
        return "\n".join(f"{2 + i}: {s}" for i, s in enumerate(self.statements)) + f"\n{self.parts}"


def draw(program, tensors, chance):
    first = max(chance.randrange(len(tensors)) for _ in range(3))
    x = tensors[first]
    alike = [i for i, t in enumerate(tensors) if t.shape == x.shape or chance.random() < 0.1]
    d, e = chance.randrange(1, x.ndim), chance.randrange(1, x.ndim)
    sizes = {"d": d, "e": e, "n": x.shape[d], "c": x.shape[1], "w": x.shape[-1], "r": x.ndim - 2}
    sizes |= {"k": chance.randint(1, 2), "i": chance.randrange(x.shape[d])}

    module, text = chance.choice(chance.choices(KINDS, (4, 3, 2, 4))[0])
    name = module and "".join(filter(str.isalnum, module.format(**sizes)))
    if module and name not in program.parts:  # or else it is shared
        program.parts[name] = eval(module.format(**sizes))
        for parameter in program.parts[name].parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
            parameter.requires_grad = chance.random() < 0.8
    return text.format(**sizes), first, chance.choice(alike), name


def generate(seed):
    """A statement stays if PyTorch can run it, forwards and backwards, and if it takes the samples
    in any number and order, since stint shuffles them."""
    chance = random.Random(seed)
    torch.manual_seed(seed)
    inputs = torch.randn(3, *chance.choice([(4, 6, 4), (2, 4, 4), (6, 8), (4, 5, 8)]))
    program = Program(inputs.shape[1])
    tensors = program.tensors(inputs.clone())

    while len(program.statements) < STATEMENTS:
        parts, count = set(program.parts), len(program.statements)
        try:
            program.statements.append(draw(program, tensors, chance))
            longer = program.tensors(inputs.clone())
            sum(t.sum() for t in longer).backward()
            last = longer[-1]
            fits = 2 <= last.ndim <= 5 and len(last) == 3 and 0 < last[0].numel() <= MAX_VALUES
            again = program.tensors(torch.cat([inputs.roll(1, 0)] * 2))[-1]
            expected = torch.cat([last.roll(1, 0)] * 2)
            fits = fits and again.shape == expected.shape and again.allclose(expected, 1e-3, 1e-5)
        except (RuntimeError, ValueError, IndexError, AttributeError, AssertionError):
            fits = False
        if fits:
            tensors = longer
        else:
            del program.statements[count:]
            for name in set(program.parts) - parts:
                del program.parts[name]
    program.zero_grad()
    return program, inputs


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_module(seed, quick_export):
    """With its check batch, so this also shows that a sound model is not refused."""
    program, inputs = generate(seed)
    print(program)
    assert_agrees(program, inputs, [CPU, EMULATOR], tolerance=3e-4, saver=save)
