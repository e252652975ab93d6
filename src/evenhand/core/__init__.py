"""The vocabulary: a method turns a task into a plan, and a plan's stages change the state."""

from evenhand.core.feeding import Pool, Sampler, Views
from evenhand.core.method import Method, Plugin, Replay
from evenhand.core.objective import Adjustment, Batch, Loss, Term
from evenhand.core.plan import Edit, EditContext, GradientRule, Plan, Stage, Train
from evenhand.core.state import MODEL, TEACHER, State
from evenhand.core.task import Task

__all__ = [
    "MODEL",
    "TEACHER",
    "Adjustment",
    "Batch",
    "Edit",
    "EditContext",
    "GradientRule",
    "Loss",
    "Method",
    "Plan",
    "Plugin",
    "Pool",
    "Replay",
    "Sampler",
    "Stage",
    "State",
    "Task",
    "Term",
    "Train",
    "Views",
]
