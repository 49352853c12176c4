"""Drives a private Slurm cluster as a user at its login node would."""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from faulting import environment_of, wait_for
from harness import BUILD, ROOT, environment, stint

SCRIPT = ROOT / "jobs/private-slurm.sh"
TRAIN = ROOT / "jobs/train.sbatch"
SITES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stint"

# The system's, which on Debian 12 is 22.05, and the one that tests/sites.sh has unpacked.
SLURMS = ["system", "24.11"]
ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED", "NODE_FAIL"}


def write_script(path, *lines):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["#!/bin/bash", *lines, ""]))
    path.chmod(0o755)
    return path


def processes():
    """The id and the environment of each living process that may be looked at."""
    pids = (int(folder.name) for folder in Path("/proc").glob("[0-9]*"))
    return ((pid, env) for pid in pids if (env := environment_of(pid)))


class Cluster:
    def __init__(self, folder, inherited):
        self.folder = Path(folder).resolve()
        dump = ["bash", "-c", 'source "$0/env" && env -0', self.folder]
        entries = subprocess.check_output(dump, env=inherited, text=True).split("\0")
        self.env = dict(entry.split("=", 1) for entry in entries if entry)
        assert self.env["SLURM_CONF"] == str(self.folder / "slurm.conf")
        self.programs = Path(shutil.which("srun", path=self.env["PATH"])).parent
        self.env["PATH"] = f"{BUILD}:{self.env['PATH']}"

    def run(self, *words, env=None):
        done = subprocess.run(
            list(map(str, words)),
            env={**self.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def submit(self, *words, env=None):
        return Job(self, self.run("sbatch", "--parsable", *words, env=env).strip())

    def stint(self, *words, env=None, **options):
        """As harness.stint(), on the cluster's login node."""
        return stint(*words, env={**self.env, **(env or {})}, **options)

    def preempt(self):
        """Returns once the job of higher priority has run."""
        self.run(SCRIPT, "preempt", self.folder, 0)

    def start_preempting(self):
        flags = ["--partition=high", "--nodes=2", "--exclusive", "--output=/dev/null"]
        return self.submit(*flags, "--wrap=true")

    def kill_node(self, name):
        """Its daemon, its steps' daemons and all that they run, as a power cut would."""
        own = {"SLURM_CONF": self.env["SLURM_CONF"], "SLURMD_NODENAME": name}
        tasks = {pid for pid, env in processes() if own.items() <= env.items()}
        daemons = {int((self.folder / f"state/{name}.pid").read_text())}
        for pid in tasks:
            with suppress(OSError):
                parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])
                if Path(f"/proc/{parent}/comm").read_text() == "slurmstepd\n":
                    daemons.add(parent)

        for pid in (*daemons, *tasks):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def set_nodes(self, names, state):
        self.run("scontrol", "update", f"NodeName={names}", f"State={state}", "Reason=test")

    def clear(self):
        self.run("scancel", f"--user={os.getuid()}")
        wait_for(lambda: not self.run("squeue", "--noheader"))


class Job:
    def __init__(self, cluster, job_id):
        self.cluster, self.id = cluster, job_id

    def task(self, index):
        return Job(self.cluster, f"{self.id}_{index}")

    def __getitem__(self, key):
        """A field of 'scontrol show job'; the last, since the job's name comes first."""
        shown = self.cluster.run("scontrol", "show", "job", self.id)
        return re.findall(rf"\b{key}=(\S*)", shown)[-1]

    @property
    def log(self):
        path = Path(f"slurm-{self.id}.out")
        return path.read_text(errors="replace") if path.exists() else ""

    def wait_until(self, condition):
        """Fails at once if the job ends first."""

        def holds():
            ended = self["JobState"] in ENDED
            value = condition()
            assert value or not ended, f"the job has ended:\n{self.log}"
            return value

        return wait_for(holds, pause=0.05)

    def assert_ends(self, state, restarts, status=None):
        wait_for(lambda: self["JobState"] in ENDED, pause=0.25)
        assert (self["JobState"], int(self["Restarts"])) == (state, restarts), self.log
        assert status is None or self["ExitCode"] == f"{status}:0", self.log

    def rank_pids(self):
        wanted = {"SLURM_CONF": self.cluster.env["SLURM_CONF"], "SLURM_JOB_ID": self["JobId"]}
        return {
            int(env["SLURM_PROCID"]): pid
            for pid, env in processes()
            if env.keys() & {"PMIX_RANK", "PMI_RANK"} and wanted.items() <= env.items()
        }

    def launches(self):
        """What tests/tools/show_launch.c printed in this job, by rank."""
        self.assert_ends("COMPLETED", restarts=0)
        shown = [json.loads(line) for line in self.log.splitlines() if line.startswith("{")]
        return sorted(shown, key=lambda launch: launch["rank"])


def plugins_of(slurm):
    if slurm != "system":
        return SITES / f"slurm-{slurm}/plugins"
    (folder,) = Path("/usr/lib").glob("*/slurm-wlm")
    return folder


@contextmanager
def private_cluster(folder, *flags, slurm="system", plugins=None, script=(SCRIPT,), **variables):
    inherited = environment(**variables)
    if slurm != "system":
        inherited["PATH"] = f"{SITES}/slurm-{slurm}/programs:{inherited['PATH']}"
        assert slurm in subprocess.check_output(["slurmctld", "-V"], env=inherited, text=True)
    if slurm != "system" or plugins:
        flags += ("--conf", f"PluginDir={plugins or plugins_of(slurm)}")

    subprocess.run([*script, "start", folder, *flags], env=inherited, check=True)
    try:
        yield Cluster(folder, inherited)
    finally:
        subprocess.run([SCRIPT, "stop", folder], env=inherited, check=True)
