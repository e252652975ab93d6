"""Result files, and keeping those of different settings apart."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.config.overrides import flatten
from evenhand.core import Plan, Train
from evenhand.errors import DataError, SettingsError
from evenhand.store.files import write_atomically
from evenhand.store.folder import ModelFolder
from evenhand.strategy.strategy import OF_TRAINING, Strategy

FORMAT = 1
RESULT = "result.json"
UNFINISHED = "unfinished.json"
MEASURED = ("accuracy", "last", "old", "new", "matrix", "seconds")
FIELDS = (*MEASURED, "readout", "readouts", "classes", "environment")

Result = dict[str, Any]
Results = Mapping[str, Sequence[Result]]  # by case, a run for each seed


def write_json(path: Path, fields: Mapping[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **fields}, indent=1, ensure_ascii=False)
    write_atomically(path, f"{text}\n".encode())


def read_json(path: Path) -> Result:
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT:
            raise DataError(
                f"{path} is in format {fields['format']}, and this Evenhand reads formats up to "
                f"{FORMAT}. Upgrade Evenhand to open it."
            )
        return {**fields, "config": dict(fields["config"])}
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise DataError(
            f"{path} is damaged: {error!r}. Delete it to repeat that run, or use another --out."
        ) from None


def read_result(path: Path) -> Result:
    run = read_json(path)
    if missing := [key for key in FIELDS if key not in run]:
        raise DataError(f"{path} is damaged: it has no {missing[0]!r}. Delete or restore it.")
    return run


def read_all(folder: Path) -> Results:
    """Every finished run under `folder`, to any depth. A case is named by its path within it."""
    results: dict[str, list[Result]] = {}
    for path in sorted(folder.glob(f"**/seed-*/{RESULT}")):
        case, run = path.parent.parent.relative_to(folder).as_posix(), read_result(path)
        runs = results.setdefault(folder.resolve().name if case == "." else case, [])
        if runs and (found := _differences(runs[0]["config"], run["config"])):
            raise DataError(
                f"{path.parent} has other settings than the seeds beside it, so they have no mean: "
                f"{found}. Move it to a folder of its own."
            )
        runs.append(run)
    if not results:
        raise DataError(
            f"There is no finished run under {folder}. Give the folder that was `evenhand bench`'s "
            "--out, once a run in it has ended."
        )
    return results


def require_same_settings(
    folder: Path, config: Mapping[str, Any], defaults: Mapping[str, Any]
) -> None:
    """Refuse a spec's `folder` if any seed in it has learned anything under other settings."""
    begun = [
        path
        for path in folder.glob(f"seed-*/{UNFINISHED}")
        if ModelFolder(path.with_name("model")).exists()
    ]
    for path in sorted([*folder.glob(f"seed-*/{RESULT}"), *begun]):
        if found := _differences({**defaults, **flatten(read_json(path)["config"])}, config):
            raise SettingsError(
                f"{path.parent} holds a run with other settings: {found}. "
                f"Use another --out, or delete {folder}."
            )


def trial_plans(config: Mapping[str, Any]) -> list[Plan]:
    """They show what a method does with its recipe. There are none if it is not installed here."""
    try:
        strategy = Strategy.restore(config)
    except SettingsError:
        return []
    return [strategy.plan(task) for task in strategy.trial_tasks()]


def trains(plans: Sequence[Plan]) -> bool:
    return not plans or any(isinstance(stage, Train) for plan in plans for stage in plan)


def _differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> str:
    """A key that a file lacks is a setting newer than the file."""
    found, idle = flatten(there), () if trains(trial_plans(here)) else OF_TRAINING
    return "; ".join(
        f"{key} = {found[key]!r} there and {value!r} here"
        for key, value in flatten(here).items()
        if key not in ("seed", *idle) and found.get(key, value) != value
    )
