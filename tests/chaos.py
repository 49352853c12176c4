#!/usr/bin/env python3
"""Trains one recipe again and again under random faults, and checks each run against the unbroken.

The seed fixes which faults are tried, on how many ranks, how those shard the state and write their
checkpoints, and after what delays; where exactly they land depends on the machine. A fault counts
only if it is known to have hit a living stint. It needs a build with the tests, and the tests'
Python."""

import argparse
import multiprocessing
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "support"))

import h5py  # noqa: E402

from faulting import FAULTS, Trainer, owner_of, state_of, wait_for  # noqa: E402
from harness import (  # noqa: E402
    assert_same_bits,
    datasets,
    parts_in,
    parts_named_in,
    stint,
    toy_images,
    write_config,
    write_shard,
)

STEPS = 120
FAULTS_IN_A_RUN = 25
RANKS = {1: 12, 2: 4, 3: 2, 4: 1, 5: 1}  # and how often; each MPI start costs ten single ones
MODES = ["none", "optimizer", "all"]
PARTS_ABOVE = {True: "256K", False: "1G"}
KILLED = {1, -signal.SIGKILL, 128 + signal.SIGKILL}


def write_recipe(folder):
    write_shard(folder / "train/shard-00000.h5", *toy_images(200, seed=1, shape=(8, 8, 1)))
    write_shard(folder / "val/shard-00000.h5", *toy_images(50, seed=2, shape=(8, 8, 1)))
    return write_config(
        folder / "chaos.yaml",
        run={"device": "cpu", "threads": 1, "lease_seconds": 1},
        data={"train": {"path": folder / "train"}, "val": {"path": folder / "val"}},
        model={"name": "cnn"},
        train={"steps": STEPS, "batch": 16, "micro_batch": 4},
        optimizer={"lr": 0.003, "momentum": 0.9},
        schedule={"name": "cosine", "warmup_steps": 5},
        checkpoint={"every_steps": 7, "retry_seconds": 0.2},
    )


class Run:
    """One run, from its first step to its last. Each fault's method returns whether it hit."""

    def __init__(self, config, folder, dice, seconds, in_parts):
        self.config, self.folder, self.dice, self.seconds = config, folder, dice, seconds
        self.in_parts = in_parts
        self.hits, self.finished, self.logs = Counter(), False, []

    def start(self, *overrides, ranks=None, env=None):
        ranks = ranks or self.dice.choices([*RANKS], RANKS.values())[0]
        has_parts = self.dice.random() < self.in_parts
        words = [f"train.shard={self.dice.choice(MODES)}", *overrides]
        words += [f"checkpoint.parts_above={PARTS_ABOVE[has_parts]}"]
        self.logs.append(f"{ranks} ranks: {words}")
        return Trainer(self.config, f"run.dir={self.folder}", *words, ranks=ranks, env=env)

    def check_metrics(self):
        if (path := self.folder / "metrics.h5").exists():
            with h5py.File(path, "r") as file:
                steps = list(file["train/step"]) if "train" in file else []
                assert steps == list(range(1, len(steps) + 1)), f"/train has the steps {steps}"

    def end(self, trainer, allowed):
        """Returns the exit status, which is 0 or one of those allowed."""
        try:
            status = trainer.status()
        finally:
            self.logs.append(trainer.log)
        assert status in {0, *allowed}, f"status {status}"
        self.finished |= status == 0
        self.check_metrics()
        return status

    def claimed(self, trainer):
        """Waits until the stint holds the folder, and returns its ranks' ids; none if it ended."""

        def holds():
            owner = owner_of(self.folder).get("pid")
            return not trainer.running or (owner and owner in trainer.pids().values())

        wait_for(holds, pause=0.003)
        return [*trainer.pids().values()] if trainer.running else []

    def victim(self, trainer):
        """Lets the stint work for a while, and picks one of its ranks."""
        delay, choice = self.dice.uniform(0, self.seconds / 6), self.dice.random()
        pids = self.claimed(trainer)
        time.sleep(delay)
        self.check_metrics()
        return pids[int(choice * len(pids))] if pids else None

    def freeze(self, trainer):
        pid = self.victim(trainer)
        stopped = pid and trainer.send(pid, signal.SIGSTOP)
        return stopped and wait_for(lambda: state_of(pid).strip("RSD"), pause=0.001) == "T" and pid

    def kill(self):
        with self.start() as trainer:
            sent = (pid := self.victim(trainer)) and trainer.send(pid, signal.SIGKILL)
            return self.end(trainer, KILLED) != 0 and sent

    def term(self):
        with self.start() as trainer:
            sent = (pid := self.victim(trainer)) and trainer.send(pid, signal.SIGTERM)
            return self.end(trainer, {75}) != 0 and sent

    def term_then_kill(self):
        """As when a preemption's grace time is too short."""
        delay = self.dice.uniform(0, 0.01)
        with self.start() as trainer:
            if (pid := self.victim(trainer)) and trainer.send(pid, signal.SIGTERM):
                time.sleep(delay)
                trainer.send(pid, signal.SIGKILL)
            return self.end(trainer, {75, *KILLED}) != 0

    def stop_and_wake(self):
        with self.start() as trainer:
            if pid := self.freeze(trainer):
                self.check_metrics()
                trainer.send(pid, signal.SIGCONT)
                trainer.send(self.victim(trainer), signal.SIGUSR1)
            self.end(trainer, {75})
            return pid

    def stop_for_good(self):
        """Only the watchdog can end this stint. On a busy machine it may also end it sooner."""
        with self.start("watchdog.timeout_seconds=1", ranks=self.dice.choice([2, 3])) as trainer:
            if pid := self.freeze(trainer):
                # A rank that froze on its way out of a finished run has nobody left to watch it.
                wait_for(lambda: set(trainer.pids().values()) <= {pid})
                trainer.send(pid, signal.SIGCONT)
            self.end(trainer, KILLED)
            return pid

    def stop_until_taken_over(self):
        """All ranks of the frozen stint wake while its successor is at work."""
        with self.start(ranks=self.dice.choice([1, 2])) as frozen:
            if pid := self.freeze(frozen):
                pids = frozen.pids().values()
                for each in pids:
                    frozen.send(each, signal.SIGSTOP)
                with self.start() as successor:
                    victim = self.victim(successor)
                    for each in pids:
                        frozen.send(each, signal.SIGCONT)
                    frozen.status()
                    successor.send(victim, signal.SIGUSR1)
                    self.end(successor, {75})
            # One that froze before it knew that it had the claim is refused, as any latecomer is.
            status = self.end(frozen, {1, 2})
            assert status != 2 or "is in use by another stint" in frozen.log
            return pid

    def spoil_write(self, action, count, allowed):
        fault = f"{action}:any:{self.dice.randint(1, 120)}:{count}"
        log = self.folder.with_suffix(".faults")
        log.unlink(missing_ok=True)
        env = {"LD_PRELOAD": FAULTS, "FAULTS": fault, "FAULTS_UNDER": self.folder}
        with self.start("--stop-after", 15, env=env | {"FAULTS_LOG": log}) as trainer:
            self.logs.append(fault)
            self.end(trainer, {75, *allowed})
        return log.exists()

    def kill_in_a_write(self):
        return self.spoil_write(self.dice.choice(["kill", "tear"]), 1, KILLED)

    def failed_write(self):
        return self.spoil_write(self.dice.choice(["eio", "enospc"]), self.dice.randint(1, 2), {1})

    def full_disk(self):
        return self.spoil_write("enospc", 10**6, {1})

    WEIGHTS = {
        kill: 25,
        term: 15,
        term_then_kill: 10,
        stop_and_wake: 8,
        stop_for_good: 2,
        stop_until_taken_over: 4,
        kill_in_a_write: 22,
        failed_write: 12,
        full_disk: 2,
    }

    def suffer(self, most):
        while not self.finished and self.hits.total() < most:
            fault = self.dice.choices([*self.WEIGHTS], self.WEIGHTS.values())[0]
            self.logs.append(f"--- {fault.__name__.replace('_', ' ')}")
            if fault(self):
                self.hits[fault.__name__.replace("_", " ")] += 1

        with self.start(ranks=1) as trainer:
            self.end(trainer, ())

    def check_against(self, unbroken):
        assert_same_bits(unbroken, self.folder)
        expected, found = datasets(unbroken / "best.h5"), datasets(self.folder / "best.h5")
        assert expected.keys() == found.keys()
        assert all(expected[k].tobytes() == found[k].tobytes() for k in found), "best.h5 differs"

        left = [*self.folder.glob(".claim*/*"), *self.folder.rglob("*.partial")]
        assert not left + [*self.folder.rglob("*.damaged")], f"left behind: {left}"
        assert parts_in(self.folder) == parts_named_in(self.folder), "parts are lost or left behind"


def campaign(home, seed, faults, seconds, in_parts):
    """Trains until that many faults have hit. Returns their tally and the number of runs."""
    hits, runs = Counter(), 0
    while hits.total() < faults:
        name = f"{seed}-{runs}"
        dice = random.Random(name)
        run = Run(home / "chaos.yaml", home / f"run-{name}", dice, seconds, in_parts)
        try:
            run.suffer(min(FAULTS_IN_A_RUN, faults - hits.total()))
            run.check_against(home / "unbroken")
        except Exception as failure:
            story = "\n".join(run.logs)
            raise RuntimeError(f"{story}\n{run.folder} went wrong: {failure!r}") from failure
        shutil.rmtree(run.folder)
        hits, runs = hits + run.hits, runs + 1
    return hits, runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000, help="how many must hit (1000)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time (2)")
    parser.add_argument(
        "--in-parts", type=float, default=0.5, help="the share of stints that save in parts (0.5)"
    )
    options = parser.parse_args()

    home = Path(tempfile.mkdtemp(prefix="stint-chaos-")).resolve()
    began = time.monotonic()
    stint("train", write_recipe(home), f"run.dir={home}/unbroken")
    seconds = time.monotonic() - began

    shares = [len(range(job, options.faults, options.jobs)) for job in range(options.jobs)]
    work = [
        (home, f"{options.seed}-{job}", share, seconds, options.in_parts)
        for job, share in enumerate(shares)
    ]
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        results = pool.starmap(campaign, work)
    shutil.rmtree(home)

    hits = sum((hits for hits, _ in results), Counter())
    for name, count in hits.most_common():
        print(f"{count:6} {name}")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{hits.total()} faults in {sum(runs for _, runs in results)} runs, all with the unbroken "
        f"run's bits; {time.monotonic() - began:.0f} s, {used.ru_utime + used.ru_stime:.0f} CPU s"
    )


if __name__ == "__main__":
    main()
