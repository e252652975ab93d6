"""Methods and plug-ins by name: our own, those of installed packages, and those of this process."""

import re
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from evenhand import methods, plugins
from evenhand.core import Method, Plugin
from evenhand.errors import SettingsError

Kind = TypeVar("Kind", bound=Method | Plugin)
Either = TypeVar("Either", bound=type[Method] | type[Plugin])

# A plug-in's name is also a section of the settings, beside these.
RESERVED = {"data", "method", "protocol", "recipe", "runtime", "seed", "spec", *plugins.BUNDLES}


class Registry(Mapping[str, type[Kind]], Generic[Kind]):
    """Another package is imported only when its method is asked for, and cannot replace ours."""

    def __init__(self, base: type, group: str, own: Mapping[str, type[Kind]]) -> None:
        self.base, self.group, self.own = base, group, own
        self.loaded = dict(own)

    def __getitem__(self, name: str) -> type[Kind]:
        if name not in self.loaded:
            entry = entry_points(group=self.group)[name]
            try:
                kind = entry.load()
                if not issubclass(kind, self.base) or kind.name != name:
                    raise TypeError(f"it is not a {self.base.__name__} whose name is {name!r}")
            except Exception as error:  # whatever importing other people's code raises
                raise SettingsError(
                    f"Cannot load {name} from {entry.value}: {error}. Mend or remove that package."
                ) from error
            self.add(kind)
        return self.loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.loaded, *sorted(entry_points(group=self.group).names)]))

    def __contains__(self, name: object) -> bool:
        # Looking through the installed packages takes milliseconds, and presets ask often.
        return name in self.loaded or (_is_free(name) and name in list(self))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def add(self, kind: type[Kind]) -> None:
        name = getattr(kind, "name", "")
        if not _is_free(name) and self.own.get(name) is not kind:
            raise SettingsError(
                f"{kind.__name__} cannot be called {name!r}. Give it a `name` in lower case "
                "that Evenhand does not already use."
            )
        self.loaded[name] = kind


def _is_free(name: object) -> bool:
    taken = name in {*RESERVED, *methods.METHODS, *plugins.PLUGINS}
    return not taken and bool(re.fullmatch("[a-z][a-z0-9_-]*", str(name)))


METHODS = Registry[Method](Method, "evenhand.methods", methods.METHODS)
PLUGINS = Registry[Plugin](Plugin, "evenhand.plugins", plugins.PLUGINS)


def register(kind: Either) -> Either:
    """Make a method or plug-in known by its name in this process. It works as a decorator."""
    if issubclass(kind, Method):
        METHODS.add(kind)
    else:
        PLUGINS.add(kind)
    return kind
