"""Which weights are a run's best, and what happens when their file is not what it should be."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from harness import datasets, refusal, status_of, stint, write_shard
from own_program import own
from several_tasks import write_tasks
from tables import copy_old_runs, evaluated, noise, step_of, stored_config, write_table_run

# On noise the loss is least in the first epochs, so the best is not the last.
BY_LOSS = "eval.metric=loss"


def rare_positives():
    y = (np.arange(600) % 25 == 0).astype(np.int64)
    x = np.float32(noise(600)[0] + 0.3 * y[:, None])
    return write_table_run(x, y, optimizer={"lr": 0.02}, model={"name": "mlp", "hidden": [32]})


def test_uneven_classes_are_judged_by_loss():
    stint("train", rare_positives(), ranks=2)

    metrics = datasets("run/metrics.h5")
    assert stored_config("run")["eval"]["metric"] == "loss"
    assert step_of("run/best.h5") == metrics["val/step"][metrics["val/loss"].argmin()] > 20


@pytest.mark.parametrize(
    "counts, metric", [((80, 40), "accuracy"), ((81, 39), "loss"), ((50, 50, 20), "loss")]
)
def test_classes_are_uneven_past_two_to_one(counts, metric):
    config = write_table_run(noise()[0], np.repeat(range(len(counts)), counts))
    stint("train", config, "train.steps=1")

    mode = {"accuracy": "max", "loss": "min"}[metric]
    chosen = {"set": "val", "metric": metric, "mode": mode, "keep": "best"}
    assert chosen.items() <= stored_config("run")["eval"].items()


def test_equal_scores_go_by_loss_through_a_stop():
    config = rare_positives()
    stint("train", config, "eval.metric=accuracy", "--stop-after", 70, status=75)
    stint("train", config, "eval.metric=accuracy")
    stint("train", config, "eval={metric: accuracy, keep: first_best}", "run.dir=first")

    metrics = datasets("run/metrics.h5")
    steps, accuracy = metrics["val/step"], metrics["val/accuracy"]
    row = np.lexsort([metrics["val/loss"], -accuracy])[0]
    assert step_of("run/best.h5") == steps[row] > steps[accuracy.argmax()]
    assert step_of("first/best.h5") == steps[accuracy.argmax()]


def test_a_run_of_version_1_goes_on_choosing_the_first_best_accuracy():
    copy_old_runs()
    assert evaluated("uneven", "data.val.path=data.h5")["val"]["step"] == 6
    stint("train", "uneven.yaml", "run.dir=uneven")
    stint("train", "uneven/config.yaml")

    best, metrics = status_of("uneven")["best"], datasets("uneven/metrics.h5")
    assert metrics["val/accuracy"][-1] == metrics["val/accuracy"].max() == 0.9
    assert best == {"stream": "val", "metric": "accuracy", "score": pytest.approx(0.9), "step": 6}
    assert evaluated("uneven")["val"]["step"] == 6


def test_a_validation_set_may_be_added_and_dropped():
    config = write_table_run(*noise(), data={"train": {"path": "table.h5"}})
    stint("train", config, "--stop-after", 3, status=75)
    idle = [key for key, value in stored_config("run")["eval"].items() if value == "auto"]
    assert idle == ["overlap"]

    stint("train", "run/config.yaml", "data.val.path=table.h5", "--stop-after", 9, status=75)
    stint("train", "run/config.yaml", "data.val=null")
    assert list(datasets("run/metrics.h5")["val/step"]) == [6, 12]


def damage(path):
    """Changes one weight, and leaves the header and any other link to the file alone."""
    whole = Path(path).read_bytes()
    place = whole.index(datasets(path)["model/fc1.weight"].tobytes()[:64])
    Path(path).unlink()
    Path(path).write_bytes(whole[:place] + bytes(4) + whole[place + 4 :])


def spoil(how, config):
    if how == "damaged":
        return damage("run/best.h5")

    Path("run/best.h5").unlink()
    if how == "another run's":
        stint("train", config, BY_LOSS, "run.dir=other", "optimizer.lr=0.001")
        shutil.copy("other/best.h5", "run")
    elif how == "not the run's best":
        stint("train", config, BY_LOSS, "run.dir=other", "train.steps=1")
        shutil.copy("other/best.h5", "run")


FAULTS = ["missing", "damaged", "another run's", "not the run's best"]


@pytest.mark.parametrize("how", FAULTS)
def test_a_best_that_is_lost_is_reported_by_all_who_would_use_it(how):
    config = write_table_run(*noise())
    stint("train", config, BY_LOSS)
    assert step_of("run/best.h5") < step_of("run/last.h5")
    spoil(how, config)

    for arguments in [
        ["eval", "run"],
        ["predict", "run", "table.h5", "-o", "out.csv"],
        ["export", "run", "-o", "out.safetensors"],
        ["check", config, "model.weights=run", "run.dir=next"],
    ]:
        said = refusal(*arguments)
        assert how in said and "such as run/last.h5" in said
    assert how in status_of("run")["best"]["fault"] and how in stint("status", "run").stdout
    assert how in stint("train", config, BY_LOSS).stderr
    assert evaluated("run", "--last")["val"]["step"] == 40


@pytest.mark.parametrize("how", FAULTS)
def test_a_best_is_rebuilt_from_the_checkpoint_of_its_step(how):
    config = write_table_run(*noise(), checkpoint={"every_steps": 4, "keep": 0})
    stint("train", config, BY_LOSS)
    whole, scores = datasets("run/best.h5"), evaluated("run")["val"]["metrics"]
    spoil(how, config)

    assert evaluated("run")["val"]["metrics"] == scores
    stint("train", config, BY_LOSS)
    np.testing.assert_equal(datasets("run/best.h5"), whole)
    assert "fault" not in status_of("run")["best"]


@pytest.mark.parametrize("how", ["missing", "damaged"])
def test_the_test_pass_takes_no_other_weights_and_waits_for_the_right_ones(how):
    config = write_table_run(*noise())
    write_shard("test.h5", *noise(seed=1))
    recipe = ["train", config, BY_LOSS, "data.test.path=test.h5"]
    stint(*recipe, "run.dir=whole")
    stint(*recipe, "--stop-after", 35, status=75)
    spoil(how, config)

    assert how in stint(*recipe, status=2, ranks=2).stderr.splitlines()[-1]
    assert step_of("run/last.h5") == 40 and "test/loss" not in datasets("run/metrics.h5")

    shutil.copy("whole/best.h5", "run")
    stint(*recipe)
    stint("compare", "run", "whole")


def test_a_best_that_is_ahead_of_the_newest_checkpoint_is_used():
    config = rare_positives()
    stint("train", config, "--stop-after", 21, status=75)
    shutil.copytree("run", "killed")
    stint("train", config)
    shutil.copy("run/best.h5", "killed")

    assert evaluated("killed")["val"]["step"] == step_of("run/best.h5") > 21
    assert "fault" not in status_of("killed")["best"]


def test_each_tasks_best_is_checked_against_its_own_record():
    keys = ["eval={every_steps: 3, metric: loss}", "tasks.marks.eval.mode=max", "train.steps=9"]
    stint("train", write_tasks(Path.cwd()), *keys)
    assert step_of("run/best-marks.h5") < step_of("run/best-level.h5") == 9
    Path("run/best-marks.h5").unlink()
    Path("run/best-level.h5").rename("run/best-marks.h5")

    assert "is not the run's best" in refusal("eval", "run", "--task", "marks")
    assert "missing" in stint("status", ".").stdout
    stint("export", "run", "--task", "level", "-o", "level.safetensors")
    with safe_open("level.safetensors", "numpy") as file:
        assert file.metadata()["step"] == "9"


def test_all_commands_take_the_same_weights_from_a_run():
    config = write_table_run(*noise())
    stint("train", config, BY_LOSS)
    stint("export", "run", "-o", "out.safetensors")
    stint("train", config, "model.weights=run", "run.dir=next", "--stop-after", 0, status=75)

    best = datasets("run/best.h5")["model/fc1.weight"]
    assert evaluated("run")["val"]["step"] == step_of("run/best.h5") < step_of("run/last.h5")
    np.testing.assert_array_equal(datasets("next/last.h5")["model/fc1.weight"], best)
    with safe_open("out.safetensors", "numpy") as file:
        np.testing.assert_array_equal(file.get_tensor("fc1.weight"), best)


def test_a_test_pass_that_fails_leaves_the_training_whole():
    data = {"train": {"path": "table.h5"}, "test": {"path": "table.h5"}}
    config = write_table_run(*noise(), data=data, metrics={"extra": ["among"]})
    own("train", config, "run.dir=whole")

    said = own("train", config, ranks=2, env={"FAULT": "metric"}, status=2).stderr
    status = status_of("run")
    assert "Training itself is complete" in said
    assert (status["step"], status["digest"]) == (60, status_of("whole")["digest"])
    own("predict", "run", "table.h5", "-o", "out.csv")

    own("train", config)
    stint("compare", "run", "whole")


def test_what_a_stored_config_resolved_follows_the_key_that_it_came_from(toy):
    def stored(*keys):
        stint("train", "run/config.yaml", "run.dir=new", *keys)
        config = stored_config("new")
        shutil.rmtree("new")
        return config

    stint("train", toy, "train.steps=1")
    assert stored()["eval"]["mode"] == "max"
    assert stored("eval.metric=loss")["eval"]["mode"] == "min"
    assert stored("eval={metric: loss, mode: max}")["eval"]["mode"] == "max"
    assert stored("augment.size=8")["augment"]["resize"] == [8, 8]
    assert "augment.resize=null" in refusal("check", "run/config.yaml", "augment.crop=stretch")
