"""Teach an image classifier new classes without the old training set."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evenhand.errors import (
    DataError,
    DivergenceError,
    EvenhandError,
    EvenhandWarning,
    ModelError,
    SettingsError,
)

if TYPE_CHECKING:
    from evenhand.learner import Evaluation, Learner, Prediction, Update
    from evenhand.strategy import register
    from evenhand.testing import check_method

__all__ = [
    "DataError",
    "DivergenceError",
    "Evaluation",
    "EvenhandError",
    "EvenhandWarning",
    "Learner",
    "ModelError",
    "Prediction",
    "SettingsError",
    "Update",
    "check_method",
    "register",
]


def __getattr__(name: str) -> Any:
    """Import the learner, and with it torch, only when it is asked for."""
    if name not in __all__:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    home = {"check_method": "testing", "register": "strategy"}.get(name, "learner")
    return getattr(import_module(f"evenhand.{home}"), name)
