"""stint eval and stint predict, against what training recorded and against scikit-learn."""

import csv
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from emulated import EMULATED, train, write_tiny_run
from faulting import FAULTS
from harness import (
    command,
    datasets,
    environment,
    refusal,
    stint,
    toy_images,
    write_config,
    write_shard,
)

CLASSES = ["+1 more", "=SUM(A1)", "@home, away", 'the "best"']
FILES = ["-rf.png", "=cmd|' calc'!A0.png", "'=quoted.png", 'a, "b".png', "line\nbreak.png"]

# In an interpreter of its own, since a child's peak begins at its parent's.
PEAK_MEMORY = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def read_csv(path):
    with open(path, newline="") as file:
        header, *rows = csv.reader(file)
    assert all(len(row) == len(header) for row in rows)
    return header, dict(zip(header, zip(*rows)))


def without_truth(path):
    return tuple((name, cells) for name, cells in read_csv(path)[1].items() if name != "true")


def unescaped(cell):
    """As docs/formats.md has it."""
    return re.sub(r"^'(?=[' ]*[-=+@\t\r])", "", cell)


def numbers(columns, prefix):
    return np.array([cells for name, cells in columns.items() if name.startswith(prefix)], float).T


def evaluated(*arguments, **options):
    return json.loads(stint("eval", *arguments, "--json", **options).stdout)


def recorded(run, stream, step):
    found = datasets(Path(run) / "metrics.h5")
    row = list(found[f"{stream}/step"]).index(step)
    names = [name for name in found if name.startswith(f"{stream}/") and name != f"{stream}/step"]
    return {name.split("/")[1]: found[name][row] for name in names}


def step_of(checkpoint):
    with h5py.File(checkpoint) as file:
        return int(file.attrs["step"])


def train_without_keeping_the_data(folder, *overrides):
    """Trains folder/run on folder/train, which it then removes."""
    config = write_config(
        folder / "config.yaml",
        run={"dir": folder / "run", "device": "cpu"},
        data={"train": {"path": folder / "train"}, "val": {"path": folder / "val"}},
        model={"name": "mlp"},
        train={"epochs": 3, "batch": 16, "micro_batch": 4},
        optimizer={"lr": 0.02},
    )
    stint("train", config, *overrides)
    shutil.rmtree(folder / "train")
    return folder / "run"


def assert_scores_of_classes(scores, truth, predicted, probabilities):
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predicted, average="macro", zero_division=0
    )
    assert scores["accuracy"] > 0.4
    assert scores == pytest.approx(
        {
            "loss": metrics.log_loss(truth, probabilities),
            "accuracy": metrics.accuracy_score(truth, predicted),
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "auroc": metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
        },
        rel=1e-6,
    )


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A folder with val-files/, the same packed as val/, and a run on awkwardly named classes."""
    folder = tmp_path_factory.mktemp("photos")
    for name, count in (("train", 64), ("val", 43)):
        for index, (image, label) in enumerate(zip(*toy_images(count, count, (6, 6, 3)))):
            path = folder / f"{name}-files" / CLASSES[label] / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
        stint("pack", folder / f"{name}-files", "-o", folder / name)
    train_without_keeping_the_data(folder, "metrics.auroc=true", "optimizer.ema_decay=0.5")
    return folder


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    """A folder with val.csv, and a run that predicts its price."""
    folder = tmp_path_factory.mktemp("houses")
    for name, count in (("train", 96), ("val", 37)):
        rooms, area, age = np.random.default_rng(count).uniform(1, 9, (3, count)).round(2)
        lines = [
            f"h{i},{rooms[i]},{area[i]},{age[i]},{987.6 * (area[i] - age[i] + rooms[i] - 5):.1f}"
            for i in range(count)
        ]
        (folder / f"{name}.csv").write_text("\n".join(['id,rooms,"area, m2",age,price', *lines]))
        source = folder / f"{name}.csv"
        stint("pack", source, "--target", "price", "--drop", "id", "-o", folder / name)
    train_without_keeping_the_data(folder)
    return folder


def test_eval_gives_the_bits_that_training_recorded(photos):
    run = photos / "run"
    for choice, checkpoint in (((), "best.h5"), (("--last",), "last.h5")):
        result = evaluated(run, *choice)["val"]
        assert result["step"] == step_of(run / checkpoint) and result["samples"] == 43
        assert result["metrics"] == recorded(run, "val", result["step"])

    assert evaluated(run, "--last", "--no-ema")["val"]["metrics"] != result["metrics"]
    assert f"accuracy {result['metrics']['accuracy']:.4f}" in stint("eval", run, "--last").stdout


def test_a_checkpoint_is_enough(photos):
    shutil.copy(photos / "run/last.h5", "alone.h5")
    assert "data.val.path=" in refusal("eval", "alone.h5")
    alone = evaluated("alone.h5", f"data.val.path={photos / 'val'}", "metrics.auroc=true")
    assert alone["val"]["metrics"] == evaluated(photos / "run/last.h5")["val"]["metrics"]

    stint("predict", "alone.h5", photos / "val", "-o", "alone.csv")
    stint("predict", photos / "run", photos / "val", "-o", "run.csv", "--last")
    assert Path("alone.csv").read_bytes() == Path("run.csv").read_bytes()


def test_eval_takes_further_sets_and_refuses_keys_of_training(photos):
    result = evaluated(photos / "run", f"data.test.path={photos / 'val'}")
    assert result["test"]["metrics"] == result["val"]["metrics"]
    assert "optimizer.lr" in refusal("eval", photos / "run", "optimizer.lr=1")
    assert "has no tasks" in refusal("eval", photos / "run", "--task", "a")


def test_classes_score_as_in_scikit_learn(photos):
    scores = evaluated(photos / "run")["val"]["metrics"]
    stint("predict", photos / "run", photos / "val-files", "-o", "files.csv")
    header, columns = read_csv("files.csv")
    assert header == [
        "name",
        "predicted",
        "probability",
        *(f"p_{name}" for name in CLASSES),
        "true",
    ]

    names = [unescaped(cell) for cell in columns["name"]]
    truth = [CLASSES.index(name.split("/")[0]) for name in names]
    predicted = [CLASSES.index(unescaped(cell)) for cell in columns["predicted"]]
    assert [CLASSES.index(unescaped(cell)) for cell in columns["true"]] == truth
    assert_scores_of_classes(scores, truth, predicted, numbers(columns, "p_"))
    assert list(numbers(columns, "probability")[:, 0]) == list(numbers(columns, "p_").max(1))

    stint("predict", photos / "run", photos / "val", "-o", "shards.csv")
    assert Path("shards.csv").read_bytes() == Path("files.csv").read_bytes()

    stint("predict", photos / "run", photos / "val", "-o", "shards.h5")
    stored = datasets("shards.h5")
    assert [name.decode() for name in stored["name"]] == names
    assert [name.decode() for name in stored["class_names"]] == CLASSES
    assert list(stored["true"]) == truth
    assert_scores_of_classes(scores, truth, stored["predicted"], stored["probabilities"])


def test_names_stay_text_and_unreadable_files_are_named(photos):
    picture = next((photos / "val-files").glob("*/*.png"))
    Path("flat").mkdir()
    for name in FILES:
        shutil.copy(picture, f"flat/{name}")
    Path("flat/b-half.png").write_bytes(picture.read_bytes()[:90])
    Path("flat/notes.txt").write_text("no picture")

    told = stint("predict", photos / "run", "flat", "-o", "flat.csv").stderr
    assert "skipped flat/b-half.png" in told and "skipped flat/notes.txt" in told
    assert "5 samples" in told and "2 files" in told

    header, columns = read_csv("flat.csv")
    assert [unescaped(cell) for cell in columns["name"]] == sorted(FILES)
    cells = [*header, *columns["name"], *columns["predicted"]]
    assert not [cell for cell in cells if cell[0] in "=+-@"]

    stint("predict", photos / "run", picture, "-o", "one.csv")
    assert read_csv("one.csv")[1]["probability"] == columns["probability"][:1]


@pytest.mark.slow
def test_results_do_not_depend_on_the_ranks(photos, houses):
    shutil.copytree(photos / "val-files", "files")
    Path(f"files/{CLASSES[0]}/zz.png").write_bytes(b"")
    cases = [(photos, "files", 3), (photos, photos / "val", 5), (houses, houses / "val.csv", 2)]
    for folder, source, ranks in cases:
        one = stint("predict", folder / "run", source, "-o", "one.csv", "run.threads=1")
        many = stint("predict", folder / "run", source, "-o", "many.csv", ranks=ranks)
        assert Path("one.csv").read_bytes() == Path("many.csv").read_bytes()
        assert one.stderr.count("zz.png") == many.stderr.count("zz.png") == (source == "files")
    assert evaluated(photos / "run", "--ranks", 3) == evaluated(photos / "run")


def test_values_score_as_in_scikit_learn(houses):
    scores = evaluated(houses / "run")["val"]["metrics"]
    stint("predict", houses / "run", houses / "val.csv", "-o", "out.csv", "--name", "id")
    header, columns = read_csv("out.csv")
    table = read_csv(houses / "val.csv")[1]
    truth, predicted = numbers(table, "price"), numbers(columns, "predicted")

    assert header == ["name", "predicted", "true"] and columns["name"] == table["id"]
    assert np.array_equal(numbers(columns, "true"), truth)
    assert predicted.min() < -100 and scores["r2"] > 0.3
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(truth, predicted), rel=1e-6)
    assert scores["rmse"] == pytest.approx(metrics.mean_squared_error(truth, predicted) ** 0.5)
    assert scores["r2"] == pytest.approx(metrics.r2_score(truth, predicted), rel=1e-6)


def test_columns_are_matched_by_name(houses):
    table = read_csv(houses / "val.csv")[1]

    def arranged(*names, header=True):
        with open("in.csv", "w", newline="") as file:
            rows = zip(*(table[name] for name in names))
            csv.writer(file).writerows([names, *rows] if header else rows)
        return "predict", houses / "run", "in.csv", "-o", "out.csv"

    stint("predict", houses / "run", houses / "val", "-o", "packed.csv")
    expected = without_truth("packed.csv")
    for names, header in (
        (("age", "price", "id", "area, m2", "rooms"), True),
        (("area, m2", "age", "rooms"), True),
        (("rooms", "area, m2", "age"), False),
    ):
        stint(*arranged(*names, header=header))
        assert without_truth("out.csv") == expected
        assert ("true" in read_csv("out.csv")[0]) == ("price" in names)

    assert "lacks the column 'area, m2'" in refusal(*arranged("rooms", "age", "price"))
    assert "both named 'age'" in refusal(*arranged("rooms", "area, m2", "age", "age"))
    assert "--drop" in refusal(*arranged("rooms", "area, m2", "age", "price", header=False))

    np.save("in.npy", np.array([table[name] for name in ("rooms", "area, m2", "age")], float).T)
    stint("predict", houses / "run", "in.npy", "-o", "out.csv")
    assert without_truth("out.csv") == expected


def test_labels_score_as_in_scikit_learn(tmp_path):
    for name, count in (("train", 96), ("val", 50)):
        x = np.random.default_rng(count).normal(size=(count, 6)).astype(np.float32)
        truth = (x[:, :3] + x[:, 3:] > 0).astype(np.uint8)
        write_shard(f"{name}/all.h5", x, truth)
    run = train_without_keeping_the_data(
        tmp_path, "metrics.auroc=true", "loss.name=binary_cross_entropy", "optimizer.lr=0.1"
    )
    scores = evaluated(run)["val"]["metrics"]

    stint("predict", run, "val", "-o", "out.h5")
    stored = datasets("out.h5")
    assert scores["accuracy"] == pytest.approx(1 - metrics.hamming_loss(truth, stored["predicted"]))
    assert scores["f1"] == pytest.approx(
        metrics.f1_score(truth, stored["predicted"], average="macro")
    )
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(truth, stored["probabilities"]))

    stint("predict", run, "val", "-o", "out.csv")
    columns = read_csv("out.csv")[1]
    assert numbers(columns, "p_") == pytest.approx(stored["probabilities"], rel=1e-8)
    chosen = [", ".join(map(str, np.flatnonzero(row))) for row in stored["predicted"]]
    assert list(columns["predicted"]) == chosen
    assert np.array_equal(numbers(columns, "true_"), truth) and np.array_equal(
        stored["true"], truth
    )


def test_flattened_pictures_are_shaped_as_in_training(tmp_path):
    images, labels = toy_images(20, shape=(4, 6, 3))
    flat = images.transpose(0, 3, 1, 2).reshape(20, -1)
    for name in ("train", "val"):
        write_shard(f"{name}/all.h5", flat, labels)
    run = train_without_keeping_the_data(tmp_path, "data.train.shape=[3,4,6]", "augment.size=4")
    np.save("flat.npy", flat)
    np.save("shaped.npy", images)

    results = set()
    for source in ("val", "flat.npy", "shaped.npy"):
        stint("predict", run, source, "-o", "out.csv")
        results.add(without_truth("out.csv"))
    assert len(results) == 1


def test_arrays_in_any_file_give_the_same(unbroken):
    images, _ = toy_images(37, seed=5)
    with h5py.File("no-targets.h5", "w") as file:
        file.create_dataset("pictures", data=images, compression="gzip")
    np.save("first.npy", images.transpose(0, 3, 1, 2))
    np.save("whole-numbers.npy", images[..., 0].astype(np.int64))
    np.savetxt("flat.txt", images.reshape(37, -1), "%d")

    results = set()
    for source in ("no-targets.h5", "first.npy", "whole-numbers.npy", "flat.txt"):
        stint("predict", unbroken, source, "-o", "out.csv")
        results.add(without_truth("out.csv"))
    assert len(results) == 1 and read_csv("out.csv")[1]["name"] == tuple(map(str, range(37)))

    np.save("scaled.npy", images / 255)
    np.save("small.npy", images[:, :8, :8])
    assert "trained on bytes" in refusal("predict", unbroken, "scaled.npy", "-o", "out.csv")
    assert "12 x 12 x 1" in refusal("predict", unbroken, "small.npy", "-o", "out.csv")
    assert without_truth("out.csv") in results and not list(Path().glob("*.partial"))


def test_nothing_but_predictions_is_replaced(houses):
    shutil.copytree(houses, "own")
    arguments = ("predict", "own/run", "own/val.csv", "-o")
    for output in ("own/val.csv", "own/run/best.h5", "own/val/shard-00000.h5"):
        assert "holds no predictions" in refusal(*arguments, output)
    assert "neither .csv nor .h5" in refusal(*arguments, "out.txt")
    assert "cannot write in absent" in refusal(*arguments, "absent/out.csv")
    assert "no effect" in refusal(*arguments, "out.csv", "data.test.input=/x")
    assert "among" in refusal("predict", "own/run", "own/val", "-o", "own/val/out.h5")


@pytest.mark.slow
def test_each_task_has_its_own_head_and_best(toy):
    write_shard("other/all.h5", *toy_images(70, seed=3, classes=3))
    sets = {"a": toy.parent / "train", "b": "other"}
    tasks = {k: {"data": {"train": {"path": v}, "val": {"path": v}}} for k, v in sets.items()}
    config = write_config(
        "tasks.yaml",
        run={"dir": "run", "device": "cpu"},
        tasks=tasks,
        model={"name": "cnn"},
        train={"epochs": 2, "batch": 16, "micro_batch": 8},
    )
    stint("train", config)

    results = evaluated("run")
    assert list(results) == ["a.val", "b.val"]
    for stream, result in results.items():
        assert result["step"] == step_of(f"run/best-{stream[0]}.h5")
        assert result["metrics"] == recorded("run", stream, result["step"])
    assert evaluated("run", "--task", "b") == {"b.val": results["b.val"]}

    shutil.copy("run/best-b.h5", "alone.h5")
    alone = evaluated("alone.h5", "--task", "b", "data.val.path=other")
    assert alone["b.val"]["metrics"] == results["b.val"]["metrics"]

    assert "a, b" in refusal("predict", "run", "other", "-o", "out.h5")
    assert "a, b" in refusal("eval", "run", "--task", "c")
    stint("predict", "run", "other", "-o", "out.h5", "--task", "b")
    accuracy = metrics.accuracy_score(
        datasets("other/all.h5")["y"], datasets("out.h5")["predicted"]
    )
    assert accuracy == pytest.approx(results["b.val"]["metrics"]["accuracy"])


@pytest.mark.parametrize("output", ["out.csv", "out.h5"])
def test_a_full_disk_leaves_no_result(houses, output):
    long_table("long.csv", 3000)
    for first in (1, 2):
        full = {"LD_PRELOAD": FAULTS, "FAULTS": f"enospc:any:{first}:1000", "FAULTS_NAMED": "out."}
        done = stint("predict", houses / "run", "long.csv", "-o", output, env=full, status=1)
        assert f"cannot write {output}: No space" in done.stderr and not list(Path().glob("*out.*"))


def test_an_array_takes_names_and_groups_from_its_labels():
    np.save("x.npy", np.eye(3, dtype=np.float32))
    Path("y.csv").write_text("file,site,label\na,north,cat\nb,007,dog\nc,north,cat\n")
    arguments = ("pack", "x.npy", "--labels", "y.csv", "--target", "label", "--name", "file")
    stint(*arguments, "--group", "site", "-o", "packed")
    stored = datasets("packed/shard-00000.h5")
    assert list(stored["names"]) == [b"a", b"b", b"c"]
    assert list(stored["group"]) == [b"north", b"007", b"north"]
    assert "no column 'ward' for --group" in refusal(*arguments, "--group", "ward", "-o", "other")


def long_table(path, rows):
    Path(path).write_text('age,rooms,"area, m2"\n' + "1.5,2,3.25\n" * rows)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_predict_leaves_no_result(houses, sent, status):
    long_table("long.csv", 3_000_000)
    arguments = command("predict", houses / "run", "long.csv", "-o", "out.csv")
    with subprocess.Popen(arguments, env=environment(), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(p.stat().st_size for p in Path().glob("*out.*")):
            time.sleep(0.002)
        process.send_signal(sent)
    assert process.returncode == status
    left = [path.name for path in Path().glob("*out.*")]
    assert left == (["stint-draft-out.csv.partial"] if sent == signal.SIGKILL else [])


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.csv", "out.h5"])
def test_memory_stays_flat(houses, output):
    sizes = ("run.threads=1", "train.batch=512", "train.micro_batch=128")

    def kilobytes(rows):
        long_table("long.csv", rows)
        arguments = ("predict", houses / "run", "long.csv", "-o", output, *sizes)
        measured = [sys.executable, "-S", "-c", PEAK_MEMORY, *command(*arguments)]
        return int(subprocess.check_output(measured, env=environment()))

    assert kilobytes(600_000) < kilobytes(100_000) + 2500


def test_a_fold_is_predicted_under_its_samples_names(tmp_path):
    rows = [f"row {i},{i % 7},patient {i // 5},{i % 3}" for i in range(60)]
    Path("table.csv").write_text("\n".join(["id,x,patient,label", *rows]))
    stint(
        "pack", "table.csv", "-o", "all", "--target", "label", "--name", "id", "--group", "patient"
    )
    stint("inspect", "all", "--verify")
    assert datasets("all/shard-00000.h5")["x"].shape == (60, 1)

    config = write_config(
        "fold.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "all"}, "split": {"val": 0.25, "group": "/group"}},
        model={"name": "mlp"},
        train={"epochs": 1, "batch": 8},
    )
    stint("train", config)
    patients = {}
    for name in ("train", "val"):
        stint("predict", "run", "--set", name, "-o", "out.csv")
        patients[name] = [int(cell.split()[1]) // 5 for cell in read_csv("out.csv")[1]["name"]]

    assert len(patients["val"]) == 15 and len(patients["train"]) == 45
    assert not set(patients["train"]) & set(patients["val"])
    assert evaluated("run")["val"]["metrics"] == recorded("run", "val", 5)
    assert evaluated("run", "--set", "train")["train"]["samples"] == 45

    shutil.move("all", "moved")
    assert "made of the training files" in refusal("eval", "run")
    assert evaluated("run", "data.train.path=moved")["val"]["samples"] == 15
    stint("predict", "run", "table.csv", "-o", "out.csv")


@pytest.mark.slow
def test_on_the_emulated_gpu(tmp_path):
    train(write_tiny_run(tmp_path), "train.epochs=1", "train.precision=fp16", ranks=2)
    options = {"program": EMULATED, "env": {"STINT_EMULATED_GPUS": 2}}
    for ranks in (1, 2):
        done = stint("predict", "run", "val", "-o", f"{ranks}.csv", ranks=ranks, **options)
        assert len(done.stderr.splitlines()) == 1, done.stderr
    assert Path("1.csv").read_bytes() == Path("2.csv").read_bytes()
    assert evaluated("run", **options)["val"]["metrics"] == recorded("run", "val", 6)

    np.save("val.npy", datasets("val/shard-00000.h5")["x"])
    stint("predict", "run", "val.npy", "-o", "array.csv", **options)
    assert without_truth("array.csv") == without_truth("1.csv")


def test_a_lone_label_is_named_for_the_value_that_it_predicts():
    x = np.linspace(-1, 1, 64, dtype=np.float32)[:, None]
    write_shard("binary.h5", x, np.int64(x[:, 0] > 0))
    config = write_config(
        "binary.yaml",
        run={"dir": "binary", "device": "cpu"},
        data={"train": {"path": "binary.h5"}},
        model={"name": "mlp", "hidden": []},
        loss={"name": "binary_cross_entropy"},
        train={"steps": 50, "batch": 64},
        optimizer={"lr": 1},
    )
    stint("train", config)
    stint("predict", "binary", "binary.h5", "-o", "binary.csv")

    header, first, *_, last = (line.split(",") for line in Path("binary.csv").read_text().split())
    assert header[1:] == ["predicted", "p_1", "true"] and (first[3], last[3]) == ("0", "1")
    assert (first[1], last[1]) == ("", "1") and float(first[2]) < 0.5 < float(last[2])
