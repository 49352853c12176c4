"""What default keys give on each kind of device, and that a run keeps it when it moves."""

import json
import re
from pathlib import Path

import pytest
import yaml

from emulated import EMULATED, train, write_tiny_run
from harness import assert_same_bits, refusal, status_of, stint

DEFAULTS = ["train.precision=null", "train.micro_batch=null"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_run(tmp_path_factory.mktemp("tiny"))


def resolved(run):
    stored = yaml.safe_load(Path(run, "config.yaml").read_text())["train"]
    return stored["precision"], stored["micro_batch"]


def slot_size(config, *keys):
    shown = stint("check", config, *DEFAULTS, *keys).stdout
    return int(re.search(r"slots? of (\d+)", shown)[1])


def test_a_gpu_takes_tf32_and_the_whole_batch_and_a_cpu_fp32_and_slots(tiny):
    keys = [*DEFAULTS, "train.batch=96", "train.steps=1"]
    train(tiny, *keys)
    train(tiny, *keys, "run.dir=named", "train.precision=tf32", "train.micro_batch=96")
    train(tiny, *keys, "run.dir=cpu", "run.device=cpu")

    assert resolved("run") == ("tf32", 96) and resolved("cpu") == ("fp32", 32)
    assert_same_bits("run", "named")


@pytest.mark.parametrize(
    ("model", "batch", "size"),
    [("cnn", 64, 32), ("cnn", 100, 50), ("cnn", 48, 48), ("cnn", 24, 24), ("mlp", 64, 16)],
)
def test_batch_norm_gets_at_least_32_samples_where_the_batch_allows(tiny, model, batch, size):
    assert slot_size(tiny, "run.device=cpu", f"model.name={model}", f"train.batch={batch}") == size


def test_a_gpus_slot_is_as_large_as_fits_a_fixed_budget(tiny):
    keys = ["run.device=cuda", "model.name=resnet50", "train.batch=120"]

    assert slot_size(tiny, *keys, "augment.size=224", "train.precision=bf16") == 120
    assert slot_size(tiny, *keys, "augment.size=224") == 60
    assert slot_size(tiny, *keys, "augment.size=1024") == 40


@pytest.mark.slow
def test_the_allocation_has_no_say_and_idle_gpus_are_told_what_would_use_them(tiny):
    keys = [*DEFAULTS, "train.steps=2"]
    train(tiny, *keys, "run.dir=one", env={"STINT_EMULATED_MEMORY": 2e8})
    said = train(tiny, *keys, ranks=4).stderr

    assert_same_bits("run", "one")
    assert said.index("3 of the 4 GPUs will idle") < said.index("step 1/")
    assert "a new run with train.micro_batch=5 would use them all" in said
    assert "idle" not in train(tiny, *keys, "run.dir=all", "train.micro_batch=5", ranks=4).stderr

    said = train(tiny, *keys, "run.dir=few", "train.batch=2", ranks=3).stderr
    assert "train.batch=3 and train.micro_batch=1 would use them all" in said


def test_a_run_keeps_its_defaults_on_another_kind_of_device(tiny):
    keys = [*DEFAULTS, "train.batch=64", "train.steps=2"]
    train(tiny, *keys, "--stop-after", 1, status=75)
    stint("train", tiny, *keys, "run.device=cpu")
    stint("train", tiny, *keys, "run.dir=other", "run.device=cpu", "--stop-after", 1, status=75)
    train(tiny, *keys, "run.dir=other")

    assert resolved("run") == ("tf32", 64) and resolved("other") == ("fp32", 32)
    assert status_of("run")["state"] == status_of("other")["state"] == "finished"
    assert "train.batch was 64 and is now 60" in refusal("train", tiny, *keys, "train.batch=60")
    assert "needs a GPU" in refusal("train", tiny, "run.dir=new", "train.precision=tf32")


def test_a_model_from_a_gpu_is_used_without_one(tiny):
    train(tiny, *DEFAULTS, "train.batch=96", "train.steps=2")

    def loss(*keys, **options):
        shown = stint("eval", "run", "--json", *keys, **options).stdout
        return json.loads(shown)["val"]["metrics"]["loss"]

    on_gpu = loss(program=EMULATED)
    assert loss("run.device=cpu") == pytest.approx(on_gpu, rel=1e-2)
    assert loss("run.device=cpu") == loss("run.device=cpu", "train.micro_batch=32")
    assert loss("train.batch=20", program=EMULATED) == pytest.approx(on_gpu, rel=1e-4)
