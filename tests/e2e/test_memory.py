"""The memory that `stint check` names is enough, and a run keeps within what it is granted."""

import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from harness import STINT, assert_same_bits, refusal, stint, write_config

pytestmark = pytest.mark.slow


def granted(mebibytes):
    return {"SLURMD_NODENAME": "n1", "SLURM_MEM_PER_NODE": mebibytes}


def train(*words, env=None):
    """Its peak memory in MiB, and its log."""
    timed = ["--format=%M", "--output=peak", STINT, "train", *words]
    log = stint(*timed, program="/usr/bin/time", env=env).stderr
    return int(Path("peak").read_text()) / 1024, log


def advice(*words):
    return int(re.search(r"--mem=(\d+)M", stint("check", *words).stdout)[1])


@pytest.fixture(scope="module")
def much_data(tmp_path_factory):
    """300 MiB of samples, which an epoch reads once."""
    folder = tmp_path_factory.mktemp("much")
    with h5py.File(folder / "data.h5", "w") as file:
        file["x"] = (
            np.random.default_rng(0)
            .integers(0, 256, (1200, 256, 256, 1), np.uint8)
            .repeat(4, axis=0)
        )
        file["y"] = np.arange(4800) % 2
    yield write_config(
        folder / "net.yaml",
        run={"dir": "run", "device": "cpu", "threads": 2},
        data={"train": {"path": folder / "data.h5"}, "split": {"val": 0.1}},
        model={"name": "mlp", "hidden": []},
        train={"epochs": 1, "batch": 32},
        optimizer={"lr": 1e-5},
    )
    (folder / "data.h5").unlink()


@pytest.fixture
def large_model(toy):
    keys = ["model.name=mlp", "model.hidden=[4000,4000]", "optimizer.lr=1e-4"]
    return [
        toy,
        *keys,
        "train.steps=3",
        "train.micro_batch=16",
        "checkpoint.every_steps=1",
        "run.threads=2",
    ]


def test_the_cache_shrinks_to_the_grant_and_changes_nothing_else(much_data):
    free, _ = train(much_data, "run.dir=free")
    assert 300 < free < advice(much_data) < 2 * free

    peak, log = train(much_data, env=granted(280))
    assert peak < 280 and "its cache of samples shrinks" in log
    assert f"--mem={advice(much_data)}M" in log
    assert_same_bits("free", "run")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["data"]["cache"] == 2**30


def test_a_model_fits_what_check_names_and_with_less_computes_fewer_slots_at_once(large_model):
    enough = advice(*large_model)
    peak, log = train(*large_model, "run.dir=free", env=granted(enough))
    assert peak < enough < 3 * peak and "each rank has" not in log

    peak, log = train(*large_model, env=granted(475))
    assert peak < 475 and "slots 1 at a time, not 2" in log
    assert_same_bits("free", "run")


@pytest.mark.parametrize(
    "env",
    [
        granted(280),
        {"SLURMD_NODENAME": "n1", "SLURM_MEM_PER_CPU": 140, "SLURM_CPUS_ON_NODE": 2},
    ],
)
def test_a_run_that_cannot_fit_is_refused_with_the_memory_to_ask_for(large_model, env):
    assert f"submit it with --mem={advice(*large_model)}M" in refusal(
        "train", *large_model, env=env
    )
    assert not Path("run").exists()


def test_ranks_share_their_nodes_grant(toy):
    stint("train", toy, "train.steps=1", "run.dir=alone", env=granted(70))
    assert "--mem=" in refusal("train", toy, ranks=2, env=granted(70))


@pytest.mark.parametrize("env", [granted(0), {"SLURM_MEM_PER_NODE": 1}], ids=["all", "salloc"])
def test_what_is_no_limit_here_refuses_nothing(toy, env):
    assert "each rank has" not in stint("train", toy, "train.steps=1", env=env).stderr
