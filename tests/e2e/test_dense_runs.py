"""Runs on masks and fields: the sliding window, its metrics, and the same bits on any ranks."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml
from safetensors import safe_open
from safetensors.torch import load_file
from sklearn.metrics import confusion_matrix, f1_score, jaccard_score

import stint as helper
from dense import blobs, groups_of, save_groups, slide, unet_run
from emulated import train as train_emulated
from harness import assert_same_bits, datasets, refusal, stint, write_config
from loading import save
from reports import browse, data_of, report
from unets import UNet

SIDES = {
    "L": [(30,), (9,), (17,), (41,), (12,), (25,)],
    "HW": [(14, 9), (5, 20), (8, 8), (17, 13), (9, 6), (12, 12)],
    "DHW": [(9, 7, 11), (4, 12, 8), (8, 8, 8), (10, 5, 13), (9, 9, 6), (6, 10, 8)],
}


def masks_run(axes="HW", **sections):
    """Six samples of various sizes, which are validated on too; 9 is ignored."""
    samples = [blobs(sides, seed) for seed, sides in enumerate(SIDES[axes])]
    for _, mask in samples:
        mask.flat[::7] = 9
    files = groups_of(save_groups("set.h5", samples), axes)
    usual = {"augment": {"patch": 8, "flip": True}, "loss": {"ignore_index": 9}}
    return samples, unet_run({"train": files, "val": files}, **{**usual, **sections})


def exported(model):
    stint("export", "run", "--last", "-o", "weights.safetensors")
    model.load_state_dict(load_file("weights.safetensors"))
    state = datasets("run/last.h5")

    def forward(patch):
        with torch.no_grad():
            return model.eval()(torch.tensor(patch[None], dtype=torch.float32))[0].numpy()

    return forward, state


def scores(*arguments, **options):
    return json.loads(stint("eval", "run", "--last", "--json", *arguments, **options).stdout)["val"]


@pytest.mark.parametrize("axes, overlap", [("L", 0.5), ("HW", 0.25), ("DHW", 0.5)])
def test_masks_are_those_of_a_sliding_window_over_pytorchs_model(axes, overlap):
    samples, config = masks_run(axes, eval={"overlap": overlap})
    stint("train", config, "train.steps=30")
    stint("predict", "run", "--last", "set.h5", "-o", "masks.h5")
    forward, state = exported(UNet(len(axes), 1, 3, [4, 8]))
    ours = [datasets("masks.h5")[f"predicted/case_{index}"] for index in range(6)]

    for (image, _), predicted in zip(samples, ours, strict=True):
        image = (image[None] - state["data/input_mean"]) / state["data/input_deviation"]
        logits = np.sort(outputs := slide(forward, image, [8] * len(axes), overlap), 0)
        assert predicted.dtype == np.uint8
        assert (predicted == outputs.argmax(0))[logits[-1] - logits[-2] > 1e-4].all()

    truth = np.concatenate([mask.ravel() for _, mask in samples])
    truth, ours = truth[truth != 9], np.concatenate([own.ravel() for own in ours])[truth != 9]
    recorded = datasets("run/metrics.h5")
    assert len(set(ours)) > 1
    for name, score in [("dice", f1_score), ("iou", jaccard_score)]:
        each = score(truth, ours, average=None)
        assert np.allclose([recorded[f"val/{name}_{index}"][-1] for index in range(3)], each)
        assert np.isclose(recorded[f"val/{name}"][-1], each[1:].mean())
    assert scores()["confusion"] == confusion_matrix(truth, ours).tolist()
    assert yaml.safe_load(Path("run/config.yaml").read_text())["eval"]["metric"] == "dice"


def test_a_task_is_evaluated_with_its_overlap():
    _, config = masks_run()
    whole = yaml.safe_load(Path(config).read_text())
    tasks = {"a": {"data": whole["data"]}, "b": {"data": whole["data"], "eval": {"overlap": 0}}}
    del whole["data"]
    stint("train", write_config("tasks.yaml", **whole, tasks=tasks))

    def scored(*arguments):
        return stint("eval", "run", "--last", "--json", "--task", *arguments).stdout

    for task, overlap, other in [("a", 0.5, 0), ("b", 0, 0.5)]:
        assert scored(task) == scored(task, f"tasks.{task}.eval.overlap={overlap}")
        assert scored(task) != scored(task, f"tasks.{task}.eval.overlap={other}")


def test_fields_are_scored_in_their_own_units_without_what_is_missing():
    x = np.random.default_rng(0).normal(size=(5, 2, 13, 10)).astype(np.float32)
    y = x * np.float32([[[100]], [[0.1]]]) + 7
    y[:, 0, :3], y[2, 1] = np.nan, np.nan
    files = {"path": save("set.h5", x=x, y=y), "axes": "NCHW"}
    stint("train", unet_run({"train": files, "val": files}, augment={"patch": 8}))
    stint("predict", "run", "--last", "--set", "val", "-o", "fields.h5")
    forward, state = exported(UNet(2, 2, 2, [4, 8]))

    def scale(side):
        return [state[f"data/{side}_{part}"][:, None, None] for part in ("mean", "deviation")]

    (mean, std), (target_mean, target_std) = scale("input"), scale("target")
    expected = np.array([slide(forward, (one - mean) / std, [8, 8]) for one in x])
    expected = expected * target_std + target_mean
    assert np.allclose(datasets("fields.h5")["predicted"], expected, rtol=1e-4, atol=1e-3)

    found, squares = scores()["metrics"], (expected - y) ** 2
    assert np.isclose(found["rmse"], np.sqrt(np.nanmean(squares)), rtol=1e-4)
    each = np.sqrt(np.nanmean(squares, (0, 2, 3)))
    assert np.allclose([found["rmse_0"], found["rmse_1"]], each, rtol=1e-4)


class OwnLoss(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv2d(1, 1, 3, padding=1)

    def forward(self, x, y):
        outputs = self.layer(x)[:, 0]
        return outputs, (outputs - y).abs().mean()


def test_a_models_own_loss_is_the_mean_over_the_windows():
    x = np.random.default_rng(0).normal(size=(7, 6, 6)).astype(np.float32)
    model = OwnLoss()
    helper.save(model, (torch.tensor(x[:2, None]), torch.tensor(x[:2])), "model.pt2")
    files = {"path": save("set.h5", x=x, y=x * x), "axes": "NHW"}
    data = {"train": files, "val": files, "standardize_inputs": False, "standardize_targets": False}
    train = {"steps": 2, "batch": 6, "micro_batch": 3}
    stint("train", unet_run(data, model={"file": "model.pt2"}, train=train))
    exported(model)

    expected = model(torch.tensor(x[:, None]), torch.tensor(x * x))[1].item()
    assert np.isclose(scores()["metrics"]["loss"], expected, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("micro_batch", [1, 2])
def test_the_bits_do_not_depend_on_ranks_or_stops(micro_batch):
    augment = {"patch": 8, "rotate90": True, "zoom": [0.8, 1.3], "noise": 0.1, "contrast": 0.2}
    _, config = masks_run("DHW", augment=augment, eval={"every_steps": 2})
    keys = [config, f"train.micro_batch={micro_batch}", "data.standardize_by=sample"]
    stint("train", *keys, "run.dir=whole", "run.threads=1")
    stint("train", *keys, "--stop-after", 3, ranks=3, status=75)
    stint("train", *keys, ranks=2)
    assert_same_bits("whole", "run")

    stint("predict", "run", "set.h5", "-o", "one.h5")
    stint("predict", "run", "set.h5", "-o", "three.h5", ranks=3)
    assert Path("one.h5").read_bytes() == Path("three.h5").read_bytes()


@pytest.mark.slow
def test_the_emulated_gpu_agrees_and_keeps_its_bits():
    train = {"steps": 2, "batch": 2, "micro_batch": 1, "precision": "fp32"}
    _, config = masks_run(train=train, run={"dir": "run"}, optimizer={"lr": 0.01})
    stint("train", config, "run.dir=cpu", "run.device=cpu")
    train_emulated(config, "run.dir=one")
    train_emulated(config, ranks=2)

    assert_same_bits("one", "run")
    for name in ("train/loss", "val/loss"):
        assert np.allclose(*(datasets(f"{run}/metrics.h5")[name] for run in ("cpu", "run")), 1e-4)


@pytest.mark.parametrize("name", ["image", "mask"])
def test_a_run_notices_one_changed_value_far_from_the_middle(name):
    _, config = masks_run()
    stint("train", config, "--stop-after", 1, status=75)
    with h5py.File("set.h5", "r+") as file:
        file[f"case_3/{name}"][0, 1] = 2 - file[f"case_3/{name}"][0, 1] % 2

    assert "has changed" in refusal("train", config)


def test_weights_say_that_samples_were_standardised_by_themselves():
    _, config = masks_run("DHW")
    stint("train", config, "data.standardize_by=sample")
    stint("export", "run", "-o", "weights.safetensors")
    with safe_open("weights.safetensors", "pt") as file:
        about = file.metadata()
    said = stint("train", config, "run.dir=tuned", "model.weights=weights.safetensors").stderr

    assert (json.loads(about["input_shape"]), about["standardize_by"]) == ([1, 8, 8, 8], "sample")
    assert "set data.standardize_by=sample" in said
    assert datasets("tuned/last.h5")["data/input_deviation"] != 1
    assert "data.standardize_by was" in refusal(
        "train", config, "run.dir=branch", "train.steps=9", "--from", "run/last.h5"
    )


@pytest.mark.slow
def test_a_later_stint_does_not_read_a_large_set_again():
    """Two images of 64 MB, which are 512 MB as floats."""
    image = np.random.default_rng(0).integers(0, 255, (8192, 8192), np.uint8)
    mask = np.zeros_like(image)
    mask[100:130, 4000:4050] = 1
    save_groups("set.h5", [(image, mask)] * 2, chunks=(256, 256))
    data = {"train": groups_of("set.h5", "HW"), "standardize_by": "sample"}
    config = unet_run(data, augment={"patch": 16})
    stint("train", config, "run.dir=whole")
    stint("train", config, "--stop-after", 2, status=75)

    def bytes_read(*arguments, **options):
        before = int(Path("/proc/self/io").read_text().split()[1])
        stint("train", config, *arguments, **options)
        return int(Path("/proc/self/io").read_text().split()[1]) - before

    assert bytes_read("--stop-after", 1, status=75) < image.nbytes
    Path("set.h5").touch()
    assert bytes_read("--stop-after", 1, status=75) > 4 * image.nbytes
    stint("train", config, ranks=2)
    assert_same_bits("whole", "run")


def test_a_volume_with_one_target_is_evaluated_as_any_sample_is():
    x = np.random.default_rng(0).normal(size=(8, 6, 6, 6)).astype(np.float32)
    files = {"path": save("set.h5", x=x, y=np.arange(8) % 2), "axes": "NDHW"}
    stint("train", unet_run({"train": files, "split": {"val": 2}}))
    stint("predict", "run", "set.h5", "-o", "classes.csv")

    assert "accuracy" in scores()["metrics"]
    assert len(Path("classes.csv").read_text().splitlines()) == 9
    assert datasets("run/samples.h5")["val/images"].shape == (2, 6, 6, 1)
    np.save("one.npy", x)
    assert "is not HDF5" in refusal("predict", "run", "one.npy", "-o", "more.csv")


@pytest.mark.slow
def test_the_report_and_tensorboard_show_input_truth_and_prediction():
    image, mask = blobs((9, 12, 12), 3)
    mask[4] = np.arange(12) % 3
    files = groups_of(save_groups("set.h5", [(image, mask)] * 4), "DHW")
    stint("train", unet_run({"train": files, "val": files}))
    stint("predict", "run", "--last", "set.h5", "-o", "masks.h5")
    panels = datasets("run/samples.h5")["val/panels"][0]
    shown, truth, predicted = (panels[:, 14 * index :][:, :12] for index in range(3))

    assert np.corrcoef(shown[..., 0].ravel(), image[4].ravel())[0, 1] > 0.999
    assert len(np.unique(colours := truth[0, :3], axis=0)) == 3
    assert (truth == colours[mask[4]]).all()
    assert (predicted == colours[datasets("masks.h5")["predicted/case_0"][4]]).all()

    page = report("run")
    assert [sheet["panels"] for sheet in data_of(page)["runs"][0]["samples"]] == [True, True]
    text = browse(page, "return document.querySelector('main, body').innerText")
    assert "input, truth and prediction" in text and "dice by class" in text
    events = b"".join(path.read_bytes() for path in Path("run/tensorboard").iterdir())
    assert b"\x89PNG" in events and b"case_0: Dice " in events
