"""What the commands print, and how they refuse bad input."""

import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from harness import (
    HAS_BF16,
    ROOT,
    command,
    datasets,
    environment,
    refusal,
    status_of,
    stint,
    toy_images,
    training,
    write_config,
    write_shard,
)

BAD_INPUT = {
    "missing config": (["nowhere.yaml"], "nowhere.yaml: No such file"),
    "malformed config": (["broken.yaml"], "broken.yaml:2: not valid YAML"),
    "unknown key": (["TOY", "optimizer.learning_rate=1"], "did you mean 'optimizer.lr'?"),
    "key of another model": (
        ["TOY", "model.hiden=[3]"],
        "no key like it applies with model.name=cnn",
    ),
    "key that needs another": (
        ["TOY", "augment.paddin=2"],
        "did you mean 'augment.padding'? That needs augment.crop=padded",
    ),
    "key that applies": (["TOY", "optimizer.momentun=0"], "did you mean 'optimizer.momentum'?"),
    "wrong type": (["TOY", "train.epochs=three"], "train.epochs must be a whole number"),
    "missing data": (["TOY", "data.train.path=nowhere"], "nowhere"),
    "label out of range": (["TOY", "data.val.path=labels.h5"], "is 9"),
    "fewer samples than a batch": (["TOY", "train.batch=512"], "270 samples, fewer than one batch"),
    "uneven slots": (["TOY", "train.micro_batch=5"], "try train.micro_batch=8"),
    "key without effect": (["TOY", "model.hidden=[3]"], "has an effect only with model.name=mlp"),
    "run among the data": (["TOY", "data.val.path=.", "run.dir=."], "a folder of its own"),
    "precision": (["TOY", "train.precision=fp16"], "needs a GPU"),
    "unknown option": (["TOY", "--epochs", "3"], "unknown option '--epochs'"),
    "no config": ([], "name a config file"),
}


@pytest.mark.parametrize("ranks", [1, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", BAD_INPUT)
def test_bad_input_gets_one_message_and_stores_nothing(toy, case, ranks):
    arguments, message = BAD_INPUT[case]
    images, labels = toy_images(20)
    labels[7] = 9
    write_shard("labels.h5", images, labels)
    Path("broken.yaml").write_text("model: {name: cnn\n")

    assert message in refusal("train", *[toy if a == "TOY" else a for a in arguments], ranks=ranks)
    assert sorted(os.listdir()) == ["broken.yaml", "labels.h5"]


@pytest.mark.slow
def test_every_rank_exits_with_status_2(toy):
    script = f"{command()[0]} train {toy} train.batch=512; echo status $?"
    ranks = stint("-c", script, program="sh", ranks=3)
    assert ranks.stdout.split("\n") == ["status 2"] * 3 + [""]


def test_a_model_too_large_for_memory_gets_a_micro_batch_that_fits():
    write_shard("large.h5", *toy_images(2048, shape=(2, 2, 1)))
    config = write_config(
        "large.yaml",
        run={"device": "cpu"},
        data={"train": {"path": "large.h5"}},
        model={"name": "mlp", "hidden": [1, 1 << 20] * 200},
        train={"batch": 2048, "micro_batch": 2048},
    )
    message = refusal("train", config)

    assert re.search(r"training needs [\d.]+ TB \(\d+ bytes\) with train.micro_batch=2048", message)
    assert "would fit" in message
    assert not Path("runs").exists()


def test_check_describes_the_shipped_config(fashion):
    paths = [f"data.train.path={fashion}/train", f"data.val.path={fashion}/test"]
    config = ROOT / "jobs/configs/fashion.yaml"
    shown = stint("check", config, *paths).stdout

    assert re.search(r"parameters +421,738\n", shown)
    assert re.search(r"steps +1404, 468 to an epoch", shown)
    assert re.search(r"conv2 +convolution +14x14x64 +18,432 +7,225,344", shown)
    assert re.search(r"parameters +235,146\n", stint("check", config, *paths, "model=mlp").stdout)
    assert os.listdir() == []


@pytest.mark.parametrize("batch, micro_batch", [(128, 32), (100, 50), (7, 7), (256, 32)])
def test_the_default_micro_batch_divides_the_batch(toy, batch, micro_batch):
    shown = stint("check", toy, f"train.batch={batch}", "train.micro_batch=auto").stdout
    assert re.search(rf"slots? of {micro_batch};", shown)


def test_two_keys_are_enough_and_the_folder_is_named_for_the_config(toy):
    write_config(
        "least.yaml", data={"train": {"path": toy.parent / "train"}}, model={"name": "mlp"}
    )
    stint("train", "least.yaml")
    assert status_of("runs/least")["state"] == "finished"


def test_status_shows_each_stint_and_why_it_ended(toy):
    stint("train", toy, "--stop-after", 10, status=75)
    stopped = stint("status", "run").stdout
    stint("train", toy)
    finished = stint("status", "run").stdout

    assert re.search(r"state +stopped\nstep +10 of 24 \(41%\)", stopped)
    assert re.search(r"state +finished\n.*\nbest +val accuracy", finished)
    assert re.search(r" 1-10 +0 +--stop-after\n.* 11-24 +0 +finished\n", finished)
    assert "does not exist" in refusal("status", "nowhere")


def test_a_log_gets_few_plain_lines(toy):
    done = stint("train", toy, ranks=2)

    assert not re.search(r"[\r\x1b]", done.stderr)
    assert len(done.stderr.splitlines()) < 12
    assert re.fullmatch(r"finished 24 steps in \S+; digest \w{32}; best .*\n", done.stdout)


@pytest.mark.slow
def test_training_says_when_the_loader_is_the_limit():
    """Each sample is a megapixel to inflate, for a model of a hundred weights."""
    from PIL import Image

    for number, picture in enumerate(toy_images(4, shape=(1000, 1000, 3))[0]):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(f"photos/{number % 2}/{number}.png", compress_level=1)
    stint("pack", "photos", "-o", "shards")
    config = write_config(
        "starved.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": "shards"}},
        augment={"size": 4},
        model={"name": "mlp", "hidden": []},
        train={"steps": 2000, "batch": 4},
    )

    with training(config) as process:
        assert any("the loader is the limit" in line for line in process.stderr)
    assert datasets("run/metrics.h5")["time/data_wait"].sum() > 0.5


def test_a_terminal_gets_a_bar_with_loss_rate_and_time_left(toy):
    master, terminal = pty.openpty()
    arguments = command("train", toy, "train.epochs=100000", "data.val=null")
    wanted = re.compile(rb"\r +\d+% .*loss \d\.\d+ .* samples/s .* left")
    screen = b""

    with subprocess.Popen(arguments, env=environment(), stderr=terminal) as process:
        os.close(terminal)
        while not wanted.search(screen):
            screen += os.read(master, 4096)
        process.terminate()
    os.close(master)
    assert process.returncode == 75


@pytest.mark.parametrize("cpus, ranks, threads", [(1, 1, 1), (2, 1, 2), (2, 2, 1)])
def test_threads_follow_the_cpu_affinity(toy, cpus, ranks, threads):
    allowed = sorted(os.sched_getaffinity(0))[:cpus]
    stint(
        "train",
        toy,
        "train.steps=1",
        ranks=ranks,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    assert status_of("run")["stints"][0]["threads"] == min(threads, len(allowed))


def test_bf16_trains_where_the_cpu_has_it_and_is_refused_where_not(toy):
    if HAS_BF16:
        stint("train", toy, "train.precision=bf16", "run.dir=alone", "run.threads=1")
        stint("train", toy, "train.precision=bf16", ranks=3)
        assert status_of("run")["digest"] == status_of("alone")["digest"]
        assert status_of("run")["best"]["score"] > 0.8

    limited = {"DNNL_MAX_CPU_ISA": "AVX2"}
    assert "AVX-512 BF16" in refusal(
        "train", toy, "train.precision=bf16", "run.dir=other", env=limited
    )


def test_doctor_reports_on_each_thing_that_training_needs(toy):
    shown = stint("doctor", toy, ranks=3).stdout

    assert re.search(r"with HDF5 [\d.]+, Open MPI v\d", shown)
    assert "launcher    mpirun; 3 ranks on 1 node" in shown
    assert re.search(r"node +\S+: 3 ranks, .* with oneDNN \d", shown)
    assert re.search(r"all-reduce +16.0 MB in [\d.]+ ms", shown)
    assert "run folder  run can be written" in shown
    assert "launcher    none" in stint("doctor").stdout
    assert os.listdir() == []
    assert "cannot be written" in refusal("doctor", toy, f"run.dir={toy}/below")


def test_help_covers_every_command():
    names = re.findall(r"^  (\w+) ", stint("help").stdout, re.MULTILINE)

    assert {"train", "check", "status", "requeue", "pack"} <= set(names)
    for name in names:
        assert stint(name, "--help").stdout.startswith(f"usage: stint {name}")
    assert "did you mean 'train'?" in refusal("trian")


@pytest.mark.parametrize("topic", ["config", "commands"])
def test_the_reference_pages_are_the_programs_help(topic):
    is_current = (ROOT / f"docs/{topic}.md").read_text().endswith(stint("help", topic).stdout)
    assert is_current, "run tests/write-reference.sh"


def test_help_on_some_keys():
    rows = stint("help", "config", "warmup").stdout.splitlines()[2:]
    assert [row.split("`")[1] for row in rows] == [
        "schedule.warmup_steps",
        "schedule.warmup_epochs",
    ]
    assert "no key has 'wormup'" in refusal("help", "config", "wormup")


@pytest.mark.parametrize(
    "file, line", [("base/bad.c", '#include "train/step.h"'), ("train/bad.c", "#include <mpi.h>")]
)
def test_the_layer_check_sees_an_include_that_points_up(file, line):
    Path(file).parent.mkdir()
    Path(file).write_text(line + "\n")
    checked = subprocess.run(
        [ROOT / "tests/layers.sh", os.getcwd()], capture_output=True, text=True
    )

    assert checked.returncode == 1 and file in checked.stdout


def test_the_layer_check_sees_files_that_include_each_other():
    def check():
        return subprocess.run(
            [ROOT / "tests/layers.sh", os.getcwd()], capture_output=True, text=True
        )

    Path("base").mkdir()
    Path("base/hen.c").write_text('#include "base/hen.h"\n#include "base/egg.h"\n')
    assert check().returncode == 0

    Path("base/egg.h").write_text('#include "base/hen.h"\n')
    checked = check()
    assert checked.returncode == 1 and "base/egg" in checked.stderr
