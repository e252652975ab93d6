"""The settings that have a flag and a keyword of their own."""

import os
from pathlib import Path
from typing import TypedDict

from evenhand.config.overrides import Overrides, flatten, read_toml
from evenhand.errors import SettingsError, unknown


class Options(TypedDict, total=False):
    """None means "not given". `settings` holds dotted keys, and `config` names a file of them."""

    method: str | None
    backbone: str | os.PathLike[str] | None
    image_size: int | None
    epochs: int | None
    memory: int | None
    memory_per_class: int | None
    seed: int | None
    config: str | os.PathLike[str] | None
    settings: Overrides | None


KEYS = {"method": "spec", "seed": "seed"} | {
    name: f"recipe.{name}"
    for name in ("backbone", "image_size", "epochs", "memory", "memory_per_class")
}


def layers(options: Options) -> list[Overrides]:
    """The file, then the flags, then the dotted keys: each overrides those before it."""
    for name in options.keys() - Options.__annotations__.keys():
        raise SettingsError(unknown("option", name, Options.__annotations__))
    config = options.get("config")
    flags = {
        KEYS[name]: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items()
        if name in KEYS and value is not None
    }
    from_file = {} if config is None else read_toml(Path(config))
    return [flatten(from_file), flags, flatten(options.get("settings") or {})]
