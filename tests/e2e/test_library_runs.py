"""Runs and hooks, from a user's program."""

import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import BUILD, assert_same_bits, datasets, status_of, stint
from own_program import assert_resumes, own


def trace_of(name):
    lines = Path(f"{name}.tsv").read_text().splitlines()
    return [dict(field.split("=", 1) for field in line.split("\t")) for line in lines]


def outline_of(events):
    """Without the checkpoints, which become durable in their own time."""
    return [
        (e["kind"], int(e["step"]), int(e["epoch"])) for e in events if e["kind"] != "checkpoint"
    ]


def epoch_outline(epoch):
    steps = range(8 * epoch - 7, 8 * epoch + 1)
    return [
        ("epoch_start", steps[0], epoch),
        *((kind, step, epoch) for step in steps for kind in ("step_start", "step_end")),
        ("epoch_end", steps[-1], epoch),
        ("evaluation", steps[-1], epoch),
    ]


@pytest.mark.slow
def test_hooks_hear_each_event_once_over_the_stints_and_where_they_asked(toy, unbroken):
    own("train", toy, "--stop-after", 8, ranks=3, env={"TRACE": 1}, status=75)
    assert sorted(path.stem for path in Path().glob("*.tsv")) == [
        *(f"each-{rank}" for rank in range(3)),
        "node-0",
        "zero-0",
    ]
    assert trace_of("each-2") == trace_of("zero-0")
    own("train", toy, ranks=2, env={"TRACE": 1})

    events = trace_of("zero-0")
    assert [event for event in outline_of(events) if event != ("evaluation", 0, 0)] == [
        ("stint_start", 0, 0),
        ("run_start", 0, 0),
        *epoch_outline(1),
        ("stint_end", 8, 1),
        ("stint_start", 8, 1),
        *epoch_outline(2),
        *epoch_outline(3),
        ("run_end", 24, 3),
        ("stint_end", 24, 3),
    ]
    assert outline_of(trace_of("node-0")) == [("epoch_end", 8 * e, e) for e in (1, 2, 3)]

    def column(kind, name):
        return [float(event[name]) for event in events if event["kind"] == kind]

    metrics = datasets("run/metrics.h5")
    assert column("checkpoint", "step") == [8, 24] and column("stint_end", "status") == [75, 0]
    assert column("step_end", "step_loss") == metrics["train/loss"].tolist()
    assert column("step_start", "rate") == metrics["train/lr"].tolist()
    assert column("evaluation", "f1") == metrics["val/f1"].tolist()
    assert {(e["steps"], e["folder"], e["stream"]) for e in events} == {
        ("24", "run", ""),
        ("24", "run", "val"),
    }
    assert_same_bits(unbroken, "run")


@pytest.mark.slow
def test_state_and_logged_values_survive_stops_and_a_branch(toy):
    keep = {"KEEP": "conv1.weight"}
    assert_resumes(toy, "checkpoint.every_steps=20", env=keep)

    metrics, last = datasets("run/metrics.h5"), datasets("run/last.h5")
    assert last["user/losses"].view(np.float64).tolist() == metrics["train/loss"].tolist()
    np.testing.assert_array_equal(metrics["user/step"], np.arange(1, 25))
    np.testing.assert_array_equal(metrics["user/loss_sum"], np.cumsum(metrics["train/loss"]))
    assert metrics["user/weight"][-1] == last["model/conv1.weight"][0, 0, 0, 1]

    own("train", toy, "run.dir=branch", "--from", "run/checkpoints/step-000000020.h5", env=keep)
    assert datasets("branch/metrics.h5")["user/loss_sum"][-1] == metrics["user/loss_sum"][-1]


def test_a_stint_without_the_hook_carries_its_state_on(toy):
    own("train", toy, "--stop-after", 3, env={"KEEP": "fc2.bias"}, status=75)
    stint("train", toy)
    assert datasets("run/last.h5")["user/losses"].size == 3 * 8


@pytest.mark.slow
def test_one_rank_stops_all_and_the_run_goes_on_later(toy, unbroken):
    act = {"ACT": "stop", "ACT_STEP": 5, "ACT_RANK": 2}
    own("train", toy, ranks=3, env=act, status=4)
    assert (status_of("run")["state"], status_of("run")["step"]) == ("stopped", 5)
    own("train", toy, ranks=2, env=act)
    assert_same_bits(unbroken, "run")


@pytest.mark.slow
def test_one_rank_finishes_the_run_for_all(toy):
    act = {"ACT": "finish", "ACT_STEP": 11}
    own("train", toy, "run.dir=whole", env=act)
    own("train", toy, "--stop-after", 7, env=act, status=75)
    own("train", toy, ranks=2, env=act | {"ACT_RANK": 1})

    assert (status_of("run")["state"], status_of("run")["step"]) == ("finished", 11)
    assert datasets("run/metrics.h5")["val/step"][-1] == 11
    assert "finished already" in own("train", toy).stderr
    assert_same_bits("whole", "run")


@pytest.mark.slow
def test_one_rank_fails_all_and_the_last_checkpoint_stands(toy, unbroken):
    act = {"ACT": "fail", "ACT_STEP": 7, "ACT_RANK": 1}
    said = own("train", toy, "checkpoint.every_steps=4", ranks=2, env=act, status=1).stderr
    assert said.count("hook act: it has had enough") == 1 and "rank 1" in said
    assert status_of("run")["state"] == "failed"
    assert "resuming from step 4" in own("train", toy).stderr
    assert_same_bits(unbroken, "run")


@pytest.mark.parametrize(
    ("env", "status", "message"),
    [
        ({"ACT": "mute", "ACT_STEP": 1}, 1, "hook act: it returned 75, and gave no reason"),
        ({"ACT": "late", "ACT_STEP": 2}, 2, "hook act: it logs late after the checkpoint"),
        ({"KEEP": "fc2.weigth"}, 2, "no tensor 'fc2.weigth'; did you mean 'fc2.weight'?"),
    ],
)
def test_a_hooks_mistakes_are_named(toy, env, status, message):
    assert message in own("train", toy, "train.steps=2", env=env, status=status).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "ranks"), [("plain", 1), ("plain", 2), ("own-mpi", 3)])
def test_several_runs_in_one_process(toy, unbroken, mode, ranks):
    requests = [
        "run.dir=first stop=9 checkpoint.every_steps=9",
        "run.dir=wrong optimizer.learning_rate=1",
        "run.dir=wild optimizer.lr=1e30",
        "run.dir=branch from=first/last.h5",
        "run.dir=first",
        "run.dir=first",
    ]
    done = stint(mode, toy, *requests, ranks=ranks, program=BUILD / "tests/with_runs")
    assert "stint: " not in done.stderr and not done.stdout

    texts = [Path(f"outcomes-{rank}.txt").read_text().splitlines() for rank in range(ranks)]
    outcomes = [[line[4:].split("\t") for line in text if line[:4] == "run "] for text in texts]
    assert all(text[0] == f"ranks {ranks}" for text in texts)
    assert all(outcome == outcomes[0] for outcome in outcomes)
    assert [("log resuming from step 9" in text) for text in texts] == [True, False, False][:ranks]

    stopped, wrong, wild, branch, first, again = outcomes[0]
    assert stopped[:5] == ["75", "", "9", "9", str(Path("first").resolve())]
    assert wrong[0] == "2" and "did you mean 'optimizer.lr'?" in wrong[1]
    assert wrong[2:7] == ["0", "0", "", "", ""]
    assert wild[0] == "3" and "diverged" in wild[1]
    assert branch[:4] == first[:4] == ["0", "", "15", "24"]
    assert again[2] == "0" and again[3:] == first[3:]

    metrics = datasets(unbroken / "metrics.h5")
    with h5py.File(unbroken / "best.h5") as best:
        expected = [metrics["val/accuracy"].max(), best.attrs["step"], metrics["train/loss"][-1]]
    assert branch[5] == first[5] == status_of(unbroken)["digest"]
    assert first[6] == "accuracy" and list(map(float, first[7:])) == expected
    assert_same_bits(unbroken, "first")


def test_a_signal_between_two_runs_stops_the_second(toy):
    endless = "signal run.dir=second train.steps=1000000000"
    stint("plain", toy, "train.steps=1", endless, program=BUILD / "tests/with_runs")
    lines = Path("outcomes-0.txt").read_text().splitlines()
    assert [line.split()[1] for line in lines if line.startswith("run ")] == ["0", "75"]


def test_a_program_whose_locale_has_a_decimal_comma(toy, unbroken):
    codes = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    Path("codes").write_text(f"<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{codes}END CHARMAP\n")
    Path("rules").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    subprocess.run("localedef --quiet -c -f ./codes -i ./rules ./comma", shell=True)
    env = {"LOCPATH": Path.cwd(), "LC_NUMERIC": "comma", "LC_ALL": ""}

    stint("plain", toy, "stop=9", program=BUILD / "tests/with_runs", env=env)
    assert "," in Path("outcomes-0.txt").read_text().split("\t")[-1]
    own("train", toy, env=env)
    assert_same_bits(unbroken, "run")


def test_a_best_that_a_kill_left_beyond_the_runs_end_is_the_one_on_record(toy):
    recipe = [toy, "eval.every_steps=4", "checkpoint={every_steps: 4, keep: 0}"]
    stint("train", *recipe, "--stop-after", 17, status=75)
    for path in [*sorted(Path("run/checkpoints").iterdir())[1:], Path("run/last.h5")]:
        path.unlink()

    own("train", *recipe, env={"ACT": "finish", "ACT_STEP": 6})
    with h5py.File("run/best.h5") as best:
        assert status_of("run")["best"]["step"] == best.attrs["step"] > 6
