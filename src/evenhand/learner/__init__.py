"""The public object, and what its verbs return."""

from evenhand.learner.evaluation import Evaluation
from evenhand.learner.learner import Learner
from evenhand.learner.prediction import Prediction
from evenhand.learner.update import Update

__all__ = ["Evaluation", "Learner", "Prediction", "Update"]
