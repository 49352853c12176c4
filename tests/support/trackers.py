"""Real MLflow and TensorBoard servers on loopback, and a proxy that makes MLflow misbehave."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import h5py
import numpy as np

from harness import environment

# tests/python.sh makes it.
PYTHON = Path(f"{sys.prefix}-trackers") / "bin/python"

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "POLYAXON_DISABLE_ERRORS_REPORTING": "true",
    "POLYAXON_NO_API": "true",
    "no_proxy": "127.0.0.1",
    "PYTHONDONTWRITEBYTECODE": "",  # pip has compiled nothing
}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(condition, seconds=240):
    """What `condition` returns, once that is true. A server may be absent until then."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(OSError):
            if found := condition():
                return found
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)


def fetch(url, body=None, method=None, **query):
    url += f"?{urllib.parse.urlencode(query)}" if query else ""
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    kind = "application/json" if method != "PUT" else "application/octet-stream"
    request = urllib.request.Request(url, data, {"Content-Type": kind}, method=method)
    with DIRECT.open(request, timeout=240) as answer:
        return answer.read()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def tool(*arguments):
    """Runs the trackers' Python to its end, and returns what it printed."""
    done = subprocess.run(
        [PYTHON, *map(str, arguments)],
        env=environment(**QUIET, HOME=Path.cwd(), MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false"),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_with(reader, *arguments):
    """What a function of tracker_readers.py finds."""
    script = Path(__file__).with_name("tracker_readers.py")
    return json.loads(tool(script, reader, *arguments).splitlines()[-1])


@contextmanager
def serving(folder, health, *arguments, **variables):
    """The URL of a server that takes --host and --port, once it answers at `health`."""
    port = free_port()
    log = Path(folder) / f"server-{port}.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [PYTHON, "-m", *map(str, arguments), "--host", "127.0.0.1", "--port", str(port)],
            env=environment(**QUIET, **variables, HOME=folder, TMPDIR=folder),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def answers():
        assert server.poll() is None, log.read_text()
        return fetch(f"http://127.0.0.1:{port}{health}")

    try:
        eventually(answers)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def mlflow_server(folder):
    with serving(
        folder,
        "/api/2.0/mlflow/experiments/get?experiment_id=0",
        *("mlflow", "server", "--workers", 1, "--artifacts-destination", folder / "artifacts"),
        *("--backend-store-uri", f"sqlite:///{folder}/mlflow.db"),
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    ) as url:
        yield Mlflow(url)


def tensorboard_server(logdir, fast):
    """With its reader in Rust if `fast`, else with that in Python."""
    return serving(
        Path.cwd(),
        "/data/environment",
        *("tensorboard.main", "--logdir", logdir, f"--load_fast={str(fast).lower()}"),
        *("--reload_interval", 1, "--samples_per_plugin", "scalars=10000000"),
    )


class Mlflow:
    def __init__(self, url):
        self.url = url

    def call(self, name, body=None, **query):
        return json.loads(fetch(f"{self.url}/api/2.0/mlflow/{name}", body, **query))

    def runs(self, experiment):
        """Those that are not deleted, each with its info, and with params and tags as dicts."""
        found = self.call("experiments/get-by-name", experiment_name=experiment)["experiment"]
        runs = self.call("runs/search", {"experiment_ids": [found["experiment_id"]]})
        return [
            {
                **run["info"],
                **{
                    kind: {pair["key"]: pair["value"] for pair in run["data"].get(kind, [])}
                    for kind in ("params", "tags")
                },
                "steps": {last["key"]: last["step"] for last in run["data"].get("metrics", [])},
            }
            for run in runs.get("runs", [])
        ]

    def points(self, run):
        """For each key, all its (step, value)."""
        histories = {
            key: self.call(
                "metrics/get-history", run_id=run["run_id"], metric_key=key, max_results=10**7
            )["metrics"]
            for key in run["steps"]
        }
        return {
            key: sorted((point["step"], point["value"]) for point in history)
            for key, history in histories.items()
        }

    def artifact(self, run, name):
        path = run["artifact_uri"].removeprefix("mlflow-artifacts:/")
        return fetch(f"{self.url}/api/2.0/mlflow-artifacts/artifacts/{path}/{name}")


def recorded_points(run):
    """For each key that a tracker should have, all its (step, value), from metrics.h5."""
    with h5py.File(Path(run) / "metrics.h5", "r") as file:
        points = {
            f"{stream}/{name}": [
                (int(step), float(value))
                for step, value in zip(group["step"][()], column[()])
                if not np.isnan(value)
            ]
            for stream, group in file.items()
            for name, column in group.items()
            if column.ndim == 1 and name not in ("step", "wall_time")
        }
    return {key: found for key, found in points.items() if found}


class Request(BaseHTTPRequestHandler):
    """One that the proxy has taken, with its `command`, `path`, `headers` and `body`."""

    def serve(self):
        size = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(size)
        if len(self.body) < size:
            return
        self.server.requests.append(self)
        status, answer = self.server.rule(self)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", len(answer))
            self.end_headers()
            self.wfile.write(answer)

    do_GET = do_POST = do_PUT = serve

    def log_message(self, *_):
        pass

    @property
    def points(self):
        return json.loads(self.body).get("metrics", []) if "log-batch" in self.path else []

    def forward(self, body=None):
        """MLflow's status and answer, to this request or to the like with another body."""
        try:
            url = self.server.target + self.path
            return 200, fetch(url, body or self.body or None, self.command)
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read()

    def stall(self):
        self.server.released.wait()
        return 503, b""


@contextmanager
def proxy(target, rule=Request.forward, tls=None):
    """Answers each request as `rule` says, which may be changed. Stalls last until `released`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Request)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.target, server.rule, server.requests = target, rule, []
    server.released = threading.Event()
    server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield server
    finally:
        server.released.set()
        server.shutdown()
        server.server_close()
