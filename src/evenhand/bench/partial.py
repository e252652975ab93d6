"""What a run that has not finished has shown so far."""

from pathlib import Path

from evenhand.bench.metrics import readouts
from evenhand.bench.protocol import Protocol
from evenhand.bench.results import RESULT, UNFINISHED, Result, read_json, read_result
from evenhand.strategy import Strategy

PARTIAL = "partial.json"


def every_run(folder: Path) -> list[Result]:
    """Under `folder`, to any depth, each run that has been tested after a task or more."""
    readers = {RESULT: read_result, PARTIAL: read_json, UNFINISHED: partial_result}
    files = (file for file in sorted(folder.glob("**/seed-*/*.json")) if file.name in readers)
    return [run for file in files if (run := readers[file.name](file))]


def partial_result(unfinished: Path) -> Result | None:
    """Of the tasks that have been tested, if any. It has no `last` or `average` to be misread."""
    saved = read_json(unfinished)
    if not (records := saved["tasks"]):
        return None
    own = Strategy.restore(saved["config"]).method.predicts_by
    curves = ("accuracy", "old_by_task", "new_by_task", "matrix")
    by_task = {name: {key: each[key] for key in curves} for name, each in readouts(records).items()}
    return {
        "tasks_finished": len(records),
        "tasks_in_all": len(Protocol.parse(saved["config"]["protocol"], "protocol").tasks()),
        **by_task[own],
        "seconds_by_task": [record["seconds"] for record in records],
        "readout": own,
        "readouts": by_task,
        "config": saved["config"],
        "environment": saved.get("environment"),
    }
