"""A clone of the checkout, built without root by jobs/quickstart.sh --conda: another compiler, and
other major versions of HDF5, oneDNN and Open MPI."""

import re
import shutil
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from harness import (
    ROOT,
    assert_same_bits,
    datasets,
    environment,
    status_of,
    stint,
    toy_images,
    training,
    write_config,
    write_shard,
)
from installing import assert_main_job_runs, shell
from private_slurm import private_cluster

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """With the working tree's changes, so that they can be tested before they are committed."""
    folder = tmp_path_factory.mktemp("second")
    git = f"git --git-dir={folder}/origin --work-tree={ROOT}"
    shell(
        f"""git init --quiet --bare origin
        {git} add --all
        {git} -c user.name=test -c user.email= commit --quiet --message=snapshot
        git clone --quiet file://{folder}/origin clone""",
        cwd=folder,
    )
    said = shell("clone/jobs/quickstart.sh --conda train.steps=3", cwd=folder)
    assert "finished 3 steps" in said
    return folder / "clone"


@pytest.fixture(scope="module")
def program(clone):
    return clone / "build-conda/stint"


@pytest.fixture(scope="module")
def second(clone, program):
    """Runs it with its own mpirun on PATH."""
    path = shell(f"{clone}/jobs/conda.sh printenv PATH", environment()).strip()
    return partial(stint, program=program, env={"PATH": path})


@pytest.fixture(params=["to the second", "to the first"])
def writer_and_reader(request, second):
    return (stint, second) if request.param == "to the second" else (second, stint)


def test_it_stands_on_the_newer_libraries_alone(second, program):
    shown = second("doctor").stdout
    assert re.search(r"HDF5 2\.\S+ Open MPI v5\.", shown) and "oneDNN 3." in shown

    from_system = re.findall(r"(lib\w+)\S* => /(?:usr/)?lib", shell(f"ldd {program}"))
    assert set(from_system) <= {
        "libc",
        "libm",
        "libdl",
        "libpthread",
        "librt",
        "libutil",
        "libresolv",
    }


@pytest.mark.parametrize("model", ["cnn", "resnet18", "vit_tiny"])
def test_two_ranks_and_a_stop_give_the_same_bits(second, toy, model):
    recipe = ["train", toy, f"model.name={model}", "train.steps=4", "optimizer.lr=1e-4"]
    recipe += ["schedule.warmup_steps=1", "data.val=null", "train.batch=8"]
    recipe += ["model.patch_size=4", "model.depth=2"] * (model == "vit_tiny")
    second(*recipe, "run.dir=whole", "run.threads=1")
    stopped = second(*recipe, "--ranks", 2, "--stop-after", 2, status=75).stderr
    assert "stopped at step 2" in stopped and "non-zero" not in stopped and "---" not in stopped
    second(*recipe, "run.threads=2")
    assert_same_bits("whole", "run")

    # Two losses cover a step. Later, batch norms over four values blow up any rounding.
    stint(*recipe, "run.dir=first")
    losses = [datasets(f"{run}/metrics.h5")["train/loss"][:2] for run in ("run", "first")]
    np.testing.assert_allclose(*losses, rtol=1e-3)


def test_each_continues_the_others_run(writer_and_reader, toy, unbroken):
    writer, reader = writer_and_reader
    writer("train", toy, "--stop-after", 10, status=75)
    reader("train", toy)

    assert [s["first_step"] for s in status_of("run")["stints"]] == [1, 11]
    losses = [datasets(f"{run}/metrics.h5")["train/loss"] for run in ("run", unbroken)]
    np.testing.assert_allclose(*losses, atol=0.02)

    exported = []
    for index, either in enumerate(writer_and_reader):
        either("report", "run")
        either("predict", "run", "--set", "val", "-o", f"{index}.h5")
        either("export", "run", "-o", f"{index}.safetensors")
        exported.append(load_file(f"{index}.safetensors"))
    np.testing.assert_equal(*exported)


def test_term_ends_ranks_with_a_checkpoint(second, toy):
    with training(toy, "train.epochs=100000", "--ranks", 2, **second.keywords) as process:
        process.terminate()
        process.stderr.read()
        assert process.wait() == 75
    assert status_of("run")["state"] == "stopped"


def test_it_reads_compressed_chunks(second, toy):
    """Behind a user block, HDF5 is asked for their bytes, not for their places."""
    images, labels = toy_images(100, shape=(4, 4, 1))
    write_shard("plain.h5", images, labels)
    with h5py.File("chunked.h5", "w", userblock_size=512) as file:
        file.create_dataset("x", data=images, chunks=(8, 4, 4, 1), compression="gzip")
        file["y"] = labels

    for name in ("plain", "chunked"):
        keys = ["data.val=null", "model.name=mlp", "train.steps=6"]
        second("train", toy, f"data.train.path={name}.h5", f"run.dir={name}", *keys)
    assert status_of("plain")["digest"] == status_of("chunked")["digest"]


@pytest.mark.parametrize("source", ["table", "pictures"])
def test_each_trains_on_the_others_shards(writer_and_reader, source):
    writer, reader = writer_and_reader
    images, labels = toy_images(16, shape=(12, 12, 3), classes=2)
    for index, (image, label) in enumerate(zip(images, labels)):
        Path(f"pictures/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"pictures/{label}/{index}.{'png' if index % 2 else 'jpg'}")
    rows = [f"{image[0, 0, 0]},{image[1, 1, 1]},{'ab'[y]}\n" for image, y in zip(images, labels)]
    Path("table.csv").write_text("p,q,label\n" + "".join(rows))

    words = ["table.csv", "--target", "label"] if source == "table" else ["pictures"]
    config = write_config(
        "net.yaml",
        run={"device": "cpu"},
        data={"train": {"path": "shards"}},
        model={"name": "mlp", "hidden": [4]},
        train={"steps": 3, "batch": 8},
        **({} if source == "table" else {"augment": {"size": 8}}),
    )
    for packer, run in ((writer, "theirs"), (reader, "own")):
        shutil.rmtree("shards", ignore_errors=True)
        packer("pack", *words, "-o", "shards")
        reader("inspect", "shards", "--verify")
        reader("train", config, f"run.dir={run}")
    assert_same_bits("theirs", "own")


def test_the_clone_runs_the_main_job_from_elsewhere(program, tmp_path_factory):
    with private_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        assert_main_job_runs(cluster, f"PATH={program.parent}:$PATH", program)
