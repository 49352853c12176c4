"""Language models that come through stint.save."""

import re

import pytest
import torch
from torch import nn

import emulated
from harness import assert_same_bits, refusal, stint
from importing import CPU, EMULATOR, save
from language_models import assert_agrees, config_of, gpt2, llama, step_with_stint, write_tokens
from plain_gpt import PlainGPT

pytestmark = pytest.mark.slow


class Logits(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids):
        return self.model(input_ids=ids).logits


class OwnLoss(PlainGPT):
    """Its loss is not the plain one, to all appearances."""

    def forward(self, ids, targets=None):
        result = super().forward(ids, targets)
        return result if targets is None else (result[0], 0.5 * (result[1] + result[1]))


class Shifting(Logits):
    def forward(self, ids, targets):
        return self.model(ids, labels=targets).loss


def prepare(model, context, masked=True, with_targets=False, check=False):
    inputs, targets = write_tokens(50, 4, context, masked)
    save(model, (inputs, inputs) if with_targets else inputs, "model.pt2", check=check)
    return config_of({"file": "model.pt2"}, "auto", 4, context, masked), inputs, targets


def kernels_of(config):
    shown = stint("bench", config, "--seconds", 0.01).stdout
    return set(re.findall(r"^(causal attention|cross entropy|softmax) ", shown, re.MULTILINE))


@pytest.mark.parametrize(
    "build, with_targets, platforms",
    [
        (lambda: gpt2(n_layer=1), True, [CPU]),
        (lambda: Logits(llama(num_hidden_layers=1)), False, [CPU, EMULATOR]),
        (lambda: PlainGPT(50, 70, 1, 16, 2, head_bias=True), True, [CPU]),
    ],
    ids=["gpt2", "wrapped llama", "plain"],
)
def test_a_saved_model_trains_on_the_fused_kernels(build, with_targets, platforms):
    model = build()
    config, inputs, targets = prepare(model, 70, with_targets=with_targets, check=True)
    assert "agree" in stint("check", config).stdout
    assert kernels_of(config) == {"causal attention", "cross entropy"}
    for platform in platforms:
        ours = step_with_stint(config, "train.micro_batch=2", **platform)
        assert_agrees(ours, model, inputs, targets)
    assert getattr(getattr(model, "config", None), "use_cache", True)


def test_ids_and_rotary_positions_are_not_rounded_to_bf16():
    model = llama(999, num_hidden_layers=1, num_attention_heads=1, num_key_value_heads=1)
    inputs, targets = write_tokens(999, 1, 400)
    save(model, inputs, "model.pt2", check=False)
    config = config_of({"file": "model.pt2"}, "auto", 1, 400)
    ours = step_with_stint(config, "train.precision=bf16", **EMULATOR)
    assert_agrees(ours, model, inputs, targets, 0.04)


def test_a_loss_of_its_own_counts_by_the_tokens_of_the_whole_batch():
    model = OwnLoss(50, 3, 1, 16, 2)
    config, inputs, targets = prepare(model, 3, with_targets=True)
    assert (targets < 0).all(1).any()
    assert_agrees(step_with_stint(config, "train.micro_batch=1"), model, inputs, targets)


def test_attention_that_is_written_out_trains_too():
    model = gpt2(n_layer=1, attn_implementation="eager")
    config, inputs, targets = prepare(model, 9)
    assert_agrees(step_with_stint(config), model, inputs, targets)


def test_a_mask_that_is_not_the_causal_one_is_kept():
    class Windowed(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.Embedding(50, 50)

        def forward(self, ids):
            x, gaps = self.tokens(ids)[:, None], torch.arange(9)[:, None] - torch.arange(9)
            edited = gaps >= 0
            edited[8, :2] = False
            for mask in (gaps >= 0) & (gaps < 8), edited:
                x = nn.functional.scaled_dot_product_attention(x, x, x, mask, scale=0.01)
            return x[:, 0]

    model = Windowed()
    config, inputs, targets = prepare(model, 9)
    assert_agrees(step_with_stint(config), model, inputs, targets)


def test_recomputing_its_blocks_changes_no_bit():
    config, _, _ = prepare(gpt2(attn_pdrop=0.2, resid_pdrop=0.2), 20)
    assert "softmax" not in kernels_of(config)
    for recomputes in "false", "true":
        settings = "train.precision=bf16", f"train.recompute={recomputes}", f"run.dir={recomputes}"
        emulated.train(config, "run.device=cuda", *settings)
    assert_same_bits("false", "true")


def test_what_cannot_be_trained_as_it_was_meant_is_refused():
    config, _, _ = prepare(Shifting(gpt2(n_layer=1)), 8, with_targets=True)
    assert "save the model with the ids alone" in refusal("check", config)
    assert "saved for a context of 8, but data.context is 4" in refusal(
        "check", config, "data.context=4"
    )


class Averaging(nn.Module):
    """Each place gets a little of the tokens up to so many places after it."""

    def __init__(self, ahead):
        super().__init__()
        self.tokens = nn.Embedding(50, 50)
        self.register_buffer("shares", 1e-4 * torch.ones(8, 8).tril(ahead))

    def forward(self, ids):
        x = self.tokens(ids)
        return x + self.shares @ x


def test_a_model_that_sees_later_tokens_is_refused():
    config, _, _ = prepare(Averaging(0), 8, check=True)
    stint("check", config)
    prepare(Averaging(1), 8, check=True)
    for command in ("check", "train"):
        assert "sees later tokens" in refusal(command, config)
