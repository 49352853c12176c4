"""Training on the emulated GPU: the back end's own code, kernels included, without a device."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from emulated import EMULATED, train, write_tiny_run
from harness import (
    ROOT,
    assert_same_bits,
    datasets,
    status_of,
    stint,
    toy_images,
    write_config,
    write_shard,
)

pytestmark = pytest.mark.slow

# Over a whole run: rounding may tip a ReLU or a pool, and such a difference grows.
FP32_DRIFT = 5e-3


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_run(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def unbroken(tiny):
    """Gives the folder of a run on one GPU in some precision, which is trained only once."""

    def folder_of(precision):
        run = tiny.parent / precision
        if not run.exists():
            train(tiny, f"run.dir={run}", f"train.precision={precision}")
        return run

    return folder_of


@pytest.fixture(scope="module")
def on_cpu(tiny):
    stint("train", tiny, f"run.dir={tiny.parent / 'cpu'}", "run.device=cpu")
    return tiny.parent / "cpu"


def metric(run, name):
    return datasets(Path(run) / "metrics.h5")[name]


def assert_close(run, reference, tolerance):
    for name in ("train/loss", "val/loss"):
        np.testing.assert_allclose(metric(run, name), metric(reference, name), atol=tolerance)

    ours, theirs = datasets(Path(run) / "last.h5"), datasets(Path(reference) / "last.h5")
    weights = [name for name in theirs if name.startswith("model/")]
    assert weights
    for name in weights:
        np.testing.assert_allclose(ours[name], theirs[name], atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("precision", "at_first", "in_the_end"),
    [("fp32", 1e-5, FP32_DRIFT), ("tf32", 5e-3, 0.15), ("bf16", 3e-2, 0.15), ("fp16", 5e-3, 0.15)],
)
def test_the_gpu_agrees_with_the_cpu(unbroken, on_cpu, precision, at_first, in_the_end):
    ours, theirs = metric(unbroken(precision), "train/loss"), metric(on_cpu, "train/loss")

    np.testing.assert_allclose(ours[:2], theirs[:2], atol=at_first)
    assert_close(unbroken(precision), on_cpu, in_the_end)


@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16", "fp16"])
def test_each_precision_learns(unbroken, precision):
    losses = metric(unbroken(precision), "train/loss")
    assert losses[-3:].mean() < 0.7 * losses[0]


def test_each_precision_rounds_in_its_own_way(unbroken):
    digests = {status_of(unbroken(name))["digest"] for name in ("fp32", "tf32", "bf16", "fp16")}
    assert len(digests) == 4


@pytest.mark.parametrize(("ranks", "precision"), [(2, "fp32"), (3, "fp16"), (6, "bf16")])
def test_ranks_keep_the_bits_through_nccl(tiny, unbroken, ranks, precision):
    done = train(tiny, f"train.precision={precision}", ranks=ranks)

    assert "through NCCL" in done.stderr
    assert_same_bits("run", unbroken(precision))
    for counts in done.counts:
        assert counts["graph launches"] > 0 and counts["nccl destroyed"] == 1
        assert "nccl reductions" not in counts


@pytest.mark.parametrize(("ranks", "gpus"), [(2, 1), (3, 2)])
def test_ranks_that_share_a_gpu_keep_the_bits_through_mpi(tiny, unbroken, ranks, gpus):
    done = train(tiny, ranks=ranks, gpus=gpus)

    assert "through MPI" in done.stderr
    assert not any("nccl starts" in counts for counts in done.counts)
    assert_same_bits("run", unbroken("fp32"))


@pytest.mark.parametrize("gpus", [1, 2])
def test_all_reduce_is_close(tiny, on_cpu, gpus):
    done = train(tiny, "train.exact=false", ranks=2, gpus=gpus)

    assert ("nccl reductions" in done.counts[0]) == (gpus == 2)
    assert_close("run", on_cpu, FP32_DRIFT)


@pytest.fixture(params=["resnet", "vit"])
def miniature(request, tiny):
    """The config of a model with every kind of layer in its family, dropout and AdamW."""
    model = yaml.safe_load((ROOT / f"tests/gpu/{request.param}.yaml").read_text())
    return write_config("miniature.yaml", **{**yaml.safe_load(tiny.read_text()), **model})


def test_real_models_agree_with_the_cpu(miniature):
    stint("train", miniature, "run.dir=cpu", "run.device=cpu", "train.epochs=1")
    train(miniature, "train.epochs=1")

    assert_close("run", "cpu", 1e-4)


def test_real_models_keep_the_bits_across_ranks_and_a_stop(miniature):
    arguments = ["train.precision=bf16", "train.epochs=1"]
    train(miniature, *arguments, "run.dir=whole")
    train(miniature, *arguments, "--stop-after", 5, ranks=2, status=75)
    train(miniature, *arguments)

    assert_same_bits("run", "whole")


def scaler_of(run):
    with h5py.File(Path(run) / "last.h5") as file:
        return file.attrs["loss_scale"], file.attrs["loss_scale_steps"]


def test_stops_keep_the_bits_and_the_loss_scale(tiny, unbroken):
    train(tiny, "train.precision=fp16", "--stop-after", 5, status=75)
    assert scaler_of("run")[1] > 0
    train(tiny, "train.precision=fp16", "--stop-after", 4, ranks=2, status=75)
    train(tiny, "train.precision=fp16")

    assert_same_bits("run", unbroken("fp16"))
    assert scaler_of("run") == scaler_of(unbroken("fp16"))


def test_an_overflow_skips_its_step_and_the_lower_scale_outlasts_a_stop(tiny):
    """For one sample that is 1 from its target, the gradient times the first scale exceeds fp16."""
    images, labels = toy_images(40, shape=(8, 8, 1), classes=2)
    write_shard("real.h5", images, labels[:, None].astype(np.float32) + 0.5)
    arguments = ["data.train.path=real.h5", "data.val.path=real.h5", "optimizer.lr=1e-4"]
    arguments += ["train.precision=fp16", "train.steps=12", "train.batch=1", "train.micro_batch=1"]

    train(tiny, *arguments, "--stop-after", 1, status=75)
    train(tiny, *arguments, "--stop-after", 1, "optimizer.lr=1", "run.dir=bold", status=75)
    assert scaler_of("run") == (32768, 0)
    assert status_of("run")["digest"] == status_of("bold")["digest"]

    train(tiny, *arguments, ranks=2)
    train(tiny, *arguments, "run.dir=whole")
    assert status_of("run")["digest"] != status_of("bold")["digest"]
    assert_same_bits("run", "whole")


def test_timed_plans_last_for_the_run(tiny):
    first = train(tiny, "train.autotune=true", "--stop-after", 3, status=75)
    second = train(tiny, "train.autotune=true", "--stop-after", 3, status=75)

    assert first.counts[0]["captures"] > second.counts[0]["captures"]


def test_a_checkpoint_moves_between_cpu_and_gpu(tiny, on_cpu):
    stint("train", tiny, "run.device=cpu", "--stop-after", 4, status=75)
    there = train(tiny, "run.device=cuda", "--stop-after", 4, status=75)
    back = stint("train", tiny, "run.device=cpu")

    assert "Emulated GPU" in there.stderr and "bits" in there.stderr
    assert "Emulated GPU" in back.stderr and "bits" in back.stderr
    assert_close("run", on_cpu, FP32_DRIFT)


def test_a_step_is_one_launch_with_no_allocation_and_the_gpu_never_idles(tiny):
    (short,) = train(tiny, "run.dir=short", "train.batch=4", "train.steps=6").counts
    (long,) = train(tiny, "run.dir=long", "train.batch=4", "train.steps=16").counts

    assert long["graph launches"] - short["graph launches"] == 10
    for name in ("launches", "captures", "allocations", "idle"):
        assert long[name] == short[name], name


def test_validation_keeps_the_steps_graphs(tiny):
    (counts,) = train(tiny, "train.steps=10", "eval.every_steps=3").counts

    assert len(metric("run", "val/loss")) == 4
    assert (counts["captures"], counts["graph launches"]) == (2, 8)


def on_nodes(*nodes):
    return {"ranks": len(nodes), "each_rank": [{"STINT_EMULATED_NODE": node} for node in nodes]}


@pytest.mark.parametrize(
    ("nodes", "gpus"),
    [((0, 0, 1, 1), 4), ((0, 1, 0, 1, 0), 5), ((0, 1, 2, 2, 1, 0), 6), ((0, 1, 1, 0, 1), 1)],
)
def test_any_placement_on_nodes_keeps_the_bits(tiny, unbroken, nodes, gpus):
    train(tiny, gpus=gpus, **on_nodes(*nodes))
    assert_same_bits("run", unbroken("fp32"))


@pytest.mark.parametrize("nodes", [(0, 0, 1, 1), (0, 1, 0, 1), (0, 1, 1, 0, 0, 1, 0, 1)])
def test_each_gradient_goes_between_two_nodes_once_each_way(tiny, nodes):
    done = train(tiny, "train.steps=1", "train.batch=32", **on_nodes(*nodes))
    state = datasets("run/last.h5")
    floats = sum(values.size for name, values in state.items() if name.startswith("model/"))
    between = sum(
        counts.get(f"floats to {peer}", 0)
        for counts in done.counts
        for peer, node in enumerate(nodes)
        if node != nodes[counts["rank"]]
    )

    assert between == pytest.approx(2 * floats, rel=0.02)


def test_plans_that_do_not_repeat_are_passed_over_and_the_run_says_so(tiny):
    options = {"env": {"STAND_IN_UNREPEATABLE": 1}}
    said = train(tiny, "train.steps=4", "run.dir=whole", **options).stderr
    train(tiny, "train.steps=4", "--stop-after", 1, status=75, **options)
    resumed = train(tiny, "train.steps=4", ranks=2, **options).stderr
    record = json.loads(Path("run/plans.json").read_text())

    assert "whose bits differ from run to run" in said and "plans" not in resumed
    assert record["unrepeatable"].keys() == record["plans"].keys()
    assert_same_bits("run", "whole")


def test_a_gpu_that_is_unsafe_on_several_streams_gets_one_and_keeps_the_bits(tiny, unbroken):
    def workers(capability, cublas):
        env = {"STINT_EMULATED_SM": capability, "STAND_IN_CUBLAS_VERSION": cublas}
        shown = stint("bench", tiny, "--seconds", 0, program=EMULATED, env=env).stdout
        return int(re.search(r"of (\d+) worker", shown)[1])

    assert [workers(10, 130201), workers(10, 130300), workers(9, 130201)] == [1, 5, 5]
    env = {"STINT_EMULATED_SM": 10, "STAND_IN_CUBLAS_VERSION": 130100}
    assert "one stream" in train(tiny, env=env).stderr
    assert_same_bits("run", unbroken("fp32"))


def test_divergence_reaches_the_loss(tiny):
    assert "diverged" in train(tiny, "optimizer.lr=1e30", ranks=2, status=3).stderr


def test_a_model_that_does_not_fit_is_told_what_would(tiny):
    arguments = ["train.batch=120", "train.steps=1"]
    too_large = train(
        tiny, *arguments, "train.micro_batch=120", env={"STINT_EMULATED_MEMORY": 1e6}, status=2
    )
    needed = int(re.search(r"\((\d+) bytes\)", too_large.stderr)[1])

    memory = {"STINT_EMULATED_MEMORY": needed * 1.1}
    refused = train(tiny, *arguments, "train.micro_batch=120", env=memory, status=2)
    advice = re.search(r"(train.micro_batch=\d+) would fit", refused.stderr)[1]
    train(tiny, *arguments, advice, env=memory)
