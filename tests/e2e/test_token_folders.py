"""Hugging Face folders of language models, in and out, and samples from them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness import assert_same_bits, datasets, refusal, stint
from importing import save
from token_runs import (
    CONTEXT,
    LLAMA_3,
    random_ids,
    random_model,
    tiny_config,
    token_losses,
    write_tokens,
)

pytestmark = pytest.mark.slow

IDS = random_ids(400)
TEXT = "Früh singt\tder Vogel, 東京 😀 !\n" * 40


@pytest.fixture
def config():
    write_tokens("train.h5", IDS)
    return tiny_config(
        data={"train": {"path": "train.h5"}, "val": {"path": "train.h5"}, "context": CONTEXT},
        model={"weights": "model"},
        eval={"at_start": True},
    )


def edit_config(**changes):
    path = Path("model/config.json")
    settings = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({name: it for name, it in settings.items() if it != "absent"}))


def edit_weights(change):
    weights = change(load_file("model/model.safetensors"))
    save_file(weights, "model/model.safetensors", {"format": "pt"})


def as_first_published():
    """Without the prefix, and with each block's causal mask."""
    masks = {f"h.{i}.attn.bias": torch.ones(1, 1, 32, 32).tril() for i in range(2)}
    edit_weights(lambda old: {k.removeprefix("transformer."): v for k, v in old.items()} | masks)
    edit_config(tie_word_embeddings="absent", n_inner="absent")


def as_transformers_4():
    scaling = {name: value for name, value in LLAMA_3.items() if name != "rope_theta"}
    edit_config(rope_parameters="absent", head_dim="absent", rope_theta=50, rope_scaling=scaling)
    edit_weights(lambda old: old | {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)})


def with_both_tied_names():
    edit_weights(lambda old: old | {"lm_head.weight": old["model.embed_tokens.weight"].clone()})


def with_other_names_and_a_bom():
    edit_config(n_head="absent", n_embd="absent", n_layer="absent", n_positions="absent")
    edit_config(num_attention_heads=2, hidden_size=16, num_hidden_layers=2)
    edit_config(max_position_embeddings=32, n_head=4)
    path = Path("model/config.json")
    path.write_text(path.read_text(), encoding="utf-8-sig")


def as_in_the_cache():
    Path("model").rename("blobs")
    Path("model").mkdir()
    for index, path in enumerate(sorted(Path("blobs").iterdir())):
        Path("model", path.name).symlink_to(f"../blobs/{index}")
        path.rename(f"blobs/{index}")


# The kind, its settings, the type of its weights, the size of a shard, and what else is done.
FOLDERS = {
    "gpt": ("gpt", {"n_inner": 24, "tie_word_embeddings": False}, torch.float16, "1GB", None),
    "old gpt": ("gpt", {"layer_norm_epsilon": 0.1}, torch.float32, "1GB", as_first_published),
    "aliases": ("gpt", {}, torch.float32, "1GB", with_other_names_and_a_bom),
    "llama": ("llama", {"head_dim": 6, "mlp_bias": True}, torch.bfloat16, "9KB", as_in_the_cache),
    "llama 3": ("llama", {"rope_parameters": LLAMA_3}, torch.float32, "1GB", None),
    "old llama 3": ("llama", {"rope_parameters": LLAMA_3}, torch.float32, "1GB", as_transformers_4),
    "tied": ("llama", {"tie_word_embeddings": True}, torch.float32, "1GB", with_both_tied_names),
}


def loss_of(folder):
    model, problems = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(problems.values())
    return token_losses(model, IDS).mean()


@pytest.mark.parametrize("case", FOLDERS)
def test_a_folder_gives_transformers_loss_and_comes_back(config, case):
    kind, settings, dtype, shard_size, change = FOLDERS[case]
    random_model(kind, **settings).to(dtype).save_pretrained("model", max_shard_size=shard_size)
    expected = loss_of("model")
    if change:
        change()

    stint("train", config)
    stint("export", "run", "--last", "-o", "tuned/")
    first, last = datasets("run/metrics.h5")["val/loss"]
    assert first == pytest.approx(expected, abs=1e-5)
    assert last == pytest.approx(loss_of("tuned"), abs=1e-5) and last < first - 0.1


def test_a_run_outlives_its_folder_and_passes_the_tokenizer_on(config):
    random_model("llama", eos_token_id=7).save_pretrained("model")
    Path("model/tokenizer.model").write_bytes(b"\0pieces")
    stint("train", config, "run.dir=whole")
    stint("train", config, "--stop-after", 2, status=75)
    shutil.rmtree("model")
    stint("train", config)
    assert_same_bits("whole", "run")

    stint("train", config, "model.weights=run", "run.dir=second")
    stint("train", "run/config.yaml", "run.dir=branch", "train.steps=8", "--from", "run/last.h5")
    for run in ("run", "second", "branch"):
        stint("export", run, "-o", f"from-{run}")
        assert Path(f"from-{run}/tokenizer.model").read_bytes() == b"\0pieces"
        assert json.loads(Path(f"from-{run}/config.json").read_text())["eos_token_id"] == 7


REFUSED = {
    "gpt": [
        ({}, ["model.depth=3"], "model.depth is 3, but model/config.json has 2"),
        ({}, ["model.name=llama"], "model.name is llama"),
        ({}, ["model.kv_heads=2"], "only with model.name=llama"),
        ({}, ["data.vocabulary=60"], "data.vocabulary is 60"),
        ({}, ["data.context=33"], "lower data.context"),
        ({}, ["data.context=null"], "set data.context"),
        ({}, ["model.weights=openai-community/gpt2"], "does not exist"),
        ({"activation_function": "relu"}, [], 'activation_function: "relu"'),
        ({"scale_attn_by_inverse_layer_idx": True}, [], "scale_attn_by_inverse_layer_idx"),
        ({"model_type": "qwen2"}, [], 'model_type: "qwen2"'),
        ({"is_causal": False}, [], "is_causal: false"),
        ({"n_layer": "two"}, [], "n_layer"),
        ({"n_layer": 1}, [], "unexpected: transformer.h.1"),
    ],
    "llama": [
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, [], 'type: "linear"'),
        ({"rope_parameters": {"rope_type": "yarn"}}, [], 'rope_type: "yarn"'),
        ({"is_causal": False}, [], "is_causal: false"),
        ({"hidden_act": "gelu"}, [], "hidden_act"),
        ({"quantization_config": {}}, [], "quantization_config"),
        ({"tie_word_embeddings": True}, [], "lm_head.weight differs"),
        ({}, ["model.rope_theta=500"], "model.rope_theta is 500"),
    ],
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_stint_would_compute_otherwise_is_refused_by_name(config, kind):
    model = random_model(kind)
    for changes, overrides, cause in REFUSED[kind]:
        model.save_pretrained("model")
        edit_config(**changes)
        assert cause in refusal("check", config, *overrides)


def test_missing_weights_are_named(config):
    random_model("gpt").save_pretrained("model", max_shard_size="9KB")
    lost = sorted(Path("model").glob("*.safetensors"))[1]
    lost.unlink()
    assert lost.name in refusal("check", config)

    Path("model/model.safetensors.index.json").unlink()
    assert "no model.safetensors or pytorch_model.bin" in refusal("check", config)


def test_an_export_replaces_only_an_export(config):
    random_model("gpt").save_pretrained("model")
    before = Path("model/model.safetensors").read_bytes()
    stint("train", config)

    assert "did not write" in refusal("export", "run", "-o", "model/")
    assert Path("model/model.safetensors").read_bytes() == before
    for _ in range(2):
        assert "has no tokenizer" in stint("export", "run", "-o", "tuned/").stderr


def test_an_export_removes_what_the_last_one_brought_and_no_more(config):
    random_model("gpt", vocab_size=256, eos_token_id=7, pad_token_id=8).save_pretrained("model")
    brought = ["chat_template.jinja", "additional_chat_templates/tools.jinja", "vocab.json"]
    for name in brought:
        Path("model", name).parent.mkdir(exist_ok=True)
        Path("model", name).write_text("{}")
    stint("train", config)
    stint("export", "run", "-o", "out/")
    assert all(Path("out", name).exists() for name in brought)

    Path("a.txt").write_text(TEXT)
    stint("pack", "a.txt", "-o", "text", "--tokens", "bytes")
    stint("train", config, "data.train.path=text", "data.val=null", "eval=null", "run.dir=bytes")
    for name in ("vocab.json", "merges.txt", "tokenizer.json"):
        Path("out", name).write_text("mine")
    assert "tokenizer.json, which stint export did not" in refusal("export", "bytes", "-o", "out/")
    Path("out/tokenizer.json").unlink()
    stint("export", "bytes", "-o", "out/")

    always = {"config.json", "model.safetensors", "stint-export.json", "vocab.json", "merges.txt"}
    assert {p.name for p in Path("out").iterdir()} == always | {
        "tokenizer.json",
        "tokenizer_config.json",
    }
    settings = json.loads(Path("out/config.json").read_text())
    assert [settings[f"{name}_token_id"] for name in ("bos", "eos", "pad")] == [None] * 3


def test_the_folder_of_all_revisions_names_one(config):
    for name in ("blobs", "refs", "snapshots/abc"):
        Path("model", name).mkdir(parents=True)
    Path("model/refs/main").write_text("abc")
    assert "model/snapshots/abc" in refusal("check", config)


def test_a_large_export_has_shards_and_replaces_any_earlier_one(config):
    random_model("llama").save_pretrained("model", max_shard_size="20KB")
    stint("train", config, "checkpoint.parts_above=16K")
    last = datasets("run/metrics.h5")["val/loss"][-1]
    counts = []

    for size in (["--shard-gb", 1e-5], ["--shard-gb", 3e-5], [], ["--shard-gb", 1e-5]):
        stint("export", "run", "--last", "-o", "tuned/", *size)
        files = {path.name for path in Path("tuned").glob("*.safetensors")}
        index = Path("tuned/model.safetensors.index.json")
        listed = json.loads(index.read_text())["weight_map"].values() if index.exists() else []
        assert files == (set(listed) or {"model.safetensors"})
        assert loss_of("tuned") == pytest.approx(last, abs=1e-5)
        counts.append(len(files))

    assert counts[0] > counts[1] > counts[2] == 1
    assert "did not write" in refusal("export", "run", "-o", "model/")
    assert "leave out --shard-gb" in refusal("export", "run", "-o", "a.safetensors", *size)


def train_on_text(unit):
    Path("a.txt").write_text(TEXT)
    stint("pack", "a.txt", "-o", "text", "--tokens", unit)
    longer = ["train.steps=600", "train.micro_batch=6", "schedule.name=cosine"]
    stint("train", tiny_config(), "data.train.path=text", *longer)


@pytest.mark.parametrize("unit", ["characters", "bytes"])
def test_a_run_on_text_writes_it_and_exports_its_tokenizer(unit):
    train_on_text(unit)
    sample = stint("predict", "run", "--prompt", "Früh s", "--temperature", 0).stdout
    assert sample[:100] == TEXT[:100]
    wild = stint("predict", "run", "--prompt", "Früh", "--temperature", 100, "--tokens", 30).stdout
    assert wild.startswith("Früh") and not TEXT.startswith(wild[:10])

    stint("export", "run", "-o", "out/")
    tokenizer = AutoTokenizer.from_pretrained("out")
    ids = datasets("text/shard-00000.h5")["tokens"].tolist()
    assert tokenizer(TEXT).input_ids == ids and tokenizer.decode(ids) == TEXT
    assert token_losses(AutoModelForCausalLM.from_pretrained("out"), ids).mean() < 0.5

    assert "it is empty" in refusal("predict", "run", "--prompt", "")
    assert "--prompt" in refusal("predict", "run", "--set", "train", "-o", "out.csv")
    if unit == "characters":
        assert "'Q' (U+0051) is not among" in refusal("predict", "run", "--prompt", "Q")
        with pytest.raises(Exception, match="the training text lacks"):
            tokenizer("Q")


@pytest.mark.parametrize("kind", ["gpt", "llama"])
def test_samples_follow_the_models_probabilities(config, kind):
    model = random_model(kind)
    model.save_pretrained("model")
    stint("train", config, "optimizer.lr=0", "train.steps=1")

    def sample(*options):
        said = stint("predict", "run", "--prompt", "[3, 14,15]", *options).stdout
        return [int(word) for word in said.split()]

    def logits_before(ids):
        """The model sees one window at most."""
        first = model(torch.tensor([ids[:CONTEXT]])).logits[0, 2:-1]
        later = model(torch.tensor(ids[:-1]).unfold(0, CONTEXT, 1)).logits[:, -1]
        return torch.cat([first, later]).detach()

    greedy = sample("--temperature", 0, "--tokens", 20)
    assert greedy == [3, 14, 15, *logits_before(greedy).argmax(1).tolist()]
    assert sample("--top-k", 1, "--tokens", 20) == greedy
    assert sample("--seed", 5) == sample("--seed", 5) != sample("--seed", 6)

    drawn = sample("--temperature", 0.5, "--top-k", 4, "--tokens", 2000)
    top = logits_before(drawn).topk(4)
    counts = (top.indices == torch.tensor(drawn[3:])[:, None]).sum(0).numpy()
    expected = (top.values / 0.5).softmax(1).sum(0).numpy()
    assert counts.sum() == 2000 and (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()

    assert "ids are 0 to 49" in refusal("predict", "run", "--prompt", "3 50")
    assert "'Hello' is no id" in refusal("predict", "run", "--prompt", "Hello")


def test_only_a_language_model_has_samples_and_a_folder(unbroken):
    assert "no language model" in refusal("predict", unbroken, "--prompt", "a")
    assert ".safetensors" in refusal("export", unbroken, "-o", "out/")
    assert not Path("out").exists()


def test_a_sweep_takes_its_model_from_the_folder(config):
    random_model("gpt").save_pretrained("model")
    assert "0.02" in stint("sweep", config, "optimizer.lr=0.01,0.02").stdout


def test_an_imported_model_samples_as_the_named_one(config):
    model = random_model("gpt")
    model.save_pretrained("model")
    save(model, torch.zeros(2, CONTEXT, dtype=torch.long), "model.pt2", check=False)
    still = [config, "optimizer.lr=0", "train.steps=1"]
    stint("train", *still)
    stint("train", *still, "model.weights=null", "model.file=model.pt2", "run.dir=imported")

    greedy = ["--prompt", "3 14", "--temperature", 0, "--tokens", 20]
    assert stint("predict", "imported", *greedy).stdout == stint("predict", "run", *greedy).stdout
    assert ".safetensors" in refusal("export", "imported", "-o", "out/")
