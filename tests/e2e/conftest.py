import gc
import sys

import pytest

pytest.register_assert_rewrite("harness", "importing")

from harness import FASHION, stint, toy_images, write_config, write_shard  # noqa: E402


def pytest_configure():
    """torch.export makes objects by the million, and each full collection walks all of PyTorch."""
    gc.set_threshold(200_000)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def seeded():
    """PyTorch's own initial weights differ from one process to the next."""
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(0)


@pytest.fixture
def quick_export(monkeypatch):
    """Stack traces take half of an export's time, and only refusals show them."""
    monkeypatch.setattr("torch.fx.config.do_not_emit_stack_traces", True)


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """The config of a small cnn run: 3 epochs of 8 steps, each of 8 slots."""
    folder = tmp_path_factory.mktemp("toy")
    write_shard(folder / "train/shard-00000.h5", *toy_images(270, seed=1))
    write_shard(folder / "val/shard-00000.h5", *toy_images(75, seed=2))
    return write_config(
        folder / "toy.yaml",
        run={"dir": "run", "device": "cpu"},
        data={"train": {"path": folder / "train"}, "val": {"path": folder / "val"}},
        model={"name": "cnn"},
        train={"epochs": 3, "batch": 32, "micro_batch": 4},
        optimizer={"lr": 0.02, "momentum": 0.9, "nesterov": True, "weight_decay": 5e-4},
        schedule={"name": "cosine", "warmup_steps": 5},
    )


@pytest.fixture(scope="session")
def fashion(tmp_path_factory):
    """A folder with Fashion-MNIST packed as train/ and test/."""
    folder = tmp_path_factory.mktemp("fashion")
    for source, name in (("train", "train"), ("t10k", "test")):
        images = FASHION / f"{source}-images-idx3-ubyte.gz"
        labels = FASHION / f"{source}-labels-idx1-ubyte.gz"
        stint("pack", images, "--labels", labels, "-o", folder / name)
    return folder


@pytest.fixture(scope="session")
def unbroken(toy, tmp_path_factory):
    """The toy run, trained by one thread without a stop."""
    run = tmp_path_factory.mktemp("unbroken") / "run"
    stint("train", toy, f"run.dir={run}", "run.threads=1")
    return run
