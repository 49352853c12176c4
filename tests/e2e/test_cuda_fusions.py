"""Fused attention and epilogues in whole runs, on the emulated GPU."""

import json
from pathlib import Path

import numpy as np
import pytest

from emulated import train, write_tiny_run
from harness import assert_same_bits, datasets, stint
from token_runs import random_ids, tiny_config, write_tokens

pytestmark = pytest.mark.slow

MODELS = {
    "gpt": "{name: gpt, depth: 2, heads: 2, width: 16}",
    "llama": "{name: llama, depth: 2, heads: 2, kv_heads: 1, width: 16}",
    "vit": "{name: null, layers: [patch_embedding: {patch: 4, outputs: 16},"
    " position_embedding: {name: start}, layer_norm, attention: 2,"
    " add: start, class_token, linear]}",
}


@pytest.fixture(params=MODELS)
def arguments(request):
    if request.param == "vit":
        config = write_tiny_run(Path.cwd())
    else:
        write_tokens("train.h5", random_ids(400))
        config = tiny_config()
    settings = ["run.device=cuda", "train.precision=bf16", "train.epochs=null", "train.steps=4"]
    return config, f"model={MODELS[request.param]}", *settings


def attention_plans(run):
    plans = json.loads(Path(run, "plans.json").read_text())["plans"]
    return [choice for key, choice in plans.items() if key.startswith("fused")]


def losses(run):
    return datasets(f"{run}/metrics.h5")["train/loss"]


def test_a_fused_run_is_near_the_cpus_and_keeps_its_bits_however_it_goes_on(arguments):
    stint("train", *arguments, "run.dir=cpu", "run.device=cpu", "train.precision=fp32")
    assert "several steps" not in train(*arguments, "run.dir=whole").stderr
    assert len(attention_plans("whole")) == 2 and all(attention_plans("whole"))
    np.testing.assert_allclose(losses("whole"), losses("cpu"), rtol=0.01)

    train(*arguments, "train.shard=all", "--stop-after", 2, ranks=2, status=75)
    train(*arguments, "train.recompute=true")
    assert_same_bits("run", "whole")


def test_a_run_whose_fused_plans_were_wrong_says_so_and_never_takes_them(arguments):
    wrong = {"STAND_IN_FUSION": "wrong"}
    done = train(*arguments, "run.dir=whole", env=wrong)
    assert "runs in several steps, which is slower: the fused plan's result is off" in done.stderr
    assert attention_plans("whole") == [None, None]

    train(*arguments, "--stop-after", 2, env=wrong, status=75)
    assert "attention calls" not in train(*arguments).counts[0]
    assert_same_bits("run", "whole")
