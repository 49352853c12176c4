"""stint report: the data in the page, and what a browser makes of it."""

import base64
import io
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from harness import datasets, refusal, stint, toy_images, training, write_config, write_shard
from private_slurm import wait_for
from reports import (
    DIP,
    DIP_STEP,
    SPIKE,
    SPIKE_STEP,
    browse,
    curve_of,
    data_of,
    lengthen,
    report,
    write_metrics,
)

MARKUP = ["<i>x</i>", "</script><i>", "<!--<script>", "\"'><img src=x>&amp;"]


def write_named_shard(path, count, names):
    write_shard(path, *toy_images(count))
    with h5py.File(path, "a") as file:
        file["class_names"] = names


def test_the_page_has_the_runs_own_numbers_and_pictures(unbroken):
    (run,) = data_of(report(unbroken))["runs"]
    columns = datasets(unbroken / "metrics.h5")

    for stream, column in [("train", "loss"), ("train", "lr"), ("val", "accuracy")]:
        curve = curve_of(run, stream, column)
        assert curve["step"] == list(columns[f"{stream}/step"])
        assert curve["value"] == pytest.approx(columns[f"{stream}/{column}"], rel=1e-5)

    (matrix,) = (each for each in run["confusion"] if each["name"] == "val")
    counts = np.zeros((4, 4))
    for truth, predicted, count in np.reshape(matrix["cells"], (-1, 3)):
        counts[truth, predicted] = count
    assert (counts == columns["confusion/val"][-1]).all()

    (sheet,) = (each for each in run["samples"] if each["name"] == "val")
    encoded = [sample["image"].split(",")[1] for sample in sheet["samples"]]
    pictures = [Image.open(io.BytesIO(base64.b64decode(each, validate=True))) for each in encoded]
    assert np.array_equal(pictures, datasets(unbroken / "samples.h5")["val/images"][..., 0])


def test_the_page_names_nothing_outside_itself(unbroken):
    text = report(unbroken).read_text()

    assert set(re.findall(r"https?://[^\"' ]*", text)) == {"http://www.w3.org/2000/svg"}
    assert "default-src 'none'" in text


@pytest.mark.slow
def test_a_million_steps_make_a_small_page_that_keeps_its_spikes(unbroken):
    lengthen(unbroken, "long")
    page = report("long")
    loss = curve_of(data_of(page)["runs"][0], "train", "loss")
    spike, dip = np.argmax(loss["high"]), np.argmin(loss["low"])

    assert page.stat().st_size < 5e6
    assert (
        loss["high"][spike] == SPIKE and loss["first"][spike] <= SPIKE_STEP <= loss["step"][spike]
    )
    assert loss["low"][dip] == DIP and loss["first"][dip] <= DIP_STEP <= loss["step"][dip]

    band_top, line_top, titles = browse(
        page,
        """const tops = all(".range, .line", chartOf("Training loss")).map((e) => e.getBBox().y);
        return [...tops, texts("h3").join()];""",
    )
    assert 14 < band_top < line_top - 10
    assert "in 1,000 classes" in titles and "GPU power" in titles


@pytest.mark.slow
def test_names_with_markup_stay_text(toy):
    write_named_shard("named.h5", 64, MARKUP)
    name = "<i>&lt;\"run'"
    keys = ["data.train.path=named.h5", "data.val.path=named.h5", "train.steps=2"]
    stint("train", toy, *keys)
    shutil.copytree("run", f"runs/{name}")
    shutil.copytree("run", "runs/<!--<script>")

    strays, cells, labels, captions = browse(
        report("runs"),
        """point(chartOf("Training loss"), "pointermove", 0.5);
        return [all("i, img:not([src^=data])").length, texts("#tip td"), texts("svg text"),
                texts("figure")];""",
    )
    assert strays == 0 and name in cells and "<!--<script>" in cells
    assert set(MARKUP[:3]) <= set(labels)
    assert any(MARKUP[3] in caption for caption in captions)


@pytest.mark.slow
def test_runs_in_every_state_are_overlaid_and_can_be_explored(toy, unbroken):
    shutil.copytree(unbroken, "runs/finished")
    for _ in range(2):
        stint("train", toy, "run.dir=runs/stopped", "--stop-after", 9, status=75)
    stint("train", toy, "run.dir=runs/diverged", "optimizer.lr=1e30", status=3)
    with training(toy, "run.dir=runs/running", "train.epochs=1000000", "checkpoint.every_steps=0"):
        wait_for(lambda: data_of(report("runs/running"))["runs"][0]["curves"])
        page = report("runs")

    found = browse(
        page,
        """const chart = () => chartOf("Training loss");
        const lines = () => all(".line", chart()).length;
        const hide = (run) => all("button").find((each) => each.textContent === run).click();
        const found = { states: texts(".state"), lines: lines(), headings: texts("th") };
        found.marks = all(".interruption", chart()).length;
        hide("running");
        found.linesLeft = lines();
        point(chart(), "pointermove", 1);
        found.tip = texts("#tip b");
        point(chart(), "pointerdown", 0.4);
        point(chart(), "pointerup", 0.7);
        point(chart(), "pointermove", 1);
        found.zoomed = texts("#tip b")[0];
        return found;""",
    )
    assert found["states"] == ["diverged", "finished", "running", "stopped"]
    assert (found["lines"], found["linesLeft"], found["marks"]) == (4, 3, 2)
    assert {"optimizer.lr", "train.epochs"} <= set(found["headings"])
    assert (found["tip"][0], found["zoomed"]) == ("step 24", "step 17")
    last_loss = datasets(unbroken / "metrics.h5")["train/loss"][-1]
    assert float(found["tip"][1]) == pytest.approx(last_loss, rel=2e-3, abs=1e-4)


@pytest.mark.slow
def test_each_task_has_its_own_scores_curves_and_predictions():
    write_named_shard("shapes.h5", 64, ["ring", "cross", "star", "dot"])
    pictures, labels = toy_images(64)
    write_shard("sizes.h5", pictures, labels[:, None].astype(np.float32) * 1.5 + 0.25)
    sets = ("train", "val", "test")
    config = write_config(
        "tasks.yaml",
        run={"dir": "run", "device": "cpu"},
        tasks={
            "shapes": {"data": {each: {"path": "shapes.h5"} for each in sets}},
            "sizes": {
                "data": {each: {"path": "sizes.h5"} for each in sets},
                "loss": {"name": "mse"},
            },
        },
        model={"name": "mlp"},
        train={"epochs": 2, "batch": 16},
        optimizer={"lr": 0.001},
    )
    stint("train", config)
    page = report("run")
    (run,) = data_of(page)["runs"]
    columns = datasets("run/metrics.h5")

    assert run["best_by_task"]["shapes"]["score"] == columns["shapes.val/accuracy"].max()
    assert run["results"]["sizes.test loss"] == pytest.approx(columns["sizes.test/loss"][-1])
    assert curve_of(run, "train", "sizes.loss")["step"] == list(range(2, 17, 2))
    assert re.search(r"^best +sizes.val loss", stint("status", "run").stdout, re.M)

    titles, labels = browse(page, 'return [texts("h3"), texts("svg text")];')
    assert {"shapes: accuracy", "sizes: rmse"} <= set(titles) and "star" in labels


def test_values_that_are_not_finite_are_left_out_and_noted(unbroken):
    shutil.copytree(unbroken, "run")
    write_metrics("run", train={"step": [1, 2, 3, 4], "loss": [2, 1e38, np.inf, np.nan]})
    loss = curve_of(data_of(report("run"))["runs"][0], "train", "loss")

    assert (loss["step"], loss["value"], loss["broken"]) == ([1, 2], [2, 1e38], 3)


def test_a_damaged_file_costs_only_its_part_of_the_page(unbroken):
    shutil.copytree(unbroken, "run")
    Path("run/samples.h5").write_text("damaged")

    assert "samples.h5" in stint("report", "run").stderr
    (run,) = data_of(Path("report.html"))["runs"]
    assert run["curves"] and not run["samples"]


def test_the_page_replaces_nothing_but_a_page(unbroken):
    shutil.copytree(unbroken, "run")
    before = Path("run/last.h5").read_bytes()

    assert "is not a page" in refusal("report", "run", "-o", "run/last.h5")
    assert "is a folder" in refusal("report", "run", "-o", "run")
    assert "does not exist" in refusal("report", "missing", "-o", "new/page.html")
    assert Path("run/last.h5").read_bytes() == before and not Path("new").exists()

    for _ in range(2):
        stint("report", "run", "-o", "new/page.html")
    assert data_of(Path("new/page.html"))["runs"][0]["name"] == "run"
