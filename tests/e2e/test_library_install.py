"""The installed library, after its prefix has been moved, and the example of docs/example/."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, assert_same_bits, datasets, status_of, stint
from private_slurm import TRAIN, private_cluster

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "docs/example"
CONFIG = EXAMPLE / "example.yaml"
STRICT = "-Wall -Wextra -Wpedantic -Werror"


def shell(line, **options):
    done = subprocess.run(line, shell=True, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shell(f"cmake --install {BUILD} --prefix {folder}/first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def compile_with_pkg_config(prefix):
    env = os.environ | {"PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig")))}
    return lambda line: shell(f"{line} {STRICT} $(pkg-config --cflags --libs stint)", env=env)


@pytest.fixture(scope="module")
def example(prefix, compile_with_pkg_config):
    compile_with_pkg_config(f"cc -std=c11 -o {prefix.parent}/example {EXAMPLE}/example.c")
    return prefix.parent / "example"


@pytest.fixture(scope="module")
def whole(example):
    stint("train", CONFIG, "run.device=cpu", program=example, cwd=example.parent)
    return example.parent / "runs/example"


def test_the_example_builds_both_ways_and_learns(prefix, whole):
    shell(f"cmake -S {EXAMPLE} -B build -DCMAKE_PREFIX_PATH={prefix} && cmake --build build")
    assert str(prefix) in re.search(r"libstint\.so\.1 => (\S+)", shell("ldd build/example"))[1]

    options = {"program": "build/example"}
    stint("train", CONFIG, "run.device=cpu", "--stop-after", 100, status=75, **options)
    stint("train", CONFIG, "run.device=cpu", "--ranks", 2, **options)
    assert_same_bits(whole, "runs/example")

    metrics = datasets(whole / "metrics.h5")
    assert metrics["val/accuracy"].max() > 0.9
    assert metrics["user/smooth_loss"].size == metrics["train/loss"].size


def test_the_job_script_runs_the_example_through_a_requeue(example, whole, tmp_path):
    with private_cluster(tmp_path / "cluster") as cluster:
        words = [TRAIN, CONFIG, "run.device=cpu", "--stop-after", "200"]
        job = cluster.submit("--nodes=2", *words, env={"STINT_PROGRAM": str(example)})
        job.assert_ends("COMPLETED", restarts=1)

    assert len(status_of("runs/example")["stints"]) == 2
    assert_same_bits(whole, "runs/example")


def test_it_exports_what_the_header_declares_and_nothing_else(prefix):
    header = re.sub(r"/\*.*?\*/", "", (prefix / "include/stint.h").read_text(), flags=re.S)
    library = next(prefix.rglob("libstint.so"))
    exported = re.findall(r" [^A] (\w+)", shell(f"nm -D --defined-only {library}"))

    assert sorted(exported) == sorted(re.findall(r"\b(stint_\w+)\((?!\*)", header))
    assert "[libstint.so.1]" in shell(f"readelf -d {library}")


def test_the_installed_program_needs_no_libstint_and_no_hdf5(prefix):
    assert not re.search("libstint|hdf5", shell(f"readelf -d {prefix}/bin/stint | grep NEEDED"))
    assert stint("--version", program=prefix / "bin/stint").stdout == stint("--version").stdout


def test_it_serves_cpp(compile_with_pkg_config):
    Path("own.cpp").write_text(
        """#include <stint.h>
        #include <cstdio>
        int main() {
            stint_hook hook{};
            hook.version = STINT_API_VERSION;
            hook.name = "quiet";
            hook.events = STINT_ON_STEP_END | STINT_ON_RUN_END;
            hook.call = [](stint_event *, void *) { return STINT_OK; };
            std::printf("stint %s\\n", stint_version());
            return stint_register_hook(&hook);
        }"""
    )
    compile_with_pkg_config("c++ -std=c++11 -o own own.cpp")
    assert shell("./own") == stint("--version").stdout
