"""Teach an image classifier new classes without the old training set.

The public API is this module, `evenhand.functional` and `evenhand.extend`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand.datasets import load_dataset
    from evenhand.engine.events import EpochEnded, StageStarted, StepEnded
    from evenhand.engine.tensorboard import TensorBoard
    from evenhand.errors import (
        DataError,
        DivergenceError,
        EvenhandError,
        EvenhandWarning,
        ModelError,
        SettingsError,
    )
    from evenhand.evaluation.audit import Audit
    from evenhand.evaluation.evaluation import Evaluation
    from evenhand.evaluation.outcome import Update
    from evenhand.inference.exported import ExportedModel
    from evenhand.inference.prediction import Neighbour, Prediction
    from evenhand.learner import Learner
    from evenhand.limits import (
        MAX_CLASSES,
        MAX_MANIFEST_BYTES,
        MAX_NAME_LENGTH,
        MAX_PILE,
        MAX_PIXELS,
    )
    from evenhand.maintenance.erasing import Erasure
    from evenhand.maintenance.pruning import Pruning
    from evenhand.maintenance.rebuilding import Rebuild
    from evenhand.maintenance.stored_images import StoredImage
    from evenhand.review.review import Group, Review
    from evenhand.sources import list_images
    from evenhand.store.info import Info
    from evenhand.strategy import register
    from evenhand.testing import check_method

__all__ = [
    "MAX_CLASSES",
    "MAX_MANIFEST_BYTES",
    "MAX_NAME_LENGTH",
    "MAX_PILE",
    "MAX_PIXELS",
    "Audit",
    "DataError",
    "DivergenceError",
    "EpochEnded",
    "Erasure",
    "Evaluation",
    "EvenhandError",
    "EvenhandWarning",
    "ExportedModel",
    "Group",
    "Info",
    "Learner",
    "ModelError",
    "Neighbour",
    "Prediction",
    "Pruning",
    "Rebuild",
    "Review",
    "SettingsError",
    "StageStarted",
    "StepEnded",
    "StoredImage",
    "TensorBoard",
    "Update",
    "check_method",
    "list_images",
    "load_dataset",
    "register",
]

# Each is imported on first use, since `ExportedModel` and `evenhand predict` run without torch.
_HOMES = {
    "datasets": ["load_dataset"],
    "engine.events": ["EpochEnded", "StageStarted", "StepEnded"],
    "engine.tensorboard": ["TensorBoard"],
    "errors": [
        "DataError",
        "DivergenceError",
        "EvenhandError",
        "EvenhandWarning",
        "ModelError",
        "SettingsError",
    ],
    "evaluation.audit": ["Audit"],
    "evaluation.evaluation": ["Evaluation"],
    "inference.exported": ["ExportedModel"],
    "inference.prediction": ["Neighbour", "Prediction"],
    "learner": ["Learner"],
    "limits": ["MAX_CLASSES", "MAX_MANIFEST_BYTES", "MAX_NAME_LENGTH", "MAX_PILE", "MAX_PIXELS"],
    "maintenance.erasing": ["Erasure"],
    "maintenance.rebuilding": ["Rebuild"],
    "maintenance.stored_images": ["StoredImage"],
    "review.review": ["Group", "Review"],
    "sources": ["list_images"],
    "store.info": ["Info"],
    "maintenance.pruning": ["Pruning"],
    "strategy": ["register"],
    "testing": ["check_method"],
    "evaluation.outcome": ["Update"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"evenhand.{module}"), name)
    raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
