"""However many stints a run took, each tracker shows one run, with each step once."""

import base64
import html
import io
import json
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from PIL import Image

from harness import (
    command,
    environment,
    refusal,
    status_of,
    stint,
    toy_images,
    training,
    write_config,
)
from own_program import own, varied
from reports import edit_record
from trackers import (
    Request,
    eventually,
    fetch,
    mlflow_server,
    proxy,
    read_with,
    recorded_points,
    tensorboard_server,
    tool,
)

# With a constant rate, a later stint may give the run any length. Patience is for a busy machine.
BRISK = ("schedule=null", "run.threads=1", "track.every_seconds=0.05", "track.wait_seconds=600")
PATIENT = "mlflow.timeout_seconds=600"
ENDLESS = "train.steps=100000000"
MEASURED = ("time/", "system/")


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture
def experiment(request):
    return f"{request.node.name} & <é>"


@pytest.fixture
def relay(mlflow):
    with proxy(mlflow.url) as server:
        yield server


@pytest.fixture
def env(relay, experiment):
    return {
        "MLFLOW_TRACKING_URI": relay.url,
        "MLFLOW_EXPERIMENT_NAME": experiment,
    }


@contextmanager
def background(*arguments, env=None):
    """A `stint train` that is killed afterwards, with its messages in train.log."""
    with open("train.log", "a") as log:
        process = subprocess.Popen(
            command("train", *arguments), env=environment(**(env or {})), stderr=log
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def only_run(mlflow, experiment):
    (run,) = mlflow.runs(experiment)
    return run


def newest_step(mlflow, experiment):
    return max((run["steps"].get("train/loss", 0) for run in mlflow.runs(experiment)), default=0)


def last_step_sent(run):
    batch = json.loads(Path(run, "mlflow.json").read_text()).get("batch", [])
    return max((point["step"] for point in batch), default=0)


def newest_events(run):
    return max(Path(run).glob("tensorboard/*.stint")).read_bytes()


def assert_shows(shown, run, rounding=float, name=str):
    """Times and sensors are measured anew when steps are done again, and may be the old ones."""
    recorded = recorded_points(run)
    assert recorded["train/loss"]
    for key, points in recorded.items():
        steps = [point[0] for point in shown[name(key)]]
        assert len(set(steps)) == len(steps), key
        if not key.startswith("system/"):
            assert steps == [step for step, _ in points], key
        if not key.startswith(MEASURED):
            values = [point[1] for point in shown[name(key)]]
            assert values == [rounding(value) for _, value in points], key


def assert_whole(mlflow, experiment, folder="run", status="FINISHED"):
    run = only_run(mlflow, experiment)
    assert run["status"] == status
    assert_shows(mlflow.points(run), folder)
    return run


def single(value):
    return float(np.float32(value))


def files_of(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def board(url, route, **query):
    return json.loads(fetch(f"{url}/data/plugin/{route}", run="tensorboard", **query))


def board_points(url, key):
    return [(step, value) for _, step, value in board(url, "scalars/scalars", tag=key)]


def await_board(url, run):
    """Until a TensorBoard that reads at its own pace shows just what the record has."""
    for key, points in recorded_points(run).items():
        expected = [(step, single(value)) for step, value in points]
        eventually(lambda key=key, expected=expected: board_points(url, key) == expected)


@pytest.fixture(scope="module")
def saga(toy, mlflow, tmp_path_factory):
    """A run that was stopped once and killed once, while two TensorBoards watched it."""
    run = tmp_path_factory.mktemp("saga") / "saga"
    arguments = (toy, f"run.dir={run}", *BRISK, PATIENT, "track.polyaxon=true")
    env = {"MLFLOW_TRACKING_URI": mlflow.url, "MLFLOW_EXPERIMENT_NAME": "saga"}

    stint("train", *arguments, "train.steps=16", "--stop-after", 10, env=env, status=75)
    stint("sync", run, env=env)  # a stopped stint waits only seconds for its trackers
    assert only_run(mlflow, "saga")["status"] == "KILLED"

    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.chdir(run.parent)
        boards = [stack.enter_context(tensorboard_server(run, fast)) for fast in (True, False)]

        with background(*arguments, ENDLESS, env=env) as process:
            eventually(lambda: newest_step(mlflow, "saga") > 20)
            assert only_run(mlflow, "saga")["status"] == "RUNNING"
            eventually(lambda: len(list((run / "tensorboard").iterdir())) == 2)
            process.send_signal(signal.SIGSTOP)
            for url in boards:
                eventually(lambda url=url: len(board_points(url, "train/loss")) > 10)

        assert status_of(run)["checkpoint_step"] == 10
        steps = max(newest_step(mlflow, "saga"), last_step_sent(run)) + 9
        stint("train", *arguments, f"train.steps={steps}", env=env, ranks=2)
        yield run, boards


@pytest.mark.slow
def test_tensorboard_shows_each_step_once(saga):
    run, boards = saga
    for url in boards:
        await_board(url, run)
    with tensorboard_server(run, fast=False) as url:
        await_board(url, run)

    # Aim's converter heeds no restart, and drops a point that is no later than the one before.
    shown = read_with("tensorboard", run / "tensorboard")
    assert_shows(shown, run, single)
    assert all(np.diff([date for _, _, date in shown["train/loss"]]) > 0)


@pytest.mark.slow
def test_tensorboard_shows_config_hyperparameters_and_pictures(saga):
    run, boards = saga
    steps = status_of(run)["steps"]

    for url in boards:
        for sheet in ("train", "val"):

            def newest_picture(url=url, sheet=sheet):
                pictures = board(url, "images/images", tag=f"samples/{sheet}", sample=0)
                return pictures and pictures[-1]["step"] == steps and pictures[-1]

            query = eventually(newest_picture)["query"]
            picture = fetch(f"{url}/data/plugin/images/individualImage?{query}")
            assert Image.open(io.BytesIO(picture)).width > 400

        texts = board(url, "text/text", tag="config")
        assert [text["step"] for text in texts] == [0, 11]
        assert (run / "config.yaml").read_text() in html.unescape(texts[-1]["text"])

        asked = {"sliceSize": 9, "allowedStatuses": ["STATUS_SUCCESS"]}
        route = f"{url}/data/plugin/hparams/session_groups"
        (group,) = eventually(
            lambda route=route, asked=asked: json.loads(fetch(route, asked))["sessionGroups"]
        )
        assert group["hparams"]["optimizer.lr"] == 0.02
        assert group["hparams"]["optimizer.nesterov"] is True
        assert group["hparams"]["model.name"] == "cnn"
        assert "val/accuracy" in [metric["name"]["tag"] for metric in group["metricValues"]]


@pytest.mark.slow
def test_mlflow_shows_one_finished_run(saga, mlflow):
    folder, _ = saga
    run, status = assert_whole(mlflow, "saga", folder), status_of(folder)

    assert run["run_name"] == "saga"
    assert run["params"]["optimizer.lr"] == "0.02"
    assert run["tags"]["stint.changed.train.steps"] == str(status["steps"])
    assert run["tags"]["stint.digest"] == status["digest"]
    assert run["tags"]["stint.versions.stint"] == status["stints"][-1]["versions"]["stint"]
    assert (run["tags"]["stint.stints"], run["tags"]["stint.ranks"]) == ("3", "2")
    for name in ("config.yaml", "best.h5", "summary.json"):
        assert mlflow.artifact(run, name) == (folder / name).read_bytes()
    for sheet in ("train", "val"):
        assert Image.open(io.BytesIO(mlflow.artifact(run, f"samples/{sheet}.png"))).width > 400


@pytest.mark.slow
def test_aim_reads_the_run(saga, mlflow):
    aim = ("-c", "from aim.cli.cli import cli_entry_point; cli_entry_point()")
    tool(*aim, "init")
    tool(*aim, "convert", "--repo", ".", "mlflow", "--tracking_uri", mlflow.url, "-e", "saga")
    tool(*aim, "storage", "--repo", ".", "reindex", "--yes")  # as `aim up` does by itself

    (run,) = read_with("aim", ".")
    assert run["params"]["optimizer.lr"] == "0.02"
    assert_shows(run["points"], saga[0])


@pytest.mark.slow
def test_polyaxon_reads_the_run(saga):
    folder, _ = saga
    found = read_with("polyaxon", folder / "polyaxon")

    assert (found["run"]["name"], found["run"]["status"]) == ("saga", "succeeded")
    assert found["run"]["inputs"]["optimizer-lr"] == "0.02"
    assert found["run"]["outputs"]["val-loss"] == recorded_points(folder)["val/loss"][-1][1]
    assert Image.open(*found["image"]["samples-val"]).width > 400

    # Its reader, pandas, parses the last digit of a number loosely.
    near = lambda value: pytest.approx(value, rel=1e-9)  # noqa: E731
    assert_shows(found["metric"], folder, near, lambda key: key.replace("/", "-"))


@pytest.mark.slow
def test_sync_adds_nothing_to_a_whole_record(saga, relay):
    folder = shutil.copytree(saga[0], saga[0].with_name("moved") / "saga")
    stint("sync", folder, f"mlflow.uri={relay.url}")
    before = files_of(folder)
    relay.requests.clear()

    assert stint("sync", folder).stderr.count("needs nothing") == 3
    assert files_of(folder) == before
    assert {request.path.split("?")[0].split("/")[-1] for request in relay.requests} == {
        "get",
        "search",
    }


@pytest.mark.slow
def test_values_that_differ_when_done_again_wait_for_their_checkpoint(toy, mlflow, experiment, env):
    arguments = (toy, *BRISK, PATIENT, "train.exact=false")
    stint("train", *arguments, "train.steps=16", "--stop-after", 10, env=env, status=75)
    stint("sync", "run", env=env)

    with background(*arguments, ENDLESS, env=env):
        eventually(lambda: only_run(mlflow, experiment)["tags"].get("stint.stints") == "2")
        eventually(lambda: newest_events("run").count(b"train/loss") > 30)
    lost = read_with("tensorboard", "run/tensorboard")["train/loss"]
    stint("sync", "run", PATIENT)
    assert (newest_step(mlflow, experiment), only_run(mlflow, experiment)["status"]) == (
        10,
        "KILLED",
    )

    stint("train", *arguments, "train.steps=40", env=env, ranks=3)
    shown = read_with("tensorboard", "run/tensorboard")
    assert [point[1] for point in shown["train/loss"][10:40]] != [point[1] for point in lost[10:40]]
    assert_shows(shown, "run", single)
    assert_whole(mlflow, experiment)


@pytest.mark.slow
def test_a_batch_that_arrives_after_the_next_stint_makes_no_double(
    toy, mlflow, relay, experiment, env
):
    held = []

    def hold(request):
        if any(point["step"] > 8 for point in request.points):
            held.append(request)
            return request.stall()
        return request.forward()

    relay.rule = hold
    with background(toy, *BRISK, PATIENT, ENDLESS, env=env):
        eventually(lambda: held)

    relay.rule = Request.forward
    with background(toy, *BRISK, PATIENT, ENDLESS, env=env) as process:
        last = last_step_sent("run")
        eventually(lambda: newest_step(mlflow, experiment) > last)
        process.terminate()
        assert process.wait() == 75
    assert held[0].forward()[0] == 200
    stint("sync", "run", PATIENT)
    assert_whole(mlflow, experiment, status="KILLED")


@pytest.mark.slow
def test_requests_that_are_carried_out_but_not_answered(toy, mlflow, relay, experiment, env):
    """Half of a batch is stored, and a run is made after stint has given that request up."""
    late, halved = [], []

    def misbehave(request):
        if request.path.endswith("runs/create") and not late:
            late.append(request)
            return 504, b"<html>Gateway Timeout</html>"
        if len(request.points) > 1 and len(halved) < 2:
            halved.append(request)
            half = request.points[: len(request.points) // 2]
            request.forward({**json.loads(request.body), "metrics": half})
            return 500, b""
        return request.forward()

    stint("train", toy)
    relay.rule = misbehave
    for _ in range(3):
        stint("sync", "run", PATIENT, env=env, status=1)
    late[0].forward()
    assert len(mlflow.runs(experiment)) == 2

    stint("sync", "run", PATIENT)
    assert_whole(mlflow, experiment)
    sent = sum(len(request.points) for request in relay.requests)
    unstored = sum(len(request.points) - len(request.points) // 2 for request in halved)
    assert sent - unstored == sum(map(len, recorded_points("run").values()))


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["down", "stalling", "500"])
def test_an_outage_holds_up_nothing(toy, mlflow, relay, experiment, env, outage):
    """Were the training or its stop to wait for the server, they would wait for an hour."""
    relay.rule = Request.stall if outage == "stalling" else lambda _: (500, b"oops")
    arguments = (toy, *BRISK, "track.wait_seconds=3600", "mlflow.timeout_seconds=3600")

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if outage == "down":
            env = {**env, "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        stint("train", *arguments, "train.steps=16", "--stop-after", 5, env=env, status=75)

        with background(*arguments, ENDLESS, "checkpoint.every_steps=50", env=env) as process:
            eventually(lambda: status_of("run")["checkpoint_step"] >= 50)
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 75
    assert "'stint sync " in Path("train.log").read_text()
    assert Path("train.log").read_text().count("warning: MLflow") <= 2

    relay.rule = Request.forward
    stint("sync", "run", PATIENT, env={"MLFLOW_TRACKING_URI": relay.url})
    run = assert_whole(mlflow, experiment, status="KILLED")
    assert mlflow.artifact(run, "best.h5") == Path("run/best.h5").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("has_spare", [True, False])
@pytest.mark.parametrize("fault", ["lost", "damaged", "foreign"])
def test_mlflow_gets_the_runs_own_best_or_none(
    toy, unbroken, mlflow, relay, experiment, env, fault, has_spare
):
    # Weights that never change score the same each time, so the first validation stays the best.
    still = ("optimizer.lr=0", "model.name=mlp", "train.epochs=2", "checkpoint.every_steps=1")
    stint("train", toy, *BRISK, *still, "checkpoint.keep=0")
    best, step = Path("run/best.h5"), status_of("run")["best"]["step"]
    own_bytes = best.read_bytes()
    spare = Path(f"run/checkpoints/step-{step:09}.h5")

    best.unlink()
    if not has_spare:
        spare.unlink()
    if fault == "foreign":
        shutil.copy(unbroken / "best.h5", best)
    if fault == "damaged":
        middle = len(own_bytes) // 2
        best.write_bytes(own_bytes[:middle] + b"damage" + own_bytes[middle + 6 :])

    said = stint("sync", "run", PATIENT, env=env).stderr
    sent = [request for request in relay.requests if ".h5" in request.path]
    assert (len(sent), "MLflow gets no best.h5" in said) == (has_spare, not has_spare)
    if has_spare:
        assert mlflow.artifact(only_run(mlflow, experiment), "best.h5") == spare.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("sets", [["train", "val"], ["train"]])
def test_mlflow_gets_each_tasks_best_or_else_the_last(toy, mlflow, relay, experiment, env, sets):
    data = {name: {"path": toy.parent / name} for name in sets}
    tasks = {name: {"data": data} for name in "ab"}
    config = write_config("c.yaml", tasks=tasks, model={"name": "mlp"}, train={"epochs": 1})
    stint("train", config, "run.dir=run", "train.batch=32", *BRISK, PATIENT, env=env)

    names = ["best-a.h5", "best-b.h5", "best.h5"] if "val" in sets else ["last.h5"]
    sent = [request.path.split("/")[-1] for request in relay.requests if ".h5" in request.path]
    assert sent == names
    for name in names:
        assert mlflow.artifact(only_run(mlflow, experiment), name) == Path("run", name).read_bytes()


@pytest.mark.slow
def test_a_stint_catches_up_by_itself(toy, mlflow, relay, experiment, env):
    relay.rule = lambda _: (500, b"")
    with background(toy, *BRISK, PATIENT, ENDLESS, env=env):
        eventually(lambda: "will catch up" in Path("train.log").read_text())
        relay.rule = Request.forward
        eventually(lambda: newest_step(mlflow, experiment) > 0)


@pytest.mark.slow
def test_a_silent_server_costs_a_finished_run_one_timeout(toy, mlflow, relay, experiment, env):
    relay.rule = Request.stall
    done = stint("train", toy, "mlflow.timeout_seconds=1", "track.wait_seconds=3600", env=env)
    assert "no answer for 1 s" in done.stderr

    # A requeued job that finds its run finished completes the record too.
    relay.rule = Request.forward
    stint("train", toy, PATIENT, "track.wait_seconds=600", env=env)
    assert_whole(mlflow, experiment)


@pytest.mark.slow
def test_a_stint_that_has_lost_its_run_sends_nothing(toy, mlflow, relay, experiment, env):
    arguments = (toy, *BRISK, PATIENT, ENDLESS, "run.lease_seconds=1")
    with background(*arguments, env=env) as frozen:
        eventually(lambda: newest_step(mlflow, experiment) > 0)
        frozen.send_signal(signal.SIGSTOP)
        stop_after = last_step_sent("run") + 5
        stint("train", *arguments, "--stop-after", stop_after, env=env, status=75)
        stint("sync", "run", PATIENT)
        before = files_of("run")

        frozen.send_signal(signal.SIGCONT)
        assert frozen.wait(120) != 0
    assert files_of("run") == before
    assert_whole(mlflow, experiment, status="KILLED")


@pytest.mark.slow
def test_divergence_fails_the_run_and_another_config_makes_another(toy, mlflow, experiment, env):
    arguments = (toy, *BRISK, PATIENT)
    stint("train", *arguments, "optimizer.lr=1e30", env=env, status=3)
    failed = only_run(mlflow, experiment)
    assert failed["status"] == "FAILED" and "diverged" in failed["tags"]["stint.ended"]

    stint("train", *arguments, env=env)
    (run,) = [run for run in mlflow.runs(experiment) if run["run_id"] != failed["run_id"]]
    assert run["params"]["optimizer.lr"] == "0.02"
    assert_shows(mlflow.points(run), "run")
    assert_shows(read_with("tensorboard", "run/tensorboard"), "run", single)


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables, userinfo, header",
    [
        ({}, "lovelace:s3cr%40t/hunter2@", basic("lovelace:s3cr@t/hunter2")),
        (
            {"USERNAME": "lovelace", "PASSWORD": "hunter2", "TOKEN": "x"},
            "",
            basic("lovelace:hunter2"),
        ),
        ({"TOKEN": "hunter2"}, "", "Bearer hunter2"),
    ],
    ids=["uri", "password", "token"],
)
def test_credentials_reach_the_server_and_nothing_else(
    toy, mlflow, relay, experiment, env, variables, userinfo, header
):
    def refuse(request):
        said = {"error_code": "UNAUTHENTICATED", "message": f"not {request.headers}"}
        return 401, json.dumps(said).encode()

    env = {**env, **{f"MLFLOW_TRACKING_{name}": value for name, value in variables.items()}}
    env["MLFLOW_TRACKING_URI"] = relay.url.replace("://", f"://{userinfo}") + "/"
    relay.rule = refuse
    log = stint("train", toy, *BRISK, PATIENT, env=env).stderr
    assert "status 401 (check MLFLOW_TRACKING_USERNAME" in log

    relay.rule = Request.forward
    log += stint("sync", "run", env=env).stderr
    assert_whole(mlflow, experiment)
    assert {request.headers["Authorization"] for request in relay.requests} == {header}

    written = [log.encode(), *(content for content, _ in files_of(".").values())]
    written += [request.body + request.path.encode() for request in relay.requests]
    for secret in (b"hunter2", b"lovelace", header.split()[1].encode()):
        assert not any(secret in text for text in written)


@pytest.mark.slow
def test_certificates_and_keys_of_the_config(toy, mlflow, experiment):
    subprocess.run(
        [Path(sys.prefix, "bin/openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes"]
        + ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        + ["-keyout", "key.pem", "-out", "server.pem"],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.pem", "key.pem")
    stint("train", toy, f"mlflow.experiment={experiment}", "track.every_steps=10")

    with proxy(mlflow.url, tls=tls) as relay:
        sync = ("sync", "run", f"mlflow.uri={relay.url}", "mlflow.run_name=Zoë's", PATIENT)
        assert "certificate" in stint(*sync, status=1).stderr
        stint(*sync, env={"MLFLOW_TRACKING_SERVER_CERT_PATH": "server.pem"})
        stint(*sync, env={"MLFLOW_TRACKING_INSECURE_TLS": "true"})

    run = only_run(mlflow, experiment)
    points = mlflow.points(run)
    assert run["run_name"] == "Zoë's"
    assert [step for step, _ in points["train/loss"]] == [10, 20]
    assert points["val/loss"] == recorded_points("run")["val/loss"]


@pytest.mark.slow
def test_nothing_that_may_be_secret_reaches_a_tracker_or_the_report(
    toy, mlflow, relay, experiment, env
):
    images, labels = toy_images(64)
    np.column_stack([images.reshape(64, -1), labels]).astype("u1").tofile("hunter2")
    config = varied(toy, data={"train": {"source": {"records": {"file": "hunter2"}}}})
    own("train", config, *BRISK, PATIENT, "track.polyaxon=true", env=env)
    assert json.loads(Path("run/stints.json").read_text())["stints"][0]["command"][1:] == []

    # What an earlier release recorded, or a program's own message says.
    Path("run/job.sh").write_text("#!/bin/sh\ncurl -u ada:hunter2 example.org\n")
    said = {"command": ["./mine", "-p", "hunter2"], "ended": "hunter2 is wrong", "status": 1}
    edit_record("run", lambda record: record["stints"][0].update(said))
    stint("sync", "run", PATIENT, env=env)
    stint("report", "run")

    run = only_run(mlflow, experiment)
    assert run["params"]["data.train.source.records.file"] == "***"
    assert (run["tags"]["stint.command"], run["tags"]["stint.ended"]) == ("./mine", "failed")
    assert yaml.safe_load(mlflow.artifact(run, "config.yaml"))["optimizer.lr"] == "0.02"
    shown = [Path("report.html"), *Path("run").glob("tensorboard/*")]
    shown += Path("run").glob("polyaxon/**/*.plx*")
    sent = [request.body + request.path.encode() for request in relay.requests]
    assert len(shown) > 3
    for content in [*sent, *(path.read_bytes() for path in shown)]:
        assert b"hunter2" not in content


@pytest.mark.parametrize("verb", ["train", "sync"])
def test_the_script_of_an_earlier_release_becomes_private(toy, unbroken, verb):
    shutil.copytree(unbroken, "run")
    Path("run/job.sh").write_text("#!/bin/sh\n")
    Path("run/job.sh").chmod(0o644)

    stint(verb, toy if verb == "train" else "run")
    assert Path("run/job.sh").stat().st_mode & 0o777 == 0o600


CREDENTIALS = """# mlflow_tracking_password = old\r
[DEFAULT]
mlflow_tracking_username = lovelace
[mlflow]
MLFLOW_TRACKING_PASSWORD: 100%% a=b #1\r
[other]
mlflow_tracking_password = wrong
"""


@pytest.mark.parametrize(
    "variables, userinfo, login",
    [
        ({}, "", "lovelace:100% a=b #1"),
        ({"MLFLOW_TRACKING_USERNAME": "ada"}, "", "ada:100% a=b #1"),
        ({}, "ada:pw@", "ada:pw"),
    ],
)
def test_the_login_in_mlflows_own_file_is_used(unbroken, variables, userinfo, login):
    shutil.copytree(unbroken, "run")
    Path(".mlflow").mkdir()
    Path(".mlflow/credentials").write_text(CREDENTIALS)

    with proxy(None, lambda _: (401, b"")) as server:
        uri = server.url.replace("://", f"://{userinfo}")
        stint(
            "sync",
            "run",
            env={"HOME": Path.cwd(), "MLFLOW_TRACKING_URI": uri, **variables},
            status=1,
        )
    assert {request.headers["Authorization"] for request in server.requests} == {basic(login)}


@pytest.mark.slow
def test_the_file_of_credentials_means_the_same_to_mlflows_client():
    Path(".mlflow").mkdir()
    Path(".mlflow/credentials").write_text(CREDENTIALS)
    script = "from mlflow.utils.credentials import *; print(*read_mlflow_creds(), sep=':')"
    assert tool("-c", script).splitlines()[-1] == "lovelace:100% a=b #1"


@pytest.mark.slow
@pytest.mark.parametrize("limit", [500, 6000])
def test_a_long_parameter_is_cut_only_for_a_server_that_needs_it(
    toy, mlflow, relay, experiment, env, limit
):
    def cap(request):
        params = json.loads(request.body).get("params", []) if "log-batch" in request.path else []
        if any(len(param["value"]) > limit for param in params):
            return 400, b'{"error_code": "INVALID_PARAMETER_VALUE", "message": "too long"}'
        return request.forward()

    relay.rule = cap
    folder = "/".join(["d" * 200] * 3)
    done = stint("train", toy, *BRISK, PATIENT, f"run.dir={folder}", env=env)
    assert "warning" not in done.stderr
    assert "MLflow needs nothing" in stint("sync", folder, PATIENT, env=env).stderr

    run, whole = only_run(mlflow, experiment), str(Path(folder).resolve())
    assert run["status"] == "FINISHED" and run["params"]["run.dir"] == whole[:limit]
    assert run["tags"].get("stint.whole.run.dir") == (whole if limit == 500 else None)
    assert not [tag for tag in run["tags"] if tag.startswith("stint.changed.")]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["mlflow.uri=http://ada:hunter2@127.0.0.1:1"], "put them in MLFLOW_TRACKING_USERNAME"),
        (["mlflow.url=http://ada:hunter2@127.0.0.1:1"], "did you mean 'mlflow.uri'"),
        (["mlflow.uri=http://127.0.0.1:1?token=hunter2"], "is not of the form http[s]://"),
        (["mlflow.uri=sqlite:///mlflow.db"], "not to files or a database"),
        (["track.mlflow=true"], "no server is named"),
        (["track.mlflow=false", "mlflow.experiment=x"], "has an effect only with"),
        (["track={tensorboard: false, mlflow: false, every_steps: 9}"], "every tracker is off"),
    ],
)
@pytest.mark.parametrize("verb", ["train", "check"])
def test_keys_that_cannot_work_are_refused(toy, verb, arguments, message):
    said = refusal(verb, toy, *arguments)
    assert message in said and "hunter2" not in said
    assert not Path("run").exists()


def test_a_variable_that_names_no_server_only_warns(toy):
    done = stint("train", toy, "train.steps=2", env={"MLFLOW_TRACKING_URI": "file:./mlruns"})
    assert "this stint goes on without MLflow" in done.stderr


def test_sync_refuses_what_it_cannot_use(unbroken):
    assert "name at least one" in refusal("sync", "track.polyaxon=true")
    assert "does not exist" in refusal("sync", "nowhere")
    assert "'optimizer.lr' is neither" in refusal("sync", unbroken, "optimizer.lr=1")
    assert "no effect" in refusal("sync", unbroken, "track.mlflow=false", "mlflow.experiment=x")


@pytest.mark.slow
def test_sync_makes_and_mends_tensorboards_files(toy):
    for run in ("lr=1", "lr=2"):
        stint("train", toy, f"run.dir={run}", f"track.tensorboard={run == 'lr=2'}")
    assert not Path("lr=1/tensorboard").exists()
    (torn,) = Path("lr=2/tensorboard").iterdir()
    cut = torn.read_bytes().index(b"train/loss") + 200
    torn.write_bytes(torn.read_bytes()[:cut])

    stint("sync", "lr=1", "missing", "lr=2", "track.tensorboard=true", status=2)
    for run in ("lr=1", "lr=2"):
        assert_shows(read_with("tensorboard", f"{run}/tensorboard"), run, single)


@pytest.mark.slow
def test_labels_stay_text_and_pictures_stay_themselves(unbroken):
    run = shutil.copytree(unbroken, Path.cwd() / "run", ignore=shutil.ignore_patterns("tensorb*"))
    label = "```\n<script>alert(1)</script> [猫](http://127.0.0.1:1) and more than fits"
    with h5py.File(run / "samples.h5", "r+") as file:
        sheet, count = file["val"], len(file["val/index"])
        del sheet["true"], sheet["images"]
        sheet["true"] = np.array([label] * count, h5py.string_dtype())
        sheet["images"] = np.full((count, 8, 4, 3), (10, 200, 30), np.uint8)
    stint("sync", run)

    with tensorboard_server(run, fast=False) as url:
        (text,) = eventually(lambda: board(url, "text/text", tag="labels/val"))
        (picture,) = board(url, "images/images", tag="samples/val", sample=0)
        png = fetch(f"{url}/data/plugin/images/individualImage?{picture['query']}")
    assert "<script>" not in text["text"] and "<a " not in text["text"]
    assert html.unescape(text["text"]).count(label) == count
    green = (np.asarray(Image.open(io.BytesIO(png))) == (10, 200, 30)).all(axis=2)
    assert green.sum() == count * 128 * 64


def test_libcurl_is_loaded_only_for_mlflow(toy):
    def has_libcurl(process):
        return "libcurl" in Path(f"/proc/{process.pid}/maps").read_text()

    with training(toy, ENDLESS) as process:
        assert not has_libcurl(process)
    with proxy(None, lambda _: (500, b"")) as server:
        uri = f"mlflow.uri={server.url}"
        with training(toy, ENDLESS, uri) as process:
            eventually(lambda: has_libcurl(process))
