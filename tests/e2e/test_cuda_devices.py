"""Which device a rank takes, and how a stint ends when a GPU or NCCL fails."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

from emulated import train, write_tiny_run
from harness import BUILD, STINT, assert_same_bits, refusal, status_of, stint

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_run(tmp_path_factory.mktemp("tiny"))


def seeing(*lists):
    return [{"CUDA_VISIBLE_DEVICES": gpus} for gpus in lists]


def message_of(done):
    return [line for line in done.stderr.splitlines() if line.startswith("stint: ")][-1]


def test_without_a_gpu_auto_trains_on_the_cpu_and_loads_nothing_of_nvidias(tiny):
    done = stint("train", tiny, "train.steps=1", env={**NO_GPU, "LD_DEBUG": "files"})

    assert re.search(r"device cpu, .*: .*(driver|CUDA_VISIBLE_DEVICES)", done.stderr)
    assert "file=libc.so" in done.stderr
    assert not re.search(r"file=lib(cudnn|cublas|nccl|cudart|nvrtc)", done.stderr)


def test_cuda_without_a_gpu_is_refused(tiny):
    message = refusal("train", tiny, "run.device=cuda", env=NO_GPU)
    assert re.search("run.device is cuda, but .*(driver|GPU).*run.device=cpu", message)


@pytest.mark.parametrize(
    "grant", ["SLURM_GPUS_ON_NODE=4", "SLURM_JOB_GPUS=0", "SLURM_GPUS_PER_NODE=a100:2"]
)
def test_a_job_that_cannot_use_its_gpus_fails_unless_it_asks_for_the_cpu(tiny, grant):
    env = {**NO_GPU, **dict([grant.split("=")])}

    assert f"was given GPUs ({grant})" in refusal("train", tiny, env=env)
    stint("train", tiny, "train.steps=1", "run.device=cpu", env=env)


def test_a_job_of_no_gpus_trains_on_the_cpu(tiny):
    done = stint("train", tiny, "train.steps=1", env={**NO_GPU, "SLURM_GPUS_PER_NODE": "a100:0"})
    assert "device cpu" in done.stderr


def device_code():
    """For each fat binary in stint, its entries as in CMAKE_CUDA_ARCHITECTURES."""
    subprocess.run(["objcopy", "-Obinary", "-j.nv_fatbin", STINT, "fatbin"], check=True)
    section = Path("fatbin").read_bytes()

    for start in re.finditer(b"\x50\xed\x55\xba\x01\x00\x10\x00", section):
        place = start.end() + 8
        end = place + struct.unpack_from("<Q", section, start.end())[0]
        entries = set()
        while place < end:
            kind, header, size, architecture = struct.unpack_from("<H2xIQ12xI", section, place)
            entries.add(f"{architecture}-{'virtual' if kind == 1 else 'real'}")
            place += header + size
        yield entries


def test_the_binary_has_code_for_each_architecture_of_the_build():
    cache = (BUILD / "CMakeCache.txt").read_text()
    wanted = set()
    for name in re.search("^CMAKE_CUDA_ARCHITECTURES:.*=(.*)", cache, re.M)[1].split(";"):
        wanted |= {name} if "-" in name else {f"{name}-real", f"{name}-virtual"}

    found = list(device_code())
    assert len(found) >= 10 and all(entries == wanted for entries in found)


def test_each_kernel_has_the_name_that_the_sanitizer_is_told_to_check():
    symbols = subprocess.check_output(["nm", STINT], text=True)
    launchers = re.findall(r"__device_stub_+(\w+)", symbols)

    assert launchers and all("stint" in name for name in launchers)


def test_the_binary_links_no_library_of_nvidias():
    needed = subprocess.run(["readelf", "-d", STINT], check=True, capture_output=True).stdout
    assert b"libc.so" in needed and not re.search(rb"lib(cu|nccl|nv)", needed)


def test_auto_takes_the_gpu_and_says_that_others_idle(tiny):
    said = train(tiny, "train.steps=1", gpus=4).stderr
    assert "device cuda, Emulated GPU (sm_90" in said
    assert "took GPU 0 of 4 visible; a rank for each would use them all" in said


def test_the_cpu_can_be_asked_for(tiny):
    done = train(tiny, "train.steps=1", "run.device=cpu")
    assert "run.device is cpu" in done.stderr and not done.counts


def test_a_gpu_that_the_build_has_no_code_for_is_named(tiny):
    done = train(tiny, env={"STINT_EMULATED_FAULT": "probes:1"}, status=2)
    assert re.search("no code for the Emulated GPU .sm_90.*ARCHITECTURES", message_of(done))


def test_a_missing_library_is_named(tiny):
    """The loader finds this file first, and cannot load it."""
    Path("emulated").mkdir()
    Path("emulated/libcudnn.so.9").write_text("not a library")
    Path("stint").write_bytes((BUILD / "stint-emulated").read_bytes())
    Path("stint").chmod(0o755)

    message = refusal("train", tiny, program=Path("stint").resolve())
    assert re.search("cannot load libcudnn.so.9.*LD_LIBRARY_PATH", message)


def test_a_wrong_timeout_is_refused(tiny):
    done = train(tiny, env={"STINT_GPU_TIMEOUT": "10m"}, status=2)
    assert "STINT_GPU_TIMEOUT is '10m'" in message_of(done)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("visible", "taken"),
    [
        pytest.param(["0,1,2,3"] * 3, [0, 1, 2], id="all visible"),
        pytest.param(["3", "0", "2"], [3, 0, 2], id="one per task"),
        pytest.param(["0,1", "2,3", "0,1", "2,3"], [0, 2, 1, 3], id="closest, tasks in turn"),
        pytest.param(["1", "1", "2"], [1, 1, 2], id="two tasks on one"),
    ],
)
def test_each_rank_takes_its_gpu_under_each_binding(tiny, visible, taken):
    done = train(tiny, "train.steps=1", ranks=len(visible), gpus=4, each_rank=seeing(*visible))

    assert [counts["gpu"] for counts in done.counts] == taken
    assert ("through NCCL" in done.stderr) == (len(set(taken)) == len(taken))


@pytest.mark.slow
def test_ranks_auto_starts_one_for_each_gpu(tiny):
    done = train(tiny, "train.steps=1", "--ranks", "auto", gpus=2)
    assert [counts["gpu"] for counts in done.counts if "gpu" in counts] == [0, 1]


@pytest.mark.slow
def test_one_rank_without_a_gpu_stops_all(tiny):
    done = train(tiny, ranks=2, each_rank=seeing("0", ""), status=2)
    assert re.search("rank 1 on .*other ranks have GPUs", message_of(done))


def fault_on_rank_1(fault):
    return [{}, {"STINT_EMULATED_FAULT": fault}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("nccl starts:1", "ncclCommInitRankConfig: unhandled system error; no usable network"),
        ("nccl exchanges:1", "NCCL failed in"),
        ("nccl exchanges:40", "NCCL failed in"),
        ("launches:100", "too many resources"),
        ("work:1000", "illegal memory access"),
    ],
)
def test_a_failure_on_one_rank_ends_all_with_its_cause(tiny, fault, words):
    """No rank waits for the deadline, which is longer than the test's."""
    done = train(tiny, ranks=2, each_rank=fault_on_rank_1(fault), status=1)

    assert "rank 1 on" in message_of(done) and words in message_of(done)
    assert [counts.get("nccl aborted") for counts in done.counts] == [1, 1]


@pytest.mark.slow
def test_a_failure_ends_ranks_that_share_a_gpu(tiny):
    done = train(tiny, ranks=2, gpus=1, each_rank=fault_on_rank_1("work:1000"), status=1)
    assert re.search("rank 1 on .*illegal memory access", message_of(done))


@pytest.mark.slow
def test_an_exchange_that_hangs_ends_at_the_deadline(tiny):
    faults = fault_on_rank_1("nccl stalls:40")
    done = train(tiny, ranks=2, each_rank=faults, env={"STINT_GPU_TIMEOUT": 3}, status=1)

    assert "gave up after 3 s" in message_of(done)
    assert [counts.get("nccl aborted") for counts in done.counts] == [1, 1]


@pytest.mark.slow
def test_a_run_goes_on_after_a_failure_to_the_same_bits(tiny):
    arguments = ["train.steps=8", "checkpoint.every_steps=2"]
    train(tiny, *arguments, "run.dir=whole")
    train(tiny, *arguments, ranks=2, each_rank=fault_on_rank_1("nccl exchanges:40"), status=1)
    assert status_of("run")["state"] == "failed"

    assert "resuming" in train(tiny, *arguments, ranks=2).stderr
    assert_same_bits("run", "whole")
