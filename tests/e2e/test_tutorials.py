"""The README and the tutorials work as they are written, and give what they say."""

import csv
import re
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast

from harness import BUILD, ROOT, assert_same_bits, datasets, status_of, stint
from private_slurm import SCRIPT
from reader import Reader
from token_runs import random_model

pytestmark = pytest.mark.slow


@pytest.fixture
def rehearsal():
    """The folder of the README's cluster, which is stopped even if the test fails."""
    yield (folder := Path("rehearsal").absolute())
    if (folder / "alias").exists():
        subprocess.run([SCRIPT, "stop", folder], check=True)


def test_the_readme_takes_a_module_through_a_preemption(rehearsal):
    Path("jobs").symlink_to(ROOT / "jobs")
    reader = Reader()

    # The run is short, so it waits for the preemption at its second checkpoint.
    parking = f'LD_PRELOAD="{BUILD}/tests/park.so $LD_PRELOAD"'
    changes = {
        "/tmp/rehearsal": str(rehearsal),
        "epochs: 2000": "epochs: 5",
        "stint submit": f"{parking} stint submit",
        " net.yaml": " net.yaml checkpoint.every_steps=5",
        "sleep 5": "until [[ -e runs/net.parked || -z $(squeue -h) ]]; do sleep 0.1; done",
    }
    reader.follow("README.md", "Train your own model", changes)

    first, second = status_of("runs/net")["stints"]
    assert second["first_step"] == first["last_step"] + 1 > 1
    stint("train", "net.yaml", "run.dir=unbroken")
    assert_same_bits("unbroken", "runs/net")
    assert "agree bit for bit" in stint("compare", "runs/net", "unbroken").stdout

    model, images, digits = (reader.names[name] for name in ("model", "images", "digits"))
    assert (model(images).argmax(1).numpy() == digits.target).mean() > 0.95


def test_the_tutorial_of_a_module():
    reader = Reader()
    reader.follow("docs/tutorial-module.md")

    assert "in 4 slots" in reader.printed and "agree bit for bit" in reader.printed
    assert [record["ranks"] for record in status_of("runs/interrupted")["stints"]] == [1, 2]

    names, waves = reader.names, datasets("waves.h5")
    assert names["estimate"].item() == pytest.approx(names["hertz"].item(), abs=0.5)
    row = next(csv.DictReader(Path("predictions.csv").read_text().splitlines()))
    signal = torch.from_numpy(waves["signal"][int(row["name"])])
    output = names["model"]((signal[None] - names["mean"]) / names["std"])
    in_pytorch = output * names["target_std"] + names["target_mean"]
    assert in_pytorch.item() == pytest.approx(float(row["predicted"]), rel=1e-4)


def test_the_tutorial_of_volumes():
    reader = Reader()
    reader.follow("docs/tutorial-volumes.md")

    assert datasets("runs/balls/metrics.h5")["val/dice"][-1] > 0.9
    truths = [nibabel.load(path) for path in sorted(Path("new-masks").iterdir())]
    masks = [nibabel.load(path) for path in sorted(Path("predicted").glob("*.nii.gz"))]
    assert len(masks) == 2 and np.array_equal(masks[0].affine, truths[0].affine)

    true, found = (np.concatenate([v.get_fdata().ravel() for v in vs]) for vs in (truths, masks))
    dice = 2 * (true * found).sum() / (true + found).sum()
    scored = re.search(r"test, 2 samples: .* dice ([\d.]+)", reader.printed)[1]
    assert dice > 0.9 and dice == pytest.approx(float(scored), abs=1e-4)


def write_tiny_llama(folder):
    """With a tokenizer, as a download has."""
    pieces = ByteLevelBPETokenizer()
    pieces.train([str(ROOT / "README.md")], 270, special_tokens=["<end>"], show_progress=False)
    pieces.save("pieces.json")
    PreTrainedTokenizerFast(tokenizer_file="pieces.json", eos_token="<end>").save_pretrained(folder)
    random_model("llama", vocab_size=270, max_position_embeddings=128).save_pretrained(folder)


def test_the_tutorial_of_a_language_model():
    write_tiny_llama("published")
    reader = Reader()
    changes = {
        "depth: 4, heads: 4, width: 128": "depth: 1, heads: 2, width: 32",
        "steps: 2000": "steps: 120",
        "hf download HuggingFaceTB/SmolLM2-135M --local-dir": "cp -r published",
    }
    reader.follow("docs/tutorial-language-model.md", changes=changes)

    text, tokenizer = Path("corpus.txt").read_text(), reader.names["tokenizer"]
    assert datasets("runs/small/metrics.h5")["val/perplexity"][-1] < len(set(text)) / 2
    assert re.search(r"^A function .{200}", reader.printed, re.MULTILINE | re.DOTALL)
    assert tokenizer.decode(datasets("corpus.h5")["tokens"].tolist()) == text
    assert tokenizer.decode(reader.names["ids"][0]).startswith("A function")
    tuned = reader.names["model"].state_dict()["model.norm.weight"]
    assert np.array_equal(tuned, datasets("runs/smol/best.h5")["model/model.norm.weight"])

    reader.follow("docs/language-models.md", "Learning only the answers")
    answers = ["data.train={path: answers.h5, mask: mask}", "data.split=null", "data.context=8"]
    stint("train", "smol.yaml", *answers, "run.dir=answers")
