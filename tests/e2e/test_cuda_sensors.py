"""The GPUs' sensors, on emulated GPUs and a stand-in for NVML."""

import os
from pathlib import Path

import pytest

from emulated import train, write_tiny_run
from harness import BUILD, datasets, status_of

SENSORS = {"gpu_use": 0.3, "gpu_memory": 4e9, "gpu_power": 301.5, "gpu_temperature": 43}


def train_with_nvml(ranks=1, **env):
    """On GPUs 1 and 3. Returns what stint printed, and the first row of the stream `system`."""
    Path("libnvidia-ml.so.1").symlink_to(BUILD / "tests/nvml.so")
    path = os.pathsep.join([os.getcwd(), os.environ.get("LD_LIBRARY_PATH", "")])
    env = {"LD_LIBRARY_PATH": path, "CUDA_VISIBLE_DEVICES": "1,3", **env}

    done = train(write_tiny_run(Path()), "train.steps=1", ranks=ranks, gpus=4, env=env)
    columns = datasets("run/metrics.h5")
    return done.stderr, {name[7:]: columns[name][0] for name in columns if name[:7] == "system/"}


def test_the_sensors_of_the_gpus_in_use_are_recorded():
    _, row = train_with_nvml(ranks=2)

    assert {name: row[name] for name in SENSORS} == pytest.approx(SENSORS)
    assert status_of("run")["stints"][0]["gpus"] == [
        f"GPU-67707520-3{number}00-0000-0000-000000000000" for number in (1, 3)
    ]


def test_a_sensor_that_a_gpu_lacks_is_left_out():
    _, row = train_with_nvml(NVML_FAULT="use")

    assert "gpu_use" not in row and row["gpu_power"] == 201


def test_training_goes_on_without_nvml():
    printed, row = train_with_nvml(NVML_FAULT="start")

    assert "will not be recorded: NVML does not start" in printed
    assert set(row) == {"step", "host_memory"}
