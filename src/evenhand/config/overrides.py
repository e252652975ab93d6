"""Settings as users give them: dotted keys, from `--set` or from a TOML file's tables."""

import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from evenhand.errors import SettingsError

Overrides = Mapping[str, Any]


def flatten(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """From `{"recipe": {"lr": 1}}` to `{"recipe.lr": 1}`."""
    flat: dict[str, Any] = {}
    for key, value in tables.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def section(overrides: Overrides, name: str) -> dict[str, Any]:
    """The overrides that start with `name` and a dot, as nested tables."""
    tables: dict[str, Any] = {}
    for key, value in overrides.items():
        head, *path = key.split(".")
        if head == name and path:
            for part in reversed(path):
                value = {part: value}
            tables = merge(tables, value)
    return tables


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` under `changes`, table by table."""
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` texts. A value is TOML, `none`, or else a word without its quotes."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise SettingsError(f"--set takes KEY=VALUE, like method.mu=1.5, not {assignment!r}.")
        values[key] = _value(text)
    return flatten(values)


def _value(text: str) -> Any:
    """The shell has usually taken the quotes away."""
    for spelling in (text, text.lower(), f"0{text}"):  # also True, and .5
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {spelling}")["value"]
    if text.startswith("[") and text.endswith("]"):
        return [_value(item.strip()) for item in text[1:-1].split(",")]
    return None if text.lower() == "none" else text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"Cannot read {path} as TOML in UTF-8: {error}.") from None
