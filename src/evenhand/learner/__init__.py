"""The public object, and what its verbs return."""

from typing import TYPE_CHECKING

from evenhand._lazy import lazy_getattr

if TYPE_CHECKING:
    from evenhand.learner.evaluation import Evaluation
    from evenhand.learner.learner import Learner
    from evenhand.learner.prediction import Neighbour, Prediction
    from evenhand.learner.update import Update

__all__ = ["Evaluation", "Learner", "Neighbour", "Prediction", "Update"]

# So that a `Prediction` does not need torch.
__getattr__ = lazy_getattr(
    __name__,
    Evaluation="evaluation",
    Learner="learner",
    Neighbour="prediction",
    Prediction="prediction",
    Update="update",
)
