"""Packing harms nothing, and whenever it is killed it leaves nothing that passes for a data set."""

import fcntl
import itertools
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

from harness import STINT, refusal, stint
from packing import packed, saved

INPUTS = np.arange(3000, dtype="f4").reshape(30, 100)


@pytest.fixture
def source():
    """The arguments for a set of three shards."""
    labels = saved("y.npy", np.arange(30) % 2)
    return saved("x.npy", INPUTS), "--labels", labels, "--shard-size", 0.0045


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_ino) for path in Path(folder).iterdir()}


def test_packing_the_same_again_succeeds_and_changes_nothing(source):
    assert packed(*source).shards == 3
    before = contents("set")
    assert "packed already" in packed(*source).stdout
    assert contents("set") == before


@pytest.mark.parametrize(
    "inputs", [INPUTS[:20], INPUTS + (INPUTS == 2999), np.tile(INPUTS, (2, 1))]
)
def test_another_set_is_never_replaced(source, inputs):
    packed(*source)
    before = contents("set")
    saved("x.npy", inputs)
    saved("y.npy", np.arange(len(inputs)) % 2)
    assert "set holds a different data set" in refusal("pack", *source, "-o", "set")
    assert contents("set") == before


@pytest.mark.parametrize(
    "name", ["notes.txt", "shard-00000.h5", "shard-00001.h5", "shard-00000.h5.partial"]
)
def test_a_folder_with_other_files_is_left_alone(source, name):
    saved(f"set/{name}", "mine")
    before = contents("set")
    assert "stint: set " in refusal("pack", *source, "-o", "set")
    assert contents("set") == before
    assert "is a file" in refusal("pack", *source, "-o", f"set/{name}")


@pytest.mark.parametrize("name", ["shard-00007.h5", "shard-00001.h5.partial.bak"])
def test_a_users_file_among_a_killed_packs_leftovers_stays(source, name):
    packed(*source)
    Path("set/shard-00000.h5").rename("set/shard-00000.h5.partial")
    saved(f"set/{name}", "mine")
    before = contents("set")
    assert f"it holds '{name}'" in refusal("pack", *source, "-o", "set")
    assert contents("set") == before


def test_two_packs_do_not_share_a_folder(source):
    saved("set/stint-draft-shard-00000.h5.partial.partial", "being written")
    descriptor = os.open("set", os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert "another stint pack" in refusal("pack", *source, "-o", "set")
    assert os.listdir("set") == ["stint-draft-shard-00000.h5.partial.partial"]
    os.close(descriptor)
    assert packed(*source).shards == 3


def test_a_full_disk_is_a_failure_that_leaves_nothing(source):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    done = stint("pack", *source, "-o", "set", status=1, preexec_fn=limit_files)
    assert "cannot write set/" in done.stderr and not Path("set").exists()


@pytest.mark.slow
def test_a_kill_at_any_sync_leaves_no_set_and_the_same_command_then_works(source):
    unfinished = 0
    for sync in itertools.count(1):
        into = f"killed-at-{sync}"
        killer = ["-o", "trace", "-e", f"inject=fsync:signal=KILL:when={sync}", STINT]
        if (
            stint(*killer, "pack", *source, "-o", into, program="strace", status=None).returncode
            == 0
        ):
            break

        if not Path(into, "shard-00000.h5").exists():
            unfinished += 1
            assert into in refusal("inspect", into)
        np.testing.assert_array_equal(packed(*source, into=into).x, INPUTS)
    assert unfinished == sync - 2 > 9
