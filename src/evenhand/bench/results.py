"""Result files, and keeping those of different settings apart."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evenhand.config.overrides import flatten
from evenhand.errors import DataError, SettingsError
from evenhand.store.files import write_atomically
from evenhand.store.folder import ModelFolder

FORMAT = 1
RESULT = "result.json"
UNFINISHED = "unfinished.json"

Result = dict[str, Any]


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


def require_same_settings(folder: Path, config: Mapping[str, Any]) -> None:
    """Refuse a spec's `folder` if any seed in it has learned anything under other settings."""
    begun = [
        path
        for path in folder.glob(f"seed-*/{UNFINISHED}")
        if ModelFolder(path.with_name("model")).exists()
    ]
    wanted = flatten(config)
    for path in sorted([*folder.glob(f"seed-*/{RESULT}"), *begun]):
        found = flatten(read_json(path)["config"])
        # A key that the file lacks is a setting newer than the file.
        differences = [
            f"{key} = {found[key]!r} there and {value!r} here"
            for key, value in wanted.items()
            if key != "seed" and found.get(key, value) != value
        ]
        if differences:
            raise SettingsError(
                f"{path.parent} holds a run with other settings: {'; '.join(differences)}. "
                f"Use another --out, or delete {folder}."
            )
