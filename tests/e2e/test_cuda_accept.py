"""tests/gpu/accept.sh and carry.sh, which are for machines with a GPU, against the emulated one."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import BUILD, ROOT, environment, stint

pytestmark = pytest.mark.slow

ACCEPT = ROOT / "tests/gpu/accept.sh"
WHEELS = {"libcudnn.so.9": "cudnn", "libcublasLt.so.*": "cu13", "libnccl.so.2": "nccl"}


def write_script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """A folder with the carried programs, which cannot find their libraries, and a Python whose
    packages have those."""
    folder = tmp_path_factory.mktemp("machine")
    install = ["cmake", "--install", BUILD, "--component", "carried-emulated"]
    subprocess.run([*install, "--prefix", folder / "carried"], check=True, capture_output=True)
    for program in list(folder.glob("carried/**/*emulated")):
        program.rename(program.with_name(program.name[: -len("-emulated")]))

    for pattern, wheel in WHEELS.items():
        (folder / "it's packages/nvidia" / wheel / "lib").mkdir(parents=True)
        (library,) = BUILD.glob(f"emulated/{pattern}")
        shutil.copy(library, folder / "it's packages/nvidia" / wheel / "lib")
    return folder


def variables_for(machine, **more):
    """Only Debian's own programs are on PATH: NVIDIA's tools cannot use an emulated GPU. PyTorch
    does not really compile, which would take minutes."""
    return {
        "PATH": f"{Path('tools').resolve()}:/usr/bin:/bin",
        "PYTHON": sys.executable,
        "PYTHONPATH": machine / "it's packages",
        "LD_LIBRARY_PATH": "",
        "TORCHDYNAMO_DISABLE": 1,
        "ACCEPT_SECONDS": 1000,
        **more,
    }


def verdicts_in(report):
    lines = re.findall(r"^(passed|skipped|FAILED) +\d+ s  (.*)", report, re.MULTILINE)
    return {name: verdict for verdict, name in lines}


def accept(machine, *flags, **variables):
    """Its status, the verdict on each part, and the report."""
    command = [ACCEPT, "--small", *flags, machine / "carried", "report.txt"]
    done = subprocess.run(command, env=environment(**variables_for(machine, **variables)))
    report = Path("report.txt").read_text()
    return done.returncode, verdicts_in(report), report


def parts():
    return subprocess.check_output([ACCEPT, "--list"], text=True).split()


def test_it_passes_from_a_carried_folder_with_the_libraries_of_wheels(machine):
    sanitizer = 'echo "sanitizer: $*"; while [[ $1 == --* ]]; do shift 2; done; exec "$@"'
    write_script(Path("tools/compute-sanitizer"), sanitizer)
    status, verdicts, report = accept(machine, STINT_EMULATED_GPUS=2, CUDA_VISIBLE_DEVICES="0,1")

    assert status == 0, report
    assert verdicts == dict.fromkeys(["machine", "data", *parts()], "passed")
    assert [*verdicts] == ["machine", "data", *parts()]
    assert "97662054 10256 images.idx" in report
    assert "through NCCL" in report and "--kernel-name kns=stint" in report
    for line in ("PyTorch, eager", "PyTorch, compiled", "stint, one-slot", "convolution  "):
        assert f"\n{line}" in report


def test_its_parts_come_in_the_order_of_what_they_teach_and_leave_out_no_operation():
    groups = [*dict.fromkeys(name.partition("-")[0] for name in parts())]
    programs = list(ROOT.glob("tests/unit/test_ops*.c"))

    assert groups == ["step", "nccl", "bench", "numerics", "bits", "operations", "sanitizer"]
    assert sum(name.startswith("operations-") for name in parts()) == len(programs)


def test_parts_run_alone_and_it_goes_on_past_failures(machine):
    only = "bits-vit,step,sanitizer-memcheck-cnn"
    status, verdicts, _ = accept(machine, "--only", only, STINT_EMULATED_GPUS=0)

    assert status == 1
    assert verdicts.pop("data") == "passed"
    assert verdicts.pop("sanitizer-memcheck-cnn (no compute-sanitizer)") == "skipped"
    failed = ["machine", "step-fp32", "step-tf32", "step-bf16", "step-fp16", "bits-vit"]
    assert verdicts == dict.fromkeys(failed, "FAILED")
    assert subprocess.run([ACCEPT, "--only", "bits-vat"]).returncode == 2


def test_a_timeout_is_a_failure_even_where_a_missing_tool_is_a_skip(machine):
    stubborn = "(trap '' TERM; exec flock $LOCK sleep 600) & wait"
    write_script(Path("tools/python"), f"[[ $2 == *torch* ]] || exit; {stubborn}")
    variables = {"PYTHON": "python", "ACCEPT_SECONDS": 2, "LOCK": Path("lock").resolve()}
    status, verdicts, _ = accept(machine, "--only", "bench-cnn", **variables)

    assert status == 1 and verdicts["bench-cnn (out of time)"] == "FAILED"
    assert subprocess.run(["flock", "--wait", "60", "lock", "true"]).returncode == 0


def test_the_report_is_written_as_it_goes(machine):
    waits = "echo so far, so good; until [[ -e $GO ]]; do sleep 0.1; done"
    write_script(Path("tools/compute-sanitizer"), waits)
    report, go = Path("report.txt"), Path("go").resolve()
    command = [ACCEPT, "--only", "sanitizer-memcheck-cnn", machine / "carried", report]

    with subprocess.Popen(command, env=environment(**variables_for(machine, GO=go))) as process:
        while process.poll() is None and not (report.exists() and "so good" in report.read_text()):
            time.sleep(0.1)
        so_far = report.read_text()
        go.touch()
    assert "so good" in so_far
    assert verdicts_in(so_far) == {"machine": "passed", "data": "passed"}


def test_doctor_prints_the_line_that_finds_the_wheels(machine):
    program, variables = machine / "carried/stint", variables_for(machine, LD_LIBRARY_PATH="/mine")
    done = stint("doctor", program=program, env=variables, status=2)
    (line,) = re.findall("^export .*", done.stdout, re.MULTILINE)

    assert "cannot load libcudnn.so.9" in done.stderr
    script = f'{line}; "$0" doctor && echo "$LD_LIBRARY_PATH"'
    after = stint("-c", script, program, program="bash", env=variables).stdout
    assert "Emulated GPU" in after and "for GPUs" not in after
    assert after.endswith("/nvidia/nccl/lib:/mine\n")


def test_doctor_takes_from_wheels_only_what_nothing_else_has(machine):
    program, nvidia = machine / "carried/stint", machine / "it's packages/nvidia"
    variables = variables_for(machine, LD_LIBRARY_PATH=f"{nvidia}/cudnn/lib:{nvidia}/cu13/lib")
    shown = stint("doctor", program=program, env=variables).stdout

    assert re.findall(r"nvidia/(\w+)/lib", shown) == ["nccl"]

    # A wheel's cuDNN needs the NVRTC beside it, whoever has the other libraries.
    lacking = {**variables, "LD_LIBRARY_PATH": f"{nvidia}/nccl/lib:{nvidia}/cu13/lib"}
    shown = stint("doctor", program=program, env=lacking, status=2).stdout
    assert re.findall(r"nvidia/(\w+)/lib", shown) == ["cudnn", "cu13"]

    shown = stint("doctor", program=program, env={**variables, "PYTHONPATH": ""}).stdout
    assert "libnccl.so.2 cannot be used, and Python has no wheel" in shown and "export" not in shown


def test_the_carried_folder_is_small_and_a_second_carry_compiles_nothing():
    """It is built in the checkout's usual place, so that the next run of this test is quick."""
    command = [ROOT / "tests/gpu/carry.sh", "carried"]
    subprocess.run(command, check=True, capture_output=True)
    again = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    files = [path for path in Path("carried").rglob("*") if path.is_file()]

    assert "Building" not in again and "Linking" not in again
    assert sum(map(os.path.getsize, files)) < 40e6
    assert {"stint", "test_nccl", "test_ops_tokens"} <= {path.name for path in files}
    assert "stint" in stint("--version", program="carried/stint").stdout
