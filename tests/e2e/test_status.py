"""stint status, of one run and of many."""

import json
import os
import re
import shutil
import subprocess
import termios
from pathlib import Path

import numpy as np
import pytest
import yaml

from harness import (
    command,
    datasets,
    environment,
    refusal,
    status_of,
    stint,
    training,
    write_config,
)
from private_slurm import wait_for
from reports import browse, edit_record, report, write_metrics

ENDLESS = ("train.epochs=1000000", "schedule.name=constant", "run.threads=1")
BRAILLE = re.compile("[\u2801-\u28ff]")


def shown(*arguments):
    return stint("status", *arguments).stdout


def rows_of(table):
    heading, *rows = (re.split(r" {2,}", line.strip()) for line in table.splitlines())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def copy_with(source, run, **optimizer):
    shutil.copytree(source, run)
    config = yaml.safe_load(Path(run, "config.yaml").read_text())
    config["optimizer"].update(optimizer)
    Path(run, "config.yaml").write_text(yaml.safe_dump(config))


def test_a_finished_run_shows_its_best_and_latest_scores(unbroken):
    text, status = shown(unbroken), status_of(unbroken)
    columns = datasets(unbroken / "metrics.h5")

    assert re.search(r"^state +finished$", text, re.M)
    assert re.search(rf"^best +val accuracy {columns['val/accuracy'].max():.4f} at", text, re.M)
    assert re.search(rf"^val +loss {columns['val/loss'][-1]:.4f}, .* at step 24$", text, re.M)
    assert re.search(rf"^goodput +{100 * status['goodput']:.1f}% of", text, re.M)
    assert status["scores"]["val"]["f1"] == columns["val/f1"][-1]
    assert status["seconds_left"] == 0 and not re.search("^left", text, re.M)


def test_time_left_and_goodput_follow_from_the_stints(toy):
    stint("train", toy, "--stop-after", 8, status=75)
    seconds = dict(start=20, compute=50, data=6, exchange=4, evaluation=12, checkpoint=8)
    times = dict(started=1000.0, updated=1100.0, seconds=seconds)
    edit_record("run", lambda record: record["stints"][0].update(times))
    text = shown("run")

    assert re.search(r"^left +about 2 min 40 s of training$", text, re.M)
    assert re.search(r"^goodput +60.0% of 1 min 40 s allocated$", text, re.M)
    assert "start 20%, compute 50%, data 6%, exchange 4%, evaluation 12%, checkpoint 8%" in text


def test_the_loss_is_drawn(unbroken):
    shutil.copytree(unbroken, "run")
    write_metrics("run", train={"step": np.arange(1, 101), "loss": np.linspace(4, 1, 100)})
    lines = [line for line in shown("run").splitlines() if BRAILLE.search(line)]
    starts = [BRAILLE.search(line).start() for line in lines]

    assert [float(line.split()[0]) for line in lines[::3]] == [4, 3, 2, 1]
    assert starts == sorted(set(starts)) and max(map(len, lines)) == len(lines[-1]) == 79


@pytest.mark.slow
def test_watch_follows_a_run_until_it_stops(toy):
    with training(toy, *ENDLESS, "checkpoint.every_steps=0") as process:
        watch = command("status", "run", "--watch", "--json")
        with subprocess.Popen(watch, env=environment(), stdout=subprocess.PIPE) as watcher:
            try:
                seen = (json.loads(line) for line in watcher.stdout)
                first = next(seen)
                later = next(each for each in seen if each["step"] > first["step"])
                wait_for(lambda: BRAILLE.search(shown("run")))
            finally:
                process.terminate()
            last = list(seen)[-1]

    assert (later["state"], last["state"], watcher.returncode) == ("running", "stopped", 0)
    assert later["seconds_left"] > 0


@pytest.mark.slow
def test_watch_waits_for_a_job_that_may_be_requeued(toy):
    stint("train", toy, "--stop-after", 2, status=75)
    edit_record("run", lambda record: record["stints"][0].update(job="41"))

    watch = command("status", "run", "--watch", "--json")
    with subprocess.Popen(watch, env=environment(), stdout=subprocess.PIPE) as watcher:
        try:
            assert json.loads(watcher.stdout.readline())["state"] == "stopped"
            stint("train", toy)
            assert json.loads(watcher.stdout.readlines()[-1])["state"] == "finished"
        finally:
            watcher.terminate()


def test_a_key_that_only_follows_from_a_name_is_no_difference(toy):
    config = yaml.safe_load(toy.read_text())
    config.update(optimizer={"lr": 0.01, "weight_decay": 0}, train={"steps": 1, "batch": 32})
    write_config("plain.yaml", **config)
    stint("train", "plain.yaml", "run.dir=runs/sgd", "optimizer.name=sgd")
    stint("train", "plain.yaml", "run.dir=runs/adam", "optimizer.name=adam", "eval.patience=3")

    assert set(status_of("runs")["differences"]) == {"optimizer.name", "eval.patience"}


@pytest.mark.slow
def test_an_early_stop_and_the_test_scores_are_shown(toy):
    test = f"data.test.path={toy.parent}/val"
    stint("train", toy, test, "eval.patience=1", "eval.min_delta=2", "eval.every_steps=2")
    text, status = shown("run"), status_of("run")
    (accuracy,) = datasets("run/metrics.h5")["test/accuracy"]

    assert re.search(r"^state +finished \(stopped early\)\nstep +4 of 24", text, re.M)
    assert re.search(rf"^test +loss .*, accuracy {accuracy:.4f},", text, re.M)
    assert (status["stopped_early"], status["seconds_left"]) == (True, 0)
    assert status["results"]["test accuracy"] == accuracy


def test_many_runs_make_a_table_of_what_differs(unbroken):
    copy_with(unbroken, "sweep/10-fast", lr=0.5)
    copy_with(unbroken, "sweep/9-slow/deeper", lr=0.001, momentum=0.5)
    Path("sweep/notes").mkdir()
    slow, fast = rows_of(shown("sweep"))
    study = status_of("sweep")

    assert (slow["run"], fast["run"]) == ("9-slow/deeper", "10-fast")
    assert (slow["optimizer.lr"], fast["optimizer.lr"]) == ("0.001", "0.5")
    assert fast["best val accuracy"] == f"{status_of(unbroken)['best']['score']:.4f}"
    assert study["differences"] == ["optimizer.lr", "optimizer.momentum"]
    assert [run["digest"] for run in study["runs"]] == [status_of(unbroken)["digest"]] * 2
    assert shown("sweep/9-slow", "sweep/10-fast/", "sweep") == shown("sweep")


def on_terminal(columns, *arguments):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    subprocess.run(command("status", *arguments), stdout=theirs, env=environment(), check=True)
    os.write(theirs, b"\0")
    text = b""
    while not text.endswith(b"\0"):
        text += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    return text[:-1].decode().replace("\r", "")


def test_a_table_fits_the_terminal_and_is_whole_in_a_pipe(unbroken):
    names = []
    for lr, decay in [(0.1, 0.05), (0.001, 0.05), (0.1, 0.0005), (0.001, 0.0005)]:
        names.append(f"größeres-modell-mit-langem-namen_lr-{lr}_weight_decay-{decay}")
        copy_with(unbroken, f"sweep/{names[-1]}", lr=lr, weight_decay=decay)
    score = f"{status_of(unbroken)['best']['score']:.4f}"
    assert {row["run"] for row in rows_of(shown("sweep")) if row["goodput"]} == set(names)
    assert on_terminal(200, "sweep") == shown("sweep")

    for columns in (120, 80, 60, 44, 30):
        text = on_terminal(columns, "sweep")
        rows = [line for line in text.splitlines() if score in line]
        assert max(map(len, text.splitlines())) <= columns and "finished" in text
        assert len(set(rows)) == len(names) and "goodput;" in text
        assert all(name in text for name in names) == (columns >= 80)
        assert text == stint("status", "sweep", env={"COLUMNS": columns}).stdout


@pytest.mark.slow
def test_folds_are_pooled_for_each_experiment_once_they_finish(toy):
    def train(rate, fold, *more, **options):
        keys = ["data.val=null", "data.split.folds=3", f"data.split.fold={fold}", "train.steps=4"]
        run = f"cv/{rate}/fold-{fold}"
        stint("train", toy, *keys, f"optimizer.lr={rate}", f"run.dir={run}", *more, **options)
        return run

    runs = [train(0.02, fold, f"run.threads={fold + 1}") for fold in range(3)]
    train(0.1, 0)
    train(0.1, 1, "--stop-after", 1, status=75)
    whole, partial = status_of("cv")["folds"]
    losses = [datasets(f"{run}/metrics.h5")["val/loss"][-1] for run in runs]
    lasts = [datasets(f"{run}/metrics.h5")["val/accuracy"][-1] for run in runs]
    spread = f"{np.mean(lasts):.4f} ± {np.std(lasts, ddof=1):.4f}"

    expected = {"mean": np.mean(losses), "std": np.std(losses, ddof=1), "count": 3}
    assert whole["scores"]["val"]["loss"] == pytest.approx(expected)
    assert (partial["finished"], partial["scores"]["val"]["loss"]["std"]) == (1, None)
    assert rows_of(shown("cv").split("across folds\n")[1])[0] == {
        "folds finished": "3 of 3",
        "optimizer.lr": "0.02",
        "val accuracy": spread,
    }
    cells = browse(report("cv"), 'return texts("td");')
    assert cells[cells.index("3 of 3 folds") + 2].startswith(f"{np.mean(lasts):.4f} ± ")


def test_control_characters_do_not_reach_the_terminal(unbroken):
    name = "a\x1b[31m\x07\n\x9b\x7fé"
    shutil.copytree(unbroken, f"runs/{name}")
    edit_record(f"runs/{name}", lambda record: record["stints"][0].update(ended=name, job=name))
    Path(f"runs/{name}/metrics.h5").write_text("damaged")

    for arguments in (["runs"], [f"runs/{name}"], ["runs", "--json"], [f"missing{name}"]):
        done = stint("status", *arguments, status=None)
        assert "a?[31m????é" in done.stdout + done.stderr
        assert not re.search("[\x00-\x09\x0b-\x1f\x80-\x9f]", done.stdout + done.stderr)


def test_a_damaged_run_does_not_hide_the_others(unbroken):
    for name in ("good", "no-metrics", "no-config", "no-record"):
        shutil.copytree(unbroken, f"runs/{name}")
    Path("runs/no-metrics/metrics.h5").write_text("damaged")
    Path("runs/no-config/config.yaml").write_text("a: &a [*a]")
    Path("runs/no-record/stints.json").write_text("{")
    done = stint("status", "runs", "--json")

    names = [run["name"] for run in json.loads(done.stdout)["runs"]]
    assert names == ["good", "no-config", "no-metrics"] and done.stderr.count("warning") == 3
    assert "stints.json" in refusal("status", "runs/good", "runs/no-record")


def test_a_folder_without_runs_is_refused():
    Path("empty/deeper").mkdir(parents=True)

    assert "empty holds no run" in refusal("status", "empty")
    assert "missing does not exist" in refusal("status", "missing")
