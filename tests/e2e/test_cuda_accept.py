"""tests/gpu/accept.sh, which is for machines with a GPU, against the emulated one."""

import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, environment

pytestmark = pytest.mark.slow


def accept(**variables):
    """Its status, and the report's verdict on each check."""
    Path("carried/tests").mkdir(parents=True)
    Path("carried/stint").symlink_to(BUILD / "stint-emulated")
    for name in ("test_ops_layers", "test_ops_tokens"):
        Path("carried/tests", name).symlink_to(BUILD / f"tests/{name}_emulated")

    # Only Debian's own programs: NVIDIA's tools and PyTorch cannot use an emulated GPU.
    env = environment(PATH="/usr/bin:/bin", PYTHON="false", ACCEPT_SECONDS=3000, **variables)
    done = subprocess.run([ROOT / "tests/gpu/accept.sh", "carried", "report.txt"], env=env)

    summary = Path("report.txt").read_text().split("\n\n")[0].splitlines()
    return done.returncode, {line.split(" s  ")[1]: line.split()[0] for line in summary}


def test_it_passes_on_a_good_gpu():
    status, verdicts = accept(STINT_EMULATED_GPUS=2, CUDA_VISIBLE_DEVICES="0,1")

    assert status == 0, Path("report.txt").read_text()
    assert verdicts["vit on two ranks against one"] == verdicts["exact resume in fp16"] == "passed"
    assert verdicts["exact resume of a small resnet"] == "passed"
    assert verdicts["resnet50 beside eager PyTorch (no PyTorch with CUDA)"] == "skipped"
    assert verdicts["cnn at 3 times the speed of eager PyTorch (no PyTorch with CUDA)"] == "skipped"
    assert "through NCCL" in Path("report.txt").read_text()


def test_it_goes_on_past_failures():
    status, verdicts = accept(STINT_EMULATED_GPUS=0)

    assert status == 1
    assert verdicts["making data"] == "passed"
    for title in ("every operation against the reference", "training in bf16", "timed plans"):
        assert verdicts[title] == "FAILED"
    assert verdicts["cnn on two ranks against one"] == verdicts["exact resume in fp32"] == "FAILED"
