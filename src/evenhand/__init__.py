"""Teach an image classifier new classes without the old training set.

The public API is this module, `evenhand.functional` and `evenhand.extend`.
"""

from typing import TYPE_CHECKING

from evenhand import _compat  # noqa: F401 - it must come before any other module
from evenhand._lazy import lazy_getattr
from evenhand.errors import (
    DataError,
    DivergenceError,
    EvenhandError,
    EvenhandWarning,
    ModelError,
    SettingsError,
)

if TYPE_CHECKING:
    from evenhand._events import EpochEnded, StageStarted, StepEnded
    from evenhand._serving.reader import ExportedModel
    from evenhand._tensorboard import TensorBoard
    from evenhand.learner import Evaluation, Learner, Neighbour, Prediction, Update
    from evenhand.learner._erasing import Erasure
    from evenhand.learner._rebuilding import Rebuild
    from evenhand.learner._stored_images import StoredImage
    from evenhand.store._pruning import Pruning
    from evenhand.store.info import Info
    from evenhand.strategy import register
    from evenhand.testing import check_method

__all__ = [
    "DataError",
    "DivergenceError",
    "EpochEnded",
    "Erasure",
    "Evaluation",
    "EvenhandError",
    "EvenhandWarning",
    "ExportedModel",
    "Info",
    "Learner",
    "ModelError",
    "Neighbour",
    "Prediction",
    "Pruning",
    "Rebuild",
    "SettingsError",
    "StageStarted",
    "StepEnded",
    "StoredImage",
    "TensorBoard",
    "Update",
    "check_method",
    "register",
]

# So that torch is imported only when the learner is asked for.
__getattr__ = lazy_getattr(
    __name__,
    **dict.fromkeys(["EpochEnded", "StageStarted", "StepEnded"], "_events"),
    **dict.fromkeys(["Evaluation", "Learner", "Neighbour", "Prediction", "Update"], "learner"),
    Erasure="learner._erasing",
    ExportedModel="_serving.reader",
    Info="store.info",
    Pruning="store._pruning",
    Rebuild="learner._rebuilding",
    StoredImage="learner._stored_images",
    TensorBoard="_tensorboard",
    check_method="testing",
    register="strategy",
)
