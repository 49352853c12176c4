"""Reads reports, in a real browser too, and gives runs histories too long to train in a test."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np

from harness import stint

SPIKE_STEP, SPIKE = 654_321, 7.5
DIP_STEP, DIP = 123_457, 0.001

# No host name resolves, so the browser reaches no network.
CHROMIUM = [
    "chromium",
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1240,900",
]

WATCH = """<script>
const faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
</script>"""

PROBE = """<script>
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const texts = (selector, root) => all(selector, root).map((element) => element.textContent);
const chartOf = (title) => all(".drawing").find((each) => each.ariaLabel === title).firstChild;
function point(element, kind, across) {
  const box = element.getBoundingClientRect();
  const place = { clientX: box.left + across * box.width, clientY: box.top + box.height / 2 };
  element.dispatchEvent(new PointerEvent(kind, place));
}
addEventListener("load", () => {
  const answer = (() => { %s })();
  for (const element of all("body *:not(script)"))
    for (const { value } of element.attributes)
      if (/NaN|undefined|Infinity/.test(value) && !value.startsWith("data:"))
        faults.push(element.outerHTML.slice(0, 200));
  faults.push(...(document.body.innerText.match(/.*(NaN|undefined|\\[object).*/g) ?? []));
  document.documentElement.textContent = JSON.stringify({ answer, faults });
});
</script>"""


def report(*runs):
    stint("report", *runs, "-o", "report.html")
    return Path("report.html")


def data_of(page):
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page.read_text())[1])


def curve_of(run, stream, column):
    (curve,) = (c for c in run["curves"] if (c["stream"], c["column"]) == (stream, column))
    return curve


def browse(page, script):
    """What the script returns in the loaded page, which must have drawn itself without a fault."""
    probed = page.resolve().with_name("probed.html")
    probed.write_text(page.read_text().replace("<body>", "<body>" + WATCH, 1) + PROBE % script)
    done = subprocess.run(
        [
            *CHROMIUM,
            f"--user-data-dir={probed.with_name('profile')}",
            "--dump-dom",
            probed.as_uri(),
        ],
        capture_output=True,
        text=True,
        timeout=300,
        check=True,
    )
    found = re.search(r'<html lang="en">(\{.*\})</html>', done.stdout, re.S)
    assert found, done.stderr
    outcome = json.loads(html.unescape(found[1]))
    assert outcome["faults"] == []
    return outcome["answer"]


def edit_record(run, change):
    path = Path(run) / "stints.json"
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def write_metrics(run, **streams):
    """Replaces a run's metrics; each stream maps its columns, and `step`, to arrays."""
    with h5py.File(Path(run) / "metrics.h5", "w") as file:
        file.attrs.update(format="stint-metrics", version=1)
        for stream, columns in streams.items():
            for name, values in columns.items():
                file[f"{stream}/{name}"] = values


def lengthen(source, run, steps=1_000_000, stints=50, classes=1000):
    """Copies a run, and makes up a long history for it, with one spike and one dip in the loss."""
    shutil.copytree(source, run)
    random = np.random.default_rng(0)
    every = np.arange(1, steps + 1)
    loss = (0.3 + 2 * np.exp(-8 * every / steps)) * random.uniform(0.8, 1.2, steps)
    loss[[SPIKE_STEP - 1, DIP_STEP - 1]] = SPIKE, DIP
    confusion = random.poisson(0.5, (1, classes, classes)) + 900 * np.eye(classes)

    def noise(stride, *names):
        at = every[stride - 1 :: stride]
        return {"step": at, **{name: random.uniform(0.5, 1, len(at)) for name in names}}

    scores = ("loss", "accuracy", "top5_accuracy", "precision", "recall", "f1")
    write_metrics(
        run,
        train={"step": every, "loss": loss, "lr": 0.1 * np.cos(every / steps)},
        time={**noise(1, "data_wait"), "wall_time": 1.7e9 + every / 10},
        system=noise(100, "host_memory", "gpu_use", "gpu_memory", "gpu_power", "gpu_temperature"),
        confusion={"step": [steps], "val": confusion},
        **{name: noise(100, *scores) for name in ("val", "val_hard", "train_eval")},
    )

    def cut(record):
        model, span = record["stints"][-1], steps // stints
        record["steps"] = steps
        record["stints"] = [
            {
                **model,
                "first_step": index * span + 1,
                "last_step": (index + 1) * span,
                "reached_step": (index + 1) * span,
                "started": 1.7e9 + 3000 * index,
                "updated": 1.7e9 + 3000 * index + 2000,
            }
            for index in range(stints)
        ]

    edit_record(run, cut)
