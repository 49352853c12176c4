"""Runs stint on the emulated GPU of tests/cuda/."""

import json
from pathlib import Path

from harness import BUILD, stint, toy_images, write_config, write_shard

EMULATED = BUILD / "stint-emulated"


def write_tiny_run(folder):
    """The config of a cnn small enough to emulate: 2 epochs of 6 steps, each of 5 slots."""
    shape = (8, 8, 1)
    write_shard(folder / "train/shard-00000.h5", *toy_images(120, seed=1, shape=shape))
    write_shard(folder / "val/shard-00000.h5", *toy_images(27, seed=2, shape=shape))
    return write_config(
        folder / "tiny.yaml",
        run={"dir": "run", "threads": 1},
        data={"train": {"path": folder / "train"}, "val": {"path": folder / "val"}},
        model={"name": "cnn"},
        train={"epochs": 2, "batch": 20, "micro_batch": 4, "precision": "fp32"},
        optimizer={"lr": 0.02, "momentum": 0.9, "nesterov": True, "weight_decay": 5e-4},
        schedule={"name": "cosine", "warmup_steps": 2},
    )


def train(
    config, *arguments, ranks=1, gpus=None, env=None, each_rank=None, program=EMULATED, **options
):
    """Trains with a GPU for each rank, or with `gpus`. `each_rank` gives each rank's own variables.

    The result has `counts`: what the emulator counted, for each rank."""
    report = Path("emulator.jsonl").resolve()
    report.unlink(missing_ok=True)
    env = {
        "STINT_EMULATED_GPUS": ranks if gpus is None else gpus,
        "STINT_EMULATED_BUCKET": 100_000,
        "STINT_EMULATED_REPORT": report,
        "CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7",
        **(env or {}),
    }
    program = launcher_of(each_rank) if each_rank else program

    done = stint("train", config, *arguments, ranks=ranks, env=env, program=program, **options)
    assert "emulator: " not in done.stderr, done.stderr
    lines = report.read_text().splitlines() if report.exists() else []
    done.counts = sorted(map(json.loads, lines), key=lambda counts: counts["rank"])
    return done


def launcher_of(each_rank):
    cases = "".join(
        f"{rank}) export {name}='{value}' ;;&\n"
        for rank, variables in enumerate(each_rank)
        for name, value in variables.items()
    )
    script = Path("rank.sh").resolve()
    script.write_text(
        f'#!/bin/bash\ncase $OMPI_COMM_WORLD_RANK in\n{cases}esac\nexec "{EMULATED}" "$@"\n'
    )
    script.chmod(0o755)
    return script
