"""Runs the built program as a user would, and reads what it leaves."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import yaml

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STINT_BUILD", ROOT / "build")).resolve()
STINT = BUILD / "stint"
HAS_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
FASHION = Path("/usr/share/datasets/fashion-mnist")

# More ranks than cores, all on loopback, as root in CI.
MPI_ENV = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


def environment(**extra):
    """This process's, without any trace of a Slurm job that the tests may run in, or MLflow's."""
    dropped = ("SLURM", "PMI", "OMP_", "MLFLOW_", "COLUMNS")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(dropped)}
    return {**kept, **MPI_ENV, **{k: str(v) for k, v in extra.items()}}


def command(*arguments, ranks=1, program=STINT):
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-q", "-n", str(ranks)]
    return [*(launcher if ranks > 1 else []), str(program), *map(str, arguments)]


def stint(*arguments, ranks=1, status=0, env=None, timeout=300, program=STINT, **options):
    """Runs stint to its end, and checks its exit status unless `status` is None."""
    done = subprocess.run(
        command(*arguments, ranks=ranks, program=program),
        env=environment(**(env or {})),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        **options,
    )
    assert status in (None, done.returncode), f"status {done.returncode}:\n{done.stderr}"
    return done


@contextmanager
def training(*arguments, ranks=1, env=None, program=STINT):
    """A `stint train` in the background that has done its first step."""
    process = subprocess.Popen(
        command("train", *arguments, ranks=ranks, program=program),
        env=environment(**(env or {})),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        assert any(line.startswith("stint: step ") for line in process.stderr)
        yield process
    finally:
        process.terminate()
        process.communicate(timeout=60)


def refusal(*arguments, **options):
    """The one message with which stint refuses bad input."""
    lines = stint(*arguments, status=2, **options).stderr.splitlines()
    messages = [line for line in lines if line.startswith("stint: ")]
    assert len(messages) == 1, lines
    return "\n".join(lines)


def status_of(run):
    return json.loads(stint("status", run, "--json").stdout)


def datasets(path):
    """Every dataset of an HDF5 file, by name."""
    found = {}

    def keep(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[()]

    with h5py.File(path, "r") as file:
        file.visititems(keep)
    return found


def parts_of(index):
    """The names of the parts that a checkpoint names."""
    with h5py.File(index) as file:
        return {
            Path(source.file_name).name
            for name in datasets(index)
            if file[name].is_virtual
            for source in file[name].virtual_sources()
        }


def parts_in(run):
    return {path.name for path in Path(run).glob("parts/*")}


def parts_named_in(run):
    indexes = [*Path(run).glob("*.h5"), *Path(run).glob("checkpoints/*.h5*")]
    return set().union(*map(parts_of, indexes))


def assert_same_bits(first_run, second_run):
    """Two runs have the same final state, and the same metrics at every step."""
    for name in ("last.h5", "metrics.h5"):
        first, second = datasets(Path(first_run) / name), datasets(Path(second_run) / name)
        numbers = sorted(
            key for key in {*first, *second} if not key.startswith(("time/", "system/"))
        )
        assert numbers and all(key in first and key in second for key in numbers)
        differing = [key for key in numbers if first[key].tobytes() != second[key].tobytes()]
        assert not differing, f"{name} differs in {differing}"


def write_config(path, **sections):
    Path(path).write_text(yaml.safe_dump(json.loads(json.dumps(sections, default=str))))
    return Path(path)


def toy_images(count, seed=0, shape=(12, 12, 1), classes=4):
    """Noisy images that a small model can learn to tell apart, and their labels."""
    patterns = np.random.default_rng(99).uniform(64, 192, (classes, *shape))
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(count) % classes)
    images = patterns[labels] + random.normal(0, 60, (count, *shape))
    return images.clip(0, 255).astype(np.uint8), labels.astype(np.int64)


def write_shard(path, x, y):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["x"], file["y"] = x, y
