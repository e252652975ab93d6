"""A benchmark as a TOML file: built in by name, or the user's own by path."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from evenhand.config import Settings
from evenhand.config.overrides import merge, read_toml
from evenhand.errors import SettingsError, unknown

BUILT_IN = Path(__file__).with_name("presets")


class Paper(Settings):
    """A paper's own figures for this protocol, as (last, average) by spec."""

    source: str
    runs: PositiveInt | None = None
    figures: dict[str, tuple[float, float]]


class Preset(Settings):
    """`settings` holds dotted keys for one host, or for one whole spec, such as "ucir+ito".

    `ours` lists the keys whose values the paper does not give.
    """

    summary: str = ""
    methods: tuple[str, ...] = ("neca",)
    seeds: tuple[NonNegativeInt, ...] = (0,)
    protocol: dict[str, Any]
    recipe: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies a default
    settings: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    ours: tuple[str, ...] = ()
    paper: Paper | None = None

    @classmethod
    def load(cls, name: str) -> "Preset":
        return cls.parse(_tables(_locate(name, Path()), ()), "preset")


def preset_summaries() -> dict[str, str]:
    return {name: Preset.load(name).summary for name in _names()}


def _names() -> list[str]:
    """A file whose name starts with an underscore is only there to be extended."""
    return sorted(path.stem for path in BUILT_IN.glob("[!_]*.toml"))


def _locate(name: str, beside: Path) -> Path:
    if name.endswith(".toml"):
        return beside / name
    if not (path := BUILT_IN / f"{name}.toml").is_file():
        raise SettingsError(f"{unknown('preset', name, _names())} A file's name ends in .toml.")
    return path


def _tables(path: Path, extending: tuple[Path, ...]) -> Mapping[str, Any]:
    """The file's tables over those of the preset that it `extends`."""
    if path.resolve() in extending:
        raise SettingsError(f"{path} extends itself. Remove one `extends` from the circle.")
    tables = read_toml(path)
    if "extends" not in tables:
        return tables
    base = _tables(_locate(str(tables.pop("extends")), path.parent), (*extending, path.resolve()))
    return merge(base, tables)
