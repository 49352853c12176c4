"""A toy run of three tasks that differ in their targets, their inputs' type and their size."""

import numpy as np

from harness import toy_images, write_config, write_shard

SHAPE = (8, 8, 1)
BATCH = 16
SLOTS = 4
CLASS_WEIGHTS = [0.3, 1, 2.5, 0.7]

# In the order of the config. Their training sets have 5, 2 and 3 whole batches.
OUTPUTS = {"kinds": 4, "level": 2, "marks": 3}
SAMPLES = {"kinds": 85, "level": 40, "marks": 50}
WEIGHTS = {"kinds": 1, "level": 0.5, "marks": 2}


def samples_of(task, count):
    images, labels = toy_images(count, seed=count, shape=SHAPE)
    noise = np.random.default_rng(count).normal(0, 1, (count, 2))
    return {
        "kinds": (images, labels),
        "level": (np.float32(images / 50 - 9), np.float32(10 * labels[:, None] + noise)),
        "marks": (255 - images, np.float32(labels[:, None] > np.arange(3))),
    }[task]


def write_tasks(folder):
    """Writes the data, a config of each task alone as TASK.yaml, and that of the run."""
    tasks = {}
    for task, count in SAMPLES.items():
        write_shard(folder / f"{task}-train.h5", *samples_of(task, count))
        write_shard(folder / f"{task}-val.h5", *samples_of(task, 21))
        tasks[task] = {
            "data": {name: {"path": folder / f"{task}-{name}.h5"} for name in ("train", "val")}
        }
    tasks["kinds"] |= {"loss": {"class_weights": CLASS_WEIGHTS}, "augment": {"flip": True}}
    tasks["level"] |= {"loss": {"name": "huber"}}
    tasks["marks"] |= {"loss": {"name": "binary_cross_entropy"}}

    shared = {
        "run": {"dir": "run", "device": "cpu", "threads": 1},
        "model": {"name": "cnn"},
        "train": {"steps": 7, "batch": BATCH, "micro_batch": BATCH // SLOTS},
        "schedule": {"name": "constant"},
    }
    for task, own in tasks.items():
        write_config(folder / f"{task}.yaml", **shared, **own)
        own["weight"] = WEIGHTS[task]
    return write_config(folder / "tasks.yaml", **shared, tasks=tasks)


def tasks_by_step(metrics):
    """The tasks that each step took, from the datasets of a run's metrics.h5."""
    idle = np.full(len(metrics["train/step"]), np.nan)
    taken = np.isfinite([metrics.get(f"train/{task}.loss", idle) for task in SAMPLES])
    return [[task for task, took in zip(SAMPLES, row) if took] for row in taken.T]
