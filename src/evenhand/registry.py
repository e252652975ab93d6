"""Classes by name: our own, those of installed packages, and those of this process."""

import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Generic, TypeVar

from evenhand.errors import SettingsError

Kind = TypeVar("Kind")


class Registry(Mapping[str, type[Kind]], Generic[Kind]):
    """Subclasses of `base`, each under the name in its attribute `key`.

    `own` holds Evenhand's, as classes or as "module:Class". Other packages list theirs in the entry
    point `group`. Each is imported only when it is asked for, and none can replace ours.
    """

    def __init__(
        self,
        base: type,
        group: str,
        own: Mapping[str, type[Kind] | str],
        *,
        key: str = "name",
        reserved: Collection[str] = (),
    ) -> None:
        self.base, self.group, self.own, self.key = base, group, own, key
        self.loaded = dict(own)
        self._taken = {*own, *reserved}

    def __getitem__(self, name: str) -> type[Kind]:
        if name not in self.loaded:
            entry = self._installed()[name]
            try:
                kind = entry.load()
                if not issubclass(kind, self.base) or getattr(kind, self.key) != name:
                    raise TypeError(
                        f"it is not a {self.base.__name__} whose {self.key} is {name!r}"
                    )
            except Exception as error:  # whatever importing other people's code raises
                raise SettingsError(
                    f"Cannot load {name} from {entry.value}: {error}. Mend or remove that package."
                ) from error
            self.add(kind)
        found = self.loaded[name]
        return resolve_name(found) if isinstance(found, str) else found

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.loaded, *sorted(self._installed().names)]))

    def __contains__(self, name: object) -> bool:
        return name in self.loaded or (self._is_free(name) and name in self._installed().names)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def add(self, kind: type[Kind]) -> None:
        name = getattr(kind, self.key, "")
        if not (self._is_free(name) or (name in self.own and self[name] is kind)):
            raise SettingsError(
                f"{kind.__name__} cannot be called {name!r}. Give it a `{self.key}` in lower case "
                "that Evenhand does not already use."
            )
        self.loaded[name] = kind

    def package(self, name: str) -> str:
        """What to install for `name`, or else the module that registered it."""
        for entry in self._installed().select(name=name):
            if entry.dist:
                return entry.dist.name
        return self[name].__module__.partition(".")[0]

    def _installed(self) -> EntryPoints:
        folders = map(Path, filter(os.path.exists, sys.path))
        return _entry_points(self.group, tuple((it, it.stat().st_mtime_ns) for it in folders))

    def _is_free(self, name: object) -> bool:
        return name not in self._taken and bool(re.fullmatch("[a-z][a-z0-9_-]*", str(name)))


@lru_cache(maxsize=16)
def _entry_points(group: str, changed: object) -> EntryPoints:
    """The search reads every package's files, so it stands until a folder of packages changes."""
    return entry_points(group=group)
