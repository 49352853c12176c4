"""Starts a training that a test can watch, signal and freeze, rank by rank."""

import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from harness import BUILD, command, environment

ENDLESS = ["train.epochs=100000", "schedule.name=constant"]
FAULTS = BUILD / "tests/faults.so"
AILMENTS = BUILD / "tests/ailments.so"


def faults(spec, named=""):
    """The variables that make calls on files under run/ go wrong, as tests/shims/faults.c says."""
    return {
        "LD_PRELOAD": FAULTS,
        "FAULTS": spec,
        "FAULTS_UNDER": Path("run").resolve(),
        "FAULTS_NAMED": named,
        "FAULTS_LOG": Path("faults.log").resolve(),
    }


def wait_for(condition, pause=0.02, patience=240):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def state_of(pid):
    """The letter that ps shows; "X" for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (OSError, IndexError):
        return "X"


def environment_of(pid):
    """Empty for a process that has ended, or may not be looked at."""
    try:
        entries = Path(f"/proc/{pid}/environ").read_text(errors="replace").split("\0")
    except OSError:
        return {}
    return dict(entry.partition("=")[::2] for entry in entries if entry)


def freeze(pid):
    """False if the process ended first."""
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
    return wait_for(lambda: (state := state_of(pid)) in "TZX" and state, pause=0.001) == "T"


def owner_of(run):
    """What the claim says of the process that holds the run; {} if none does."""
    with suppress(OSError):
        for record in Path(run).glob(".claim/*/owner.json"):
            return json.loads(record.read_text())
    return {}


class Trainer:
    """A `stint train` in the background. As a context, it leaves no process behind."""

    def __init__(self, *arguments, ranks=1, env=None):
        self.ranks, self.seen = ranks, set()
        self.output = tempfile.NamedTemporaryFile("a")
        self.process = subprocess.Popen(
            command("train", *arguments, ranks=ranks),
            # mpirun otherwise waits twice for a second while it ends a job.
            env=environment(
                OMPI_MCA_odls_base_sigkill_timeout=0, TRAINER=self.output.name, **(env or {})
            ),
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.running:
            self.pids()
        for pid in self.seen:
            self.send(pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self.output.close()

    @property
    def running(self):
        return self.process.poll() is None

    @property
    def log(self):
        return Path(self.output.name).read_text(errors="replace")

    def pids(self):
        """Of the ranks that are running now, by rank."""
        if self.ranks == 1:
            return {0: self.process.pid}

        found = {}
        for listing in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with suppress(OSError):
                for pid in map(int, listing.read_text().split()):
                    if rank := environment_of(pid).get("PMIX_RANK"):
                        found[int(rank)] = pid
        self.seen.update(found.values())
        return found

    def send(self, pid, number):
        """False if that is no longer a living process of this training."""
        with suppress(ProcessLookupError):
            if environment_of(pid).get("TRAINER") == self.output.name:
                os.kill(pid, number)
                return True
        return False

    def wait_until(self, condition):
        """Fails at once if the training ends first."""

        def holds():
            running, value = self.running, condition()
            assert value or running, f"it has ended:\n{self.log}"
            return value

        return wait_for(holds)

    def stepping(self):
        """Returns the ranks' ids once they have done a step."""
        self.wait_until(lambda: "stint: step " in self.log)
        return self.pids()

    def status(self):
        wait_for(lambda: not self.running, pause=0.005)
        return self.process.returncode
