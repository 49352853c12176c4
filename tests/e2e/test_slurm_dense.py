"""A segmentation run on the private Slurm."""

import pytest

from dense import blobs, groups_of, save_groups, unet_run
from harness import ROOT, stint
from private_slurm import private_cluster
from slurm_training import STEPS, assert_finished_like, freeze, parking

pytestmark = pytest.mark.slow


def test_a_preempted_segmentation_ends_with_the_same_bits(tmp_path):
    save_groups("set.h5", [blobs((9 + seed, 12, 10), seed) for seed in range(8)])
    config = unet_run(
        {"train": groups_of("set.h5", "DHW"), "split": {"val": 2}, "standardize_by": "sample"},
        augment={"patch": 8, "flip": True},
        train={"steps": STEPS, "batch": 2, "micro_batch": 1},
        checkpoint={"every_steps": 5},
    )
    stint("train", config, "run.dir=unbroken")

    with private_cluster("cluster") as cluster:
        job = cluster.submit(ROOT / "jobs/train.sbatch", config, env=parking(cluster))
        freeze(job)
        cluster.preempt()
        job.assert_ends("COMPLETED", restarts=1)
    assert [own["ranks"] for own in assert_finished_like(tmp_path / "unbroken")] == [2, 2]
