"""Training with every kind of thread at work. tests/run.sh also runs this on a program built with
ThreadSanitizer, which fails it on any race."""

import json
import signal
from pathlib import Path

from faulting import ENDLESS, wait_for
from harness import assert_same_bits, datasets, stint, training
from trackers import proxy

# It stands in for MLflow, whose server takes long to start: one answer that suits each request.
RUN = {"info": {"run_id": "1", "experiment_id": "1", "lifecycle_stage": "active"}}
ANSWER = {"experiment": {"experiment_id": "1"}, "run": RUN, "runs": [RUN]}


def test_loader_team_saver_trackers_and_watchdog_work_together(toy):
    plain = [toy, "model.name=mlp", "model.hidden=[8]", *ENDLESS, "eval.every_steps=5"]
    busy = [*plain, "run.threads=2", "data.threads=2", "checkpoint.every_steps=3"]
    busy += ["track.every_seconds=0.01", "track.tensorboard=true", "track.wait_seconds=600"]

    with proxy("", lambda request: (200, json.dumps(ANSWER).encode())) as server:
        env = {"MLFLOW_TRACKING_URI": server.url, "no_proxy": "127.0.0.1"}
        with training(*busy, env=env) as process:
            wait_for(lambda: process.poll() or sum(bool(r.points) for r in server.requests) >= 3)
            process.send_signal(signal.SIGTERM)
            log = process.stderr.read()
            assert process.wait() == 75, log
        stint("train", *busy, "--stop-after", 40, env=env, status=75)

    steps = len(datasets("run/metrics.h5")["train/step"])
    stint("train", *plain, "run.dir=plain", "run.threads=1", "--stop-after", steps, status=75)
    assert_same_bits("run", "plain")
    assert list(Path("run/tensorboard").rglob("events.*"))


def test_threads_share_a_slot(toy):
    shared = [
        toy,
        "augment.size=24",
        "train={steps: 2, batch: 16, micro_batch: 16}",
        "data.val=null",
    ]

    stint("train", *shared, "run.threads=3")
    stint("train", *shared, "run.dir=plain", "run.threads=1")
    assert_same_bits("run", "plain")
