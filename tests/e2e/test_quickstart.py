"""Which GPUs jobs/quickstart.sh builds for, and its progress, with stand-ins for the tools."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, environment
from private_slurm import write_script


def quickstart(gpus="exit 9", **variables):
    """The options that CMake was given, and what the script said."""
    shutil.copytree(ROOT / "jobs", "jobs")
    write_script("build/stint")
    write_script("bin/dpkg-query", "echo installed")
    write_script("bin/nvidia-smi", gpus)
    write_script(
        "bin/cmake",
        '[[ $1 == --build ]] || exec echo "$*" >options',
        "for n in $(seq 100); do printf '[%3d%%] Building\\n' $n; done; echo a warning",
    )
    env = environment(**{"CUDAARCHS": "", "FASHION_MNIST": ".", **variables})
    env["PATH"] = f"{Path('bin').resolve()}:{env['PATH']}"
    done = subprocess.run("jobs/quickstart.sh", env=env, capture_output=True, text=True, check=True)
    return Path("options").read_text().split()[4:], done.stderr


@pytest.mark.parametrize("gpus", ["exit 127", "echo No devices were found; exit 6"])
def test_without_a_gpu_it_builds_for_none_and_says_how_to_build_for_a_cluster(gpus):
    options, said = quickstart(gpus)
    assert options == ["-DSTINT_CUDA=OFF"] and "CUDAARCHS=90 jobs/quickstart.sh" in said
    assert said.count("% after") == 20 and "a warning" in said


def test_it_builds_for_the_gpus_that_are_there():
    options, _ = quickstart("printf '9.0\\n8.6\\n9.0\\n'")
    assert options == ["-USTINT_CUDA", "-DCMAKE_CUDA_ARCHITECTURES=86-real;90-real"]


def test_it_builds_for_the_gpus_that_are_named():
    options, _ = quickstart(CUDAARCHS="80;90")
    assert options == ["-DSTINT_CUDA=ON", "-DCMAKE_CUDA_ARCHITECTURES=80;90"]


def test_a_build_for_gpus_stays_one():
    Path("build").mkdir()
    Path("build/CMakeCache.txt").write_text("STINT_CUDA:BOOL=ON\n")
    assert quickstart()[0] == []
