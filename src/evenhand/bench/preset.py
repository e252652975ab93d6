"""A benchmark as a TOML file: built in by name, or the user's own by path."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from evenhand.config import Settings
from evenhand.config.overrides import Overrides, flatten, merge, read_toml
from evenhand.errors import SettingsError, unknown
from evenhand.strategy import Spec
from evenhand.strategy.registry import PLUGINS

BUILT_IN = Path(__file__).with_name("presets")

Figure = Literal["last", "average", "gap", "cnn_last", "cnn_average", "top5_last", "top5_average"]


class Paper(Settings):
    """A paper's own figures for this protocol, by SPEC or VARIANT/SPEC.

    `runs` is the number that each is the mean of, if the paper says. `readout` is how they were
    read from a network: by the method's own read-out, or by the better of `cnn` and `nme`.
    `readout_of` names the read-out of any method that is an exception. `old_new` has the accuracy
    on the old and on the new classes after some tasks. Presets with one `table` are its columns.
    """

    source: str
    table: str | None = None
    runs: PositiveInt | None = None
    readout: Literal["own", "better"] = "own"
    readout_of: dict[str, str] = {}  # noqa: RUF012
    figures: dict[str, dict[Figure, float]] = {}  # noqa: RUF012 - pydantic copies a default
    old_new: dict[str, dict[PositiveInt, tuple[float, float]]] = {}  # noqa: RUF012


class Layer(Settings):
    """`settings` holds dotted keys for a host, a plug-in, or a combination such as "ucir+ito"."""

    recipe: dict[str, Any] = {}  # noqa: RUF012
    settings: dict[str, dict[str, Any]] = {}  # noqa: RUF012

    def overrides(self, spec: Spec) -> list[Overrides]:
        """The recipe, then the settings of the host, of each plug-in, and of each combination."""
        specs = {name: Spec.parse(name) for name in self.settings if name not in PLUGINS}
        combinations = [
            name
            for name, each in sorted(specs.items(), key=lambda item: len(item[1].plugins))
            if each.method == spec.method and each.plugins and {*each.plugins} <= {*spec.plugins}
        ]
        own = [self.settings.get(name, {}) for name in (spec.method, *spec.plugins, *combinations)]
        return [flatten(tables) for tables in ({"recipe": self.recipe}, *own)]


class Preset(Layer):
    """Every method runs once for each of `variants`, which are named sets of dotted keys, and for
    each combination of the lists in `sweep`. `sweeps` holds further lists, for one method each.

    `changes` come from users' files, which act on what they extend as `--set` would. `ours` lists
    the keys whose values the paper does not give.
    """

    summary: str = ""
    methods: tuple[str, ...] = ("neca",)
    seeds: tuple[NonNegativeInt, ...] = (0,)
    protocol: dict[str, Any]
    changes: tuple[Layer, ...] = ()
    variants: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    sweep: dict[str, Any] = {}  # noqa: RUF012
    sweeps: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    ours: tuple[str, ...] = ()
    paper: Paper | None = None

    def expanded(self, spec: Spec | None = None) -> dict[str, Overrides]:
        """Each variant's dotted keys, under its folder's name. With none, the one name is "".

        With `spec`, its own sweep counts too.
        """
        own = next((keys for name, keys in self.sweeps.items() if Spec.parse(name) == spec), {})
        found = {name: flatten(keys) for name, keys in self.variants.items()} or {"": {}}
        for key, values in (flatten(self.sweep) | flatten(own)).items():
            if not isinstance(values, list) or not values:
                raise SettingsError(f"The sweep of {key} needs a list of values, like [1, 2].")
            found = {
                f"{name},{_label(key, value)}".lstrip(","): keys | {key: value}
                for name, keys in found.items()
                for value in values
            }
        for name in found:
            if not re.fullmatch(r"(\w[\w.,=+-]*)?", name):
                raise SettingsError(f"The variant {name!r} cannot name a folder. Use a plain word.")
        return dict(found)

    @classmethod
    def load(cls, name: str) -> "Preset":
        return cls.parse(_tables(_locate(name, Path()), ()), "preset")


def preset_summaries() -> dict[str, str]:
    return {name: Preset.load(name).summary for name in _names()}


def _label(key: str, value: object) -> str:
    return f"{key.rpartition('.')[2]}=" + re.sub(r"[^\w.+-]+", "_", str(value)).strip("_")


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
    """The file's tables over those of the presets that it `extends`, in their order."""
    if path.resolve() in extending:
        raise SettingsError(f"{path} extends itself. Remove one `extends` from the circle.")
    tables, inherited = read_toml(path), dict[str, Any]()
    bases = tables.pop("extends", [])
    for base in bases if isinstance(bases, list) else [bases]:
        found = _tables(_locate(str(base), path.parent), (*extending, path.resolve()))
        inherited = merge(inherited, found)
    if bases and path.parent != BUILT_IN:
        own = {key: tables.pop(key) for key in Layer.model_fields if key in tables}
        tables["changes"] = [*inherited.get("changes", []), own]
    # A summary and a paper's figures describe one experiment, so they are not inherited.
    return merge({k: v for k, v in inherited.items() if k not in ("summary", "paper")}, tables)
