"""With an export and the manual's own code, PyTorch predicts what stint predict does."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

from harness import ROOT, stint, write_config
from pictures import photograph
from several_tasks import write_tasks
from tables import predicted

FILE = "model.safetensors"
SIZES = [(70, 48), (48, 90), (57, 57), (64, 81)]


def about():
    with safe_open(FILE, "numpy") as file:
        return file.metadata()


def manuals_code():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.S)
    (code,) = [block for block in blocks if "load_state_dict" in block]
    return code


def write_photographs():
    for number in range(16):
        path = Path("photos", ["ant", "bee", "cat"][number % 3], f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photograph(*SIZES[number % len(SIZES)], number)).save(path)
    stint("pack", "photos", "-o", "packed")


@pytest.mark.slow
@pytest.mark.parametrize(
    "augment",
    [
        {"size": 32, "crop": "random_resized", "interpolation": "bicubic"},
        {"size": [32, 44], "crop": "padded"},
        {"size": [40, 32], "crop": "stretch"},
    ],
)
def test_the_manuals_code_gives_the_classes_of_predict(augment, capsys):
    write_photographs()
    config = write_config(
        "c.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "packed"}, "val": {"path": "packed"}},
        augment=augment,
        model={"name": "resnet18"},
        train={"epochs": 3, "batch": 8},
        optimizer={"lr": 0.001},
        eval={"metric": "loss", "mode": "max"},
    )
    stint("train", config)
    stint("export", "run", "-o", FILE)
    assert about()["bits"] == "8"
    rows = predicted("run", "photos")
    ours = np.array([[float(row[f"p_{name}"]) for name in ("ant", "bee", "cat")] for row in rows])

    for row, probabilities in list(zip(rows, ours))[:4]:
        shutil.copy(Path("photos", row["name"]), "photo.jpg")
        names = {}
        exec(manuals_code(), names)
        assert capsys.readouterr().out.strip() == row["predicted"]
        np.testing.assert_allclose(names["logits"].softmax(1)[0], probabilities, atol=2e-3)
    assert np.ptp(ours[:4], axis=0).max() > 0.01


def test_a_table_is_exported_with_its_columns_and_no_crop():
    rows = [f"{i % 5},{i % 2},{i % 7}" for i in range(40)]
    Path("table.csv").write_text("\n".join(["mass,label,span", *rows]))
    stint("pack", "table.csv", "--target", "label", "-o", "packed")
    sections = {"data": {"train": {"path": "packed"}}, "train": {"batch": 8, "steps": 1}}
    stint("train", write_config("c.yaml", model={"name": "mlp"}, **sections), "run.dir=run")
    stint("export", "run", "-o", FILE)

    assert json.loads(about()["column_names"]) == ["mass", "span"] and "crop" not in about()


def test_each_task_is_exported_with_its_own_preprocessing():
    stint("train", write_tasks(Path.cwd()), "train.steps=3", "tasks.level.augment.resize=10")

    stint("export", "run", "-o", FILE)
    assert (about()["tasks.kinds.resize"], about()["tasks.level.resize"]) == ("8", "10")
    stint("export", "run", "--task", "level", "-o", FILE)
    assert (about()["size"], about()["resize"]) == ("[8, 8]", "10")
