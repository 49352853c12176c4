"""Sequences of tokens: their windows, their held-out tail, their masks, and what is refused."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import STINT, assert_same_bits, datasets, refusal, status_of, stint, write_shard
from token_runs import (
    CONTEXT,
    VOCABULARY,
    random_ids,
    random_model,
    tiny_config,
    token_losses,
    write_tokens,
)

IDS = random_ids(1003)
MASK = np.random.default_rng(1).random(len(IDS)) < 0.3


@pytest.fixture
def config():
    write_tokens("train.h5", IDS)
    return tiny_config()


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    """A model, and the overrides for a run that never changes its weights."""
    folder = tmp_path_factory.mktemp("known")
    model = random_model("gpt")
    model.save_pretrained(folder)
    return model, [f"model={{weights: {folder}}}", "model.depth=auto", "optimizer.lr=0"]


@pytest.mark.slow
def test_each_epoch_has_each_window_once_and_none_in_the_tail(config, known):
    model, still = known
    write_tokens("train.h5", IDS[:103])
    one_by_one = ["train={batch: 1, micro_batch: 1, steps: 36}", "data.split.val=0.25"]
    stint("train", config, *still, *one_by_one)
    epochs = datasets("run/metrics.h5")["train/loss"].reshape(4, 9)

    def losses_moved_by(distance):
        firsts = np.minimum(np.arange(9) * CONTEXT + distance, 77 - CONTEXT - 1)
        return sorted(token_losses(model, IDS[at : at + CONTEXT + 1]).mean() for at in firsts)

    expected = np.array([losses_moved_by(distance) for distance in range(CONTEXT)])
    misses = np.abs(np.sort(epochs)[:, None] - expected).max(axis=2)
    assert misses.min(axis=1).max() < 1e-4
    assert misses[0].argmin() == 0 and len(set(misses.argmin(axis=1))) > 1
    assert list(epochs[0]) != sorted(epochs[0])


@pytest.mark.slow
@pytest.mark.parametrize("masked", [False, True])
def test_validation_counts_each_token_of_the_tail_once(config, known, masked):
    model, still = known
    write_tokens("train.h5", IDS, MASK)
    mask = ["data.train.mask=mask"] if masked else []
    said = stint(
        "train", config, *still, *mask, "data.split.val=0.1", "loss.label_smoothing=0.2"
    ).stderr
    metrics = datasets("run/metrics.h5")

    cut = 896 if masked else 902
    losses = token_losses(model, IDS[cut:])
    expected = losses[MASK[cut + 1 :]].mean() if masked else losses.mean()
    assert metrics["val/loss"][-1] == pytest.approx(expected, abs=1e-5)
    assert metrics["val/perplexity"][-1] == pytest.approx(np.exp(expected), rel=1e-4)
    assert ("set data.train.mask" in said) != masked

    write_tokens("tail.h5", IDS[cut:], MASK[cut:])
    scored = stint("eval", "run", "--set", "test", "data.test.path=tail.h5").stdout
    assert f"{expected:.3f}"[:-1] in scored and "perplexity" in scored

    whole = stint("eval", "run", "--set", "test", "data.test.path=tail.h5", "data.test.mask=null")
    assert f"{losses.mean():.3f}"[:-1] in whole.stdout
    wider = token_losses(model, IDS[cut:], 20)
    expected = wider[MASK[cut + 1 :]].mean() if masked else wider.mean()
    assert f"{expected:.3f}"[:-1] in stint("eval", "run", "data.context=20").stdout
    assert "only 32 positions" in stint("eval", "run", "data.context=33", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("tokens, val", [(81, 0.25), (80, 3)])
def test_padded_examples_keep_their_windows_in_both_parts(config, known, tokens, val):
    model, still = known
    mask = np.arange(tokens) % CONTEXT > 4
    mask[2 * CONTEXT : 3 * CONTEXT] = False
    write_tokens("train.h5", IDS[:tokens], mask)
    one_by_one = ["train={batch: 1, micro_batch: 1, steps: 7}", f"data.split.val={val}"]
    stint("train", config, *still, *one_by_one, "data.train.mask=mask")
    metrics = datasets("run/metrics.h5")

    by_example = token_losses(model, IDS[:81]).reshape(10, CONTEXT)[:, 4:7].mean(axis=1)
    assert metrics["val/loss"][-1] == pytest.approx(by_example[7:].mean(), abs=1e-5)
    by_example[2] = np.nan
    expected = pytest.approx(np.sort(by_example[:7]), abs=1e-5, nan_ok=True)
    assert np.sort(metrics["train/loss"]) == expected
    assert status_of("run")["state"] == "finished"


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", ["data.shuffle=full", "data.block=4"])
def test_the_bits_depend_on_no_files_cache_ranks_or_stops(config, shuffle):
    write_tokens("train.h5", IDS, MASK)
    run = [config, shuffle, "data.train.mask=mask", "data.shift=true", "data.split.val=0.2"]
    run += ["train.steps=40", "eval.every_steps=7"]
    stint("train", *run, "run.dir=whole")

    cuts = [0, 1, 1, 13, 500, 803, len(IDS)]
    kinds = ["u1", "i8", ">u2", "i4", "u8", "i2"]
    for index, (first, end) in enumerate(zip(cuts, cuts[1:], strict=False)):
        storage = {"chunks": (7,), "compression": "gzip"} if end - first > 200 else {}
        part = IDS[first:end].astype(kinds[index])
        write_tokens(f"parts/{2 * index}.h5", part, MASK[first:end], **storage)

    run += ["data.train.path=parts"]
    stint("train", *run, "data.cache=0", "--stop-after", 9, ranks=2, status=75)
    stint("train", *run, "data.cache=3kB", "--stop-after", 12, ranks=3, status=75)
    stint("train", *run, "data.stage=staged")
    assert_same_bits("whole", "run")


@pytest.mark.slow
def test_a_hundred_billion_tokens_take_little_memory(config):
    with h5py.File("train.h5", "w") as file:
        file.create_dataset("tokens", (10**11,), "u2", chunks=(1 << 20,), fillvalue=3)
    run = [config, "data.verify=false", "data.split.val=4"]
    assert "set data.vocabulary" in refusal("check", *run)

    timed = ["--format=%M", "--output=peak", STINT, "train", *run, "data.vocabulary=9"]
    stint(*timed, program="/usr/bin/time")
    assert int(Path("peak").read_text()) < 200_000
    assert status_of("run")["state"] == "finished"
    assert "100,000,000,000" in stint("inspect", "train.h5", "--as-is").stdout


def test_what_a_run_shows(config):
    write_tokens("train.h5", random_ids(20000))
    run = [config, "data.split.val=2", "train.steps=260", "train.micro_batch=6"]
    stint("train", *run)
    metrics = datasets("run/metrics.h5")

    assert metrics["val/step"].tolist() == [250, 260]
    assert (metrics["time/tokens_per_second"] > 0).all()
    assert "perplexity" in stint("status", "run").stdout
    stint("report", "run", "-o", "report.html")
    assert "perplexity" in Path("report.html").read_text()

    stint("train", *run, "eval.every_epochs=1", "run.dir=seldom")
    assert datasets("seldom/metrics.h5")["val/step"].tolist() == [260]


def test_a_validation_set_can_be_added_and_dropped(config):
    write_tokens("train.h5", random_ids(20000))
    write_tokens("val.h5", IDS)
    stint("train", config, "--stop-after", 2, status=75)
    stint("train", config, "data.val.path=val.h5", "--stop-after", 2, status=75)
    stint("train", "run/config.yaml", "data.val=null")


@pytest.mark.parametrize("place", [0, 500, 1002])
def test_an_id_outside_the_vocabulary_is_named(config, place):
    write_tokens("train.h5", np.where(np.arange(len(IDS)) == place, 77, IDS))
    for name in ("check", "train"):
        said = refusal(name, config, f"data.vocabulary={VOCABULARY}")
        assert f"train.h5: /tokens[{place}] is 77" in said and "0 to 49" in said


@pytest.mark.parametrize("change", ["token", "last token", "mask"])
def test_changed_tokens_are_refused_on_resume(config, change):
    ids, mask = np.tile(IDS, 3), np.tile(MASK, 3)
    write_tokens("train.h5", ids, mask)
    stint("train", config, "data.train.mask=mask", "--stop-after", 2, status=75)

    if change == "mask":
        mask[1500] ^= True
    else:
        ids[1500 if change == "token" else -1] ^= 1
    write_tokens("train.h5", ids, mask)
    assert "has changed" in refusal("train", config, "data.train.mask=mask")


@pytest.mark.parametrize(
    "key",
    [
        "augment.flip=true",
        "data.standardize_inputs=false",
        "data.split.group=x",
        "data.split.seed=3",
        "data.split.folds=3",
        "data.train.target=x",
        "data.train.shape=[4,2]",
        "data.classes=by_index",
        "metrics.auroc=true",
        "metrics.top_k=2",
    ],
)
def test_keys_without_effect_on_tokens_are_refused(config, key):
    assert key.partition("=")[0] in refusal("check", config, key)


@pytest.mark.parametrize("key", ["data.vocabulary=9", "data.shift=true", "data.val.mask=m"])
def test_keys_for_tokens_are_refused_elsewhere(toy, key):
    assert "set data.context" in refusal("check", toy, key)


BAD = {
    "floats": (IDS.astype("f4"), None, [], "holds floats"),
    "rows": (IDS[:1000].reshape(100, 10), None, [], "has 2 axes"),
    "negative": (IDS - 1, None, [], "ids begin at 0"),
    "short": (IDS[:8], None, [], "lower data.context"),
    "no context": (IDS, None, ["data.context=null"], "set data.context"),
    "no tail": (IDS, None, ["data.split.val=0.0001"], "nothing to validate on"),
    "all tail": (IDS, None, ["data.split.val=500"], "less than one window"),
    "no mask": (IDS, None, ["data.train.mask=mask"], "has no dataset /mask"),
    "short mask": (IDS, MASK[1:], ["data.train.mask=mask"], "give each token one"),
    "labels": (IDS, np.where(MASK, 1, -100), ["data.train.mask=mask"], "labels != -100"),
    "target": (IDS, MASK, ["data.train.target=mask"], "name that as data.train.mask"),
    "one token": (0 * IDS, None, [], "one token over and over"),
    "block size": (IDS, None, ["data.block_size=8"], "did you mean 'data.context'"),
    "tied": (IDS, None, ["model.freeze=[lm_head*]"], "name transformer.wte for both"),
    "empty mask": (IDS, 0 * MASK, ["data.train.mask=mask"], "none of them counts"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_data_is_refused_with_its_cause(config, case):
    ids, mask, overrides, cause = BAD[case]
    write_tokens("train.h5", ids, mask)
    assert cause in refusal("check", config, *overrides)


def test_an_unfinished_file_is_refused(config):
    with h5py.File("train.h5", "w") as file:
        file.create_dataset("tokens", (2000,), "u2", chunks=(100,))[:1000] = IDS[:1000]
    assert "1000 to 1999 of /tokens were never written" in refusal("check", config)


def test_the_dataset_is_found_by_name_or_asked_for(config):
    write_tokens("train.h5", IDS, name="corpus")
    assert "125 training samples" in stint("check", config).stdout

    write_shard("train.h5", IDS, IDS)
    with h5py.File("train.h5", "a") as file:
        file.move("x", "first")
        file.move("y", "second")
    assert "set data.train.input" in refusal("check", config)
    assert "set data.val.input" in refusal(
        "check", config, "data.train.input=first", "data.val.path=train.h5"
    )


def test_sets_must_number_their_characters_alike(config):
    for name, text in {"a": "abcd" * 30, "b": "bcde" * 30}.items():
        Path(f"{name}.txt").write_text(text)
        stint("pack", f"{name}.txt", "-o", name, "--tokens", "characters")
    stint("pack", "a.txt", "-o", "raw", "--tokens", "bytes")
    run = [config, "data.train.path=a"]

    assert "--classes-from" in refusal("check", *run, "data.val.path=b")
    assert "holds bytes" in refusal("check", *run, "data.val.path=raw")
    assert "--classes-from" in refusal("check", config, "data.train.path=[ab]/*.h5")

    stint("train", *run)
    assert "has changed" in refusal("train", config, "data.train.path=b")
    other = [config, "data.train.path=b", "run.dir=other"]
    assert "--classes-from" in refusal("train", *other, "model.weights=run")
    assert "--classes-from" in refusal("train", *other, "train.steps=9", "--from", "run/last.h5")


def test_a_branch_cannot_give_the_weights_another_meaning(config):
    run = [config, "model.name=llama"]
    stint("train", *run)
    branch = [*run, "run.dir=branch", "train.steps=7", "--from", "run/last.h5"]
    for change in ("model.heads=4", "model.rope_theta=50", "model.norm_epsilon=0.1"):
        assert f"{change.partition('=')[0]} was" in refusal("train", *branch, change)
    stint("train", *branch, "model.dropout=0.1", "data.context=16")


def test_files_that_are_not_packed_get_the_option_for_tokens(config):
    Path("raw").mkdir()
    Path("raw/a.txt").write_text("To be, or not\nto be\n")
    IDS.astype("u2").tofile("a.bin")
    for path in ("raw/a.txt", "a.bin", "raw"):
        assert "--tokens" in refusal("check", config, f"data.train.path={path}")
        assert "--tokens" in refusal("pack", path, "-o", "out")


@pytest.mark.parametrize("decay", ["schedule.decay_steps=4", "schedule.decay_steps=null"])
def test_a_run_under_wsd_can_be_made_longer(config, decay):
    run = [config, "schedule={name: wsd, warmup_steps: 2, final_lr: 0.002}", decay]
    stint("train", *run, "train.steps=22", "run.dir=long")
    rates = [0.005, *[0.01] * 18, 0.008, 0.006, 0.004]
    assert datasets("long/metrics.h5")["train/lr"] == pytest.approx(rates)

    stint("train", *run, "train.steps=12", "--stop-after", 8, status=75)
    stint("train", *run, "train.steps=22")
    assert_same_bits("long", "run")

    stint("train", *run, "train.steps=12", "run.dir=short")
    said = refusal("train", *run, "train.steps=22", "run.dir=short")
    assert said.count("--from") == 1
    stint(*said.splitlines()[-1].split()[1:])
    stint("compare", "long/last.h5", "short-longer/last.h5")
