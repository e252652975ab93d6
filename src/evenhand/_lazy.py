"""A package's names, imported when they are first asked for."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_getattr(package: str, **homes: str) -> Callable[[str], Any]:
    """A `__getattr__` for `package`. `homes` gives each name's module within it."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
