"""Typed settings. Nothing here imports torch."""

from typing import TYPE_CHECKING

from evenhand._lazy import lazy_getattr

if TYPE_CHECKING:
    from evenhand.config.preprocessing import Preprocessing
    from evenhand.config.recipe import Recipe, Schedule
    from evenhand.config.runtime import Runtime
    from evenhand.config.settings import Settings

__all__ = ["Preprocessing", "Recipe", "Runtime", "Schedule", "Settings"]

# So that `limits` does not need pydantic.
__getattr__ = lazy_getattr(
    __name__,
    Preprocessing="preprocessing",
    Recipe="recipe",
    Runtime="runtime",
    Schedule="recipe",
    Settings="settings",
)
