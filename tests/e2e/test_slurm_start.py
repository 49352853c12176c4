"""The ranks' start under srun."""

import pytest

from harness import BUILD, assert_same_bits
from private_slurm import SLURMS, private_cluster

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("slurm", SLURMS)
def test_no_message_reaches_a_rank_that_is_still_starting(toy, unbroken, tmp_path, slurm):
    with private_cluster(tmp_path / "cluster", slurm=slurm) as cluster:
        preload = f"LD_PRELOAD={BUILD}/tests/dawdle.so {cluster.env.get('LD_PRELOAD', '')}"
        srun = ["srun", "--nodes=2", "--mpi=pmix", "--kill-on-bad-exit"]
        cluster.run(*srun, "env", preload, "stint", "train", toy)
    assert_same_bits("run", unbroken)
