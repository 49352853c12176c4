"""tracker_readers.py READER PATH: prints, as JSON, what a tracker's own library finds there.

It runs in the trackers' Python."""

import json
import sys
from collections import defaultdict
from pathlib import Path


def tensorboard(folder):
    """Every scalar in the files, as a reader that knows nothing of restarts finds it."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    points = defaultdict(list)
    for path in sorted(Path(folder).iterdir()):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    points[value.tag].append((event.step, value.simple_value, event.wall_time))
    return points


def aim(folder):
    from aim import Repo

    def points_of(metric):
        steps, (values, *_) = metric.data.items_list()
        return sorted(zip(steps, values))

    return [
        {
            "params": run["params"],
            "points": {metric.name: points_of(metric) for metric in run.metrics()},
        }
        for run in Repo(folder).iter_runs()
    ]


def polyaxon(folder):
    """The run as `polyaxon ops push` loads it, and the events that its lineages lead to."""
    from polyaxon.client import RunClient
    from traceml.events import V1Events

    (path,) = Path(folder, "runs").iterdir()
    client = RunClient(owner="me", project="toys", run_uuid=path.name, is_offline=True)
    client.load_offline_run(str(path), run_client=client, raise_if_not_found=True)

    found = {"run": client.run_data.to_dict(), "metric": {}, "image": {}}
    for name, lineage in client.artifacts_lineage.items():
        table = V1Events.read(kind=lineage.kind, name=name, data=str(path / lineage.path))
        events = [table.get_event_at(row) for row in range(len(table.df))]
        if lineage.kind == "metric":
            found["metric"][name] = [(event.step, event.metric) for event in events]
        else:
            found["image"][name] = [str(path / event.image.path) for event in events]
    return found


print(json.dumps(globals()[sys.argv[1]](sys.argv[2]), default=str))
